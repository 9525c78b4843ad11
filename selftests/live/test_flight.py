"""The flight recorder, with the triggers that the kernel's events decide."""
import fcntl
import json
import os
import re
import select
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from selftests.lib.capture import read_events
from selftests.lib.emulation import IS_EMULATED, SLOWDOWN
from selftests.lib.paths import HYBRIDTRACE
from selftests.lib.tracing import (EVENTS_ONLY, TIMEOUT_S, Json, LiveTest, Traced, Tracer, Word,
                                   Workload, hybridtrace, noisy, scenario, words)

MS = 1_000_000
STALL = f"stall:{15 * SLOWDOWN}ms"
SLEEP = f"syscall:clock_nanosleep:{15 * SLOWDOWN}ms"
# Sleeps for as many seconds as each line on stdin says.
SLEEPER = [sys.executable, "-uc", """
import sys, time
print('{"ready": 1}')
for line in sys.stdin:
    time.sleep(float(line))
    print('{"slept": 1}')
"""]


def snapshot_reports(folder: Path) -> dict[int, Json]:
    return {int(path.suffixes[0][1:]): json.loads(path.read_text())
            for path in folder.glob("report.*.json")}


def end_of(report: Json) -> int:
    end_ns: int = report["start_ns"] + report["duration_ns"]
    return end_ns


class FlightTest(LiveTest):
    def setUp(self) -> None:
        super().setUp()
        self.server = self.start(scenario("rare_stall", "busy-server"))
        self.worker_tid = self.server.facts()["worker_tid"]
        self.alone = words("-p", self.server.pid, "--no-children")  # without its hog

    def assert_caught(self, report: Json, server: Workload) -> None:
        """The hog's last turn is what fired, and the report says why."""
        facts = server.facts()
        [trigger] = report["triggers"]
        stall = trigger["stall"]
        self.assertEqual((trigger["tid"], stall["cause"], stall["culprits"][0]["tid"]),
                         (self.worker_tid, "rt_preemption", facts["hog_pid"]))
        self.assertLessEqual(stall["start_ns"], facts.all("start_ns")[-1])
        self.assertGreaterEqual(stall["end_ns"], facts.all("end_ns")[-1])
        self.assertIn("handle_request", stall["stack"])
        self.assertIn("crunch_numbers", stall["culprits"][0]["stack"])

    def fire(self, letter: str, *options: Word) -> Traced:
        tracer = self.tracer(*self.alone, "--kernel", *options)
        self.server.go(letter)
        return tracer.wait()


