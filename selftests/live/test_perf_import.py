"""What perf records here, against perf's own reading of the same file."""
import os
import re
import shutil
import struct
from collections import Counter
from pathlib import Path

from selftests.lib import samples
from selftests.lib.paths import workload
from selftests.lib.perf_tool import RECORD_OPTIONS, Converted, convert, perf, script
from selftests.lib.tracing import Facts, LiveTest, Word, hybridtrace, noisy, scenario

CLOCK = ("-e", "cpu-clock", "-F", "2000")
BUSY = scenario("busy_c", 100)
PING_PONG = scenario("threads", "ping-pong", 300)
# A task is "NAME[TID/PID]", or ":TID" if perf has no name for it.
TIMEHIST_LINE = re.compile(r" *[\d.]+ \[\d+\] +(?:.*\[|:)(\d+)\S* +[\d.]+ +([\d.]+) +[\d.]+ *$")


class PerfImport(LiveTest):
    def setUp(self) -> None:
        super().setUp()
        self.folder = self.new_folder()
        self.data = self.folder / "perf.data"

    def record(self, *arguments: Word, tool: str = "record") -> Facts:
        return Facts(perf(*tool.split(), *RECORD_OPTIONS, "-o", self.data, *arguments).decode())

    def convert(self, *options: Word, source: Path | bytes | None = None) -> Converted:
        return convert(source or self.data, self.folder / "trace.fxt", *options)

    def perfs_events(self) -> Counter[str]:
        return Counter(script(self.data, "-G", "-F", "event").split())

    def leaves(self) -> Counter[str]:
        return Counter(s.user[0] for s in samples.read(self.data) if s.user and not s.kernel)


