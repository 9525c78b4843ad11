"""The size of an hour's HTML page, and the time until it can be used."""
import statistics
import subprocess
import time
from pathlib import Path

from selftests.browser.chromium import browser
from selftests.lib.paths import HYBRIDTRACE, tool
from selftests.lib.tracing import words
from tests.bench.figures import Figures

EVENTS = 10_000_000
RUNS = 5
# Chooses each tab in turn, and gives the longest time until it was painted.
SLOWEST_TAB_MS = """(async () => {
    let longest = 0;
    for (const tab of document.querySelectorAll(".tabs button")) {
        tab.scrollIntoView();
        const start = performance.now();
        tab.click();
        await new Promise(done => requestAnimationFrame(() => setTimeout(done)));
        longest = Math.max(longest, performance.now() - start);
    }
    return longest;
})()"""


def measure(figures: Figures, what: str, file: Path) -> None:
    figures.show(f"{what}: size", file.stat().st_size / 1e6, "MB", at_most=2)
    opening_s, tabs_s = [], []
    for _ in range(RUNS):
        start_s = time.monotonic()
        page = browser().open(file)
        opening_s.append(time.monotonic() - start_s)
        assert "3600 s" in page.text("#verdict") and page.texts(".bar") and not page.problems
        tabs_s.append(page.evaluate(SLOWEST_TAB_MS) / 1e3)
    figures.show(f"{what}: from opening to painted", statistics.median(opening_s), "s", at_most=1)
    figures.show(f"{what}: the slowest tab", statistics.median(tabs_s), "s", at_most=1)


def run(figures: Figures, folder: Path) -> None:
    subprocess.run(words(tool("long_capture"), folder / "capture", "proxy-hour", EVENTS),
                   check=True)
    subprocess.run(words(HYBRIDTRACE, "report", "capture", "--html", "hour.html"), cwd=folder,
                   stdout=subprocess.DEVNULL, check=True)
    (folder / "full.html").write_bytes(subprocess.check_output([tool("report_pages"), "full"]))
    measure(figures, "a generated hour of a proxy", folder / "hour.html")
    measure(figures, "an hour with every list full", folder / "full.html")
