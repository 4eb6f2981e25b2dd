"""The tracker's options. Lengths are in subject sizes, about 0.75 m for a person."""

from dataclasses import dataclass, field
from typing import NamedTuple

from volucap_gs.train.model import LearningRates
from volucap_gs.train.tile_sampler import TileOptions

_TILES = TileOptions(40_000)  # more than from scratch: a refinement sees each view only a few times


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
    samples_per_node: int = 6
    prediction_stiffness: float = 3.0  # while fitting the graph to the constant-velocity prediction
    hull_stiffnesses: tuple[float, ...] = (30, 20, 10, 5)
    hull_samples: int = 5000
    hull_tolerance: float = 0.03  # a length: the visual hull is about this far from the true surface
    hull_reach: float = 0.35  # a length: farther matches are ignored
    colour_length: float = 0.1  # the distance that black against white counts as, when matching to the hull
    levels: tuple[PyramidLevel, ...] = (
        PyramidLevel(8, 4e4, 3.0, True),
        PyramidLevel(8, 4e4, 0.5, True),
        PyramidLevel(10, 1.5e5, 0.2, False),
    )


@dataclass(frozen=True)
class BirthOptions:
    error_views: int = 16
    min_error_fraction: float = 0.5  # of the cameras that see a point, those that must see an error there
    headroom: float = 1.15  # times the count to which a frame from scratch grows
    density: float = 2.0  # candidates on the hull for each splat, at most
    hull_margin: float = 0.04  # a length: splats farther outside the hull die
    wide_scale: float = 0.003  # a length: splats with a larger middle axis get no such margin


@dataclass(frozen=True)
class TemporalRegularization:
    rates: LearningRates = field(
        default_factory=lambda: LearningRates(3e-4, 1e-2, 1e-2, 6e-2, 1.4e-2, 3e-3, 0.05, 0.05, cool_down=0, beta2=0.9)
    )
    max_lr_scale: float = 6.0  # for a new splat, or one that every camera sees an error at
    l1_weight: float = 0.11  # the pull towards the previous frame, as a fraction of each learning rate
    warm_up: float = 0.06  # of the steps; Adam's first steps rest on one view each
    splats_per_node: int = 16  # of the `NodeOffsets`
    max_nodes: int = 20_000
    node_gains: tuple[tuple[str, float], ...] = (("means", 1.2), ("sh_dc", 0.25))  # on the splats' own learning rates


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
    tiles: TileOptions = _TILES
    step_fraction: float = 0.048  # of the steps of a frame from scratch
    key_step_fraction: float = 0.15
    # Refinement gets all its steps if motion leaves this much PSNR to regain, or this fraction of the splats wrong.
    full_effort_db: float = 1.0
    full_effort_fraction: float = 0.02
    min_effort: float = 0.33
    scored_views: int = 10
    # A frame this far below the reference PSNR gets a second round, becomes a key frame, or is trained from scratch.
    second_round_db: float = 0.6
    key_frame_db: float = 1.1
    restart_db: float = 2.0
    deviations: float = 3.0  # where the take's PSNR varies, the first limit is this many mean deviations, and all rise
    overfit_db: float = 0.8  # taken off the PSNR of a frame from scratch, which also fits its cameras' noise
    key_birth_fraction: float = 0.035  # of the splats: more births make a key frame
    lost_fraction: float = 0.003  # of the splats: if more end outside the hull, the motion is solved again
    min_survivor_fraction: float = 0.2  # of the target count: with fewer, the frame is trained from scratch
    velocity_radius: float = 0.1  # a length: a new splat takes the velocity of an old one this near


def fraction_of(steps: int, fraction: float) -> int:
    return max(1, round(fraction * steps))
