"""`hybridtrace diff`, on generated reports and recordings and on the committed captures."""
import gzip
import json
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

from selftests.lib.paths import HYBRIDTRACE, ROOT
from selftests.lib.reports import MS, US, endpoint, latencies, report, series
from selftests.lib.tracing import TIMEOUT_S, Json, Word, words

FIXTURES = ROOT / "tests/fixtures"
USUAL = report(endpoint(latencies(MS)))
TRIPLED = report(endpoint(latencies(3 * MS, seed=1)))


def worker_text(busy_ms: int) -> bytes:
    """The text of perf script for a worker that runs so long in each 20 ms, for two seconds."""
    lines = []
    for start_ms in range(1000, 3000, 20):
        lines.append(f"swapper 0 [000] {start_ms / 1e3:.6f}: sched:sched_switch: "
                     "swapper/0:0 [120] R ==> worker:7 [120]")
        for at_ms in range(start_ms, start_ms + busy_ms):
            lines += [f"worker 7 [000] {(at_ms + 0.5) / 1e3:.6f}: 1000000 cpu-clock:",
                      "\t2010 compress+0x10 (/worker)", "\t1010 main+0x10 (/worker)", ""]
        lines.append(f"worker 7 [000] {(start_ms + busy_ms) / 1e3:.6f}: sched:sched_switch: "
                     "worker:7 [120] S ==> swapper/0:0 [120]")
    return "\n".join([*lines, ""]).encode()


