"""Timelines in the real Perfetto."""
import subprocess
from itertools import pairwise
from pathlib import Path

from selftests.lib import fxt
from selftests.lib.paths import ROOT, tool
from selftests.lib.redis import Redis
from selftests.lib.scenes import scene
from selftests.lib.tracing import EVENTS_ONLY, LiveTest, Traced, hybridtrace
from selftests.shared import perfetto

REQUESTS = 10000
SLICES = "slice join thread_track on track_id = thread_track.id join thread using (utid)"


@perfetto.required
class Perfetto(LiveTest):
    def scene_file(self, *words: str) -> Path:
        path = self.new_folder() / "scene.fxt"
        path.write_bytes(scene(*words))
        return path

    def test_states_and_wakers_are_the_storys(self) -> None:
        states, errno = perfetto.query(
            self.scene_file("story"),
            "select ts, dur, state, io_wait, waker.name from thread_state join thread using (utid)"
            " left join thread waker on waker.utid = waker_utid where thread.tid = 11 order by ts",
            "select extract_arg(arg_set_id, 'errno') from slice where name = 'read'")
        self.assertEqual(states, [
            (1000, 2300, "Running", None, None), (3300, 700, "D", 1, None),
            (4000, 500, "R", None, "irq 24"), (4500, 500, "Running", None, None),
            (5000, -1, "X", None, None)])
        self.assertEqual(errno, [("EAGAIN",)])

    def test_reused_slots_keep_their_names(self) -> None:
        [rows] = perfetto.query(
            self.scene_file("crowd", "gzip"),
            f"select depth, count(*) from {SLICES} where tid = ts / 100 % 600 + 1"
            " and slice.name = 'f' || iif(depth, 0, ts / 100 % 70000) group by depth")
        self.assertEqual(rows, [(0, 140000), (1, 140000)])

    def test_a_requests_flow_follows_its_path(self) -> None:
        folder = self.new_folder()
        subprocess.run([tool("long_capture"), folder / "capture", "proxy", "3000"], check=True)
        self.assertEqual(hybridtrace("convert", "capture", cwd=folder).returncode, 0)
        slices, flows = perfetto.query(
            folder / "trace.fxt.gz",
            f"select tid, ts, dur, depth from {SLICES} where category = 'request' and dur > 0"
            " and thread_track.name = 'slow requests'",
            f"with point as (select slice.id, tid, ts, slice.name from {SLICES})"
            " select a.tid, a.ts, a.name as from_name, b.tid as to_tid, b.ts as to_ts, b.name"
            " from flow join point a on a.id = slice_out join point b on b.id = slice_in"
            " where a.name != 'culprit'")
        timeline = fxt.read(folder / "trace.fxt.gz")
        self.assertEqual(len(timeline.paths), 10)
        beside = {number: track.beside_tid for number, track in timeline.tracks.items()}
        self.assertCountEqual(slices, [(beside[s.tid], s.start_ns, s.duration_ns, s.depth)
                                       for s in timeline.select("request")])
        self.assertCountEqual(flows, [
            (*a, *b) for path in timeline.paths
            for a, b in pairwise([(beside[path.whole.tid], path.whole.start_ns, path.whole.name),
                                  *((beside.get(w.tid, w.tid), w.time_ns, w.name)
                                    for w in path.waypoints)])])

    def test_stalls_have_their_flows_and_the_verdict_its_group(self) -> None:
        folder = self.new_folder()
        for records in "perfetto", "native":
            hybridtrace("convert", ROOT / "tests/fixtures/convoy.capture", "--sched-records",
                        records, cwd=folder).check_returncode()
            flows, verdict, [made_up] = perfetto.query(
                folder / "trace.fxt.gz",
                "select a.ts, b.ts as to_ts, b.dur from flow join slice a on a.id = slice_out"
                " join slice b on b.id = slice_in where b.category = 'stall'",
                "select name, ts, dur, depth from slice where category = 'verdict'",
                f"select count(*) from {SLICES} where tid >= {fxt.MADE_UP_IDS}")
            timeline = fxt.read(folder / "trace.fxt.gz")
            self.assertTrue(flows and verdict)
            self.assertCountEqual(flows, [(f.culprit.time_ns, f.stall.start_ns, f.stall.duration_ns)
                                          for f in timeline.flows])
            self.assertCountEqual(verdict, [(s.name, s.start_ns, s.duration_ns, s.depth)
                                            for s in timeline.verdict])
            self.assertEqual(made_up == (0,), records == "perfetto")

    def test_any_cpu_loads(self) -> None:
        folder = self.new_folder()
        for cpu in 1023, 1024, 4095:
            (folder / "text").write_text("".join(
                f"a {tid} [{cpu}] 1.00{tid}: sched:sched_switch: prev_comm=a prev_pid={tid} "
                f"prev_prio=120 prev_state=S ==> next_comm=a next_pid={tid + 1} next_prio=120\n"
                for tid in (7, 8)))
            done = hybridtrace("convert", "text", cwd=folder)
            self.assertEqual("--sched-records native" in done.stderr, cpu > 1023, done.stderr)
            self.assertEqual(perfetto.query(
                folder / "trace.fxt.gz",
                "select cpu, dur from sched join thread using (utid) where tid = 8"),
                [[(cpu, 1_000_000)]])

    def test_redis_loads_in_every_form(self) -> None:
        with Redis(self.new_folder()) as redis:
            tracer = self.tracer("-p", redis.pid, *EVENTS_ONLY)
            redis.benchmark(REQUESTS, clients=4)
            traced = tracer.interrupt()
        self.assertEqual(traced.report["lost"]["kernel_events"], 0)
        self.assertGreaterEqual(traced.thread(redis.pid)["syscalls"], 2 * REQUESTS)
        self.check_against_report(traced, traced.folder / "trace.fxt")
        for records in "perfetto", "native":
            with self.subTest(records):
                done = hybridtrace("convert", traced.capture, "--sched-records", records,
                                   "-o", "packed.fxt.gz", cwd=traced.folder)
                self.assertEqual(done.returncode, 0, done.stderr)
                self.check_against_report(traced, traced.folder / "packed.fxt.gz")

    def check_against_report(self, traced: Traced, path: Path) -> None:
        syscalls, running, [turns], wakers = perfetto.query(
            path,
            f"select tid, count(*) from {SLICES} where category = 'syscall' group by tid",
            "select tid, sum(dur) from sched join thread using (utid) group by tid",
            "select count(*) from sched join thread using (utid) where tid != 0",
            "select ts, thread.tid, waker.tid from thread_state join thread using (utid)"
            " join thread waker on waker.utid = waker_utid")
        targets = {thread["tid"]: thread for thread in traced.report["threads"]}
        for key, rows in ("syscalls", syscalls), ("running_ns", running):
            self.assertEqual({row for row in rows if row[0] in targets},
                             {(tid, row[key]) for tid, row in targets.items() if row[key]}, key)
        timeline = fxt.read(path)
        self.assertEqual(turns, (len(timeline.runs()),))
        # Each CPU gains a switch at either end, and more where the kernel left one unreported.
        added = 2 * len({switch.cpu for switch in timeline.switches})
        self.assertAlmostEqual(len(timeline.switches), traced.report["counts"]["switches"],
                               delta=added + len(timeline.switches) // 100)
        if timeline.sched_records == "perfetto":
            written = {(w.time_ns, w.tid, w.waker_tid) for w in timeline.wakings
                       if w.tid in targets}
            self.assertTrue(written)
            self.assertEqual({row for row in wakers if row[1] in targets}, written)
