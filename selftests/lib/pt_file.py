"""Wraps PT bytes and their sideband in a perf.data, in pipe mode."""
import struct
from dataclasses import dataclass
from pathlib import Path

PMU_TYPE = 8
MMAP, COMM, AUX, SWITCH_CPU_WIDE, TEXT_POKE = 1, 3, 11, 15, 20
ATTR, AUXTRACE_INFO, AUXTRACE, FEATURE = 64, 70, 71, 80
FEATURE_HOSTNAME, FEATURE_OSRELEASE, FEATURE_CPUID = 3, 4, 9
MISC_USER, MISC_SWITCH_OUT = 2, 1 << 13
NO_CPU = 0xffffffff
TID_TIME_CPU_IDENTIFIER = 0x10086
CONFIG_CYC, CONFIG_MTC, CONFIG_TSC, CONFIG_NORETCOMP = 1 << 1, 1 << 9, 1 << 10, 1 << 11
CONFIG_BRANCHES = 1 | 1 << 13
MTC_PERIOD_SHIFT = 14
PSB = b"\x02\x82" * 8


@dataclass
class Machine:
    """By default, a TSC tick is a nanosecond."""
    config: int = CONFIG_BRANCHES | CONFIG_TSC
    cpu: str = "GenuineIntel,6,85,4"
    time_shift: int = 0
    time_mult: int = 1
    time_zero: int = 0
    tsc_per_crystal: tuple[int, int] = (0, 0)
    nominal_ratio: int = 26


def padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 8)


def text(value: str | Path) -> bytes:
    return padded(str(value).encode() + b"\0")


class PtFile:
    def __init__(self, machine: Machine, *, per_cpu: bool, snapshot: bool = False,
                 kernel: bool = False) -> None:
        self.data = bytearray(b"PERFILE2" + struct.pack("<Q", 16))
        exclude_kernel, sample_id_all = 1 << 5, 1 << 18
        self.add(ATTR, struct.pack("<IIQQQQQ16xQ", PMU_TYPE, 64, machine.config, 1,
                                   TID_TIME_CPU_IDENTIFIER, 0,
                                   sample_id_all | (0 if kernel else exclude_kernel), 1))
        self.describe(FEATURE_CPUID, machine.cpu)
        self.add(AUXTRACE_INFO, struct.pack(
            "<18Q", 1, PMU_TYPE, machine.time_shift, machine.time_mult, machine.time_zero, True,
            CONFIG_TSC, CONFIG_NORETCOMP, per_cpu, snapshot, per_cpu, CONFIG_MTC,
            15 << MTC_PERIOD_SHIFT, *machine.tsc_per_crystal, CONFIG_CYC, machine.nominal_ratio, 0))

    def add(self, kind: int, body: bytes, misc: int = 0) -> None:
        self.data += struct.pack("<IHH", kind, misc, 8 + len(body)) + body

    def describe(self, feature: int, value: str) -> None:
        self.add(FEATURE, struct.pack("<QI", feature, len(text(value))) + text(value))

    def sideband(self, kind: int, body: bytes, *, pid: int = 0, tid: int = 0, time_ns: int = 0,
                 cpu: int = 0, misc: int = 0) -> None:
        self.add(kind, padded(body) + struct.pack("<IIQQQ", pid, tid, time_ns, cpu, 1), misc)

    def name(self, pid: int, tid: int, name: str) -> None:
        self.sideband(COMM, struct.pack("<II", pid, tid) + text(name), pid=pid, tid=tid)

    def map(self, pid: int, start: int, end: int, offset: int, path: str | Path) -> None:
        self.sideband(MMAP, struct.pack("<IIQQQ", pid, pid, start, end - start, offset)
                      + text(path), pid=pid, tid=pid, misc=MISC_USER)

    def switch(self, time_ns: int, cpu: int, task: tuple[int, int], to: tuple[int, int]) -> None:
        """A task is its pid and tid."""
        for own, other, misc in (task, to, MISC_SWITCH_OUT), (to, task, 0):
            self.sideband(SWITCH_CPU_WIDE, struct.pack("<II", *other), pid=own[0], tid=own[1],
                          time_ns=time_ns, cpu=cpu, misc=misc)

    def trace(self, data: bytes, end_tsc: int, *, offset: int = 0, cpu: int = NO_CPU,
              tid: int = NO_CPU) -> None:
        self.add(AUXTRACE, struct.pack("<QQQIIII", len(padded(data)), offset, end_tsc, 0, tid, cpu,
                                       0))
        self.data += padded(data)

    def save(self, path: Path) -> Path:
        path.write_bytes(self.data)
        return path
