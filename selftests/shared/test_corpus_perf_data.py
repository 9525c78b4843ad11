"""Other people's perf.data and raw PT, against the facts in the corpus's README."""
import json
import re
import struct
import subprocess
import tempfile
import unittest
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from selftests.lib import fxt, pt_file, samples
from selftests.lib.paths import HYBRIDTRACE, SHARED, tool
from selftests.lib.perf_tool import Converted, convert
from selftests.lib.pt_file import Machine, PtFile
from selftests.shared import perfetto

PERF_DATA = SHARED / "corpus" / "perf-data"
PT_RAW = SHARED / "corpus" / "pt-raw"
MISSING_CODE = re.compile("--symfs|--kcore")


class Listed(NamedTuple):
    samples: int
    switches: int = 0
    lost_samples: int = 0
    pt_bytes: int = 0


FILES = {
    # A switch is two records: one out and one in.
    "intel_pt-4.14.data": Listed(15, switches=152 // 2, pt_bytes=12240 + 137728),
    "sched_switch-6.6.data": Listed(0, switches=285),
    "piped.sched_switch-6.6.data": Listed(0, switches=297),
    "ctx_switch_namespaces-4.14.data": Listed(2, switches=1),
    "piped.header_features-4.16.data": Listed(2),
    "piped.header_features_aligned-6.12.data": Listed(9),
    "piped.no_attr_ids-4.14.data": Listed(7),
    "hybrid_topology.data": Listed(7),
    "lost_samples-4.4.data": Listed(191, lost_samples=2),
    "sleep.data": Listed(7),
    "sleep.compressed.data": Listed(8),
    "sleep.compressed2.data": Listed(7),
    "sleep.compressed2.pipe.data": Listed(7),
}


class Packets:
    """What tests/tools/pt_packets prints."""

    def __init__(self, data: Path) -> None:
        lines = list(map(str.split, subprocess.check_output([tool("pt_packets"), data],
                                                            text=True).splitlines()))
        self.counts = Counter(line[1] for line in lines if line[0] == "packet")
        self.psbs, self.starts, self.stops = (
            [tuple(map(int, line[1:])) for line in lines if line[0] == kind]
            for kind in ("psb", "start", "stop"))

    def among(self, listed: dict[str, int]) -> dict[str, int]:
        return {name: self.counts[name] for name in listed}


@unittest.skipUnless(PERF_DATA.exists(), f"{PERF_DATA} is missing: set SHARED")
class CorpusTest(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def convert(self, source: Path) -> Converted:
        return convert(source, self.folder / "trace.fxt", "--symfs", self.folder)


class PerfData(CorpusTest):
    @perfetto.required
    def test_every_file_has_its_counts_and_loads_in_perfetto(self) -> None:
        self.assertEqual({path.name for path in PERF_DATA.iterdir()}, set(FILES))
        for name, listed in FILES.items():
            with self.subTest(name):
                done = self.convert(PERF_DATA / name)
                counts = done.counts
                self.assertEqual(Listed(counts["samples"], counts["switches"],
                                        done.report["lost"]["samples"], counts["pt_bytes"]), listed)
                [[(drawn,)]] = perfetto.query(done.output, "select (select count(*) from slice)"
                                                           " + (select count(*) from sched)")
                self.assertNotEqual(drawn, 0)
                # That one ends in perf's own messages.
                self.assertEqual(sum(not MISSING_CODE.search(line) for line in done.warnings),
                                 name == "sleep.compressed2.pipe.data", done.warnings)
                piped = convert((PERF_DATA / name).read_bytes(), self.folder / "piped.fxt",
                                "--symfs", self.folder)
                self.assertEqual(piped.report, done.report)

    def test_switches_have_their_times_and_the_ids_of_perfs_namespace(self) -> None:
        for name, first_ns, last_ns, perf_tid in (
                ("sched_switch-6.6.data", 12782_555136396, 12786_184517299, 2002),
                ("piped.sched_switch-6.6.data", 12799_302372576, 12803_737925986, 2006)):
            with self.subTest(name):
                trace = self.convert(PERF_DATA / name).timeline()
                first = next(switch for switch in trace.switches if switch.tid == perf_tid)
                self.assertEqual((first.time_ns, first.cpu, trace.thread_names[first.next_tid]),
                                 (first_ns, 0, "migration/0"))
                self.assertEqual(first.next_tid, 17 + (1 << 30))
                last = trace.runs(perf_tid)[-1]
                self.assertEqual((last.start_ns, last.cpu), (last_ns, 23))
                self.assertEqual(trace.thread_names[perf_tid], "perf")

    def test_states_are_named_by_the_files_own_format(self) -> None:
        done = self.convert(PERF_DATA / "sched_switch-6.6.data")
        states = Counter(run.end_state for run in done.timeline().runs())
        self.assertEqual((states["I"], states["X"]), (62, 1))
        # A kernel worker's idle sleep is no stall. perf itself left each CPU in state D, and the
        # file lacks the switches that brought it back: that is listed, as a guess.
        self.assertEqual([(stall["thread"], stall["cause"], stall["is_inferred"])
                          for stall in done.report["stalls"]], [("perf", "unknown", True)])

    def test_a_threads_own_switch_records(self) -> None:
        [thread] = self.convert(PERF_DATA / "ctx_switch_namespaces-4.14.data").report["threads"]
        self.assertEqual((thread["tid"], thread["blocked_ns"]), (5969, 248805312 - 247756146))

    def test_samples_have_their_times_and_events(self) -> None:
        times_ns = [sample.time_ns for sample in samples.read(PERF_DATA / "sleep.data")]
        self.assertEqual((times_ns[0], times_ns[-1]), (3696_173031626, 3696_173096794))
        kinds = Counter(sample.kind for sample in samples.read(PERF_DATA / "lost_samples-4.4.data"))
        self.assertEqual(sorted(kinds.values()), [14, 80, 97])

    def test_hardware_pt_has_its_packets_and_times(self) -> None:
        packets = Packets(PERF_DATA / "intel_pt-4.14.data")
        listed = {"PSB": 10, "TSC": 24, "TMA": 24, "CBR": 24, "MTC": 2802, "TNT": 69516,
                  "TIP": 12039, "PGE": 10, "PGD": 10, "FUP": 149, "PIP": 441, "MODE.Exec": 18,
                  "MODE.TSX": 16}
        self.assertEqual(packets.among(listed), listed)
        self.assertEqual([(cpu, time_ns - 641 * 10**9) for cpu, _, time_ns in packets.psbs],
                         [(0, 257928663)] + [(3, time_ns) for time_ns in (
                             256845844, 257059924, 257183253, 257315823, 257482598, 257552806,
                             257676734, 257740308, 257866038)])
        self.assertEqual([tsc for _, tsc, _ in packets.psbs[:2]], [0xbc4cd2cfe8, 0xbc4cbefc32])

    def test_local_files_of_the_same_name_are_not_taken_for_the_traced_ones(self) -> None:
        (self.folder / "lib64").mkdir()
        (self.folder / "lib64/ld-2.23.so").write_bytes(Path("/bin/true").read_bytes())
        done = self.convert(PERF_DATA / "intel_pt-4.14.data")
        [warning] = [line for line in done.warnings if "--symfs" in line]
        self.assertIn("/lib64/ld-2.23.so", warning)
        self.assertIn("/usr/bin/coreutils", warning)
        self.assertIn("[kernel.kallsyms]", warning)
        self.assertEqual((done.report["call_source"], done.counts["calls"]), ("intel_pt", 0))
        self.assertTrue(done.timeline().select("gap", tid=3174))

    def test_a_thread_ends_at_its_last_switch_and_not_its_first_after_exit(self) -> None:
        done = self.convert(PERF_DATA / "intel_pt-4.14.data")
        self.assertEqual([t["name"] for t in done.report["threads"] if t["tid"] == 3174], ["echo"])
        last = done.timeline().runs(3174)[-1]
        self.assertEqual((last.end_ns, last.end_state), (641_258054716, "X"))


class RawPt(CorpusTest):
    def assert_packets(self, file: PtFile, listed: dict[str, int]) -> Packets:
        path = file.save(self.folder / "perf.data")
        packets = Packets(path)
        self.assertEqual(packets.among(listed), listed)
        return packets

    def test_a_trace_without_times_that_starts_after_zeros(self) -> None:
        file = PtFile(Machine(pt_file.CONFIG_BRANCHES, "GenuineIntel,6,79,1"), per_cpu=False)
        file.name(7, 7, "a.out")
        file.sideband(pt_file.AUX, bytes(24), pid=7, tid=7, time_ns=1000)
        file.trace((PT_RAW / "multi-file/multi-file.trace").read_bytes(), 0, tid=7)
        self.assert_packets(file, {"PSB": 12, "TIP": 9, "PGE": 6, "PGD": 6, "FUP": 12, "TNT": 1,
                                   "TNT64": 4, "TSC": 0})

    def test_wrapped_rings_of_two_cpus(self) -> None:
        machine = Machine(time_shift=31, time_mult=1076264588, time_zero=18433473881008870804)
        known_tsc, known_ns = 0x8fb5211bfd44d6, 7002363907226355
        for cpu, tid, turn_ns, listed in (
                (45, 3497497, (7002363023826908, 7002363907259077),
                 {"PSB": 2, "TSC": 3, "TNT": 2062, "FUP": 3, "PGD": 1, "PGE": 0}),
                (51, 3497496, (7002363907159404, 7002363907200935),
                 {"PSB": 3, "TSC": 83, "TNT": 1851, "TIP": 141, "FUP": 4, "PGE": 2, "PGD": 3})):
            with self.subTest(cpu=cpu):
                file = PtFile(machine, per_cpu=True, snapshot=True)
                switches = (PT_RAW / f"multi-core/{cpu}.perf_context_switch_trace").read_bytes()
                for kind, misc, _, other, pid, own, time_ns in struct.iter_unpack("<IHH8sIIQ",
                                                                                  switches):
                    file.sideband(kind, other, pid=pid, tid=own, time_ns=time_ns, cpu=cpu,
                                  misc=misc)
                file.trace((PT_RAW / f"multi-core/{cpu}.intelpt_trace").read_bytes(),
                           known_tsc + 10**7, cpu=cpu)
                packets = self.assert_packets(file, listed)
                self.assertEqual(self.perf_time_ns(machine, known_tsc), known_ns)
                for _, tsc, time_ns in packets.psbs:
                    self.assertEqual(time_ns, self.perf_time_ns(machine, tsc))
                last = self.convert(self.folder / "perf.data").timeline().runs(tid)[-1]
                self.assertEqual((last.cpu, last.end_ns), (cpu, turn_ns[1]))
                # A turn begins at the first of the switch's two records; listed is the second.
                self.assertIn(turn_ns[0] - last.start_ns, range(2000))

    @staticmethod
    def perf_time_ns(machine: Machine, tsc: int) -> int:
        return (machine.time_zero + (tsc * machine.time_mult >> machine.time_shift)) % 2**64

    def test_cycle_counts_date_the_last_stop(self) -> None:
        config = (pt_file.CONFIG_BRANCHES | pt_file.CONFIG_TSC | pt_file.CONFIG_CYC
                  | pt_file.CONFIG_MTC | 3 << pt_file.MTC_PERIOD_SHIFT)
        machine = Machine(config, time_shift=31, time_mult=581029125,
                          time_zero=18444502336406842448, tsc_per_crystal=(308, 2),
                          nominal_ratio=37)
        file = PtFile(machine, per_cpu=False)
        for name in "secondary", "primary":
            file.data += (PT_RAW / f"hello-cyc/{name}.sideband.pevent").read_bytes()
        # In place of the traced program, one with its syscalls in the same places.
        program = self.folder / "program"
        subprocess.run(["gcc", "-nostdlib", "-static", "-Wl,-Ttext=0x401000", "-xassembler", "-",
                        "-o", program], check=True, text=True, input=".globl _start\n_start:"
                       " .fill 0x19, 1, 0x90; syscall; .fill 10, 1, 0x90; syscall\n")
        file.sideband(pt_file.MMAP, struct.pack("<IIQQQ", 223991, 223991, 0x401000, 0x1000, 0x1000)
                      + pt_file.text(program), time_ns=0x4ec21f917bafd, misc=pt_file.MISC_USER)
        file.trace((PT_RAW / "hello-cyc/pt.bin").read_bytes(), 0x2fa1088fb40000, tid=223991)
        packets = self.assert_packets(file, {"PSB": 1, "TSC": 1, "TMA": 1, "MTC": 538, "CYC": 545,
                                             "PGE": 3, "PGD": 3, "FUP": 1})
        self.assertEqual([psb[1:] for psb in packets.psbs], [(0x2fa1088fac05e2, 1385530563941550)])
        self.assertEqual(packets.stops[-1],
                         (223991, self.perf_time_ns(machine, 0x2fa1088fb38d21), 0x401025))


class StandardOutput(unittest.TestCase):
    def convert(self, *options: str) -> subprocess.CompletedProcess[bytes]:
        return subprocess.run([HYBRIDTRACE, "convert", PERF_DATA / "sched_switch-6.6.data",
                               *options], capture_output=True)

    def test_the_text_makes_way_for_a_timeline_or_json(self) -> None:
        timeline = self.convert("-o", "/dev/stdout")
        self.assertTrue(fxt.parse(timeline.stdout).switches)
        report = self.convert("-o", "/dev/null", "--json", "/dev/stdout")
        self.assertEqual(json.loads(report.stdout)["counts"]["switches"], 285)
        for done in timeline, report:
            self.assertIn(b"285 context switches", done.stderr)

    def test_it_cannot_take_both(self) -> None:
        for name in "-", "/dev/stdout":
            done = self.convert("-o", "/dev/stdout", "--json", name)
            self.assertEqual((done.returncode, done.stdout), (1, b""))
            self.assertIn(b"would both go to standard output", done.stderr)
