"""Short `perf script` texts in stalls/, each of which shows one kind of wait."""
import json
import subprocess
import unittest
from pathlib import Path

from selftests.lib.paths import HYBRIDTRACE
from selftests.lib.tracing import Json

MS = 1_000_000


def report_of(name: str, pid: int = 7) -> Json:
    done = subprocess.run([HYBRIDTRACE, "report", Path(__file__).parent / "stalls" / f"{name}.txt",
                           "-p", str(pid), "--json", "-"], capture_output=True, check=True)
    report: Json = json.loads(done.stdout)
    return report


class StallCases(unittest.TestCase):
    def only_stall(self, name: str, length_ms: int) -> Json:
        report = report_of(name)
        [stall] = report["stalls"]
        self.assertEqual(stall["duration_ns"] // MS, length_ms)
        self.assertEqual(sum(part["share_ns"] for part in stall["parts"]), stall["duration_ns"])
        self.assertEqual([report["verdict"][key] for key in ("kind", "tid", "duration_ns")],
                         ["stall", 7, stall["duration_ns"]])
        found: Json = stall
        return found

    def test_a_preempted_holder_splits_the_wait_whichever_part_is_larger(self) -> None:
        for hog_ms, cause in (49, "lock_wait"), (51, "waker_delayed"):
            stall = self.only_stall(f"lock-holder-preempted-{hog_ms}ms", 100)
            self.assertEqual(stall["cause"], cause)
            self.assertEqual({part["cause"]: part["share_ns"] for part in stall["parts"][:2]},
                             {"waker_delayed": hog_ms * MS, "lock_wait": (100 - hog_ms) * MS})
            self.assertEqual({each["thread"]: each["share_ns"] for each in stall["culprits"]},
                             {"hog": hog_ms * MS, "holder": (100 - hog_ms) * MS})

    def test_a_timer_ends_a_nanosleep(self) -> None:
        self.assertEqual(report_of("timer-wakeup")["stalls"], [])

    def test_a_wait_for_rcu_is_no_wait_for_the_disk(self) -> None:
        stall = self.only_stall("close-waits-for-rcu", 20)
        self.assertEqual((stall["cause"], stall["advice"]), ("unknown", None))
        self.assertEqual([culprit["thread"] for culprit in stall["culprits"]], ["rcu_preempt"])

    def test_a_stop(self) -> None:
        self.assertEqual(self.only_stall("stopped", 500)["cause"], "stopped")

    def test_a_sleep_whose_wakeup_is_missing_is_a_sleep(self) -> None:
        report = report_of("missed-wakeup", 10)
        self.assertEqual((report["stalls"], report["verdict"]["kind"]), ([], "none"))
        self.assertEqual(report["threads"][0]["blocked_ns"], 1000 * MS)
