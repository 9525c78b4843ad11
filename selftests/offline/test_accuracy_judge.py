"""`make accuracy` must count a wrong screen as wrong, and a right one as right."""
import tempfile
import unittest
from collections import Counter
from pathlib import Path

from selftests.accuracy.judge import Truth, first_screen, mistakes_in_control, mistakes_in_finding
from selftests.accuracy.run import TABLE_HEAD, Score, write_table

SCREEN = """worker (8) was held up for 29.2 ms at +1.776 s, in cache_get; 5 more like it.
99% of that was cpu_contention: CPU 0 ran backup (6) in compress_block.

Below the verdict: flusher (7), lock_wait, 80.0 ms
"""
NOTHING = "Nothing held the target up.\n"
SHORT = SCREEN.replace("29.2 ms", "2.10 ms")


class Findings(unittest.TestCase):
    def test_the_right_answer(self) -> None:
        self.assertEqual(mistakes_in_finding(SCREEN, Truth(30, 8, 6), ["cache_get"], ["flusher"]),
                         [])

    def test_each_wrong_fact(self) -> None:
        for truth, mistake in ((Truth(30, 6), "wrong thread"), (Truth(30, 8, 7), "wrong culprit"),
                               (Truth(80, 8), "wrong length"), (Truth(1776, 8), "wrong length")):
            self.assertEqual(mistakes_in_finding(SCREEN, truth, [], []), [mistake])
        self.assertEqual(mistakes_in_finding(NOTHING, Truth(30, 8), [], []), ["found nothing"])

    def test_words_count_only_whole_and_in_their_place(self) -> None:
        screen = first_screen(SCREEN + "\n" * 20 + "line_25")
        self.assertEqual(
            mistakes_in_finding(screen, Truth(30, 8), ["lock_wait", "cache"], ["line_25"]),
            ["verdict lacks `lock_wait`", "verdict lacks `cache`", "screen lacks `line_25`"])


class Controls(unittest.TestCase):
    def is_right(self, screen: str, explained_ms: float, **findings: object) -> bool:
        report = {"stalls": [], "unusual_waits": []} | findings
        return not mistakes_in_control(screen, report, explained_ms)

    def test_nothing_is_right_unless_a_sleep_is_listed(self) -> None:
        self.assertTrue(self.is_right(NOTHING, 0))
        self.assertFalse(self.is_right(NOTHING, 0, unusual_waits=[{}]))
        self.assertFalse(self.is_right(NOTHING, 0, stalls=[{"root_cause": "lock_wait"}]))

    def test_a_delay_must_be_short_explained_and_the_schedulers(self) -> None:
        self.assertTrue(self.is_right(SHORT, 3))
        self.assertFalse(self.is_right(SHORT, 1))
        self.assertFalse(self.is_right(SCREEN, 1000))
        self.assertFalse(self.is_right(SHORT.replace("cpu_contention", "disk_io"), 3))
        self.assertFalse(self.is_right(SHORT.replace("backup", "hybridtrace"), 3))


class Table(unittest.TestCase):
    def test_only_the_rows_are_replaced_and_18_of_20_is_marked(self) -> None:
        page = Path(self.enterContext(tempfile.TemporaryDirectory()), "page.md")
        page.write_text(f"Before\n\n{TABLE_HEAD}| old | | | |\n\n| other |\n")
        write_table(page, [Score("a", 20, 19, [30, 41], Counter({"x|y": 1})), Score("b", 20, 18)])
        self.assertEqual(page.read_text(),
                         f"Before\n\n{TABLE_HEAD}| a | 19 of 20 | 30 to 41 ms | x\\|y (1) |\n"
                         "| b | **18 of 20** |  |  |\n\n| other |\n")
