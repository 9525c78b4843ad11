"""JavaScript functions in the stacks of an unchanged Node."""
import math
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from selftests.lib import samples
from selftests.lib.tracing import LiveTest, words
from selftests.runtimes import versions

SCRIPT = Path(__file__).parent / "programs/frames.js"
CONDA_VERSIONS = ("22", "24", "25", "26")
# Each of V8's tiers has frames of its own.
TIERS = ((), ("--jitless",), ("--always-sparkplug",))


def within(stacks: list[list[str]], function: str) -> list[list[str]]:
    return [stack for stack in stacks if function in stack]


class NodeTest(LiveTest):
    def nodes(self) -> Iterator[Path]:
        installed = shutil.which("node")
        if not installed:
            self.skipTest("node is not installed")
        yield from versions.programs(installed, "nodejs", CONDA_VERSIONS, "bin/node")

    def test_each_tier_gives_whole_stacks_with_the_right_callers(self) -> None:
        callers = {"hashKeys": "priceOrder", "sumRoots": "priceOrder", "priceOrder": "serveOrders",
                   "encodeRows": "serveOrders", "serveOrders": "orders",
                   "orders": "(top level frames.js)"}
        for node in self.nodes():
            for tier, mode in zip(TIERS, (*samples.MODES, samples.MODES[0])):
                with self.subTest(node=node, tier=tier):
                    traced, facts = self.attach(words(node, *tier, SCRIPT, "orders"), *mode)
                    ticks = [tick for tick in samples.read(traced.capture, "tick")
                             if tick.tid == facts["target_pid"]]
                    self.assertGreaterEqual(sum(not t.partial for t in ticks), 0.95 * len(ticks))
                    stacks = [tick.user for tick in ticks]
                    for callee, caller in callers.items():
                        found = within(stacks, callee)
                        self.assertTrue(found, callee)
                        right = [s for s in found if caller in s[s.index(callee):][1:3]]
                        self.assertGreaterEqual(len(right), 0.9 * len(found) - 1, callee)
                    waits = [wait.user for wait in samples.read(traced.capture, "wait")]
                    self.assertTrue(within(within(waits, "waitForReply"), "orders"), waits)

    def test_shares_agree_with_the_profiler_of_v8(self) -> None:
        for node in self.nodes():
            with self.subTest(node=node):
                # Up to Node 24, V8's profiler counts these functions as their caller once inlined.
                command = words(node, "--no-turbo-inlining", SCRIPT, "profile")
                traced, facts = self.attach(command, "--kernel")
                ours = within([s.user for s in samples.read(traced.capture, "tick")], "serveOrders")
                theirs = facts["serveOrders"]
                for function in "hashKeys", "sumRoots", "encodeRows":
                    share = len(within(ours, function)) / len(ours)
                    # V8 samples by the wall clock, so one preemption gives many samples alike.
                    error = math.sqrt(share * (1 - share) * (1 / len(ours) + 4 / theirs))
                    self.assertAlmostEqual(share, facts[function] / theirs, delta=5 * error,
                                           msg=function)

    def test_no_name_is_wrong_while_code_and_closures_move(self) -> None:
        flags = "--expose-gc", "--max-semi-space-size=1", "--compact-on-every-full-gc"
        for node in self.nodes():
            with self.subTest(node=node):
                traced, _ = self.attach(words(node, *flags, SCRIPT, "churn"), "--kernel")
                ticks = sorted(samples.read(traced.capture, "tick"), key=lambda s: s.time_ns)
                numbers = [int(found[1]) for tick in ticks for name in tick.user
                           if (found := re.fullmatch(r"(?:task|step)(\d+)", name))]
                self.assertTrue(numbers)
                # The tasks run in order, so a name from another moment breaks the order.
                self.assertEqual(numbers, sorted(numbers))
