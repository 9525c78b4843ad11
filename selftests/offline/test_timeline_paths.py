"""Slow requests and a command's critical path in the timeline, from generated captures."""
import json
import subprocess
from itertools import groupby, pairwise

from selftests.lib import fxt
from selftests.lib.paths import HYBRIDTRACE
from selftests.offline.test_windows import ALL_HISTORY, Case

SERVER, BACKEND, SHELL = 700, 900, 950
MS = 1_000_000


def threads_of(path: fxt.CriticalPath) -> list[int]:
    return [mark.tid for mark in path.waypoints if mark.name == "path in"]


def edges_of(path: fxt.CriticalPath) -> list[tuple[int, int]]:
    return [(step.start_ns, step.end_ns) for step in path.steps]


class Requests(Case):
    def setUp(self) -> None:
        super().setUp()
        self.capture = self.generate("proxy", 30_000)

    def test_the_reports_slowest_are_drawn_with_their_steps_and_flows(self) -> None:
        report, trace = self.convert(self.capture, 0, 0, 0)
        [endpoint] = report["requests"]
        drawn = {path.whole.start_ns: path for path in trace.paths}
        self.assertEqual(len(drawn), len(trace.paths))
        self.assertEqual(len(endpoint["slowest"]), 10)
        for request in endpoint["slowest"]:
            path = drawn[request["start_ns"]]
            self.assertEqual(
                (path.whole.name, path.whole.pid, path.whole.duration_ns, path.whole.args["peer"]),
                ("127.0.0.1:8080", SERVER, request["duration_ns"], request["peer"]))
            self.assertEqual(
                [(s.start_ns, s.duration_ns, s.args["tid"], s.args["cause"]) for s in path.steps],
                [(s["start_ns"], s["duration_ns"], s["tid"], s["cause"]) for s in request["path"]])
            self.assertEqual(threads_of(path), [SERVER, BACKEND, SERVER])
            visits = [list(steps) for _, steps in groupby(path.steps, lambda s: s.args["tid"])]
            self.assertEqual([mark.time_ns for mark in path.waypoints[1:]],
                             [time for steps in visits
                              for time in (steps[0].start_ns, steps[-1].end_ns)])

    def test_the_longest_step_is_the_backends_sleep(self) -> None:
        paths = self.convert(self.capture, 0, 0, 0)[1].paths
        steps = sorted((step for path in paths for step in path.steps),
                       key=lambda step: -step.duration_ns)
        self.assertRegex(steps[0].name, r"timer.*: backend \(900\)")
        self.assertAlmostEqual(steps[0].duration_ns, 10 * MS, delta=MS // 100)

    def test_requests_that_overlap_get_tracks_of_their_own(self) -> None:
        trace = self.convert(self.capture, 0, 0, 0)[1]
        wholes = sorted((path.whole for path in trace.paths), key=lambda whole: whole.start_ns)
        self.assertTrue([a for a, b in pairwise(wholes) if b.start_ns < a.end_ns])
        self.assertEqual({whole.depth for whole in wholes}, {0})
        self.assertEqual([trace.thread_names[tid] for tid in {whole.tid for whole in wholes}],
                         ["slow requests"] * 2)

    def test_from_and_to_clip_a_path(self) -> None:
        report, trace = self.convert(self.capture, 0, 0, 0)
        whole = max(trace.paths, key=lambda path: path.whole.duration_ns)
        start_ns, end_ns = whole.whole.start_ns + MS, whole.whole.start_ns + 2 * MS
        cut = self.convert(self.capture, 0, 0, 0, start_ns - report["start_ns"],
                           end_ns - report["start_ns"])[1]
        self.assertEqual([(edges_of(path), threads_of(path)) for path in cut.paths],
                         [([(start_ns, end_ns)], [BACKEND])] * 2)
        self.assertIn(whole.whole.duration_ns, [p.whole.args["duration_ns"] for p in cut.paths])

    def test_windows_change_nothing(self) -> None:
        for cut in (0, 0, 0), (30 * MS, 80 * MS, 0), (0, 0, 4000):
            self.assert_same(self.capture, [(9001, 30_000, ALL_HISTORY), (50_000, 30_000, 100_000)],
                             *cut)

    def test_past_the_limit_the_slowest_keep_their_paths_and_their_detail(self) -> None:
        whole = self.convert(self.capture, 0, 0, 0)[1]
        for limit in 1000, 4000:
            part = self.convert(self.capture, 0, 0, 0, 0, 0, limit)[1]
            waypoints = sum(len(path.waypoints) for path in part.paths)
            self.assertLessEqual(len(part.slices) + 2 * waypoints + 3 * len(part.switches) +
                                 len(part.wakings), limit)
            self.assertIn(edges_of(max(whole.paths, key=lambda path: path.whole.duration_ns)),
                          map(edges_of, part.paths))
        self.assertEqual(list(map(edges_of, part.paths)), list(map(edges_of, whole.paths)))
        holes = part.select("note")
        self.assertTrue(holes)
        self.assertFalse([path for path in part.paths for hole in holes
                          for edge in (path.whole.start_ns, path.whole.end_ns)
                          if hole.start_ns < edge < hole.end_ns])


class Command(Case):
    def test_its_path_is_drawn_only_through_several_processes(self) -> None:
        for children in 0, 2:
            subprocess.run([HYBRIDTRACE, "convert", self.generate("script", children), "--json",
                            "report.json"], cwd=self.folder, capture_output=True, check=True)
            self.assertTrue(json.loads((self.folder / "report.json").read_text())["command"])
            trace = fxt.read(self.folder / "trace.fxt.gz")
            self.assertEqual(
                [(trace.thread_names[path.whole.tid], threads_of(path)) for path in trace.paths],
                [("critical path", [SHELL, SHELL + 1, SHELL, SHELL + 2, SHELL])] * bool(children))
