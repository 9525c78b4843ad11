"""The flight recorder against the stand-in PMU: what PT a stall trigger's snapshots hold."""
import json
import tempfile
import unittest
from pathlib import Path
from typing import Any

from selftests.guest.kernels import fetch_kernel
from selftests.guest.standin import run_pt_guest
from selftests.lib import fxt
from selftests.lib.paths import HYBRIDTRACE, workload
from selftests.lib.ptgen import between_marks, function_names, ptgen, read_truth

PROGRAM = workload("pt_stalls")
STALL_MS = 500
WINDOW_S = 2

# With no stacks and no samples, only PT can say where a stall was. The calm act is left to grow
# older than the window.
SCRIPT = f"""
mkfifo /tmp/cues
: >log
{HYBRIDTRACE} --kernel --calls pt --stacks none --trigger stall:{STALL_MS - 100}ms \\
    --window {WINDOW_S}s --snapshots 2 -o trace.fxt --json report.json \\
    -- {PROGRAM} {STALL_MS} <>/tmp/cues >>log 2>&1 &
tracer=$!
await() {{ until eval "$1"; do kill -0 $tracer || {{ cat log; false; }}; sleep 0.2; done; }}
cue() {{ printf x >/tmp/cues; }}
await "grep -q '^hybridtrace: recording' log"
cue
await 'grep -qs pipe_read /proc/$(pidof {PROGRAM.name})/wchan'
sleep {WINDOW_S}
cue
await "grep -q 'is converted' log"
cue
await '[ -s report.2.json ]'
cue
wait $tracer
"""


class Snapshots(unittest.TestCase):
    directory: Path
    calls: list[str]

    @classmethod
    def setUpClass(cls) -> None:
        cls.directory = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        step_log = cls.directory / "steps"
        ptgen("record", step_log, PROGRAM, "0")
        names = function_names(step_log, PROGRAM)
        cls.calls = [names[branch.target] for branch in between_marks(read_truth(step_log)[0])
                     if branch.kind == "call"]
        run_pt_guest(fetch_kernel("6.12"), step_log, SCRIPT, cls.directory,
                     carry=[HYBRIDTRACE, PROGRAM], timeout_s=300)

    def report(self, number: int) -> Any:
        return json.loads((self.directory / f"report.{number}.json").read_text())

    def assert_holds_only(self, number: int, act: str) -> None:
        """The freeze may come just after the call that follows the stall."""
        trace = fxt.read(self.directory / f"trace.{number}.fxt")
        shown = [s for s in trace.select("call") if not s.args.get("inferred_start")]
        first = self.calls.index(f"{act}_act")
        led_up = self.calls[first:self.calls.index("wake_hog", first) + 1]
        self.assertIn([s.name for s in shown], (led_up, [*led_up, "await_cue"]))
        report = self.report(number)
        self.assertLess(shown[len(led_up) - 1].start_ns, report["stalls"][0]["start_ns"])
        self.assertEqual(report["counts"]["calls"], len(shown))
        self.assertEqual(report["counts"]["decode_errors"], 0)

    def test_a_snapshot_has_the_calls_of_its_window_that_led_up_to_the_stall(self) -> None:
        self.assert_holds_only(1, "first")

    def test_the_second_has_all_of_its_own_and_none_of_the_first(self) -> None:
        self.assert_holds_only(2, "second")

    def test_the_stack_of_the_stall_comes_from_them(self) -> None:
        for number, act in (1, "first"), (2, "second"):
            with self.subTest(act):
                report = self.report(number)
                self.assertEqual(report["call_source"], "intel_pt")
                self.assertEqual(report["counts"]["samples"], 0)
                stall = report["stalls"][0]
                self.assertGreater(stall["duration_ns"], (STALL_MS - 100) * 1_000_000)
                self.assertEqual(stall["stack"],
                                 ["wake_hog", f"{act}_climax", f"{act}_act", "play"])

    def test_the_trigger_says_how_far_pt_reaches_on_either_side(self) -> None:
        for number in 1, 2:
            report = self.report(number)
            [trigger] = report["triggers"]
            calls = [s for s in fxt.read(self.directory / f"trace.{number}.fxt").select("call")
                     if not s.args.get("inferred_start")]
            since_ns = trigger["time_ns"] - trigger["pt_before_ns"]
            self.assertTrue(report["start_ns"] <= since_ns <= calls[0].start_ns)
            self.assertLessEqual(calls[-1].start_ns, trigger["time_ns"] + trigger["pt_after_ns"])
