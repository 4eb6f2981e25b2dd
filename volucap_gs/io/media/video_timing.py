"""Numbers a video's frames from their timestamps, which may be rounded, jittered, or have gaps."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from statistics import median_low

import numpy as np

_WHOLE_RATES = 24, 25, 30, 48, 50, 60, 90, 100, 120, 240
_STANDARD_RATES = *map(Fraction, _WHOLE_RATES), *(Fraction(1000 * rate, 1001) for rate in (24, 30, 48, 60, 120))
_EVEN = 0.25  # of a frame: how far a step may be from a whole number
_JITTER = 0.8  # of a frame: the spread of times round a line, which one dropped frame takes to 1


def frame_indices(ticks: Sequence[int]) -> list[int]:
    """For distinct times in rising order. A frame that was dropped leaves its index out."""
    if len(ticks) < 3:
        return list(range(len(ticks)))
    times = np.array(ticks, float) - ticks[0]
    steps = np.diff(times) / median_low(np.diff(times).tolist())
    if np.abs(steps - steps.round()).max() > _EVEN:
        order = np.arange(len(times))
        if np.ptp(times / np.polyfit(order, times, 1)[0] - order) < _JITTER:
            return list(range(len(times)))
        steps /= steps[steps < 1.5].mean()  # a median of jittered steps is too rough to count a long gap by
    return [0, *np.cumsum(steps.round().clip(1)).astype(int).tolist()]


def frame_rate(
    ticks: Sequence[int], indices: Sequence[int], tick: Fraction, stated: Iterable[Fraction]
) -> Fraction | None:
    """A stated rate if the times fit it to a tick, or else a standard one that fits them as well as any."""
    stated = list(stated)
    if len(ticks) < 2:
        return next(iter(stated), None)
    times = np.array(ticks, float) - ticks[0]

    def spread(rate: Fraction) -> float:
        return float(np.ptp(times - np.array(indices) / float(rate * tick)))

    measured = Fraction(1 / (np.polyfit(indices, times, 1)[0] * tick)).limit_denominator(1001)
    is_exact = spread(measured) < 1e-6 * times[-1]
    fitting = [rate for rate in stated if spread(rate) <= (0.5 if is_exact else 1.01)]
    fitting += [rate for rate in _STANDARD_RATES if spread(rate) <= 2 * spread(measured) + 1e-6]
    return next(iter(fitting), measured)
