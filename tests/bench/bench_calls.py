"""CPU time from branches to FXT bytes, on generated PT of python3. Decoding is left out."""
import json
import subprocess
import sys
from pathlib import Path

from selftests.lib.paths import tool
from selftests.lib.ptgen import ptgen
from selftests.offline.test_pt_calls import PYTHON, SYS_GETPPID
from tests.bench.figures import Figures

MOST_NS = 15


def run(figures: Figures, folder: Path) -> None:
    log, path = folder / "calls.steps", folder / "calls.data"
    ptgen("record", "--from-syscall", str(SYS_GETPPID), "--max-steps", "400000", log,
          sys.executable, "-Sc", PYTHON)
    for what, options in ("MTC", ["--mtc", "3"]), ("MTC and CYC", ["--mtc", "0", "--cyc", "1"]):
        path.write_bytes(ptgen("perf-data", *options, "--size", str(16 << 20), log))
        runs = [json.loads(subprocess.check_output([tool("call_times"), path])) for _ in range(5)]
        figures.show(f"{what}: a call, return or jump to another function",
                     min(run["cpu_s"] * 1e9 / run["branches"] for run in runs), "ns",
                     at_most=MOST_NS)
