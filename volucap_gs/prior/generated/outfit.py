"""A generated person's clothes and hair: what they cover, their shape, and their colours."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.spatial import ConvexHull, KDTree

from volucap_gs.body.surface import BodySurface
from volucap_gs.body.texels import TexelLayout
from volucap_gs.geometry.transforms import normalized
from volucap_gs.prior.generated.patterns import between, cloth, cloth_colour, log_uniform, mixed, noise
from volucap_gs.prior.generated.skin import painted_skin
from volucap_gs.scene.humanoid import IS_FINGER, NAMES
from volucap_gs.synthetic.canvas import above

_IS_ARM = IS_FINGER | np.array([name.endswith(("shoulder", "elbow", "wrist")) for name in NAMES])
_HAIRS = ((0.05, 0.04, 0.04), (0.4, 0.26, 0.15)), ((0.4, 0.25, 0.12), (0.85, 0.72, 0.48)), ((0.3,) * 3, (0.8,) * 3)


class Regions(NamedTuple):
    """For each point, from 0 to 1."""

    trousers: NDArray
    top: NDArray
    shoes: NDArray
    hair: NDArray


def _to_convex_hull(points: NDArray, axis: int, margin: float) -> NDArray:
    """Offsets away from the part's middle, which runs along this axis."""
    planes, inner = ConvexHull(points).equations, np.tile(points.mean(0), (len(points), 1))
    inner[:, axis] += 0.7 * (points[:, axis] - inner[:, axis])
    outward = normalized(points - inner)
    gaps = -(points @ planes[:, :3].T + planes[:, 3]).clip(max=-1e-6) / (outward @ planes[:, :3].T).clip(1e-9)
    return outward * (gaps.min(1, keepdims=True).clip(0, 0.05) + margin)


