"""Other people's scheduler recordings, read in windows and in one piece."""
import unittest

from selftests.lib.paths import SHARED
from selftests.offline import test_windows

PERF_DATA = SHARED / "corpus" / "perf-data"


@unittest.skipUnless(PERF_DATA.exists(), f"{PERF_DATA} is missing: set SHARED")
class PerfData(test_windows.Case):
    def test_windows_change_nothing(self) -> None:
        for name in ("sched_switch-6.6.data", "piped.sched_switch-6.6.data"):
            self.assert_same(PERF_DATA / name,
                             [(size, 8000, test_windows.ALL_HISTORY) for size in (1000, 3001)])
