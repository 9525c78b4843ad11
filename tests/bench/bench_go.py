"""What stacks cost a busy Go server: its throughput, as a share of that with events alone."""
import statistics
from pathlib import Path

from selftests.accuracy.stage import ON_SERVER_CPU, Stage
from selftests.accuracy.targets import Target
from selftests.lib.tracing import EVENTS_ONLY, Workload
from selftests.runtimes import go_shop
from tests.bench.bench_servers import wrk
from tests.bench.figures import Figures
from tests.bench.recorders import in_turns, ours

ROUNDS = 9


def run(figures: Figures, folder: Path) -> None:
    with Stage() as stage:
        server = Workload([*ON_SERVER_CPU, str(go_shop.build(go_shop.DEBIAN, "stripped"))])
        stage.callback(server.kill)
        target = Target(server.pid, folder, lambda: lambda: None, server.facts()["port"])
        taken = in_turns(ROUNDS, {"events": ours(folder, *EVENTS_ONLY),
                                  "stacks": ours(folder, "--kernel")},
                         lambda recorder: wrk(target, recorder).per_second)
    figures.show("Go, events alone", statistics.median(taken["events"]), "req/s")
    figures.show("Go, with stacks: throughput kept", statistics.median(
        stacks / events for stacks, events in zip(taken["stacks"], taken["events"])), at_least=0.95)
