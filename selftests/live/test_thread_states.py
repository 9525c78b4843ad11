"""The model's thread states, against what the test did to the threads or the kernel counted."""
import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from selftests.lib import cgroup
from selftests.lib.emulation import IS_EMULATED, SLOWDOWN
from selftests.lib.paths import BUILD
from selftests.lib.tracing import (EVENTS_ONLY, Json, LiveTest, Traced, Workload, noisy, scenario,
                                   wait_for_state)
from selftests.live.test_code_triggers import AT_ONCE, address_of

MS = 1_000_000
HOLD_S = 2 if IS_EMULATED else 0.4
# Holds a process while its context lasts, and gives the id of who does so.
Hold = Callable[[Workload], AbstractContextManager[int]]


class Model:
    """See tests/tools/states."""

    def __init__(self, traced: Traced) -> None:
        text = subprocess.check_output([BUILD / "tools/states", traced.capture], text=True)
        self.lines: list[Json] = [json.loads(line) for line in text.splitlines()]

    def all(self, kind: str, tid: int | None = None) -> list[Json]:
        return [line for line in self.lines if line["is"] == kind and tid in (None, line["tid"])]


def total_ns(lines: list[Json], start_ns: int = 0, end_ns: int = 1 << 63) -> int:
    return sum(max(0, min(line["end_ns"], end_ns) - max(line["start_ns"], start_ns))
               for line in lines)


def threads_of(pid: int) -> list[int]:
    return [int(tid) for tid in os.listdir(f"/proc/{pid}/task")]


class Stops(LiveTest):
    @contextmanager
    def by_signal(self, target: Workload) -> Iterator[int]:
        with subprocess.Popen(["sh", "-c", f"kill -STOP {target.pid}"]) as sender:
            pass
        wait_for_state(target.pid, "T")
        yield sender.pid
        target.process.send_signal(signal.SIGCONT)

    @contextmanager
    def by_debugger(self, target: Workload) -> Iterator[int]:
        debugger = self.start(scenario("states", "debug", target.pid))
        yield debugger.pid
        debugger.finish()

    def hierarchy(self, kind: str, option: str) -> Path:
        for line in Path("/proc/self/mounts").read_text().splitlines():
            _, place, mounted_kind, options, *_ = line.split()
            if mounted_kind == kind and option in options.split(","):
                return Path(place)
        folder = self.new_folder()
        if subprocess.call(["mount", "-t", kind, "-o", option, "none", folder]):
            self.skipTest(f"this kernel cannot mount {kind} with {option}")
        self.addCleanup(subprocess.check_call, ["umount", folder])
        return folder

    def freezer(self, root: Path, control: str, frozen: str, thawed: str) -> Hold:
        """Freezes the parent of the target's cgroup."""
        outer = root / f"hybridtrace-{os.urandom(4).hex()}"
        for group in (outer, outer / "inner"):
            group.mkdir()
            self.addCleanup(cgroup.Cgroup(group).remove)

        @contextmanager
        def hold(target: Workload) -> Iterator[int]:
            (outer / "inner/cgroup.procs").write_text(str(target.pid))
            (outer / control).write_text(frozen)
            try:
                yield os.getpid()
            finally:
                (outer / control).write_text(thawed)
        return hold

    def freezer_v1(self) -> Hold:
        return self.freezer(self.hierarchy("cgroup", "freezer"), "freezer.state", "FROZEN",
                            "THAWED")

    def freezer_v2(self) -> Hold:
        return self.freezer(self.hierarchy("cgroup2", "rw"), "cgroup.freeze", "1", "0")

    def assert_held(self, hold: Hold, state: str, kind: str, *, all_threads: bool = True) -> None:
        target = self.start(scenario("states", "mixed"))
        tids = threads_of(target.pid) if all_threads else [target.pid]
        tracer = self.tracer("-p", target.pid, *EVENTS_ONLY)
        before_ns = time.monotonic_ns()
        with hold(target) as holder:
            time.sleep(HOLD_S)
            held_ns = time.monotonic_ns()
        time.sleep(HOLD_S)
        released_ns = time.monotonic_ns()
        model = Model(tracer.interrupt())
        for tid in tids:
            # A freeze that is seen as it begins may yet wake a sleeper, which then freezes itself.
            *early, interval = model.all(state, tid)
            self.assertIn([each["woken_by_task"] for each in early],
                          ([], [1]) if kind == "freezer" else ([],))
            self.assertTrue(before_ns < interval["start_ns"] < held_ns - HOLD_S * 500 * MS)
            self.assertTrue(held_ns < interval["end_ns"] < released_ns - HOLD_S * 500 * MS)
            [stop] = model.all("stop", tid)[len(early):]
            self.assertEqual((stop["kind"], stop["by"], stop["signal"]),
                             (kind, holder, signal.SIGSTOP if kind == "signal" else 0))
            self.assertTrue(interval["start_ns"] <= stop["start_ns"] < interval["end_ns"])

    @noisy
    def test_a_signal_stops_every_thread(self) -> None:
        self.assert_held(self.by_signal, "stopped", "signal")

    @noisy
    def test_a_debugger(self) -> None:
        self.assert_held(self.by_debugger, "traced", "ptrace", all_threads=False)

    @noisy
    def test_the_v1_freezer_freezes_sleepers_too(self) -> None:
        self.assert_held(self.freezer_v1(), "frozen", "freezer")

    @noisy
    def test_the_v2_freezer_freezes_sleepers_too(self) -> None:
        self.assert_held(self.freezer_v2(), "frozen", "freezer")

    def test_a_hold_from_before_the_recording(self) -> None:
        holds: list[tuple[Hold, str]] = [(self.by_signal, "stopped"), (self.by_debugger, "traced"),
                                         (self.freezer_v2(), "frozen")]
        for hold, state in holds:
            target = self.start(scenario("states", "asleep"))
            with self.subTest(state=state), hold(target):
                traced = self.tracer("-p", target.pid, *EVENTS_ONLY).interrupt()
                self.assertEqual(total_ns(Model(traced).all(state, target.pid)),
                                 traced.report["duration_ns"])

    def test_the_hold_of_a_launched_command_is_the_tracers(self) -> None:
        """No uprobe can take this instruction, so the tracer sets a breakpoint under ptrace."""
        traced, _ = self.launch(AT_ONCE, *EVENTS_ONLY, "--trigger", address_of("locked_add"),
                                "--window", 10 * SLOWDOWN)
        model = Model(traced)
        ours = {thread["tid"] for thread in model.all("thread") if thread["is_tracer"]}
        stops = model.all("stop")
        self.assertTrue(stops)
        self.assertEqual(len(stops), len(model.all("traced")))
        self.assertEqual({(stop["kind"], stop["by"] in ours) for stop in stops}, {("ptrace", True)})

    def test_a_hold_that_goes_on_fires_the_stall_trigger(self) -> None:
        threshold_ms = 3000 if IS_EMULATED else 500
        for hold in (self.by_signal, self.by_debugger, self.freezer_v1(), self.freezer_v2()):
            target = self.start(scenario("states", "asleep"))
            tracer = self.tracer("-p", target.pid, *EVENTS_ONLY, "--window", "1s",
                                 "--trigger", f"stall:{threshold_ms}ms")
            with hold(target):
                [trigger] = tracer.wait().report["triggers"]
            self.assertEqual(trigger["tid"], target.pid)
            self.assertGreaterEqual(trigger["duration_ns"], threshold_ms * MS)


