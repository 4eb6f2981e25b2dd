"""What the tracker is given for a frame, and what it carries to the next."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from numpy.typing import NDArray

from volucap_gs.imaging.silhouettes import Silhouettes
from volucap_gs.scene.points import Points
from volucap_gs.scene.splats import Splats
from volucap_gs.scene.view import View
from volucap_gs.train.camera_refiner import CameraRefiner
from volucap_gs.train.from_scratch import Belongs, TrainOptions


@dataclass(frozen=True, eq=False)
class Moment:
    number: int
    views: Sequence[View]
    points: Points  # where a frame from scratch would start; none on an empty stage
    silhouettes: Silhouettes | None  # None without masks
    hull: Points | None  # the visual hull's surface, if there are masks
    belongs: Belongs
    recipe: TrainOptions  # for this frame from scratch; a tracked frame's work is a share of it
    ceiling: int  # on splats
    hair_seeds: Points = field(default_factory=Points.none)  # loose hair outside the hull
    alignment: CameraRefiner | None = None  # if the cameras' corrections are to be learned on this frame


@dataclass(frozen=True, eq=False)
class TrackState:
    number: int
    splats: Splats
    ids: NDArray  # [N] int64
    velocities: NDArray  # [N, 3], for each frame number of the take's own forward time
    standard: float | None  # the PSNR on training cameras that the next frame should hold
