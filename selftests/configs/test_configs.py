"""What only a kernel that is built or booted in a certain way can show."""
import json
import re
import tempfile
import unittest
from pathlib import Path

from selftests.guest.kernels import fetch_kernel
from selftests.guest.machine import Outcome, run_guest
from selftests.lib import fxt
from selftests.lib.paths import HYBRIDTRACE, workload
from selftests.lib.tracing import Facts, Json, Traced
from selftests.live.test_thread_states import Model

PREEMPTED, PROBED, SYSCALLS = workload("preempted"), workload("probed"), workload("syscalls")
TRACER = f"{HYBRIDTRACE} -o trace.fxt --json report.json"
CPU_1_IS_ONLINE = "/sys/devices/system/cpu/cpu1/online"


class Configs(unittest.TestCase):
    def setUp(self) -> None:
        self.results = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def boot(self, series: str, script: str, kernel_options: str = "") -> Outcome:
        outcome = run_guest(fetch_kernel(series), script, self.results, timeout_s=600,
                            carry=[HYBRIDTRACE, PREEMPTED, PROBED, SYSCALLS],
                            kernel_options=kernel_options)
        self.assertEqual(re.findall(r"\] (?:BUG|WARNING): .*", outcome.kernel_log), [])
        return outcome

    def report(self) -> Json:
        loaded: Json = json.loads((self.results / "report.json").read_text())
        return loaded

    def test_preempt_full_skips_syscalls_and_hides_no_state(self) -> None:
        rounds = 200
        output = self.boot("newest", f"{TRACER} --capture capture --kernel --no-children -- "
                                     f"{PREEMPTED} among-syscalls {rounds}").output
        traced = Traced(self.results, 0, output, "")
        self.assertEqual({gap.name for gap in traced.slices("gap")}, {"lost syscalls"})
        model = Model(traced)
        self.assertEqual([part for part in model.all("unknown") if part["is_lost"]], [])
        worst = traced.report["causes"][0]
        self.assertEqual(worst["cause"], "cpu_contention")
        self.assertIn(worst["culprits"][0]["tid"], Facts(output).all("rival_pid"))
        # A call that was preempted amid a loss is drawn as its two ends.
        returns = sum("result" in call.args for call in traced.slices("syscall", "getpgid"))
        self.assertIn(returns, range(rounds // 4, rounds + 1))
        for call in traced.slices("syscall", "clock_nanosleep"):
            self.assertLessEqual(sum(call.start_ns <= sleep["start_ns"] < call.end_ns
                                     for sleep in model.all("sleeping")), 1, "two have become one")

    def test_preempted_probes_stay_with_their_threads(self) -> None:
        output = self.boot("newest", f"{TRACER} --calls none --probe counted -- "
                                     f"{PROBED} threads 5000").output
        timeline = fxt.read(self.results / "trace.fxt")
        self.assertEqual([len(timeline.select("probe", "counted", tid))
                          for tid in Facts(output).all("tid")], [5000] * 3)

    def test_a_sleep_on_a_spinlock_fires_the_stall_trigger(self) -> None:
        self.boot("6.1-rt", f"""mkfifo go
            {PREEMPTED} behind-a-spinlock <go >facts &
            exec 9>go && echo >&9
            until grep -q contending facts; do sleep 0.1; done
            {TRACER} --kernel --no-children -p $! -d 30s --trigger stall:100ms
            kill $!""")
        stall = self.report()["triggers"][0]["stall"]
        self.assertEqual(stall["kernel_stack"][0], "eventfd_write")
        self.assertIn("behind_a_spinlock", stall["stack"])

    def test_a_real_time_kernel_whose_ring_buffer_sleeps_is_refused(self) -> None:
        output = self.boot("5.10-rt", f"""! {TRACER} --kernel -- true
                                          {HYBRIDTRACE} doctor
                                          {TRACER} -- true""").output
        self.assertEqual(len(re.findall(r"could\s+hang\s+this\s+PREEMPT_RT", output)), 2, output)
        self.assertTrue(self.report()["threads"])

    def test_lockdown(self) -> None:
        output = self.boot("6.12", f"""mount -t securityfs none /sys/kernel/security
            echo integrity >/sys/kernel/security/lockdown
            {TRACER} --kernel -- true
            echo confidentiality >/sys/kernel/security/lockdown
            ! {TRACER} --kernel -- true
            umount /sys/kernel/security
            ! {TRACER} --kernel -- true""").output
        self.assertRegex(output, "(?s)hybridtrace: wrote.*lockdown=confidentiality.*in lockdown")

    def test_empty_cpu_slots_cost_little_and_a_late_cpu_is_traced(self) -> None:
        self.boot("6.1", f"""echo 0 >{CPU_1_IS_ONLINE}
            {TRACER} --kernel -- sh -c 'cat /proc/$PPID/maps >maps
                                        echo 1 >{CPU_1_IS_ONLINE}
                                        taskset 2 {SYSCALLS} loop 100; true'
            cat /sys/devices/system/cpu/possible >possible""", "possible_cpus=240")
        self.assertEqual((self.results / "possible").read_text(), "0-239\n")
        spans = re.findall(r"(\w+)-(\w+) .*bpf-map", (self.results / "maps").read_text())
        # One CPU's rings, the message ring, which is mapped twice, and 100 KiB for each slot.
        self.assertLess(sum(int(end, 16) - int(start, 16) for start, end in spans), 60 << 20)
        calls = fxt.read(self.results / "trace.fxt").select("syscall", "getppid")
        self.assertEqual(sum(call.tid == calls[-1].tid for call in calls), 100)
