"""The flight recorder, with the triggers that the kernel's events decide."""
import json
import os
import signal
import subprocess
import time
from pathlib import Path

from selftests.lib.emulation import IS_EMULATED, SLOWDOWN
from selftests.lib.paths import HYBRIDTRACE
from selftests.lib.tracing import (TIMEOUT_S, Json, LiveTest, Traced, Word, Workload, hybridtrace,
                                   noisy, scenario, words)

MS = 1_000_000
STALL = f"stall:{15 * SLOWDOWN}ms"
SLEEP = f"syscall:clock_nanosleep:{15 * SLOWDOWN}ms"


class FlightTest(LiveTest):
    def setUp(self) -> None:
        super().setUp()
        self.server = self.start(scenario("rare_stall", "busy-server"))
        self.worker_tid = self.server.facts()["worker_tid"]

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
        tracer = self.tracer("-p", self.server.pid, "--kernel", *options)
        self.server.go(letter)
        return tracer.wait()


class Triggers(FlightTest):
    @noisy
    def test_a_stall(self) -> None:
        traced = self.fire("s", "--trigger", STALL)
        self.server.read_until("end_ns")
        self.assert_caught(traced.report, self.server)
        self.assertIsNone(self.server.process.poll())
        self.assertRegex(traced.stdout, rf"Triggered by {STALL} at \+.*\n.* worker ")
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
        tracer = self.tracer("-p", self.server.pid, "--kernel", "--trigger", "crash")
        self.server.process.send_signal(signal.SIGWINCH)
        self.server.finish()
        traced = tracer.wait()
        self.assertEqual(traced.report["triggers"], [])
        self.assertIn("no trigger fired", traced.stderr)

    def test_sigusr2_with_and_without_the_kernel(self) -> None:
        for options in (("--kernel",), ()):
            tracer = self.tracer("-p", self.server.pid, *options, "--window", "1s")
            tracer.process.send_signal(signal.SIGUSR2)
            traced = tracer.wait()
            self.assertEqual([(t["spec"], t["tid"]) for t in traced.report["triggers"]],
                             [("SIGUSR2", None)])
            self.assertEqual(traced.thread(self.worker_tid)["name"], "worker")

    def test_sigusr2_during_set_up(self) -> None:
        folder = self.new_folder()
        process = subprocess.Popen(
            words(HYBRIDTRACE, "-p", self.server.pid, "--kernel", "--trigger", "crash", "--json",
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
        tracer = self.tracer("-p", self.server.pid, "--kernel", "--trigger", "crash",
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

    def catch_stalls(self, count: int) -> None:
        tracer = self.tracer("-p", self.server.pid, "--kernel", "--trigger", STALL,
                             "--window", f"{100 * SLOWDOWN}ms", "--snapshots", 0,
                             "--json", "report.json")
        ends_ns = [0]
        for number in range(1, count + 1):
            self.server.go("s")
            self.server.read_until("end_ns")
            assert tracer.process.stdout
            tracer.read_until("is converted")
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
        for _ in range(2 * len(os.sched_getaffinity(0))):
            spinner = subprocess.Popen(["sh", "-c", "while :; do :; done"])
            self.addCleanup(spinner.wait)
            self.addCleanup(spinner.kill)
        self.catch_stalls(4 if IS_EMULATED else 20)  # there, each takes half a minute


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
