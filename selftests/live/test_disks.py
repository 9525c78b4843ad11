"""Waits for a real disk: the report must name it, who kept it busy, and the limit that held."""
from pathlib import Path

from selftests.lib import disk
from selftests.lib.emulation import IS_EMULATED
from selftests.lib.tracing import Json, LiveTest, Traced, Word, noisy, scenario

OPTIONS = ("--kernel", "--calls", "none", "--top", 1000)


def disk_stalls(traced: Traced) -> list[Json]:
    return [stall for stall in traced.report["stalls"] if stall["cause"] == "disk_io"]


class DiskTest(LiveTest):
    def setUp(self) -> None:
        super().setUp()
        self.folder = self.enterContext(disk.private(192))
        device = disk.behind(self.folder)
        assert device, f"{self.folder} is on no block device"
        self.device = device

    def use(self, *arguments: Word) -> list[str]:
        return ["env", f"DISK_FOLDER={self.folder}", *scenario("disk", *arguments)]


class Neighbours(DiskTest):
    def stalls_blamed_on_bulk(self, is_direct: int, *options: Word) -> list[Json]:
        """Another small writer is held up as well, and must get no blame."""
        fellow = self.start(self.use("commits", 1_000_000))
        target = self.start(self.use("commits", 15 if IS_EMULATED else 100))
        tracer = self.tracer("-p", target.pid, *OPTIONS, *options)
        bulk = self.start(self.use("bulk", is_direct))
        fellow.go()
        target.finish()
        bulk.kill()
        fellow.kill()
        traced = tracer.wait()
        blamed = [culprit["tid"] for total in traced.report["causes"]
                  if total["cause"] == "disk_io" for culprit in total["culprits"]]
        self.assertEqual(blamed[:1], [bulk.pid], traced.stdout)
        self.assertNotIn(fellow.pid, blamed, traced.stdout)
        stalls = [stall for stall in disk_stalls(traced) if stall["disk"]
                  and [culprit["tid"] for culprit in stall["culprits"][:1]] == [bulk.pid]]
        self.assertEqual({stall["disk"] for stall in stalls}, {self.device.name})
        return stalls

    @noisy
    def test_a_direct_writer_is_blamed_with_only_waits_recorded(self) -> None:
        stalls = self.stalls_blamed_on_bulk(1, "--syscalls", "waits")
        self.assertTrue(any(stall["disk_service_ns"] for stall in stalls))
        for stall in stalls:
            self.assertLessEqual((stall["disk_queue_ns"] or 0) + (stall["disk_service_ns"] or 0),
                                 stall["duration_ns"])

    @noisy
    def test_writeback_is_blamed_on_who_dirtied_the_file(self) -> None:
        self.assertIn("bulk", [stall["writeback_file"] for stall in self.stalls_blamed_on_bulk(0)])


class Throttling(DiskTest):
    def assert_held(self, stall: Json, group: Path, setting: str, value: int) -> None:
        limit = stall["limit"] or {}
        keys = "kind", "cgroup", "setting", "value", "device"
        self.assertEqual([limit.get(key) for key in keys],
                         ["io", f"/{group.name}", setting, value, self.device.number], stall)
        self.assertNotIn("faster storage", stall["advice"])

    @noisy
    def test_the_tighter_of_two_io_limits_is_named(self) -> None:
        for key, value, loose in ("wiops", 8, "wbps"), ("wbps", 16384, "wiops"):
            with disk.io_cgroup() as group:
                target = self.start([*group.prefix(), *self.use("commits", 3)])
                disk.limit(group.path, self.device, loose, 100_000_000)
                setting = disk.limit(group.path, self.device, key, value)
                tracer = self.tracer("-p", target.pid, *OPTIONS)
                target.finish()
                self.assert_held(disk_stalls(tracer.wait())[0], group.path, setting, value)
            (self.folder / "log").unlink()  # under v2 its writes would stay with that cgroup

    @noisy
    def test_the_flight_recorder_keeps_the_limit_and_the_disk(self) -> None:
        group = self.enterContext(disk.io_cgroup())
        target = self.start([*group.prefix(), *self.use("commits", 4)])
        setting = disk.limit(group.path, self.device, "wiops", 4)
        tracer = self.tracer("-p", target.pid, *OPTIONS, "--trigger", "stall:150ms")
        target.finish()
        stall = tracer.wait().report["triggers"][0]["stall"]
        self.assert_held(stall, group.path, setting, 4)
        self.assertEqual(stall["disk"], self.device.name)

    @noisy
    def test_dirty_throttling_is_named(self) -> None:
        """By the device's own limit, as the machine's would hold up everybody."""
        settings = Path("/sys/class/bdi", self.device.number)
        if not self.device.name.startswith("loop") or not (settings / "max_bytes").exists():
            self.skipTest("this needs a loop device, and Linux 6.2 to limit its dirty pages")
        self.addCleanup((settings / "max_ratio").write_text, "100")
        self.addCleanup((settings / "strict_limit").write_text, "0")
        (settings / "strict_limit").write_text("1")
        (settings / "max_bytes").write_text(str(1 << 20))
        traced, _ = self.attach(self.use("dirty", 16), *OPTIONS)
        limits = [stall["limit"] for stall in disk_stalls(traced) if stall["limit"]]
        self.assertEqual({(limit["kind"], limit["setting"], limit["device"]) for limit in limits},
                         {("dirty", "bdi max_ratio", self.device.number)}, traced.stdout)
        self.assertLessEqual(limits[0]["value"], 2 << 20)
