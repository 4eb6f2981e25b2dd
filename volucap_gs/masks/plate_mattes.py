"""Masks from the clean plate: each camera's evidence, settled by all the cameras together."""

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
    distance_to,
    grown,
    large_pieces,
    worn,
)
from volucap_gs.masks.matte import fitted
from volucap_gs.masks.outline import Outline, on_sensor, outline_shape
from volucap_gs.masks.plate import DEEPEST_SHADOW, MAX_GAIN, Evidence, Exposure, Plate, dot
from volucap_gs.masks.voxel_vote import TOLERANCE, VoxelVote
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.stage import StageSpace

SHADOW_HEIGHT = 0.06  # of the cameras' distance: so thick a shadow on the floor can look to them
SURE_SHARE = 0.75  # of the cameras that see a cell near the floor
_FOOT_REACH = 1.2  # of the shadows' height
_SPECK_SHARE = 3e-5  # of an image
_CONTACT_SHARE = 0.015  # of its long side: how far a contact shadow reaches
_BLEND_COSINE = 0.8
_EDGE_HARDNESS = 4
_RIM = 2  # pixels by which two right masks may differ
_GAMMA = 2.2
_LIGHT_SAMPLES = 64


def coarse_evidence(camera: Camera, image: NDArray, plate: Plate) -> Evidence:
    shape = outline_shape(camera.lens)
    image, plate = fitted(image, shape), plate.fitted(shape)
    exposure = Exposure.between(image, plate)
    return Evidence(image, exposure.expected(image, plate), plate.spread, exposure.noise)


def above_shadows(heights: NDArray, is_solid: NDArray, stage: StageSpace) -> NDArray:
    """A shadow's hull is a double cone, so the lowest cell of all may lie well under the floor."""
    lowest, thickness = heights.min(initial=np.inf), SHADOW_HEIGHT * stage.radius
    feet = min(heights[is_solid].min(initial=np.inf), lowest + 2 * thickness)
    return heights > (max(0, lowest) if stage.has_floor else feet) + thickness


@dataclass(frozen=True, eq=False)
class PlateObservation:
    """One camera's image against its plate, which is of the same size."""

    image: NDArray
    plate: Plate
    sure: Outline
    possible: Outline

    @classmethod
    def of(cls, camera: Camera, image: NDArray, plate: Plate) -> Self:
        evidence = coarse_evidence(camera, image, plate)
        sure, possible = (Outline.of(camera, as_levels(each)) for each in (evidence.sure, evidence.possible))
        return cls(image, plate, sure, possible)


