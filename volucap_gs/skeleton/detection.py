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
from volucap_gs.skeleton import face_landmarks, landmarks
from volucap_gs.skeleton.crops import FrameImages, Region, are_seen
from volucap_gs.skeleton.landmarks import EARS, HIPS, INDEXES, LIMBS, PINKIES, SHOULDERS, WRISTS
from volucap_gs.skeleton.networks import Network, Networks
from volucap_gs.skeleton.occlusion import Spheres, without_others
from volucap_gs.skeleton.triangulation import triangulate

_BODY_VIEWS, _SEARCH_VIEWS, _HAND_VIEWS, _FACE_VIEWS = 16, 6, 10, 6
# In metres, for an adult.
_BODY_SIDE, _HAND_SIDE, _FACE_SIDE = 2.4, 0.32, 0.24
_BODY_TOLERANCE, _SEARCH_TOLERANCE, _HAND_TOLERANCE, _FACE_TOLERANCE = 0.05, 0.1, 0.015, 0.006
_OFF_CENTRE, _SAME_WRIST, _SAME_FACE = 0.15, 0.07, 0.06
MIN_FACE_PIXELS_A_METRE = 500  # with fewer, the landmarks show more noise than expression
_MIN_FACING, _MIN_OF_FACE = 0.6, 0.7  # a cosine, and a fraction of its landmarks
SAME_PERSON = 0.2
_MIN_LIMB_JOINTS, _SIZES, _MAX_DISPROPORTION = 7, (0.5, 1.35), 0.25
_MAX_STRETCH = 0.35  # of a bone's length, as a logarithm


class Detection(NamedTuple):
    points: NDArray  # [landmarks.COUNT, 3]; NaN where the cameras do not agree
    confidence: NDArray
    face: NDArray | None = None  # [face_landmarks.COUNT, 3], likewise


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


def _plausible(body: Detection) -> Detection:
    """Without a limb's landmarks from its first bone of the wrong length on: they are someone else's."""
    is_wrong = np.abs(np.log(landmarks.bone_lengths(body.points) / _size(body.points))) > _MAX_STRETCH
    is_kept = np.ones(landmarks.BODY, bool)
    for bone, beyond in enumerate(landmarks.BEYOND_BONES):
        is_kept[np.array(beyond)[:, is_wrong[bone]]] = False
    return Detection(np.where(is_kept[:, None], body.points, np.nan), body.confidence * is_kept)