class Samples(PerfImport):
    def assert_counts_agree(self) -> None:
        expected = self.perfs_events().total()
        self.assertGreater(expected, 20)
        for done in self.convert(), self.convert(source=self.data.read_bytes()):
            self.assertEqual((done.counts["samples"], done.report["call_source"]),
                             (expected, "samples"))
            self.assertEqual(done.warnings, [])

    def test_each_way_to_record_gives_perfs_count_times_and_functions(self) -> None:
        for options in "", "-g", "--call-graph dwarf", "-z", "-z -g -m 8", "-s -d -W --sample-cpu":
            with self.subTest(options):
                self.record(*CLOCK, *options.split(), "--", *BUSY)
                self.assert_counts_agree()
                theirs = [line.split(maxsplit=3) for line in
                          script(self.data, "-G", "--ns", "-F", "tid,time,ip,sym").splitlines()]
                self.assertEqual(sorted((s.tid, s.time_ns) for s in samples.read(self.data)),
                                 sorted((int(tid), int(time.strip(":").replace(".", "")))
                                        for tid, time, *_ in theirs))
                self.assertEqual(self.leaves()["recurse"],
                                 sum(line[-1] == "recurse" for line in theirs))

    def test_samples_without_times_give_a_profile(self) -> None:
        self.record(*CLOCK, "--per-thread", "--", *BUSY)
        done = self.convert()
        self.assertEqual(done.counts["samples"], self.perfs_events().total())
        self.assertIn("spaced evenly", done.warnings[0])
        self.assertEqual(self.leaves()["recurse"],
                         script(self.data, "-F", "ip,sym").split().count("recurse"))

    def test_pipe_mode(self) -> None:
        for options in "-g", "-z":
            with self.subTest(options):
                self.data.write_bytes(perf("record", *RECORD_OPTIONS, *CLOCK, options, "-o", "-",
                                           "--", *BUSY))
                self.assert_counts_agree()

    def test_without_build_ids_the_vdso_is_this_kernels(self) -> None:
        clock = "/usr/bin/python3", "-Sc", "import time\nend = time.process_time() + 0.1\n" \
            "while time.process_time() < end:\n for _ in range(1000): time.monotonic()"
        for options in "-B", "-o -", "-z", "-B --switch-output=1G":
            with self.subTest(options):
                piped = perf("record", *RECORD_OPTIONS, *CLOCK, "--all-user", "-o", self.data,
                             *options.split(), "--", *clock)
                for numbered in self.folder.glob("perf.data.2*"):
                    numbered.rename(self.data)
                if piped:
                    self.data.write_bytes(piped)
                self.assertIn("[vdso]", script(self.data, "-F", "ip,dso"))
                self.assertEqual(self.convert().warnings, [])
                release = os.uname().release.encode()
                foreign = self.data.read_bytes().replace(release + b"\0", release[::-1] + b"\0")
                self.assertIn("[vdso]", "".join(self.convert(source=foreign).warnings))

    def test_samples_of_idle_cpus_and_hidden_tasks_count(self) -> None:
        self.record("-a", *CLOCK, "--", "sleep", "0.1")
        self.assertEqual(self.convert().counts["samples"], self.perfs_events().total())

    def test_call_chains_are_perfs(self) -> None:
        self.record(*CLOCK, "-g", "--", *scenario("pt_threads", 60, 10**7))
        ours = Counter(tuple(s.user[:3]) for s in samples.read(self.data) if not s.kernel)
        theirs = Counter(tuple(stack[:3]) for stack in samples.perf_stacks(self.data))
        self.assertGreater(theirs["spin", "take_turn", "play"], 10)
        self.assertEqual(ours["spin", "take_turn", "play"], theirs["spin", "take_turn", "play"])

    def test_kernel_frames_have_perfs_names(self) -> None:
        self.record(*CLOCK, "-g", "--", *scenario("syscalls", "loop", 100000))
        theirs = sum("do_syscall_64" in stack for stack in samples.perf_stacks(self.data))
        self.assertGreater(theirs, 5)
        self.assertEqual(sum("do_syscall_64" in s.kernel for s in samples.read(self.data)), theirs)

    def test_copied_stacks_unwind_as_perfs_do(self) -> None:
        def count(stacks: list[list[str]]) -> Counter[int]:
            return Counter(s.count("recurse") for s in stacks if s[:1] == ["recurse"]
                           and "work" in s and "grow_frame" not in s)

        self.record(*CLOCK, "--all-user", "--call-graph", "dwarf", "--", *BUSY)
        theirs = count(samples.perf_stacks(self.data))
        self.assertGreater(len(theirs), 5)
        self.assertEqual(count([s.user for s in samples.read(self.data)]), theirs)

    def test_lost_samples_are_counted_and_drawn(self) -> None:
        pause_perf = 'kill -STOP $PPID; "$@"; kill -CONT $PPID; sleep 0.1; "$@"'
        self.record(*CLOCK, "-g", "-m", "1", "--", "sh", "-c", pause_perf, "sh", *BUSY)
        reported = sum(map(int, re.findall(r"PERF_RECORD_LOST lost (\d+)",
                                           script(self.data, "--show-lost-events"))))
        summed = sum(map(int, re.findall(r"lost samples :(\d+)", script(self.data, "-D"))))
        done = self.convert()
        self.assertGreater(reported, 0)
        self.assertEqual(done.report["lost"]["samples"], max(reported, summed))
        self.assertTrue(done.timeline().select("gap"))

    def test_a_program_is_found_by_its_build_id(self) -> None:
        def is_named(*options: Word, home: Path = self.folder / "nowhere") -> bool:
            done = hybridtrace("convert", self.data, "-o", "trace.fxt", *options, cwd=self.folder,
                               prefix=("env", f"HOME={home}"))
            named = b"recurse" in (self.folder / "trace.fxt").read_bytes()
            self.assertEqual(done.stderr.count(str(program)), not named, done.stderr)
            return named

        program = Path(shutil.copy(workload("busy_c"), self.folder / "program"))
        perf("--buildid-dir", self.folder / ".debug", "record", "-q", "--no-bpf-event", *CLOCK,
             "--all-user", "-o", self.data, "--", program, 50)
        self.assertTrue(is_named())
        moved = self.folder / "root" / program.relative_to("/")
        moved.parent.mkdir(parents=True)
        program.rename(moved)
        self.assertFalse(is_named())
        shutil.copy(workload("busy_c-no-pie"), program)
        self.assertFalse(is_named())
        self.assertTrue(is_named("--symfs", self.folder / "root"))
        self.assertTrue(is_named(home=self.folder))

    def test_a_cut_file_gives_what_perf_finds_before_the_cut(self) -> None:
        self.record(*CLOCK, "-g", "--", *BUSY)
        whole = self.data.read_bytes()
        offsets = [int(offset, 16) + int(size, 16) for offset, size in re.findall(
            r" (0x\w+) \[(0x\w+)\]: PERF_RECORD_SAMPLE", script(self.data, "-D"))]
        killed = whole[:48] + struct.pack("<Q", 0) + whole[56:max(offsets)]
        for cut in whole[:sorted(offsets)[10] + 13], whole[:max(offsets) - 1], whole[:-9], killed:
            done = self.convert(source=cut)
            self.assertEqual(done.counts["samples"], sum(end <= len(cut) for end in offsets))
            self.assertIn("cut off", done.warnings[0])
            self.assertTrue(done.report["is_cut_off"])


