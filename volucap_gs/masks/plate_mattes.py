"""Masks from the clean plate, and props that given masks omit: background subtraction refined by voxel voting."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from volucap_gs.imaging.morphology import (
    as_levels,
    bounding_slices,
    components_mostly_in,
    components_touching,
    dilate,
    distance_to,
    erode,
    large_components,
)
from volucap_gs.masks.coarse_mask import CoarseMask, coarse_shape, min_fault_area, to_sensor
from volucap_gs.masks.matte import resize_region, resize_to
from volucap_gs.masks.plate import DEEPEST_SHADOW, MAX_GAIN, Exposure, Plate, PlateDifference, dot
from volucap_gs.masks.voxel_vote import OUTLIER_TOLERANCE, VoxelVote
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.stage import StageSpace
from volucap_gs.scene.view import MATTE_THRESHOLD

SHADOW_HEIGHT = 0.06  # of the rig's radius: the thickness of the visual hull of a floor shadow
SURE_FRACTION = 0.75  # of the cameras that see a voxel near the floor
_FOOT_REACH = 1.2  # of the shadow height
_SPECK_FRACTION = 3e-5  # of an image
_CONTACT_FRACTION = 0.015  # of the image's long side: how far a contact shadow reaches
_BLEND_COSINE = 0.8
_EDGE_HARDNESS = 4
_RIM = 2  # pixels by which two correct masks may differ
_GAMMA = 2.2
_LIGHT_SAMPLES = 64
PROP_CAMERAS = 10  # enough to tell an object from a shadow, and few enough to read in every frame


def coarse_difference(camera: Camera, image: NDArray, plate: Plate) -> PlateDifference:
    shape = coarse_shape(camera.lens)
    image, plate = resize_to(image, shape), plate.resized(shape)
    exposure = Exposure.between(image, plate)
    return PlateDifference(image, exposure.expected(image, plate), plate.spread, exposure.noise)


def above_shadows(heights: NDArray, is_solid: NDArray, stage: StageSpace) -> NDArray:
    """Which voxels are too high for shadow. Its hull is a double cone, so the lowest may be well under the floor."""
    lowest, thickness = heights.min(initial=np.inf), SHADOW_HEIGHT * stage.radius
    feet = min(heights[is_solid].min(initial=np.inf), lowest + 2 * thickness)
    return heights > (max(0, lowest) if stage.has_floor else feet) + thickness


@dataclass(frozen=True, eq=False)
class PlateObservation:
    """One camera's image and plate, of one size, and the coarse masks of their difference."""

    image: NDArray
    plate: Plate
    sure: CoarseMask
    possible: CoarseMask

    @classmethod
    def of(cls, camera: Camera, image: NDArray, plate: Plate) -> Self:
        difference = coarse_difference(camera, image, plate)
        sure, possible = (CoarseMask.of(camera, as_levels(each)) for each in (difference.sure, difference.possible))
        return cls(image, plate, sure, possible)


