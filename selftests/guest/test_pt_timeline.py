"""The unmodified hybridtrace against the stand-in PMU, compared with the generator's truth."""
import json
import tempfile
import unittest
from bisect import bisect_right
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from selftests.guest.kernels import fetch_kernel
from selftests.guest.standin import run_pt_guest
from selftests.lib import fxt, perf_tool
from selftests.lib.paths import HYBRIDTRACE, workload
from selftests.lib.ptgen import between_marks, function_names, ptgen, read_truth

PROGRAM = workload("pt_threads")
TURNS = 150
SPINS = 5_000_000
SYSCALL_NAMES = {0: "read", 1: "write", 110: "getppid", 203: "sched_setaffinity"}
# The function with the marks is never seen being called, so stacks are compared from inside it.
OUTERMOST = "play"

# Each takes a case's name and hybridtrace's options, and leaves its files under that name.
SCRIPT = f"""
mkfifo /tmp/gate
outputs() {{ echo -o $1.fxt --json $1.json; }}
start() {{
    name=$1
    shift
    {PROGRAM} {TURNS} {SPINS} <>/tmp/gate &
    target=$!
    until [ "$(cat /proc/$target/task/*/wchan | grep -o pipe_read | wc -l)" = 2 ]
    do sleep 0.05; done
    : >$name.log
    {HYBRIDTRACE} -p $target $(outputs $name) "$@" >>$name.log 2>&1 &
    tracer=$!
    until grep -q '^hybridtrace: recording' $name.log || ! kill -0 $tracer; do sleep 0.05; done
}}
play() {{ printf x >/tmp/gate; wait $target; }}
finish() {{ wait $tracer || {{ cat $name.log; false; }}; }}
attach() {{ start "$@"; play; finish; }}
attach_and_stall() {{ start "$@"; kill -STOP $tracer; play; kill -CONT $tracer; finish; }}
launch() {{
    name=$1
    shift
    {HYBRIDTRACE} $(outputs $name) "$@" -- {PROGRAM} {TURNS} {SPINS} >$name.log 2>&1 &
    tracer=$!
    finish
}}
"""


@dataclass(frozen=True)
class Step:
    category: str  # call or syscall
    name: str
    callers: tuple[str, ...]  # innermost first


def true_steps(step_log: Path) -> list[list[Step]]:
    """Of each thread, from its first call to its closing mark."""
    names = function_names(step_log, PROGRAM)
    threads = []
    for branches in map(between_marks, read_truth(step_log)):
        gate, *rest = branches
        stack: list[str] = []
        steps = []
        for branch in rest:
            del stack[branch.depth - gate.depth:]
            callers = tuple(reversed(stack))
            if branch.kind == "call":
                stack.append(names[branch.target])
                steps.append(Step("call", stack[-1], callers))
            elif branch.kind == "syscall":
                steps.append(Step("syscall", SYSCALL_NAMES[branch.target], callers))
        threads.append(steps)
    return threads


def step_of(shown: fxt.Slice) -> Step:
    callers = (outer.name for outer in shown.ancestors() if outer.category == "call")
    return Step(shown.category, shown.name, tuple(name for name in callers if name != OUTERMOST))


def split_at_syscalls(steps: list[Step]) -> list[list[Step]]:
    """Each part but the last ends with a syscall."""
    parts: list[list[Step]] = [[]]
    for step in steps:
        parts[-1].append(step)
        if step.category == "syscall":
            parts.append([])
    return parts


class Case:
    """What one run of hybridtrace left."""

    def __init__(self, directory: Path, name: str) -> None:
        self.trace = fxt.read(directory / f"{name}.fxt")
        self.report: dict[str, Any] = json.loads((directory / f"{name}.json").read_text())
        self.log = (directory / f"{name}.log").read_text()
        self.tids: list[int] = sorted(thread["tid"] for thread in self.report["threads"])

    def slices(self, tid: int) -> list[fxt.Slice]:
        """The calls that PT saw, and the syscalls from the first turn to the closing mark."""
        shown = [s for s in self.trace.select(tid=tid)
                 if s.category in ("call", "syscall") and not s.args.get("inferred_start")]
        syscalls = [s for s in shown if s.category == "syscall"]
        if not syscalls:
            return shown
        first = next(s for s in syscalls if s.name in ("write", "sched_setaffinity"))
        closing = [s for s in syscalls if s.name == "gettid"][-1]
        return [s for s in shown
                if s.category == "call" or first.start_ns <= s.start_ns < closing.start_ns]


