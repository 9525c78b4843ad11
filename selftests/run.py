"""Runs test suites and prints one total.

unit    cmocka programs under tests/; need no privileges
offline selftests/offline/test_*.py; run the program on files, and ask nothing of the kernel
live    cmocka programs and test_*.py in selftests/live/; trace on the running kernel
runtimes selftests/runtimes/test_*.py; trace Python, Java, Go and Node
browser selftests/browser/test_*.py; open the HTML pages in headless Chromium
guest   selftests/guest/test_*.py; boot QEMU
configs selftests/configs/test_*.py; boot kernels that are built or set up in special ways
static  selftests/static/test_*.py; run what `make static` built, here and in a guest
shared  selftests/shared/test_*.py; need Perfetto and the corpus in $SHARED

With CI set, a skipped test is a failure.
"""
import argparse
import os
import re
import signal
import subprocess
import sys
import time
import unittest
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from selftests.lib import retry, sanitizer
from selftests.lib.namespace import confine
from selftests.lib.paths import BUILD, ROOT

CMOCKA_SOURCES = {"unit": "tests", "live": "selftests/live"}
PYTHON_PACKAGES = {name: f"selftests.{name}"
                   for name in ("offline", "live", "runtimes", "browser", "guest", "configs",
                                "static", "shared")}


@dataclass
class Totals:
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    retries: int = 0


def run_cmocka(program: Path, totals: Totals) -> None:
    done = subprocess.run([program], cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                          text=True, errors="replace", env=os.environ | {"BUILD": str(BUILD)})
    passed = len(re.findall(r"^\[ +OK \]", done.stdout, re.M))
    skipped = sum(map(int, re.findall(r"^\[ +SKIPPED \] (\d+) test", done.stdout, re.M)))
    failed = sum(map(int, re.findall(r"^\[ +FAILED +\] (\d+) test", done.stdout, re.M)))
    reports = sanitizer.take_reports()
    if not failed and (done.returncode != 0 or not passed + skipped or reports):
        failed = 1
    if failed or skipped:
        print(done.stdout, *reports, sep="\n")
    print(f"{'FAIL' if failed else 'ok  '} {program.relative_to(BUILD)} ({passed} tests)")
    totals.passed += passed
    totals.failed += failed
    totals.skipped += skipped


def cases(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in suite:
        if isinstance(test, unittest.TestSuite):
            yield from cases(test)
        else:
            yield test


class Result(unittest.TestResult):
    """Prints a line for each test as it ends."""

    def __init__(self, totals: Totals) -> None:
        super().__init__()
        self.totals = totals
        self.since_s = time.monotonic()

    def stopTest(self, test: unittest.TestCase) -> None:
        super().stopTest(test)
        while retry.retries:
            print(f"retry {retry.retries.pop(0)}")
            self.totals.retries += 1
        if reports := sanitizer.take_reports():
            self.errors.append((test, "\n".join(reports)))
        if not self.flush():
            self.totals.passed += 1
            print(f"ok   {test.id()} ({time.monotonic() - self.since_s:.1f} s)")
        self.since_s = time.monotonic()

    def flush(self) -> bool:
        """Prints what went wrong since the last call, class set-up included."""
        problems = self.errors + self.failures
        for test, text in problems:
            print(f"FAIL {test.id()}\n{text}")
        for test, reason in self.skipped:
            print(f"skip {test.id()}: {reason}")
        self.totals.failed += len(problems)
        self.totals.skipped += len(self.skipped)
        anything = bool(problems or self.skipped)
        self.errors, self.failures, self.skipped = [], [], []
        return anything

    def startTest(self, test: unittest.TestCase) -> None:
        self.flush()
        super().startTest(test)


def is_left_out(name: str, skips: Sequence[Sequence[str]], totals: Totals) -> bool:
    for pattern, reason in skips:
        if re.search(pattern, name):
            print(f"skip {name}: {reason}")
            totals.skipped += 1
            return True
    return False


def run_python(package: str, only: str, skips: Sequence[Sequence[str]], totals: Totals) -> None:
    files = sorted((ROOT / package.replace(".", "/")).glob("test_*.py"))
    loaded = unittest.defaultTestLoader.loadTestsFromNames([f"{package}.{f.stem}" for f in files])
    result = Result(totals)
    unittest.TestSuite(t for t in cases(loaded) if "_FailedTest" in t.id()
                       or re.search(only, t.id()) and not is_left_out(t.id(), skips, totals)
                       ).run(result)
    result.flush()


def run_suite(suite: str, only: str, skips: Sequence[Sequence[str]], totals: Totals) -> None:
    if suite in CMOCKA_SOURCES:
        for source in sorted((ROOT / CMOCKA_SOURCES[suite]).rglob("test_*.c")):
            name = source.relative_to(ROOT).with_suffix("")
            if re.search(only, str(name)):
                run_cmocka(BUILD / name, totals)
    if suite in PYTHON_PACKAGES:
        run_python(PYTHON_PACKAGES[suite], only, skips, totals)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="+", choices=["unit", *PYTHON_PACKAGES])
    parser.add_argument("--only", default="", help="regular expression on test names")
    parser.add_argument("--skip", nargs=2, metavar=("PATTERN", "REASON"), action="append",
                        default=[], help="Python tests that cannot run here")
    parser.add_argument("--sanitized", action="store_true",
                        help="the tracer is built with sanitizers, whose reports fail a test")
    options = parser.parse_args()
    # A script's `&` and nohup leave these ignored, which the programs under test would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    if {"offline", "live", "runtimes", "browser", "static", "shared"} & set(options.suites):
        confine()
    sys.stdout = open(sys.stdout.fileno(), "w", buffering=1, errors="replace", closefd=False)

    totals = Totals()
    with sanitizer.collecting() if options.sanitized else nullcontext():
        for suite in options.suites:
            run_suite(suite, options.only, options.skip, totals)

    if os.environ.get("CI") and totals.skipped:
        print("CI must run every test: the skipped ones count as failed")
        totals.failed, totals.skipped = totals.failed + totals.skipped, 0
    if totals.retries:
        print(f"Retries after outside noise: {totals.retries}")
    print(f"{totals.passed} passed, {totals.failed} failed, {totals.skipped} skipped")
    return 1 if totals.failed or not totals.passed + totals.skipped else 0


if __name__ == "__main__":
    sys.exit(main())