class DiffTest(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def run_tool(self, *arguments: Word, status: int = 0, stdin: bytes = b"") -> tuple[str, str]:
        done = subprocess.run(words(HYBRIDTRACE, *arguments), cwd=self.folder, input=stdin,
                              capture_output=True, timeout=TIMEOUT_S)
        self.assertEqual(done.returncode, status, done.stderr)
        return done.stdout.decode(), done.stderr.decode()

    def diff(self, before: Json | bytes, after: Json | bytes, *options: Word,
             status: int = 0) -> tuple[str, str]:
        for name, value in ("before", before), ("after", after):
            (self.folder / name).write_bytes(
                value if isinstance(value, bytes) else json.dumps(value).encode())
        return self.run_tool("diff", "before", "after", *options, status=status)

    def text(self, before: Json | bytes, after: Json | bytes) -> str:
        """Which must fit the screen. Its lines are joined."""
        lines = self.diff(before, after)[0].splitlines()
        self.assertLessEqual(len(lines), 24)
        self.assertLessEqual(max(map(len, lines)), 100)
        return " ".join(" ".join(lines).split())

    def result(self, before: Json | bytes, after: Json | bytes) -> Json:
        loaded: Json = json.loads(self.diff(before, after, "--json", "-")[0])
        return loaded

    def outcomes(self, before: list[int], after: list[int]) -> dict[str, str]:
        [subject] = self.result(report(endpoint(before)), report(endpoint(after)))["subjects"]
        return {figure["figure"]: figure["text"] for figure in subject["figures"]}


class Noise(DiffTest):
    def test_runs_that_wander_alike_are_unchanged(self) -> None:
        """Taken as independent, their requests would differ by many standard errors."""
        runs = [report(endpoint(latencies(MS, seed, drift=0.05))) for seed in range(21)]
        outcomes = [self.result(*pair)["outcome"] for pair in zip(runs, runs[1:])]
        self.assertEqual(outcomes, ["unchanged"] * 20)

    def test_a_fifth_more_shows_in_steady_runs(self) -> None:
        usual, slower = latencies(MS, drift=0.003), latencies(1.2 * MS, seed=1, drift=0.003)
        self.assertEqual(self.outcomes(usual, slower)["p50"], "worse")
        self.assertEqual(self.outcomes(slower, usual)["p50"], "better")

    def test_a_tail_can_grow_alone(self) -> None:
        tail = [ns * (4 if i % 50 == 0 else 1) for i, ns in enumerate(latencies(MS, 1, drift=0))]
        self.assertEqual(self.outcomes(latencies(MS, drift=0), tail),
                         {"p50": "noise", "mean": "noise", "p99": "worse"})

    def test_one_burst_is_mentioned_but_proves_nothing(self) -> None:
        burst = latencies(MS, 1, factor=lambda at: 200 if 0.3 < at < 0.305 else 1)
        self.assertRegex(self.text(USUAL, report(endpoint(burst))),
                         r"^Unchanged: .* The mean went from .* one burst")

    def test_trouble_for_half_of_the_time_is_no_noise(self) -> None:
        half = latencies(MS, 1, factor=lambda at: 10 if at > 0.55 else 1)
        self.assertEqual(self.outcomes(latencies(MS), half)["mean"], "worse at times")

    def test_few_requests_tell_nothing(self) -> None:
        few = report(endpoint(latencies(9 * MS, count=10)))
        self.assertRegex(self.text(USUAL, few), "^Cannot tell: .* 2,000 and 10 requests")
        self.assertIn("cannot rule", self.diff(USUAL, few, "--fail-above", 10)[1])

    def test_wild_runs_tell_nothing(self) -> None:
        wild = report(endpoint(latencies(MS, factor=lambda at: 8 if at * 4 % 1 < 0.5 else 1)))
        self.assertRegex(self.text(wild, wild), "^Cannot tell: .* varies too much")

    def test_differences_of_the_recordings_are_said(self) -> None:
        text = self.text(USUAL, report(endpoint(latencies(MS, count=4000)), host="web2",
                                       lost={"kernel_events": 5}, is_cut_off=True))
        for remark in ("rate of requests changed by +100%", "Lost: data in AFTER",
                       "the end of AFTER", "host differs: web1, then web2"):
            self.assertIn(remark, text)


class Explanations(DiffTest):
    def test_a_new_quota_is_named(self) -> None:
        stall = {"cause": "throttled", "cgroup": "/shop", "quota_ns": 20 * MS,
                 "period_ns": 100 * MS}
        after = report(endpoint([5 * MS] * 500, cause="throttled"), stalls=[stall])
        self.assertIn("5.00 ms more in throttled, by a CPU quota of 20.0 ms in 100 ms for /shop.",
                      self.text(USUAL, after))

    def test_a_compilers_copy_is_the_same_function(self) -> None:
        result = self.result(report(endpoint([MS] * 500, function="parse.isra.0")),
                             report(endpoint([3 * MS] * 500, function="parse.constprop.2")))
        self.assertEqual(result["subjects"][0]["reasons"][0]["functions"],
                         [{"function": "parse", "before_ns": MS, "after_ns": 3 * MS}])

    def test_without_requests_stalls_count_for_each_second(self) -> None:
        culprits = [{"thread": f"backup-{i}", "share_ns": 200 * MS} for i in (1, 2)]
        after = report(
            causes=[{"cause": "cpu_contention", "stalled_ns": 400 * MS, "culprits": culprits}],
            profile={"waits": [{"cause": "cpu_contention", "time_ns": 400 * MS}],
                     **USUAL["profile"]},
            stall_series=series([4 * MS] * 100))
        self.assertRegex(self.text(report(), after),
                         "^Worse: .* stalled time went from 0 to 400 ms .* due to backup[.]")
        self.diff(report(), after, "--fail-above", 1000, status=3)

    def command(self, life_ms: int, has_exited: bool = True) -> Json:
        """A shell that waits for a child."""
        step = {"pid": 9, "thread": "cc1", "cause": "running", "duration_ns": life_ms * MS}
        return report(duration_ns=life_ms * MS,
                      command={"tid": 7, "duration_ns": life_ms * MS, "path": [step]},
                      threads=[{**USUAL["threads"][0], "has_exited": has_exited}])

    def test_a_command_is_judged_by_its_run_time(self) -> None:
        outcomes = [self.result(self.command(400), self.command(ms))["outcome"]
                    for ms in (150, 420, 600, 900)]
        self.assertEqual(outcomes, ["better", "unchanged", "cannot_tell", "worse"])
        self.assertIn("500 ms more in running, above all in cc1",
                      self.text(self.command(400), self.command(900)))

    def test_a_command_that_was_cut_short_has_no_run_time(self) -> None:
        result = self.result(self.command(1000), self.command(3000, has_exited=False))
        self.assertEqual(result["subjects"][0]["per"], "second")
        self.assertIn("lengths, 1.00 s and 3.00 s", result["caveats"][0])

    def test_many_endpoints_and_hostile_names_fit_the_screen(self) -> None:
        name = "\x1b[2J\n</script>" + "\u754c" * 300
        before, after = (report(*(endpoint([ns] * 50, f"{name}{i}", name, name) for i in range(40)),
                                host=f"{name}{ns}", kernel=f"{name}{ns}", is_cut_off=True)
                         for ns in (MS, 3 * MS))
        self.assertNotIn("\x1b", self.text(before, after))
        self.assertEqual(len(self.result(before, after)["subjects"]), 40)


class Pairing(DiffTest):
    def pairs(self, before: dict[str, int], after: dict[str, int]) -> set[tuple[str, str]]:
        """Each endpoint is given with the thread that serves it."""
        result = self.result(*(report(*(endpoint([50 * US] * 50, name, tid=tid)
                                        for name, tid in side.items()))
                               for side in (before, after)))
        return {(subject["before"]["name"], subject["after"]["name"])
                for subject in result["subjects"] if subject["per"] == "request"}

    def test_ports_that_differ_go_by_their_server(self) -> None:
        self.assertEqual(self.pairs({":1": 7, ":2": 8}, {":3": 8, ":4": 7}),
                         {(":1", ":4"), (":2", ":3")})

    def test_a_pid_in_a_path_does_not_matter(self) -> None:
        self.assertEqual(self.pairs({"/api.11": 7, "/admin.11": 7}, {"/admin.5": 7, "/api.5": 7}),
                         {("/api.11", "/api.5"), ("/admin.11", "/admin.5")})

    def test_nothing_is_guessed(self) -> None:
        self.assertEqual(self.pairs({":1": 7, ":2": 7}, {":3": 7, ":4": 7}), set())
        self.assertEqual(self.pairs({":80": 7, ":1": 7}, {":80": 7, ":2": 8}), {(":80", ":80")})

    def test_a_server_that_stopped_answering_is_not_unchanged(self) -> None:
        self.assertRegex(self.text(USUAL, report()), "^Cannot tell: .* which only BEFORE has")


class Inputs(DiffTest):
    def saved(self, recording: bytes) -> bytes:
        return self.run_tool("report", "-", "--json", "-", stdin=recording)[0].encode()

    def test_a_recording_and_its_json_give_the_same(self) -> None:
        for pair in ((worker_text(1), worker_text(10)),
                     [(FIXTURES / f"{name}.capture").read_bytes()
                      for name in ("format-1", "convoy")]):
            results = [self.result(before, after) for before in (pair[0], self.saved(pair[0]))
                       for after in (pair[1], self.saved(pair[1]))]
            self.assertEqual(results, [results[0]] * 4)

    def test_perfs_text_gives_cpu_time_for_each_second(self) -> None:
        self.assertRegex(self.text(worker_text(4), worker_text(6)),
                         r"^Worse: .* CPU time went from 20\d ms to 30\d ms .* in compress[.]")

    def test_samples_alone_give_it_too(self) -> None:
        before, after = (re.sub(rb".*sched_switch.*\n", b"", worker_text(ms)) for ms in (4, 6))
        self.assertRegex(self.text(before, after),
                         r"^Worse: .* CPU time went from 20\d ms to 30\d ms .* in compress[.] "
                         "Not compared: stalled time")

    def test_old_json_says_what_it_lacks(self) -> None:
        old = (FIXTURES / "format-1.json").read_bytes()
        self.assertIn("the JSON of BEFORE is too old",
                      self.text(old, (FIXTURES / "format-1.capture").read_bytes()))
        kept = {key: USUAL["requests"][0][key]
                for key in ("source", "name", "count", "p50_ns", "p99_ns")}
        self.assertRegex(self.text(report(kept, profile=None), TRIPLED),
                         "^Worse: .* p50 .* Not compared: means, functions")

    def test_json_as_people_save_it(self) -> None:
        expected = self.result(USUAL, TRIPLED)
        text = json.dumps({**TRIPLED, "note": "\u00e9" * 600_000}, indent=2, ensure_ascii=False)
        windows = "\ufeff" + text.replace("\n", "\r\n")
        floats = json.dumps(json.loads(text, parse_int=float), sort_keys=True)
        for saved in (windows.encode(), windows.encode("utf-16-le"), windows.encode("utf-16-be"),
                      gzip.compress(windows.encode()), floats.encode()):
            self.assertEqual(self.result(USUAL, saved), expected)
            piped = self.run_tool("diff", "before", "-", "--json", "-", stdin=saved)[0]
            self.assertEqual(json.loads(piped)["subjects"], expected["subjects"])

    def test_bad_json_is_refused_with_the_cause(self) -> None:
        whole = json.dumps(USUAL).encode()
        cases: list[tuple[Json | bytes, str]] = [
            (whole[:-9], "cut off"), (gzip.compress(whole)[:-9], "cut off"),
            (whole + whole, "holds one report"), (whole.replace(b"web1", b"\xe9"), "UTF-8"),
            (b"", "is empty"), (b"[1]", "a JSON report, .* seems to be JSON"),
            (gzip.compress(b""), "empty once unpacked"), (gzip.compress(b"PERFILE2"), "gunzip"),
            (gzip.compress(bytes.fromhex("1000044678541600")), "timeline.*hybridtrace open"),
            (report(schema=2), "later hybridtrace"), ({"name": "x"}, '"schema" is missing'),
            (report(duration_ns="1"), '"duration_ns" is not a number'),
            (report(duration_ns=-1), "out of range"),
            (self.result(USUAL, USUAL), '"threads" is missing')]
        for bad, cause in cases:
            self.assertRegex(self.diff(USUAL, bad, status=1)[1], f"^hybridtrace: after .*{cause}")


class CommandLine(DiffTest):
    def test_fail_above(self) -> None:
        usual, slower = report(endpoint([MS] * 500)), report(endpoint([1500 * US] * 500))
        self.assertIn("Worse", self.diff(usual, slower, "--fail-above", "49.5%", status=3)[0])
        self.diff(usual, slower, "--fail-above", 50)
        self.diff(usual, slower)
        self.diff(slower, usual, "--fail-above", 0)

    def test_bad_usage(self) -> None:
        for arguments in (["a"], ["a", "b", "c"], ["-", "-"], ["a", "b", "-o", "c"],
                          ["a", "b", "--fail-above", "nan"], ["a", "b", "--fail-above=-1"]):
            self.run_tool("diff", *arguments, status=2)

    def test_no_input_is_overwritten_and_no_timeline_written(self) -> None:
        self.assertIn("is the input", self.diff(USUAL, TRIPLED, "--json", "after", status=1)[1])
        self.assertIn("Worse", self.diff(USUAL, TRIPLED, "--json", "out")[0])
        self.assertEqual(json.loads((self.folder / "out").read_text())["outcome"], "worse")
        self.assertEqual({path.name for path in self.folder.iterdir()}, {"before", "after", "out"})
