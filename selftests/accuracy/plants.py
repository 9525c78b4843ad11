"""Ways to make trouble for a target, each timed by the target's clock or its client's."""
import ctypes
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from selftests.accuracy.judge import Truth
from selftests.accuracy.stage import ON_SERVER_CPU, Stage, Unavailable, punctual
from selftests.accuracy.targets import PROGRAMS, RedisClient, Target
from selftests.lib import cgroup, disk
from selftests.lib.paths import workload
from selftests.lib.tracing import Word

TROUBLE_S = 0.15
CALM_S = 0.1
IDLE_S = 0.7
PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207
LIGHT_NOISE = """import time
while True:
    time.sleep(0.03)
    end_s = time.monotonic() + 0.0015
    while time.monotonic() < end_s: pass"""


@dataclass
class Planted:
    # Runs while the tracer records. Returns None if it makes no trouble.
    strike: Callable[[], Truth | None]
    # Runs before the tracer starts.
    prepare: Callable[[], object] = lambda: None


Plant = Callable[[Stage, Target], Planted]


def _under_load(target: Target, trouble: Callable[[], int | None], clients: int = 1,
                pause_s: float = 0.002) -> Planted:
    """The truth is the slowest request around `trouble`, which returns the culprit's tid."""
    requests = [target.connect() for _ in range(clients)]
    is_over = threading.Event()

    def slowest_s(request: Callable[[], object]) -> float:
        longest_s = 0.0
        with punctual():
            while not is_over.wait(pause_s):
                start_s = time.monotonic()
                request()
                longest_s = max(longest_s, time.monotonic() - start_s)
        return longest_s

    def strike() -> Truth:
        is_over.clear()
        with ThreadPoolExecutor(clients) as pool:
            results = pool.map(slowest_s, requests)
            try:
                time.sleep(CALM_S)
                culprit_tid = trouble()
                time.sleep(CALM_S)
            finally:
                is_over.set()
            return Truth(max(results) * 1000, target.pid, culprit_tid)
    return Planted(strike)


def _saturated(target: Target, trouble: Callable[[], int | None]) -> Planted:
    """With two clients that never pause, the target always has work."""
    return _under_load(target, trouble, clients=2, pause_s=0)


def _run_hog(*prefix: Word) -> int:
    with Stage() as stage:
        hog = stage.start(*prefix, "sha256sum", "/dev/zero")
        time.sleep(TROUBLE_S)
        hog.process.kill()
    return hog.pid


def greedy_neighbour(_: Stage, target: Target) -> Planted:
    return _saturated(target, lambda: _run_hog("nice", "-n", "-20", *ON_SERVER_CPU))


def real_time_neighbour(_: Stage, target: Target) -> Planted:
    return _under_load(target, lambda: _run_hog("chrt", "-f", 10, *ON_SERVER_CPU))


def full_load(_: Stage, target: Target) -> Planted:
    return _saturated(target, lambda: time.sleep(TROUBLE_S))


def timer_storm(stage: Stage, target: Target) -> Planted:
    storm = stage.start(*ON_SERVER_CPU, "chrt", "-f", 10, workload("timer_storm"))
    storm.ask("")

    def trouble() -> None:
        storm.ask("")
    return _saturated(target, trouble)


def file_lock_holder(stage: Stage, target: Target) -> Planted:
    holder = stage.start(*ON_SERVER_CPU, sys.executable, PROGRAMS / "journal.py",
                         target.folder / "journal")
    holder.ask("0")

    def trouble() -> int:
        holder.ask(str(TROUBLE_S))
        return holder.pid
    return _under_load(target, trouble)


def long_mutex_hold(_: Stage, target: Target) -> Planted:
    request = target.connect()

    def strike() -> Truth:
        time.sleep(CALM_S)
        wait_ns, waiter_tid, holder_tid = map(int, str(request()).split())
        time.sleep(CALM_S)
        return Truth(wait_ns / 1e6, waiter_tid, holder_tid)
    return Planted(strike)


def _pause(target: Target, stop: Callable[[], object], resume: Callable[[], object]) -> Planted:
    def trouble() -> None:
        stop()
        try:
            time.sleep(TROUBLE_S)
        finally:
            resume()
    return _under_load(target, trouble)


def sigstop(_: Stage, target: Target) -> Planted:
    return _pause(target, lambda: os.kill(target.pid, signal.SIGSTOP),
                  lambda: os.kill(target.pid, signal.SIGCONT))


