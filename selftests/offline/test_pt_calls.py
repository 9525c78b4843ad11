"""Generated PT of real programs, converted, against the generator's truth and against perf.

PT_STEPS sets how many instructions of python3 and of sqlite3 are stepped.
"""
import itertools
import os
import subprocess
import sys
import tempfile
import unittest
from collections import Counter
from pathlib import Path

from selftests.lib import fxt
from selftests.lib.call_tree import Names, perf_call_targets, shown_calls, true_calls
from selftests.lib.paths import workload
from selftests.lib.ptgen import ptgen, read_truth
from selftests.lib.tracing import hybridtrace

STEPS = os.environ.get("PT_STEPS", "100000")
SYS_CHDIR = 80
SYS_GETPPID = 110
ENCODINGS = [" ".join(choice).split() for choice in
             itertools.product(("", "--noretcomp"), ("", "--cyc 1"), ("", "--mtc 0"))]
PYTHON = """
import json, posix, re
def dive(levels):
    return [dive(levels - 1) for _ in "a"] if levels else {}[levels]
def work():
    try:
        dive(3)
    except KeyError:
        re.sub("a+", str, json.dumps(sorted({"a": 1.5, "b": [1, 2]}.items(), key=repr)))
work()
posix.getppid()
while True:
    work()
"""
SQL = """
with recursive n(i) as (select 1 union all select i + 1 from n)
select count(*) from n where printf('%d', i * i) like '%7%' group by i % 5
"""


class Generated(unittest.TestCase):
    """Steps a program once."""
    folder: Path
    log: Path

    @classmethod
    def step(cls, from_syscall: int, *command: str | Path, steps: str = "0") -> None:
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.log = cls.folder / "steps"
        ptgen("record", "--from-syscall", str(from_syscall), "--max-steps", steps, cls.log,
              *command)

    def encode(self, *options: str) -> Path:
        path = self.folder / "perf.data"
        path.write_bytes(ptgen("perf-data", *options, self.log))
        return path

    def run_convert(self, path: Path, *options: str) -> str:
        done = hybridtrace("convert", path, *options, cwd=self.folder)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stderr

    def convert(self, path: Path, *options: str) -> fxt.Trace:
        self.run_convert(path, "-o", "trace.fxt", *options)
        trace = fxt.read(self.folder / "trace.fxt")
        self.assertEqual(trace.select("gap"), [])
        return trace

    def assert_true_calls(self, trace: fxt.Trace) -> None:
        """Every call, in order, with its name and under the very frame that made it."""
        truth, shown = true_calls(read_truth(self.log)[0]), shown_calls(trace)
        names = Names(self.log)
        self.assertGreater(len(truth), 500)
        for target, name in dict.fromkeys((a.target, b.target) for a, b in zip(truth, shown)):
            self.assertTrue(names.fits(int(target), str(name)), f"{target:#x} is not {name}")
        for index, (true, seen) in enumerate(zip(truth, shown, strict=True)):
            self.assertEqual(seen.caller, true.caller, f"call {index}, of {seen.target}")

    def check_every_encoding(self) -> None:
        targets = [b.target for b in read_truth(self.log)[0] if b.kind == "call"]
        for options in ENCODINGS:
            with self.subTest(options=options):
                path = self.encode(*options)
                self.assertTrue(perf_call_targets(path) == targets, "perf finds other calls")
                self.assert_true_calls(self.convert(path))


class Python(Generated):
    def test_calls_are_the_truth_and_perf_s(self) -> None:
        self.step(SYS_GETPPID, sys.executable, "-Sc", PYTHON, steps=STEPS)
        self.check_every_encoding()