class Scheduling(LiveTest):
    def test_only_the_tracers_threads_are_marked_as_its_own(self) -> None:
        target = self.start(scenario("states", "asleep"))
        tracer = self.tracer("-p", target.pid, *EVENTS_ONLY, "--window", 10 * SLOWDOWN)
        threads = Model(tracer.interrupt()).all("thread")
        ours = [thread for thread in threads if thread["pid"] == tracer.process.pid]
        self.assertTrue(ours)
        self.assertEqual([thread for thread in threads if thread["is_tracer"]], ours)

    @noisy
    def test_a_task_that_turns_real_time_while_it_runs(self) -> None:
        traced, facts = self.attach(scenario("states", "turn-real-time"), *EVENTS_ONLY)
        slices = Model(traced).all("slice", facts["target_pid"])
        # A change is placed to within a timer tick: 10 ms at most, but late on an emulated CPU.
        margin_ns = 48 * MS if IS_EMULATED else 12 * MS
        for fact, expected in (("normal_ns", (120 + os.nice(0), os.SCHED_OTHER)),
                               ("fifo_ns", (89, os.SCHED_FIFO)),
                               ("round_robin_ns", (94, os.SCHED_RR))):
            found = {(each["priority"], each["policy"]) for each in slices
                     if total_ns([each], facts[fact] + margin_ns, facts[fact] + 4 * margin_ns)}
            self.assertEqual(found, {expected}, fact)

    def test_sleepers_wait_for_a_cpu_no_longer_than_the_kernel_counted(self) -> None:
        traced, facts = self.launch(scenario("states", "sleepers", 5000 // SLOWDOWN), *EVENTS_ONLY)
        model = Model(traced)
        ends_ns = dict(zip(facts.all("tid"), facts.all("counted_at_ns")))
        waited_ns = sum(total_ns([wait], 0, ends_ns.get(wait["tid"], 0))
                        for wait in model.all("runnable"))
        self.assertLess(waited_ns, 1.05 * sum(facts.all("queued_ns")) + 100 * MS * SLOWDOWN)
        self.assertGreater(waited_ns, 0.5 * sum(facts.all("queued_ns")))

    def test_a_lost_throttle_leaves_no_known_wait(self) -> None:
        group = self.enterContext(cgroup.quota(20_000))
        target = self.start([*group.prefix(), *scenario("states", "flood")])
        tracer = self.tracer("-p", target.pid, *EVENTS_ONLY, "--buffer-size", "4K")
        target.go()
        target.read_until("ready")
        traced = tracer.interrupt()
        model = Model(traced)
        self.assertGreater(group.throttled_ns(), 200 * MS)
        self.assertGreater(traced.report["lost"]["kernel_events"], 0)
        for wait in model.all("runnable", target.pid):
            if total_ns([wait]) > 70 * MS:
                self.assertTrue(total_ns(model.all("throttle"), wait["start_ns"], wait["end_ns"]))
