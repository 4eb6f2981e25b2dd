"""Fits a field to tracked motion, at the frames and between them. Nothing is rendered, so a step is cheap."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from volucap_gs.deformation.field import Field, FieldRates
from volucap_gs.deformation.shape import HEADS, ROWS_PER_GAP, row_times, spline_weights
from volucap_gs.deformation.trajectories import Trajectories
from volucap_gs.render.backend import Backend

ABSENT_LOGIT = -12.0  # added to the opacity of a splat that is not there
_ROWS = slice(None, None, ROWS_PER_GAP // 2)  # the frames, and half way between
_SMOOTHING = 0.3  # halves an oscillation with a period of five frames


@dataclasses.dataclass(frozen=True)
class RegressionOptions:
    """Lengths are in subject sizes."""

    points: int = 256  # in a step, each at every time
    rates: FieldRates = dataclasses.field(default_factory=lambda: FieldRates(3e-2, 3e-2, 2e-3))
    decay: float = 0.01
    warm_up: float = 0.03  # progress
    epsilon: float = 1e-3  # of the Charbonnier loss
    rotation_length: float = 0.03  # the distance that a rotation error of one radian counts as
    absence_length: float = 0.03  # the same, for a splat that is there when it should not be
    jitter: float = 2e-3  # the most that tracking's noise is taken to be
    flicker_weight: float = 2.0  # the weight on an error's oscillation between frames, which shows as flicker
    roughness: float = 1e-3


def regress(
    field: Field,
    trajectories: Trajectories,
    frames: Sequence[int],
    size: float,
    steps: int,
    backend: Backend,
    rng: np.random.Generator,
    on_progress: Callable[[float], None],
    options: RegressionOptions,
) -> None:
    def tensor(values: np.ndarray) -> Tensor:
        return torch.tensor(np.asarray(values, np.float32), device=backend.device)

    times, generator = row_times(frames)[_ROWS], backend.generator(int(rng.integers(2**62)))
    positions, present = tensor(trajectories.positions), tensor(trajectories.present)
    translations = smoothed(trajectories.translations, frames, options.jitter * size)
    rotations = smoothed(trajectories.rotations_wxyz, frames, options.jitter / (2 * options.rotation_length))
    # Absence follows the field's own spline too, or fitting it between frames would dim a prop's first frame.
    poses = tensor(np.concatenate([translations, rotations - [1, 0, 0, 0], ~trajectories.present[..., None]], 2))
    curved, straight = tensor(spline_weights(frames, times)), tensor(spline_weights(frames, times, 1))
    pool = torch.tensor(_importance_pool(trajectories, rng), device=backend.device)
    for step in range(steps):
        rows = pool[torch.randint(len(pool), (options.points,), generator=generator, device=backend.device)]
        outputs = field(positions[rows].repeat(len(times), 1), _ROWS).unflatten(1, (len(times), -1))
        loss = _loss(outputs, curved @ poses[rows].permute(2, 1, 0), straight @ present[rows].T, size, options)
        (loss + field.smoothness_loss(options.roughness, options.roughness)).backward()
        progress = (step + 1) / steps
        field.step(options.rates, min(1, progress / options.warm_up) * options.decay ** (progress**2))
        on_progress(progress)


def smoothed(tracks: np.ndarray, frames: Sequence[int], limit: float) -> np.ndarray:
    """[N, T, C], smoothed in time but never moved by more than `limit`: noise goes, and a sudden stop stays."""
    jerks = np.eye(len(frames))
    for order in range(1, 4):  # divided differences, which are zero for any parabola however the frames are spaced
        jerks = np.diff(jerks, axis=0) * order / np.subtract(frames[order:], frames[:-order])[:, None]
    smoother = np.linalg.inv(np.eye(len(frames)) + _SMOOTHING * jerks.T @ jerks).astype(np.float32)
    changes = smoother @ tracks - tracks
    return tracks + changes * (limit / np.maximum(np.linalg.norm(changes, axis=2, keepdims=True), limit))


def _importance_pool(trajectories: Trajectories, rng: np.random.Generator) -> np.ndarray:
    """Rows to draw from. Hands and things that come and go are few splats, and the hardest, so they get half."""
    accelerations = (
        np.linalg.norm(np.diff(trajectories.translations, 2, axis=1), axis=2).sum(1, dtype=np.float64) + 1e-9
    )
    accelerations += accelerations.mean() * 3 * ~trajectories.present.all(1)
    return np.append(
        np.arange(len(accelerations)),
        rng.choice(len(accelerations), len(accelerations), p=accelerations / accelerations.sum()),
    )


def _loss(outputs: Tensor, wanted: Tensor, presence: Tensor, size: float, options: RegressionOptions) -> Tensor:
    """`outputs` and `wanted` are [values, times, N]."""

    def charbonnier(errors: Tensor, epsilon: float = options.epsilon) -> Tensor:
        return (errors.square().sum(0) + epsilon**2).sqrt()

    translations, rotations, _, opacities, _ = outputs.split(list(HEADS.values()))
    errors = (translations - wanted[:3]) / size
    pose = charbonnier(errors) + charbonnier((rotations - wanted[3:7]) * (2 * options.rotation_length))
    loss = (presence * pose + charbonnier((opacities / ABSENT_LOGIT - wanted[7:]) * options.absence_length)).mean()
    oscillations = (errors[:, :-4] - 2 * errors[:, 2:-2] + errors[:, 4:]) * presence[:-4] * presence[4:]
    return loss + options.flicker_weight * charbonnier(oscillations, 0.3 * options.epsilon).sum() / presence.numel()
