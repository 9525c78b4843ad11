"""Plants known causes in real programs, and counts how often the report's first screen is right."""
import argparse
import os
import re
import shutil
import sys
import time
import traceback
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from selftests.accuracy import diff, judge
from selftests.accuracy.cases import CASES, Case
from selftests.accuracy.plants import Planted
from selftests.accuracy.stage import CPUS, Stage, Unavailable, punctual
from selftests.accuracy.targets import Target
from selftests.lib.namespace import confine
from selftests.lib.noise import NoiseMeter
from selftests.lib.paths import BUILD
from selftests.lib.tracing import Tracer

MISSES = BUILD / "accuracy"
# A plant that held its target up for less did not take.
LEAST_TROUBLE_MS = 10
# A plant that fails so often in a row is broken. Each try counts as a miss.
PLANT_TRIES = 4
NOT_PLANTED = "the plant did not take"
TABLE_HEAD = "| Case | Right | Planted | Misses |\n| --- | --- | --- | --- |\n"


@dataclass
class Score:
    name: str
    runs: int = 0
    right: int = 0
    planted_ms: list[float] = field(default_factory=list)
    mistakes: Counter[str] = field(default_factory=Counter)
    not_run: str = ""
    is_error: bool = False

    @property
    def is_enough(self) -> bool:
        return 20 * self.right >= 19 * self.runs

    def add(self, mistakes: list[str], folder: Path, *notes: str) -> None:
        """Counts a run, and keeps its folder if it is a miss."""
        self.runs += 1
        self.right += not mistakes
        self.mistakes.update(mistakes)
        if mistakes:
            kept = shutil.copytree(folder, MISSES / self.name / str(self.runs))
            Path(kept, "why.txt").write_text("\n".join([*mistakes, *notes, ""]))

    def row(self) -> str:
        if self.not_run:
            return f"| {self.name} | | | Not run: {self.not_run} |"
        mark = "" if self.is_enough else "**"
        planted = (f"{min(self.planted_ms):.0f} to {max(self.planted_ms):.0f} ms"
                   if self.planted_ms else "")
        why = "; ".join(f"{text} ({count})" for text, count in self.mistakes.most_common())
        cells = self.name, f"{mark}{self.right} of {self.runs}{mark}", planted, why
        return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def run_queue_ms(pid: int) -> float:
    """How long a process's threads have waited for a CPU, by the kernel's own count."""
    return sum(int(file.read_text().split()[1])
               for file in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e6


def run_once(case: Case, target: Target, planted: Planted, score: Score, syscalls: str) -> None:
    with Stage() as stage:
        planted.prepare()
        meter, queued_ms = NoiseMeter(), run_queue_ms(target.pid)
        tracer = Tracer(stage.new_folder(), "--kernel",
                        *(["--syscalls", syscalls] if syscalls else []),
                        *(target.traced or ("-p", target.pid)))
        stage.callback(tracer.kill)
        with punctual():
            truth = planted.strike()
        traced = tracer.interrupt() if target.pid else tracer.wait()
        noise, queued_ms = meter.read(), run_queue_ms(target.pid) - queued_ms

        screen = judge.first_screen(traced.stdout)
        if truth is None:
            mistakes = judge.mistakes_in_control(
                screen, traced.report, queued_ms + noise.steal_ms + noise.outside_ms)
        else:
            score.planted_ms.append(truth.length_ms)
            mistakes = ([NOT_PLANTED] if truth.length_ms < LEAST_TROUBLE_MS else
                        judge.mistakes_in_finding(screen, truth, case.says, case.shows))
        (traced.folder / "screen.txt").write_text(f"{screen}\n")
        score.add(mistakes, traced.folder, f"Truth: {truth}", f"Noise: {noise}")


def run_diffs(case: diff.DiffCase, stage: Stage, runs: int, score: Score, syscalls: str) -> None:
    target = case.target(stage)
    request = target.connect()
    for _ in range(runs):
        with Stage() as scratch:
            folder, meter = scratch.new_folder(), NoiseMeter()
            mistakes = diff.compare_once(case, target, request, folder,
                                         ["--syscalls", syscalls] if syscalls else [])
            score.add(mistakes, folder, f"Noise: {meter.read()}")


def run_plants(case: Case, stage: Stage, runs: int, score: Score, syscalls: str) -> None:
    target = case.target(stage)
    planted = case.plant(stage, target)
    for _ in range(runs):
        run_once(case, target, planted, score, syscalls)
    while score.mistakes[NOT_PLANTED] == score.runs < PLANT_TRIES:
        run_once(case, target, planted, score, syscalls)


def run_case(case: Case | diff.DiffCase, runs: int, syscalls: str) -> Score:
    score = Score(case.name)
    shutil.rmtree(MISSES / case.name, ignore_errors=True)
    try:
        with Stage() as stage:
            if isinstance(case, Case):
                run_plants(case, stage, runs, score, syscalls)
            else:
                run_diffs(case, stage, runs, score, syscalls)
        assert score.mistakes[NOT_PLANTED] < score.runs, f"{NOT_PLANTED}: {score.planted_ms}"
    except Unavailable as reason:
        score.not_run = str(reason)
    except Exception:
        traceback.print_exc()
        score.not_run, score.is_error = "an error ended it", True
    return score


def write_table(page: Path, scores: list[Score]) -> None:
    """Replaces the table of results in a page."""
    before, head, rest = page.read_text().partition(TABLE_HEAD)
    if not head:
        sys.exit(f"{page} has no table to replace; add these lines to it:\n{TABLE_HEAD}")
    rows = "".join(f"{score.row()}\n" for score in scores)
    page.write_text(before + head + rows + re.sub(r"\A(\|.*\n)*", "", rest))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20, help="of each case")
    parser.add_argument("--only", default="", help="regular expression on case names")
    parser.add_argument("--syscalls", default="", choices=("all", "waits"), help="to record")
    parser.add_argument("--table", type=Path, help="a page whose table of results to replace")
    parser.add_argument("--errors-only", action="store_true", help="do not fail on hit rates")
    options = parser.parse_args()
    known: list[Case | diff.DiffCase] = [*CASES, *diff.CASES]
    cases = [case for case in known if re.search(options.only, case.name)]
    if not cases or options.runs < 1:
        parser.error("nothing to run: check --only and --runs")
    if os.geteuid() != 0 or len(CPUS) < 2:
        parser.error("this needs root and two CPUs")
    confine()

    start_s, scores = time.monotonic(), []
    print(TABLE_HEAD, end="", flush=True)
    for case in cases:
        scores.append(run_case(case, options.runs, options.syscalls))
        print(scores[-1].row(), flush=True)
    errors = sum(score.is_error for score in scores)
    ran = [score for score in scores if not score.not_run]
    enough = sum(score.is_enough for score in ran)
    print(f"\n{enough} of {len(ran)} cases are right 19 times in 20; {len(scores) - len(ran)} did "
          f"not run, {errors} for an error. It took {time.monotonic() - start_s:.0f} s.")
    if any(score.mistakes for score in ran):
        print(f"Each miss has its capture, screen and truth in {MISSES}.")
    if options.table and not errors:
        write_table(options.table, scores)
    return 1 if errors or enough < len(ran) and not options.errors_only else 0


if __name__ == "__main__":
    sys.exit(main())
