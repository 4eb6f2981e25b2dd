"""A seamless loop: the two moments of a take that match best, and a blend from the later into the earlier."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from volucap_gs.edits.morph import followed_ids, morph
from volucap_gs.geometry.transforms import normalized
from volucap_gs.geometry.voxels import Voxels
from volucap_gs.scene.pose import Pose, blended
from volucap_gs.scene.sequence import SplatSequence
from volucap_gs.scene.splat_frame import SplatFrame
from volucap_gs.scene.splats import Splats
from volucap_gs.scene.viewpoint import Extent
from volucap_gs.sequences.derived import DerivedSequence

MIN_FRAMES = 6
_BLEND_SECONDS, _MAX_BLEND_FRAMES = 0.3, 10
_FEATURES, _VOXELS_A_SIDE = 256, 48
_WAVES_A_SIDE = 1.0, 8.0  # from the whole body to a hand
_APPEARANCE_DRIFT = 0.25  # in ordinary steps: even a perfect repeat of the pose is made of other splats


class Join(NamedTuple):
    """Indices into the frames. Each of the `blend` frames from `later` matches its like from `earlier`."""

    earlier: int
    later: int
    blend: int
    mismatch: float  # in ordinary steps from one frame to the next


def pose_descriptors(frames: Iterable[SplatFrame]) -> NDArray:
    """Random Fourier features of each frame's coloured surface. They need no ids, and are near where the poses are."""
    rng, size = np.random.default_rng(0), 0.0
    waves = normalized(rng.normal(size=(_FEATURES, 3))).T * np.geomspace(*_WAVES_A_SIDE, _FEATURES)
    waves, phases = ((2 * np.pi * each).astype(np.float32) for each in (waves, rng.random(_FEATURES)))

    def descriptor(splats: Splats) -> NDArray:
        voxels, areas = Voxels(splats.means, size / _VOXELS_A_SIDE), splats.areas
        sums = np.stack([voxels.sums(areas * each) for each in (1, *(splats.base_colours.T - 0.5), *splats.means.T)])
        centres = (sums[4:] / np.maximum(sums[0], 1e-30)).T
        features = np.cos((centres / size).astype(np.float32) @ waves + phases)
        return (sums[:4] / sums[0].sum()).astype(np.float32) @ features

    found = []
    for frame in frames:
        is_empty = not frame.splats.areas.any()
        size = size or (0.0 if is_empty else Extent([frame.splats]).size)
        found.append(np.zeros((4, _FEATURES)) if is_empty else descriptor(frame.splats))
    return np.reshape(found, (len(found), -1)).astype(np.float64)


def best_join(descriptors: NDArray, fps: float) -> Join:
    """A loop keeps at least half the take. Longer loops and longer blends are preferred."""
    count, longest = len(descriptors), min(max(1, round(_BLEND_SECONDS * fps)), _MAX_BLEND_FRAMES)
    step = max(float(np.median(np.linalg.norm(np.diff(descriptors, axis=0), axis=1))), 1e-9)
    # The frame that would come next lets a take that already loops stay whole.
    descriptors = np.vstack([descriptors, 3 * (descriptors[-1] - descriptors[-2]) + descriptors[-3]])
    joins = []
    for length in range(count // 2, count + 1):
        mismatches = np.linalg.norm(descriptors[length:] - descriptors[:-length], axis=1) / step
        for earlier in range(count - length + 1):
            blend = min(longest, length // 2, count - length - earlier)
            joins.append(Join(earlier, earlier + length, blend, float(mismatches[earlier:][: blend or 1].mean())))
    return min(joins, key=lambda j: (j.mismatch + _APPEARANCE_DRIFT) / (j.blend + 1) ** 0.5 / (j.later - j.earlier))


class Looped(DerivedSequence):
    """Its last frames blend into those that lead up to its first. Frames keep their numbers."""

    def __init__(self, source: SplatSequence, join: Join) -> None:
        super().__init__(source)
        self._blend, self._length = join.blend, join.later - join.earlier
        self._before_blend = source.frames[join.later - 1]
        self.use_frames(source.frames[join.earlier + join.blend : join.later + join.blend])
        self._earlier = lru_cache(join.blend + 1)(lambda frame: source.at(frame - self._length))

    @cached_property
    def _followed(self) -> NDArray:
        """Decided once, so that no splat changes between moving and fading."""
        # Read in one go, since a `.vgs` is slow to go back and forth in.
        earlier = list(map(self._earlier, self.frames[-self._blend :]))
        return followed_ids(self.source.at(self._before_blend + 1), earlier[0])

    def at(self, frame: float) -> SplatFrame:
        if self.checked(frame) < self._before_blend + 1:
            found = self.source.at(frame)
            return replace(found, is_key=found.is_key or frame == self.frames[0])
        weight, followed = self._weight(frame), self._followed
        return morph(self.source.at(frame), self._earlier(frame), weight, followed)

    def _weight(self, frame: float) -> float:
        return (frame - self._before_blend) / (self._blend + 1) * (frame >= self._before_blend + 1)

    def poses_at(self, frame: float) -> list[Pose]:
        earlier = self.source.poses_at(frame - self._length) if self._weight(frame) else []
        return blended(self.source.poses_at(frame), earlier, self._weight(frame))
