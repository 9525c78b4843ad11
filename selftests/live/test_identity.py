"""What ties a finding to a log line and a service: times, the host, titles and cgroups."""
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime, timedelta, timezone
from pathlib import Path

from selftests.lib import cgroup
from selftests.lib.capture import unpacked
from selftests.lib.emulation import SLOWDOWN
from selftests.lib.perf_tool import perf
from selftests.lib.tracing import (Json, LiveTest, Traced, Workload, hybridtrace, wait_for_state,
                                   words)

SECRET = "hunter2-7f3a"
ZONE = timezone(timedelta(hours=5, minutes=30))
IN_ZONE = ("env", "TZ=<+0530>-5:30")
CONTAINER_ID = "4f1d6b0c9a7e" + "0" * 52
# Takes a title from each line of stdin, and then stops itself.
SERVER = ["perl", "-e", r"""
$| = 1;
print qq({"ready": 1}\n);
while (<STDIN>) {
    chomp;
    $0 = "$_ @ARGV";
    print qq({"titled": 1}\n);
    kill "STOP", $$;
    print qq({"resumed": 1}\n);
}"""]


def stall(server: Workload, statement: str, length_s: float) -> tuple[datetime, datetime]:
    """Gives times before and after the stall began."""
    server.wait_until_asleep()
    before = datetime.now(ZONE)
    server.go(f"srv: db {statement}\n")
    server.read_until("titled")
    wait_for_state(server.pid, "T")
    time.sleep(length_s)
    after = datetime.now(ZONE)
    os.kill(server.pid, signal.SIGCONT)
    server.read_until("resumed")
    server.wait_until_asleep()
    return before, after


def stops(report: Json, pid: int) -> list[Json]:
    return sorted((found for found in report["stalls"] if found["pid"] == pid
                   and any(part["cause"] == "stopped" for part in found["parts"])),
                  key=lambda found: int(found["start_ns"]))


def titles(traced: Traced) -> set[str]:
    return {thread["title"] for thread in traced.report["threads"]} - {None}


@contextmanager
def nested(root: Path, *names: str) -> Iterator[cgroup.Cgroup]:
    """A cgroup that lies deeper than any of ours, and so names the service."""
    own = Path("/proc/self/cgroup").read_text().splitlines()
    padding = ["deeper"] * max(line.count("/") for line in own)
    with ExitStack() as made:
        for name in f"hybridtrace-{os.urandom(4).hex()}", *padding, *names:
            root /= name
            root.mkdir()
            made.callback(cgroup.Cgroup(root).remove)
        yield cgroup.Cgroup(root)


def hierarchies() -> set[Path]:
    mounts = (line.split() for line in Path("/proc/self/mounts").read_text().splitlines())
    return {cgroup.cpu_root(), *(Path(fields[1]) for fields in mounts if fields[2] == "cgroup2")}


class Titles(LiveTest):
    def assert_nowhere(self, text: str, traced: Traced) -> None:
        self.assertNotIn(text.encode(), unpacked(traced.capture))
        self.assertNotIn(text, traced.stdout + traced.stderr)

    def run_commands(self, *options: str) -> Traced:
        source = self.new_folder() / "big.c"
        source.touch()
        script = f"cat {source} {SECRET} 2>/dev/null; sleep 0.01; /bin/true --token 4711; exit 0"
        return self.tracer("--kernel", *options, "--", "sh", "-c", script).wait()

    def test_short_lived_processes_are_told_apart_and_secrets_are_dropped(self) -> None:
        traced = self.run_commands()
        self.assertEqual(titles(traced), {"cat big.c", "sleep 0.01"})
        self.assertLessEqual(titles(traced), set(traced.timeline.process_names.values()))
        self.assertEqual({thread["name"] for thread in traced.report["threads"]},
                         {"sh", "cat", "sleep", "true"})
        self.assertIn("sleep 0.01 (", traced.stdout)
        self.assert_nowhere(SECRET, traced)

    def test_an_option_takes_whole_command_lines_or_none(self) -> None:
        traced = self.run_commands("--args", "all")
        self.assertIn("/bin/true --token 4711", titles(traced))
        self.assertIn(SECRET.encode(), unpacked(traced.capture))
        traced = self.run_commands("--args", "none")
        self.assertEqual(titles(traced), set())
        self.assert_nowhere("big.c", traced)

    def test_no_command_line_is_read_outside_the_pid_namespace(self) -> None:
        tracer = self.tracer("--kernel", "--args", "all", "--trigger", "crash", "--", "sleep",
                             "1000", prefix=["unshare", "-mpf", "--mount-proc", "--kill-child"])
        subprocess.run(["cat", SECRET], capture_output=True)
        outer = tracer.process.pid
        inner = int(Path(f"/proc/{outer}/task/{outer}/children").read_text())
        command = int(Path(f"/proc/{inner}/task/{inner}/children").read_text())
        while Path(f"/proc/{command}/comm").read_text() != "sleep\n":
            time.sleep(0.01)
        wait_for_state(command, "S")
        os.kill(inner, signal.SIGUSR2)
        tracer.read_until("SIGUSR2 fired")
        os.kill(command, signal.SIGKILL)
        traced = tracer.wait(128 + signal.SIGKILL)
        self.assertEqual(titles(traced), {"sleep 1000"})
        self.assert_nowhere(SECRET, traced)

    def test_a_stall_has_the_title_and_the_time_of_its_moment(self) -> None:
        tracer = self.tracer("--kernel", "--all", "--top", "1000", prefix=IN_ZONE)
        server = self.start([*SERVER, SECRET])
        spans = [stall(server, statement, 0.02 * SLOWDOWN) for statement in ("UPDATE", "SELECT")]
        traced = tracer.interrupt()
        found = stops(traced.report, server.pid)
        self.assertEqual([each["title"] for each in found], ["srv: db UPDATE", "srv: db SELECT"])
        self.assertEqual(traced.thread(server.pid)["title"], "srv: db")
        self.assert_nowhere(SECRET, traced)
        for each, (before, after) in zip(found, spans):
            began = datetime.fromisoformat(each["start_time"])
            self.assertEqual(began.utcoffset(), ZONE.utcoffset(None))
            slack = timedelta(milliseconds=1)
            self.assertLess(before - slack, began)
            self.assertLess(began, after + slack)
        self.assertEqual((traced.report["host"], traced.report["kernel"]),
                         (os.uname().nodename, os.uname().release))
        elsewhere = hybridtrace("report", "capture", cwd=traced.folder, prefix=["env", "TZ=UTC"])
        self.assertIn(f" at {traced.report['verdict']['start_time'][11:23]} (+",
                      " ".join(elsewhere.stdout.split()))


