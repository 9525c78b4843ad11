"""Cgroups with CPU quotas, under whichever version has the cpu controller."""
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PERIOD_US = 100_000


def controller_root(controller: str) -> Path:
    for line in Path("/proc/self/mounts").read_text().splitlines():
        _, place, kind, options, *_ = line.split()
        if kind == "cgroup" and controller in options.split(","):
            return Path(place)
        if (kind == "cgroup2"
                and controller in Path(place, "cgroup.controllers").read_text().split()):
            return Path(place)
    raise AssertionError(f"no cgroup hierarchy with the {controller} controller is mounted")


def one_root_of_each_kind() -> list[Path]:
    """Where mounted: v2, v1 with the cpu controller, and systemd's v1, which has none."""
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    kinds = ("cgroup2", "rw"), ("cgroup", "cpu"), ("cgroup", "name=systemd")
    found = ([Path(place) for _, place, kind, options, *_ in mounts
              if kind == wanted and option in options.split(",")] for wanted, option in kinds)
    return [places[0] for places in found if places]


def cpu_root() -> Path:
    return controller_root("cpu")


class Cgroup:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_v2 = (path / "cgroup.controllers").exists()

    @contextmanager
    def child(self, name: str, quota_us: int | None = None) -> Iterator["Cgroup"]:
        """Removed afterwards, once its processes have ended."""
        if self.is_v2:
            (self.path / "cgroup.subtree_control").write_text("+cpu")
        (self.path / name).mkdir()
        child = Cgroup(self.path / name)
        try:
            # So that a busy machine does not keep it from spending its quota.
            (child.path / ("cpu.weight" if self.is_v2 else "cpu.shares")).write_text("10000")
            if quota_us and self.is_v2:
                (child.path / "cpu.max").write_text(f"{quota_us} {PERIOD_US}")
            elif quota_us:
                (child.path / "cpu.cfs_period_us").write_text(str(PERIOD_US))
                (child.path / "cpu.cfs_quota_us").write_text(str(quota_us))
            yield child
        finally:
            child.remove()

    def remove(self) -> None:
        for _ in range(200):
            try:
                return self.path.rmdir()
            except OSError:
                time.sleep(0.05)
        self.path.rmdir()

    def take(self, pid: int) -> None:
        (self.path / "cgroup.procs").write_text(str(pid))

    def prefix(self) -> list[str]:
        """Runs the command that follows it in this cgroup."""
        return ["sh", "-c", f'echo $$ > {self.path}/cgroup.procs && exec "$@"', "sh"]

    def throttled_ns(self) -> int:
        stat = dict(line.split() for line in (self.path / "cpu.stat").read_text().splitlines())
        return int(stat["throttled_usec"]) * 1000 if self.is_v2 else int(stat["throttled_time"])


@contextmanager
def quota(quota_us: int | None) -> Iterator[Cgroup]:
    """A new top-level cgroup that may run for so long in each period; None for no limit."""
    with Cgroup(cpu_root()).child(f"hybridtrace-{os.urandom(4).hex()}", quota_us) as group:
        yield group
