import pytest


def for_acceptance(*values):
    """A case that repeats the check of one that `make test` runs."""
    return pytest.param(*values, marks=pytest.mark.acceptance)


def every_pair(firsts, seconds):
    """`make test` runs each first with one second, taking them in turn; the other pairs are for acceptance."""
    return [
        (pytest.param if row % len(seconds) == column else for_acceptance)(first, second)
        for row, first in enumerate(firsts)
        for column, second in enumerate(seconds)
    ]
