"""Runs a shell script as root in a QEMU guest and brings its files back."""
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from selftests.guest.initramfs import Initramfs
from selftests.guest.kernels import GuestError, Kernel, run_tool

# perf drives PT only on an Intel CPU, and reads CPUID leaf 0x15 without checking that it exists.
# Without erms and fsrm, the guest stops copying memory a byte at a time.
# QEMU 7.2's cmpxchg16b (cx16) can leave junk in the flags, which corrupts the kernel's allocator.
CPU = "max,-erms,-fsrm,-cx16,vendor=GenuineIntel,family=6,model=85,stepping=4,level=0x15"
# With a thread per vCPU, QEMU 7.2 crashes a guest kernel that patches its own text.
ACCELERATOR = "tcg,thread=single"
KERNEL_OPTIONS = "console=ttyS0 quiet panic=-1 oops=panic tsc=reliable cryptomgr.notests"
KERNEL_OPTIONS += " no_timer_check"  # the check fails while the host is busy
DISK_BYTES = 1 << 30
DISK_ID = "out"
DRIVERS = ("nvme", "crc32c_generic", "ext4")  # only the cloud kernels have them built in

# The results leave as a tar archive on an NVMe disk.
INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/usr/sbin:/usr/bin:/bin HOME=/root
mount -t devtmpfs dev /dev
exec </dev/null >/dev/console 2>&1
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t tracefs trace /sys/kernel/tracing
mount -t cgroup2 cgroup /sys/fs/cgroup
ln -s /proc/self/fd /dev/fd
chmod 1777 /tmp
ip link set lo up
for module in /drivers/*; do [ ! -f $module ] || insmod $module; done
cd /out
touch .output
tail -f .output &
sh -e /script >>.output 2>&1
echo $? >.status
dmesg >.dmesg
until [ -b /dev/nvme0n1 ]; do sleep 0.1; done
tar cf /dev/nvme0n1 . && sync /dev/nvme0n1
reboot -f
"""


@dataclass(frozen=True)
class Outcome:
    status: int  # of the script
    output: str  # its stdout and stderr
    kernel_log: str


def _write_initramfs(archive: Path, script: str, carry: Iterable[Path | str],
                     files: Mapping[str, bytes]) -> None:
    busybox = shutil.which("busybox")
    if not busybox:
        raise GuestError("busybox is missing. Run `selftests/install-packages guest`.")
    initramfs = Initramfs()
    for directory in ("/dev", "/proc", "/sys", "/tmp", "/root", "/out"):
        initramfs.add_directory(directory)
    for path in carry:
        initramfs.add_host_path(Path(path))
    own_files = {"/bin/busybox": Path(busybox).read_bytes(), "/init": INIT.encode(),
                 "/script": script.encode(),
                 "/etc/passwd": b"root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n",
                 "/etc/group": b"root:x:0:\nnogroup:x:65534:\n"}
    for name, content in {**own_files, **files}.items():
        initramfs.add_bytes(name, content)
    initramfs.write(archive)


def run_guest(kernel: Kernel, script: str, results: Path, *, carry: Iterable[Path | str] = (),
              files: Mapping[str, bytes] | None = None, timeout_s: float = 120,
              memory_mib: int = 1024, check: bool = True, qemu_options: Sequence[str] = (),
              kernel_options: str = "", nice: int = 0,
              console: Path | None = None) -> Outcome:
    """Boots two vCPUs with no network and runs `script` under `sh -e` in /out.

    `carry` lists host files and directories, which keep their paths and bring their libraries.
    `files` maps guest paths to contents. What the script leaves in /out is copied to `results`.
    Its output can be followed in the file `console`.
    Raises GuestError on a timeout, a kernel crash or, with `check`, a failing script.
    """
    with tempfile.TemporaryDirectory(prefix="guest-") as scratch:
        initramfs, disk = Path(scratch, "initrd"), Path(scratch, "disk")
        console = console or Path(scratch, "console")
        drivers = {f"/drivers/{order:02}-{path.name}": path.read_bytes()
                   for order, path in enumerate(kernel.modules(*DRIVERS))}
        _write_initramfs(initramfs, script, carry, {**drivers, **(files or {})})
        with disk.open("wb") as file:
            file.truncate(DISK_BYTES)
        console.touch()
        command = ["nice", f"-n{nice}",
                   "qemu-system-x86_64", "-accel", ACCELERATOR, "-cpu", CPU, "-smp", "2",
                   "-m", str(memory_mib), "-nodefaults", "-display", "none", "-no-reboot",
                   "-serial", f"file:{console}", "-kernel", str(kernel.image),
                   "-initrd", str(initramfs),
                   "-append", f"{KERNEL_OPTIONS} {kernel.options} {kernel_options}",
                   "-drive", f"file={disk},format=raw,if=none,id={DISK_ID},cache=unsafe",
                   "-device", f"nvme,serial=out,drive={DISK_ID}", *qemu_options]
        try:
            qemu = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True,
                                  text=True, timeout=timeout_s)
        except subprocess.TimeoutExpired:
            raise GuestError(f"The guest was still running after {timeout_s} s. Its console:\n"
                             + console.read_text(errors="replace")) from None
        results.mkdir(parents=True, exist_ok=True)
        (results / ".status").unlink(missing_ok=True)
        run_tool("tar", "--extract", "--no-same-owner", "--file", disk, "--directory", results)
        if not (results / ".status").exists():
            raise GuestError(f"The guest stopped before its script ended.\n{qemu.stderr}"
                             + console.read_text(errors="replace"))
    status, output, kernel_log = ((results / name).read_text(errors="replace")
                                  for name in (".status", ".output", ".dmesg"))
    if check and int(status) != 0:
        raise GuestError(f"The guest's script ended with status {int(status)}:\n{output}")
    return Outcome(int(status), output, kernel_log)