class GuestRun(unittest.TestCase):
    """Boots once and runs every line of `cases`."""
    series: str
    cases: str
    directory: Path
    truth: list[list[Step]]

    @classmethod
    def setUpClass(cls) -> None:
        cls.directory = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        step_log = cls.directory / "steps"
        ptgen("record", step_log, PROGRAM, str(TURNS), "1")
        cls.truth = true_steps(step_log)
        run_pt_guest(fetch_kernel(cls.series), step_log, SCRIPT + cls.cases, cls.directory,
                     carry=[HYBRIDTRACE, PROGRAM], timeout_s=400)

    def load(self, name: str) -> Case:
        case = Case(self.directory, name)
        self.assertEqual(case.report["call_source"], "intel_pt", case.log)
        self.assertEqual(len(case.tids), 2)
        self.assertEqual(case.report["lost"]["kernel_events"], 0)
        for tid in case.tids:
            self.assert_calls_begin_on_cpu(case, tid)
        return case

    def assert_calls_begin_on_cpu(self, case: Case, tid: int) -> None:
        runs = case.trace.runs(tid)
        self.assertEqual({run.cpu for run in runs}, {0, 1})
        for call in (s for s in case.slices(tid) if s.category == "call"):
            run = runs[bisect_right(runs, call.start_ns, key=lambda r: r.start_ns) - 1]
            self.assertTrue(run.start_ns <= call.start_ns <= run.end_ns, f"{call} is after {run}")

    def assert_same_steps(self, shown: list[Step], truth: list[Step]) -> None:
        for index, (got, wanted) in enumerate(zip(shown, truth)):
            self.assertEqual(got, wanted, f"at step {index} of {len(truth)}")
        self.assertEqual(len(shown), len(truth))

    def assert_exact(self, name: str, categories: tuple[str, ...] = ("call", "syscall")) -> Case:
        """Every call and syscall is there, in order, under its true callers."""
        case = self.load(name)
        for tid, truth in zip(case.tids, self.truth):
            self.assert_same_steps([step_of(s) for s in case.slices(tid)],
                                   [step for step in truth if step.category in categories])
        calls = sum(step.category == "call" for truth in self.truth for step in truth)
        self.assertEqual(case.report["counts"]["calls"], calls)
        self.assertEqual(case.report["counts"]["decode_errors"], 0)
        self.assertEqual(case.report["lost"]["pt_gaps"], 0)
        return case

    def whole_parts(self, case: Case, tid: int, truth: list[Step]) -> list[bool]:
        """For each stretch between syscalls, whether it has all its calls.

        Checks that nothing is invented, and that a gap shows wherever calls are missing after
        the first. The syscalls come from BPF and are all there, which lines the two up.
        """
        slices = case.slices(tid)
        syscalls = [s for s in slices if s.category == "syscall"]
        calls_since_ns = min(s.start_ns for s in slices if s.category == "call")
        gaps = case.trace.select("gap", tid=tid)
        whole = []
        for index, (shown, true) in enumerate(zip(split_at_syscalls([step_of(s) for s in slices]),
                                                  split_at_syscalls(truth), strict=True)):
            unmatched = iter(true)
            for step in shown:
                self.assertTrue(any(step.name == other.name
                                    and step.callers == other.callers[:len(step.callers)]
                                    for other in unmatched), f"{step} is not in {true}")
            whole.append(len(shown) == len(true))
            if not whole[-1] and index and syscalls[index - 1].end_ns > calls_since_ns:
                self.assertTrue(any(gap.start_ns <= syscalls[index].start_ns
                                    and gap.end_ns >= syscalls[index - 1].end_ns for gap in gaps),
                                f"no gap shows the calls missing before {syscalls[index]}")
        return whole