class Scheduler(PerfImport):
    def test_counts_and_waits_agree_with_timehist(self) -> None:
        self.record("-m", "8M", "--", *PING_PONG, tool="sched record")
        done = self.convert()
        self.assertEqual((done.counts["switches"], done.counts["samples"], done.warnings),
                         (self.perfs_events()["sched:sched_switch:"], 0, []))

        # timehist cannot follow wake-ups across a PID namespace, so it is given the root's ids.
        root_tids = self.undo_namespace()
        theirs: dict[int, list[float]] = {}
        for line in perf("sched", "timehist", "-f", "-i", self.data).decode().splitlines():
            if match := TIMEHIST_LINE.match(line):
                theirs.setdefault(int(match[1]), []).append(float(match[2]) * 1e6)
        trace = done.timeline()
        compared = 0
        for tid, root_tid in root_tids.items():
            runs = trace.runs(tid)
            wakings_ns = [w.time_ns for w in trace.wakings if w.tid == tid]
            if len(runs) < 100:
                continue
            for before, run, their_ns in zip(runs, runs[1:], theirs[root_tid][1:]):
                woken = [ns for ns in wakings_ns if before.end_ns < ns <= run.start_ns]
                if before.end_state == "S" and woken:
                    self.assertAlmostEqual(run.start_ns - woken[0], their_ns, delta=1001)
                    compared += 1
            # timehist leaves out the waits of preempted threads, and cuts to microseconds.
            preempted_ns = sum(run.start_ns - before.end_ns for before, run in zip(runs, runs[1:])
                               if before.end_state[0] == "R")
            [thread] = [t for t in done.report["threads"] if t["tid"] == tid]
            self.assertAlmostEqual(thread["runnable_ns"] - preempted_ns, sum(theirs[root_tid]),
                                   delta=1000 * len(runs))
        self.assertGreater(compared, 100)

    def undo_namespace(self) -> dict[int, int]:
        """Copies each payload's common_pid over its sample's ids. Gives the root's id by ours."""
        data = bytearray(self.data.read_bytes())
        at, size = struct.unpack_from("<QQ", data, 40)
        root_tids = {}
        end = at + size
        while at < end:
            kind, _, size = struct.unpack_from("<IHH", data, at)
            if kind == 9:  # IDENTIFIER, IP, TID, TIME, CPU, PERIOD and RAW
                tid, root_tid = struct.unpack_from("<i32xI", data, at + 28)
                struct.pack_into("<II", data, at + 24, root_tid, root_tid)
                if tid > 0:
                    root_tids[tid] = root_tid
            at += size
        self.data.write_bytes(data)
        return root_tids

    @noisy
    def test_the_report_blames_the_neighbour_of_the_lock_holder(self) -> None:
        self.setUp()  # a new try finds the folder removed
        self.record("--", "timeout", "--foreground", "--preserve-status", "1.2",
                    workload("demo_server"), tool="sched record")
        everyone = self.convert().report["threads"]
        [worker] = [t for t in everyone if t["name"] == "worker" and t["tid"] < 1 << 30]
        done = self.convert("-p", worker["tid"], "--top", 100)
        self.assertEqual({t["name"] for t in done.report["threads"]},
                         {"demo_server", "flusher", "worker"})
        self.assertIn(("worker", ["flusher"], "backup"),
                      [(s["thread"], [link["thread"] for link in s["chain"]], culprit["thread"])
                       for s in done.report["stalls"] if s["cause"] == "waker_delayed"
                       for culprit in s["culprits"]])
        self.assertIn("no events of process 99999", self.convert("-p", 99999).warnings[0])

    def test_tracepoints_without_their_formats_are_refused(self) -> None:
        self.record("--", *PING_PONG, tool="sched record")
        whole = self.data.read_bytes()
        self.data.write_bytes(whole[:sum(struct.unpack_from("<QQ", whole, 40))])
        done = hybridtrace("report", self.data, cwd=self.folder)
        self.assertEqual(done.returncode, 1)
        self.assertIn("lacks the formats of its tracepoints", done.stderr)

    def test_no_stall_comes_of_switches_that_were_not_recorded(self) -> None:
        """Each child lives for 300 ms or more, and is runnable for far less."""
        command = "sh", "-c", "timeout 0.3 sha256sum /dev/zero; true"
        for options in "", "-e sched:sched_switch", "-a -e sched:sched_wakeup":
            with self.subTest(options):
                self.record(*options.split(), "--", *command)
                self.assertEqual([stall for stall in self.convert().report["stalls"]
                                  if stall["duration_ns"] > 250_000_000], [])

    def test_compressed_and_piped_tracepoints(self) -> None:
        for options in ["-z"], ["-o", "-"]:
            with self.subTest(options):
                piped = perf("sched", "record", *RECORD_OPTIONS, "-o", self.data, *options, "--",
                             *PING_PONG)
                if "-" in options:
                    self.data.write_bytes(piped)
                self.assertEqual(self.convert().counts["switches"],
                                 self.perfs_events()["sched:sched_switch:"])

    def test_switch_records(self) -> None:
        for options in "", "-a":
            with self.subTest(options):
                self.record("-e", "dummy", "--switch-events", *options.split(), "--", *PING_PONG)
                theirs = len(re.findall(r"PERF_RECORD_SWITCH\w* OUT",
                                        script(self.data, "--show-switch-events")))
                self.assertGreater(theirs, 300)
                self.assertEqual(self.convert().counts["switches"], theirs)

    def test_syscalls_raw_and_by_name(self) -> None:
        for events in "raw_syscalls:*", "syscalls:sys_*_getppid":
            with self.subTest(events):
                self.record("-e", events, "--", *scenario("syscalls", "loop", 1000))
                self.assertEqual(len(self.convert().timeline().select("syscall", "getppid")), 1000)

    def test_waits_have_the_stacks_of_their_switches(self) -> None:
        self.record("-e", "sched:sched_switch", "--switch-events", "--call-graph", "dwarf", "--",
                    *scenario("stacks", "naps", 2))
        waits = samples.read(self.data, "wait")
        self.assertEqual(sum("nap_here" in s.user and "do_nanosleep" in s.kernel for s in waits), 2)
