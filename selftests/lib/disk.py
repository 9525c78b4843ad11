"""Disks to test on, and limits on their use under whichever cgroup version has the controller."""
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from selftests.lib import cgroup

V1_FILES = {"rbps": "read_bps", "wbps": "write_bps", "riops": "read_iops", "wiops": "write_iops"}


@dataclass(frozen=True)
class Device:
    name: str  # "vda"
    number: str  # "254:0"


def behind(path: Path) -> Device | None:
    """The whole disk that holds a file."""
    number = path.stat().st_dev
    node = Path(f"/sys/dev/block/{os.major(number)}:{os.minor(number)}").resolve()
    if not node.exists():
        return None
    whole = node.parent if (node / "partition").exists() else node
    return Device(whole.name, (whole / "dev").read_text().strip())


@contextmanager
def private(size_mib: int) -> Iterator[Path]:
    """A folder on a loop device in memory, which nobody else uses; without loop devices, /var/tmp.

    The kernel frees the device when the mount goes, as it does with the tests' mount namespace.
    """
    with tempfile.TemporaryDirectory(prefix="hybridtrace-", dir="/var/tmp") as folder:
        if not Path("/dev/loop-control").exists():
            yield Path(folder)
            return
        with tempfile.NamedTemporaryFile(dir="/dev/shm") as image:
            image.truncate(size_mib << 20)
            subprocess.run(["/usr/sbin/mke2fs", "-q", "-t", "ext4", "-b", "4096", "-E",
                            "lazy_itable_init=0", image.name], check=True)
            subprocess.run(["mount", "-o", "loop", image.name, folder], check=True)
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", folder], check=True)


def io_root() -> Path:
    """The root of the hierarchy, whose new children can have I/O limits."""
    if "blkio" in Path("/proc/self/cgroup").read_text():
        return cgroup.controller_root("blkio")
    root = cgroup.controller_root("io")
    (root / "cgroup.subtree_control").write_text("+io")
    return root


@contextmanager
def io_cgroup() -> Iterator[cgroup.Cgroup]:
    path = io_root() / f"hybridtrace-{os.urandom(4).hex()}"
    path.mkdir()
    try:
        yield cgroup.Cgroup(path)
    finally:
        cgroup.Cgroup(path).remove()


def limit(group: Path, device: Device, key: str, value: int) -> str:
    """Sets a limit by its key in io.max, and returns the name that it has in this hierarchy."""
    if (group / "io.max").exists():
        (group / "io.max").write_text(f"{device.number} {key}={value}")
        return f"io.max {key}"
    file = group / f"blkio.throttle.{V1_FILES[key]}_device"
    file.write_text(f"{device.number} {value}")
    return file.name
