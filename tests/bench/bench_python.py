"""What taking Python's frames costs a busy service, against recording it without stacks."""
import re
import statistics
from pathlib import Path

from selftests.accuracy import python
from selftests.accuracy.stage import ON_SERVER_CPU, Stage
from selftests.lib.tracing import EVENTS_ONLY
from tests.bench.bench_servers import load
from tests.bench.figures import Figures
from tests.bench.recorders import Recorder, in_turns, ours

ROUNDS = 6


def measure(figures: Figures, folder: Path, server: str, name: str) -> None:
    with Stage() as stage:
        shop = python.shop(server, *ON_SERVER_CPU)(stage)

        def per_second(recorder: Recorder) -> float:
            with recorder(shop.pid):
                text = load("wrk", "-t1", "-c8", "-d1s", f"http://127.0.0.1:{shop.port}/order")
            return float(re.findall(r"Requests/sec:\s+([\d.]+)", text)[0])
        taken = in_turns(ROUNDS, {"plain": ours(folder, *EVENTS_ONLY),
                                  "default": ours(folder, "--kernel")}, per_second)
    figures.show(f"{name}, without stacks", statistics.median(taken["plain"]), "req/s")
    figures.show(f"{name}, default: throughput kept",
                 statistics.median(d / p for d, p in zip(taken["default"], taken["plain"])),
                 at_least=0.95)


def run(figures: Figures, folder: Path) -> None:
    measure(figures, folder, "threads", "Python, 8 threads")
    measure(figures, folder, "event_loop", "Python, asyncio")
