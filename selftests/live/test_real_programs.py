"""Stalls of programs that know nothing of us. docs/guide.md shows some."""
import re
import subprocess
import tempfile
from pathlib import Path

from selftests.lib import cgroup
from selftests.lib.chance import assert_nearly_all
from selftests.lib.emulation import IS_EMULATED
from selftests.lib.redis import Redis
from selftests.lib.tracing import Json, LiveTest, noisy

ON_CPU_0 = ("taskset", "-c", "0")
URGENT = ("nice", "-n", "-8")


class RealPrograms(LiveTest):
    def start_hog(self) -> int:
        with open("/dev/urandom", "rb") as noise:
            hog = subprocess.Popen([*ON_CPU_0, *URGENT, "gzip"], stdin=noise,
                                   stdout=subprocess.DEVNULL)
        self.addCleanup(hog.wait)
        self.addCleanup(hog.kill)
        return hog.pid

    def trace(self, redis: Redis, requests: int, cause: str) -> list[Json]:
        """The stalls with that cause, which must have cost more than any other."""
        tracer = self.tracer("-p", redis.pid, "--kernel", "--min-stall", "100us", "--top", 1000)
        redis.benchmark(requests, "set", clients=8, prefix=URGENT)
        report = tracer.interrupt().report
        self.assertEqual(report["causes"][0]["cause"], cause, report["causes"])
        return [stall for stall in report["stalls"] if stall["cause"] == cause]

    @noisy
    def test_redis_beside_a_cpu_hog(self) -> None:
        redis = self.enterContext(Redis(self.new_folder(), prefix=(*ON_CPU_0, *URGENT)))
        hog_pid = self.start_hog()
        stalls = self.trace(redis, 10_000, "cpu_contention")[:20]
        assert_nearly_all([stall["culprits"][0]["pid"] == hog_pid and "aeMain" in stall["stack"]
                           and bool(stall["culprits"][0]["stack"]) for stall in stalls], stalls)

    @noisy
    def test_redis_under_a_quota(self) -> None:
        group = self.enterContext(cgroup.quota(10_000))
        redis = self.enterContext(Redis(self.new_folder(), prefix=group.prefix()))
        worst = self.trace(redis, 5_000, "throttled")[0]
        self.assertEqual((worst["cgroup"], worst["quota_ns"], worst["culprits"][0]["pid"]),
                         (f"/{group.path.name}", 10_000_000, redis.pid))
        self.assertIn("aeMain", worst["stack"])

    @noisy
    def test_redis_with_appendfsync_always(self) -> None:
        folder = Path(self.enterContext(tempfile.TemporaryDirectory(dir="/var/tmp")))
        redis = self.enterContext(Redis(folder, "--appendonly", "yes", "--appendfsync", "always",
                                        prefix=("chrt", "-f", "1")))
        worst = self.trace(redis, 2_000, "disk_io")[0]
        self.assertEqual(worst["syscall"], "fdatasync")
        self.assertRegex(worst["file"], f"^{folder}/.*aof$")
        self.assertIn("flushAppendOnlyFile", worst["stack"])

    @noisy
    def test_the_maximum_of_cyclictest(self) -> None:
        hog_pids = {self.start_hog(), self.start_hog()}
        traced, _ = self.launch([*URGENT, "cyclictest", "--quiet", "--affinity=0", "--threads=1",
                                 "--duration=1", "--policy=other", "--laptop"],
                                "--kernel", "--min-stall", "200us", "--top", 1000)
        found = re.search(r"T: 0 \( *(\d+)\).*Max: *(\d+)", traced.stdout)
        assert found, traced.stdout
        worst = next(stall for stall in traced.report["stalls"]
                     if stall["tid"] == int(found[1]) and stall["syscall"] == "clock_nanosleep")
        self.assertEqual(worst["cause"], "cpu_contention")
        self.assertIn(worst["culprits"][0]["pid"], hog_pids)
        # Its figure includes the timer's slack, and the way into the kernel and out.
        self.assertLess(worst["duration_ns"] / 1000, int(found[2]) + 300)
        if not IS_EMULATED:  # CPUs that take turns get their timers milliseconds late
            self.assertGreater(worst["duration_ns"] / 1000, int(found[2]) - 300)
