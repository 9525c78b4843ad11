"""Stacks of threads that wait, and of those that they wait for."""
import struct
import subprocess
import time
from pathlib import Path

from selftests.lib import samples
from selftests.lib.samples import MODES, Sample
from selftests.lib.tracing import LiveTest, Traced, noisy, scenario

WAIT_NS = 30_000_000


def forget_identity(tracer_pid: int, tid: int) -> int:
    """Clears a target's words in BPF's identity cache, as the recorder does every two minutes."""
    count, target_and_watched = 0, 3 << 22
    with open(f"/proc/{tracer_pid}/mem", "r+b", buffering=0) as memory:
        for line in Path(f"/proc/{tracer_pid}/maps").read_text().splitlines():
            start, end = (int(edge, 16) for edge in line.split()[0].split("-"))
            if "bpf-map" not in line or end - start >> 20 != 1:
                continue
            memory.seek(start)
            entries = struct.iter_unpack("<II", memory.read(end - start))
            for index, (low, high) in enumerate(entries):
                if high == tid and low & target_and_watched == target_and_watched:
                    memory.seek(start + 8 * index)
                    count += memory.write(bytes(8)) // 8
    return count


class WaitStacks(LiveTest):
    def waits_in(self, traced: Traced, function: str) -> list[Sample]:
        found = [s for s in samples.read(traced.capture, "wait") if function in s.user]
        self.assertTrue(found, f"no wait in {function}")
        self.assertEqual({s.user[-1] for s in found}, {"_start"})
        return found

    @noisy
    def test_blocked_syscall_lies_under_its_stack(self) -> None:
        traced, _ = self.attach(scenario("stacks", "naps", 3), "--kernel")
        callers = [[outer.name for outer in call.ancestors() if outer.name.startswith("nap")]
                   for call in traced.slices("syscall", "clock_nanosleep")]
        self.assertEqual(callers, [["nap_here", "naps"], ["nap_there", "naps"]] * 3)
        for wait in self.waits_in(traced, "nap_here"):
            self.assertIn("hrtimer_nanosleep", wait.kernel)

    @noisy
    def test_wait_is_drawn_as_its_function(self) -> None:
        for mode in MODES:
            with self.subTest(mode=mode):
                traced, _ = self.attach(scenario("stacks", "naps", 3), *mode)
                naps = [s.name for s in traced.slices("sample")
                        if s.name.startswith("nap_") and s.duration_ns > 0.9 * WAIT_NS]
                self.assertEqual(naps, ["nap_here", "nap_there"] * 3)

    @noisy
    def test_preempted_thread(self) -> None:
        for mode in MODES:
            with self.subTest(mode=mode):
                traced, _ = self.attach(scenario("stacks", "hogged"), "--calls", "none", *mode)
                self.assertGreater(len(self.waits_in(traced, "compute")), 3)

    @noisy
    def test_thread_blocked_in_a_page_fault(self) -> None:
        for mode in MODES:
            with self.subTest(mode=mode):
                traced, _ = self.attach(scenario("stacks", "slow-fault"), *mode)
                waits = self.waits_in(traced, "touch_pages")
                self.assertEqual(waits[0].user[:2], ["touch_pages", "slow_fault"])
                self.assertEqual(any("handle_userfault" in s.kernel for s in waits), bool(mode))
                self.assertGreater(max(s.duration_ns
                                       for s in traced.slices("sample", "touch_pages")),
                                   0.5 * WAIT_NS)

    def test_thread_still_asleep_at_the_end(self) -> None:
        for mode in MODES:
            with self.subTest(mode=mode):
                target = self.start(scenario("stacks", "hang"))
                tracer = self.tracer("-p", target.pid, "-d", "500ms", *mode)
                target.go()
                target.read_until("hanging")
                self.assertIn("pause", self.waits_in(tracer.wait(), "hang")[-1].user[0])

    def test_thread_asleep_throughout(self) -> None:
        target = self.start(scenario("stacks", "hang"))
        target.wait_until_asleep()
        traced = self.tracer("-p", target.pid, "-d", "50ms", "--kernel").wait()
        self.assertIn("read", self.waits_in(traced, "hang")[0].user[0])

    def test_thread_asleep_for_longer_than_its_identity_is_cached(self) -> None:
        target = self.start(scenario("stacks", "hang"))
        target.wait_until_asleep()
        tracer = self.tracer("-p", target.pid, "--kernel")
        self.assertEqual(forget_identity(tracer.process.pid, target.pid), 1)
        time.sleep(0.01)
        self.assertIn("read", self.waits_in(tracer.interrupt(), "hang")[0].user[0])

    def test_no_stacks_on_request(self) -> None:
        for mode in MODES:
            with self.subTest(mode=mode):
                traced, _ = self.attach(scenario("stacks", "naps", 1), "--stacks", "none", *mode)
                self.assertEqual({s.kind for s in samples.read(traced.capture)}, {"tick"})

    def test_flood_of_waits_is_rationed_without_bpf(self) -> None:
        for mode in ((), ("--window", "10s")):
            traced, _ = self.attach(scenario("threads", "ping-pong", 20000), *mode)
            self.assertLess(len(samples.read(traced.capture, "wait")), 10000)
            self.assertIn("some waits have no stack", traced.stderr)

    def stacks_of_other(self, name: str, stacks: str) -> list[Sample]:
        traced, facts = self.attach(scenario("stacks", name), "--kernel", "--no-children",
                                    "--stacks", stacks)
        return samples.read(traced.capture, pid=facts["other_pid"])

    @noisy
    def test_waker_in_another_process(self) -> None:
        [wake] = [s for s in self.stacks_of_other("woken", "all")
                  if s.kind == "wake" and "send_news" in s.user]
        self.assertEqual(wake.user[-1], "_start")
        self.assertIn("ksys_write", wake.kernel)
        self.assertEqual(self.stacks_of_other("woken", "target"), [])

    def test_waker_that_came_and_went_unseen(self) -> None:
        target = self.start(scenario("stacks", "hang"))
        target.wait_until_asleep()
        tracer = self.tracer("-p", target.pid, "--kernel")
        with tracer.paused():
            subprocess.run(scenario("stacks", "spin", 1), stdin=subprocess.DEVNULL,
                           stdout=target.process.stdin, check=True)
            target.read_until("hanging")
        wakes = samples.read(tracer.interrupt().capture, "wake")
        self.assertEqual([s.user[-1] for s in wakes if "spin" in s.user], ["_start"])

    @noisy
    def test_hog_in_another_process(self) -> None:
        ticks = [s for s in self.stacks_of_other("hogged", "all") if s.kind == "tick"]
        self.assertGreater(len(ticks), 10)
        self.assertGreater(sum("hog_the_cpu" in s.user for s in ticks), 0.8 * len(ticks))
        self.assertEqual(self.stacks_of_other("hogged", "target"), [])
