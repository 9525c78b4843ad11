"""Which processes are targets: descendants, a cgroup's members, or all; and when recording ends."""
import os
import signal
import subprocess
import time
from pathlib import Path

from selftests.lib import cgroup, emulation
from selftests.lib.paths import HYBRIDTRACE
from selftests.lib.tracing import (EVENTS_ONLY, NOBODY, Facts, LiveTest, Traced, Word, Workload,
                                   hybridtrace, noisy, scenario, wait_for_state, words)

CALLS_PER_ROUND = 25
BOTH_WAYS: list[list[Word]] = [["--kernel"], []]
# The recorder looks for a cgroup's members every 50 ms.
NOTICED_S = 0.3 * emulation.SLOWDOWN


def pids_of(traced: Traced) -> set[int]:
    return {thread["pid"] for thread in traced.report["threads"]}


def sampled_tids(traced: Traced) -> set[int]:
    return {each.tid for each in traced.slices("sample", "serve_request")}


def do_round(service: Workload, order: str = "x") -> None:
    service.go(order)
    service.read_until("done")


def stop_briefly(service: Workload, duration_s: float) -> None:
    """Plants a stall."""
    os.kill(service.pid, signal.SIGSTOP)
    wait_for_state(service.pid, "T")
    time.sleep(duration_s)
    os.kill(service.pid, signal.SIGCONT)
    wait_for_state(service.pid, "S")


