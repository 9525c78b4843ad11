"""--syscalls waits: calls named from the registers at a switch, and what must survive that."""
import tempfile
from itertools import groupby

from selftests.lib import samples
from selftests.lib.tracing import LiveTest, hybridtrace, noisy, scenario

WAITS = ("--kernel", "--syscalls", "waits")


class WaitsOnly(LiveTest):
    def test_calls_that_do_not_wait_are_not_claimed(self) -> None:
        traced, facts = self.attach(scenario("syscalls", "loop", 100_000), *WAITS)
        # Only a call in which the thread is preempted shows.
        self.assertLess(len(traced.slices("syscall", "getppid")), 1000)
        self.assertIsNone(traced.thread(facts["target_pid"])["syscalls"])

    @noisy
    def test_one_call_that_waits_often_and_many_that_are_alike(self) -> None:
        traced, facts = self.attach(scenario("syscalls", "waits", 10), *WAITS)
        calls = traced.slices("syscall", tid=facts["target_pid"])
        writes = [call for call in calls
                  if call.name == "write" and call.args["fd"] == facts["pipe_fd"]]
        self.assertEqual([call.args["count"] for call in writes], [1 << 20])
        self.assertEqual(sum(call.name == "poll" for call in calls), 10)
        for call in calls:
            self.assertTrue(call.args["waits_only"])
            self.assertNotIn("result", call.args)
        self.assertEqual(traced.report["slowest_syscalls"], [])

    @noisy
    def test_waits_keep_their_stacks(self) -> None:
        traced, _ = self.attach(scenario("stacks", "naps", 3), *WAITS)
        naps = [(name, wait) for wait in samples.read(traced.capture, "wait")
                for name in wait.user if name.startswith("nap_")]
        self.assertEqual([name for name, _ in groupby(name for name, _ in naps)],
                         ["nap_here", "nap_there"] * 3)
        self.assertTrue(any("hrtimer_nanosleep" in wait.kernel for _, wait in naps))

    def test_a_launched_program_has_names_after_its_execs(self) -> None:
        command = " ".join(scenario("stacks", "naps", 3))
        traced = self.tracer(*WAITS, "--", "sh", "-c", f"exec {command} </dev/null").wait()
        waits = samples.read(traced.capture, "wait")
        self.assertTrue(any("nap_here" in wait.user for wait in waits))

    @noisy
    def test_a_wait_for_a_disk_names_its_file(self) -> None:
        folder = self.enterContext(tempfile.TemporaryDirectory(dir="/var/tmp"))
        traced, _ = self.attach(
            ["env", f"JOURNAL_FOLDER={folder}", *scenario("stalls", "disk-io")], *WAITS)
        self.assertIn(("disk_io", "fsync", f"{folder}/journal"),
                      [(s["cause"], s["syscall"], s.get("file")) for s in traced.report["stalls"]])

    @noisy
    def test_a_saturated_event_loop_is_no_long_run(self) -> None:
        traced, facts = self.attach(scenario("syscalls", "saturated", 1000), *WAITS)
        runs = traced.report["longest_runs"]
        self.assertTrue(runs)
        self.assertAlmostEqual(runs[0]["start_ns"], facts["start_ns"], delta=50e6)
        self.assertAlmostEqual(runs[0]["end_ns"], facts["end_ns"], delta=50e6)

    def test_what_cannot_work_is_refused(self) -> None:
        for options, remedy in (((*WAITS, "--trigger", "syscall:read:5ms"), "--syscalls all"),
                                (WAITS[1:], "--kernel")):
            done = hybridtrace(*options, "--", "true", cwd=self.new_folder())
            self.assertEqual(done.returncode, 2)
            self.assertIn(remedy, done.stderr)
