"""Timelines of known content, read back. The scenes are in tests/tools/timeline_scenes."""
import gzip
import subprocess
import tempfile
import unittest
from pathlib import Path

from selftests.lib import fxt
from selftests.lib.paths import HYBRIDTRACE, tool
from selftests.lib.scenes import scene

SERVER, WORKER, HOG = 10, 11, 20


def runs_of(trace: fxt.Trace, tid: int) -> list[tuple[int, int, int, str]]:
    return [(run.cpu, run.start_ns, run.end_ns, run.end_state) for run in trace.runs(tid)]


def spans_of(trace: fxt.Trace, tid: int) -> list[tuple[str, int, int]]:
    return [(s.name, s.start_ns, s.end_ns) for s in trace.select(tid=tid)]


def wakings_of(trace: fxt.Trace) -> list[tuple[int, int, str]]:
    return [(w.time_ns, w.tid, trace.thread_names[w.waker_tid]) for w in trace.wakings]


class Story(unittest.TestCase):
    def setUp(self) -> None:
        self.trace = fxt.parse(scene("story"))

    def test_tasks_are_named(self) -> None:
        self.assertEqual(self.trace.process_names[SERVER], "server")
        self.assertEqual(self.trace.thread_names[WORKER], r"work\x1ber\xff")
        self.assertEqual(self.trace.thread_pids[WORKER], SERVER)

    def test_sched_slices_end_in_the_right_states(self) -> None:
        self.assertEqual(runs_of(self.trace, SERVER),
                         [(0, 1000, 1300, "S"), (0, 3000, 5500, "R+"), (0, 6000, 9000, "R")])
        self.assertEqual(runs_of(self.trace, WORKER), [(1, 1000, 3300, "D"), (1, 4500, 5000, "X")])
        self.assertEqual([s.time_ns for s in self.trace.switches if s.io_wait], [3300])

    def test_an_interrupt_wakes_in_its_own_name(self) -> None:
        self.assertEqual(wakings_of(self.trace),
                         [(2000, SERVER, r"work\x1ber\xff"), (4000, WORKER, "irq 24")])
        self.assertEqual([(w.cpu, w.target_cpu) for w in self.trace.wakings], [(1, 0), (0, 1)])

    def test_syscalls_carry_arguments_and_results(self) -> None:
        self.assertEqual({s.name: s.args for s in self.trace.select("syscall")}, {
            "poll": {"result": 1, "inferred_start": True},
            "read": {"fd": 3, "buf": 0xffff800000001000, "count": 1 << 33, "result": -11,
                     "errno": "EAGAIN"},
            "pause": {"unfinished": True},
            "fsync": {"fd": -100, "result": 0, "abi": "i386"},
            "syscall_999": {"arg0": 1, "arg1": 2, "arg2": 3, "arg3": 4, "result": -38,
                            "errno": "ENOSYS"},
        })
        self.assertEqual(spans_of(self.trace, SERVER),
                         [("poll", 1000, 1100), ("read", 1200, 3100), ("pause", 8000, 9000)])

    def test_loss_is_a_gap_and_an_unknown_sched_slice(self) -> None:
        [gap] = [s for s in self.trace.select("gap") if s.pid >= fxt.MADE_UP_IDS]
        self.assertEqual((gap.name, gap.start_ns, gap.end_ns, gap.args),
                         ("lost kernel events", 6500, 7000, {"count": 42, "cpu": 1}))
        self.assertEqual([(self.trace.thread_names[run.tid], run.start_ns, run.end_ns)
                          for run in self.trace.runs() if run.tid >= fxt.MADE_UP_IDS],
                         [("unknown on CPU 1", 6500, 7500)])

    def test_native_records_tell_the_same(self) -> None:
        native = fxt.parse(scene("story", "native"))
        self.assertEqual((native.sched_records, self.trace.sched_records), ("native", "perfetto"))
        plainer = {"R+": "R", "D": "S"}
        for tid in SERVER, WORKER, HOG:
            self.assertEqual(runs_of(native, tid), [(*run[:3], plainer.get(run[3], run[3]))
                                                    for run in runs_of(self.trace, tid)])
        self.assertEqual(wakings_of(native), wakings_of(self.trace))

    def test_a_cut_clips_what_crosses_it(self) -> None:
        cut = fxt.parse(scene("story", "from=1500", "to=3200"))
        self.assertEqual(spans_of(cut, SERVER), [("read", 2500, 3100)])
        self.assertEqual(spans_of(cut, WORKER), [("fsync", 3200, 4200)])
        self.assertEqual(runs_of(cut, HOG), [(0, 2500, 3000, "R+")])
        self.assertEqual(runs_of(cut, SERVER), [(0, 3000, 4200, "R")])
        self.assertEqual(wakings_of(cut),
                         [(2500, SERVER, "unknown waker"), (4000, WORKER, "irq 24")])
        self.assertEqual(cut.select("gap"), [])

    def test_a_cut_past_the_end_has_no_sched_slices(self) -> None:
        self.assertEqual(fxt.parse(scene("story", "from=99999")).switches, [])

    def test_short_syscalls_are_never_left_out(self) -> None:
        self.assertEqual(scene("story", "min=99999"), scene("story"))

    def test_a_full_disk_is_an_error(self) -> None:
        with open("/dev/full", "wb") as full:
            done = subprocess.run([tool("timeline_scenes"), "story"], stdout=full,
                                  stderr=subprocess.PIPE, text=True, timeout=60)
        self.assertEqual(done.returncode, 1)
        self.assertIn("No space left on device. Free some space", done.stderr)


