"""Targets and plants for waits that the kernel causes: a memory limit, and mmap_lock."""
import json
import subprocess
import sys
import time

from selftests.accuracy import plants, targets
from selftests.accuracy.judge import Truth
from selftests.accuracy.stage import Stage
from selftests.lib.memory_limit import cgroup_of, memory_limit
from selftests.lib.paths import workload
from selftests.lib.tracing import words

LIMIT_MIB = 96
VALUE_MIB = 64
DIRTY_MIB = 72
# Scattered pages, which are slow to write back, and so to reclaim.
UPDATE_FILE = f"""import os, sys
fd = os.open(sys.argv[1], os.O_WRONLY)
os.fsync(fd)
os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
for page in range({DIRTY_MIB << 8}): os.pwrite(fd, bytes(4096), page << 13)"""


def limited_redis(stage: Stage) -> targets.Target:
    limited = stage.enter_context(memory_limit(LIMIT_MIB))
    return targets.redis(stage, prefix=limited.inner.prefix())


def full_cgroup(stage: Stage, target: targets.Target) -> plants.Planted:
    """The cgroup's memory is full of another process's dirty pages when redis needs some."""
    command = plants.slow_command("SETRANGE", "huge", VALUE_MIB << 20, "x",
                                  before=[("DEL", "huge"), ("MEMORY", "PURGE")])(stage, target)
    (target.folder / "index").write_bytes(bytes(2 * DIRTY_MIB << 20))

    def prepare() -> None:
        command.prepare()
        subprocess.run(words(*cgroup_of(target.pid).prefix(), sys.executable, "-c", UPDATE_FILE,
                             target.folder / "index"), check=True)
    return plants.Planted(command.strike, prepare)


def address_space(stage: Stage) -> targets.Target:
    program = stage.start(workload("kernel_waits"), "mmap-lock")
    program.ask("")
    return targets.Target(program.pid, stage.new_folder(), lambda: lambda: program.ask(""))


def long_populate(_: Stage, target: targets.Target) -> plants.Planted:
    request = target.connect()

    def strike() -> Truth:
        time.sleep(plants.CALM_S)
        truth = json.loads(str(request()))
        return Truth(truth["wait_ns"] / 1e6, truth["waiter_tid"], truth["holder_tid"])
    return plants.Planted(strike)
