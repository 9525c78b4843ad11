"""The perf.data that hybridtrace writes, as the real perf reads it."""
import re
import stat
from collections import Counter
from pathlib import Path

from selftests.lib import perf_tool, samples
from selftests.lib.paths import workload
from selftests.lib.perf_tool import RECORD_OPTIONS, convert, perf
from selftests.lib.ptgen import ptgen
from selftests.lib.tracing import LiveTest, Word, hybridtrace, scenario, words

OWN_FUNCTIONS = {"work", "recurse", "sort_numbers", "compare", "grow_frame", "on_signal"}


def own(stack: list[str]) -> list[str]:
    return [name for name in stack if name in OWN_FUNCTIONS]


class FromCapture(LiveTest):
    def ticks_according_to_perf(self, data: Path) -> dict[tuple[int, int], list[str]]:
        """The workload's own frames, by thread and time."""
        text = perf_tool.script(data, "--ns", "--no-inline", "-F", "tid,time,ip,sym")
        ticks = {}
        for block in filter(str.strip, text.split("\n\n")):
            heading, *frames = block.strip().splitlines()
            tid, time_s = heading.split()
            time_ns = int(re.sub(r"\D", "", time_s))
            ticks[int(tid), time_ns] = own([frame.split(maxsplit=1)[1] for frame in frames])
        return ticks

    def test_perf_sees_each_sample_with_its_stack(self) -> None:
        for mode in samples.MODES:
            for start in self.launch, self.attach:
                with self.subTest(mode=mode, start=start.__name__):
                    traced, facts = start(scenario("busy_c", 400), "--calls", "samples", *mode)
                    data = traced.folder / "out.data"
                    convert(traced.capture, data)
                    ours = {(s.tid, s.time_ns): own(s.user)
                            for s in samples.read(traced.capture, "tick", facts["pid"])}
                    self.assertGreater(sum(len(stack) > 1 for stack in ours.values()), 3)
                    self.assertEqual(self.ticks_according_to_perf(data), ours)
                    self.assertEqual(set(perf_tool.script(data, "-F", "pid").split()),
                                     {str(facts["pid"])})

    def test_perf_sees_the_switches_and_names(self) -> None:
        traced, _ = self.attach(scenario("busy_c", 100), "--kernel", "--calls", "samples")
        data = traced.folder / "out.data"
        convert(traced.capture, data)
        text = perf_tool.script(data, "--ns", "--show-switch-events", "--show-task-events",
                                "-F", "comm,tid,time")
        tids = {thread["tid"] for thread in traced.report["threads"]}
        self.assertEqual(len(tids), 2)
        exited = re.findall(r"PERF_RECORD_EXIT\(\d+:(\d+)\)", text)
        self.assertLessEqual(tids, set(map(int, exited)))
        outs = {(int(tid), int(seconds + decimals)) for tid, seconds, decimals in
                re.findall(r"busy_c +(\d+) +(\d+)\.(\d+): PERF_RECORD_SWITCH OUT", text)}
        wanted = {(s.tid, s.time_ns) for s in traced.timeline.switches
                  if s.tid in tids and s.state in ("S", "R", "R+")}
        self.assertTrue(wanted)
        self.assertLessEqual(wanted, outs)

    def test_a_recording_can_go_straight_to_perf_data(self) -> None:
        folder = self.new_folder()
        done = hybridtrace("-o", "out.data", "--", *scenario("busy_c", 300), cwd=folder)
        self.assertEqual(done.returncode, 0, done.stderr)
        data = folder / "out.data"
        self.assertEqual(stat.S_IMODE(data.stat().st_mode), 0o600)
        names = Counter(perf_tool.script(data, "-F", "comm").split())
        self.assertGreater(names["busy_c"], 3)
        self.assertEqual(convert(data, folder / "again.fxt").counts["samples"], names.total())


class Rewrite(LiveTest):
    def setUp(self) -> None:
        super().setUp()
        self.folder = self.new_folder()
        self.original, self.copy = self.folder / "original", self.folder / "copy.data"

    def record(self, *options: Word, pipe: bool) -> None:
        """The workload's output must not get into perf's."""
        quiet = ["sh", "-c", 'exec "$@" >/dev/null', "sh", *scenario("busy_c", 30)]
        self.original.unlink(missing_ok=True)
        piped = perf("record", *RECORD_OPTIONS, "-o", "-" if pipe else self.original, *options,
                     "--", *quiet)
        if pipe:
            self.original.write_bytes(piped)

    def assert_same_script(self, *options: Word) -> None:
        wanted = perf_tool.script(self.original, *options)
        self.assertGreater(wanted.count("\n"), 20)
        self.assertEqual(self.copy.read_bytes()[8], 104, "the size of a file's header")
        self.assertTrue(perf_tool.script(self.copy, *options) == wanted)

    def test_perf_script_prints_the_same(self) -> None:
        for options in (words("-e", "cpu-clock", "-g"),
                        words("-e", "cpu-clock", "-z", "--call-graph", "dwarf", "-F", 300),
                        words("-e", "sched:sched_switch,raw_syscalls:*,page-faults",
                              "--switch-events")):
            for pipe in False, True:
                with self.subTest(options=options, pipe=pipe):
                    self.record(*options, pipe=pipe)
                    convert(self.original.read_bytes() if pipe else self.original, self.copy)
                    self.assert_same_script("--ns", "--no-inline", "--show-task-events",
                                            "--show-mmap-events", "--show-switch-events")

    def test_features_and_attrs_are_kept(self) -> None:
        def described(data: Path) -> list[str]:
            lines = perf_tool.script(data, "--header-only", "-I").splitlines()
            return [line for line in lines
                    if not re.match("# (captured on|(data|feat) (offset|size))", line)]

        self.record("-e", "cpu-clock,sched:sched_switch", pipe=False)
        convert(self.original, self.copy)
        self.assertIn("name = sched:sched_switch", "".join(described(self.copy)))
        self.assertEqual(described(self.copy), described(self.original))

    def test_generated_pt_decodes_the_same(self) -> None:
        log = self.folder / "steps"
        ptgen("record", "--from-syscall", "186", log, workload("pt_threads"), "5", "1")
        self.original.write_bytes(ptgen("perf-data", log))
        convert(self.original, self.copy)
        self.assert_same_script("--ns", "--itrace=be", "-F", "tid,time,flags,ip,addr,sym")

    def test_a_cut_file_becomes_one_that_perf_reads(self) -> None:
        self.record("-e", "cpu-clock", "--per-thread", "-T", pipe=True)
        whole = perf_tool.script(self.original, "-F", "time,ip").splitlines()
        converted = convert(self.original.read_bytes()[:-301], self.copy)
        self.assertIn("cut off", "".join(converted.warnings))
        kept = perf_tool.script(self.copy, "-F", "time,ip").splitlines()
        self.assertEqual(kept, whole[:len(kept)])
        self.assertIn(len(whole) - len(kept), range(1, 10))

    def test_text_is_refused_and_the_old_file_stays(self) -> None:
        self.original.write_text("sh 7 1.5: 1 cycles: 1010 main+0x10 (/a)\n")
        self.copy.write_text("precious")
        done = hybridtrace("convert", self.original, "-o", self.copy, cwd=self.folder)
        self.assertEqual(done.returncode, 1)
        self.assertIn("is perf script text", done.stderr)
        self.assertEqual(self.copy.read_text(), "precious")
