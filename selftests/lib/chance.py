"""Judges a check that a few of its cases may miss."""
import math
from collections.abc import Sequence

LEAST_SHARE = 0.8
# How often a classifier that is right half the time may pass.
LUCK = 0.005


def luck(right: int, cases: int) -> float:
    """The chance that a coin gets at least so many right."""
    return sum(math.comb(cases, count) for count in range(right, cases + 1)) / (1 << cases)


def assert_nearly_all(are_right: Sequence[bool], details: object = "") -> None:
    """Passes 8 of 8, 11 of 12, 13 of 15 or 17 of 20, and never fewer than eight cases."""
    right, cases = sum(are_right), len(are_right)
    assert right >= LEAST_SHARE * cases and luck(right, cases) <= LUCK, \
        f"only {right} of {cases} are right\n{details}"
