"""Waits that the kernel causes: the report must name the limit, the lock or the work."""
import signal

from selftests.lib.memory_limit import Limited, memory_limit
from selftests.lib.tracing import Facts, Json, LiveTest, noisy, scenario

OPTIONS = ("--kernel", "--top", 10_000)
LIMIT_MIB = 16


def naming_a_limit(report: Json) -> list[Json]:
    return [s for s in report["stalls"] if s["limit"] and s["limit"]["kind"] == "memory"]


def limits_named(report: Json) -> set[tuple[str, str, int]]:
    return {(s["limit"]["cgroup"], s["limit"]["setting"], s["limit"]["value"])
            for s in naming_a_limit(report)}


def longest_waits(report: Json, facts: Facts) -> list[tuple[Json, Json]]:
    """Each round of a contest for a lock, with the stalls within its longest wait."""
    return [(truth, stall) for truth in facts.lines if "wait_ns" in truth
            for stall in report["stalls"] if stall["tid"] == truth["waiter_tid"]
            and stall["start_ns"] < truth["start_ns"] + truth["wait_ns"]
            and stall["end_ns"] > truth["start_ns"]]


class MemoryLimits(LiveTest):
    def assert_named(self, report: Json, limited: Limited, effects: set[str]) -> list[Json]:
        self.assertEqual(limits_named(report), {(limited.cgroup, limited.setting, limited.value)})
        stalls = [s for s in naming_a_limit(report) if s["limit"]["effect"] in effects]
        self.assertTrue(stalls, naming_a_limit(report))
        self.assertIn(f"raise {limited.setting} above", stalls[0]["advice"])
        return stalls

    @noisy
    def test_reclaim_names_the_limit_of_an_ancestor(self) -> None:
        limited = self.enterContext(memory_limit(LIMIT_MIB))
        traced, _ = self.launch(
            [*limited.inner.prefix(), *scenario("kernel_waits", "reclaim", LIMIT_MIB)], *OPTIONS)
        self.assert_named(traced.report, limited, {"reclaimed"})

    @noisy
    def test_evicted_pages_name_the_limit_without_syscalls(self) -> None:
        limited = self.enterContext(memory_limit(LIMIT_MIB))
        traced, facts = self.launch(
            [*limited.inner.prefix(), *scenario("kernel_waits", "refault", LIMIT_MIB)], *OPTIONS,
            "--syscalls", "waits")
        stalls = self.assert_named(traced.report, limited, {"refaulted", "major_faults"})
        self.assertIn("scan_index", [stall["function"] for stall in stalls])
        # The first scan also takes major faults, but in a cgroup that has room.
        self.assertEqual([s for s in stalls if s["function"] == "scan_index"
                          and s["end_ns"] < facts["squeezed_ns"]], [])

    @noisy
    def test_a_limit_with_room_is_not_named(self) -> None:
        limited = self.enterContext(memory_limit(512))
        traced, _ = self.launch(
            [*limited.inner.prefix(), *scenario("kernel_waits", "reclaim", 32)], *OPTIONS)
        self.assertIn("page_faults", [stall["cause"] for stall in traced.report["stalls"]])
        self.assertEqual(limits_named(traced.report), set())

    @noisy
    def test_a_snapshot_of_the_flight_recorder_names_the_limit(self) -> None:
        limited = self.enterContext(memory_limit(LIMIT_MIB))
        script = """ready() { echo '{"ready": 1}'; read -r _; }; ready; "$@"; ready"""
        shell = self.start([*limited.inner.prefix(), "sh", "-c", script, "sh",
                            *scenario("kernel_waits", "refault", LIMIT_MIB)])
        tracer = self.tracer("-p", shell.pid, *OPTIONS, "--window", "600s")
        shell.go("\n")
        shell.read_until("ready")
        tracer.process.send_signal(signal.SIGUSR2)
        traced = tracer.wait()
        self.assertEqual(limits_named(traced.report),
                         {(limited.cgroup, limited.setting, limited.value)})


class KernelLocks(LiveTest):
    def assert_held(self, contest: str, lock: str, waiting: str, holding: str) -> None:
        traced, facts = self.launch(scenario("kernel_waits", contest, 3), *OPTIONS)
        named = [(truth, stall) for truth, stall in longest_waits(traced.report, facts)
                 if stall["cause"] == "lock_wait" and stall["culprits"]]
        self.assertTrue(named, traced.stdout)
        truth, stall = max(named, key=lambda pair: int(pair[1]["duration_ns"]))
        holder = stall["culprits"][0]
        self.assertEqual((stall["kernel_lock"], stall["function"], holder["tid"],
                          holder["function"]), (lock, waiting, truth["holder_tid"], holding))

    @noisy
    def test_mmap_lock(self) -> None:
        self.assert_held("mmap-lock", "mmap_lock", "make_buffer", "load_table")

    @noisy
    def test_sleeping_for_an_inode(self) -> None:
        self.assert_held("inode-lock", "inode", "write_entry", "write_snapshot")

    @noisy
    def test_spinning_for_an_inode(self) -> None:
        self.assert_held("inode-lock-spin", "inode", "write_entry", "write_snapshot")


class Kworkers(LiveTest):
    @noisy
    def test_the_work_that_was_waited_for_is_named(self) -> None:
        traced, facts = self.launch(scenario("kernel_waits", "flush-work", 3), *OPTIONS)
        works = {link["work"] for stall in traced.report["stalls"] if stall["tid"] == facts["pid"]
                 for link in stall["chain"] if link["thread"].startswith("kworker")}
        # Before Linux 5.13 only its workqueue is known.
        self.assertTrue(works & {"refresh_vm_stats", "events"}, traced.stdout)
