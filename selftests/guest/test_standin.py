"""The stand-in PMU, with perf as an independent recorder and decoder."""
import re
import shutil
import tempfile
import unittest
from pathlib import Path

from selftests.guest.kernels import fetch_kernel, run_tool
from selftests.guest.standin import build_module, run_pt_guest
from selftests.lib.paths import ROOT, workload
from selftests.lib.ptgen import between_marks, function_names, ptgen, read_truth

PROGRAM = workload("pt_threads")
TURNS = 60
SPINS = 10_000_000

# perf takes the crystal's rate from CPUID, which QEMU leaves at zero, so it cannot use MTC.
RECORD = f"""
record() {{
    name=$1
    shift
    perf record -q -B -N --no-bpf-event -o /tmp/data "$@" -- {PROGRAM} {TURNS} {SPINS}
    perf script -i /tmp/data --itrace=ce -F tid,ip,addr,sym >$name
}}
accepts() {{
    if perf stat -e intel_pt/config=$1/u true 2>&1 | grep -q 'not supported'
    then echo "$1 refused"; else echo "$1 accepted"; fi
}}
"""
PT, CYC, MTC, PTW, BRANCH = 1, 1 << 1, 1 << 9, 1 << 12, 1 << 13
MTC_PERIOD, CYC_THRESH, PSB_PERIOD = 1 << 14, 1 << 19, 1 << 24
# Module parameters, then configs with whether the real driver takes them on such a CPU.
VALIDITY = {
    "": {PT | BRANCH | CYC | CYC_THRESH | MTC: True, BRANCH: False, PTW: False, 1 << 2: False,
         MTC | MTC_PERIOD: False, 6 * PSB_PERIOD: False, CYC | 14 * CYC_THRESH: False},
    "psb_cyc=0 mtc=0": {PT | BRANCH: True, PT | CYC: False, PSB_PERIOD: False, PT | MTC: False},
    "mtc_periods=8 psb_periods=2": {MTC: False, MTC | 3 * MTC_PERIOD: True},
}


class Standin(unittest.TestCase):
    def setUp(self) -> None:
        self.directory = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.log = self.directory / "steps"

    def run_script(self, series: str, script: str) -> str:
        ptgen("record", self.log, PROGRAM, str(TURNS), "1")
        return run_pt_guest(fetch_kernel(series), self.log, RECORD + script, self.directory,
                            carry=[shutil.which("perf") or "perf", PROGRAM]).output

    def assert_perf_saw_the_truth(self, name: str) -> None:
        names = function_names(self.log, PROGRAM)
        truth = [[names[b.target] for b in between_marks(thread) if b.kind == "call"]
                 for thread in read_truth(self.log)]
        text = (self.directory / name).read_text()
        self.assertNotIn("error", text)
        seen: dict[int, list[str]] = {}
        for tid, callee in re.findall(r"^ *(\d+) .*=> +[0-9a-f]+ (\w+)$", text, re.M):
            seen.setdefault(int(tid), []).append(callee)
        self.assertEqual([seen[tid] for tid in sorted(seen)], truth)

    def test_perf_decodes_both_threads(self) -> None:
        for series, options in (("6.1", "-e intel_pt/cyc,mtc=0,psb_period=0/u -m,8"),
                                ("6.12", "-e intel_pt/noretcomp,mtc=0/u -Se -m,64")):
            with self.subTest(series):
                preemptions = self.run_script(series, f"""
                    record calls {options}
                    cat /sys/module/pt_standin/parameters/preemptions""")
                self.assert_perf_saw_the_truth("calls")
                self.assertGreater(int(preemptions.split()[-1]), 0)

    def test_configs_are_checked_against_the_capabilities(self) -> None:
        script, expected = [], []
        for parameters, configs in VALIDITY.items():
            script += [f"load_pmu {parameters}", *(f"accepts {config:#x}" for config in configs)]
            expected += [f"{config:#x} {'accepted' if valid else 'refused'}"
                         for config, valid in configs.items()]
        self.assertEqual(self.run_script("6.1", "\n".join(script)).splitlines(), expected)

    def test_clang_tidy_passes(self) -> None:
        kernel = fetch_kernel("6.1")
        directory = build_module(kernel).parent
        # Of Kbuild's flags, those that decide what the headers mean; clang lacks some of the rest.
        command = (directory / ".pmu.o.cmd").read_text().splitlines()[0].replace("'", "")
        flags = re.findall(r"(?<= )(?:-include \S+|-[ID]\S+|-nostdinc|-std=\S+|-O2)", command)
        sources = [source for source in directory.glob("*.c") if ".mod" not in source.suffixes]
        self.assertEqual(len(sources), 6)
        # Callbacks have the kernel's signatures, and its paravirt macros read unset registers.
        exempt = "-misc-unused-parameters,-clang-analyzer-core.uninitialized.Assign"
        run_tool("clang-tidy", "--quiet", f"--config-file={ROOT}/.clang-tidy", f"--checks={exempt}",
                 f"--header-filter=^{directory}", *sources, "--", *" ".join(flags).split(),
                 cwd=kernel.headers)
