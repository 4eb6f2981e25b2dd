"""One performer of a take, by their skeleton."""

import numpy as np

from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import listed
from volucap_gs.geometry.voxels import Voxels
from volucap_gs.scene.humanoid import SEGMENTS
from volucap_gs.scene.pose import Pose, segment_distances
from volucap_gs.scene.sequence import SplatSequence, motion_of
from volucap_gs.scene.splat_frame import SplatFrame
from volucap_gs.sequences.derived import DerivedSequence

_REACH = 0.3  # metres off the body, which holds a skirt or a prop in the hand
_VOXEL = 0.01
_RADII = np.array([segment.radius for segment in SEGMENTS])


class OnePerformer(DerivedSequence):
    """Keeps the splats that are nearer to this body than to any other."""

    def __init__(self, source: SplatSequence, id: int) -> None:
        super().__init__(source)
        if not source.has_skeleton:
            raise UserError(
                "--performer needs the take's skeleton: make it with `volucap-gs skeleton`, or give --skeleton."
            )
        motion, self._id = motion_of(source), id
        if id not in (ids := sorted({pose.id for poses in motion.values() for pose in poses})):
            raise UserError(
                f"--performer {id} is not in these frames, where the skeleton has {listed(map(str, ids)) or 'nobody'}."
            )

    def poses_at(self, frame: float) -> list[Pose]:
        return [pose for pose in self.source.poses_at(frame) if pose.id == self._id]

    def at(self, frame: float) -> SplatFrame:
        found = self.source.at(frame)
        voxels = Voxels(found.splats.means, _VOXEL)
        centres = (
            np.stack([voxels.sums(each) for each in found.splats.means.T], 1)
            / voxels.sums(np.ones(len(found.splats)))[:, None]
        )
        gaps = {
            pose.id: (segment_distances(centres, *pose.segments) - _RADII).min(1)
            for pose in self.source.poses_at(frame)
        }
        own = gaps.pop(self._id, np.full(len(centres), np.inf))
        return found.rows((own < np.min([np.full(len(centres), _REACH), *gaps.values()], 0))[voxels.of_points])
