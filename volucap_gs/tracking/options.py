"""The tracker's options. Lengths are in subject sizes, about 0.75 m for a person."""

from dataclasses import dataclass, field
from typing import NamedTuple

from volucap_gs.train.model import LearningRates


class PyramidLevel(NamedTuple):
    """One Gauss-Newton step on the photometric term."""

    views: int
    subject_pixels: float  # larger images are downsampled to this
    stiffness: float
    with_flow: bool


@dataclass(frozen=True)
class MotionOptions:
    splats_per_node: int = 30
    max_nodes: int = 3000
    samples_per_node: int = 8
    prediction_stiffness: float = 3.0  # while fitting the graph to the constant-velocity prediction
    hull_stiffnesses: tuple[float, ...] = (30, 20, 10, 5)
    hull_samples: int = 5000
    hull_tolerance: float = 0.03  # a length: the visual hull is about this far from the true surface
    hull_reach: float = 0.35  # a length: farther matches are ignored
    colour_length: float = 0.1  # the distance that black against white counts as, when matching to the hull
    levels: tuple[PyramidLevel, ...] = (
        PyramidLevel(10, 4e4, 3.0, True),
        PyramidLevel(11, 4e4, 0.5, True),
        PyramidLevel(14, 1.5e5, 0.2, False),
        PyramidLevel(14, 6e5, 0.1, False),
    )


@dataclass(frozen=True)
class BirthOptions:
    error_views: int = 21
    min_error_fraction: float = 0.5  # of the cameras that see a point, those that must see an error there
    headroom: float = 1.15  # times the splat count of a frame from scratch
    hull_margin: float = 0.04  # a length: splats farther outside the hull die
    wide_scale: float = 0.003  # a length: splats with a larger middle axis get no such margin


@dataclass(frozen=True)
class TemporalRegularization:
    rates: LearningRates = field(
        default_factory=lambda: LearningRates(1.2e-4, 5e-3, 2.5e-3, 1.2e-2, 4e-3, 6e-4, 0.05, 0.05, cool_down=0)
    )
    max_lr_scale: float = 12.0  # for a new splat, or one that every camera sees an error at
    l1_weight: float = 0.13  # the pull towards the previous frame, as a fraction of each learning rate
    warm_up: float = 0.06  # of the steps; Adam's first steps rest on one view each


@dataclass(frozen=True)
class BlendOptions:
    step_fraction: float = 0.15  # of the steps of a frame from scratch
    freedom: float = 0.3  # from 0, the usual learning rates, to 1, those of a new splat
    orbit_degrees: float = 15.0  # for virtual cameras: about half the way to a rig's next camera


@dataclass(frozen=True)
class TrackingOptions:
    motion: MotionOptions = field(default_factory=MotionOptions)
    births: BirthOptions = field(default_factory=BirthOptions)
    regularization: TemporalRegularization = field(default_factory=TemporalRegularization)
    blend: BlendOptions = field(default_factory=BlendOptions)
    step_fraction: float = 0.065  # of the steps of a frame from scratch
    key_step_fraction: float = 0.13
    scored_views: int = 14
    # A frame this far below the reference PSNR gets a second round, becomes a key frame, or is trained from scratch.
    second_round_db: float = 0.7
    key_frame_db: float = 1.2
    restart_db: float = 3.0
    overfit_db: float = 1.0  # taken off the PSNR of a frame from scratch, which also fits its cameras' noise
    reference_gain: float = 0.3  # the fraction of a better frame's lead that raises the reference
    key_birth_fraction: float = 0.06  # of the splats: more births make a key frame
    min_survivor_fraction: float = 0.2  # of the target count: with fewer, the frame is trained from scratch
    velocity_radius: float = 0.1  # a length: a new splat takes the velocity of an old one this near


def fraction_of(steps: int, fraction: float) -> int:
    return max(1, round(fraction * steps))
