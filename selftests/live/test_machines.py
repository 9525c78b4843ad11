"""What differs between machines: the timer and lockdown."""
import re
from contextlib import suppress
from pathlib import Path

from selftests.lib.emulation import IS_EMULATED
from selftests.lib.kernel import CAN_PROBE
from selftests.lib.tracing import EVENTS_ONLY, LiveTest, hybridtrace, noisy, scenario
from selftests.live.test_thread_states import Model

TIMER_DEVICE = Path("/sys/devices/system/clockevents/clockevent0/current_device")
LOCKDOWN = Path("/sys/kernel/security/lockdown")
ROUNDS = 100 if IS_EMULATED else 20


def seeing(file: Path, text: str) -> list[str]:
    """A prefix for a command that finds this text in that file."""
    return ["unshare", "-m", "sh", "-c",
            'mount -t tmpfs none "${0%/*}" && echo "$1" >"$0" && shift && exec "$@"',
            str(file), text]


def tracepoints_of(pid: int) -> set[str]:
    texts = []
    for file in Path(f"/proc/{pid}/fdinfo").iterdir():
        with suppress(FileNotFoundError):
            texts.append(file.read_text())
    return set(re.findall(r"tp_name:\s(\w+)", "".join(texts)))


class Machines(LiveTest):
    @noisy
    def test_a_timer_without_a_tracepoint_makes_no_bystander_the_waker(self) -> None:
        target = self.start(scenario("preempted", "among-syscalls", ROUNDS))
        tracer = self.tracer("-p", target.pid, "--no-children", *EVENTS_ONLY,
                             prefix=seeing(TIMER_DEVICE, "Hyper-V clockevent"))
        self.assertEqual({name for name in tracepoints_of(tracer.process.pid) if "timer" in name},
                         {"hrtimer_expire_entry", "hrtimer_expire_exit"})
        target.finish()
        sleeps = Model(tracer.wait()).all("sleeping", target.pid)
        # We end its wait for the tracer.
        self.assertLessEqual(sum(sleep["woken_by_task"] for sleep in sleeps), 1)
        # Under PREEMPT_RT, that is the softirq that the timer raises.
        self.assertGreater(sum(sleep["woken_by_interrupt"] for sleep in sleeps), ROUNDS // 2)

    def test_lockdown_is_named_only_where_it_hides_the_kernels_memory(self) -> None:
        for options in [EVENTS_ONLY, ("--probe", "getppid")] if CAN_PROBE else [EVENTS_ONLY]:
            with self.subTest(options):
                done = hybridtrace(*options, "--", *scenario("syscalls", "loop", 1),
                                   cwd=self.new_folder(),
                                   prefix=seeing(LOCKDOWN, "none integrity [confidentiality]"))
                self.assertRegex(done.stderr, f"{options[0]} must read .* lockdown=integrity")
        done = hybridtrace(*EVENTS_ONLY, "--", "true", cwd=self.new_folder(),
                           prefix=seeing(LOCKDOWN, "none [integrity] confidentiality"))
        self.assertEqual(done.returncode, 0, done.stderr)