class PlateSegmenter:
    """Finds the subject by voxel voting, which rejects shadows, noise and whatever moves behind the stage."""

    def __init__(self, observations: Sequence[PlateObservation], stage: StageSpace) -> None:
        self._vote = vote = VoxelVote([each.possible for each in observations], stage)
        seeing, sure, possible = np.zeros((3, len(vote.voxels)))
        for each in observations:
            projection = vote.project(each.possible)
            seeing[projection.voxels] += projection.sample(each.possible.valid)
            sure[projection.voxels] += projection.sample(dilate(each.sure.touched, 1))
            possible[projection.voxels] += projection.sample(each.possible.solid)
        is_sure = sure >= SURE_FRACTION * seeing
        is_raised = above_shadows(vote.voxels[:, 1], is_sure, stage)
        self._voxels = is_raised | is_sure
        # Shoes of the floor's hue are sure in no view, so keep the voxels near the ankles.
        radius = _FOOT_REACH * SHADOW_HEIGHT * stage.radius
        ankles = vote.voxels[is_raised & (vote.voxels[:, 1] < vote.voxels[is_raised, 1].min(initial=np.inf) + radius)]
        self._voxels[~self._voxels] = (
            KDTree(ankles).query(vote.voxels[~self._voxels], distance_upper_bound=radius)[0] < radius
        )
        self._low = ~is_raised
        self._body = self._voxels & (possible >= (1 - OUTLIER_TOLERANCE) * seeing)
        self._core = is_raised & (possible >= (1 - OUTLIER_TOLERANCE / 3) * seeing)

    def matte(self, observation: PlateObservation) -> NDArray:
        """[H, W] uint8, at the size of the observation's image."""
        projection, matte = self._vote.project(observation.possible), np.zeros(observation.image.shape[:2], np.uint8)
        small = (
            projection.covered(self._voxels, 2),
            projection.covered(self._body),
            erode(projection.covered(self._core, 1), projection.radius + 2),
            projection.covered(self._low, 2),
        )
        regions = [resize_region(to_sensor(each, observation.possible.sensor), matte.shape) for each in small]
        if not regions[0].any():
            return matte
        box = bounding_slices(regions[0], max(matte.shape) // 50)
        trimap = _Trimap(*(region[box] for region in regions))
        image, plate = observation.image[box], observation.plate.part(*box)
        exposure = Exposure.between(observation.image, observation.plate)
        expected = _relight(image, exposure.expected(image, plate), ~trimap.near)
        difference = PlateDifference(image, expected, plate.spread, exposure.noise)
        shadow_reach = round(_CONTACT_FRACTION * max(matte.shape))
        found = _subject_pixels(difference, trimap, max(3, _SPECK_FRACTION * matte.size), shadow_reach)
        matte[box] = _estimate_alpha(found, image, expected)
        return matte


class _Trimap(NamedTuple):
    """The voted voxels projected into one image, as a trimap with extra regions. Each is [H, W] bool."""

    near: NDArray  # everything else is background
    body: NDArray
    core: NDArray  # well inside the body, and above any shadow
    low: NDArray  # on or just above the floor


def _subject_pixels(difference: PlateDifference, trimap: _Trimap, speck: float, shadow_reach: int) -> NDArray:
    near, body, core, low = trimap
    outside = components_touching(difference.lit, ~near)
    # An enclosed patch that could be shaded floor is a gap if limbs surround it, and a grey shoe if the floor does.
    between_limbs = ~core & (distance_to(difference.sure) < distance_to(outside))
    gaps = components_mostly_in(large_components(difference.lit & ~outside, 3 * speck), between_limbs)
    shadow = low & ~core & difference.with_contact_shadow(low & ~core & (outside | gaps), shadow_reach)
    gaps = dilate(gaps, 1)
    hinted = difference.differs & ~gaps & (core | body & ~dilate(outside, 1))
    found = large_components((difference.sure & near | hinted) & ~shadow, speck)
    # Close specks and cracks, where the subject happens to match the plate. A true gap is wide.
    found |= core & ~gaps & erode(dilate(found, 2), 2)
    return found | erode(near, 2) & ~large_components(~found, speck)


def _relight(image: NDArray, expected: NDArray, is_empty: NDArray) -> NDArray:
    """The plate with the shade that the subject casts round itself, interpolated behind the subject."""
    step = max(1, max(is_empty.shape) // _LIGHT_SAMPLES)
    seen, known = image[::step, ::step] + np.float32(1), expected[::step, ::step] + 1
    ratios = seen / known
    weights = (is_empty[::step, ::step] & ((ratios > DEEPEST_SHADOW) & (ratios < MAX_GAIN)).all(-1)).astype(np.float32)
    light = np.ones_like(ratios)
    for radius in (9, 2.5):  # nearer samples take precedence, where there are any
        total = cv2.GaussianBlur(weights, (0, 0), radius)[..., None]
        light += cv2.GaussianBlur((ratios - light) * weights[..., None], (0, 0), radius) / (total + 0.01)
    return expected * resize_to(light, is_empty.shape)


def _estimate_alpha(found: NDArray, image: NDArray, expected: NDArray) -> NDArray:
    """Estimates alpha on the rim of `found`, which is too large because any partial coverage changes a pixel."""
    seen, behind = (cv2.pow(each * np.float32(1 / 255), _GAMMA) for each in (image, expected))  # light mixes linearly
    change = seen - behind
    inner = erode(found, 1)
    weights = cv2.GaussianBlur(inner.astype(np.float32), (5, 5), 0.8)
    full = cv2.GaussianBlur(seen * inner[..., None], (5, 5), 0.8) / np.maximum(weights, 1e-6)[..., None] - behind
    along, whole, strength = dot(change, full), dot(full, full) + 1e-9, np.sqrt(dot(change, change)) * found
    # The colour further in may differ, and a finger has no interior: those use the strongest change nearby.
    has_inside = weights > 1e-3
    is_blend = has_inside & (along > _BLEND_COSINE * strength * np.sqrt(whole))
    relative = strength / (cv2.dilate(strength, np.ones((3, 3), np.uint8)) + 1e-9)
    alpha = np.where(is_blend, along / whole, np.where(has_inside, 1.5 * relative, relative))
    # Nearly binary: the pixel's colour already includes the plate's, which a soft mask would blend in again.
    rim = np.clip(_EDGE_HARDNESS * (alpha - 0.5) + 0.5, 0, 1) * found
    return cv2.convertScaleAbs(np.where(inner, 1, rim).astype(np.float32), alpha=255)


def with_props(given: NDArray, from_plate: NDArray) -> NDArray:
    """The given mask with its own edges, plus whatever else differs from the plate."""
    small = resize_region(given, from_plate.shape)
    extra = (from_plate > 0) & ~small
    beyond_rim = (from_plate >= MATTE_THRESHOLD) & ~dilate(small, _RIM)
    beyond_rim = large_components(beyond_rim, max(3, _SPECK_FRACTION * extra.size))
    props = components_touching(extra, beyond_rim) & dilate(beyond_rim, 2 * _RIM)
    return np.maximum(given, resize_to(from_plate * dilate(props, 1), given.shape))


def find_omitted_prop(
    masks: Sequence[CoarseMask], changes: Sequence[CoarseMask], stage: StageSpace
) -> tuple[CoarseMask, NDArray] | None:
    """The mask of the camera that best shows a prop, and its region. `changes` are what differs from the plate."""
    min_area = min_fault_area(masks)
    extras = [
        large_components(each.solid & ~dilate(mask.touched, 2), min_area)
        for mask, each in zip(masks, changes, strict=True)
    ]
    if len(masks) < 3 or np.mean([extra.any() for extra in extras]) < 0.5:
        return None
    both = [
        CoarseMask(mask.sensor, mask.camera, mask.solid | each.solid, mask.touched | each.touched, mask.valid)
        for mask, each in zip(masks, changes, strict=True)
    ]
    vote = VoxelVote(both, stage)
    projections = [vote.project(each) for each in both]
    showing = np.zeros(len(vote.voxels))
    for projection, extra in zip(projections, extras, strict=True):
        showing[projection.voxels] += projection.sample(extra)
    voxels = showing >= np.maximum(3, 0.5 * vote.seen.sum(0))
    # A deep shadow differs from the plate too, but lies flat.
    if not (voxels & above_shadows(vote.voxels[:, 1], showing == 0, stage)).any():
        return None
    regions = [extra & projection.covered(voxels, 2) for projection, extra in zip(projections, extras, strict=True)]
    areas = [np.count_nonzero(dilate(erode(region, 1), 1)) for region in regions]
    best = int(np.argmax(areas))
    return (masks[best], regions[best]) if np.median(areas) >= min_area else None
