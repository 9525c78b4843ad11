"""What recording kernel events costs, against perf record of the same tracepoints."""
import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from selftests.lib.tracing import EVENTS_ONLY, scenario
from tests.bench.figures import Figures
from tests.bench.recorders import (PERF_EVENTS, Recorder, elapsed_ns, interleaved, ours, perf,
                                   untraced)

ROUNDS = 7
LOOPS = (("syscall", "syscalls", "loop", 1_000_000, 0.30),
         ("round trip", "threads", "ping-pong", 100_000, 0.35))


def bystander(recorder: Recorder) -> Recorder:
    """Records an idle process instead."""
    @contextmanager
    def record(pid: int) -> Iterator[None]:
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as idle, recorder(idle.pid):
            yield
    return record


def show_capture(figures: Figures, what: str, folder: Path) -> None:
    report = json.loads((folder / "report.json").read_text())
    size_bytes = (folder / "capture").stat().st_size
    figures.show(f"{what}: on disk per event", size_bytes / report["counts"]["kernel_events"],
                 "bytes", at_most=6)
    figures.show(f"{what}: events lost", report["lost"]["kernel_events"], at_most=0)


def run(figures: Figures, folder: Path) -> None:
    recorders = {"untraced": untraced, "bystander": bystander(ours(folder, *EVENTS_ONLY)),
                 "perf": perf(folder, *PERF_EVENTS),
                 "waits": bystander(ours(folder, *EVENTS_ONLY, "--syscalls", "waits")),
                 "ours": ours(folder, *EVENTS_ONLY)}

    for what, program, name, count, share in LOOPS:
        command = scenario(program, name, count)
        each_ns = interleaved(ROUNDS, recorders, lambda r: elapsed_ns(command, r) / count)
        added = {who: ns - each_ns["untraced"] for who, ns in each_ns.items()}
        figures.show(f"{what}: untraced", each_ns["untraced"], "ns")
        figures.show(f"{what}: added in a process that is not the target", added["bystander"], "ns")
        figures.show(f"{what}: the same with --syscalls waits", added["waits"], "ns")
        figures.show(f"{what}: added by hybridtrace", added["ours"], "ns")
        figures.show(f"{what}: added by perf", added["perf"], "ns")
        figures.show(f"{what}: share of perf's cost", added["ours"] / added["perf"], at_most=share)
        show_capture(figures, what, folder)
