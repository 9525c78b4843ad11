"""HotSpot's frames, locks and safepoints, in processes that were started with no flag for us."""
import re
import tempfile
from collections import Counter
from pathlib import Path

from selftests.accuracy import jvm
from selftests.accuracy.stage import Dialogue, Stage
from selftests.accuracy.targets import PROGRAMS
from selftests.lib import samples
from selftests.lib.tracing import Json, LiveTest, Traced, noisy
from selftests.runtimes import versions

DEBIAN = "/usr/lib/jvm/java-17-openjdk-amd64/bin/java"
PARTS = ("hashKeys", "recurse", "measureShapes", "buildIndex")


def javas() -> list[Path]:
    return versions.programs(DEBIAN, "openjdk", ("21", "25"), "lib/jvm/bin/java")


class JvmTest(LiveTest):
    classes: Path

    @classmethod
    def setUpClass(cls) -> None:
        folder = tempfile.TemporaryDirectory(prefix="hybridtrace-")
        cls.classes = Path(cls.enterClassContext(folder))
        jvm.compile_java(cls.classes, Path(__file__).parent / "Busy.java", PROGRAMS / "Shop.java")

    def start_java(self, java: Path, *arguments: str) -> Dialogue:
        return self.enterContext(Stage()).start(java, "-cp", self.classes, *arguments)

    def trace(self, program: Dialogue, *lines: str,
              options: tuple[str, ...] = ("--kernel",)) -> tuple[Traced, str]:
        tracer = self.tracer("-p", program.pid, *options)
        answers = [program.ask(line) for line in lines]
        return tracer.interrupt(), answers[-1]

    def served_ticks(self, traced: Traced) -> list[list[str]]:
        """Of the thread that serves, at least 95% of whose stacks must reach its entry."""
        ticks = samples.read(traced.capture, "tick")
        [(tid, _)] = Counter(t.tid for t in ticks if "Busy.serve" in t.user).most_common(1)
        own = [tick for tick in ticks if tick.tid == tid]
        whole = [tick.user for tick in own if not tick.partial and "Busy.main" in tick.user]
        self.assertGreater(len(own), 50)
        self.assertGreaterEqual(len(whole), 0.95 * len(own), [t.user for t in own if t.partial])
        return [stack for stack in whole if "Busy.serve" in stack]

    def assert_calls_are_possible(self, stacks: list[list[str]]) -> None:
        callers = {"mix": {"hashKeys"}, "fibonacci": {"fibonacci", "recurse"},
                   "serve": {"main", "profile"}, **{part: {"serve"} for part in PARTS}}
        seen = {(inner[5:], outer.removeprefix("Busy.")) for stack in stacks
                for inner, outer in zip(stack, stack[1:]) if inner.startswith("Busy.")}
        self.assertEqual([(inner, outer) for inner, outer in seen
                          if outer not in callers.get(inner, {outer})], [])
        self.assertIn(("mix", "hashKeys"), seen)

    def test_compiled_and_inlined_methods_have_the_shares_that_jfr_finds(self) -> None:
        for java in javas():
            with self.subTest(java=java):
                program = self.start_java(java, "Busy")
                program.ask("1000")
                traced, answer = self.trace(program, f"1500 {self.new_folder()}/busy.jfr")
                stacks = self.served_ticks(traced)
                self.assert_calls_are_possible(stacks)
                theirs = {name: int(count) for name, count in re.findall(r"(\w+)=(\d+)", answer)}
                self.assert_shares_agree(stacks, theirs)

    def assert_shares_agree(self, stacks: list[list[str]], theirs: dict[str, int]) -> None:
        """JFR drops the ticks that it cannot walk, as in the stubs of the other two parts."""
        ours = Counter(stack[stack.index("Busy.serve") - 1][5:] for stack in stacks)
        counts = [(each["hashKeys"], each["hashKeys"] + each["recurse"]) for each in (ours, theirs)]
        shares = [part / both for part, both in counts]
        error = sum(0.25 / both for _, both in counts) ** 0.5
        self.assertLess(abs(shares[0] - shares[1]), 4.5 * error, (ours, theirs))

    def test_interpreted_methods_are_named_without_kernel_events(self) -> None:
        for java in javas():
            with self.subTest(java=java):
                program = self.start_java(java, "-Xint", "Busy")
                program.ask("1")
                traced, _ = self.trace(program, "600", options=())
                self.assert_calls_are_possible(self.served_ticks(traced))

    def stall_of(self, traced: Traced, answer: str) -> Json:
        tid = int(answer.split()[1])
        stalls: list[Json] = [stall for stall in traced.report["stalls"] if stall["tid"] == tid]
        self.assertTrue(stalls, traced.stdout)
        return max(stalls, key=lambda stall: int(stall["duration_ns"]))

    @noisy
    def test_both_kinds_of_lock_name_their_holder(self) -> None:
        for java in javas():
            program = self.start_java(java, "Shop")
            program.ask("")
            for kind in "monitor", "lock":
                traced, answer = self.trace(program, kind)
                stall = self.stall_of(traced, answer)
                self.assertIn("Shop.lookUpPrice", stall["stack"], traced.stdout)
                self.assertIn("lock_wait", [part["cause"] for part in stall["parts"]])
                holders = {culprit["tid"]: culprit for culprit in stall["culprits"]}
                self.assertIn(int(answer.split()[2]), holders, traced.stdout)
                self.assertEqual(holders[int(answer.split()[2])]["function"], "Shop.rebuildPrices")

    @noisy
    def test_a_safepoint_names_its_operation(self) -> None:
        for java in javas():
            program = self.start_java(java, "-XX:+UseG1GC", "Shop")
            program.ask("fill")
            traced, answer = self.trace(program, "collect")
            stall = self.stall_of(traced, answer)
            self.assertEqual((stall["cause"], stall["pause"]),
                             ("runtime_pause", "a full garbage collection"), traced.stdout)