class Linux61(GuestRun):
    series = "6.1"
    cases = """
        attach snapshot --kernel --capture snapshot.capture
        attach wrapped --kernel --snapshot-size 16K --capture wrapped.capture
        attach full --kernel --full --capture full.capture
        attach_and_stall overflowed --kernel --full --snapshot-size 16K
        attach alone --capture alone.capture
        launch launched --kernel --capture launched.capture
        launch high --kernel --full --timer-resolution high
        load_pmu psb_cyc=0
        attach old_cpu --kernel
    """

    def test_snapshot(self) -> None:
        case = self.assert_exact("snapshot")
        preempted = [run for tid in case.tids for run in case.trace.runs(tid)
                     if {s.category for s in case.trace.select(tid=tid)
                         if s.start_ns < run.end_ns < s.end_ns and s.name != OUTERMOST} == {"call"}]
        self.assertTrue(preempted, "the run should have had a preemption in user mode")

    def test_a_wrapped_snapshot_has_the_end_of_each_thread(self) -> None:
        case = self.load("wrapped")
        # What comes before each ring's first PSB is left out, and there is one every 2K.
        self.assertIn(case.report["counts"]["pt_bytes"], range(2 * 13 * 1024, 2 * 17 * 1024))
        for tid, truth in zip(case.tids, self.truth):
            whole = self.whole_parts(case, tid, truth)
            self.assertFalse(whole[0])
            self.assertTrue(all(whole[-15:]))
            self.assert_same_steps([step_of(s) for s in case.slices(tid)[-80:]], truth[-80:])

    def test_full(self) -> None:
        self.assert_exact("full")

    def test_a_full_ring_that_overflows_shows_its_loss(self) -> None:
        case = self.load("overflowed")
        self.assertGreater(case.report["lost"]["pt_gaps"], 0)
        for tid, truth in zip(case.tids, self.truth):
            whole = self.whole_parts(case, tid, truth)
            self.assertTrue(all(whole[:15]))
            self.assertFalse(all(whole))

    def test_without_kernel_events(self) -> None:
        self.assert_exact("alone", categories=("call",))

    def test_a_launched_command(self) -> None:
        self.assert_exact("launched")

    def calls_according_to_perf(self, name: str) -> list[list[str]]:
        """Of each thread, in the capture's export."""
        data = self.directory / f"{name}.data"
        perf_tool.convert(self.directory / f"{name}.capture", data)
        text = perf_tool.script(data, "--itrace=cre", "-F", "tid,flags,ip,addr,sym")
        self.assertNotIn("trace error", text)
        calls = [line.split() for line in text.splitlines() if " call " in line]
        return [[words[-1] for words in calls if int(words[0]) == tid]
                for tid in Case(self.directory, name).tids]

    def test_perf_finds_every_call_in_an_export(self) -> None:
        wanted = [[step.name for step in truth if step.category == "call"] for truth in self.truth]
        for name in "snapshot", "full", "alone", "launched":
            with self.subTest(name):
                self.assertTrue(self.calls_according_to_perf(name) == wanted)
                again = perf_tool.convert(self.directory / f"{name}.data",
                                          self.directory / "again.fxt")
                self.assertEqual(again.counts["calls"], sum(map(len, wanted)))

    def test_perf_finds_the_same_calls_in_a_wrapped_snapshot(self) -> None:
        case = self.load("wrapped")
        ours = [[s.name for s in case.slices(tid) if s.category == "call"] for tid in case.tids]
        self.assertTrue(all(ours))
        self.assertEqual(self.calls_according_to_perf("wrapped"), ours)

    def test_without_return_compression(self) -> None:
        self.assert_exact("high")

    def test_a_cpu_without_cycle_counts_falls_back(self) -> None:
        self.assertRegex(self.assert_exact("old_cpu").log, r"\blow\b")


class Linux612(GuestRun):
    series = "6.12"
    cases = "attach snapshot --kernel"

    def test_snapshot(self) -> None:
        self.assert_exact("snapshot")
