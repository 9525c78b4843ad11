"""Throughput and p99 of real servers under default settings, against perf record.

Server and load have a CPU each, since whether they share one matters more than any recorder does.
Each figure is the median of its ratios to the untraced run of the same round.
"""
import csv
import json
import re
import statistics
import subprocess
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from selftests.accuracy import targets
from selftests.accuracy.stage import ON_CLIENT_CPU, Stage
from selftests.lib.tracing import TIMEOUT_S, Word, words
from tests.bench.figures import Figures
from tests.bench.recorders import PERF_EVENTS, Recorder, in_turns, ours, perf, untraced

REDIS_ROUNDS = 15
REDIS_REQUESTS = 50_000
OTHER_ROUNDS = 7
MS_PER_UNIT = {"us": 1e-3, "ms": 1.0, "s": 1e3}
# The least throughput and the highest p99, as shares of untraced.
REDIS_TARGETS = {"default": (0.85, 1.5), "--syscalls waits": (0.95, 1.2)}


@dataclass(frozen=True)
class Served:
    per_second: float
    p99_ms: float


def load(*command: Word) -> str:
    return subprocess.run(words(*ON_CLIENT_CPU, *command), capture_output=True, text=True,
                          check=True, timeout=TIMEOUT_S).stdout


def redis_benchmark(server: targets.Target, recorder: Recorder) -> Served:
    with recorder(server.pid):
        text = load("redis-benchmark", "-h", "127.0.0.1", "-p", server.port, "-t", "get",
                    "-n", REDIS_REQUESTS, "--csv")
    [row] = csv.DictReader(text.splitlines())
    return Served(float(row["rps"]), float(row["p99_latency_ms"]))


def wrk(server: targets.Target, recorder: Recorder) -> Served:
    with recorder(server.pid):
        text = load("wrk", "-t1", "-c50", "-d1s", "--latency", f"http://127.0.0.1:{server.port}/")
    found = re.search(r"99%\s+([\d.]+)(\w+).*Requests/sec:\s+([\d.]+)", text, re.DOTALL)
    assert found, text
    return Served(float(found[3]), float(found[1]) * MS_PER_UNIT[found[2]])


def pgbench(server: targets.Target, recorder: Recorder) -> Served:
    """One client's selects, in a backend that the recorded postmaster forks."""
    with recorder(server.pid):
        load("pgbench", "-h", server.folder, "-U", "postgres", "-n", "-S", "-T", 1, "--log",
             f"--log-prefix={server.folder}/latencies", "postgres")
    [log] = server.folder.glob("latencies.*")
    latencies_us = [int(line.split()[2]) for line in log.read_text().splitlines()]
    log.unlink()
    return Served(len(latencies_us), statistics.quantiles(latencies_us, n=100)[-1] / 1e3)


def compare(figures: Figures, folder: Path, name: str, rounds: int,
            serve: Callable[[Recorder], Served], bounds: Mapping[str, tuple[float, float]]) -> None:
    recorders = {"untraced": untraced, "perf record": perf(folder, *PERF_EVENTS),
                 "--syscalls waits": ours(folder, "--kernel", "--syscalls", "waits"),
                 "default": ours(folder, "--kernel")}
    taken = in_turns(rounds, recorders, serve)
    plain = taken.pop("untraced")
    figures.show(f"{name}, untraced", statistics.median(s.per_second for s in plain), "req/s")
    figures.show(f"{name}, untraced: p99", statistics.median(s.p99_ms for s in plain), "ms")
    for who, served in taken.items():
        least, most = bounds.get(who, (None, None))
        pairs = list(zip(served, plain))
        figures.show(f"{name}, {who}: throughput kept",
                     statistics.median(s.per_second / p.per_second for s, p in pairs),
                     at_least=least)
        figures.show(f"{name}, {who}: p99",
                     statistics.median(s.p99_ms / p.p99_ms for s, p in pairs), "times",
                     at_most=most)
    report = json.loads((folder / "report.json").read_text())
    figures.show(f"{name}, default: events lost", report["lost"]["kernel_events"], at_most=0)


def run(figures: Figures, folder: Path) -> None:
    with Stage() as stage:
        redis = targets.redis(stage)
        compare(figures, folder, "redis", REDIS_ROUNDS, lambda r: redis_benchmark(redis, r),
                REDIS_TARGETS)
    with Stage() as stage:
        nginx = targets.nginx_worker(stage)
        compare(figures, folder, "nginx", OTHER_ROUNDS, lambda r: wrk(nginx, r), {})
    with Stage() as stage:
        postgres = targets.postmaster(stage)
        load("pgbench", "-h", postgres.folder, "-U", "postgres", "-i", "-q", "postgres")
        compare(figures, folder, "PostgreSQL", OTHER_ROUNDS, lambda r: pgbench(postgres, r), {})
