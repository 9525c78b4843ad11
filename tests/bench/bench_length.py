"""Converting 10 and 100 million generated events, under a cgroup of 500 MB."""
import json
import os
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from selftests.lib.cgroup import Cgroup, controller_root
from selftests.lib.paths import HYBRIDTRACE, tool
from selftests.lib.tracing import words
from selftests.shared import perfetto
from tests.bench.figures import Figures

LIMIT_BYTES = 500_000_000
DEFAULT_ROWS = 5_000_000
PLANTED_STALLS = 10
ROWS = ("select (select count(*) from slice) + (select count(*) from sched)"
        " + (select count(*) from thread_state)")


@contextmanager
def memory_cgroup() -> Iterator[Cgroup]:
    root = Cgroup(controller_root("memory"))
    if root.is_v2:
        (root.path / "cgroup.subtree_control").write_text("+memory")
    (root.path / (name := f"hybridtrace-{os.urandom(4).hex()}")).mkdir()
    group = Cgroup(root.path / name)
    try:
        limit = "memory.max" if group.is_v2 else "memory.limit_in_bytes"
        (group.path / limit).write_text(str(LIMIT_BYTES))
        yield group
    finally:
        group.remove()


def convert(figures: Figures, folder: Path, millions: int) -> tuple[float, float]:
    """CPU seconds and peak megabytes."""
    what = f"{millions} million events"
    subprocess.run(words(tool("long_capture"), folder / "capture", "server", millions * 10**6),
                   check=True)
    with memory_cgroup() as group:
        process = subprocess.Popen(
            words(*group.prefix(), HYBRIDTRACE, "convert", "capture", "--json", "report.json",
                  "-o", f"{millions}.fxt.gz"),
            cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0, f"{what}: wait status {process.returncode}"
    cpu_s, peak_mb = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6
    figures.show(f"{what}: CPU time", cpu_s, "s")
    figures.show(f"{what}: peak memory", peak_mb, "MB", at_most=LIMIT_BYTES / 1e6)
    figures.show(f"{what}: planted stalls found",
                 len(json.loads((folder / "report.json").read_text())["stalls"]),
                 at_least=PLANTED_STALLS)
    return cpu_s, peak_mb


def loaded_rows(timeline: Path) -> int:
    rows = perfetto.query(timeline, ROWS)[0][0][0]
    assert isinstance(rows, int)
    return rows


def run(figures: Figures, folder: Path) -> None:
    short_s, short_mb = convert(figures, folder, 10)
    long_s, long_mb = convert(figures, folder, 100)
    figures.show("ten times the events: CPU time", long_s / short_s, "times", at_most=12)
    figures.show("ten times the events: memory", long_mb / short_mb, "times", at_most=1.2)
    if not perfetto.TOOL.exists():
        print(f"  not loaded in Perfetto, as {perfetto.TOOL} is missing: set SHARED")
        return
    with ThreadPoolExecutor() as pool:
        counts = pool.map(loaded_rows, (folder / "10.fxt.gz", folder / "100.fxt.gz"))
    for millions, rows in zip((10, 100), counts):
        figures.show(f"{millions} million events: rows that Perfetto loaded", rows,
                     at_most=DEFAULT_ROWS)
