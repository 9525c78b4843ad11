"""Services of several processes, traced by their first process, their cgroup, or with --all."""
import os
import subprocess
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from selftests.accuracy import targets
from selftests.accuracy.judge import Truth
from selftests.accuracy.plants import Plant, Planted
from selftests.accuracy.stage import ON_CLIENT_CPU, Stage, need
from selftests.accuracy.targets import Target
from selftests.lib import cgroup
from selftests.lib.tracing import TIMEOUT_S, Word, words

Start = Callable[[Stage], Target]


def family_of(pid: int) -> list[int]:
    """A process of one thread, and its children."""
    return [pid, *map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]


def nginx(stage: Stage) -> Target:
    """The master and two workers. Requests go to one of them, which is the target's pid."""
    worker = targets.nginx_worker(stage, workers=2)
    request = worker.connect()
    served_by = request()
    assert isinstance(served_by, bytes)
    return replace(worker, pid=int(served_by), connect=lambda: request,
                   traced=("-p", int((worker.folder / "pid").read_text())))


def postgres_under_a_quota(stage: Stage) -> Target:
    group = stage.enter_context(cgroup.quota(20_000))
    server = targets.postmaster(stage)
    for pid in family_of(server.pid):
        (group.path / "cgroup.procs").write_text(str(pid))
    return server


def by_cgroup(start: Start) -> Start:
    """Moves the service into a cgroup below the one that is traced."""
    def started(stage: Stage) -> Target:
        outer = cgroup.one_root_of_each_kind()[0] / f"hybridtrace-{os.urandom(4).hex()}"
        for path in outer, outer / "inner":
            path.mkdir()
            stage.callback(cgroup.Cgroup(path).remove)
        target = start(stage)
        for pid in family_of(int(str(target.traced[1])) if target.traced else target.pid):
            (outer / "inner/cgroup.procs").write_text(str(pid))
        return replace(target, traced=("--cgroup", outer))
    return started


def among_all(start: Start) -> Start:
    return lambda stage: replace(start(stage), traced=("--all",))


def pgbench(*options: Word) -> Plant:
    """A second of queries. The truth is the longest time between answers, less the shortest."""
    def plant(_: Stage, target: Target) -> Planted:
        script = target.folder / "query.sql"
        script.write_text("select count(*) from generate_series(1, 3000);")

        def strike() -> Truth:
            subprocess.run(
                words(*ON_CLIENT_CPU, need("pgbench"), "-h", target.folder, "-U", "postgres", "-n",
                      "-f", script, "-T", 1, "--log",
                      f"--log-prefix={target.folder}/answers", *options, "postgres"),
                stdout=subprocess.DEVNULL, check=True, timeout=TIMEOUT_S)
            [log] = target.folder.glob("answers.*")
            rows = [line.split() for line in log.read_text().splitlines()]
            log.unlink()
            times_ms = sorted(int(row[4]) * 1e3 + int(row[5]) / 1e3 for row in rows)
            gaps_ms = [later - earlier for earlier, later in zip(times_ms, times_ms[1:])]
            return Truth(max(gaps_ms) - min(gaps_ms), victim_tid=None)
        return Planted(strike)
    return plant
