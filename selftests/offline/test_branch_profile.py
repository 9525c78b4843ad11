"""The profile of branches that come without switches or samples."""
import tempfile
import unittest
from pathlib import Path

from selftests.lib.perf_tool import convert

# `parse` runs for 30 us, sleeps in a syscall for 1 ms, and runs for 10 more; `main` has 20 us.
BRANCHES = """\
7/7 1.000000000: tr strt         0 [unknown] ([unknown]) => 1000 main+0x0 (/app)
7/7 1.000010000: call         1010 main+0x10 (/app) => 2000 parse+0x0 (/app)
7/7 1.000040000: tr end  syscall 2010 parse+0x10 (/app) => 0 [unknown] ([unknown])
7/7 1.001040000: tr strt         0 [unknown] ([unknown]) => 2012 parse+0x12 (/app)
7/7 1.001050000: return       2020 parse+0x20 (/app) => 1015 main+0x15 (/app)
7/7 1.001060000: jcc          1020 main+0x20 (/app) => 1030 main+0x30 (/app)
"""
# A few of the steps at which calls are looked at.
TOLERANCE_NS = 300


class BranchProfile(unittest.TestCase):
    def test_it_has_the_time_in_user_mode(self) -> None:
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        convert(BRANCHES.encode(), folder / "trace.fxt", "--folded", folder / "folded")
        lines = [line.rsplit(" ", 1) for line in (folder / "folded").read_text().splitlines()]
        times_ns = {stack: int(time_ns) for stack, time_ns in lines}
        self.assertEqual(set(times_ns), {"cpu; (7);main", "cpu; (7);main;parse"})
        self.assertAlmostEqual(times_ns["cpu; (7);main"], 20_000, delta=TOLERANCE_NS)
        self.assertAlmostEqual(times_ns["cpu; (7);main;parse"], 40_000, delta=TOLERANCE_NS)
