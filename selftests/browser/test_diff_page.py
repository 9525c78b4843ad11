"""The page of `diff --html`, opened from a file in a browser that has no network."""
import json
import tempfile
import unittest
from pathlib import Path

from selftests.browser.chromium import browser
from selftests.lib.reports import MS, endpoint, report
from selftests.lib.tracing import hybridtrace

HOSTILE_NAME = "</script><img src=x onerror=alert(1)>"


class DiffPage(unittest.TestCase):
    def test_it_shows_each_endpoint_and_keeps_names_as_text(self) -> None:
        folder = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="hybridtrace-")))
        for name, duration_ns in ("before", MS), ("after", 3 * MS):
            (folder / name).write_text(json.dumps(report(
                endpoint([MS] * 500, ":81"),
                endpoint([duration_ns] * 500, HOSTILE_NAME, "lock_wait", HOSTILE_NAME))))
        done = hybridtrace("diff", "before", "after", "--html", "diff.html", cwd=folder)
        self.assertEqual(done.returncode, 0, done.stderr)

        page = browser().open(folder / "diff.html")
        self.assertEqual(page.problems, [])
        self.assertRegex(page.text(".verdict"), "^Worse: .* from 1.00 ms to 3.00 ms")
        self.assertEqual(page.texts(".subject h3"),
                         [f"Worse: requests to {HOSTILE_NAME}", "Unchanged: requests to :81"])
        self.assertEqual(page.texts(".detail"), [f"in {HOSTILE_NAME}"])
        self.assertEqual(page.texts("img"), [])
