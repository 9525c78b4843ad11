"""Runs live selftests in a guest, with the binaries that were built here."""
import importlib.util
import py_compile
import shlex
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from selftests.guest.kernels import fetch_kernel
from selftests.guest.machine import DISK_ID, Outcome, run_guest
from selftests.guest.sharing import shared_usr
from selftests.lib import emulation
from selftests.lib.paths import BUILD, HYBRIDTRACE, ROOT

MEMORY_MIB = 2048
SLOWDOWN = 20
# A guest that waits for a host's CPU sees stalls that nothing in it caused.
NICE = -5
# The disk is the host's memory. Unless it is slowed, emulated CPUs take longer over an fsync.
SLOW_DISK = ["-set", f"drive.{DISK_ID}.throttling.bps-write={16 << 20}"]
CGROUPS = {
    1: """umount /sys/fs/cgroup && mount -t tmpfs none /sys/fs/cgroup && mkdir /sys/fs/cgroup/cpu
          mount -t cgroup -o cpu,cpuacct none /sys/fs/cgroup/cpu
          mkdir /sys/fs/cgroup/blkio && mount -t cgroup -o blkio none /sys/fs/cgroup/blkio
          mkdir /sys/fs/cgroup/memory
          if mount -t cgroup -o memory none /sys/fs/cgroup/memory; then
              echo 1 >/sys/fs/cgroup/memory/memory.use_hierarchy  # as systemd has it
          fi""",
    2: "",
}
# Until the results need it, the disk holds /var/tmp. Debian allows users no perf events.
SET_UP = """
mkdir -p /var/tmp /dev/pts /dev/shm && mount -t devpts none /dev/pts
ln -s fd/0 /dev/stdin && ln -s fd/1 /dev/stdout && ln -s fd/2 /dev/stderr
/usr/sbin/mke2fs -q -t ext4 -E nodiscard /dev/nvme0n1 128M && mount -t ext4 /dev/nvme0n1 /var/tmp
trap 'umount /var/tmp' EXIT
[ ! -d /usr/lib/debug ] || mount -t tmpfs none /usr/lib/debug  # slow to read, and optional
ulimit -Hn 524288  # as systemd has it
echo 2 >/proc/sys/kernel/perf_event_paranoid
"""


def _compiled(scratch: Path) -> dict[str, bytes]:
    """Our Python as bytecode, which would take the guest many seconds to make."""
    files = {}
    for source in (ROOT / "selftests").rglob("*.py"):
        py_compile.compile(str(source), str(scratch / "pyc"))
        files[importlib.util.cache_from_source(str(source))] = (scratch / "pyc").read_bytes()
    return files


def run_script(series: str, cgroup_version: int, script: str, *, timeout_s: float,
               console: Path | None = None) -> Outcome:
    """In the checkout, in a guest that has all that live tests need."""
    kernel = fetch_kernel(series)
    programs = [HYBRIDTRACE, BUILD / "workloads", BUILD / "tools", BUILD / "selftests"]
    with tempfile.TemporaryDirectory() as scratch, shared_usr(kernel, MEMORY_MIB) as share:
        lines = [CGROUPS[cgroup_version], share.script, SET_UP, f"cd {shlex.quote(str(ROOT))}",
                 f"export BUILD={shlex.quote(str(BUILD))} LANG=C.UTF-8",
                 f"export HYBRIDTRACE_UNDER_TEST={shlex.quote(str(HYBRIDTRACE))}",
                 f"export {emulation.VARIABLE}={SLOWDOWN}",
                 # busybox's shell would prefer its own commands to those in /usr.
                 shlex.join(["/usr/bin/sh", "-ec", script])]
        return run_guest(kernel, "\n".join(lines), Path(scratch),
                         carry=[*programs, ROOT / "selftests", ROOT / "tests", ROOT / "docs"],
                         files=share.files | _compiled(Path(scratch)), timeout_s=timeout_s,
                         memory_mib=MEMORY_MIB, check=False, console=console,
                         qemu_options=[*share.qemu_options, *SLOW_DISK],
                         kernel_options="mitigations=off", nice=NICE)


def live_command(only: str, skips: Mapping[str, str] | None = None) -> str:
    """Runs the live tests that `only` matches. `skips` maps patterns to why those cannot run."""
    return shlex.join([sys.executable, "-m", "selftests.run", "live", "--only", only,
                       *(word for skip in (skips or {}).items() for word in ("--skip", *skip))])
