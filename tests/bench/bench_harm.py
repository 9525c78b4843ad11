"""The delays that the tracer itself causes, against the same time without it."""
import json
import os
import time
from pathlib import Path

from selftests.lib.redis import Redis
from selftests.lib.tracing import Workload, scenario
from tests.bench.figures import Figures
from tests.bench.recorders import Recorder, interleaved, ours, untraced

ROUNDS = 7
THREADS = 3000
ADDED_MS = 5
# About as long as the tracer takes to start and to end.
TRACER_S = 0.6


def worst_delay_ms(watchers: Workload, pid: int, recorder: Recorder, recording_s: float) -> float:
    """The latest wake-up of `watchers`, from before the recorder starts until it has ended."""
    watchers.go()
    watchers.read_until("worst_ns")
    with recorder(pid):
        time.sleep(recording_s + (TRACER_S if recorder is untraced else 0))
    watchers.go()
    return watchers.read_until("worst_ns").all("worst_ns")[-1] / 1e6


def show_delays(figures: Figures, what: str, watchers: Workload, pid: int, recorder: Recorder,
                recording_s: float) -> None:
    worst_ms = interleaved(ROUNDS, {"untraced": untraced, "ours": recorder},
                           lambda each: worst_delay_ms(watchers, pid, each, recording_s))
    figures.show(f"{what}: worst delay with no tracer", worst_ms["untraced"], "ms")
    figures.show(f"{what}: added by the tracer", worst_ms["ours"] - worst_ms["untraced"], "ms",
                 at_most=ADDED_MS)


def show_attaching(figures: Figures, folder: Path) -> None:
    watchers = Workload(scenario("bystander", "real-time"))
    idle = Workload(scenario("syscalls", "loop", 1))
    for options in (("--kernel",), ()):
        what = " ".join(options) or "no --kernel"
        show_delays(figures, f"SCHED_FIFO bystander, {what}", watchers, idle.pid,
                    ours(folder, *options), recording_s=0.1)
    idle.kill()
    watchers.kill()


def show_many_threads(figures: Figures, folder: Path) -> None:
    target = Workload(scenario("bystander", "among-threads", THREADS))
    show_delays(figures, f"{THREADS:,} threads, no --kernel", target, target.pid, ours(folder),
                recording_s=1)
    target.kill()


def show_redis(figures: Figures, folder: Path) -> None:
    """The server and its client take all of two CPUs, so the tracer has none to itself."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:2])
    with Redis(folder) as redis, ours(folder, "--kernel")(redis.pid):
        start_s = time.monotonic()
        redis.benchmark(requests=400_000)
        loaded_ns = (time.monotonic() - start_s) * 1e9
    os.sched_setaffinity(0, allowed)
    report = json.loads((folder / "report.json").read_text())
    figures.show("redis: the tracer's share of one CPU",
                 100 * report["tracer"]["cpu_ns"] / loaded_ns, "%")
    figures.show("redis: time stalled by the tracer",
                 100 * report["tracer"]["stalled_targets_ns"] / loaded_ns, "%")
    figures.show("redis: events lost", report["lost"]["kernel_events"], at_most=0)


def run(figures: Figures, folder: Path) -> None:
    show_attaching(figures, folder)
    show_many_threads(figures, folder)
    show_redis(figures, folder)
