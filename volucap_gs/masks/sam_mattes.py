"""Masks from SAM, prompted by what the cameras agree on."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from volucap_gs.imaging.morphology import (
    as_levels,
    bounding_slices,
    components_touching,
    grown,
    label_components,
    large_pieces,
    worn,
)
from volucap_gs.masks.matte import fitted
from volucap_gs.masks.outline import Outline, on_sensor
from volucap_gs.masks.sam import Prompt, Proposal, Proposer, Segmenter
from volucap_gs.masks.sam_prompts import SamPrompt
from volucap_gs.masks.voxel_vote import TOLERANCE, VoxelVote
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.stage import StageSpace

MAX_SUBJECTS, MAX_POINTS = 4, 5
SECOND_LOOK_SHARE = 0.02  # of a mask's area
_JOIN_PIXELS = 10  # patches of a cue this near each other are one subject
_LEAST_SUBJECT = 0.1  # of the largest one's cue; less is a reflection or a shadow more often than a prop
_CROP_MARGIN, _LEAST_MARGIN = 0.15, 0.05  # of the cue's size, and of the image's
_MIN_CUE_PIXELS = 30
_FIRM_LOGIT = 1.5


@dataclass(frozen=True, eq=False)
class Scene:
    camera: Camera
    image: NDArray
    cue: SamPrompt


def sam_mattes(
    scenes: Sequence[Scene], stage: StageSpace, segmenter: Segmenter, silent: Collection[str], may_be_still: bool
) -> list[NDArray]:
    """A uint8 mask for each scene. The `silent` cameras do not vote. Without a plate, a subject `may_be_still`."""
    cues = _agreed_cues(scenes, stage, silent)
    if may_be_still and np.median([np.count_nonzero(cue.likely) for cue in cues]) < _MIN_CUE_PIXELS:
        cues = [SamPrompt.at_centre(scene.camera, stage) for scene in scenes]
    mattes = [_segment(scene.image, cue, segmenter) for scene, cue in zip(scenes, cues, strict=True)]
    voting = [index for index, scene in enumerate(scenes) if scene.camera.name not in silent]
    overlooked = _overlooked([Outline.of(scenes[index].camera, mattes[index]) for index in voting], stage)
    for index, region in zip(voting, overlooked, strict=True):
        if region.any():
            part = _segment(scenes[index].image, SamPrompt(region, worn(region, 2)), segmenter, may_widen=False)
            mattes[index] = np.maximum(mattes[index], np.minimum(part, fitted(as_levels(grown(region, 4)), part.shape)))
    return mattes


def _overlooked(outlines: Sequence[Outline], stage: StageSpace) -> list[NDArray]:
    """For each camera, where the hull has a part that its mask lacks: SAM takes a hat or a bag for another thing."""
    ballot = VoxelVote(
        outlines, stage, max(TOLERANCE, 1.01 / max(4, len(outlines)))
    )  # even in a small rig, one may err
    footprints = [ballot.footprint(outline) for outline in outlines]
    agreed, regions = ballot.agreed(outlines, footprints), []
    for outline, footprint, against in zip(outlines, footprints, ballot.against, strict=True):
        lacking = large_pieces(footprint.covered(agreed & against) & ~outline.solid, SECOND_LOOK_SHARE * outline.area)
        regions.append(on_sensor(grown(lacking, footprint.reach) & ~outline.solid, outline.sensor) >= 128)
    return regions


def _agreed_cues(scenes: Sequence[Scene], stage: StageSpace, silent: Collection[str]) -> list[SamPrompt]:
    """Without whatever moves beyond the stage."""
    outlines = [Outline.of(scene.camera, as_levels(grown(scene.cue.likely, 3))) for scene in scenes]
    ballot = VoxelVote([outline for outline in outlines if outline.name not in silent], stage)
    stages = (on_sensor(ballot.footprint(each).covered(margin=4), each.sensor) >= 128 for each in outlines)
    return [
        SamPrompt(each.cue.likely & area, each.cue.certain & area) for each, area in zip(scenes, stages, strict=True)
    ]


def _subjects(cue: SamPrompt) -> list[SamPrompt]:
    count, labels = label_components(grown(cue.likely, _JOIN_PIXELS))
    areas = np.bincount(labels[cue.likely], minlength=count)
    largest = [label for label in np.argsort(-areas)[:MAX_SUBJECTS] if areas[label] >= _LEAST_SUBJECT * areas.max()]
    return [SamPrompt(cue.likely & (labels == label), cue.certain & (labels == label)) for label in largest]


def _segment(image: NDArray, cue: SamPrompt, segmenter: Segmenter, may_widen: bool = True) -> NDArray:
    """SAM's answer is coarse, so it is shown only the subject's surroundings, unless the subject reaches beyond."""
    matte = np.zeros(image.shape[:2], np.uint8)
    if np.count_nonzero(cue.likely) < _MIN_CUE_PIXELS:
        return matte
    subjects = _subjects(cue)
    wanted = fitted(as_levels(np.any([each.likely for each in subjects], 0)), matte.shape) > 0
    margin = round(max(_CROP_MARGIN * max(wanted[bounding_slices(wanted, 0)].shape), _LEAST_MARGIN * max(matte.shape)))
    for box in (bounding_slices(wanted, margin), (slice(0, None), slice(0, None))):
        propose = segmenter(np.ascontiguousarray(image[box]))
        for subject in subjects:
            likely, certain = (
                fitted(as_levels(part), matte.shape)[box] >= 128 for part in (subject.likely, subject.certain)
            )
            matte[box] = np.maximum(matte[box], _best(propose, SamPrompt(likely, certain)))
        beyond = grown(matte >= 128, 2)
        beyond[box] = False
        if not (may_widen and beyond.any()):
            break
    return matte


def _sureness(proposal: Proposal) -> float:
    """SAM's own estimate flatters a mask that is torn between two things; such a mask changes with the threshold."""
    firm, loose = (int(np.count_nonzero(proposal.logits > level)) for level in (_FIRM_LOGIT, -_FIRM_LOGIT))
    return proposal.confidence + firm / max(1, loose)


