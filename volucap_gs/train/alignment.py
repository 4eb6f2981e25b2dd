"""Learns each camera's colour and aim while a frame trains, by comparing its photograph with what the rest agree on."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from volucap_gs.geometry.lens import Lens
from volucap_gs.imaging.correction import Correction, pixel_motions, shift_px
from volucap_gs.imaging.views import shrunk_to
from volucap_gs.render.backend import Backend, SplatTensors
from volucap_gs.render.loss import as_photographed
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.view import View
from volucap_gs.train.targets import Target

MAX_GAIN, MAX_TURN = np.log(1.35), np.radians(0.5)  # beyond these a camera needs service, not correction
# Less than this is the subject's own sheen, or the splats' own error.
_LEAST_GAIN, _LEAST_SHIFT_PX = 0.012, 0.12
_SUBJECT_PIXELS = 2e5
_SAMPLES = 12_000
_MIN_SAMPLES = 200
_OUTLIER = 0.05  # of full scale


def _blurred(planes: torch.Tensor) -> NDArray:
    return cv2.GaussianBlur(cv2.merge(list(planes.cpu().numpy())), (5, 5), 1.0)


def _some(region: NDArray) -> tuple[NDArray, NDArray]:
    rows, columns = np.nonzero(region[1:-1, 1:-1])
    every = 1 + len(rows) // _SAMPLES
    return rows[::every] + 1, columns[::every] + 1


def _log_gains(render: NDArray, photograph: NDArray) -> NDArray:
    """Both are [N, 3]."""
    gains = np.ones(3)
    for tolerance in (np.inf, _OUTLIER, _OUTLIER / 2):
        weights = 1 / (1 + ((photograph - gains * render) / tolerance) ** 2)
        gains = ((weights * photograph).sum(0) + 1) / ((weights * render).sum(0) + 1)
    return np.log(gains)


@torch.no_grad()
def misfit(splats: SplatTensors, view: View, backend: Backend) -> NDArray:
    """[6]: the log gains and the turn that would bring the render closer to the photograph."""
    target = Target.of(view, backend.device)
    rgba, pixels = backend.rasterize(splats, target.camera, splats.sh_degree).rgba, target.pixels
    render, photograph = map(_blurred, as_photographed(rgba, pixels, view.is_masked))
    own, usable = _blurred(rgba), cv2.erode(pixels[4].cpu().numpy(), np.ones((5, 5), np.uint8)) > 0
    solid = _some(usable & (own[..., 3] > 0.9) & (view.matte == 255))
    unclipped = (np.maximum(render[solid], photograph[solid]) < 0.85).all(1)
    if unclipped.sum() < _MIN_SAMPLES:
        return np.zeros(6)
    log_gains = _log_gains(render[solid][unclipped], photograph[solid][unclipped])

    rows, columns = _some(usable & (own[..., 3] > 0.03))
    behind = view.backdrop.colour[rows, columns] / 255 if view.backdrop else 0.5 * view.is_masked
    # Only the subject moves with the turn: the plate was taken by the same camera.
    changes = own[rows, columns + 1] - own[rows, columns - 1], own[rows + 1, columns] - own[rows - 1, columns]
    slopes = np.stack([(change[:, :3] - behind * change[:, 3:]) / 2 for change in changes], 2)
    design = (slopes @ pixel_motions(view.camera.lens, np.c_[columns, rows] + 0.5)).reshape(-1, 3)
    excess = (render[rows, columns] + own[rows, columns, :3] * np.expm1(log_gains) - photograph[rows, columns]).ravel()
    weighed = design / (1 + (excess / (2 * _OUTLIER)) ** 2)[:, None]
    normal = weighed.T @ design
    return np.r_[log_gains, np.linalg.solve(normal + (1e-4 * np.trace(normal) + 1e-9) * np.eye(3), weighed.T @ excess)]


def _world_drift(cameras: Sequence[Camera], turns: NDArray, points: NDArray) -> NDArray:
    """[C, 3]: the part of the turns that moving, turning and scaling the subject would explain as well."""
    offsets = points - points.mean(0)
    spins = [np.cross(axis, offsets) for axis in np.eye(3)]
    moves = np.stack([*(np.broadcast_to(axis, offsets.shape) for axis in np.eye(3)), *spins, offsets], 2)  # [P, 3, 7]
    by_turn, by_drift = [], []
    for camera in cameras:
        local = (points - camera.centre) @ camera.rotation.T
        # A whole studio reaches beside and behind a camera, where x/z explodes.
        is_ahead = np.linalg.norm(local[:, :2], axis=1) < 0.7 * local[:, 2]
        local[~is_ahead], counts = (0, 0, 1), is_ahead.repeat(2)[:, None]
        slopes, local_moves = local[:, :2] / local[:, 2:], camera.rotation @ moves
        by_turn.append(pixel_motions(Lens(1, 1, 1, 1, 0, 0), slopes).reshape(-1, 3) * counts)
        seen = (local_moves[:, :2] - slopes[:, :, None] * local_moves[:, 2:]) / local[:, 2, None, None]
        by_drift.append(seen.reshape(-1, 7) * counts)
    design, motions = np.array(by_drift), np.einsum("cpk,ck->cp", by_turn, turns)
    weights = np.ones(len(cameras))
    for _ in range(5):  # one knocked camera must not drag the world after it
        drift = np.linalg.lstsq((design * weights[:, None, None]).reshape(-1, 7), (motions * weights[:, None]).ravel())[
            0
        ]
        misses = np.linalg.norm(motions - design @ drift, axis=1)
        weights = np.minimum(1, (2 * np.median(misses) + 1e-12) / (misses + 1e-12))
    return (np.linalg.pinv(np.array(by_turn)) @ (design @ drift)[..., None])[..., 0]


def _typical(values: NDArray) -> NDArray:
    """The mean of each column, with the far-out held in."""
    middle = np.median(values, 0)
    reach = 3 * np.median(np.abs(values - middle), 0)
    return np.clip(values, middle - reach, middle + reach).mean(0)


def _faded(values: NDArray, sizes: NDArray, least: float) -> NDArray:
    return values * np.clip(sizes / least - 1, 0, 1)[:, None]


class Alignment:
    """`bystanders` are measured against the finished splats, and move nothing."""

    def __init__(self, views: Sequence[View], bystanders: Sequence[View] = ()) -> None:
        self._views = [view for view in views if view.subject_pixels]
        self._bystanders = [view for view in bystanders if view.subject_pixels]
        self.corrections: dict[str, Correction] = {}
        self._small: dict[str, View] = {}

    def corrected(self, view: View) -> View:
        correction = self.corrections.get(view.camera.name)
        return correction.applied(view) if correction else view

    def _measured(self, splats: SplatTensors, views: Sequence[View], backend: Backend) -> NDArray:
        """[C, 6]: the whole correction that each camera now asks for."""
        totals = []
        for view in views:
            name = view.camera.name
            if name not in self._small:
                self._small[name] = shrunk_to(view, _SUBJECT_PIXELS)
            gains, turn = self.corrections.get(name, (np.ones(3), np.zeros(3)))
            totals.append(np.r_[np.log(gains), turn] + misfit(splats, self.corrected(self._small[name]), backend))
        return np.array(totals)

    def _keep(self, views: Sequence[View], totals: NDArray) -> None:
        lenses = [self._small[view.camera.name].camera.lens for view in views]
        shifts = np.array([shift_px(lens, turn) for lens, turn in zip(lenses, totals[:, 3:], strict=True)])
        log_gains = _faded(totals[:, :3], np.abs(totals[:, :3]).max(1), _LEAST_GAIN).clip(-MAX_GAIN, MAX_GAIN)
        turns = _faded(totals[:, 3:], shifts, _LEAST_SHIFT_PX)
        turns *= MAX_TURN / np.maximum(np.linalg.norm(turns, axis=1, keepdims=True), MAX_TURN)
        for view, log_gain, turn in zip(views, log_gains, turns, strict=True):
            self.corrections[view.camera.name] = Correction(np.exp(log_gain), turn)

    def improve(self, splats: SplatTensors, backend: Backend) -> list[View]:
        """Returns the views that see the subject, corrected. The rig as a whole keeps its colours and its place."""
        totals = self._measured(splats, self._views, backend)
        points = splats.means[:: 1 + len(splats.means) // 200].detach().nan_to_num(0, 0, 0).cpu().numpy().astype(float)
        totals[:, :3] -= _typical(totals[:, :3])
        totals[:, 3:] -= _world_drift([view.camera for view in self._views], totals[:, 3:], points)
        self._keep(self._views, totals)
        return [self.corrected(view) for view in self._views]

    def finish(self, splats: SplatTensors, backend: Backend) -> None:
        for _ in range(4 * bool(self.corrections and self._bystanders)):
            self._keep(self._bystanders, self._measured(splats, self._bystanders, backend))
        self._views, self._bystanders, self._small = [], [], {}