class Descendants(LiveTest):
    def test_present_and_future_ones_are_targets(self) -> None:
        for options in BOTH_WAYS:
            with self.subTest(options=options):
                traced, facts = self.attach(scenario("service", "tree"), *options)
                workers = {facts[name] for name in ("child_pid", "grandchild_pid", "late_pid")}
                self.assertEqual(pids_of(traced), {facts["target_pid"], *workers})
                self.assertEqual(sampled_tids(traced), workers)
                for pid in workers if options else ():
                    self.assertEqual(len(traced.slices("syscall", "getppid", pid)), CALLS_PER_ROUND)

    def test_no_children_leaves_them_out(self) -> None:
        for options in BOTH_WAYS:
            with self.subTest(options=options):
                traced, facts = self.attach(scenario("service", "tree"), "--no-children", *options)
                self.assertEqual(pids_of(traced), {facts["target_pid"]})
                self.assertEqual(sampled_tids(traced), set())
        traced, facts = self.launch(scenario("service", "tree"), "--no-children", *EVENTS_ONLY)
        self.assertEqual(len(pids_of(traced)), 1)

    @noisy
    def test_those_that_live_for_milliseconds_have_named_stacks(self) -> None:
        for options in BOTH_WAYS:
            with self.subTest(options=options):
                traced, facts = self.attach(scenario("service", "brief", 40), *options)
                children = set(facts.all("child_pid"))
                self.assertLessEqual(children, pids_of(traced))
                self.assertGreater(len(sampled_tids(traced) & children), len(children) // 2)

    def test_recording_outlasts_a_start_script(self) -> None:
        for options in BOTH_WAYS + [[*EVENTS_ONLY]]:
            with self.subTest(options=options):
                traced, facts = self.attach(scenario("service", "daemonise"), *options)
                self.assertGreater(traced.thread(facts["daemon_pid"])["running_ns"], 25_000_000)

    @noisy
    def test_a_launched_commands_daemon_is_named_or_with_a_duration_recorded(self) -> None:
        traced, facts = self.launch(scenario("service", "daemonise"))
        self.assertRegex(traced.stderr, r"has exited, but left service \(\d+\) running.* -d TIME")
        traced, facts = self.launch(scenario("service", "daemonise"), "-d", "1000")
        self.assertEqual(sampled_tids(traced), {facts["daemon_pid"]})

    def test_of_several_that_a_command_leaves_the_first_is_named(self) -> None:
        script = "for i in 1 2 3 4 5 6 7 8; do sleep 600 >/dev/null 2>&1 & echo $!; done"
        traced = self.tracer("--", "sh", "-c", script).wait()
        pids = [int(line) for line in traced.stdout.splitlines()[:8]]
        for pid in pids:
            os.kill(pid, signal.SIGKILL)
        self.assertIn(f" ({min(pids)}) running;", traced.stderr)

    def test_the_tracer_is_no_target_of_its_own(self) -> None:
        for options in BOTH_WAYS:
            with self.subTest(options=options):
                folder = self.new_folder()
                done = subprocess.run(
                    words("sh", "-c", '"$@" -p $$ -d 100ms --json report.json; exit $?', "sh",
                          HYBRIDTRACE, *options), cwd=folder, capture_output=True, text=True)
                traced = Traced(folder, done.returncode, done.stdout, done.stderr)
                self.assertEqual([t["name"] for t in traced.report["threads"]], ["sh"])

    def test_a_listed_process_that_has_exited_is_skipped(self) -> None:
        service = self.start(scenario("service", "rounds"))
        reaped, zombie = subprocess.Popen(["true"]), self.enterContext(subprocess.Popen(["true"]))
        reaped.wait()
        wait_for_state(zombie.pid, "Z")
        traced = self.tracer("-p", f"{reaped.pid},{service.pid},{zombie.pid}", "-d", "10ms").wait()
        self.assertEqual(pids_of(traced), {service.pid})
        for pid in reaped.pid, zombie.pid:
            self.assertIn(f"process {pid} is skipped", traced.stderr)
        refused = hybridtrace("-p", f"{reaped.pid},{zombie.pid}", cwd=self.new_folder())
        self.assertEqual(refused.returncode, 1)

    def test_another_users_processes_are_left_out_with_a_remark(self) -> None:
        if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
            self.skipTest("perf_event_paranoid allows users no events")
        folder = self.new_folder()
        folder.chmod(0o777)
        copy = folder / "hybridtrace"
        copy.write_bytes(HYBRIDTRACE.read_bytes())
        copy.chmod(0o755)
        own = self.start([*NOBODY, "sh", "-c", "echo '{\"ready\": 1}'; read line"])
        done = subprocess.run(words(*NOBODY, copy, "--all", "-d", "200ms", "--json", "report.json"),
                              cwd=folder, capture_output=True, text=True)
        self.assertEqual(done.stderr.count("are left out"), 1, done.stderr)
        self.assertEqual(pids_of(Traced(folder, done.returncode, "", "")), {own.pid})


class Cgroups(LiveTest):
    """In each kind of hierarchy that is mounted: v2, v1 with a controller, and v1 with none."""

    def new_group(self, root: Path) -> Path:
        group = cgroup.Cgroup(root / f"hybridtrace-{os.urandom(4).hex()}")
        (group.path / "inner").mkdir(parents=True)
        self.addCleanup(group.remove)
        self.addCleanup(cgroup.Cgroup(group.path / "inner").remove)
        return group.path

    @noisy
    def test_a_process_is_a_target_while_it_is_inside(self) -> None:
        for root in cgroup.one_root_of_each_kind():
            self.visit(root, ["--kernel"])

    @noisy
    def test_so_it_is_without_bpf(self) -> None:
        """Through events on each CPU under v2, and on each thread under v1."""
        for root in cgroup.one_root_of_each_kind()[:2]:
            self.visit(root, [])

    def visit(self, root: Path, options: list[str]) -> None:
        group = self.new_group(root)
        visitor = self.start(scenario("service", "rounds"))
        tracer = self.tracer("--cgroup", group, "--top", 1000, *options)
        stop_briefly(visitor, 0.01)
        do_round(visitor, "c")
        (group / "inner/cgroup.procs").write_text(str(visitor.pid))
        time.sleep(NOTICED_S)
        stop_briefly(visitor, 0.1)
        do_round(visitor, "t")
        do_round(visitor, "c")
        (root / "cgroup.procs").write_text(str(visitor.pid))
        time.sleep(NOTICED_S)
        stop_briefly(visitor, 0.01)
        do_round(visitor, "x")
        do_round(visitor, "c")
        traced, facts = tracer.interrupt(), visitor.finish()

        workers = {facts["thread_tid"], facts.all("child_pid")[1]}
        self.assertEqual({t["tid"] for t in traced.report["threads"]}, {visitor.pid, *workers})
        self.assertLessEqual(workers, sampled_tids(traced))
        self.assertNotIn(visitor.pid, [run["tid"] for run in traced.report["longest_runs"]
                                       if run["duration_ns"] > 25_000_000 * emulation.SLOWDOWN])
        if not options:
            self.assertEqual(sampled_tids(traced), workers)
            return
        self.assertEqual(len(traced.slices("syscall", "getppid")), 2 * CALLS_PER_ROUND)
        stops = [stall["duration_ns"] >= 100_000_000 for stall in traced.report["stalls"]
                 if (stall["tid"], stall["cause"]) == (visitor.pid, "stopped")]
        self.assertEqual(stops, [True])

    @noisy
    def test_a_restart_that_makes_the_cgroup_anew_is_followed(self) -> None:
        root = cgroup.one_root_of_each_kind()[0]
        for options in BOTH_WAYS:
            with self.subTest(options=options):
                group = cgroup.Cgroup(self.new_group(root) / "inner")
                command = [*group.prefix(), *scenario("service", "rounds")]
                old = self.start(command)
                tracer = self.tracer("--cgroup", group.path, *options)
                do_round(old)
                old.finish()
                group.remove()
                time.sleep(NOTICED_S / 3)
                group.path.mkdir()
                new = self.start(command)
                time.sleep(NOTICED_S)
                do_round(new)
                self.assertEqual(sampled_tids(tracer.interrupt()), {old.pid, new.pid})

    def test_recording_ends_once_it_stays_empty(self) -> None:
        group = cgroup.Cgroup(self.new_group(cgroup.one_root_of_each_kind()[0]))
        service = self.start([*group.prefix(), *scenario("service", "rounds")])
        tracer = self.tracer("--cgroup", group.path)
        service.finish()
        self.assertIn("there has been no process to record", tracer.wait().stderr)


class Machine(LiveTest):
    def test_all_but_the_tracer_and_other_namespaces_are_targets(self) -> None:
        for options in BOTH_WAYS:
            with self.subTest(options=options):
                early = self.start(scenario("service", "rounds"))
                tracer = self.tracer("--all", *options)
                late = self.start(scenario("service", "rounds"))
                do_round(early, "c")
                do_round(late)
                traced = tracer.interrupt()
                facts: Facts = early.finish()
                late.finish()
                self.assertEqual(sampled_tids(traced), {facts["child_pid"], late.pid})
                self.assertLessEqual({1, os.getpid(), early.pid}, pids_of(traced))
                self.assertNotIn(tracer.process.pid, pids_of(traced))
                self.assertLess(max(pids_of(traced)), 1 << 30)
                self.assertFalse(traced.slices("syscall", "getppid"), "it never waits")

    def test_a_trigger_fires_in_any_of_them(self) -> None:
        service = self.start(scenario("service", "rounds"))
        tracer = self.tracer("--all", "--kernel", "--trigger", "crash")
        os.kill(service.pid, signal.SIGTERM)
        self.assertEqual(tracer.wait().report["triggers"][0]["pid"], service.pid)
