"""What stacks cost the target and the tracer, against perf's call graphs."""
import json
import os
import statistics
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from selftests.lib import samples
from selftests.lib.tracing import Tracer, Workload, scenario
from tests.bench.figures import Figures
from tests.bench.recorders import (PERF_EVENTS, Recorder, elapsed_ns, interleaved, ours, perf,
                                   untraced)

ROUNDS = 7
ROUND_TRIPS = 50_000
DWARF_RATE_HZ = 5000
DWARF_MS = 2000


def round_trips(figures: Figures, folder: Path) -> None:
    recorders = {"untraced": untraced, "perf": perf(folder, "-g", *PERF_EVENTS),
                 "--kernel": ours(folder, "--kernel"), "no --kernel": ours(folder)}
    command = scenario("threads", "ping-pong", ROUND_TRIPS)
    each_ns = interleaved(ROUNDS, recorders, lambda r: elapsed_ns(command, r) / ROUND_TRIPS)
    added = {who: ns - each_ns["untraced"] for who, ns in each_ns.items()}
    figures.show("round trip: untraced", each_ns["untraced"], "ns")
    figures.show("round trip: added by perf record -g", added["perf"], "ns")
    for mode, share in (("--kernel", 0.25), ("no --kernel", None)):
        figures.show(f"round trip, {mode}: added", added[mode], "ns")
        figures.show(f"round trip, {mode}: share of perf's cost", added[mode] / added["perf"],
                     at_most=share)


def round_ns(recorder: Recorder) -> float:
    """Each round spans several ticks, so the median keeps their cost and drops other noise."""
    target = Workload(scenario("stacks", "rounds", 40))
    with recorder(target.pid):
        return statistics.median(target.finish().all("round_ns"))


def cpu_bound(figures: Figures, folder: Path) -> None:
    recorders = {"untraced": untraced, "bare timer": perf(folder, "-e", "cpu-clock", "-F", 1000),
                 "--kernel": ours(folder, "--kernel"), "no --kernel": ours(folder)}
    each_ns = interleaved(2 * ROUNDS + 1, recorders, round_ns)
    added = {who: 100 * (ns / each_ns["untraced"] - 1) for who, ns in each_ns.items()}
    figures.show("CPU-bound target, bare 1 kHz timer: added", added["bare timer"], "%")
    for mode in "--kernel", "no --kernel":
        figures.show(f"CPU-bound target, {mode}: added", added[mode], "%")
        figures.show(f"CPU-bound target, {mode}: above the timer",
                     added[mode] - added["bare timer"], "points", at_most=1)


def cpu_us(pid: int) -> float:
    """Waits for a child, and gives all the CPU time that it took."""
    _, status, usage = os.wait4(pid, 0)
    assert status == 0, f"{pid} failed: {status}"
    return 1e6 * float(usage.ru_utime + usage.ru_stime)


def elapsed_us(command: Sequence[str], folder: Path) -> float:
    """By the clock, as perf script waits for addr2line, whose CPU time it does not collect."""
    start_s = time.monotonic()
    subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=True)
    return 1e6 * (time.monotonic() - start_s)


def unwinding(figures: Figures, folder: Path) -> None:
    """Ours is charged with its whole run: recording, unwinding, naming and the report."""
    command = scenario("busy_cxx", DWARF_MS)
    record = perf(folder, "-e", "cpu-clock", "-F", DWARF_RATE_HZ, "--call-graph", "dwarf",
                  "-m", "16M")
    target = Workload(command)
    with record(target.pid):
        target.finish()
    perf_count = len(samples.perf_stacks(folder / "perf.data"))
    plain_us = elapsed_us(("perf", "script"), folder) / perf_count
    bare_us = elapsed_us(samples.PERF_SCRIPT, folder) / perf_count

    target = Workload(command)
    tracer = Tracer(folder, "-p", target.pid, "--sample-rate", DWARF_RATE_HZ, "-o", "/dev/null")
    target.finish()
    total_us = cpu_us(tracer.process.pid)
    count = json.loads((folder / "report.json").read_text())["counts"]["samples"]
    each_us = total_us / count
    figures.show(f"unwinding: hybridtrace, each of {count:,} samples", each_us, "us")
    figures.show(f"unwinding: perf script, each of {perf_count:,} samples", plain_us, "us")
    figures.show("unwinding: times as fast as perf script", plain_us / each_us, at_least=10)
    figures.show("unwinding: and as perf script --no-inline -F ip,sym", bare_us / each_us)


def run(figures: Figures, folder: Path) -> None:
    unwinding(figures, folder)
    cpu_bound(figures, folder)
    round_trips(figures, folder)
