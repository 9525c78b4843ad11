"""A recording that is analysed in windows gives what it gives in one piece."""
import json
import os
import re
import subprocess
import tempfile
import unittest
from collections import Counter
from pathlib import Path
from typing import Any

from selftests.lib import fxt
from selftests.lib.paths import BUILD, HYBRIDTRACE, ROOT

WAITER, HOLDER, STARVED = 701, 702, 703
ALL_HISTORY = 1 << 30


def drawn(trace: fxt.Trace) -> Counter[str]:
    """Everything in a timeline, in no order."""
    rows = [("slice", s.tid, s.category, s.name, s.start_ns, s.end_ns, s.depth, s.args)
            for s in trace.slices + trace.verdict]
    waypoints = [path.waypoints for path in trace.paths]
    return Counter(map(repr, [*rows, *trace.instants, *waypoints, *trace.switches, *trace.wakings]))


class Case(unittest.TestCase):
    maxDiff = 4000

    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def generate(self, *words: str | int, name: str = "capture") -> Path:
        path = self.folder / name
        subprocess.run([BUILD / "tools/long_capture", path, *map(str, words)], check=True)
        return path

    def convert(self, path: Path, *numbers: int) -> tuple[Any, fxt.Trace]:
        done = subprocess.run(
            [BUILD / "tools/in_windows", path, self.folder / "out.fxt", *map(str, numbers)],
            capture_output=True, text=True, check=True)
        self.assertEqual(int(done.stderr) > 0, numbers[0] > 0, "whether there were windows")
        return json.loads(done.stdout), fxt.read(self.folder / "out.fxt")

    def assert_same(self, path: Path, sizes: list[tuple[int, int, int]], *cut: int) -> Any:
        report, trace = self.convert(path, 0, 0, 0, *cut)
        rows = drawn(trace)
        for size in sizes:
            with self.subTest(size=size):
                other_report, other_trace = self.convert(path, *size, *cut)
                self.assertEqual(other_report, report)
                other = drawn(other_trace)
                self.assertEqual((list(other - rows)[:5], list(rows - other)[:5]), ([], []))
        return report


class Windows(Case):
    def test_random_stories(self) -> None:
        for seed in range(8):
            with self.subTest(seed=seed):
                report = self.assert_same(self.generate("story", 3000, seed),
                                          [(3001, 30_000, ALL_HISTORY), (20_000, 30_000, 150_000)])
                self.assertTrue(report["stalls"])

    def test_a_real_capture(self) -> None:
        report = self.assert_same(ROOT / "tests/fixtures/convoy.capture",
                                  [(2000, 30_000, ALL_HISTORY), (7001, 30_000, ALL_HISTORY),
                                   (30_000, 30_000, 100_000)])
        self.assertTrue(report["stalls"] and report["longest_runs"])

    def test_a_wait_across_many_windows_is_whole_though_the_history_is_short(self) -> None:
        report = self.assert_same(self.generate("server", 30_000),
                                  [(size, 4000, 40_000) for size in (9001, 50_000, 400_000)])
        wait = report["stalls"][0]
        self.assertEqual((wait["tid"], wait["cause"], wait["culprits"][0]["tid"]),
                         (WAITER, "lock_wait", HOLDER))

    def test_from_and_to(self) -> None:
        self.assert_same(self.generate("server", 30_000), [(9001, 4000, 40_000)],
                         30_000_000, 50_000_000)

    def test_the_limit_on_rows(self) -> None:
        self.assert_same(self.generate("server", 30_000), [(9001, 4000, 40_000)], 0, 0, 4000)

    def test_totals_and_the_length_of_a_wait_need_no_history(self) -> None:
        path = self.generate("server", 30_000)
        whole = self.convert(path, 0, 0, 0)[0]
        short = self.convert(path, 2000, 1000, 1)[0]
        self.assertEqual(short["threads"], whole["threads"])
        for total in "cpu_ns", "samples", "waiting_ns":
            self.assertEqual(short["profile"][total], whole["profile"][total], total)
        self.assertEqual(short["stalls"][0]["duration_ns"], whole["stalls"][0]["duration_ns"])

    def test_what_reaches_back_beyond_the_history_is_marked(self) -> None:
        path = self.generate("busy-holder", 30_000)
        whole, short = self.convert(path, 0, 0, 0)[0], self.convert(path, 50_000, 4000, 40_000)[0]
        for report, is_cut in ((whole, False), (short, True)):
            (queued, wait), run = report["stalls"][:2], report["longest_runs"][0]
            self.assertEqual((wait["cause"], wait["culprits"][0]["tid"], wait["began_earlier"]),
                             ("lock_wait", HOLDER, False))
            self.assertEqual((run["tid"], run["began_earlier"]), (HOLDER, is_cut))
            self.assertEqual((queued["tid"], queued["began_earlier"]), (STARVED, False))
            self.assertEqual(any("further back" in p["text"] for p in queued["parts"]), is_cut)
        self.assertEqual([stall["duration_ns"] for stall in short["stalls"]],
                         [stall["duration_ns"] for stall in whole["stalls"]])


