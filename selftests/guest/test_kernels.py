"""A few live tests on each of Debian 12's kernels. `make test-matrix` runs them all."""
import shlex
import unittest

from selftests.guest.live import live_command, run_script
from selftests.lib.paths import HYBRIDTRACE
from selftests.lib.tracing import scenario
from selftests.live.test_privileges import holding

SUBSET = ("Identity.test_launch_follows_children", "Causes.test_rt_preemption",
          "Throttling.test_a_quota_that_others_spent", "Triggers.test_a_syscall_that_never_returns",
          "Calls.test_every_kind_of_address_and_call")
# Debian's default, under which its kernels refuse perf events even to CAP_PERFMON.
WITHOUT_PERF_EVENTS = f"""
echo 3 >/proc/sys/kernel/perf_event_paranoid && cd /tmp
{shlex.join([*holding(), str(HYBRIDTRACE), "--kernel", "--", *scenario("syscalls", "loop", 1000)])}
"""


class Kernels(unittest.TestCase):
    def run_subset(self, series: str, cgroup_version: int, then: str = "") -> str:
        script = live_command("|".join(SUBSET)) + then
        outcome = run_script(series, cgroup_version, script, timeout_s=600)
        self.assertIn(f"{len(SUBSET)} passed, 0 failed, 0 skipped", outcome.output, outcome.output)
        self.assertEqual(outcome.status, 0, outcome.output)
        return outcome.output

    def test_5_10_accepts_every_program(self) -> None:
        """Its verifier is the strictest. A launched command fires none of these triggers."""
        variants = ("", "--syscalls waits",
                    "--trigger stall:9s --trigger request:9s --trigger crash")
        script = "ulimit -l unlimited && cd /tmp\n" + "".join(
            f"{HYBRIDTRACE} --kernel {options} -- true\n" for options in variants)
        outcome = run_script("5.10", 1, script, timeout_s=600)
        self.assertEqual(outcome.output.count("hybridtrace: recording"), len(variants),
                         outcome.output)

    def test_6_1_with_cgroup_v1(self) -> None:
        output = self.run_subset("6.1", 1, then=WITHOUT_PERF_EVENTS)
        self.assertRegex(output, r"no stacks or calls: .*kernel.perf_event_paranoid=2")
        self.assertRegex(output, r"\n  syscalls 1000 \(\d+\) .* 1,0\d\d\n")

    def test_6_12_with_cgroup_v2(self) -> None:
        self.run_subset("6.12", 2)
