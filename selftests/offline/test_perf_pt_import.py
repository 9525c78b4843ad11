"""Generated PT in each layout that perf writes, against the generator's truth."""
import os
import struct
import tempfile
import unittest
from collections import Counter
from pathlib import Path

from selftests.lib import pt_file
from selftests.lib.paths import workload
from selftests.lib.perf_tool import Converted, convert
from selftests.lib.pt_file import PSB, Machine, PtFile
from selftests.lib.ptgen import function_names, ptgen, read_truth

PID, TIDS = 100, (100, 101)
START_TSC = 1 << 32
WATCHED = ("fibonacci", "descend", "twice", "take_turn")
AUX_TRUNCATED = 1


class PtImport(unittest.TestCase):
    folder: Path
    log: Path
    streams: list[bytes]
    end_tsc: int
    calls: list[list[str]]
    call_count: int

    @classmethod
    def setUpClass(cls) -> None:
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.log = cls.folder / "steps"
        ptgen("record", cls.log, workload("pt_threads"), "60", "1")
        cls.streams = [ptgen("encode", "--thread", str(thread), "--psb", "0", "--noretcomp",
                             cls.log) for thread in range(2)]
        truth = read_truth(cls.log)
        names = function_names(cls.log, workload("pt_threads"))
        cls.end_tsc = max(branches[-1].tsc for branches in truth) + 1000
        cls.calls = [[names[b.target] for b in branches
                      if b.kind == "call" and names.get(b.target) in WATCHED] for branches in truth]
        cls.call_count = sum(b.kind == "call" for branches in truth for b in branches)

    def new_file(self, *, per_cpu: bool, snapshot: bool = False, root: str = "") -> PtFile:
        machine = Machine(pt_file.CONFIG_BRANCHES | pt_file.CONFIG_TSC | pt_file.CONFIG_NORETCOMP)
        file = PtFile(machine, per_cpu=per_cpu, snapshot=snapshot)
        for line in ptgen("maps", self.log).decode().splitlines():
            start, end, offset, *path = line.split(maxsplit=3)
            file.map(PID, int(start, 16), int(end, 16), int(offset, 16), root + "".join(path))
        for cpu, tid in enumerate(TIDS):
            file.name(PID, tid, "player")
            file.switch(START_TSC - 100, cpu, (0, 0), (PID, tid))
            file.switch(self.end_tsc, cpu, (PID, tid), (0, 0))
        return file

    def convert(self, file: PtFile, *options: str | Path) -> Converted:
        return convert(bytes(file.data), self.folder / "trace.fxt", *options)

    def calls_in(self, done: Converted) -> list[list[str]]:
        trace = done.timeline()
        return [[s.name for s in trace.select("call", tid=tid) if s.name in WATCHED]
                for tid in TIDS]

    def assert_whole(self, done: Converted) -> None:
        self.assertGreater(len(self.calls[1]), 300)
        self.assertEqual(self.calls_in(done), self.calls)
        self.assertEqual((done.counts["calls"], done.counts["decode_errors"], done.warnings),
                         (self.call_count, 0, []))

    def test_the_generators_own_file(self) -> None:
        done = convert(ptgen("perf-data", self.log), self.folder / "trace.fxt")
        self.assertEqual((done.counts["calls"], done.counts["decode_errors"]), (self.call_count, 0))

    def test_streams_in_padded_pieces_that_cut_packets(self) -> None:
        for per_cpu in False, True:
            with self.subTest(per_cpu=per_cpu):
                file = self.new_file(per_cpu=per_cpu)
                for offset in range(0, max(map(len, self.streams)), 1001):
                    for cpu, stream in enumerate(self.streams):
                        file.trace(stream[offset:offset + 1001], self.end_tsc, offset=offset,
                                   tid=TIDS[cpu], cpu=cpu if per_cpu else pt_file.NO_CPU)
                self.assert_whole(self.convert(file))

    def test_overlapping_snapshots_give_each_call_once(self) -> None:
        for per_cpu in False, True:
            with self.subTest(per_cpu=per_cpu):
                file = self.new_file(per_cpu=per_cpu, snapshot=True)
                for cpu, stream in enumerate(self.streams):
                    self.assertGreater(stream.count(PSB), 3)
                    for end in (*range(4001, len(stream), 1501), len(stream), len(stream)):
                        file.trace(stream[max(end - 4001, 0):end], self.end_tsc, offset=end,
                                   tid=TIDS[cpu], cpu=cpu if per_cpu else pt_file.NO_CPU)
                self.assert_whole(self.convert(file))

    def test_a_full_ring_is_a_counted_gap(self) -> None:
        file = self.new_file(per_cpu=True)
        stream = self.streams[1]
        resumed = stream.index(PSB, 4000)
        file.sideband(pt_file.AUX, struct.pack("<QQQ", 0, 3001, AUX_TRUNCATED), pid=PID,
                      tid=TIDS[1], time_ns=START_TSC, cpu=1)
        file.trace(stream[:3001] + stream[resumed:], self.end_tsc, cpu=1)
        done = self.convert(file)
        self.assertEqual(done.report["lost"]["pt_gaps"], 1)
        self.assertEqual(len(done.timeline().select("gap", tid=TIDS[1])), 1)
        self.assertLess(Counter(self.calls_in(done)[1]), Counter(self.calls[1]))

    def test_a_missing_program_is_a_gap_until_symfs_has_it(self) -> None:
        file = self.new_file(per_cpu=True, root="/elsewhere")
        for cpu, stream in enumerate(self.streams):
            file.trace(stream, self.end_tsc, cpu=cpu)
        done = self.convert(file)
        [warning] = done.warnings
        self.assertIn("pt_threads", warning)
        self.assertEqual(done.counts["calls"], 0)
        self.assertTrue(done.timeline().select("gap", tid=PID))
        self.assert_whole(self.convert(file, "--symfs", workload("pt_threads").parent))

    def test_p_leaves_out_another_processes_calls(self) -> None:
        file = self.new_file(per_cpu=True)
        file.switch(START_TSC - 100, 2, (0, 0), (200, 200))
        for cpu, stream in enumerate(self.streams):
            file.trace(stream, self.end_tsc, cpu=cpu)
        self.assert_whole(self.convert(file, "-p", str(TIDS[1])))
        self.assertEqual(self.convert(file, "-p", "200").counts["calls"], 0)

    def test_a_cut_trace_gives_the_calls_before_the_cut(self) -> None:
        file = self.new_file(per_cpu=True)
        file.trace(self.streams[1], self.end_tsc, cpu=1)
        del file.data[-len(self.streams[1]) // 2:]
        done = self.convert(file)
        self.assertIn("cut off", done.warnings[0])
        calls = self.calls_in(done)[1]
        self.assertGreater(len(calls), len(self.calls[1]) // 3)
        self.assertEqual(calls, self.calls[1][:len(calls)])


class VdsoWithoutBuildId(unittest.TestCase):
    folder: Path
    log: Path

    @classmethod
    def setUpClass(cls) -> None:
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.log = cls.folder / "steps"
        ptgen("record", "--from-syscall", "110", "--max-steps", "300", cls.log,
              workload("pt_detours"))

    def convert(self, host: str, release: str, kernel_address: int = 0) -> Converted:
        file = PtFile(Machine(), per_cpu=True)
        file.describe(pt_file.FEATURE_HOSTNAME, host)
        file.describe(pt_file.FEATURE_OSRELEASE, release)
        file.sideband(pt_file.MMAP, struct.pack("<iIQQQ", -1, 0, kernel_address, 1, kernel_address)
                      + pt_file.text("[kernel.kallsyms]_text"), misc=1)
        file.name(PID, PID, "caller")
        for line in ptgen("maps", self.log).decode().splitlines():
            start, end, offset, *path = line.split(maxsplit=3)
            file.map(PID, int(start, 16), int(end, 16), int(offset, 16), "".join(path))
        file.switch(START_TSC - 100, 0, (0, 0), (PID, PID))
        file.trace(ptgen("encode", self.log), 2 * START_TSC, cpu=0)
        return convert(bytes(file.data), self.folder / "trace.fxt")

    def test_this_kernels_is_followed(self) -> None:
        done = self.convert(os.uname().nodename, os.uname().release)
        [truth] = read_truth(self.log)
        self.assertEqual((done.counts["calls"], done.counts["decode_errors"], done.warnings),
                         (sum(b.kind == "call" for b in truth), 0, []))

    def test_another_kernels_is_missing(self) -> None:
        here = os.uname()
        for origin in (here.nodename, "5.4.0-other"), ("other", here.release), ("", ""):
            with self.subTest(origin):
                done = self.convert(*origin, kernel_address=0xffffffff81000000)
                self.assertGreater(done.counts["decode_errors"], 0)
                self.assertIn("[vdso]", done.warnings[0])


class KcoreFolder(unittest.TestCase):
    def test_kernel_code_is_read_from_the_copy_as_it_was_patched(self) -> None:
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        base = 0xffffffff81000000
        # outer calls first, or second once it is patched, and leaves by an indirect jump.
        code = (b"\xe8\x0b\0\0\0\xff\xe0".ljust(16, b"\xcc") + b"\xc3".ljust(16, b"\xcc") * 2)
        (folder / "kcore_dir").mkdir()
        (folder / "kcore_dir/kallsyms").write_text("".join(
            f"{base + 16 * i:x} T {name}\n"
            for i, name in enumerate(("outer", "first", "second", "_etext"))))
        (folder / "kcore_dir/kcore").write_bytes(
            struct.pack("<7s9xHHIQQQIHHH6x", b"\x7fELF\2\1\1", 4, 62, 1, 0, 64, 0, 0, 64, 56, 1)
            + struct.pack("<IIQQQQQQ", 1, 5, 120, base, 0, len(code), len(code), 1) + code)

        def run_at(tsc: int) -> bytes:
            """PSB, TSC, MODE, PSBEND, TIP.PGE, a taken TNT for the return, and TIP.PGD."""
            return (PSB + b"\x19" + tsc.to_bytes(7, "little") + b"\x99\x01\x02\x23\x71"
                    + base.to_bytes(8, "little")[:6] + b"\x06\x01")

        file = PtFile(Machine(), per_cpu=True, kernel=True)
        file.name(PID, PID, "caller")
        file.switch(1000, 0, (0, 0), (PID, PID))
        file.sideband(pt_file.TEXT_POKE, struct.pack("<QHH", base + 1, 1, 1) + b"\x0b\x1b",
                      time_ns=3000)
        file.trace(run_at(2000) + run_at(4000), 5000, cpu=0)
        file.save(folder / "data")
        done = convert(folder, folder / "trace.fxt")
        self.assertEqual((done.counts["calls"], done.warnings), (2, []))
        self.assertEqual([s.name for s in done.timeline().select("call") if s.name != "outer"],
                         ["first", "second"])
