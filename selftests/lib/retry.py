"""Repeats a test whose check failed while the machine was measurably disturbed."""
import unittest
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import TypeVar
from unittest import mock

from selftests.lib import sanitizer
from selftests.lib.emulation import IS_EMULATED
from selftests.lib.noise import NoiseMeter

Case = TypeVar("Case", bound=unittest.TestCase)

TRIES = 3
# A line for each retry so far. The runner prints and counts them.
retries: list[str] = []
# The exit status of each hybridtrace that failed where the test, not the harness, checks it.
failed_runs: list[int] = []


class Disturbed(Exception):
    """A check failed, and outside noise may be why."""


@contextmanager
def _raising_subtest(*message: object, **parameters: object) -> Iterator[None]:
    """A real subtest would report its failure instead of raising it."""
    try:
        yield
    except AssertionError as failure:
        failure.add_note(f"in the subtest {message} {parameters}")
        raise


def _try_once(case: Case, test: Callable[[Case], None]) -> None:
    failed_before = len(failed_runs)
    meter = NoiseMeter()
    try:
        with mock.patch.object(case, "subTest", _raising_subtest):
            test(case)
    except AssertionError as failure:
        noise = meter.read()
        if len(failed_runs) > failed_before or sanitizer.has_reports():
            raise
        if IS_EMULATED:  # The emulator takes half of each CPU's time, and reports no steal.
            raise Disturbed("emulated CPUs take turns on one thread of the host") from failure
        if noise.is_measurable:
            raise Disturbed(str(noise)) from failure
        failure.add_note(f"Not retried, since the machine was quiet: {noise}.")
        raise


def noisy(test: Callable[[Case], None]) -> Callable[[Case], None]:
    """For a test that other work on the machine can spoil. Only Disturbed leads to another try."""
    @wraps(test)
    def try_until_undisturbed(self: Case) -> None:
        for _ in range(TRIES - 1):
            try:
                return _try_once(self, test)
            except Disturbed as noise:
                # Cleaning up finds a tracer that crashed unnoticed.
                if not self.doCleanups():
                    raise
                failure = str(noise.__cause__).partition("\n")[0][:200]
                retries.append(f"{self.id()}: {noise}; the failure was: {failure}")
                self.setUp()
        _try_once(self, test)
    return try_until_undisturbed
