"""Builds the stand-in intel_pt PMU and boots guests that have it."""
import hashlib
import shutil
from collections.abc import Iterable
from pathlib import Path

from selftests.guest.kernels import GuestError, Kernel, run_tool
from selftests.guest.machine import Outcome, run_guest
from selftests.lib.paths import BUILD, ROOT
from selftests.lib.ptgen import ptgen

SOURCES = [*sorted((ROOT / "selftests/guest/pmu").iterdir()),
           *(ROOT / "tests/tools/ptgen" / name
             for name in ("branch.h", "trace_unit.h", "trace_unit.c"))]


def build_module(kernel: Kernel) -> Path:
    """pt_standin.ko, in a directory that also holds its sources and Kbuild's commands."""
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in SOURCES)).hexdigest()
    directory = BUILD / "guest" / f"{kernel.release}-{digest[:12]}"
    module = directory / "pt_standin.ko"
    if not module.exists():
        directory.mkdir(parents=True, exist_ok=True)
        for source in SOURCES:
            shutil.copy(source, directory)
        # An enclosing make would pass on its own variables. BTF would need pahole and vmlinux.
        run_tool("env", "-u", "MAKEFLAGS", "make", "-j2", "-C", kernel.headers, f"M={directory}",
                 "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules")
    return module


def run_pt_guest(kernel: Kernel, step_log: Path, script: str, results: Path, *,
                 carry: Iterable[Path | str] = (), timeout_s: float = 120,
                 cpus: int = 2) -> Outcome:
    """run_guest with the PMU loaded, replaying the marked parts of `step_log`.

    The script may call `load_pmu [PARAMETER=VALUE...]` to reload it with other capabilities.
    Raises GuestError if a thread strays from the log, or the kernel warns.
    """
    prelude = """
        load_pmu() {
            [ ! -d /sys/module/pt_standin ] || rmmod pt_standin
            insmod /pt_standin.ko script=/pt_standin.script "$@"
        }
        load_pmu
    """
    files = {"/pt_standin.ko": build_module(kernel).read_bytes(),
             "/pt_standin.script": ptgen("script", step_log)}
    outcome = run_guest(kernel, prelude + script, results, carry=carry, files=files,
                        timeout_s=timeout_s, qemu_options=["-smp", str(cpus)])
    _, _, since_load = outcome.kernel_log.partition("pt_standin: ")
    if any(sign in since_load for sign in ("script", "WARNING:", "BUG:")):
        raise GuestError(f"The guest's kernel complained:\n{since_load}")
    return outcome