def _box_of(region: NDArray) -> NDArray:
    (height, width), (rows, columns) = region.shape, bounding_slices(region, 0)
    return np.array([columns.start / width, rows.start / height, columns.stop / width, rows.stop / height])


def _best(propose: Proposer, cue: SamPrompt) -> NDArray:
    """A box may cut off what has not moved, and a point may have missed or mean a sleeve: each is tried alone too."""
    height, width = cue.likely.shape
    box, points = _box_of(cue.likely), _points_in(cue.certain) / (width, height)
    prompts = [Prompt(box, points[:0]), *([Prompt(box, points), Prompt(None, points)] if len(points) else [])]

    def merit(proposal: Proposal) -> float:
        solid = proposal.logits > 0
        likely, certain = (fitted(as_levels(part), solid.shape) >= 128 for part in (cue.likely, cue.certain))
        beyond = solid & ~likely
        rim = np.concatenate([beyond[0], beyond[-1], beyond[:, 0], beyond[:, -1]])  # a wall runs off the image
        held = [np.mean(solid[part]) for part in (likely, certain) if part.any()]
        return float(_sureness(proposal) + 0.5 * sum(held) - 4 * rim.mean())

    best = max((proposal for prompt in prompts for proposal in propose(prompt)), key=merit)
    if (found := large_pieces(best.logits > 0, _MIN_CUE_PIXELS)).any():  # a box that fits gives cleaner limbs
        best = max([best, *propose(Prompt(_box_of(found), points[:0]))], key=merit)
    logits = cv2.resize(best.logits, (width, height), interpolation=cv2.INTER_CUBIC)
    speck = 0.002 * np.count_nonzero(logits > 0)
    solid = large_pieces(components_touching(logits > 0, cue.likely), speck)
    solid = ~large_pieces(~solid, speck / 4)
    return cv2.GaussianBlur(as_levels(solid), (3, 3), 0.5)


def _points_in(region: NDArray) -> NDArray:
    """[N, 2] pixels, deep inside it and far apart."""
    depths = cv2.distanceTransform(np.pad(region, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1].copy()
    points: list[tuple[int, int]] = []
    least, apart = 0.3 * depths.max(), max(region[bounding_slices(region, 0)].shape, default=0) // 5
    while len(points) < MAX_POINTS and depths.max() > least:
        row, column = divmod(int(depths.argmax()), depths.shape[1])
        points.append((column, row))
        cv2.circle(depths, points[-1], max(apart, 5), (0,), -1)
    return np.array(points, float).reshape(-1, 2) + 0.5
