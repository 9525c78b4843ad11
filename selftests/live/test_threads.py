"""Threads: which are traced, who wakes them, and the states that they pass through."""
import time

from selftests.lib.tracing import EVENTS_ONLY, LiveTest, noisy, scenario

CALLS_PER_THREAD = 100
FOREIGN_ID_BASE = 1 << 30


class States(LiveTest):
    @noisy
    def test_totals_agree_with_schedstat(self) -> None:
        traced, facts = self.attach(scenario("threads", "accounted", 150), *EVENTS_ONLY)
        thread = traced.thread(facts["tid"])
        for total in ("running_ns", "runnable_ns"):
            self.assertAlmostEqual(thread[total] / facts[total], 1, delta=0.05, msg=total)

    @noisy
    def test_without_bpf_switch_records_give_the_time_on_cpu(self) -> None:
        traced, facts = self.attach(scenario("threads", "accounted", 150), "--calls", "none")
        self.assertAlmostEqual(traced.thread(facts["tid"])["running_ns"] / facts["running_ns"], 1,
                               delta=0.05)
        self.assertEqual(traced.slices("syscall"), [])

    @noisy
    def test_a_thread_that_never_sleeps_is_only_preempted(self) -> None:
        traced, facts = self.attach(scenario("threads", "timer-beside-spinner", 50), *EVENTS_ONLY)
        [*_, last_sleep] = traced.slices("syscall", "clock_nanosleep")
        states = {run.end_state for run in traced.timeline.runs(facts["spinner_tid"])
                  if run.end_ns < last_sleep.start_ns}
        self.assertEqual(states, {"R+"})

    @noisy
    def test_stopped_uninterruptible_and_migrated(self) -> None:
        traced, facts = self.launch(scenario("threads", "states"), *EVENTS_ONLY)
        timeline = traced.timeline
        self.assertIn("T", [run.end_state for run in timeline.runs(facts["stopped_pid"])])
        vfork = traced.slices("syscall", "clone")[1]
        self.assertIn("D", [run.end_state for run in timeline.runs(vfork.tid)
                            if vfork.start_ns <= run.end_ns <= vfork.end_ns])
        cpus = [run.cpu for call in traced.slices("syscall", "getppid")
                for run in timeline.runs(vfork.tid) if run.start_ns <= call.start_ns < run.end_ns]
        self.assertEqual(cpus, facts.all("cpu"))

    @noisy
    def test_a_thread_is_never_on_two_cpus(self) -> None:
        traced, facts = self.attach(scenario("threads", "ping-pong-across", 2000), *EVENTS_ONLY)
        runs = traced.timeline.runs(facts["answer_tid"])
        self.assertGreater(len(runs), 10)
        for before, after in zip(runs, runs[1:]):
            self.assertLessEqual(before.end_ns, after.start_ns)
        self.assertEqual(traced.thread(facts["answer_tid"])["unknown_ns"], 0)


class Wakers(LiveTest):
    @noisy
    def test_the_waker_is_the_thread_that_wrote(self) -> None:
        for name in ("ping-pong", "ping-pong-across"):
            traced, facts = self.attach(scenario("threads", name, 500), *EVENTS_ONLY)
            end_ns = traced.slices("syscall", "close")[0].start_ns
            wakers = [w.waker_tid for w in traced.timeline.wakings
                      if w.tid == facts["answer_tid"] and w.time_ns < end_ns]
            self.assertEqual(set(wakers), {facts["target_pid"]}, name)

    @noisy
    def test_a_timer_is_not_blamed_on_the_thread_it_interrupts(self) -> None:
        traced, facts = self.attach(scenario("threads", "timer-beside-spinner", 50), *EVENTS_ONLY)
        sleeps = traced.slices("syscall", "clock_nanosleep")
        wakers = [traced.timeline.thread_names[w.waker_tid] for w in traced.timeline.wakings
                  if w.tid == facts["target_pid"]
                  and sleeps[0].start_ns < w.time_ns < sleeps[-1].end_ns]
        self.assertGreater(len(wakers), 40)
        self.assertEqual(set(wakers), {"timer interrupt"})

    def test_tracing_an_idle_target_stays_idle(self) -> None:
        target = self.start(scenario("syscalls", "loop", 1))
        tracer = self.tracer("-p", target.pid, *EVENTS_ONLY)
        start_s = time.monotonic()
        time.sleep(1)
        target.finish()
        elapsed_s = time.monotonic() - start_s
        wakings = [w for w in tracer.wait().timeline.wakings if w.tid == tracer.process.pid]
        self.assertLess(len(wakings), 60 * elapsed_s)


