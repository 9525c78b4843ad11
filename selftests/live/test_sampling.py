"""Samples: whole stacks without frame pointers, true shares, and counted events."""
import math
import shutil
import struct
import subprocess
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from selftests.lib import samples
from selftests.lib.emulation import SLOWDOWN
from selftests.lib.kernel import COUNTS_THE_LAST_LOSS
from selftests.lib.paths import HYBRIDTRACE, workload
from selftests.lib.redis import Redis
from selftests.lib.samples import MODES, Sample
from selftests.lib.tracing import NOBODY, LiveTest, Traced, scenario, words

ET_EXEC, ET_DYN = 2, 3
# So that a short run on a crowded machine still has hundreds.
FAST = ("--sample-rate", 4000 // SLOWDOWN)
PYTHON = """
import json, re, sys, time, zlib
print('{"ready": 1}', flush=True)
sys.stdin.read()
while time.process_time() < int(sys.argv[1]) / 1000:
    text = json.dumps([{"key": str(n), "more": [[n]]} for n in range(500)])
    sorted(json.loads(text), key=lambda item: re.sub("1+", "x", item["key"]))
    zlib.compress(text.encode())
"""
JAVASCRIPT = """
function innerLoop(n) { let x = 0; for (let i = 0; i < n; i++) x = (x * 31 + i) | 0; return x; }
function outerLoop(end) { let x = 0; while (Date.now() < end) x += innerLoop(100000); return x; }
console.log('{"ready": 1}');
process.stdin.on("end", () => outerLoop(Date.now() + 400)).resume();
"""


def under_libc_start(sample: Sample) -> bool:
    """A stripped program's own entry has no name, but it is what calls this."""
    return len(sample.user) > 1 and sample.user[-2].startswith("__libc_start_main")


class WholeStacks(LiveTest):
    def assert_share(self, taken: Sequence[Sample], is_good: Callable[[Sample], bool],
                     share: float) -> None:
        self.assertGreater(len(taken), 200)
        bad = [sample for sample in taken if sample.partial or not is_good(sample)]
        self.assertLessEqual(len(bad), (1 - share) * len(taken), f"of {len(taken)}: {bad[:5]}")

    def check_program(self, name: str, thread_entry: str, inner: str) -> None:
        for program, elf_type in ((name, ET_DYN), (f"{name}-no-pie", ET_EXEC)):
            self.assertEqual(struct.unpack_from("<H", workload(program).read_bytes(), 16)[0],
                             elf_type)
            for mode in MODES:
                with self.subTest(program=program, mode=mode):
                    traced, facts = self.attach(scenario(program, 300 * SLOWDOWN), *FAST, *mode)
                    pid = facts["target_pid"]
                    ticks = [s for s in samples.read(traced.capture, "tick", pid) if s.user]
                    self.assertEqual(len({s.tid for s in ticks}), 2)
                    self.assert_share(ticks, lambda s: s.user[-1] == "_start" if s.tid == pid
                                      else thread_entry in s.user, 0.99)
                    self.assertTrue(traced.slices("sample", inner))
                    self.assertEqual(traced.report["call_source"], "samples")

    def test_c(self) -> None:
        self.check_program("busy_c", "work", "on_signal")

    def test_cxx(self) -> None:
        self.check_program("busy_cxx", "busy::work", "busy::index_words<int>")

    def test_rust(self) -> None:
        self.check_program("busy_rust", "busy_rust::work", "busy_rust::index_words")

    def test_a_stack_is_partial_exactly_if_it_was_cut(self) -> None:
        for mode in MODES:
            with self.subTest(mode=mode):
                traced, _ = self.launch(words(workload("stack_ends")), *mode)
                marks = {(name, s.partial) for s in samples.read(traced.capture, "tick")
                         for name in s.user if name.startswith(("whole_in_", "cut_by_"))}
                self.assertEqual(len({name for name, _ in marks}), 9, marks)
                self.assertEqual(marks, {(name, name.startswith("cut")) for name, _ in marks})
                # perf copies one stack, and BPF the interrupted one too.
                self.assertEqual({("main" in s.user, s.partial)
                                  for s in samples.read(traced.capture, "tick")
                                  if "on_signal_stack" in s.user}, {(bool(mode), not mode)})

    def test_redis(self) -> None:
        for mode in MODES:
            with self.subTest(mode=mode), Redis(self.new_folder()) as redis:
                tracer = self.tracer("-p", redis.pid, *FAST, *mode)
                redis.benchmark(5000, "set,lpush,lrange_100", clients=10)
                taken = samples.read(tracer.interrupt().capture, "tick", redis.pid)
                self.assert_share([s for s in taken if s.tid == redis.pid], under_libc_start, 0.95)
                self.assertTrue(any("processCommand" in s.user for s in taken))

    def test_python(self) -> None:
        for mode in MODES:
            with self.subTest(mode=mode):
                traced, facts = self.attach(words("/usr/bin/python3", "-c", PYTHON, 400 * SLOWDOWN),
                                            *FAST, *mode)
                self.assert_share(samples.read(traced.capture, "tick", facts["target_pid"]),
                                  under_libc_start, 0.95)

    def test_node_shows_javascript_names(self) -> None:
        # Its perf map goes to a /tmp of its own, and so do its logs.
        script = 'mount -t tmpfs none /tmp && cd /tmp && exec "$@"'
        command = words("unshare", "-m", "sh", "-c", script, "sh", "node", "--perf-basic-prof",
                        "--interpreted-frames-native-stack", "-e", JAVASCRIPT)
        for mode in MODES:
            with self.subTest(mode=mode):
                traced, _ = self.attach(command, *mode)
                inner = [s for s in traced.slices("sample") if "innerLoop" in s.name]
                self.assertTrue(any("outerLoop" in outer.name
                                    for s in inner for outer in s.ancestors()))

    def test_shares_agree_with_perf(self) -> None:
        for mode in MODES:
            with self.subTest(mode=mode):
                data = self.new_folder() / "perf.data"
                target = self.start(words(
                    "perf", "record", "-q", "--no-buildid", "-e", "cpu-clock",
                    "-F", 1499 // SLOWDOWN, "--call-graph", "dwarf,32768", "-m", "16M",
                    "-o", data, "--", *scenario("busy_c", 700 * SLOWDOWN)))
                pid = target.facts()["pid"]
                tracer = self.tracer("-p", pid, "--sample-rate", 1000 // SLOWDOWN, *mode)
                target.finish()
                ours = [s.user for s in samples.read(tracer.wait().capture, "tick", pid)]
                theirs = samples.perf_stacks(data)
                for function in ("recurse", "sort_numbers", "grow_frame", "ask_the_kernel"):
                    self.assert_same_share(function, ours, theirs)

    def test_work_on_a_timer_has_its_true_shares(self) -> None:
        for mode in MODES:
            with self.subTest(mode=mode):
                traced, facts = self.attach(scenario("stacks", "on-a-timer", 600),
                                            "--sample-rate", 1000 // SLOWDOWN, *mode)
                thirds = Counter(name for s in samples.read(traced.capture, "tick",
                                                            facts["target_pid"])
                                 for name in s.user if name.endswith("_third"))
                self.assertEqual(len(thirds), 3, thirds)
                for count in thirds.values():
                    self.assertAlmostEqual(count / thirds.total(), 1 / 3, delta=0.15, msg=thirds)

    def assert_same_share(self, function: str, *runs: list[list[str]]) -> None:
        ours, theirs = (sum(function in stack for stack in run) / len(run) for run in runs)
        self.assertGreater(theirs, 0, function)
        mean = (ours + theirs) / 2
        error = math.sqrt(mean * (1 - mean) * sum(1 / len(run) for run in runs))
        self.assertAlmostEqual(ours, theirs, delta=4.5 * error, msg=function)


class Choices(LiveTest):
    def test_says_where_calls_come_from(self) -> None:
        for mode in MODES:
            for calls, sampled in (("auto", True), ("samples", True), ("pt", False),
                                   ("none", False)):
                with self.subTest(mode=mode, calls=calls):
                    # With --stacks all, whoever is in the way is sampled regardless.
                    traced, facts = self.attach(scenario("stacks", "naps", 1), "--calls", calls,
                                                "--stacks", "target", *mode)
                    self.assertEqual(", samples)" in traced.stderr, sampled)
                    self.assertEqual(traced.report["counts"]["samples"] > 0, sampled)
                    self.assertEqual("Intel PT" in traced.stderr, calls in ("auto", "pt"))
                    if "no Intel PT" in traced.stderr:
                        self.assertIn("calls come from samples" if sampled else "no calls are",
                                      traced.stderr)
                    self.assertGreater(traced.thread(facts["target_pid"])["blocked_ns"], 59e6)

    def test_rate_is_per_second_of_running(self) -> None:
        for mode in MODES:
            with self.subTest(mode=mode):
                rate_hz = 2000 // SLOWDOWN
                traced, facts = self.attach(scenario("stacks", "spin", 400 * SLOWDOWN),
                                            "--sample-rate", rate_hz, "--stacks", "target", *mode)
                expected = traced.thread(facts["target_pid"])["running_ns"] * rate_hz / 1e9
                self.assertAlmostEqual(traced.report["counts"]["samples"], expected,
                                       delta=0.25 * expected)

    def test_every_page_fault_is_a_mark_with_its_function(self) -> None:
        for mode in (*MODES, ("--kernel", "--calls", "none", "--stacks", "none")):
            with self.subTest(mode=mode):
                traced, _ = self.attach(scenario("stacks", "faults", 3000), "--events",
                                        "page-faults", *mode)
                marks = [i for i in traced.timeline.instants
                         if i.name == "page-faults: touch_pages"]
                self.assertEqual(len(marks), 3000)

    def test_hardware_event_is_sampled_or_explained(self) -> None:
        for event in ("cache-misses", "branch-misses"):
            counted = subprocess.run(["perf", "stat", "-e", event, "true"], capture_output=True,
                                     text=True).stderr
            traced, _ = self.attach(scenario("busy_cxx", 100), "--events", f"{event},page-faults")
            kinds = {s.kind for s in samples.read(traced.capture)}
            self.assertEqual(f"no {event} here" in traced.stderr, "not supported" in counted)
            self.assertEqual(event in kinds, "not supported" not in counted)
            self.assertLessEqual({"tick", "page-faults"}, kinds)

    def test_unknown_event_is_a_usage_error(self) -> None:
        for events in ("cycles", "page-faults,", "page", ""):
            done = subprocess.run(words(HYBRIDTRACE, "--events", events, "--", "true"), text=True,
                                  capture_output=True, cwd=self.new_folder())
            self.assertEqual(done.returncode, 2)
            self.assertIn("cache-misses, branch-misses or page-faults", done.stderr)

    def test_lost_samples_are_counted(self) -> None:
        rate_hz = 10000 // SLOWDOWN
        target = self.start(scenario("stacks", "spin", 600 * SLOWDOWN))
        tracer = self.tracer("-p", target.pid, "--sample-rate", rate_hz)
        with tracer.paused():
            target.finish()
        traced = tracer.wait()
        lost = traced.report["lost"]["samples"]
        expected = traced.thread(target.pid)["running_ns"] * rate_hz / 1e9
        self.assertTrue(lost and traced.slices("gap"))
        if COUNTS_THE_LAST_LOSS:
            self.assertGreater(lost, expected / 2)
            self.assertAlmostEqual(lost + traced.report["counts"]["samples"], expected,
                                   delta=0.25 * expected)


class Unprivileged(LiveTest):
    def trace_as_nobody(self, locked_bytes: int) -> Traced:
        folder = self.new_folder()
        folder.chmod(0o777)
        for program in (HYBRIDTRACE, workload("stacks")):
            shutil.copy(program, folder)
        done = subprocess.run(
            words("prlimit", f"--memlock={locked_bytes}", *NOBODY, "./hybridtrace", "--calls",
                  "samples", "--capture", "capture", "--", "./stacks", "spin", 300),
            cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stderr)
        return Traced(folder, done.returncode, done.stdout, done.stderr)

    def test_samples_within_the_locked_memory(self) -> None:
        if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
            self.skipTest("this kernel allows users no perf events")
        for locked_bytes in (0, 8 << 20):
            with self.subTest(locked_bytes=locked_bytes):
                traced = self.trace_as_nobody(locked_bytes)
                self.assertNotIn("locked memory", traced.stderr)
                inside = [s for s in samples.read(traced.capture, "tick") if "compute" in s.user]
                self.assertGreater(len(inside), 20)
                self.assertEqual({s.user[-1] for s in inside}, {"_start"})
