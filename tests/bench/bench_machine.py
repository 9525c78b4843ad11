"""What --all costs a redis, and the recorder's memory with 2,000 processes."""
import json
import re
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from selftests.accuracy import targets
from selftests.accuracy.stage import Stage
from selftests.lib.tracing import Tracer, Word, Workload, scenario
from tests.bench.bench_servers import redis_benchmark
from tests.bench.figures import Figures
from tests.bench.recorders import Recorder, in_turns, untraced

ROUNDS = 11
PROCESSES = 2000
RECORDING_S = 2


def everything(folder: Path) -> Recorder:
    @contextmanager
    def record(pid: int) -> Iterator[None]:
        tracer = Tracer(folder, "--all", "--kernel", "-o", "/dev/null")
        yield
        tracer.interrupt()
    return record


def show_redis(figures: Figures, folder: Path) -> None:
    with Stage() as stage:
        redis = targets.redis(stage)
        taken = in_turns(ROUNDS, {"untraced": untraced, "--all": everything(folder)},
                         lambda recorder: redis_benchmark(redis, recorder))
    pairs = list(zip(taken["--all"], taken["untraced"]))
    figures.show("redis, --all: throughput kept",
                 statistics.median(s.per_second / p.per_second for s, p in pairs), at_least=0.93)
    figures.show("redis, --all: p99", statistics.median(s.p99_ms / p.p99_ms for s, p in pairs),
                 "times")


def show_crowd(figures: Figures, folder: Path, name: str, *options: Word) -> None:
    start_s = time.monotonic()
    tracer = Tracer(folder, *options, "-o", "/dev/null")
    ready_s = time.monotonic()
    time.sleep(RECORDING_S)
    peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{tracer.process.pid}/status").read_text())
    assert peak
    tracer.interrupt()
    report = json.loads((folder / "report.json").read_text())
    what = f"{PROCESSES:,} processes, {name}"
    figures.show(f"{what}: threads recorded", len(report["threads"]), at_least=PROCESSES)
    figures.show(f"{what}: from start to recording", (ready_s - start_s) * 1e3, "ms")
    figures.show(f"{what}: the recorder's memory", int(peak[1]) * 1024 / 1e6, "MB", at_most=300)
    figures.show(f"{what}: events lost", report["lost"]["kernel_events"], at_most=0)


def run(figures: Figures, folder: Path) -> None:
    show_redis(figures, folder)
    crowd = Workload(scenario("service", "crowd", PROCESSES))
    try:
        show_crowd(figures, folder, "--all", "--all", "--kernel")
        show_crowd(figures, folder, "-p", "-p", crowd.pid, "--kernel")
    finally:
        crowd.finish()