class Crowd(unittest.TestCase):
    def test_table_slots_are_reused(self) -> None:
        *steps, odd, long = fxt.parse(scene("crowd")).slices
        self.assertEqual(len(steps), 2 * 140000)
        for step, (outer, inner) in enumerate(zip(steps[::2], steps[1::2])):
            self.assertEqual(
                (outer.tid, outer.name, outer.start_ns, outer.duration_ns, outer.depth),
                (step % 600 + 1, f"f{step % 70000}", 100 * step, 50, 0))
            self.assertEqual((inner.name, inner.category, inner.parent), ("f0", "call", outer))
        self.assertEqual((odd.name, odd.args), (r"tab\x09, é and \xff", {"inferred_start": True}))
        self.assertRegex(long.name, r"^x{31990,31997}\.\.\.$")

    def test_ptwrite_is_a_mark_with_its_value(self) -> None:
        [mark] = fxt.parse(scene("crowd", "from=13999999")).instants
        self.assertEqual((mark.name, mark.args), ("PTWRITE", {"value": 2**64 - 2}))

    def test_gzip_holds_the_same_bytes(self) -> None:
        self.assertTrue(gzip.decompress(scene("crowd", "gzip")) == scene("crowd"))

    def test_a_short_call_stays_only_around_a_mark(self) -> None:
        trace = fxt.parse(scene("crowd", "min=50", "to=200000"))
        self.assertEqual([s.start_ns for s in trace.slices if s.depth == 0],
                         list(range(0, 200000, 100)))
        self.assertEqual([s.start_ns for s in trace.slices if s.depth == 1], [0, 100000])
        self.assertEqual([(i.name, i.time_ns, i.parent and i.parent.depth) for i in trace.instants],
                         [("mark", 5, 1), ("mark", 100005, 1)])


class Reader(unittest.TestCase):
    def test_damage_is_refused(self) -> None:
        whole = scene("story", "native")  # it ends with an FXT event
        packed = scene("story", "gzip")
        stray_end = whole[-16:]
        damaged = {"empty": b"", "no magic": whole[8:], "cut record": whole[:-8],
                   "unended slice": whole[:-16], "stray end": whole + stray_end,
                   "zero word": whole + bytes(8), "cut gzip": packed[:-4],
                   "two members": packed + packed,
                   "undefined thread": whole[:-13] + b"\xf0" + whole[-12:],
                   "both encodings": whole + scene("story", "to=1")[8:]}
        for name, data in damaged.items():
            with self.subTest(name), self.assertRaises(fxt.FormatError):
                fxt.parse(data)


class Samples(unittest.TestCase):
    def test_the_last_stack_of_a_file_is_drawn_and_marked_as_held(self) -> None:
        for leaves in (["parse"], ["accept", "route", "parse"]):
            with self.subTest(leaves), tempfile.TemporaryDirectory() as folder:
                text, timeline = Path(folder, "perf.txt"), Path(folder, "trace.fxt")
                text.write_text("".join(
                    f"server  4100  100.00{i}000:    1000000 cpu-clock: \n"
                    f"\t          401{i}10 {leaf}+0x10 (/opt/server)\n"
                    "\t          401450 main+0x30 (/opt/server)\n\n"
                    for i, leaf in enumerate(leaves)))
                subprocess.run([HYBRIDTRACE, "convert", text, "-o", timeline], check=True,
                               capture_output=True)
                self.assertEqual(
                    [(s.name, s.parent.name, s.duration_ns, s.args)
                     for s in fxt.read(timeline).select("sample") if s.parent],
                    [(leaf, "main", 1_000_000, {"stack_is_inferred": True}) for leaf in leaves])
