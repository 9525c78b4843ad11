"""Stalls with a known cause: the report must name it, the function and the culprit."""
import tempfile
from collections.abc import Callable, Sequence

from selftests.lib import cgroup
from selftests.lib.chance import assert_nearly_all
from selftests.lib.emulation import IS_EMULATED, SLOWDOWN
from selftests.lib.tracing import Facts, Json, LiveTest, Traced, noisy, scenario

# The hogs are children of the workloads.
OPTIONS = ("--kernel", "--no-children", "--top", 10_000)
# Whatever else runs on the machine may really cause these.
CPU_CAUSES = {"cpu_contention", "rt_preemption", "wakeup_latency", "interrupts", "unknown"}


def overlap_ns(stall: Json, start_ns: int, end_ns: int) -> int:
    stall_start_ns: int = stall["start_ns"]
    stall_ns: int = stall["duration_ns"]
    return min(stall_start_ns + stall_ns, end_ns) - max(stall_start_ns, start_ns)


def blames(stall: Json, tids: Sequence[int], function: str) -> bool:
    return any(culprit["tid"] in tids and function in culprit["stack"]
               for culprit in stall["culprits"][:1])


class StallTest(LiveTest):
    def assert_explains(self, traced: Traced, facts: Facts, cause: str, function: str,
                        also: Callable[[Json], bool] = lambda stall: True) -> None:
        """For nearly all of the 15 worst requests, by the stall that takes most of each."""
        requests = sorted(zip(facts.all("start_ns"), facts.all("end_ns")),
                          key=lambda request: request[0] - request[1])
        stalls = [s for s in traced.report["stalls"] if s["tid"] == facts["target_pid"]]
        self.assertTrue(stalls, traced.stdout)
        if IS_EMULATED:  # There, reading symbols takes the tracer longer than any planted stall.
            ours = [s for s in stalls
                    if any(culprit["thread"] == "hybridtrace" for culprit in s["culprits"][:1])]
            requests = [(start_ns, end_ns) for start_ns, end_ns in requests
                        if all(2 * overlap_ns(s, start_ns, end_ns) < end_ns - start_ns
                               for s in ours)]
        found = [max(stalls, key=lambda stall: overlap_ns(stall, *request))
                 for request in requests[:15]]
        right = [overlap_ns(stall, *request) > 0 and stall["cause"] == cause
                 and function in stall["stack"] and also(stall)
                 for stall, request in zip(found, requests)]
        assert_nearly_all(right, "\n".join(str(s) for s, ok in zip(found, right) if not ok))


class Causes(StallTest):
    @noisy
    def test_cpu_contention(self) -> None:
        traced, facts = self.attach(scenario("stalls", "cpu-contention"), *OPTIONS)
        self.assert_explains(traced, facts, "cpu_contention", "parse_request",
                             lambda s: blames(s, facts.all("hog_pid"), "crunch_numbers"))
        self.assertIn("nice -20", traced.stdout)

    @noisy
    def test_rt_preemption(self) -> None:
        traced, facts = self.attach(scenario("stalls", "rt-preemption"), *OPTIONS)
        self.assert_explains(traced, facts, "rt_preemption", "parse_request",
                             lambda s: blames(s, facts.all("hog_pid"), "crunch_numbers"))
        self.assertRegex(traced.stdout, r"(?i)fifo\D*7")

    def assert_waker_delayed(self, in_another_process: int) -> None:
        traced, facts = self.attach(scenario("stalls", "waker-delayed", in_another_process),
                                    *OPTIONS)
        self.assert_explains(
            traced, facts, "waker_delayed", "ask_database",
            lambda s: blames(s, facts.all("hog_pid"), "crunch_numbers")
            and [(link["tid"], "run_database" in link["stack"]) for link in s["chain"]]
            == [(facts["helper_tid"], True)])

    @noisy
    def test_waker_delayed(self) -> None:
        self.assert_waker_delayed(0)

    @noisy
    def test_waker_delayed_in_another_process(self) -> None:
        self.assert_waker_delayed(1)

    @noisy
    def test_lock_wait(self) -> None:
        traced, facts = self.attach(scenario("stalls", "lock-wait"), *OPTIONS)
        self.assert_explains(traced, facts, "lock_wait", "search_index",
                             lambda s: blames(s, facts.all("helper_tid"), "rebuild_index"))

    @noisy
    def test_disk_io(self) -> None:
        # /tmp is often memory.
        folder = self.enterContext(tempfile.TemporaryDirectory(dir="/var/tmp"))
        traced, facts = self.attach(
            ["env", f"JOURNAL_FOLDER={folder}", *scenario("stalls", "disk-io")], *OPTIONS)
        self.assert_explains(traced, facts, "disk_io", "save_journal",
                             lambda s: s["syscall"] == "fsync" and s["file"] == f"{folder}/journal"
                             and any("fsync" in name for name in s["kernel_stack"]))

    @noisy
    def test_page_faults(self) -> None:
        traced, facts = self.attach(scenario("stalls", "page-faults"), *OPTIONS)
        self.assert_explains(traced, facts, "page_faults", "fill_buffer")


