"""Masks from SAM, prompted by background subtraction or motion, and filtered by voxel voting."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from volucap_gs.imaging.morphology import (
    as_levels,
    bounding_slices,
    components_touching,
    dilate,
    erode,
    label_components,
    large_components,
)
from volucap_gs.masks.coarse_mask import CoarseMask, coarse_shape, to_sensor
from volucap_gs.masks.matte import resize_region, resize_to
from volucap_gs.masks.plate import Plate
from volucap_gs.masks.plate_mattes import coarse_difference
from volucap_gs.masks.sam import Proposal, Proposer, Segmenter, SparsePrompt
from volucap_gs.masks.voxel_vote import OUTLIER_TOLERANCE, VoxelVote
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.stage import StageSpace
from volucap_gs.scene.view import MATTE_THRESHOLD

MAX_SUBJECTS, MAX_POINTS = 4, 5
REPROMPT_FRACTION = 0.02  # of a mask's area: SAM is prompted again for a missing part this large
_JOIN_PIXELS = 10  # components of a prompt this near each other are one subject
_MIN_SUBJECT_FRACTION = 0.1  # of the largest subject; a smaller one is more often a reflection or a shadow than a prop
_CROP_MARGIN, _MIN_MARGIN = 0.15, 0.05  # of the prompt's size, and of the image's
_MIN_PROMPT_PIXELS = 30
_STABILITY_LOGIT = 1.5
_LIKELY_FRACTION, _CERTAIN_FRACTION = 0.3, 0.75  # of the other frames that a pixel must differ from
_CENTRE_REACH = 0.12, 0.3  # horizontal and vertical, as fractions of the rig's radius


@dataclass(frozen=True, eq=False)
class SamPrompt:
    """Where to prompt SAM in one camera. Both regions are [H, W] bool on the downscaled, distorted image."""

    likely: NDArray  # roughly where the subject is
    certain: NDArray  # some pixels that are on it

    @classmethod
    def from_plate(cls, camera: Camera, image: NDArray, plate: Plate) -> Self:
        sure = coarse_difference(camera, image, plate).sure
        return cls(dilate(erode(sure, 1), 2), erode(sure, 1))

    @classmethod
    def from_motion(cls, camera: Camera, image: NDArray, others: Sequence[NDArray]) -> Self:
        """A pixel unlike a few other frames is the subject, now or then. One unlike most is the subject now."""
        small = resize_to(image, coarse_shape(camera.lens))
        changes = [coarse_difference(camera, small, Plate.of([resize_to(each, small.shape)])).sure for each in others]
        unlike = np.mean(changes or [np.zeros(small.shape[:2])], 0)
        return cls(dilate(erode(unlike >= _LIKELY_FRACTION, 1), 2), erode(unlike >= _CERTAIN_FRACTION, 1))

    @classmethod
    def at_centre(cls, camera: Camera, stage: StageSpace) -> Self:
        """For a subject that never moves: assumes that it stands at the rig's focus."""
        likely, certain = np.zeros((2, *coarse_shape(camera.lens)), np.uint8)
        across, up = np.array(_CENTRE_REACH) * stage.radius
        corners = [(x, y, z) for x in (-across, across) for y in (-up, up) for z in (-across, across)]
        pinhole = camera.with_lens(camera.lens.resized(*likely.shape[::-1]).without_distortion())
        pixels, depths = pinhole.project(stage.focus + np.array([(0, 0, 0), *corners]))
        if (depths > 0).all():
            places = np.clip(pixels, -1e4, 1e4).astype(np.int32)
            cv2.fillConvexPoly(likely, cv2.convexHull(places), (1,))
            cv2.circle(certain, places[0].tolist(), 2, (1,), -1)
        return cls(likely > 0, certain > 0)

    def within(self, area: NDArray) -> Self:
        return type(self)(self.likely & area, self.certain & area)


@dataclass(frozen=True, eq=False)
class SamInput:
    camera: Camera
    image: NDArray
    prompt: SamPrompt


def sam_mattes(
    views: Sequence[SamInput], stage: StageSpace, segmenter: Segmenter, held_out: Collection[str], may_be_still: bool
) -> list[NDArray]:
    """A uint8 mask for each view. `held_out` cameras do not vote. Without a plate, a subject `may_be_still`."""
    prompts = _prompts_on_stage(views, stage, held_out)
    if may_be_still and np.median([np.count_nonzero(prompt.likely) for prompt in prompts]) < _MIN_PROMPT_PIXELS:
        prompts = [SamPrompt.at_centre(view.camera, stage) for view in views]
    mattes = [_segment(view.image, prompt, segmenter) for view, prompt in zip(views, prompts, strict=True)]
    voting = [index for index, view in enumerate(views) if view.camera.name not in held_out]
    missed = _missed_parts([CoarseMask.of(views[index].camera, mattes[index]) for index in voting], stage)
    for index, region in zip(voting, missed, strict=True):
        if region.any():
            part = _segment(views[index].image, SamPrompt(region, erode(region, 2)), segmenter, may_widen=False)
            mattes[index] = np.maximum(
                mattes[index], np.minimum(part, resize_to(as_levels(dilate(region, 4)), part.shape))
            )
    return mattes


def _missed_parts(masks: Sequence[CoarseMask], stage: StageSpace) -> list[NDArray]:
    """For each camera, where its mask lacks a part of the hull: SAM can take a hat or a bag for another object."""
    tolerance = max(OUTLIER_TOLERANCE, 1.01 / max(4, len(masks)))  # allows one outlier even in a small rig
    vote = VoxelVote(masks, stage, tolerance)
    projections = [vote.project(mask) for mask in masks]
    agreed, regions = vote.agreed(masks, projections), []
    for mask, projection, rejects in zip(masks, projections, vote.rejects, strict=True):
        missing = large_components(projection.covered(agreed & rejects) & ~mask.solid, REPROMPT_FRACTION * mask.area)
        regions.append(to_sensor(dilate(missing, projection.radius) & ~mask.solid, mask.sensor) >= MATTE_THRESHOLD)
    return regions