class Sqlite(Generated):
    @classmethod
    def setUpClass(cls) -> None:
        cls.step(SYS_CHDIR, "sqlite3", "-init", "/dev/null", ":memory:", ".cd /", SQL, steps=STEPS)

    def test_calls_are_the_truth_and_perf_s(self) -> None:
        self.check_every_encoding()

    def test_a_cut_keeps_exactly_the_slices_that_it_should(self) -> None:
        path = self.encode("--cyc", "1", "--size", "100000")
        whole = self.convert(path).select("call")
        zero_ns = min(s.start_ns for s in self.convert(path, "--from", "100us").slices) - 100_000
        for start_ns, end_ns, min_ns in ((50_000, 120_000, 0), (0, 10**9, 300),
                                         (70_001, 200_000, 100)):
            with self.subTest(start_ns=start_ns, min_ns=min_ns):
                cut = self.convert(path, "--from", f"{start_ns}ns", "--to", f"{end_ns}ns",
                                   "--min-call", f"{min_ns}ns").select("call")
                first_ns, last_ns = zero_ns + start_ns, zero_ns + end_ns
                expected = [(s.name, s.depth, max(s.start_ns, first_ns), min(s.end_ns, last_ns))
                            for s in whole if s.duration_ns >= min_ns
                            and s.end_ns > first_ns and s.start_ns < last_ns]
                self.assertTrue(100 < len(expected) < len(whole))
                self.assertTrue([(s.name, s.depth, s.start_ns, s.end_ns) for s in cut] == expected)

    def test_more_than_the_viewer_can_load_is_left_out_unless_short_calls_are(self) -> None:
        path = self.encode("--size", "32000000")
        warning = self.run_convert(path, "-o", "/dev/null")
        self.assertRegex(warning, "over the --timeline-limit of 5,000,000.*--from and --to")
        self.assertNotIn("limit", self.run_convert(path, "-o", "/dev/null", "--min-call", "1us"))

    def test_the_limit_on_rows_keeps_the_calls_outside_what_is_marked(self) -> None:
        path = self.encode("--cyc", "1", "--size", "100000")
        whole, part = self.convert(path), self.convert(path, "--timeline-limit", "3000")
        holes = part.select("note")
        self.assertTrue(holes and 1000 < len(part.slices) <= 3000, len(part.slices))
        kept, expected = ([(s.name, s.start_ns, s.end_ns) for s in trace.select("call")
                           if all(s.end_ns < h.start_ns or s.start_ns > h.end_ns for h in holes)]
                          for trace in (part, whole))
        self.assertTrue(kept == expected)


class Exits(Generated):
    @classmethod
    def setUpClass(cls) -> None:
        cls.step(SYS_GETPPID, workload("pt_exits"))

    def test_calls_are_the_truth_and_perf_s(self) -> None:
        self.check_every_encoding()

    def test_each_exit_lands_at_its_level_of_the_recursion(self) -> None:
        trace = self.convert(self.encode("--cyc", "1"))
        stacks = [[outer.name for outer in s.ancestors()] for s in trace.select(name="landmark")]
        self.assertEqual([(stack[0], stack.count(stack[0])) for stack in stacks],
                         [("main", 1), ("catch_at", 3), ("catch_at", 2), ("throw_through", 6),
                          ("throw_through", 3), ("jump_through", 3), ("jump_through", 6),
                          ("on_signal", 1), ("take_signals", 1), ("on_signal", 1),
                          ("take_signals", 1), ("last_in_chain", 1)])
        self.assertEqual(stacks[-1], ["last_in_chain", "play", "main"])
        [passed_over] = trace.select(name="start_and_throw")
        self.assertEqual([outer.name for outer in passed_over.ancestors()], ["main"])

    def test_perf_s_text_gives_the_same_calls(self) -> None:
        text = self.folder / "perf.txt"
        with text.open("w") as out:
            subprocess.run(["perf", "script", "-i", self.encode("--cyc", "1"), "--ns",
                            "--itrace=be", "-F", "pid,tid,time,flags,ip,addr,sym,symoff,dso"],
                           stdout=out, stderr=subprocess.DEVNULL, check=True)
        self.assertTrue([call.caller for call in shown_calls(self.convert(text))]
                        == [call.caller for call in true_calls(read_truth(self.log)[0])])


class Fibers(Generated):
    @classmethod
    def setUpClass(cls) -> None:
        cls.step(SYS_GETPPID, workload("pt_fibers"))

    def test_each_fiber_has_its_own_callers_and_no_thunk_shows(self) -> None:
        for options in ENCODINGS:
            with self.subTest(options=options):
                calls = self.convert(self.encode(*options)).select("call")
                stacks = Counter((s.name, *(outer.name for outer in s.ancestors()))
                                 for s in calls if s.name.startswith("in_"))
                self.assertEqual(stacks, {("in_reader", "call_back", "read_one", "reader"): 20,
                                          ("in_writer", "writer"): 20,
                                          ("in_scheduler", "schedule", "main"): 42})
                self.assertEqual([s.name for s in calls if "thunk" in s.name], [])
