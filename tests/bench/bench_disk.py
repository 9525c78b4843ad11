"""What following the disks' requests costs: without I/O, for each request, and in a flood."""
import ctypes
import os
import statistics
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from selftests.lib import disk
from selftests.lib.tracing import EVENTS_ONLY, Tracer, Workload, scenario
from tests.bench.figures import Figures
from tests.bench.recorders import elapsed_ns, interleaved, ours, untraced

ROUNDS = 3
SYS_BPF, BPF_ENABLE_STATS = 321, 32
DISK_TRACEPOINTS = ("block_", "writeback_", "balance_dirty_pages")
# On a loop device in memory: the scenario, and its number of requests.
LOADS = (("one read at a time", "reads", 30_000), ("64 reads at a time", "flood", 256_000))


@dataclass
class Cost:
    disk_ns: int
    all_ns: int
    lost_events: int
    capture_bytes: int


@contextmanager
def timing_programs() -> Iterator[None]:
    """Has the kernel time each run of a BPF program, which adds two clock readings to it."""
    attributes = ctypes.create_string_buffer(8)
    fd = ctypes.CDLL(None, use_errno=True).syscall(SYS_BPF, BPF_ENABLE_STATS, attributes, 8)
    if fd < 0:
        raise OSError(ctypes.get_errno(), "BPF_ENABLE_STATS failed")
    try:
        yield
    finally:
        os.close(fd)


def program_times_ns(pid: int) -> tuple[int, int]:
    """So far: of the tracer's programs for disks, and of all those on tracepoints."""
    infos = [dict(line.split(":\t", 1) for line in file.read_text().splitlines() if ":\t" in line)
             for file in Path(f"/proc/{pid}/fdinfo").iterdir()]
    run_ns = {info["prog_id"]: int(info["run_time_ns"]) for info in infos if "run_time_ns" in info}
    times = [(info["tp_name"], run_ns[info["prog_id"]]) for info in infos if "tp_name" in info]
    assert any(name.startswith(DISK_TRACEPOINTS) for name, _ in times), "no program follows disks"
    return (sum(ns for name, ns in times if name.startswith(DISK_TRACEPOINTS)),
            sum(ns for _, ns in times))


def cost_of(command: list[str], folder: Path) -> Cost:
    """Of a command that runs beside an idle target."""
    target = Workload(command)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as idle:
        tracer = Tracer(folder, "-p", idle.pid, *EVENTS_ONLY, "-o", "/dev/null")
        with timing_programs():
            target.finish()
        disk_ns, all_ns = program_times_ns(tracer.process.pid)
        traced = tracer.interrupt()
    return Cost(disk_ns, all_ns, traced.report["lost"]["kernel_events"],
                traced.capture.stat().st_size)


def run(figures: Figures, folder: Path) -> None:
    costs = [cost_of(scenario("threads", "ping-pong", 100_000), folder) for _ in range(ROUNDS)]
    figures.show("no I/O: the disk programs' share of all BPF time",
                 statistics.median(cost.disk_ns / cost.all_ns for cost in costs), at_most=0.01)

    with disk.private(64) as place:
        for what, name, count in LOADS:
            command = ["env", f"DISK_FOLDER={place}", *scenario("disk", name, count)]
            each_ns = interleaved(
                ROUNDS, {"untraced": untraced, "ours": ours(folder, *EVENTS_ONLY)},
                lambda recorder: elapsed_ns(command, recorder) / count)
            cost = cost_of(command, folder)
            figures.show(f"{what}: untraced", 1e9 / each_ns["untraced"], "IOPS")
            figures.show(f"{what}: kept as a target, with all its events",
                         each_ns["untraced"] / each_ns["ours"])
            figures.show(f"{what}: in the disk programs, per request", cost.disk_ns / count, "ns")
            figures.show(f"{what}: all of the capture, per request", cost.capture_bytes / count,
                         "bytes")
            figures.show(f"{what}: events lost", cost.lost_events, at_most=0)
