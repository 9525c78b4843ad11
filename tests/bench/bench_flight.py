"""The flight recorder: how soon it freezes, and what it costs while it waits."""
import json
import os
import statistics
import subprocess
import time
from pathlib import Path

from selftests.lib.redis import Redis
from selftests.lib.tracing import Tracer, Workload, scenario, words
from tests.bench.figures import Figures

SNAPSHOTS = 30
# `make soak` sets this to ten minutes.
WAIT_S = int(os.environ.get("SOAK_SECONDS", "20"))
WARM_UP_S = 8
LOAD_S = WARM_UP_S + WAIT_S + 30
MOST_REQUESTS_PER_S = 1_000_000


def freeze_delays_us(folder: Path, spinners: int) -> list[float]:
    server = Workload(scenario("rare_stall", "busy-server"))
    others = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in range(spinners)]
    tracer = Tracer(folder, "-p", server.pid, "--kernel", "--trigger", "stall:15ms", "--window",
                    "50ms", "--snapshots", 0, "--top", 1, "-o", "/dev/null")
    assert tracer.process.stdout
    for _ in range(SNAPSHOTS):
        server.go("s")
        tracer.read_until("is converted")
        os.read(tracer.process.stdout.fileno(), 1 << 16)
    tracer.interrupt()
    server.kill()
    for other in others:
        other.kill()
        other.wait()
    reports = [json.loads((folder / f"report.{n + 1}.json").read_text()) for n in range(SNAPSHOTS)]
    return [report["triggers"][0]["freeze_delay_ns"] / 1000 for report in reports]


def proc_value(pid: int, file: str, key: str) -> int:
    return int(Path(f"/proc/{pid}/{file}").read_text().partition(f"\n{key}:")[2].split()[0])


def cpu_ns(pid: int) -> int:
    return sum(int((task / "schedstat").read_text().split()[0])
               for task in Path(f"/proc/{pid}/task").iterdir())


def wait_on_redis(figures: Figures, folder: Path) -> None:
    with Redis(folder) as redis:
        load = subprocess.Popen(
            words("timeout", LOAD_S, "redis-benchmark", "-h", "127.0.0.1", "-p", redis.port, "-q",
                  "-t", "get", "-n", LOAD_S * MOST_REQUESTS_PER_S), stdout=subprocess.DEVNULL)
        tracer = Tracer(folder, "-p", redis.pid, "--kernel", "--trigger", "stall:10s")
        pid = tracer.process.pid
        time.sleep(WARM_UP_S)
        start_ns, start_cpu_ns = time.monotonic_ns(), cpu_ns(pid)
        written_bytes = proc_value(pid, "io", "write_bytes")
        resident_mb = []
        for _ in range(WAIT_S):
            time.sleep(1)
            resident_mb.append(proc_value(pid, "status", "VmRSS") / 1024)
        share = (cpu_ns(pid) - start_cpu_ns) / (time.monotonic_ns() - start_ns)
        written_bytes = proc_value(pid, "io", "write_bytes") - written_bytes
        report = tracer.interrupt().report
        load.terminate()
        load.wait()
    first, last = max(resident_mb[:WAIT_S // 2]), max(resident_mb[WAIT_S // 2:])
    figures.show(f"waiting on redis under load for {WAIT_S} s: events a second",
                 report["counts"]["kernel_events"] / report["duration_ns"] * 1e9)
    figures.show("  share of a CPU", 100 * share, "%", at_most=2)
    figures.show("  written to disk", written_bytes, "bytes", at_most=0)
    figures.show("  resident memory", last, "MB")
    figures.show("  its peak in the second half, against the first", last / first, at_most=1.1)


def run(figures: Figures, folder: Path) -> None:
    for machine, spinners in (("idle", 0), ("saturated", 2 * len(os.sched_getaffinity(0)))):
        delays_us = freeze_delays_us(folder, spinners)
        figures.show(f"trigger to freeze, CPUs {machine}: median", statistics.median(delays_us),
                     "us")
        figures.show(f"  worst of {SNAPSHOTS}", max(delays_us), "us")
    wait_on_redis(figures, folder)
