"""--probe: one span for each call, however the call ends, and a target that runs as ever."""
import re
import shutil
from collections import Counter
from pathlib import Path

from selftests.lib.paths import workload
from selftests.lib.tracing import EVENTS_ONLY, NOBODY, LiveTest, Traced, hybridtrace, scenario

INT3 = 0xCC


def probing(*globs: str) -> list[str]:
    return [word for glob in globs for word in ("--probe", glob)]


def counts(traced: Traced) -> dict[str, int]:
    return dict(Counter(span.name for span in traced.slices("probe")))


class Counting(LiveTest):
    def test_n_calls_give_n_spans(self) -> None:
        for run in (self.attach, self.launch):
            for options in ((), ("--kernel",), EVENTS_ONLY):
                with self.subTest(run=run.__name__, options=options):
                    traced, _ = run(scenario("probed", "calls", 1000), *options,
                                    *probing("counted", "shop::check*", "getppid"))
                    self.assertEqual(counts(traced),
                                     {"counted": 1000, "shop::checkout": 1000, "getppid": 1000})
                    self.assertIn("microseconds", traced.stderr)

    def test_a_function_that_matches_twice_is_probed_once(self) -> None:
        traced, _ = self.launch(scenario("probed", "calls", 10),
                                *probing("_ZN4shop8checkoutEm", "shop::checkout"))
        self.assertEqual(counts(traced), {"shop::checkout": 10})

    def test_a_syscall_lies_within_its_wrapper(self) -> None:
        traced, _ = self.attach(scenario("probed", "calls", 10), *EVENTS_ONLY, *probing("getppid"))
        self.assertEqual([call.parent and call.parent.category
                          for call in traced.slices("syscall", "getppid")], ["probe"] * 10)

    def test_recursion_nests(self) -> None:
        traced, _ = self.attach(scenario("probed", "calls", 1), *EVENTS_ONLY, *probing("recurse"))
        self.assertEqual(sorted(span.depth for span in traced.slices("probe")), list(range(20)))

    def test_a_call_from_before_the_recording_holds_the_later_ones(self) -> None:
        traced, _ = self.attach(scenario("probed", "calls", 1), *EVENTS_ONLY,
                                *probing("already_running", "counted"))
        [inner] = traced.slices("probe", "counted")
        self.assertEqual(inner.parent and inner.parent.name, "already_running")

    def test_present_and_future_threads(self) -> None:
        traced, facts = self.attach(scenario("probed", "threads", 2000), *probing("counted"))
        self.assertEqual([len(traced.slices("probe", tid=tid)) for tid in facts.all("tid")],
                         [2000] * 3)

    def test_a_target_in_another_pid_namespace(self) -> None:
        outer = self.start(["unshare", "-pf", "--kill-child", *scenario("probed", "calls", 10)])
        pid = int(Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text())
        tracer = self.tracer("-p", pid, *probing("counted"))
        outer.finish()
        self.assertEqual(len(tracer.wait().slices("probe", tid=pid)), 10)

    def test_a_deleted_binary(self) -> None:
        copy = Path(shutil.copy(workload("probed"), self.new_folder()))
        target = self.start([str(copy), "calls", "10"])
        copy.unlink()
        tracer = self.tracer("-p", target.pid, *probing("counted"))
        target.finish()
        self.assertEqual(counts(tracer.wait()), {"counted": 10})

    def test_a_library_that_is_loaded_later(self) -> None:
        traced, _ = self.attach(scenario("probed", "plugin", 10),
                                *probing("/usr/lib/x86_64-linux-gnu/libz.so.1:compressBound"))
        self.assertEqual(counts(traced), {"compressBound": 10})

    def test_lost_hits_are_counted(self) -> None:
        target = self.start(scenario("probed", "flood", 1000))
        tracer = self.tracer("-p", target.pid, "--buffer-size", "4K", *probing("counted"))
        with tracer.paused():
            target.go()
            target.read_until("flooded")
        target.finish()
        traced = tracer.wait()
        lost = traced.report["lost"]["probe_hits"]
        self.assertGreater(lost, 0)
        self.assertEqual(counts(traced)["counted"], 1000 - lost // 2)
        self.assertRegex(traced.stdout, r"Lost: [\d,]+ probe hits")


class Exits(LiveTest):
    def test_tail_calls_loops_and_cold_parts(self) -> None:
        traced, _ = self.attach(scenario("probed", "shapes", 100), *EVENTS_ONLY,
                                *probing("shape_*"))
        once = ("empty", "tail", "conditional", "register", "memory", "switch", "loop", "locked")
        self.assertEqual(counts(traced),
                         {"shape_callee": 450} | {f"shape_{name}": 100 for name in once})
        callers = Counter(span.parent.name for span in traced.slices("probe") if span.parent)
        self.assertEqual(callers, {"shape_switch": 100})
        # An exit that was missed would leave a span open until the next one begins.
        spans = sorted((span for span in traced.slices("probe") if not span.parent),
                       key=lambda span: span.start_ns)
        self.assertEqual([span.name for span, later in zip(spans, spans[1:])
                          if span.end_ns >= later.start_ns], [])

    def test_frames_left_by_throw_or_longjmp_end_before_the_program_goes_on(self) -> None:
        for how in ("throw", "longjmp"):
            with self.subTest(how):
                traced, facts = self.attach(scenario("probed", how, 20), *EVENTS_ONLY,
                                            *probing("escape", "survive"))
                self.assertEqual(counts(traced), {"escape": 60, "survive": 20})
                writes = traced.slices("syscall", "write")
                self.assertEqual([call.parent and call.parent.name for call in writes],
                                 ["survive"] * len(facts.all("landed_ns")))

    def test_stacks_stay_whole(self) -> None:
        for options in ((), ("--kernel",)):
            with self.subTest(options):
                traced, _ = self.attach(scenario("probed", "hot", 15000), *options,
                                        "--sample-rate", "5000", *probing("hot_*"))
                self.assertEqual(counts(traced), {"hot_push": 15000, "hot_sub": 15000})
                frames = traced.slices("sample")
                self.assertIn("hot", {frame.name for frame in frames})
                self.assertEqual({frame.name for frame in frames if not frame.parent}, {"_start"})


class Care(LiveTest):
    def refusal(self, glob: str, prefix: tuple[str, ...] = ()) -> str:
        folder = self.new_folder()
        folder.chmod(0o777)
        # The build may lie where only root can go.
        (elsewhere := self.new_folder()).chmod(0o755)
        program = shutil.copy(workload("probed"), elsewhere)
        result = hybridtrace(*probing(glob), "--", program, "calls", 1, cwd=folder, prefix=prefix)
        self.assertEqual((result.returncode, result.stdout, list(folder.iterdir())), (1, "", []))
        return result.stderr

    def test_no_match_in_a_named_file_is_refused_with_near_ones(self) -> None:
        self.assertIn("near matches: shop::checkout",
                      self.refusal(f"{workload('probed')}:shop::chekout"))

    def test_no_match_is_awaited_and_near_ones_are_named_before_recording(self) -> None:
        tracer = self.tracer(*probing("shop::chekout"), "--", *scenario("probed", "calls", 1))
        self.assertRegex(tracer.said, "near matches: shop::checkout.* is awaited")
        self.assertIn("shop::chekout was never armed", tracer.wait().stderr)

    def test_unsure_code_gets_no_probe(self) -> None:
        self.assertEqual(sorted(re.findall(r"(\w+) gets no probe", self.refusal("unsure_*"))),
                         ["unsure_data", "unsure_overlap"])

    def test_an_indirect_function_is_explained(self) -> None:
        self.assertIn("chooses among versions", self.refusal("strspn"))

    def test_it_needs_root(self) -> None:
        self.assertIn("--probe needs root", self.refusal("counted", NOBODY))

    def test_breakpoints_are_in_the_target_alone_and_go_when_we_are_killed(self) -> None:
        target, other = (self.start(scenario("probed", "inspect")) for _ in range(2))
        tracer = self.tracer("-p", target.pid, *probing("shape_callee"))
        for each in (target, other):
            each.go()
            each.read_until("first_byte")
        tracer.kill()
        original = other.facts()["first_byte"]
        self.assertNotEqual(original, INT3)
        self.assertEqual(target.finish().all("first_byte"), [INT3, original])

    def test_hundreds_of_probes(self) -> None:
        traced, _ = self.attach(scenario("probed", "calls", 10), *probing("get*", "pthread_*"))
        [function_count] = re.findall(r"probing (\d+) functions", traced.stderr)
        self.assertGreater(int(function_count), 200)
        self.assertEqual(counts(traced)["getppid"], 10)
