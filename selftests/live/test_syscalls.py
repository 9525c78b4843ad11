"""The target's system calls: how many, when, and with what."""
from selftests.lib.tracing import EVENTS_ONLY, Facts, LiveTest, Traced, Tracer, Workload, scenario


class Syscalls(LiveTest):
    def test_a_loop_of_n_shows_n(self) -> None:
        traced, facts = self.attach(scenario("syscalls", "loop", 50_000), *EVENTS_ONLY)
        self.assertEqual(len(traced.slices("syscall", "getppid")), 50_000)
        self.assertEqual(traced.thread(facts["target_pid"])["syscalls"],
                         len(traced.slices("syscall")))
        self.assertEqual(traced.report["lost"]["kernel_events"], 0)

    def assert_bracketed(self, traced: Traced, facts: Facts) -> None:
        (first_tsc, last_tsc), (first_ns, last_ns) = facts.all("pair_tsc"), facts.all("pair_ns")

        def to_ns(tsc: int) -> int:
            return first_ns + (tsc - first_tsc) * (last_ns - first_ns) // (last_tsc - first_tsc)

        calls = traced.slices("syscall", "getppid")
        outside = [(to_ns(before), call, to_ns(after)) for before, call, after
                   in zip(facts.all("before_tsc"), calls, facts.all("after_tsc"), strict=True)
                   if not to_ns(before) <= call.start_ns <= call.end_ns <= to_ns(after)]
        self.assertEqual(len(calls), 10_000)
        self.assertEqual(outside[:3], [])

    def test_stamps_lie_inside_an_rdtscp_bracket(self) -> None:
        self.assert_bracketed(*self.attach(scenario("syscalls", "bracketed", 10_000), *EVENTS_ONLY))

    def test_stamps_follow_our_time_namespace(self) -> None:
        shifted = ["unshare", "--time", "--monotonic", "86400", "--fork"]
        traced = self.tracer(*EVENTS_ONLY, "--", *scenario("syscalls", "bracketed", 10_000),
                             prefix=shifted).wait()
        self.assert_bracketed(traced, Facts(traced.stdout))

    def test_arguments_results_and_errors(self) -> None:
        traced, facts = self.attach(scenario("syscalls", "results"), *EVENTS_ONLY)
        [opened] = traced.slices("syscall", "openat")
        self.assertEqual(opened.args["result"], facts["fd"])
        written = traced.slices("syscall", "write")[0].args
        self.assertEqual((written["fd"], written["count"], written["result"]), (facts["fd"], 5, 5))
        [closed] = traced.slices("syscall", "close")
        self.assertEqual((closed.args["fd"], closed.args["errno"]), (777, "EBADF"))
        [unknown] = traced.slices("syscall", "syscall_9999")
        self.assertEqual(unknown.args["errno"], "ENOSYS")
        self.assertEqual(len(traced.slices("syscall", "getuid")), 1, "the x32 call")

    def test_int_0x80_uses_the_i386_table_and_registers(self) -> None:
        traced, facts = self.attach(scenario("syscalls", "compat"), *EVENTS_ONLY)
        calls = {s.name: s.args for s in traced.slices("syscall") if s.args.get("abi") == "i386"}
        self.assertEqual(list(calls), ["getpid", "close"])
        self.assertEqual(calls["getpid"]["result"], facts["target_pid"])
        self.assertEqual((calls["close"]["fd"], calls["close"]["errno"]), (888, "EBADF"))

    def test_a_signal_interrupts_and_restarts_a_call(self) -> None:
        traced, facts = self.attach(scenario("syscalls", "restarted"), *EVENTS_ONLY)
        calls = traced.slices("syscall")
        first = next(i for i, s in enumerate(calls) if s.args.get("fd") == facts["fd"])
        self.assertEqual([(s.name, s.args.get("errno")) for s in calls[first:first + 4]],
                         [("read", "interrupted"), ("write", None), ("rt_sigreturn", None),
                          ("read", None)])

    def test_calls_open_at_either_end_are_marked(self) -> None:
        target = self.start(scenario("syscalls", "loop", 1))
        target.wait_until_asleep()
        tracer = self.tracer("-p", target.pid, *EVENTS_ONLY)
        target.finish()
        first, *_, last = tracer.wait().slices("syscall")
        self.assertEqual((first.name, first.args), ("read", {"inferred_start": True, "result": 0}))
        self.assertEqual((last.name, last.args.get("unfinished")), ("exit_group", True))

    def test_exits_without_an_entry_are_no_loss(self) -> None:
        traced, _ = self.launch(scenario("syscalls", "no-entry", 10), *EVENTS_ONLY)
        self.assertEqual([s.args["errno"] for s in traced.slices("syscall", "getppid")],
                         ["EPERM"] * 10)
        self.assertEqual(len(traced.slices("syscall", "clone")), 1)
        self.assertEqual(traced.report["lost"]["kernel_events"], 0)
        self.assertEqual(traced.slices("gap"), [])


class Loss(LiveTest):
    CALLS = 200_000

    def starve(self, target: Workload) -> Tracer:
        """Stops the reader for as long as the workload runs."""
        tracer = self.tracer("-p", target.pid, *EVENTS_ONLY, "--buffer-size", "64K")
        with tracer.paused():
            target.finish()
        return tracer

    def test_a_full_ring_is_counted_and_drawn(self) -> None:
        traced = self.starve(self.start(scenario("syscalls", "loop", self.CALLS))).wait()
        seen = len(traced.slices("syscall", "getppid"))
        lost = traced.report["lost"]["kernel_events"]
        self.assertLess(seen, self.CALLS // 10)
        # The scheduling of the whole machine is lost too, so this is a lower bound.
        self.assertGreaterEqual(lost, 2 * (self.CALLS - seen))
        counts = [s.args["count"] for s in traced.slices("gap") if "count" in s.args]
        self.assertEqual(sum(count for count in counts if isinstance(count, int)), lost)
        self.assertIn(f"{lost:,}", traced.stdout)
