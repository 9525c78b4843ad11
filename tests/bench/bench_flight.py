"""The flight recorder: how soon it freezes, what it misses, and what it costs while it waits."""
import json
import os
import re
import signal
import statistics
import subprocess
import time
from pathlib import Path

from selftests.lib.redis import Redis
from selftests.lib.tracing import Tracer, Workload, scenario, words
from tests.bench.figures import Figures

SNAPSHOTS = 30
FREQUENT_STALLS = 100
STALL_SPACING_S = 0.15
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
        tracer.read_until("saving the window")
        for other in others:  # the conversion would give way to them
            other.send_signal(signal.SIGSTOP)
        tracer.read_until("is converted")
        for other in others:
            other.send_signal(signal.SIGCONT)
        os.read(tracer.process.stdout.fileno(), 1 << 16)
    tracer.interrupt()
    server.kill()
    for other in others:
        other.kill()
        other.wait()
    reports = [json.loads((folder / f"report.{n + 1}.json").read_text()) for n in range(SNAPSHOTS)]
    return [report["triggers"][0]["freeze_delay_ns"] / 1000 for report in reports]


def frequent_trigger(figures: Figures, folder: Path) -> None:
    """The workload says when each stall was. One that is not listed met a disarmed recorder."""
    folder.mkdir()
    server = Workload(scenario("rare_stall", "busy-server"))
    tracer = Tracer(folder, "-p", server.pid, "--kernel", "--trigger", "stall:15ms",
                    "--snapshots", 0, "--top", 1, prefix=["sh", "-c", 'exec "$@" >/dev/null', "sh"])
    for _ in range(FREQUENT_STALLS):
        server.go("s")
        server.read_until("end_ns")
        time.sleep(STALL_SPACING_S)
    said = tracer.interrupt().stderr
    ends_ns = server.facts().all("end_ns")
    server.kill()
    listed = len(re.findall(rf"stall:15ms at .* in thread {server.facts()['worker_tid']},", said))
    alone = said.count("stall:15ms fired; saving")
    reports = [json.loads(path.read_text()) for path in folder.glob("report.*.json")]
    shown = sum(any(0 <= end_ns - report["start_ns"] <= report["duration_ns"] for report in reports)
                for end_ns in ends_ns)
    figures.show(f"{FREQUENT_STALLS} stalls, six a second: missed while disarmed",
                 max(0, FREQUENT_STALLS - listed - alone), at_most=0)
    figures.show(f"  in none of the {len(reports)} snapshots", FREQUENT_STALLS - shown, at_most=0)
    figures.show("  events lost", sum(report["lost"]["kernel_events"] for report in reports))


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
    frequent_trigger(figures, folder / "frequent")
    wait_on_redis(figures, folder)