class Triggers(FlightTest):
    @noisy
    def test_a_stall(self) -> None:
        traced = self.fire("s", "--trigger", STALL)
        self.server.read_until("end_ns")
        self.assert_caught(traced.report, self.server)
        self.assertIsNone(self.server.process.poll())
        self.assertRegex(traced.stdout, rf"Triggered by {STALL} at [\d:.]+ \(\+.*\n.* worker ")
        [trigger] = traced.report["triggers"]
        [mark] = traced.slices("trigger", STALL)
        self.assertEqual((mark.end_ns, mark.end_ns - mark.start_ns),
                         (trigger["time_ns"], trigger["duration_ns"]))
        self.assertGreaterEqual(traced.report["start_ns"] + traced.report["duration_ns"],
                                trigger["time_ns"] + 50 * MS)

    @noisy
    def test_a_syscall(self) -> None:
        traced = self.fire("w", "--trigger", "crash", "--trigger", SLEEP)
        [trigger] = traced.report["triggers"]
        self.assertEqual((trigger["spec"], trigger["tid"], trigger["syscall"]),
                         (SLEEP, self.worker_tid, "clock_nanosleep"))
        self.assertIn("await_disk", trigger["stack"])
        self.assertGreaterEqual(trigger["blocked_ns"], 19 * SLOWDOWN * MS)
        self.assertIn(trigger["time_ns"],
                      [call.end_ns for call in traced.slices("syscall", "clock_nanosleep")])

    def test_a_syscall_that_never_returns(self) -> None:
        traced = self.fire("h", "--trigger", "syscall:clock_nanosleep:300ms", "--window", "1s")
        [trigger] = traced.report["triggers"]
        self.assertEqual((trigger["tid"], trigger["syscall"]), (self.worker_tid, "clock_nanosleep"))
        self.assertGreaterEqual(trigger["duration_ns"], 300 * MS)

    def test_a_crash(self) -> None:
        traced = self.fire("c", "--trigger", "crash")
        [trigger] = traced.report["triggers"]
        self.assertEqual((trigger["tid"], trigger["signal"], trigger["stack"][:2]),
                         (self.worker_tid, "SIGSEGV", ["follow_bad_pointer", "handle_request"]))
        self.assertRegex(traced.stdout, r"SIGSEGV\n +in +follow_bad_pointer < handle_request")
        self.assertEqual(self.server.process.wait(), -signal.SIGSEGV)

    def test_an_ignored_signal_and_a_plain_exit_are_no_crash(self) -> None:
        tracer = self.tracer(*self.alone, "--kernel", "--trigger", "crash")
        self.server.process.send_signal(signal.SIGWINCH)
        self.server.finish()
        traced = tracer.wait()
        self.assertEqual(traced.report["triggers"], [])
        self.assertIn("no trigger fired", traced.stderr)

    def test_sigusr2_with_and_without_the_kernel(self) -> None:
        for options in (("--kernel",), ()):
            tracer = self.tracer(*self.alone, *options, "--window", "1s")
            tracer.process.send_signal(signal.SIGUSR2)
            traced = tracer.wait()
            self.assertEqual([(t["spec"], t["tid"]) for t in traced.report["triggers"]],
                             [("SIGUSR2", None)])
            self.assertEqual(traced.thread(self.worker_tid)["name"], "worker")

    def test_sigusr2_during_set_up(self) -> None:
        folder = self.new_folder()
        process = subprocess.Popen(
            words(HYBRIDTRACE, *self.alone, "--kernel", "--trigger", "crash", "--json",
                  "-"), cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        self.addCleanup(process.kill)
        status = Path(f"/proc/{process.pid}/status")
        while not int(status.read_text().partition("SigBlk:")[2].split()[0], 16) >> 11 & 1:
            pass
        process.send_signal(signal.SIGUSR2)
        report = json.loads(process.communicate(timeout=TIMEOUT_S)[0])
        self.assertEqual([trigger["spec"] for trigger in report["triggers"]], ["SIGUSR2"])


class Window(FlightTest):
    def test_only_the_window_is_kept_with_what_came_before_it(self) -> None:
        tracer = self.tracer(*self.alone, "--kernel", "--trigger", "crash",
                             "--window", "200ms")
        time.sleep(2)
        self.assertEqual([file for file in tracer.folder.iterdir() if file.stat().st_size], [])
        traced = tracer.interrupt()
        self.assertIn("no trigger fired", traced.stderr)
        self.assertLess(traced.report["duration_ns"], 1000 * MS)
        self.assertGreaterEqual(traced.report["duration_ns"], 200 * MS)
        # It has slept since before the attach.
        main = traced.thread(self.server.pid)
        self.assertEqual((main["name"], main["blocked_ns"]),
                         ("rare_stall", traced.report["duration_ns"]))
        self.assertTrue(traced.slices("sample", "handle_request", self.worker_tid))
        again = hybridtrace("report", traced.capture, "--json", "-", cwd=traced.folder)
        self.assertEqual(json.loads(again.stdout), traced.report)

    def catch_stalls(self, count: int, spinners: Sequence[subprocess.Popen[bytes]] = ()) -> None:
        """A conversion gives way to the spinners, so they rest during all but the first."""
        tracer = self.tracer(*self.alone, "--kernel", "--trigger", STALL,
                             "--window", f"{100 * SLOWDOWN}ms", "--snapshots", 0,
                             "--json", "report.json")
        ends_ns = [0]
        for number in range(1, count + 1):
            self.server.go("s")
            self.server.read_until("end_ns")
            assert tracer.process.stdout
            tracer.read_until("saving the window")
            for spinner in spinners if number > 1 else ():
                spinner.send_signal(signal.SIGSTOP)
            tracer.read_until("is converted")
            for spinner in spinners:
                spinner.send_signal(signal.SIGCONT)
            os.read(tracer.process.stdout.fileno(), 1 << 16)
            report = json.loads((tracer.folder / f"report.{number}.json").read_text())
            self.assert_caught(report, self.server)
            self.assertTrue((tracer.folder / f"trace.{number}.fxt").exists())
            self.assertGreater(report["start_ns"], ends_ns[-1])
            ends_ns.append(report["start_ns"] + report["duration_ns"])
        tracer.interrupt()
        self.assertEqual(len(list(tracer.folder.glob("trace.*"))), count)

    @noisy
    def test_twenty_stalls_are_caught_out_of_twenty(self) -> None:
        self.catch_stalls(20)

    @noisy
    def test_also_when_every_cpu_is_saturated(self) -> None:
        spinners = [subprocess.Popen(["sh", "-c", "while :; do :; done"])
                    for _ in range(2 * len(os.sched_getaffinity(0)))]
        for spinner in spinners:
            self.addCleanup(spinner.wait)
            self.addCleanup(spinner.kill)
        self.catch_stalls(4 if IS_EMULATED else 20, spinners)  # there, each takes half a minute


class WhileConverting(FlightTest):
    def stuck_tracer(self, *options: Word) -> Tracer:
        """Its first conversion has begun, and cannot end before `release`."""
        folder = self.new_folder()
        os.mkfifo(folder / "trace.1.fxt")
        self.fifo = os.open(folder / "trace.1.fxt", os.O_RDONLY | os.O_NONBLOCK)
        self.addCleanup(os.close, self.fifo)
        fcntl.fcntl(self.fifo, fcntl.F_SETPIPE_SZ, 4096)
        tracer = self.tracer(*self.alone, "--kernel", "--snapshots", 0, "--top", 1,
                             "-o", folder / "trace.fxt", *options)
        tracer.process.send_signal(signal.SIGUSR2)
        self.assertTrue(select.select([self.fifo], [], [], TIMEOUT_S)[0])
        return tracer

    def release(self, tracer: Tracer) -> Traced:
        os.set_blocking(self.fifo, True)
        while os.read(self.fifo, 1 << 16):
            pass
        return tracer.wait()

    def test_a_crash_gets_a_snapshot_with_its_whole_window(self) -> None:
        tracer = self.stuck_tracer("--trigger", "crash", "--window", "100s")
        self.server.go("c")
        tracer.read_until("crash fired; saving")
        reports = snapshot_reports(self.release(tracer).folder)
        self.assertEqual(sorted(reports), [1, 2])
        self.assertEqual(reports[2]["start_ns"], reports[1]["start_ns"])
        [crash] = [trigger for trigger in reports[2]["triggers"] if trigger["spec"] == "crash"]
        self.assertEqual((crash["signal"], crash["stack"][0]), ("SIGSEGV", "follow_bad_pointer"))

    def test_and_amid_more_triggers_than_can_be_converted(self) -> None:
        tracer = self.stuck_tracer("--trigger", "crash", "--trigger", "syscall:getppid:1ns",
                                   "--window", "100ms")
        tracer.read_until("no snapshot, as earlier ones are still being converted")
        tracer.read_until(f"in thread {self.worker_tid}, for ")
        self.server.go("c")
        self.server.process.wait()
        traced = self.release(tracer)
        reports = snapshot_reports(traced.folder)
        self.assertEqual([trigger["signal"] for trigger in reports[max(reports)]["triggers"]
                          if trigger["spec"] == "crash"], ["SIGSEGV"])
        self.assertRegex(traced.stderr, r"in all, [1-9][\d,]* without a snapshot")

    def test_the_next_snapshot_follows_on_and_knows_the_converter_as_the_tracer(self) -> None:
        task_event, tracer_flag = 6, 1 << 2
        tracer = self.stuck_tracer("--window", "100s")
        [converter] = [int(task.name) for task in Path(f"/proc/{tracer.process.pid}/task").iterdir()
                       if (task / "comm").read_text() == "ht-convert\n"][:1]
        tracer.process.send_signal(signal.SIGUSR2)
        tracer.read_until("SIGUSR2 fired")
        tracer.read_until("SIGUSR2 fired")
        tracer.process.send_signal(signal.SIGINT)
        reports = snapshot_reports(self.release(tracer).folder)
        self.assertEqual([len(reports[number]["triggers"]) for number in (1, 2)], [1, 1])
        self.assertGreaterEqual(reports[2]["start_ns"], end_of(reports[1]))
        flags = {event.field(4, 8) & (tracer_flag | 1)
                 for event in read_events(tracer.folder / "capture.2")
                 if event.kind == task_event and event.field(0, 32) == converter}
        self.assertEqual(flags, {tracer_flag})


class FrequentTriggers(LiveTest):
    def test_every_hit_is_counted(self) -> None:
        traced, _ = self.launch(["dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=20000",
                                 "status=none"], *EVENTS_ONLY, "--trigger", "syscall:write:1ns",
                                "--snapshots", 0, "--window", "100ms")
        self.assertIn("hits of triggers: 20,000 in all", traced.stderr)
        self.assertRegex(traced.stderr, r"fired, and [\d,]+ more after it; saving the window\n"
                                        r"(.*  syscall:write:1ns at .* s in thread \d+, for .*\n)+")

    def test_a_wait_that_goes_on_fires_once(self) -> None:
        tracer = self.tracer(*EVENTS_ONLY, "--trigger", "syscall:clock_nanosleep:10ms", "--window",
                             "100ms", "--snapshots", 0, "-p", (sleeper := self.start(SLEEPER)).pid)
        sleeper.go("1.2\n")
        sleeper.read_until("slept")
        # When it is overdue, and again at its end. A slow machine may miss the first.
        self.assertRegex(tracer.interrupt().stderr, "hits of triggers: [12] in all")


class Series(LiveTest):
    def run_series(self, folder: Path, count: int, *options: Word) -> dict[str, bytes]:
        """Gives all that the folder holds afterwards."""
        process = self.enterContext(subprocess.Popen(
            words(HYBRIDTRACE, "-p", self.start(SLEEPER).pid, "--snapshots", count, *options),
            cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True))
        self.addCleanup(process.kill)
        assert process.stderr
        for line in process.stderr:
            if re.search(r"recording process|snapshot \d+ is converted", line):
                process.send_signal(signal.SIGUSR2)
        self.assertEqual(process.wait(), 0)
        return {path.name: path.read_bytes() for path in folder.iterdir()}

    def test_an_earlier_one_is_moved_aside_once_and_whole(self) -> None:
        folder = self.new_folder()
        others = dict.fromkeys(("trace.fxt.gz", "trace.01.fxt.gz", "trace.1.fxt"), b"no snapshot")
        for name, data in others.items():
            (folder / name).write_bytes(data)
        outputs = "--json", "report.json", "--pprof", "profile.pb.gz"
        self.run_series(folder, 4, *outputs)
        second = self.run_series(folder, 3, *outputs)
        third = self.run_series(folder, 2, *outputs)
        for pattern in ("trace.{}.fxt.gz", "report.{}.json", "profile.{}.pb.gz"):
            for name in map(pattern.format, (1, 2, 3)):
                self.assertEqual(third.pop(f"{name}.old"), second[name])
            for name in map(pattern.format, (1, 2)):
                self.assertNotEqual(third.pop(name), second[name])
        self.assertEqual(third, others)

    def test_the_budget_spares_an_earlier_run(self) -> None:
        folder = self.new_folder()
        first = self.run_series(folder, 2)
        second = self.run_series(folder, 3, "--disk-budget", "1K", "--json", "report.json")
        del second["trace.3.fxt.gz"], second["report.3.json"]
        self.assertEqual(second, {f"{name}.old": data for name, data in first.items()})

    @noisy
    def test_at_the_budget_the_worst_is_kept(self) -> None:
        sleeper = self.start(SLEEPER)
        tracer = self.tracer("-p", sleeper.pid, *EVENTS_ONLY, "--snapshots", 0, "--disk-budget",
                             "1K", "--trigger", "syscall:clock_nanosleep:1ms", "--window", "60s")
        for time_s, said in ((0.002, "1 is converted"), (0.6 * SLOWDOWN, "2 is converted"),
                             (0.002, "no snapshot, as the disk budget")):
            sleeper.go(f"{time_s}\n")
            tracer.read_until(said)
        traced = tracer.interrupt()
        self.assertEqual(traced.stderr.count("reached the disk budget of 1.00 KiB"), 1)
        self.assertEqual(sorted(os.listdir(traced.folder)),
                         ["capture.2", "report.2.json", "trace.2.fxt"])


class MagicTrace(LiveTest):
    def test_run_takes_the_program_on_either_side_of_the_dashes(self) -> None:
        folder = self.new_folder()
        for command in (["echo", "-multi-thread", "-sampling", "--", "-a", "b"],
                        ["-sampling", "--", "echo", "-a", "b"]):
            done = hybridtrace("run", "-output", "mine.fxt", "-snapshot-size", "1M",
                               "-timer-resolution", "Low", *command, cwd=folder)
            self.assertEqual((done.returncode, done.stdout[:5]), (0, "-a b\n"), done.stderr)
            (folder / "mine.fxt").unlink()

    def test_attach(self) -> None:
        server = self.start(scenario("rare_stall", "busy-server"))
        done = hybridtrace("attach", "-pid", server.pid, "-trigger", "crash", "-multi-snapshot",
                           "--kernel", "-d", "100ms", cwd=(folder := self.new_folder()))
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual([file.name for file in folder.iterdir()], ["trace.1.fxt.gz"])
