"""Collects what ASan and UBSan report, wherever a test sends the tracer's stderr."""
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

VARIABLE = "HYBRIDTRACE_TEST_SANITIZER_REPORTS"
# Not one of hybridtrace's own.
EXIT_STATUS = 86


@contextmanager
def collecting() -> Iterator[None]:
    """Programs that start meanwhile write their reports where take_reports() finds them."""
    with tempfile.TemporaryDirectory(prefix="hybridtrace-sanitizer-") as folder:
        os.chmod(folder, 0o1777)  # some tests trace as nobody
        options = f"log_path={folder}/report:exitcode={EXIT_STATUS}:print_stacktrace=1"
        with mock.patch.dict(os.environ, {VARIABLE: folder, "ASAN_OPTIONS": options,
                                          "UBSAN_OPTIONS": options}):
            yield


def _files() -> list[Path]:
    return sorted(Path(os.environ[VARIABLE]).iterdir()) if VARIABLE in os.environ else []


def has_reports() -> bool:
    return bool(_files())


def take_reports() -> list[str]:
    """Those written since the last call."""
    reports = []
    for file in _files():
        reports.append(file.read_text(errors="replace"))
        file.unlink()
    return reports
