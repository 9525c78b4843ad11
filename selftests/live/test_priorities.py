"""The recorder gives way to its target, and loses nothing by that."""
import ctypes
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from selftests.lib.emulation import SLOWDOWN
from selftests.lib.tracing import EVENTS_ONLY, TIMEOUT_S, LiveTest, noisy, scenario

PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207
SURVIVOR = scenario("faults", "survivor")
FLOOD_CALLS = 5000


@contextmanager
def starved(tid: int) -> Iterator[None]:
    """Keeps one thread of a child from running, and lets its other threads go on."""
    def ptrace(request: int) -> None:
        assert ctypes.CDLL(None).ptrace(request, tid, None, None) == 0
    ptrace(PTRACE_SEIZE)
    ptrace(PTRACE_INTERRUPT)
    os.waitpid(tid, 0)
    try:
        yield
    finally:
        ptrace(PTRACE_DETACH)


def placement(tid: int) -> tuple[int, int, set[int]]:
    return (os.sched_getscheduler(tid), os.getpriority(os.PRIO_PROCESS, tid),
            os.sched_getaffinity(tid))


def thread_named(pid: int, name: str) -> int:
    [tid] = (int(task.name) for task in Path(f"/proc/{pid}/task").iterdir()
             if (task / "comm").read_text().strip() == name)
    return tid


class Priorities(LiveTest):
    def await_placement(self, tid: int, wanted: tuple[int, int, set[int]]) -> None:
        deadline_s = time.monotonic() + TIMEOUT_S
        while (found := placement(tid)) != wanted:
            self.assertLess(time.monotonic(), deadline_s, found)
            time.sleep(0.005)

    def test_the_worker_keeps_out_of_the_way_until_it_is_starved(self) -> None:
        own = _, nice, cpus = placement(0)
        target = self.start(["taskset", "-c", str(min(cpus)), *SURVIVOR])
        tracer = self.tracer("-p", target.pid, "--kernel")
        worker = tracer.process.pid
        low = (os.SCHED_IDLE, nice, cpus - {min(cpus)} or cpus)
        self.await_placement(worker, low)
        with starved(worker):
            self.await_placement(worker, own)
        self.assertEqual(placement(thread_named(worker, "ht-copier")), (os.SCHED_OTHER, -20, cpus))
        self.await_placement(worker, low)
        tracer.interrupt()

    def test_a_launched_command_inherits_no_priority(self) -> None:
        script = "sleep 0.3; chrt -p $$; nice; grep Cpus_allowed_list /proc/$$/status"
        policy, nice, _ = placement(0)
        self.assertEqual(policy, os.SCHED_OTHER)
        [cpus] = (line for line in Path("/proc/self/status").read_text().splitlines()
                  if line.startswith("Cpus_allowed_list"))
        for mode in (("--kernel",), ("--window", "1s")):
            with self.subTest(mode=mode):
                said = self.tracer(*mode, "--", "sh", "-c", script).wait().stdout
                self.assertIn("policy: SCHED_OTHER\n", said)
                self.assertIn(f"\n{nice}\n{cpus}\n", said)

    @noisy
    def test_a_starved_worker_loses_nothing_of_several_full_rings(self) -> None:
        floods = 12
        target = self.start(["taskset", "-c", "0", *SURVIVOR])
        tracer = self.tracer("-p", target.pid, *EVENTS_ONLY, "--buffer-size", "1M")
        with starved(tracer.process.pid):
            for _ in range(floods):
                target.go("f")
                target.read_until("signals")
                time.sleep(0.06 * SLOWDOWN)
        traced = tracer.interrupt()
        self.assertEqual(traced.report["lost"]["kernel_events"], 0)
        self.assertEqual(len(traced.slices("syscall", "getpid")), floods * FLOOD_CALLS)