class Outfit:
    def __init__(self, body: BodySurface, landmarks: dict[str, NDArray], rng: Generator, models: Path | None) -> None:
        """`landmarks` are the joints and the markers of `BodyModel`, in the A-pose."""
        self._body, self._at, self._rng, self._models = body, landmarks, rng, models
        at = landmarks
        arm = float(np.linalg.norm(at["left_wrist"] - at["left_shoulder"]))
        self._sleeve = arm * rng.choice([0.05, 0.3, 0.7, 0.95, 0.97, 1.0]) * rng.uniform(0.95, 1)
        self._waist = at["pelvis"][1] + rng.uniform(-0.1, 0.1)
        self._shoe_top = at["left_ankle"][1] + rng.choice([0, 0.01, 0.03, 0.15], p=[0.3, 0.3, 0.3, 0.1])
        self._hem = self._shoe_top - 0.005 if rng.random() < 0.75 else at["left_knee"][1] + rng.uniform(-0.15, 0.2)
        self._collar = at["neck"][1] + rng.uniform(-0.01, 0.035), rng.uniform(0.1, 0.7)  # its height, and its slope
        self._hairline = rng.uniform(0.035, 0.075), rng.uniform(-0.13, -0.04)  # above the eyes: in front, and behind

    def _regions(self, points: NDArray, on_arm: NDArray) -> Regions:
        at, (x, y, z), is_arm = self._at, points.T, on_arm > 0.5
        along_arm = np.linalg.norm(np.column_stack([abs(x), y, z]) - at["left_shoulder"], axis=1)
        collar = self._collar[0] - self._collar[1] * (z - at["neck"][2]).clip(0)
        is_neck = (abs(x) < 0.085) | (y > at["head"][1] - 0.03)
        top = np.where(is_arm, above(self._sleeve - along_arm), above(y - self._waist) * (~is_neck | (y < collar)))
        front, back = self._hairline
        hairline = at["left_eye"][1] + np.interp(
            z - at["left_ear"][2], [-0.05, -0.01, 0.02, 0.07], [back, 0.02, 0.01, front]
        )
        trousers = above(self._waist - y) * above(y - self._hem) * ~is_arm
        return Regions(trousers, top, above(self._shoe_top - y), above(y - hairline, 0.004) * ~is_arm * (1 - top))

    def _shoes(self, cover: NDArray) -> NDArray:
        """Offsets that close the toes."""
        points, sole = self._body.vertices, self._rng.uniform(0.003, 0.012)
        is_low, offsets = (cover > 0.5) & (points[:, 1] < self._at["left_ankle"][1]), np.zeros_like(points)
        for rows in is_low & (points[:, 0] < 0), is_low & (points[:, 0] > 0):
            offsets[rows] = _to_convex_hull(points[rows], 2, sole)
        return offsets

    def _drape(self, regions: Regions) -> NDArray:
        """Offsets by which cloth spans the hollows of the trunk and of each leg."""
        (x, y, _), at, points = self._body.vertices.T, self._at, self._body.vertices
        crotch, offsets = at["left_hip"][1] - 0.12, np.zeros_like(points)
        is_trunk = (self._body.weights @ _IS_ARM < 0.2) & (y > crotch + 0.04) & (y < at["left_shoulder"][1] - 0.04)
        is_leg = (y < crotch) & (y > at["left_ankle"][1] + 0.02)
        for_top, for_trousers = self._rng.uniform(0.2, 1.3, 2).clip(max=1)
        for rows in is_trunk, is_leg & (x < 0), is_leg & (x > 0):
            offsets[rows] = _to_convex_hull(points[rows], 1, 0)
        return offsets * (for_top * regions.top + for_trousers * regions.trousers)[:, None]

    def vertices(self) -> NDArray:
        """Of the body, dressed."""
        body, rng, at = self._body, self._rng, self._at
        points, regions = body.vertices, self._regions(body.vertices, body.weights @ _IS_ARM)
        flare = rng.uniform(0, 0.02) * np.interp(points[:, 1], [at["left_ankle"][1], at["left_knee"][1]], [1, 0.3])
        folds = np.exp(0.25 * noise(points, np.array([0.05, 0.09, 0.05]), rng))
        clothes = regions.top * log_uniform(0.004, 0.025, rng) + regions.trousers * (rng.uniform(0.003, 0.012) + flare)
        bun = (rng.random() < 0.3) * 0.05 * np.exp(-np.square((points - at["head"] - (0, 0.08, -0.1)) / 0.05).sum(1))
        hair = regions.hair * (log_uniform(0.004, 0.035, rng) * np.exp(0.15 * noise(points, 0.05, rng)) + bun)
        nearest = KDTree(points).query(points, 16)[1]
        offsets = ((clothes * folds + hair)[:, None] * body.normals + self._drape(regions))[nearest].mean(1)
        return points + offsets + self._shoes(regions.shoes)

    def texture(self, layout: TexelLayout) -> NDArray:
        """[side, side, 3], in linear light."""
        body, rng = self._body, self._rng
        points = layout.at(body.vertices)
        regions = self._regions(points, layout.at((body.weights @ _IS_ARM)[:, None])[:, 0])
        hair = between(*_HAIRS[rng.choice(len(_HAIRS), p=[0.6, 0.25, 0.15])], rng)
        colours, patterns = (
            painted_skin(layout, hair, rng, self._models),
            (rng.choice([0, 0, 0, 1]), rng.integers(4), rng.integers(2)),
        )
        for cover, count in zip(regions, patterns, strict=False):
            rows = cover > 0
            colours[rows] = mixed(colours[rows], cloth(points[rows], int(count), rng), cover[rows])
        sole = above(points[:, 1].min() + rng.uniform(0, 0.02) - points[:, 1])
        strands = np.exp(0.2 * noise(points, np.array([0.004, 0.04, 0.012]), rng))
        return layout.image(mixed(mixed(colours, cloth_colour(rng), sole), hair * strands[:, None], regions.hair))