class Detector:
    def __init__(self, networks: Networks, images: FrameImages) -> None:
        self._networks, self._images = networks, images

    def _triangulated(
        self, network: Network, region: Region, cameras: list[Camera], tolerance: float, own: Spheres, others: Spheres
    ) -> Detection:
        def look(camera: Camera) -> tuple[NDArray, NDArray, NDArray] | None:
            try:
                crop = self._images.crop(camera, region, network.side)
            except UnreadableImage as error:
                self._images.faults.append(f"{camera.name} is left out: {error}")
                return None
            places, scores = network(without_others(crop, camera, region, own, others))
            points = region.points(camera, places)
            return camera.centre, normalized(points - camera.centre), scores * are_seen(camera, points)

        if not (views := list(filter(None, in_parallel(look, cameras)))):
            return Detection(np.full((network.landmarks, 3), np.nan), np.zeros(network.landmarks))
        origins, directions, scores = map(np.array, zip(*views, strict=True))
        return Detection(*triangulate(origins, directions.swapaxes(0, 1), scores.T, tolerance))

    def _cameras(self, points: NDArray, obstacles: Spheres, count: int) -> list[Camera]:
        visibility = np.array([obstacles.visibility(camera, points) for camera in self._images.cameras])
        return spread_out(self._images.cameras, points.mean(0), count, visibility**3 * (visibility > 0.3))

    def search(self, centre: NDArray, people: Sequence[NDArray]) -> NDArray | None:
        """The rough landmarks of someone who stands near `centre`, and is none of `people`."""
        column, others = centre + np.linspace(-0.8, 0.8, 9)[:, None] * UP, Spheres.of(people)
        cameras, own = self._cameras(column, others, _SEARCH_VIEWS), Spheres(column, np.full(len(column), 0.2))
        region = Region(centre, UP, _BODY_SIDE)
        for _ in range(2):
            points = self._triangulated(
                self._networks.quick_body, region, cameras, _SEARCH_TOLERANCE, own, others
            ).points
            if not len(trunk := _known(points[HIPS])):
                return None
            region = region._replace(centre=trunk.mean(0))
        return points if is_person(points) else None

    def body(self, guess: NDArray, people: Sequence[NDArray]) -> Detection | None:
        """`guess` is a person's landmarks, and `people` those of the others."""
        others = Spheres.of(people)
        for _ in range(2):
            region, cameras = _body_region(guess), self._cameras(_known(guess[LIMBS]), others, _BODY_VIEWS)
            found = self._triangulated(
                self._networks.body, region, cameras, _BODY_TOLERANCE, Spheres.of([guess]), others
            )
            if not is_person(found.points) or not is_person(guess := (found := _plausible(found)).points):
                return None
            if np.linalg.norm(_body_region(guess).centre - region.centre) < _OFF_CENTRE:
                break
        return found

    def _hand(self, body: NDArray, side: int, people: Sequence[NDArray]) -> Detection:
        nothing = Detection(np.full((landmarks.HAND, 3), np.nan), np.zeros(landmarks.HAND))
        wrist, knuckles = body[WRISTS[side]], _known(body[[PINKIES[side], INDEXES[side]]])
        if not (len(knuckles) and np.isfinite(wrist).all()):
            return nothing
        up, size, nobody = normalized(knuckles.mean(0) - wrist), _size(body), Spheres.of([])
        region = Region(wrist + 0.09 * size * up, up, _HAND_SIDE * size)
        cameras = self._cameras(np.array([wrist, region.centre]), Spheres.of([body, *people]), _HAND_VIEWS)
        found = self._triangulated(self._networks.hand, region, cameras, _HAND_TOLERANCE, nobody, nobody)
        return found if np.linalg.norm(found.points[0] - wrist) < _SAME_WRIST else nothing

    def face(self, nose: NDArray, ears: NDArray, obstacles: Spheres) -> NDArray | None:
        """None unless two cameras see it from the front, and closely enough."""
        forward, cameras, nobody = normalized(nose - ears.mean(0)), self._images.cameras, Spheres.of([])
        region = Region(nose - 0.03 * forward, normalized(np.cross(forward, ears[0] - ears[1])), _FACE_SIDE)
        rays = centres_of(cameras) - nose
        is_close = [each.pixels_a_metre_at(nose) >= MIN_FACE_PIXELS_A_METRE for each in cameras]
        quality = (normalized(rays) @ forward - _MIN_FACING).clip(0) * is_close
        quality *= [obstacles.visibility(camera, nose[None]) > 0.5 for camera in cameras]
        chosen = spread_out(cameras, nose, _FACE_VIEWS, quality)
        for _ in range(2):
            points = self._triangulated(self._networks.face, region, chosen, _FACE_TOLERANCE, nobody, nobody).points
            if len(_known(points)) < _MIN_OF_FACE * len(points):
                return None
            if np.linalg.norm(_known(points).mean(0) - nose) > _SAME_FACE:  # the network also sees faces in hair
                return None
            if len(ends := _known(points[[face_landmarks.FOREHEAD, face_landmarks.CHIN]])) == 2:
                region = Region(ends.mean(0) - 0.02 * forward, normalized(ends[0] - ends[1]), _FACE_SIDE)
        return points

    def with_hands_and_face(self, body: Detection, others: Sequence[NDArray]) -> Detection:
        parts = body, *(self._hand(body.points, side, others) for side in range(2))
        head = body.points[[0, *EARS]]
        face = self.face(head[0], head[1:], Spheres.of(others)) if np.isfinite(head).all() else None
        return Detection(
            np.vstack([each.points for each in parts]), np.hstack([each.confidence for each in parts]), face
        )
