"""Finds a performer's landmarks in 3D, from a guess at where they are."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from volucap_gs.core.parallel import in_parallel
from volucap_gs.geometry.transforms import normalized
from volucap_gs.io.media.images import UnreadableImage
from volucap_gs.scene.camera import Camera, centres_of
from volucap_gs.scene.viewpoint import UP
from volucap_gs.skeleton import landmarks
from volucap_gs.skeleton.crops import FrameImages, Region, are_seen
from volucap_gs.skeleton.landmarks import HIPS, INDEXES, LIMBS, PINKIES, SHOULDERS, WRISTS
from volucap_gs.skeleton.networks import Network, Networks
from volucap_gs.skeleton.triangulation import triangulate

_BODY_VIEWS, _SEARCH_VIEWS, _HAND_VIEWS = 16, 6, 10
# In metres, for an adult.
_BODY_SIDE, _HAND_SIDE = 2.4, 0.32
_BODY_TOLERANCE, _SEARCH_TOLERANCE, _HAND_TOLERANCE = 0.05, 0.1, 0.015
_OFF_CENTRE, _SAME_WRIST = 0.15, 0.07
_HIDING_RADIUS = 0.18
SAME_PERSON = 0.2
_MIN_LIMB_JOINTS, _SIZES, _MAX_DISPROPORTION = 7, (0.5, 1.35), 0.25


class Detection(NamedTuple):
    points: NDArray  # [landmarks.COUNT, 3]; NaN where the cameras do not agree
    confidence: NDArray


def spread_out(cameras: Sequence[Camera], centre: NDArray, count: int, quality: NDArray | None = None) -> list[Camera]:
    """Farthest-point sampling of their directions, weighted by quality. Those of quality 0 are left out."""
    directions, gaps = normalized(centres_of(cameras).reshape(-1, 3) - centre), np.full(len(cameras), 0.7)
    quality, chosen = np.ones(len(cameras)) if quality is None else quality.copy(), list[Camera]()
    while len(chosen) < count and quality.any():
        best = int(((0.3 + gaps) * quality).argmax())
        chosen.append(cameras[best])
        quality[best], gaps = 0, np.minimum(gaps, np.linalg.norm(directions - directions[best], axis=1))
    return chosen


def _known(points: NDArray) -> NDArray:
    return points[np.isfinite(points[:, 0])]


def _size(points: NDArray) -> float:
    return float(np.nanmedian(landmarks.bone_lengths(points)))


def is_person(points: NDArray) -> bool:
    """The network sees a body in many things, but the cameras agree on a well-proportioned one only for a person."""
    if len(_known(points[LIMBS])) < _MIN_LIMB_JOINTS or not all(
        len(_known(points[pair])) for pair in (HIPS, SHOULDERS)
    ):
        return False
    lengths = landmarks.bone_lengths(points).ravel()
    if len(lengths := lengths[np.isfinite(lengths)]) < 3:
        return False
    size = np.median(lengths)
    return bool(_SIZES[0] < size < _SIZES[1] and np.median(np.abs(lengths / size - 1)) < _MAX_DISPROPORTION)


def _body_region(points: NDArray) -> Region:
    hips, shoulders = (_known(points[pair]).mean(0) for pair in (HIPS, SHOULDERS))
    return Region(hips, normalized(shoulders - hips), _BODY_SIDE * _size(points))


def _visibility(camera: Camera, points: NDArray, obstacles: NDArray) -> float:
    rays, offsets = points - camera.centre, obstacles - camera.centre
    depths = np.linalg.norm(rays, axis=1, keepdims=True)
    along = (rays / depths) @ offsets.T
    is_hidden = (along < depths - 0.1) & (np.square(offsets).sum(1) - along**2 < _HIDING_RADIUS**2)
    return float((are_seen(camera, points) * np.where(is_hidden.any(1), 0.4, 1)).mean())


class Detector:
    def __init__(self, networks: Networks, images: FrameImages) -> None:
        self._networks, self._images = networks, images

    def _triangulated(self, network: Network, region: Region, cameras: list[Camera], tolerance: float) -> Detection:
        def look(camera: Camera) -> tuple[NDArray, NDArray, NDArray] | None:
            try:
                places, scores = network(self._images.crop(camera, region, network.side))
            except UnreadableImage as error:
                self._images.faults.append(f"{camera.name} is left out: {error}")
                return None
            points = region.points(camera, places)
            return camera.centre, normalized(points - camera.centre), scores * are_seen(camera, points)

        if not (views := list(filter(None, in_parallel(look, cameras)))):
            return Detection(np.full((network.landmarks, 3), np.nan), np.zeros(network.landmarks))
        origins, directions, scores = map(np.array, zip(*views, strict=True))
        return Detection(*triangulate(origins, directions.swapaxes(0, 1), scores.T, tolerance))

    def _cameras(self, points: NDArray, obstacles: Sequence[NDArray], count: int) -> list[Camera]:
        cameras, others = self._images.cameras, _known(np.concatenate([np.zeros((0, 3)), *obstacles]))
        visibility = np.array([_visibility(camera, points, others) for camera in cameras])
        return spread_out(cameras, points.mean(0), count, visibility**2 * (visibility > 0.3))

    def search(self, centre: NDArray, others: Sequence[NDArray]) -> NDArray | None:
        """The rough landmarks of someone who stands near `centre`."""
        cameras = self._cameras(centre + np.linspace(-0.7, 0.7, 5)[:, None] * UP, others, _SEARCH_VIEWS)
        region = Region(centre, UP, _BODY_SIDE)
        for _ in range(2):
            points = self._triangulated(self._networks.quick_body, region, cameras, _SEARCH_TOLERANCE).points
            if not len(trunk := _known(points[HIPS])):
                return None
            region = region._replace(centre=trunk.mean(0))
        return points if is_person(points) else None

    def body(self, guess: NDArray, others: Sequence[NDArray]) -> Detection | None:
        """`guess` is a person's landmarks, and `others` those of the people who may hide them."""
        for _ in range(2):
            region, cameras = _body_region(guess), self._cameras(_known(guess[LIMBS]), others, _BODY_VIEWS)
            found = self._triangulated(self._networks.body, region, cameras, _BODY_TOLERANCE)
            if not is_person(guess := found.points):
                return None
            if np.linalg.norm(_body_region(guess).centre - region.centre) < _OFF_CENTRE:
                break
        return found

    def _hand(self, body: NDArray, side: int, others: Sequence[NDArray]) -> Detection:
        nothing = Detection(np.full((landmarks.HAND, 3), np.nan), np.zeros(landmarks.HAND))
        wrist, knuckles = body[WRISTS[side]], _known(body[[PINKIES[side], INDEXES[side]]])
        if not (len(knuckles) and np.isfinite(wrist).all()):
            return nothing
        up, size = normalized(knuckles.mean(0) - wrist), _size(body)
        region = Region(wrist + 0.09 * size * up, up, _HAND_SIDE * size)
        trunk = np.vstack([body[[0, *HIPS, *SHOULDERS]], body[[*HIPS, *SHOULDERS]].mean(0)])
        cameras = self._cameras(np.array([wrist, region.centre]), [trunk, *others], _HAND_VIEWS)
        found = self._triangulated(self._networks.hand, region, cameras, _HAND_TOLERANCE)
        return found if np.linalg.norm(found.points[0] - wrist) < _SAME_WRIST else nothing

    def with_hands(self, body: Detection, others: Sequence[NDArray]) -> Detection:
        hands = (self._hand(body.points, side, others) for side in range(2))
        return Detection(*map(np.concatenate, zip(body, *hands, strict=True)))