class Services(LiveTest):
    def test_all_ranks_units_and_containers_by_time_lost(self) -> None:
        for root in hierarchies():
            with (self.subTest(root=root), nested(root, "web.service") as web,
                  nested(root, "docker", CONTAINER_ID) as container, ExitStack() as running):
                servers = [self.start([*group.prefix(), *SERVER]) for group in (web, container)]
                for server in servers:
                    running.callback(server.kill)
                tracer = self.tracer("--kernel", "--all")
                stall(servers[0], "a", 0.05)
                stall(servers[1], "b", 0.1)
                traced = tracer.interrupt()
                services = {each["name"]: each for each in traced.report["services"]}
                self.assertEqual(services["web.service"]["unit"], "web.service")
                self.assertEqual(services["web.service"]["cgroup"],
                                 "/" + str(web.path.relative_to(root)))
                self.assertEqual(services[CONTAINER_ID[:12]]["container_id"], CONTAINER_ID)
                for name, least_ns in ("web.service", 45e6), (CONTAINER_ID[:12], 95e6):
                    self.assertEqual(services[name]["threads"], 1)
                    self.assertGreater(services[name]["stalled_ns"], least_ns)
                    self.assertIn(f"  {name}: ", "\n".join(traced.stdout.splitlines()[:24]))
                lost_ns = [each["stalled_ns"] for each in traced.report["services"]]
                self.assertEqual(lost_ns, sorted(lost_ns, reverse=True))
                self.assertEqual(sum(lost_ns),
                                 sum(cause["stalled_ns"] for cause in traced.report["causes"]))

    def test_a_snapshot_knows_what_was_learnt_before_its_window(self) -> None:
        group = self.enterContext(nested(cgroup.cpu_root(), "web.service"))
        sleeper = self.start(words(*group.prefix(), sys.executable, "-uc",
                                   "print('{\"ready\": 1}'); input()", 4711, SECRET))
        tracers = [self.tracer("-p", sleeper.pid, "--window", "100ms", *options)
                   for options in (words("--kernel"), words())]
        time.sleep(1.6)
        for tracer in tracers:
            before = datetime.now(ZONE)
            tracer.process.send_signal(signal.SIGUSR2)
            traced = tracer.wait()
            thread = traced.thread(sleeper.pid)
            self.assertEqual(thread["title"], thread["name"] + " 4711")
            self.assertEqual(thread["service"]["unit"], "web.service")
            fired = datetime.fromisoformat(traced.report["triggers"][0]["time"])
            self.assertTrue(before - timedelta(milliseconds=1) < fired < datetime.now(ZONE))
            self.assertEqual(traced.report["host"], os.uname().nodename)


class Imports(LiveTest):
    def test_perf_data_gives_its_host_and_its_wall_clock(self) -> None:
        folder = self.new_folder()
        for clock in words("-k", "mono"), words():
            before = datetime.now(ZONE)
            perf("record", "-N", "--no-bpf-event", "-e", "cpu-clock", *clock, "-o",
                 folder / "perf.data", "--", "sh", "-c", ":")
            after = datetime.now(ZONE)
            done = hybridtrace("report", "perf.data", "--json", "report.json", cwd=folder)
            report = Traced(folder, done.returncode, done.stdout, done.stderr).report
            self.assertEqual((report["host"], report["kernel"]),
                             (os.uname().nodename, os.uname().release))
            if clock:
                self.assertTrue(before < datetime.fromisoformat(report["start_time"]) < after)
                self.assertRegex(" ".join(done.stdout.split()), r"from [-\d]+ [:\d]+ UTC\.")
            else:
                self.assertIsNone(report["start_time"])
