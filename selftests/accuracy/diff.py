"""Two recordings of a server under one load, with a known change between them, or none."""
import os
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from selftests.accuracy import judge, targets
from selftests.accuracy.stage import ON_SERVER_CPU, Stage, punctual
from selftests.accuracy.targets import RedisClient, Target
from selftests.lib import cgroup
from selftests.lib.tracing import Tracer, Word, check_status, hybridtrace

LOAD_S = 1.0
PAUSE_S = 0.001
KEY_COUNT = 2000
EXIT_REGRESSION = 3


@dataclass(frozen=True)
class DiffCase:
    name: str
    target: Callable[[Stage], Target]
    # Made before the second recording, and undone when the stage is left. None for no change.
    change: Callable[[Stage, Target], None] | None = None
    # Patterns for the verdict.
    says: Sequence[str] = ()


def _populate(client: RedisClient, count: int) -> None:
    client.call("FLUSHALL")
    client.call("DEBUG", "POPULATE", count)


def _shielded(target: Target) -> Target:
    """Whatever else the machine runs would be a real change, which nobody planted."""
    os.sched_setscheduler(target.pid, os.SCHED_FIFO, os.sched_param(1))
    return target


def nginx(stage: Stage) -> Target:
    return _shielded(targets.nginx_worker(stage))


def searching_redis(stage: Stage) -> Target:
    """Each request looks at every key."""
    target = targets.redis(stage, request=("KEYS", "*x"))
    _populate(RedisClient(stage, target.port), KEY_COUNT)
    return _shielded(target)


def tenfold_keys(stage: Stage, target: Target) -> None:
    client = RedisClient(stage, target.port)
    _populate(client, 10 * KEY_COUNT)
    stage.callback(_populate, client, KEY_COUNT)


@dataclass
class Tenant(Target):
    """A server in a cgroup whose weight keeps the machine's other work out of its way."""
    home: cgroup.Cgroup | None = None


def busy_redis(stage: Stage) -> Target:
    home = stage.enter_context(cgroup.quota(None))
    return Tenant(**vars(targets.busy_redis(stage, home.prefix())), home=home)


def new_neighbour(stage: Stage, target: Target) -> None:
    assert isinstance(target, Tenant) and target.home
    stage.start(*target.home.prefix(), "nice", "-n", "-10", *ON_SERVER_CPU, "sha256sum",
                "/dev/zero")


def new_quota(stage: Stage, target: Target) -> None:
    assert isinstance(target, Tenant) and target.home
    stage.enter_context(cgroup.quota(20_000)).take(target.pid)
    stage.callback(target.home.take, target.pid)


CASES = [
    DiffCase("diff/redis-tenfold-work", searching_redis, tenfold_keys,
             says=["running", r"keysCommand|stringmatchlen\w*"]),
    DiffCase("diff/redis-new-neighbour", busy_redis, new_neighbour,
             says=["cpu_contention, due to sha256sum"]),
    DiffCase("diff/redis-new-quota", busy_redis, new_quota,
             says=[r"throttled, by a CPU quota of 20\.0 ms in 100 ms", r"hybridtrace-\w+"]),
    DiffCase("diff/redis-unchanged", searching_redis),
    DiffCase("diff/nginx-unchanged", nginx),
]


def _record(stage: Stage, folder: Path, target: Target, request: Callable[[], object],
            options: Sequence[Word]) -> None:
    folder.mkdir()
    tracer = Tracer(folder, "--kernel", *options, "-p", target.pid)
    stage.callback(tracer.kill)
    with punctual():
        end_s = time.monotonic() + LOAD_S
        while time.monotonic() < end_s:
            request()
            time.sleep(PAUSE_S)
    tracer.interrupt()


def compare_once(case: DiffCase, target: Target, request: Callable[[], object], folder: Path,
                 options: Sequence[Word]) -> list[str]:
    """Gives the mistakes, and leaves the recordings and the screen in `folder`."""
    with Stage() as stage:
        _record(stage, folder / "before", target, request, options)
        if case.change:
            case.change(stage, target)
        _record(stage, folder / "after", target, request, options)
    done = hybridtrace("diff", "before/report.json", "after/capture", "--fail-above", 0, cwd=folder)
    (folder / "screen.txt").write_text(done.stdout)
    verdict = " ".join(judge.verdict_of(done.stdout).split())
    outcome = verdict.partition(":")[0]
    check_status(done.returncode, EXIT_REGRESSION if outcome == "Worse" else 0, done.stderr)
    if outcome != ("Worse" if case.change else "Unchanged"):
        return [f"says `{outcome}`"]
    return [f"verdict lacks `{pattern}`" for pattern in case.says
            if not re.search(rf"\b(?:{pattern})\b", verdict)]
