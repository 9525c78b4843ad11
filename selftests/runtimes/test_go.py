"""Go: names, whole stacks, shares against runtime/pprof, and calls that are paired by goroutine."""
import math
import re
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from selftests.lib import samples
from selftests.lib.tracing import LiveTest, Traced, Tracer, Word, noisy
from selftests.runtimes import go_shop, versions
from selftests.runtimes.go_shop import get, timed

ENTRIES = re.compile(r"runtime\.(goexit|mstart|mcall|morestack|rt0_go|sigtramp)")
SHARES = ["main.priceCart", "main.renderPage", "main.signReply", "main.watchClock"]


def pprof_counts(profile: Path) -> dict[str, int]:
    """The samples under each function, by Go's own tool."""
    text = subprocess.check_output(
        [go_shop.DEBIAN, "tool", "pprof", "-top", "-nodefraction=0", "-symbolize=none",
         "-sample_index=samples", profile], text=True)
    return {name: int(count) for count, name in re.findall(r"% +(\d+) +[\d.]+% +(\S+)", text)}


class GoTest(LiveTest):
    def programs(self, *kinds: str) -> Iterator[Path]:
        return (go_shop.build(go, kind) for go in go_shop.toolchains() for kind in kinds)

    def serve(self, program: Path, *options: Word) -> tuple[int, Tracer]:
        server = self.start(["env", "GOMAXPROCS=4", str(program)])
        return server.facts()["port"], self.tracer("-p", server.pid, *options)

    def check_out(self, program: Path, *options: Word) -> tuple[Traced, list[int]]:
        """Sixteen slow calls at once, and one that panics."""
        port, tracer = self.serve(program, *options)
        with ThreadPoolExecutor(8) as pool:
            lengths_ns = list(pool.map(lambda ms: timed(port, f"/checkout?{ms}")[0],
                                       range(20, 36)))
        with self.assertRaises(ConnectionError):
            get(port, "/fail")
        return tracer.interrupt(), lengths_ns

    @noisy
    def test_stacks_are_whole_and_their_shares_are_pprof_s(self) -> None:
        for program in self.programs("stripped", "cgo", *["cgo-pie"] * versions.wants_all()):
            port, tracer = self.serve(program, "--kernel")
            profile = self.new_folder() / "profile"
            profile.write_bytes(get(port, "/profile?1200"))
            ticks = [tick for tick in samples.read(tracer.interrupt().capture, "tick") if tick.user]
            whole = [[name.removesuffix(".abi0") for name in tick.user] for tick in ticks
                     if not tick.partial and ENTRIES.match(tick.user[-1])]
            self.assertGreaterEqual(len(whole), 0.95 * len(ticks), program)

            def under(inner: str, outer: str) -> int:
                return sum(inner in stack and outer in stack[stack.index(inner):]
                           for stack in whole)
            self.assertEqual(under("main.spin", "main.serve"), under("main.spin", "main.spin"))
            self.assertIn(["main.spin", "main.priceCart", "main.burn"], [s[:3] for s in whole])
            self.assertGreater(under("runtime.nanotime1", "main.watchClock")
                               + under("time.now", "main.watchClock"), 10, program)
            if "cgo" in program.parent.name:
                self.assertGreater(under("runtime.asmcgocall", "main.callC"), 5, program)
                self.assertGreater(under("main.calledBack", "main.callC"), 5, program)

            theirs = pprof_counts(profile)
            for name in SHARES:
                share = under(name, "main.burn") / under("main.burn", "main.burn")
                error = math.sqrt(max(share * (1 - share), 0.02) / theirs["main.burn"])
                self.assertGreater(share, 0, f"{name} in {program}")
                self.assertAlmostEqual(theirs.get(name, 0) / theirs["main.burn"], share,
                                       delta=4.5 * error, msg=f"{name} in {program}")

    def test_each_call_of_a_handler_is_one_call(self) -> None:
        for program in self.programs("stripped", "cgo"):
            traced, lengths_ns = self.check_out(program, "--kernel", "--top", 20,
                                                "--probe", "main.checkout")
            [probe] = traced.report["probes"]
            self.assertEqual((probe["calls"], probe["unpaired"]), (16, 1), program)
            self.assertIn("of 16 calls; 1 more not seen whole", traced.stdout)
            found_ns = sorted(call["duration_ns"] for call in probe["slowest"])
            for sleep_ms, call_ns, handler_ns in zip(range(20, 36), found_ns, sorted(lengths_ns)):
                self.assertTrue(sleep_ms * 1e6 <= call_ns <= handler_ns, (found_ns, lengths_ns))
            drawn = [each for each in traced.slices("probe") if "last_tid" in each.args]
            self.assertEqual(sorted(each.duration_ns for each in drawn), found_ns)

    def test_a_function_bounds_requests(self) -> None:
        for program in self.programs("stripped"):
            traced, lengths_ns = self.check_out(program, "--kernel", "--request", "main.checkout")
            [endpoint] = traced.report["requests"]
            self.assertEqual(endpoint["count"], 16, program)
            self.assertTrue(35e6 <= endpoint["max_ns"] <= max(lengths_ns), endpoint)

    def test_a_slow_trigger_fires_for_no_call_but_a_slow_one(self) -> None:
        for program in self.programs("stripped"):
            port, tracer = self.serve(program, "--kernel", "--window", "1s",
                                      "--trigger", "slow:main.checkout:600ms")
            for path in "/checkout?1", "/checkout?1", "/fail":
                with suppress(ConnectionError):
                    get(port, path)
            time.sleep(0.9)
            start_ns = time.monotonic_ns()
            get(port, "/checkout?610")
            [trigger] = tracer.wait().report["triggers"]
            self.assertGreaterEqual(trigger["time_ns"] - trigger["duration_ns"], start_ns, program)
            self.assertGreaterEqual(trigger["duration_ns"], 600e6)
