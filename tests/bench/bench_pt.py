"""Generated PT of real programs, from perf.data to a symbolised timeline."""
import os
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from selftests.lib import real_programs
from selftests.lib.paths import HYBRIDTRACE, tool
from selftests.lib.tracing import Word, words
from tests.bench.figures import Figures

MIB = 1 << 20
STEPS = 1_500_000  # ptgen repeats them to reach a size
COLD_STEPS = 2_700_000  # a twelfth of 4 MiB
TIMINGS = {"low": ("--mtc", "3"), "normal": ("--cyc", "1", "--mtc", "0")}
PERF_FIELDS = "pid,tid,time,flags,ip,addr,sym,symoff"
POLL_S = 0.005


@dataclass
class Cost:
    wall_s: float
    cpu_s: float
    private_mb: float = 0  # only from watch()


def generate(folder: Path, name: str, timing: str, *options: Word) -> Path:
    log = real_programs.step_log(name, COLD_STEPS if name == "cold python3" else STEPS)
    path = folder / "perf.data"
    with path.open("wb") as file:
        subprocess.run(words(tool("ptgen"), "perf-data", "--psb", 3, *TIMINGS[timing], *options,
                             log), stdout=file, check=True)
    return path


def start(*command: Word) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(words(*command), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def finish(process: "subprocess.Popen[bytes]", start_s: float) -> Cost:
    _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0, process.args
    return Cost(time.monotonic() - start_s, usage.ru_utime + usage.ru_stime)


def measure(*command: Word) -> Cost:
    start_s = time.monotonic()
    return finish(start(*command), start_s)


def watch(*command: Word) -> Cost:
    """Also follows the memory that is no file's."""
    start_s = time.monotonic()
    process = start(*command)
    private_kib = 0
    while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
            if line.startswith("RssAnon:"):
                private_kib = max(private_kib, int(line.split()[1]))
        time.sleep(POLL_S)
    cost = finish(process, start_s)
    cost.private_mb = private_kib * 1024 / 1e6
    return cost


def converting(data: Path, output: str, *options: Word) -> list[Word]:
    """Removes the last output, so that freeing it is not timed."""
    for old in data.parent.glob("trace.fxt*"):
        old.unlink()
    return [HYBRIDTRACE, "convert", data, "-o", data.parent / output, *options]


def show_against_perf(figures: Figures, data: Path, title: str) -> None:
    def ours_s(output: str, *options: Word, tries: int = 1) -> float:
        return min(measure(*converting(data, output, "-j1", *options)).cpu_s for _ in range(tries))

    def perf_s(itrace: str) -> float:
        return measure("perf", "script", "-i", data, "--ns", f"--itrace={itrace}", "-F",
                       PERF_FIELDS).cpu_s

    before_s = ours_s("trace.fxt", tries=2)
    branches_s = perf_s("be")
    plain_s = min(before_s, ours_s("trace.fxt", tries=2))
    figures.show(f"{title}: CPU time for {data.stat().st_size / MIB:.0f} MiB", plain_s * 1e3, "ms")
    figures.show("  perf script --itrace=be takes", branches_s / plain_s, "times", at_least=30)
    figures.show("  perf script --itrace=cr", perf_s("cr") / plain_s, "times")
    libipt_s = ours_s("trace.fxt", "--decoder", "libipt")
    figures.show("  --decoder libipt", libipt_s / plain_s, "times")
    figures.show("  gzip output", ours_s("trace.fxt.gz") / plain_s, "times")


def show_scaling(figures: Figures, folder: Path) -> None:
    data = generate(folder, "sqlite3", "normal", "--size", 64 * MIB)

    def pair_s() -> float:
        commands = [converting(data, f"trace.fxt.{i}.fxt", "-j1", "--timeline-limit", 0)
                    for i in range(2)]
        start_s = time.monotonic()
        return max(finish(process, start_s).wall_s
                   for process in [start(*command) for command in commands])

    def cost(jobs: int) -> Cost:
        return measure(*converting(data, "trace.fxt", "-j", jobs, "--timeline-limit", 0))

    runs = [(cost(1), cost(2), pair_s()) for _ in range(9)]
    figures.show("64 MiB on one thread", median(one.wall_s for one, _, _ in runs), "s")
    figures.show("  two threads are faster by",
                 median(one.wall_s / two.wall_s for one, two, _ in runs), "times", at_least=1.8)
    figures.show("  and take more CPU time by",
                 median(two.cpu_s / one.cpu_s for one, two, _ in runs), "times")
    figures.show("  two such processes at once get more done by",
                 median(2 * one.wall_s / both_s for one, _, both_s in runs), "times")

    # Gigabytes of output would measure the disk.
    small = watch(HYBRIDTRACE, "convert", data, "-o", folder / "null.fxt", "-j2",
                  "--timeline-limit", 0)
    data = generate(folder, "sqlite3", "normal", "--size", 640 * MIB)
    large = watch(HYBRIDTRACE, "convert", data, "-o", folder / "null.fxt", "-j2",
                  "--timeline-limit", 0)
    figures.show("640 MiB against 64 MiB, output discarded: CPU time", large.cpu_s / small.cpu_s,
                 "times", at_most=11)
    figures.show("  its memory, less the mapped input", large.private_mb, "MB", at_most=300)
    figures.show("  `report` on it", measure(HYBRIDTRACE, "report", data).cpu_s, "s")


def show_cold_code(figures: Figures, folder: Path) -> None:
    for timing in TIMINGS:
        data = generate(folder, "cold python3", timing, "--size", 4 * MIB, "--remap")
        show_against_perf(figures, data, f"cold python3, remapped, {timing}")
        data = generate(folder, "ls", timing, "--processes", 100)
        show_against_perf(figures, data, f"100 processes of ls, {timing}")

    def memory_mb(*options: Word) -> float:
        data = generate(folder, "cold python3", "normal", "--size", 32 * MIB, *options)
        return watch(HYBRIDTRACE, "convert", data, "-o", folder / "null.fxt", "-j2",
                     "--timeline-limit", 0).private_mb

    once_mb = memory_mb()
    figures.show("32 MiB of cold python3, mapped once: memory", once_mb, "MB")
    figures.show("  mapped 100 times", memory_mb("--remap") / once_mb, "times", at_most=1.1)


def run(figures: Figures, folder: Path) -> None:
    os.mknod(folder / "null.fxt", os.stat(os.devnull).st_mode, os.stat(os.devnull).st_rdev)
    for name in real_programs.NAMES:
        for timing in TIMINGS:
            show_against_perf(figures, generate(folder, name, timing, "--size", 4 * MIB),
                              f"{name}, {timing} timer resolution")
    show_cold_code(figures, folder)
    show_scaling(figures, folder)
