"""What the running kernel can do, found without the tracer's help."""
import ctypes
import os
import re
import struct
from pathlib import Path

SYS_PERF_EVENT_OPEN = 298
TYPE_SOFTWARE, SW_DUMMY, FORMAT_LOST, EXCLUDE_KERNEL = 1, 9, 1 << 4, 1 << 5


def _has_read_format(read_format: int) -> bool:
    attr = struct.pack("<IIQ16xQQ16x", TYPE_SOFTWARE, 64, SW_DUMMY, read_format, EXCLUDE_KERNEL)
    fd: int = ctypes.CDLL(None).syscall(SYS_PERF_EVENT_OPEN, attr, 0, -1, -1, ctypes.c_ulong(0))
    if fd >= 0:
        os.close(fd)
    return fd >= 0


VERSION = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
CAN_PROBE = VERSION >= (5, 15)
HAS_UPROBE_MULTI = VERSION >= (6, 6)
COUNTS_THE_LAST_LOSS = _has_read_format(FORMAT_LOST)


def has_tracepoint(name: str) -> bool:
    return f"\0btf_trace_{name}\0".encode() in Path("/sys/kernel/btf/vmlinux").read_bytes()
