"""Finds cameras that are a few frames out of sync: their masks fit the other cameras better in another frame."""

from functools import cache, partial
from heapq import nlargest

import numpy as np

from volucap_gs.calibration.diagnosis import Diagnosis, Verdict
from volucap_gs.calibration.masks import CheckedMasks
from volucap_gs.calibration.residuals import SilhouetteResiduals
from volucap_gs.core.parallel import in_parallel
from volucap_gs.scene.camera import Camera

MAX_OFFSET = 5  # frames
_WORST_CAMERAS = 3  # tried in every checked frame; the others only once one frame suggests an offset
_MAX_REMAINING, _MIN_GAIN = 0.75, 0.05  # of the cost; and absolute
_MIN_NOISE = 0.15  # pixels


def find_offsets(masks: CheckedMasks, diagnosis: Diagnosis) -> dict[str, int]:
    """The `--frame-offset` that each such camera needs, on top of any that it has."""
    noise = max(_MIN_NOISE, float(np.median([each.median for each in diagnosis.hull.values() if each] or [0])))
    costs = {name: each.cost(noise) for name, each in diagnosis.hull.items() if each}
    worst, every = nlargest(_WORST_CAMERAS, costs, costs.__getitem__), list(diagnosis.consensus.frames)

    def offset_of(camera: Camera) -> int:
        verdict, best = diagnosis.findings[camera.name].verdict, partial(_best_offset, camera, masks, diagnosis, noise)
        if camera.name not in costs or verdict is Verdict.SWAPPED:
            return 0
        is_suspect = camera.name in worst or verdict is not Verdict.FINE or best([every[len(every) // 2]])
        # In one frame alone, a rough mask may fit its neighbour's pose better by chance.
        return best(every, 2 if verdict in (Verdict.FINE, Verdict.ROUGH) else 1) if is_suspect else 0

    offsets = zip(masks.cameras, in_parallel(offset_of, masks.cameras), strict=True)
    return {camera.name: offset for camera, offset in offsets if offset}


def _best_offset(
    camera: Camera, masks: CheckedMasks, diagnosis: Diagnosis, noise: float, indices: list[int], least: int = 1
) -> int:
    """In at least `least` of these checked frames. It walks in each direction for as long as the fit improves."""

    @cache
    def residuals(index: int, offset: int) -> SilhouetteResiduals:
        matte = (
            masks.read_matte(camera.name, masks.frames[index] + offset) if offset else masks.mattes[camera.name][index]
        )
        return diagnosis.consensus.residuals(camera, [*[None] * index, matte])

    step, best = int(min(np.diff(masks.dataset.take.frames), default=1)), (_MAX_REMAINING, 0)
    for direction in (-step, step):
        last = 1.0
        for offset in range(direction, direction * (MAX_OFFSET + 1), direction):
            both = [index for index in indices if residuals(index, offset) and residuals(index, 0)]
            before, after = (
                SilhouetteResiduals.joined([residuals(i, at) for i in both]).cost(noise) for at in (0, offset)
            )
            if len(both) < least or after >= last * before:
                break
            last = after / before
            if before - after > _MIN_GAIN:
                best = min(best, (last, offset))
    return best[1]
