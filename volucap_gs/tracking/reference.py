"""The PSNR that a tracked frame should reach, and how much the take's noise and rough masks make that vary."""

from typing import NamedTuple, Self

from volucap_gs.tracking.options import TrackingOptions

FIRST_DEVIATION_DB = 0.35
_GAIN, _DEVIATION_GAIN = 0.4, 0.25  # of exponential moving averages


class Reference(NamedTuple):
    psnr: float  # on training cameras
    deviation: float = FIRST_DEVIATION_DB  # the mean absolute one

    def slack(self, options: TrackingOptions) -> float:
        """What is added to each limit."""
        return max(0.0, options.deviations * self.deviation - options.second_round_db)

    def updated(self, psnr: float, had_all_steps: bool, options: TrackingOptions) -> Self:
        """It falls only after a full refinement. What is missing then is due to the pose, and must not be chased."""
        limit, gap = options.second_round_db + self.slack(options), psnr - self.psnr
        followed = self.psnr + _GAIN * (gap if had_all_steps else max(gap, 0))
        deviation = self.deviation + _DEVIATION_GAIN * (min(abs(gap), limit) - self.deviation)
        return type(self)(min(followed, psnr + limit / 2), deviation)