def debugger(_: Stage, target: Target) -> Planted:
    libc = ctypes.CDLL(None, use_errno=True)

    def ptrace(request: int) -> None:
        if libc.ptrace(request, target.pid, None, None) != 0:
            raise OSError(ctypes.get_errno(), f"ptrace request {request:#x} failed")

    def stop() -> None:
        ptrace(PTRACE_SEIZE)
        ptrace(PTRACE_INTERRUPT)
        os.waitpid(target.pid, 0)
    return _pause(target, stop, lambda: ptrace(PTRACE_DETACH))


@contextmanager
def _in_new_cgroup(root: Path, pid: int) -> Iterator[Path]:
    group = cgroup.Cgroup(root / f"hybridtrace-{os.urandom(4).hex()}")
    group.path.mkdir()
    try:
        (group.path / "cgroup.procs").write_text(str(pid))
        yield group.path
    finally:
        for member in (group.path / "cgroup.procs").read_text().split():
            (root / "cgroup.procs").write_text(member)
        group.remove()


def freezer(version: int) -> Plant:
    file, frozen, thawed = {1: ("freezer.state", "FROZEN", "THAWED"),
                            2: ("cgroup.freeze", "1", "0")}[version]

    def plant(stage: Stage, target: Target) -> Planted:
        mounts = map(str.split, Path("/proc/self/mounts").read_text().splitlines())
        roots = [Path(place) for _, place, kind, options, *_ in mounts
                 if (kind == "cgroup2" if version == 2 else "freezer" in options.split(","))]
        if not roots:
            raise Unavailable(f"no freezer of cgroup v{version} is mounted")
        state = stage.enter_context(_in_new_cgroup(roots[0], target.pid)) / file
        return _pause(target, lambda: state.write_text(frozen), lambda: state.write_text(thawed))
    return plant


def slow_command(*command: Word, before: Sequence[Sequence[Word]] = (),
                 once: Sequence[Word] = ("PING",)) -> Plant:
    """A redis command among quick ones, timed by SLOWLOG. `before` precedes each run."""
    def plant(stage: Stage, target: Target) -> Planted:
        client = RedisClient(stage, target.port)
        client.call(*once)

        def trouble() -> None:
            client.call(*command)
        load = _under_load(target, trouble)

        def strike() -> Truth:
            load.strike()
            entries = client.call("SLOWLOG", "GET", -1)
            took_us = int(entries[entries.index(str(command[0])) - 1]) if entries else 0
            return Truth(took_us / 1000, target.pid)
        return Planted(strike, lambda: [client.call(*c) for c in (*before, ("SLOWLOG", "RESET"))])
    return plant


def amid_light_noise(inner: Plant) -> Plant:
    def plant(stage: Stage, target: Target) -> Planted:
        stage.start(*ON_SERVER_CPU, "chrt", "-f", 1, sys.executable, "-c", LIGHT_NOISE)
        return inner(stage, target)
    return plant


def dirty_log(stage: Stage, target: Target) -> Planted:
    """Fills redis's append-only file with dirty pages, which its next fdatasync must write."""
    client = RedisClient(stage, target.port)
    client.call("PING")  # it listens before it makes the file
    [log] = target.folder.glob("appendonlydir/*.incr.aof")

    def prepare() -> None:
        with log.open("r+b") as file:
            file.writelines([b"x" * (1 << 20)] * 128)

    def trouble() -> None:
        client.call("SET", "key", "value")
    return Planted(_under_load(target, trouble).strike, prepare)


def iops_limit(stage: Stage, target: Target) -> Planted:
    device = disk.behind(target.folder)
    if not device:
        raise Unavailable(f"{target.folder} is on no block device")
    load = _under_load(target, lambda: time.sleep(TROUBLE_S))
    group = stage.enter_context(_in_new_cgroup(disk.io_root(), target.pid))
    disk.limit(group, device, "wiops", 25)
    return load


def bulk_writer(_: Stage, target: Target) -> Planted:
    def trouble() -> int:
        with Stage() as stage:
            dd = stage.start("dd", "if=/dev/zero", f"of={target.folder}/bulk", "bs=128M", "count=1",
                             "oflag=direct", "status=none")
            dd.process.wait()
        return dd.pid
    return Planted(_under_load(target, trouble).strike,
                   lambda: (target.folder / "bulk").unlink(missing_ok=True))


def no_load(_stage: Stage, _target: Target) -> Planted:
    return Planted(lambda: time.sleep(IDLE_S))


def light_load(_: Stage, target: Target) -> Planted:
    """Requests at uneven intervals, so that some idle sleeps are far longer than the rest."""
    request = target.connect()

    def strike() -> None:
        for pause_s in [0.002] * 50 + [0.2] + [0.005] * 30 + [0.1] + [0.002] * 50:
            time.sleep(pause_s)
            request()
    return Planted(strike)
