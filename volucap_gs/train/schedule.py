"""The resolution, batch size and SH degree of each training step."""

import math
from dataclasses import dataclass

SMALLEST_SUBJECT_PX = 25_000  # a coarse level with fewer says too little about the shape
FULL_FIGURE_PX = 45_000  # what a performer covers who is about 550 pixels tall on a screen
MINIFIED_INTERVAL = 3  # steps
MINIFIED_WEIGHT = 1.8  # on such a step's loss
_SUBJECT_FRACTION = 1 / 7  # of a whole image
RATES_SUIT_STEPS = 700, 3000
MAX_CROPS = 4  # a step
_CARD_FILLING_PIXELS, _CARD_FILLING_SPLATS = 4e5, 1.5e6  # of the subject, and projected, in a step


def crops_that_fit(subject_pixels: float, splats: int) -> float:
    """A step on a small crop leaves a GPU waiting for its next kernel. Millions of splats fill it at any size."""
    return _CARD_FILLING_PIXELS / subject_pixels if 2 * splats <= _CARD_FILLING_SPLATS else 0.0


def rate_gain(steps: int) -> float:
    """Short schedules want higher rates and long ones lower; at 30k steps these come close to the published ones."""
    fewest, most = RATES_SUIT_STEPS
    return min(2.0, max(1.0, fewest / steps), (most / steps) ** 0.5)


def coarse_levels(subject_pixels: float, fraction: float = 0.3) -> tuple[tuple[float, int], ...]:
    halvings = min(3, int(math.log(max(1.0, subject_pixels / SMALLEST_SUBJECT_PX), 4)))
    return tuple(
        (fraction * (1 + 0.3 * (halvings - 1)) * (level + 1) / halvings, 2 ** (halvings - level))
        for level in range(halvings)
    )


def minified_levels(subject_pixels: float, is_masked: bool) -> tuple[int, ...]:
    """The shrinks at which the splats must also look right, down to the full figure in a window.

    Viewers widen every splat to about a pixel and keep its opacity, so there the smallest splats hide the others.
    Sizes between two levels need no steps of their own, unless the levels are far apart.
    """
    pixels = subject_pixels if is_masked else _SUBJECT_FRACTION * subject_pixels
    smallest = round((pixels / FULL_FIGURE_PX) ** 0.5)
    return (smallest // 2, smallest) if smallest > 5 else (smallest,) if smallest > 1 else ()


@dataclass(frozen=True)
class Schedule:
    steps: int
    sh_degree: int
    ssim_weight: float
    coarse: tuple[tuple[float, int], ...] = ()  # (until this progress, images shrunk by this), in order
    sh_complete: float = 0.0  # the progress by which the bands have been switched on, one after another
    batch: int = 1  # views a step, at least
    crops_that_fit: float = 0.0  # at full size, in the time that a GPU takes over one; see `crops_that_fit`
    first_step: int = 0  # later, when training resumes
    minified: tuple[int, ...] = ()  # downscale factors that alternate, every few steps; see `minified_levels`
    solid_from: float = math.inf  # the progress from which `solidity_loss` counts
    alternates_ssim: bool = False  # SSIM is most of the loss's cost, and momentum carries it across a step

    @property
    def most_minified(self) -> int:
        return max(self.minified, default=1)

    def level_at(self, step: int) -> int:
        """The shrink of the coarse-to-fine schedule."""
        return next((shrink for until, shrink in self.coarse if step < until * self.steps), 1)

    def shrink_at(self, step: int) -> int:
        cycle, phase = divmod(step + 1, MINIFIED_INTERVAL)
        return max(self.level_at(step), self.minified[cycle % len(self.minified)] if self.minified and not phase else 1)

    def batch_at(self, step: int) -> int:
        return max(self.batch, min(MAX_CROPS, int(self.crops_that_fit * self.shrink_at(step) ** 2)))

    def ssim_weight_at(self, step: int) -> float:
        """Any two steps in a row have `ssim_weight` as their mean."""
        if not self.alternates_ssim or self.ssim_weight > 0.5:
            return self.ssim_weight
        return 2 * self.ssim_weight * (step % 2)

    def sh_degree_at(self, progress: float) -> int:
        return self.sh_degree if progress >= self.sh_complete else int(self.sh_degree * progress / self.sh_complete)
