"""The recorders that benchmarks compare, and measuring under each in turn."""
import os
import random
import signal
import statistics
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TypeVar

from selftests.lib.tracing import TIMEOUT_S, Tracer, Word, Workload, words

PERF_EVENTS = ("-e", "raw_syscalls:sys_enter,raw_syscalls:sys_exit,"
                     "sched:sched_switch,sched:sched_waking")

# Records the given process for as long as its context lasts.
Recorder = Callable[[int], AbstractContextManager[None]]
Measured = TypeVar("Measured")


@contextmanager
def untraced(pid: int) -> Iterator[None]:
    yield


def ours(folder: Path, *options: Word) -> Recorder:
    """Leaves its capture and report in `folder`."""
    @contextmanager
    def record(pid: int) -> Iterator[None]:
        tracer = Tracer(folder, "-p", pid, *options, "-o", "/dev/null")
        yield
        if Path(f"/proc/{pid}").exists():
            tracer.interrupt()
        else:
            tracer.wait()
    return record


def perf(folder: Path, *options: Word) -> Recorder:
    """Leaves perf.data in `folder`."""
    @contextmanager
    def record(pid: int) -> Iterator[None]:
        (folder / "perf.data").unlink(missing_ok=True)
        control, to_perf = os.pipe()
        from_perf, ack = os.pipe()
        process = subprocess.Popen(
            words("perf", "record", "-q", "--no-buildid", "-o", "perf.data", "-p", pid,
                  "-D", -1, f"--control=fd:{control},{ack}", *options),
            cwd=folder, pass_fds=(control, ack), stderr=subprocess.PIPE)
        os.close(control)
        os.close(ack)
        os.write(to_perf, b"enable\n")
        assert os.read(from_perf, 16), f"perf record failed: {process.communicate()[1]!r}"
        yield
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=TIMEOUT_S)
        os.close(to_perf)
        os.close(from_perf)
    return record


def elapsed_ns(command: Sequence[str], recorder: Recorder) -> float:
    """The time that a workload reports for itself."""
    target = Workload(command)
    with recorder(target.pid):
        return target.finish()["elapsed_ns"]


def in_turns(rounds: int, recorders: Mapping[str, Recorder],
             measure: Callable[[Recorder], Measured]) -> dict[str, list[Measured]]:
    """Each recorder's measurements, in shuffled turns.

    Noise then falls on all alike, and so does the writing back of the previous recorder's file.
    """
    order = random.Random(0)
    taken: dict[str, list[Measured]] = {name: [] for name in recorders}
    for _ in range(rounds):
        for name, recorder in order.sample(list(recorders.items()), len(recorders)):
            taken[name].append(measure(recorder))
    return taken


def interleaved(rounds: int, recorders: Mapping[str, Recorder],
                measure: Callable[[Recorder], float]) -> dict[str, float]:
    """Each recorder's median."""
    return {name: statistics.median(values)
            for name, values in in_turns(rounds, recorders, measure).items()}
