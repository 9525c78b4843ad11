"""Compares the first screen of a report with the truth. No mistakes means that it is right."""
import re
from collections.abc import Sequence
from dataclasses import dataclass

from selftests.lib.tracing import Json

SCREEN_LINES = 24
UNITS_MS = {"ns": 1e-6, "us": 1e-3, "ms": 1, "s": 1000}
# A client's clock also counts the request's own work, and its way there and back.
TOLERANCE, TOLERANCE_MS = 0.15, 3
SCHEDULER_CAUSES = {"cpu_contention", "rt_preemption", "wakeup_latency", "interrupts"}
SHORT_DELAY_MS = 20


@dataclass(frozen=True)
class Truth:
    length_ms: float
    victim_tid: int | None  # None where all of the targets were held up at once
    culprit_tid: int | None = None


def first_screen(text: str) -> str:
    return "\n".join(text.splitlines()[:SCREEN_LINES])


def verdict_of(screen: str) -> str:
    return screen.partition("\n\n")[0]


def lengths_ms(line: str) -> list[float]:
    """The durations in a line. `+1.776 s` is a time, not a duration."""
    return [float(number) * UNITS_MS[unit]
            for number, unit in re.findall(r"(?<![+\d.])(\d+(?:\.\d+)?) (ns|us|ms|s)\b", line)]


def _names_thread(text: str, tid: int) -> bool:
    return bool(re.search(rf"\S \({tid}[,)]", text))


def mistakes_in_finding(screen: str, truth: Truth, says: Sequence[str],
                        shows: Sequence[str]) -> list[str]:
    """`says` are patterns that the verdict must match, and `shows` those for the whole screen."""
    verdict = verdict_of(screen)
    headline = verdict.partition("\n")[0]
    if verdict.startswith("Nothing"):
        return ["found nothing"]
    mistakes = []
    # A headline on requests names their endpoint, and the next sentence the thread.
    naming = verdict.partition(".\n")[2] if verdict.startswith("Requests") else verdict
    if truth.victim_tid and not _names_thread(naming.partition("\n")[0], truth.victim_tid):
        mistakes.append("wrong thread")
    if not any(abs(length_ms - truth.length_ms) <= TOLERANCE * truth.length_ms + TOLERANCE_MS
               for length_ms in lengths_ms(headline)):
        mistakes.append("wrong length")
    if truth.culprit_tid and not _names_thread(verdict, truth.culprit_tid):
        mistakes.append("wrong culprit")
    for patterns, text, place in (says, verdict, "verdict"), (shows, screen, "screen"):
        mistakes += [f"{place} lacks `{pattern}`" for pattern in patterns
                     if not re.search(rf"\b(?:{pattern})\b", " ".join(text.split()))]
    return mistakes


def mistakes_in_control(screen: str, report: Json, explained_ms: float) -> list[str]:
    """For a target with no trouble. `explained_ms` is how much delay the machine's noise caused."""
    mistakes = []
    # An `unknown` stall is a wait for a CPU whose occupant was not seen.
    if report["unusual_waits"] or any(stall["root_cause"] not in SCHEDULER_CAUSES | {"unknown"}
                                      for stall in report["stalls"]):
        mistakes.append("lists idleness as a finding")
    verdict = verdict_of(screen)
    if verdict.startswith("Nothing"):
        return mistakes
    length_ms = next(iter(lengths_ms(verdict)), float("inf"))
    if verdict.startswith("Requests"):
        length_ms = report["verdict"]["duration_ns"] / 1e6 - length_ms
    if not SCHEDULER_CAUSES & set(re.findall(r"\w+", verdict)):
        mistakes.append("verdict is no scheduler delay")
    elif length_ms > min(SHORT_DELAY_MS, explained_ms):
        mistakes.append("delay is longer than noise explains")
    elif re.search(r"\b(hybridtrace|ht-\w+) \(|was tracer", " ".join(verdict.splitlines()[:2])):
        mistakes.append("the tracer is the headline")
    return mistakes