class Identity(LiveTest):
    def test_no_children_covers_present_and_future_threads(self) -> None:
        traced, facts = self.attach(scenario("threads", "family", 20), "--no-children",
                                    *EVENTS_ONLY)
        self.assertEqual({thread["tid"] for thread in traced.report["threads"]},
                         {facts["target_pid"], facts["sleeper_tid"], *facts.all("tid")})
        for tid in facts.all("tid"):
            self.assertEqual(traced.thread(tid)["name"], "late")
            self.assertEqual(len(traced.slices("syscall", "getppid", tid)), CALLS_PER_THREAD)
        self.assertEqual(traced.slices("syscall", tid=facts["child_pid"]), [])

    def test_a_thread_asleep_throughout_still_appears(self) -> None:
        target = self.start(scenario("threads", "family", 0))
        sleeper_tid = target.facts()["sleeper_tid"]
        traced = self.tracer("-p", sleeper_tid, *EVENTS_ONLY, "-d", "200ms").wait()
        sleeper = traced.thread(sleeper_tid)
        self.assertEqual((sleeper["pid"], sleeper["name"], sleeper["running_ns"]),
                         (target.pid, "sleeper", 0))
        self.assertGreaterEqual(sleeper["blocked_ns"], 200_000_000)

    @noisy
    def test_launch_follows_children_from_their_start(self) -> None:
        traced, facts = self.launch(scenario("threads", "family", 1), *EVENTS_ONLY)
        child = facts["child_pid"]
        self.assertEqual(len(traced.slices("syscall", "getppid", child)), CALLS_PER_THREAD)
        self.assertGreater(traced.thread(child)["runnable_ns"], 0, "its wait for a first turn")
        self.assertEqual(traced.thread(child)["unknown_ns"], 0)

    @noisy
    def test_recording_outlasts_the_main_thread(self) -> None:
        traced, facts = self.attach(scenario("threads", "main-exits-first"), *EVENTS_ONLY)
        self.assertEqual(len(traced.slices("syscall", "getppid", facts["tid"])), CALLS_PER_THREAD)
        [left] = traced.slices("syscall", "exit", facts["target_pid"])
        self.assertEqual(left.end_ns, traced.timeline.runs(facts["target_pid"])[-1].end_ns)

    @noisy
    def test_exec_by_another_thread_takes_the_leaders_id(self) -> None:
        traced, facts = self.attach(scenario("threads", "thread-execs"), *EVENTS_ONLY)
        [call] = traced.slices("syscall", "execve")
        self.assertEqual(call.args["result"], 0)
        self.assertNotIn("inferred_start", call.args)
        self.assertEqual(len(traced.slices("syscall", "getppid", facts["target_pid"])),
                         CALLS_PER_THREAD)
        self.assertEqual([thread["unknown_ns"] for thread in traced.report["threads"]], [0, 0])

    def test_a_reused_tid_is_a_new_thread(self) -> None:
        traced, facts = self.attach(scenario("threads", "reused-tid", 30_000), *EVENTS_ONLY)
        self.assertEqual(facts.all("tid"), [30_000, 30_000])
        self.assertEqual([t["name"] for t in traced.report["threads"] if t["tid"] == 30_000],
                         ["first", "second"])

    def test_tasks_outside_our_namespace_get_ids_of_their_own(self) -> None:
        outsider = self.start(scenario("threads", "timer-beside-spinner", 10**6))
        outsider.go()
        traced = self.tracer(*EVENTS_ONLY, "--", "sleep", "0.3",
                             prefix=["unshare", "-mpf", "--mount-proc"]).wait()
        self.assertEqual([thread["tid"] for thread in traced.report["threads"]], [2])
        spinners = [tid for tid, name in traced.timeline.thread_names.items() if name == "spinner"]
        self.assertTrue(spinners and min(spinners) > FOREIGN_ID_BASE, spinners)

    def test_a_target_in_a_deeper_namespace_keeps_our_ids(self) -> None:
        traced, _ = self.launch(["unshare", "-pf", *scenario("syscalls", "loop", 10)], *EVENTS_ONLY)
        [fork] = traced.slices("syscall", "clone")
        self.assertEqual([s.tid for s in traced.slices("syscall", "getppid")],
                         [fork.args["result"]] * 10)
