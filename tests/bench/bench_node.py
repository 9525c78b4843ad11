"""What JavaScript stacks cost a busy Node server, and how many of them are whole and named."""
import statistics
from pathlib import Path

from selftests.accuracy import node
from selftests.accuracy.stage import Stage
from selftests.lib import samples
from selftests.lib.tracing import EVENTS_ONLY
from tests.bench.bench_servers import wrk
from tests.bench.figures import Figures
from tests.bench.recorders import in_turns, ours, untraced

ROUNDS = 9


def run(figures: Figures, folder: Path) -> None:
    (folder / "none").mkdir()
    recorders = {"none": ours(folder / "none", *EVENTS_ONLY), "stacks": ours(folder, "--kernel")}
    with Stage() as stage:
        server = node.shop()(stage)
        wrk(server, untraced)
        taken = in_turns(ROUNDS, recorders, lambda recorder: wrk(server, recorder).per_second)
    figures.show("Node, without stacks", statistics.median(taken["none"]), "req/s")
    figures.show("Node, with stacks: throughput kept",
                 statistics.median(a / b for a, b in zip(taken["stacks"], taken["none"])),
                 at_least=0.95)
    ticks = [tick for tick in samples.read(folder / "capture", "tick") if tick.tid == server.pid]
    figures.show("Node: stacks that reach the entry",
                 statistics.mean(not tick.partial for tick in ticks), at_least=0.95)
    figures.show("Node: stacks with no unnamed compiled frame",
                 statistics.mean(not any(name.startswith("[jit]") for name in tick.user)
                                 for tick in ticks))
