"""Text that the real perf prints here, against perf's own counts and the workloads' facts."""
import gzip
import re
import zlib
from collections import Counter

from selftests.lib import perf_tool
from selftests.lib.chance import assert_nearly_all
from selftests.lib.paths import workload
from selftests.lib.perf_tool import RECORD_OPTIONS, Converted, convert, perf
from selftests.lib.ptgen import function_names, ptgen, read_truth
from selftests.lib.tracing import Facts, LiveTest, Word, hybridtrace, noisy, scenario

BRANCH_COLUMNS = "pid,tid,time,flags,ip,addr,sym,symoff"


class PerfText(LiveTest):
    def setUp(self) -> None:
        super().setUp()
        self.folder = self.new_folder()
        self.data = self.folder / "perf.data"

    def record(self, command: list[str], *options: Word, tool: tuple[str, ...] = ()) -> Facts:
        return Facts(perf(*tool, "record", *RECORD_OPTIONS, "-o", self.data, *options, "--",
                          *command).decode())

    def convert(self, text: str | bytes, *options: Word) -> Converted:
        path = self.folder / "perf.txt"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return convert(path, self.folder / "trace.fxt", *options)

    def convert_script(self, *options: Word) -> Converted:
        converted = self.convert(perf_tool.script(self.data, *options))
        self.assertEqual(converted.warnings, [])
        return converted

    def perfs_counts(self) -> dict[str, int]:
        stats = perf("report", "--stats", "-i", self.data).decode()
        found = re.findall(r"^(\S+) stats:\n +SAMPLE events: +(\d+)", stats, re.M)
        return {event: int(count) for event, count in found}

    def test_samples_in_every_column_set(self) -> None:
        self.record(scenario("busy_cxx", 60), "-e", "cpu-clock", "--sample-cpu")
        wanted = self.perfs_counts()["cpu-clock"]
        self.assertGreater(wanted, 10)
        symbols = {line.split(maxsplit=1)[1].partition(".cold")[0].removesuffix(" [clone ")
                   for line in perf_tool.script(self.data, "-F", "ip,sym").splitlines()}
        for options in ((), ("--ns", "--header", "-I"), ("-F", "+pid,+misc"), ("-F", "-period"),
                        ("-F", "tid,time,ip,sym"), ("-F", "pid,tid,time,period,ip,sym,symoff,dso"),
                        ("--show-task-events", "--show-mmap-events")):
            with self.subTest(options):
                converted = self.convert_script(*options)
                self.assertEqual(converted.counts["samples"], wanted)
                shown = converted.timeline().select("sample")
                named = {s.name for s in shown if "0x" not in s.name}
                self.assertGreater(len(named), 2)
                self.assertLessEqual(named, symbols)

    def test_call_chains(self) -> None:
        for options in ("-g",), ("--call-graph", "dwarf", "-F", "999"):
            with self.subTest(options):
                self.record(scenario("busy_c", 300), "-e", "cpu-clock", *options)
                converted = self.convert_script("--no-inline")
                self.assertEqual(converted.counts["samples"], self.perfs_counts()["cpu-clock"])
                self.assertEqual(converted.report["call_source"], "samples")
        shown = converted.timeline().select("sample", "recurse")
        self.assertLessEqual({"work", "recurse"}, {s.parent.name for s in shown if s.parent})

    def test_syscalls_belong_to_their_thread(self) -> None:
        for events in "raw_syscalls:*", "syscalls:sys_enter_getppid,syscalls:sys_exit_getppid":
            with self.subTest(events):
                self.record(scenario("syscalls", "loop", 500), "-e", f"{events},sched:sched_switch")
                calls = self.convert_script("--ns").timeline().select("syscall", "getppid")
                tid = int(perf_tool.script(self.data, "-F", "tid").split()[0])
                self.assertEqual(Counter(call.tid for call in calls), {tid: 500})

    @noisy
    def test_the_scheduler_gives_a_stall_report(self) -> None:
        facts = self.record(scenario("stalls", "rt-preemption"), tool=("sched",))
        switches = self.perfs_counts()["sched:sched_switch"]
        for options in (), ("--ns", "-F", "+pid"):
            converted = self.convert(perf_tool.script(self.data, *options), "--top", 10000)
            self.assertEqual(converted.warnings, [])
            self.assertEqual(converted.counts["switches"], switches)
            worst = [s for s in converted.report["stalls"] if s["thread"] == "stalls"][:15]
            assert_nearly_all(
                [stall["cause"] == "rt_preemption" and stall["duration_ns"] > 20_000_000
                 and [c["tid"] for c in stall["culprits"][:1]] == [facts["hog_pid"]]
                 for stall in worst], worst)

    def test_branches_are_the_generators(self) -> None:
        program, log = workload("pt_threads"), self.folder / "steps"
        ptgen("record", "--from-syscall", "186", log, program, "5", "1")
        self.data.write_bytes(ptgen("perf-data", log))
        names = function_names(log, program)
        truth = [[b for b in thread if b.kind == "call"] for thread in read_truth(log)]
        wanted = Counter(names[b.target] for thread in truth for b in thread if b.target in names)
        for more in "", ",dso", ",synth,dso,event,period", ",comm,event":
            for kinds in "bep", "cre":
                with self.subTest(more=more, kinds=kinds):
                    converted = self.convert_script("--ns", f"--itrace={kinds}",
                                                    "-F", BRANCH_COLUMNS + more)
                    self.assertEqual(converted.counts["calls"], sum(map(len, truth)))
                    self.assertEqual(wanted, Counter(
                        s.name for s in converted.timeline().select("call")
                        if s.name in wanted and not s.args.get("inferred_start")))

    def sampled_text(self) -> bytes:
        self.record(scenario("busy_c", 100), "-e", "cpu-clock", "-g")
        return perf_tool.script(self.data).encode()

    def test_the_wrapping_changes_nothing(self) -> None:
        text = self.sampled_text()
        wanted = self.convert(text).output.read_bytes()
        comments = b"# a comment\n\n" * 4000
        for name, form in {
                "gzip": gzip.compress(text),
                "stored gzip": gzip.compress(comments + text + comments, 0),
                "comments": comments + text.replace(b"\n\n", b"\n" + comments, 1),
                "Windows": b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"),
                "PowerShell": text.decode().replace("\n", "\r\n").encode("utf-16"),
                "tabs expanded": text.expandtabs()}.items():
            with self.subTest(name):
                for converted in self.convert(form), convert(form, self.folder / "piped.fxt"):
                    self.assertEqual(converted.warnings, [])
                    self.assertTrue(converted.output.read_bytes() == wanted)

    def test_a_cut_file_gives_all_before_the_cut(self) -> None:
        text = self.sampled_text()
        packed = gzip.compress(text)
        packed = packed[:len(packed) * 2 // 3]
        plain = text[:text.index(b"\n\t", len(text) // 2) + 5]
        for cut, legible in (plain, plain), (packed, zlib.decompressobj(31).decompress(packed)):
            whole = len(re.findall(rb"cpu-clock: *\n", legible))
            self.assertGreater(whole, 0)
            for converted in self.convert(cut), convert(cut, self.folder / "piped.fxt"):
                self.assertEqual(converted.counts["samples"], whole)
                self.assertIn("cut off", converted.warnings[0])

    def test_a_perf_map_names_jit_code(self) -> None:
        names = self.folder / "jit.map"
        names.write_text("7f0000001000 100 JS:*hot a.js:1\n")
        text = "".join(f"node 7 1.00{i}: 1000000 cpu-clock: 7f0000001010 [unknown] (//anon)\n"
                       for i in (1, 2))
        shown = self.convert(text, "--perf-map", names).timeline().select("sample")
        self.assertEqual([s.name for s in shown], ["JS:*hot a.js:1"])
        (self.folder / "perf.txt").write_text(text)
        done = hybridtrace("report", "perf.txt", "--perf-map", "missing.map", cwd=self.folder)
        self.assertEqual(done.returncode, 1)
        self.assertIn("missing.map", done.stderr)