class Throttling(StallTest):
    def assert_throttled(self, inside: cgroup.Cgroup, limited: cgroup.Cgroup) -> None:
        traced, facts = self.attach([*inside.prefix(), *scenario("stalls", "throttled")], *OPTIONS)
        self.assert_explains(
            traced, facts, "throttled", "serve_requests",
            lambda s: (s["cgroup"], s["quota_ns"], s["period_ns"])
            == (f"/{limited.path.name}", 40_000_000, 100_000_000)
            and blames(s, facts.all("hog_pid"), "crunch_numbers"))

    @noisy
    def test_a_quota_that_others_spent(self) -> None:
        group = self.enterContext(cgroup.quota(40_000))
        self.assert_throttled(group, group)

    @noisy
    def test_the_quota_of_an_ancestor(self) -> None:
        outer = self.enterContext(cgroup.quota(40_000))
        self.assert_throttled(self.enterContext(outer.child("inner")), outer)

    @noisy
    def test_throttled_time_agrees_with_the_cgroup(self) -> None:
        group = self.enterContext(cgroup.quota(20_000))
        target = self.start([*group.prefix(), *scenario("stalls", "always-busy")])
        tracer = self.tracer("-p", target.pid, *OPTIONS)
        before_ns = group.throttled_ns()
        target.go()
        target.read_until("ready")
        target.wait_until_asleep()
        counted_ns = group.throttled_ns() - before_ns
        stalls = [s for s in tracer.interrupt().report["stalls"] if s["cause"] == "throttled"]
        self.assertGreater(counted_ns, 300_000_000)
        self.assertAlmostEqual(sum(s["throttled_ns"] for s in stalls) / counted_ns, 1, delta=0.05)


class NoStall(StallTest):
    @noisy
    def test_timers_and_an_idle_pool_are_no_stalls(self) -> None:
        traced, _ = self.attach(scenario("stalls", "quiet"), *OPTIONS,
                                "--min-stall", f"{SLOWDOWN}ms")
        self.assertEqual([s for s in traced.report["stalls"] if s["root_cause"] not in CPU_CAUSES],
                         [])
        blocked_ns = sum(thread["blocked_ns"] for thread in traced.report["threads"])
        self.assertLess(sum(s["duration_ns"] for s in traced.report["stalls"]), blocked_ns / 20)

    @noisy
    def test_slow_code_and_a_late_reply_are_still_found(self) -> None:
        traced, _ = self.attach(scenario("stalls", "slow-but-unhindered"), "--kernel")
        self.assertIn("sort_everything", traced.report["longest_runs"][0]["stack"])
        self.assertIn("await_reply", traced.report["unusual_waits"][0]["stack"])
        self.assertNotIn("reply_when_due", [w["function"] for w in traced.report["unusual_waits"]])
        self.assertRegex(traced.stdout, r"^\S+ \(\d+\) waited for .*\sin\sawait_reply")
        self.assertIn("sort_everything", traced.stdout)
