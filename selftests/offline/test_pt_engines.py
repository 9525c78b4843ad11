"""Both PT engines, on any number of threads, on generated traces of real programs."""
import itertools
import json
import subprocess
import tempfile
import unittest
import zlib
from pathlib import Path

from selftests.lib import real_programs
from selftests.lib.paths import HYBRIDTRACE, workload
from selftests.lib.perf_tool import Converted, convert
from selftests.lib.ptgen import decode, ptgen, read_truth

STEPS = 100_000
MIB = 1 << 20
PAGE = 4096
TIMINGS = ((), ("--mtc", "3"), ("--cyc", "1", "--mtc", "0"))
RETURNS = (("--noretcomp",), *(("--missed-return", rule) for rule in ("forgets", "pops", "keeps")))


class Engines(unittest.TestCase):
    folder: Path
    logs: dict[str, Path]

    @classmethod
    def setUpClass(cls) -> None:
        scratch = tempfile.TemporaryDirectory()
        cls.addClassCleanup(scratch.cleanup)
        cls.folder = Path(scratch.name)
        cls.logs = {name: real_programs.step_log(name, STEPS) for name in real_programs.NAMES}
        for name in ("pt_detours", "pt_returns"):
            cls.logs[name] = cls.folder / name
            ptgen("record", "--from-syscall", str(real_programs.GETPPID), cls.logs[name],
                  workload(name))

    def generate(self, name: str, *options: str) -> Path:
        path = self.folder / "perf.data"
        path.write_bytes(ptgen("perf-data", *options, self.logs[name]))
        return path

    def test_both_give_the_same_branches_and_the_true_calls_and_returns(self) -> None:
        for name, log in self.logs.items():
            truth = sorted([(branch.kind, branch.source, branch.target) for branch in thread
                            if branch.kind in ("call", "return")] for thread in read_truth(log))
            for timing, returns in itertools.product(TIMINGS, RETURNS):
                with self.subTest(name=name, options=timing + returns):
                    data = self.generate(name, *timing, *returns)
                    fast, reference = decode(data, "auto"), decode(data, "libipt")
                    self.assertEqual((fast.counts["breaks"], fast.counts["libipt_bytes"]), (0, 0))
                    self.assertTrue(fast.lines == reference.lines, "the engines differ")
                    threads: dict[str, list[tuple[str, int, int]]] = {}
                    for tid, _, kind, source, target, *_ in fast.of_kind("call", "return"):
                        threads.setdefault(tid, []).append((kind, int(source, 16), int(target, 16)))
                    self.assertTrue(sorted(threads.values()) == truth, "they are not the truth")

    def test_code_is_followed_at_any_address_in_any_process(self) -> None:
        truth, = read_truth(self.logs["sqlite3"])
        expected = [(branch.kind, branch.source % PAGE, branch.target % PAGE) for branch in truth
                    if branch.kind in ("call", "return")]
        data = self.generate("sqlite3", *TIMINGS[-1], "--processes", "5")
        fast = decode(data, "auto", jobs=3)
        self.assertEqual((fast.counts["breaks"], fast.counts["libipt_bytes"]), (0, 0))
        self.assertTrue(fast.lines == decode(data, "libipt").lines, "the engines differ")
        processes: dict[str, list[tuple[str, int, int]]] = {}
        for tid, _, kind, source, target, *_ in fast.of_kind("call", "return"):
            processes.setdefault(tid, []).append((kind, int(source, 16), int(target, 16)))
        self.assertEqual(len({branches[0] for branches in processes.values()}), 5)
        for branches in processes.values():
            self.assertTrue([(kind, source % PAGE, target % PAGE)
                             for kind, source, target in branches] == expected)

    def test_mapping_the_same_code_anew_changes_nothing(self) -> None:
        options = (*TIMINGS[-1], "--size", str(MIB // 8))
        once = decode(self.generate("python3", *options), "libipt")
        remapped = decode(self.generate("python3", *options, "--remap"), "auto")
        self.assertEqual((remapped.counts["breaks"], remapped.counts["libipt_bytes"]), (0, 0))
        self.assertTrue(remapped.lines == once.lines)

    def test_the_rules_for_returns_really_give_different_streams(self) -> None:
        streams = {ptgen("encode", *returns, self.logs["pt_returns"]) for returns in RETURNS}
        self.assertEqual(len(streams), len(RETURNS))

    def test_output_is_the_same_for_any_jobs_and_either_decoder(self) -> None:
        data = self.generate("c++", *TIMINGS[-1], "--size", str(MIB))
        outputs = []
        for output in (self.folder / "out.fxt", self.folder / "out.fxt.gz"):
            results = set()
            for options in (("-j1",), ("-j2",), ("-j7",), ("--decoder", "libipt")):
                report = convert(data, output, *options).report
                results.add((output.read_bytes(), json.dumps(report)))
            self.assertEqual(len(results), 1)
            outputs.append(output.read_bytes())
        first_member = zlib.decompressobj(wbits=31)
        self.assertGreater(len(outputs[0]), 4 * MIB)
        self.assertTrue(first_member.decompress(outputs[1]) == outputs[0])
        self.assertEqual((first_member.eof, first_member.unused_data), (True, b""))

    def test_many_processes_are_built_at_once_to_the_same_timeline(self) -> None:
        data = self.generate("c++", *TIMINGS[-1], "--processes", "12")
        output = self.folder / "out.fxt"
        results = set()
        for jobs in ("-j1", "-j3", "-j16"):
            converted = convert(data, output, jobs)
            results.add((output.read_bytes(), json.dumps(converted.report)))
        self.assertEqual(len(results), 1)
        calls = sum(branch.kind == "call" for thread in read_truth(self.logs["c++"])
                    for branch in thread)
        self.assertEqual(converted.counts["calls"], 12 * calls)

    def cut(self, size_bytes: int) -> Converted:
        data = self.generate("sqlite3", *TIMINGS[-1], "--psb", "3", "--size", str(size_bytes))
        return convert(data, self.folder / f"{size_bytes}.fxt", "--from", "15ms", "--to", "15100us")

    def test_a_long_trace_is_decoded_only_where_it_is_needed(self) -> None:
        """The short trace, which is decoded whole, is the start of the long one."""
        short, long = self.cut(12 * MIB), self.cut(24 * MIB)
        self.assertEqual(short.counts["pt_skipped_bytes"], 0)
        self.assertGreater(long.counts["pt_skipped_bytes"], 19 * MIB)
        self.assertGreaterEqual(long.counts["pt_bytes"], 24 * MIB)
        self.assertEqual(long.counts["decode_errors"], 0)
        expected, found = ([(span.name, span.start_ns, span.end_ns)
                            for span in cut.timeline().slices if span.duration_ns < 100_000]
                           for cut in (short, long))
        self.assertGreater(len(expected), 1000)
        self.assertTrue(found == expected)

        text = subprocess.check_output([HYBRIDTRACE, "report", self.folder / "perf.data"])
        self.assertRegex(text.decode(), r"Calls: .* that were needed of 24")