class Subject:
    """What stands on the stage, as opposed to shadows on it, noise, and whatever moves behind it."""

    def __init__(self, sightings: Sequence[PlateObservation], stage: StageSpace) -> None:
        self._ballot = ballot = VoxelVote([each.possible for each in sightings], stage)
        seeing, sure, possible = np.zeros((3, len(ballot.cells)))
        for each in sightings:
            footprint = ballot.footprint(each.possible)
            seeing[footprint.cells] += footprint.lie_in(each.possible.valid)
            sure[footprint.cells] += footprint.lie_in(grown(each.sure.touched, 1))
            possible[footprint.cells] += footprint.lie_in(each.possible.solid)
        is_sure = sure >= SURE_SHARE * seeing
        is_raised = above_shadows(ballot.cells[:, 1], is_sure, stage)
        self._cells = is_raised | is_sure
        # Shoes of the floor's own hue are sure in no view, but they are where the legs end.
        reach = _FOOT_REACH * SHADOW_HEIGHT * stage.radius
        ankles = ballot.cells[is_raised & (ballot.cells[:, 1] < ballot.cells[is_raised, 1].min(initial=np.inf) + reach)]
        self._cells[~self._cells] = (
            KDTree(ankles).query(ballot.cells[~self._cells], distance_upper_bound=reach)[0] < reach
        )
        self._low = ~is_raised
        self._body = self._cells & (possible >= (1 - TOLERANCE) * seeing)
        self._core = is_raised & (possible >= (1 - TOLERANCE / 3) * seeing)

    def matte(self, sighting: PlateObservation) -> NDArray:
        """[H, W] uint8, at the size of the sighting's image."""
        footprint, matte = self._ballot.footprint(sighting.possible), np.zeros(sighting.image.shape[:2], np.uint8)
        small = (
            footprint.covered(self._cells, 2),
            footprint.covered(self._body),
            worn(footprint.covered(self._core, 1), footprint.reach + 2),
            footprint.covered(self._low, 2),
        )
        regions = [fitted(on_sensor(each, sighting.possible.sensor), matte.shape) >= 128 for each in small]
        if not regions[0].any():
            return matte
        box = bounding_slices(regions[0], max(matte.shape) // 50)
        zones = _Zones(*(region[box] for region in regions))
        image, plate = sighting.image[box], sighting.plate.part(*box)
        exposure = Exposure.between(sighting.image, sighting.plate)
        expected = _in_local_light(image, exposure.expected(image, plate), ~zones.near)
        evidence = Evidence(image, expected, plate.spread, exposure.noise)
        shadow_reach = round(_CONTACT_SHARE * max(matte.shape))
        found = _subject_pixels(evidence, zones, max(3, _SPECK_SHARE * matte.size), shadow_reach)
        matte[box] = _with_true_edges(found, image, expected)
        return matte


class _Zones(NamedTuple):
    """Where all the cameras together put the subject in one image. Each is [H, W] bool."""

    near: NDArray  # it is nowhere else
    body: NDArray
    core: NDArray  # well inside it, and above any shadow
    low: NDArray  # on or just above the floor


def _subject_pixels(evidence: Evidence, zones: _Zones, speck: float, shadow_reach: int) -> NDArray:
    near, body, core, low = zones
    outside = components_touching(evidence.lit, ~near)
    # An enclosed patch that could be shaded floor is a gap if limbs enclose it, and a grey shoe if the floor does.
    between_limbs = ~core & (distance_to(evidence.sure) < distance_to(outside))
    gaps = components_mostly_in(large_pieces(evidence.lit & ~outside, 3 * speck), between_limbs)
    shadow = low & ~core & evidence.with_contact_shadow(low & ~core & (outside | gaps), shadow_reach)
    gaps = grown(gaps, 1)
    hinted = evidence.differs & ~gaps & (core | body & ~grown(outside, 1))
    found = large_pieces((evidence.sure & near | hinted) & ~shadow, speck)
    # Where the subject happens to match the plate, it does so in specks and cracks; a true gap is wide.
    found |= core & ~gaps & worn(grown(found, 2), 2)
    return found | worn(near, 2) & ~large_pieces(~found, speck)


def _in_local_light(image: NDArray, expected: NDArray, is_empty: NDArray) -> NDArray:
    """The plate with the shade that the subject casts round itself, carried on behind it."""
    step = max(1, max(is_empty.shape) // _LIGHT_SAMPLES)
    seen, known = image[::step, ::step] + np.float32(1), expected[::step, ::step] + 1
    shares = seen / known
    weights = (is_empty[::step, ::step] & ((shares > DEEPEST_SHADOW) & (shares < MAX_GAIN)).all(-1)).astype(np.float32)
    light = np.ones_like(shares)
    for reach in (9, 2.5):  # the nearer samples win, where there are any
        total = cv2.GaussianBlur(weights, (0, 0), reach)[..., None]
        light += cv2.GaussianBlur((shares - light) * weights[..., None], (0, 0), reach) / (total + 0.01)
    return expected * fitted(light, is_empty.shape)


def _with_true_edges(found: NDArray, image: NDArray, expected: NDArray) -> NDArray:
    """Any trace of the subject changes a pixel, so `found` is too fat: its rim gets the share that is covered."""
    seen, behind = (cv2.pow(each * np.float32(1 / 255), _GAMMA) for each in (image, expected))  # light mixes linearly
    change = seen - behind
    inner = worn(found, 1)
    weights = cv2.GaussianBlur(inner.astype(np.float32), (5, 5), 0.8)
    full = cv2.GaussianBlur(seen * inner[..., None], (5, 5), 0.8) / np.maximum(weights, 1e-6)[..., None] - behind
    along, whole, strength = dot(change, full), dot(full, full) + 1e-9, np.sqrt(dot(change, change)) * found
    # The colour further in may be another, and a finger has no inside: those go by the strongest change nearby.
    has_inside = weights > 1e-3
    is_blend = has_inside & (along > _BLEND_COSINE * strength * np.sqrt(whole))
    relative = strength / (cv2.dilate(strength, np.ones((3, 3), np.uint8)) + 1e-9)
    share = np.where(is_blend, along / whole, np.where(has_inside, 1.5 * relative, relative))
    # Nearly hard: the pixel's colour still holds the plate's, which a soft mask would lay over it a second time.
    rim = np.clip(_EDGE_HARDNESS * (share - 0.5) + 0.5, 0, 1) * found
    return cv2.convertScaleAbs(np.where(inner, 1, rim).astype(np.float32), alpha=255)


def with_props(given: NDArray, from_plate: NDArray) -> NDArray:
    """The given mask with its own edges, and whatever else the plate shows."""
    small = fitted(given, from_plate.shape) >= 128
    extra = (from_plate > 0) & ~small
    beyond_rim = large_pieces((from_plate >= 128) & ~grown(small, _RIM), max(3, _SPECK_SHARE * extra.size))
    props = components_touching(extra, beyond_rim) & grown(beyond_rim, 2 * _RIM)
    return np.maximum(given, fitted(from_plate * grown(props, 1), given.shape))
