"""Cgroups with a hard limit on memory, under whichever version has that controller."""
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from selftests.lib import cgroup


@dataclass(frozen=True)
class Limited:
    inner: cgroup.Cgroup  # below the cgroup that has the limit
    cgroup: str
    setting: str
    value: int


@contextmanager
def memory_limit(mib: int) -> Iterator[Limited]:
    root = cgroup.Cgroup(cgroup.controller_root("memory"))
    outer = root.path / f"hybridtrace-{os.urandom(4).hex()}"
    setting = "memory.max" if root.is_v2 else "memory.limit_in_bytes"
    with ExitStack() as made:
        for path in outer, outer / "inner":
            if root.is_v2:
                (path.parent / "cgroup.subtree_control").write_text("+memory")
            path.mkdir()
            made.callback(cgroup.Cgroup(path).remove)
        (outer / setting).write_text(str(mib << 20))
        yield Limited(cgroup.Cgroup(outer / "inner"), f"/{outer.name}", setting, mib << 20)


def cgroup_of(pid: int) -> cgroup.Cgroup:
    """In the hierarchy that has the memory controller."""
    rows = [line.split(":", 2) for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines()]
    paths = {controller: path for _, names, path in rows for controller in names.split(",")}
    return cgroup.Cgroup(cgroup.controller_root("memory") / (paths.get("memory") or paths[""])[1:])
