"""Fits a field to tracked motion, at the frames and between them. Nothing is rendered, so a step is cheap."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from volucap_gs.deformation.field import Field, FieldRates
from volucap_gs.deformation.shape import HEADS, ROWS_TO_A_GAP, row_times, spline_weights
from volucap_gs.deformation.trajectories import Trajectories
from volucap_gs.render.backend import Backend

ABSENT_LOGIT = -12.0  # added to the opacity of a splat that is not there
_ROWS = slice(None, None, ROWS_TO_A_GAP // 2)  # the frames, and half way between
_STEADINESS = 0.3  # halves what swings to and fro in five frames


@dataclasses.dataclass(frozen=True)
class RegressionOptions:
    """Lengths are in subject sizes."""

    points: int = 256  # in a step, each at every time
    rates: FieldRates = dataclasses.field(default_factory=lambda: FieldRates(3e-2, 3e-2, 2e-3))
    rate_left: float = 0.01
    warm_up: float = 0.03  # progress
    close: float = 1e-3  # smaller misses count by their square, larger ones by their size
    lever: float = 0.03  # what a turn counts as
    absence: float = 0.03  # and a splat that is there when it should not be
    jitter: float = 2e-3  # the most that tracking's noise is taken to be
    tremor: float = 2.0  # the weight on a miss's swing from frame to frame, which shows as flicker
    roughness: float = 1e-3


def regress(
    field: Field,
    guide: Trajectories,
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
    places, present = tensor(guide.places), tensor(guide.present)
    shifts = steadied(guide.shifts, frames, options.jitter * size)
    turns = steadied(guide.turns_wxyz, frames, options.jitter / (2 * options.lever))
    # Absence follows the field's own spline too, or fitting it between frames would dim a prop's first frame.
    poses = tensor(np.concatenate([shifts, turns - [1, 0, 0, 0], ~guide.present[..., None]], 2))
    curved, straight = tensor(spline_weights(frames, times)), tensor(spline_weights(frames, times, 1))
    lottery = torch.tensor(_lottery(guide, rng), device=backend.device)
    for step in range(steps):
        rows = lottery[torch.randint(len(lottery), (options.points,), generator=generator, device=backend.device)]
        outputs = field(places[rows].repeat(len(times), 1), _ROWS).unflatten(1, (len(times), -1))
        loss = _miss(outputs, curved @ poses[rows].permute(2, 1, 0), straight @ present[rows].T, size, options)
        (loss + field.roughness(options.roughness, options.roughness)).backward()
        progress = (step + 1) / steps
        field.step(options.rates, min(1, progress / options.warm_up) * options.rate_left ** (progress**2))
        on_progress(progress)


def steadied(tracks: np.ndarray, frames: Sequence[int], limit: float) -> np.ndarray:
    """[N, T, C], smoothed in time but never moved by more than `limit`: noise goes, and a sudden stop stays."""
    jerks = np.eye(len(frames))
    for order in range(1, 4):  # divided differences, which are zero for any parabola however the frames are spaced
        jerks = np.diff(jerks, axis=0) * order / np.subtract(frames[order:], frames[:-order])[:, None]
    smoother = np.linalg.inv(np.eye(len(frames)) + _STEADINESS * jerks.T @ jerks).astype(np.float32)
    changes = smoother @ tracks - tracks
    return tracks + changes * (limit / np.maximum(np.linalg.norm(changes, axis=2, keepdims=True), limit))


def _lottery(guide: Trajectories, rng: np.random.Generator) -> np.ndarray:
    """Rows to draw from. Hands and things that come and go are few splats, and the hardest, so they get half."""
    jolts = np.linalg.norm(np.diff(guide.shifts, 2, axis=1), axis=2).sum(1, dtype=np.float64) + 1e-9
    jolts += jolts.mean() * 3 * ~guide.present.all(1)
    return np.append(np.arange(len(jolts)), rng.choice(len(jolts), len(jolts), p=jolts / jolts.sum()))


def _miss(outputs: Tensor, wanted: Tensor, presence: Tensor, size: float, options: RegressionOptions) -> Tensor:
    """`outputs` and `wanted` are [values, times, N]."""

    def softened(misses: Tensor, close: float = options.close) -> Tensor:
        return (misses.square().sum(0) + close**2).sqrt()

    shifts, turns, _, opacities, _ = outputs.split(list(HEADS.values()))
    misses = (shifts - wanted[:3]) / size
    pose = softened(misses) + softened((turns - wanted[3:7]) * (2 * options.lever))
    loss = (presence * pose + softened((opacities / ABSENT_LOGIT - wanted[7:]) * options.absence)).mean()
    swings = (misses[:, :-4] - 2 * misses[:, 2:-2] + misses[:, 4:]) * presence[:-4] * presence[4:]
    return loss + options.tremor * softened(swings, 0.3 * options.close).sum() / presence.numel()
