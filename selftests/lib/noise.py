"""Measures the CPU time that went to others: tasks outside our PID namespace, or the hypervisor."""
import os
import time
from dataclasses import dataclass
from pathlib import Path

TICK_MS = 1000 // os.sysconf("SC_CLK_TCK")
# /proc counts in ticks and rounds down, so less than this cannot be told from nothing.
LEAST_OUTSIDE_MS = 3 * TICK_MS
LEAST_STEAL_MS = 2 * TICK_MS
# Kernel threads work for us too, and count as outside. This share of the elapsed time is theirs.
KERNEL_SHARE = 0.01


@dataclass(frozen=True)
class Noise:
    elapsed_ms: float
    outside_ms: float
    steal_ms: float

    @property
    def is_measurable(self) -> bool:
        return (self.outside_ms >= LEAST_OUTSIDE_MS + KERNEL_SHARE * self.elapsed_ms
                or self.steal_ms >= LEAST_STEAL_MS)

    def __str__(self) -> str:
        return (f"in {self.elapsed_ms / 1000:.1f} s, others used {self.outside_ms:.0f} ms of CPU "
                f"and the hypervisor took {self.steal_ms:.0f} ms")


@dataclass(frozen=True)
class Counters:
    time_ms: float
    cpus: int
    idle_ms: int
    steal_ms: int
    ours_ms: int

    def noise_since(self, start: "Counters") -> Noise:
        elapsed_ms = self.time_ms - start.time_ms
        # The kernel times idleness exactly, but only samples busy time.
        busy_ms = elapsed_ms * self.cpus - (self.idle_ms - start.idle_ms)
        return Noise(elapsed_ms, max(0, busy_ms - (self.ours_ms - start.ours_ms)),
                     self.steal_ms - start.steal_ms)


def _used_ticks(process: Path) -> int:
    """By a process and the children that it has reaped."""
    try:
        return sum(map(int, (process / "stat").read_bytes().rpartition(b") ")[2].split()[11:15]))
    except (FileNotFoundError, ProcessLookupError):
        return 0


def read_counters() -> Counters:
    """Every process in /proc counts as ours, so call it in a PID namespace of our own."""
    total, *cpus = (line.split() for line in Path("/proc/stat").read_text().splitlines()
                    if line.startswith("cpu"))
    time_ms = time.monotonic() * 1000
    idle, iowait, _irq, _softirq, steal = map(int, total[4:9])
    return Counters(time_ms, len(cpus), (idle + iowait) * TICK_MS, steal * TICK_MS,
                    sum(map(_used_ticks, Path("/proc").glob("[0-9]*"))) * TICK_MS)


class NoiseMeter:
    """Measures from its creation."""

    def __init__(self) -> None:
        self.start = read_counters()

    def read(self) -> Noise:
        return read_counters().noise_since(self.start)
