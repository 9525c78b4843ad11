"""Time to pair and analyse 100,000 and a million made-up requests, a tenth of them slow."""
import json
import subprocess
from pathlib import Path

from selftests.lib.paths import tool
from tests.bench.bench_analysis import MOST_GROWTH
from tests.bench.figures import Figures


def seconds_for(count: int) -> float:
    result = json.loads(subprocess.check_output([tool("analysis_times"), "requests", str(count)]))
    assert result["requests"] == count, result
    return float(result["total_ns"]) / 1e9


def run(figures: Figures, folder: Path) -> None:
    small_s, large_s = min(seconds_for(10**5) for _ in range(3)), seconds_for(10**6)
    figures.show("100,000 requests", small_s, "s")
    figures.show("1 million requests", large_s, "s")
    figures.show("growth", large_s / small_s, "times", at_most=MOST_GROWTH)
