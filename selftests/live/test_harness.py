"""The harness itself: what it retries, what it measures, and what it lets pass."""
import contextlib
import io
import itertools
import subprocess
import sys
import unittest
from collections.abc import Callable
from unittest import mock

from selftests import run
from selftests.lib import noise, retry, sanitizer, tracing
from selftests.lib.chance import assert_nearly_all
from selftests.lib.noise import Counters, Noise, NoiseMeter
from selftests.lib.tracing import READY_LINE, LiveTest, hybridtrace, noisy

QUIET, BUSY, STOLEN = Noise(1000, 20, 10), Noise(1000, 300, 0), Noise(1000, 0, 40)
SPIN = "import time\nwhile time.process_time() < 0.3: pass"


class Retries(LiveTest):
    def outcome(self, body: Callable[[LiveTest, int], object],
                heard: Noise = BUSY) -> tuple[int, int, bool]:
        """The tries of a noisy test, the retries that the runner counted, and whether it passed."""
        tries = itertools.count()

        class Inner(LiveTest):
            @noisy
            def runTest(self) -> None:
                body(self, next(tries))

        totals = run.Totals()
        with mock.patch.object(NoiseMeter, "read", return_value=heard), \
                mock.patch.object(retry, "IS_EMULATED", False), \
                contextlib.redirect_stdout(io.StringIO()) as output:
            Inner().run(run.Result(totals))
        self.printed = output.getvalue()
        self.assertEqual(bool(totals.passed), not totals.failed)
        return next(tries), totals.retries, bool(totals.passed)

    def replace_tracer(self, script: str) -> None:
        program = self.new_folder() / "hybridtrace"
        program.write_text(f"#!/bin/sh\nulimit -c 0\n{script}\n")
        program.chmod(0o755)
        self.enterContext(mock.patch.object(tracing, "HYBRIDTRACE", program))

    def test_a_failure_on_a_quiet_machine_is_final(self) -> None:
        self.assertEqual(self.outcome(lambda test, n: test.assertEqual(n, 1), QUIET), (1, 0, False))

    def test_a_failure_amid_noise_is_retried_and_printed(self) -> None:
        for heard in BUSY, STOLEN:
            self.assertEqual(self.outcome(lambda test, n: test.assertEqual(n, 1), heard),
                             (2, 1, True))
            self.assertRegex(self.printed, f"^retry .*runTest: {heard}.*0 != 1\nok ")

    def test_lasting_noise_passes_nothing(self) -> None:
        self.assertEqual(self.outcome(lambda test, _: test.fail()), (3, 2, False))

    def test_a_subtest_fails_its_try(self) -> None:
        def body(test: LiveTest, _: int) -> None:
            with test.subTest(colour="red"):
                test.fail()
        self.assertEqual(self.outcome(body, QUIET), (1, 0, False))
        self.assertIn("'colour': 'red'", self.printed)

    def test_a_crash_or_a_wrong_status_is_final(self) -> None:
        ready = f"echo {READY_LINE} >&2"
        for script in "kill -SEGV $$", f"{ready}; kill -SEGV $$", f"{ready}; exit 1":
            self.replace_tracer(script)
            self.assertEqual(self.outcome(lambda test, _: test.tracer().wait()), (1, 0, False))
            self.assertEqual(self.outcome(lambda test, _: test.assertEqual(
                hybridtrace(cwd=test.new_folder()).returncode, 0)), (1, 0, False))

    def test_a_crash_that_the_test_did_not_wait_for_is_final(self) -> None:
        def body(test: LiveTest, tries: int) -> None:
            tracing.wait_for_state(test.tracer().process.pid, "Z")
            test.assertEqual(tries, 1)
        self.replace_tracer(f"echo {READY_LINE} >&2; kill -ABRT $$")
        self.assertEqual(self.outcome(body), (1, 0, False))

    def test_a_sanitizer_report_is_final_and_fails_a_test_that_passed(self) -> None:
        self.replace_tracer(f'echo heap-use-after-free > "${sanitizer.VARIABLE}/report.$$"')
        for is_passing in True, False:
            with sanitizer.collecting():
                self.assertEqual(self.outcome(lambda test, _: test.assertTrue(
                    hybridtrace(cwd=test.new_folder()) and is_passing)), (1, 0, False))
            self.assertIn("heap-use-after-free", self.printed)


class Measuring(LiveTest):
    def test_noise_is_the_busy_time_that_is_not_ours(self) -> None:
        start = Counters(time_ms=5000, cpus=4, idle_ms=900, steal_ms=70, ours_ms=100)
        end = Counters(time_ms=6000, cpus=4, idle_ms=3400, steal_ms=80, ours_ms=1300)
        self.assertEqual(end.noise_since(start), Noise(1000, 300, 10))

    def test_children_count_as_ours_once_alive_or_reaped(self) -> None:
        before_ms = noise.read_counters().ours_ms
        child = self.start([sys.executable, "-c", SPIN + "\nprint('\"ready\"', flush=True)\n"
                            "import sys\nsys.stdin.read()"])
        alive_ms = noise.read_counters().ours_ms
        child.finish()
        self.assertGreater(alive_ms - before_ms, 250)
        self.assertAlmostEqual(noise.read_counters().ours_ms, alive_ms,
                               delta=(alive_ms - before_ms) * 0.8)

    def test_work_outside_the_namespace_is_noise(self) -> None:
        meter = self.start(["unshare", "-mpf", "--mount-proc", "--kill-child", sys.executable, "-c",
                            "import sys\nfrom selftests.lib.noise import NoiseMeter\n"
                            "meter = NoiseMeter()\nprint('\"ready\"', flush=True)\n"
                            "sys.stdin.read()\n"
                            "print('{\"outside_ms\": %d}' % meter.read().outside_ms)"])
        subprocess.run([sys.executable, "-c", SPIN], check=True)
        self.assertGreater(meter.finish()["outside_ms"], 200)


class Chance(unittest.TestCase):
    def passes(self, are_right: list[bool]) -> bool:
        with contextlib.suppress(AssertionError):
            assert_nearly_all(are_right)
            return True
        return False

    def test_a_coin_passes_once_in_200_times_at_most(self) -> None:
        for cases in 0, 5, 8, 12:
            tosses = list(itertools.product((True, False), repeat=cases))
            self.assertLessEqual(sum(self.passes(list(toss)) for toss in tosses), len(tosses) / 200)

    def test_a_few_misses_pass(self) -> None:
        self.assertEqual([self.passes([True] * right + [False] * wrong)
                          for right, wrong in ((13, 2), (12, 3), (80, 20), (79, 21))],
                         [True, False, True, False])
