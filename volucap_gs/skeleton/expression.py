"""Fits expression, jaw and gaze to a performer's face landmarks."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import distance_transform_edt, gaussian_filter1d
from scipy.optimize import lsq_linear
from scipy.spatial.transform import Rotation

from volucap_gs.body.face import expression_offsets
from volucap_gs.body.makehuman import load_makehuman
from volucap_gs.core.sampling import sample_evenly
from volucap_gs.scene.expression import BLEND_SHAPES, EXPRESSION_NAMES, HIGHEST, LOWEST
from volucap_gs.skeleton.face_landmarks import VERTICES

# In metres: a landmark's error, which is greatest in depth, and how far it lies from the average face's.
_NOISE, _IDENTITY = np.array([0.001, 0.001, 0.004]), 0.004
_SPREAD, _ASYMMETRY, _SPARSITY = 0.6, 0.15, 2.0  # two standard deviations, and a cost on each blend shape's weight
_ROUNDS, _FRAMES_FOR_NEUTRAL = 25, 100
_FADE_SECONDS = 0.25, 0.75
_SMOOTHING_SECONDS = 0.025  # a blink lasts about 0.15


def _prior_rows() -> NDArray:
    """Expressions are mostly small, and alike on both sides."""
    rows = np.eye(len(EXPRESSION_NAMES))
    lefts = [at for at, name in enumerate(BLEND_SHAPES) if name.endswith("Left") and not name.startswith("jaw")]
    sideways = rows[BLEND_SHAPES.index("jawLeft")] + rows[BLEND_SHAPES.index("jawRight")]
    return np.vstack([rows / _SPREAD, sideways / _ASYMMETRY, (rows[lefts] - rows[np.add(lefts, 1)]) / _ASYMMETRY])


_PRIOR_ROWS = _prior_rows()


class FaceShapes(NamedTuple):
    """At the landmarks."""

    neutral: NDArray  # [L, 3]
    offsets: NDArray  # [expressions, L, 3]

    @classmethod
    def load(cls, models: Path | None) -> Self:
        return cls(load_makehuman(models).shape_space()[0, VERTICES], expression_offsets(models)[:, VERTICES])

    def at(self, expression: NDArray) -> NDArray:
        return self.neutral + np.tensordot(expression, self.offsets, 1)

    def aligned(self, found: NDArray, expression: NDArray, size: float) -> NDArray:
        """`found` in the model's space. NaN stays NaN."""
        is_found, model = np.isfinite(found[:, 0]), self.at(expression)
        own, centred = model[is_found], (found - found[is_found].mean(0)) / size
        return Rotation.align_vectors(own - own.mean(0), centred[is_found])[0].apply(centred) + own.mean(0)

    def solved(self, aligned: NDArray) -> NDArray:
        """The head may move a little too, which keeps an open jaw from passing for a nod."""
        is_found, count = np.isfinite(aligned[:, 0]), len(self.offsets)
        points, axes = self.neutral[is_found], np.eye(3)[:, None]
        motions = np.concatenate(
            [self.offsets[:, is_found], np.cross(axes, points - points.mean(0)), axes + 0 * points]
        )
        system = np.vstack([(motions / _NOISE).reshape(len(motions), -1).T, np.pad(_PRIOR_ROWS, ((0, 0), (0, 6)))])
        wanted = np.append((aligned[is_found] - points) / _NOISE, np.zeros(len(_PRIOR_ROWS)))
        wanted[points.size : points.size + len(BLEND_SHAPES)] = -_SPARSITY * _SPREAD
        bounds = np.append(LOWEST, [-np.inf] * 6), np.append(HIGHEST, [np.inf] * 6)
        return lsq_linear(system, wanted, bounds, "bvls").x[:count]


def _size(found: NDArray, model: NDArray) -> float:
    is_found = np.isfinite(found[:, 0])
    return float((found[is_found].var(0).sum() / model[is_found].var(0).sum()) ** 0.5)


def _own_face(average: FaceShapes, faces: Sequence[NDArray]) -> tuple[FaceShapes, float]:
    """A performer's neutral face and its size, found along with the expressions of these [L, 3] landmarks."""
    own, expressions = average, np.zeros((len(faces), len(EXPRESSION_NAMES)))
    for _ in range(_ROUNDS):
        size = float(np.median([_size(found, own.at(each)) for found, each in zip(faces, expressions, strict=True)]))
        differences = []
        for found, expression in zip(faces, expressions, strict=True):
            expression[:] = own.solved(own.aligned(found, expression, size))
            differences.append(own.aligned(found, expression, size) - average.at(expression))
        counts = np.isfinite(differences).sum(0) + (_NOISE / _IDENTITY) ** 2
        own = average._replace(neutral=average.neutral + np.nansum(differences, 0) / counts)
    return own, size


def expressions_through(
    frames: Sequence[int], average: FaceShapes, faces: Mapping[int, NDArray], fps: float
) -> dict[int, NDArray]:
    """For each of `frames`, a little smoothed. A face that is lost is interpolated, and soon goes to neutral."""
    own, size = _own_face(average, sample_evenly(list(faces.values()), _FRAMES_FOR_NEUTRAL))
    rough = [own.solved(own.aligned(found, np.zeros(len(EXPRESSION_NAMES)), size)) for found in faces.values()]
    solved = [own.solved(own.aligned(found, each, size)) for found, each in zip(faces.values(), rough, strict=True)]
    timeline = np.arange(frames[0], frames[-1] + 1)
    filled = np.transpose([np.interp(timeline, list(faces), each) for each in np.transpose(solved)])
    lost_for = distance_transform_edt(~np.isin(timeline, list(faces))) / fps
    filled *= np.interp(lost_for, _FADE_SECONDS, (1, 0))[:, None]
    smoothed = gaussian_filter1d(filled, fps * _SMOOTHING_SECONDS, 0, mode="nearest")
    return {frame: smoothed[frame - frames[0]] for frame in frames}
