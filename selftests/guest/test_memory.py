"""What needs cgroup v2's memory controller, or would disturb the whole machine."""
import json
import shlex
import unittest

from selftests.guest.live import run_script
from selftests.lib.paths import HYBRIDTRACE, workload
from selftests.lib.tracing import Json

MIB = 8
WAITS = workload("kernel_waits")
# Each part is a process of its own, in a cgroup of its own.
PARTS = f"""
cd /sys/fs/cgroup && echo +memory >cgroup.subtree_control && mkdir soft hard
echo {MIB}M >soft/memory.high && echo {2 * MIB}M >soft/memory.max && echo {MIB}M >hard/memory.max
sh -c 'echo $$ >soft/cgroup.procs && exec {WAITS} outgrow {MIB}'
sh -c 'echo $$ >hard/cgroup.procs && exec {WAITS} refault {MIB}'
sh -c 'echo 1 >/proc/sys/vm/compact_memory'
{WAITS} mmap-lock 1
{WAITS} flush-work 1
"""
MARK = "== report"
SCRIPT = f"""cd /tmp
{HYBRIDTRACE} --kernel --top 10000 --json report.json -- sh -ec {shlex.quote(PARTS)} >/dev/null
echo {MARK} && cat report.json"""


def stalls_in_guest(series: str) -> list[Json]:
    outcome = run_script(series, 2, f"ulimit -l unlimited\n{SCRIPT}", timeout_s=600)
    assert outcome.status == 0, outcome.output
    stalls: list[Json] = json.JSONDecoder().raw_decode(
        outcome.output.partition(MARK)[2].lstrip())[0]["stalls"]
    return stalls


class Memory(unittest.TestCase):
    def test_limits_compaction_locks_and_work_on_6_12(self) -> None:
        stalls = stalls_in_guest("6.12")
        limits = [s["limit"] for s in stalls if s["limit"] and s["limit"]["kind"] == "memory"]
        self.assertEqual({(each["cgroup"], each["setting"], each["value"]) for each in limits},
                         {("/soft", "memory.high", MIB << 20), ("/hard", "memory.max", MIB << 20)})
        self.assertEqual({each["cgroup"] for each in limits if each["effect"] == "throttled"},
                         {"/soft"})
        self.assertTrue([s for s in stalls if s["thread"] == "sh" and s["compaction_ns"]])
        self.assertIn(("mmap_lock", "holder"), [(s["kernel_lock"], culprit["thread"])
                                                for s in stalls for culprit in s["culprits"]])
        self.assertIn("refresh_vm_stats",
                      [task["work"] for s in stalls for task in s["chain"] + s["culprits"]])