def _prompts_on_stage(views: Sequence[SamInput], stage: StageSpace, held_out: Collection[str]) -> list[SamPrompt]:
    """The prompts without whatever moves outside the stage."""
    masks = [CoarseMask.of(view.camera, as_levels(dilate(view.prompt.likely, 3))) for view in views]
    vote = VoxelVote([mask for mask in masks if mask.name not in held_out], stage)
    areas = (to_sensor(vote.project(each).covered(margin=4), each.sensor) >= MATTE_THRESHOLD for each in masks)
    return [view.prompt.within(area) for view, area in zip(views, areas, strict=True)]


def _subjects(prompt: SamPrompt) -> list[SamPrompt]:
    count, labels = label_components(dilate(prompt.likely, _JOIN_PIXELS))
    areas = np.bincount(labels[prompt.likely], minlength=count)
    largest, min_area = np.argsort(-areas)[:MAX_SUBJECTS], _MIN_SUBJECT_FRACTION * areas.max()
    return [prompt.within(labels == label) for label in largest if areas[label] >= min_area]


def _segment(image: NDArray, prompt: SamPrompt, segmenter: Segmenter, may_widen: bool = True) -> NDArray:
    """SAM's output is low-resolution, so it gets a crop round the subject, unless the subject extends beyond it."""
    matte = np.zeros(image.shape[:2], np.uint8)
    if np.count_nonzero(prompt.likely) < _MIN_PROMPT_PIXELS:
        return matte
    subjects = _subjects(prompt)
    wanted = resize_to(as_levels(np.any([each.likely for each in subjects], 0)), matte.shape) > 0
    margin = round(max(_CROP_MARGIN * max(wanted[bounding_slices(wanted, 0)].shape), _MIN_MARGIN * max(matte.shape)))
    for box in (bounding_slices(wanted, margin), (slice(0, None), slice(0, None))):
        propose = segmenter(np.ascontiguousarray(image[box]))
        for subject in subjects:
            likely, certain = (resize_region(part, matte.shape)[box] for part in (subject.likely, subject.certain))
            matte[box] = np.maximum(matte[box], _best_mask(propose, SamPrompt(likely, certain)))
        beyond = dilate(matte >= MATTE_THRESHOLD, 2)
        beyond[box] = False
        if not (may_widen and beyond.any()):
            break
    return matte


def _quality(proposal: Proposal) -> float:
    """The predicted IoU plus SAM's stability score. The IoU alone overrates a mask torn between two objects."""
    firm, loose = (int(np.count_nonzero(proposal.logits > level)) for level in (_STABILITY_LOGIT, -_STABILITY_LOGIT))
    return proposal.confidence + firm / max(1, loose)


def _box_of(region: NDArray) -> NDArray:
    (height, width), (rows, columns) = region.shape, bounding_slices(region, 0)
    return np.array([columns.start / width, rows.start / height, columns.stop / width, rows.stop / height])


def _best_mask(propose: Proposer, prompt: SamPrompt) -> NDArray:
    """A box may cut off what has not moved, and a point may miss or select a sleeve, so each is also tried alone."""
    height, width = prompt.likely.shape
    box, points = _box_of(prompt.likely), _points_in(prompt.certain) / (width, height)
    sparse = [SparsePrompt(box, points[:0])]
    if len(points):
        sparse += [SparsePrompt(box, points), SparsePrompt(None, points)]

    def score(proposal: Proposal) -> float:
        solid = proposal.logits > 0
        likely, certain = (resize_region(part, solid.shape) for part in (prompt.likely, prompt.certain))
        beyond = solid & ~likely
        rim = np.concatenate([beyond[0], beyond[-1], beyond[:, 0], beyond[:, -1]])  # a wall runs off the image
        recall = [np.mean(solid[part]) for part in (likely, certain) if part.any()]
        return float(_quality(proposal) + 0.5 * sum(recall) - 4 * rim.mean())

    best = max((proposal for each in sparse for proposal in propose(each)), key=score)
    if (found := large_components(best.logits > 0, _MIN_PROMPT_PIXELS)).any():  # a tight box gives cleaner limbs
        best = max([best, *propose(SparsePrompt(_box_of(found), points[:0]))], key=score)
    logits = cv2.resize(best.logits, (width, height), interpolation=cv2.INTER_CUBIC)
    speck = 0.002 * np.count_nonzero(logits > 0)
    solid = large_components(components_touching(logits > 0, prompt.likely), speck)
    solid = ~large_components(~solid, speck / 4)
    return cv2.GaussianBlur(as_levels(solid), (3, 3), 0.5)


def _points_in(region: NDArray) -> NDArray:
    """[N, 2] pixels, deep inside the region and far apart."""
    depths = cv2.distanceTransform(np.pad(region, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1].copy()
    points: list[tuple[int, int]] = []
    min_depth, apart = 0.3 * depths.max(), max(region[bounding_slices(region, 0)].shape, default=0) // 5
    while len(points) < MAX_POINTS and depths.max() > min_depth:
        row, column = divmod(int(depths.argmax()), depths.shape[1])
        points.append((column, row))
        cv2.circle(depths, points[-1], max(apart, 5), (0,), -1)
    return np.array(points, float).reshape(-1, 2) + 0.5