class Limit(Case):
    def setUp(self) -> None:
        super().setUp()
        self.capture = self.generate("server", 100_000, name="it's a capture")

    def run_convert(self, *options: str | int) -> tuple[str, fxt.Trace]:
        done = subprocess.run(
            [HYBRIDTRACE, "convert", self.capture, "--json", "report.json", *map(str, options)],
            cwd=self.folder, capture_output=True, text=True, check=True)
        return done.stderr, fxt.read(self.folder / "trace.fxt.gz")

    def test_the_findings_keep_their_detail_and_the_rest_is_marked(self) -> None:
        said, whole = self.run_convert("--timeline-limit", 0)
        self.assertNotIn("limit", said)
        self.assertFalse(whole.select("note"))
        said, part = self.run_convert("--timeline-limit", 20_000)
        self.assertIn("over the --timeline-limit of 20,000", said)
        # A switch begins a sched slice, and a state of each of its two threads.
        rows = len(part.slices) + len(part.instants) + 3 * len(part.switches) + len(part.wakings)
        self.assertTrue(15_000 < rows <= 20_000, rows)

        holes = [(s.start_ns, s.end_ns) for s in part.select("note")]
        self.assertTrue(holes)

        def outside_holes(trace: fxt.Trace) -> list[tuple[str, int, int, fxt.Args]]:
            return [(s.name, s.start_ns, s.end_ns, s.args) for s in trace.select("syscall")
                    if all(s.end_ns < start or s.start_ns > end for start, end in holes)]
        self.assertTrue(outside_holes(part) == outside_holes(whole))
        self.assertFalse([s for s in part.select("syscall") for start, end in holes
                          if s.start_ns < end and s.end_ns > start])
        stalls = json.loads((self.folder / "report.json").read_text())["stalls"]
        self.assertEqual(len(stalls), 10)
        self.assertEqual(sorted(s.duration_ns for s in part.select("stall")),
                         sorted(s["duration_ns"] for s in stalls))
        for stall in part.select("stall"):
            self.assertFalse([hole for hole in holes for edge in (stall.start_ns, stall.end_ns)
                              if hole[0] <= edge <= hole[1]])

    def test_the_printed_command_draws_a_part_that_was_left_out(self) -> None:
        said, part = self.run_convert("--timeline-limit", 20_000)
        command, = re.findall(r"hybridtrace convert .*", said)
        done = subprocess.run(command, shell=True, cwd=self.folder, capture_output=True, text=True,
                              env={"PATH": f"{BUILD}:{os.defpath}"}, check=True)
        self.assertNotIn("limit", done.stderr)
        other = fxt.read(self.folder / "part.fxt.gz")
        hole = part.select("note")[0]
        self.assertFalse(other.select("note"))
        self.assertGreater(sum(hole.start_ns <= s.start_ns < hole.end_ns
                               for s in other.select("syscall")), 100)


class NoTimes(Case):
    def test_the_timeline_says_that_it_is_evenly_spaced(self) -> None:
        text = "app 7 cycles: \n\t401000 work+0x0 (/app)\n\n" * 3
        subprocess.run([HYBRIDTRACE, "convert", "-"], input=text, text=True, cwd=self.folder,
                       capture_output=True, check=True)
        note, = fxt.read(self.folder / "trace.fxt.gz").select("note")
        self.assertIn("evenly spaced", note.name)
