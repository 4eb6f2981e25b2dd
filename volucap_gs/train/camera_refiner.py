"""Refines each camera's colour gains and rotation during training, from the residuals of its render."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial import KDTree

from volucap_gs.geometry import sh
from volucap_gs.imaging import bundle
from volucap_gs.imaging.correction import Correction, shift_px
from volucap_gs.imaging.views import downscale_to
from volucap_gs.render.backend import Backend, SplatTensors
from volucap_gs.render.loss import composite_for_comparison
from volucap_gs.render.target import Target
from volucap_gs.scene.view import View

MAX_GAIN, MAX_ROTATION = np.log(1.35), np.radians(0.5)  # beyond these a camera needs service, not correction
# Less than this is the subject's own specularity, or the splats' own error.
_MIN_GAIN, _MIN_SHIFT_PX = 0.012, 0.12
_SUBJECT_PIXELS = 2e5
_SAMPLES = 7000
_MIN_SAMPLES = 200
_PATCHES = 300
_OUTLIER = 0.05  # of full scale
_NO_CORRECTION = Correction(np.ones(3), np.zeros(3))


def _blurred(planes: torch.Tensor) -> NDArray:
    return cv2.GaussianBlur(cv2.merge(list(planes.cpu().numpy())), (5, 5), 1.0)


def _sample_pixels(region: NDArray) -> tuple[NDArray, NDArray]:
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


class _ResidualSampler:
    """Compares the splats with photographs, patch by patch."""

    def __init__(self, splats: SplatTensors, backend: Backend) -> None:
        self._splats, self._backend = splats, backend
        means = splats.means.detach().nan_to_num(0, 0, 0)
        shown = means[splats.opacity_logits >= splats.opacity_logits.nanmedian()]
        self._patches = KDTree(shown[:: 1 + len(shown) // _PATCHES].cpu().numpy())
        self._corner = means.amin(0)
        self._coloured_by_position = splats._replace(sh_dc=((means - self._corner - 0.5) / sh.DC)[:, None])

    @torch.no_grad()
    def residuals(self, view: View) -> tuple[NDArray, NDArray]:
        """The log gains that would bring the render closer to the photograph, and its rotation's normal equations."""
        backend, count = self._backend, self._patches.n
        target = Target.of(view, backend.device)
        rgba, pixels = backend.rasterize(self._splats, target.camera, self._splats.sh_degree).rgba, target.pixels
        render, photograph = map(_blurred, composite_for_comparison(rgba, pixels, view.is_masked))
        own, usable = _blurred(rgba), cv2.erode(pixels[4].cpu().numpy(), np.ones((5, 5), np.uint8)) > 0
        solid = _sample_pixels(usable & (own[..., 3] > 0.9) & (view.matte == 255))
        unclipped = (np.maximum(render[solid], photograph[solid]) < 0.85).all(1)
        if unclipped.sum() < _MIN_SAMPLES:
            return np.zeros(3), np.zeros((count, bundle.COLUMNS, bundle.COLUMNS))
        log_gains = _log_gains(render[solid][unclipped], photograph[solid][unclipped])

        rows, columns = at = _sample_pixels(usable & (own[..., 3] > 0.03))
        behind = view.plate.colour[at] / 255 if view.plate else 0.5 * view.is_masked
        # Only the subject moves with the rotation: the plate was taken by the same camera.
        changes = own[rows, columns + 1] - own[rows, columns - 1], own[rows + 1, columns] - own[rows - 1, columns]
        slopes = np.stack([(change[:, :3] - behind * change[:, 3:]) / 2 for change in changes], 2)
        excess = render[at] + own[at][:, :3] * np.expm1(log_gains) - photograph[at]
        weights = (1 + (excess / (2 * _OUTLIER)) ** 2) ** -0.5
        mixed = _blurred(backend.rasterize(self._coloured_by_position, target.camera, 0).rgba)[at]
        positions = mixed[:, :3] / mixed[:, 3:] + self._corner.cpu().numpy()
        found = positions, slopes * weights[..., None], excess * weights, self._patches.query(positions)[1]
        return log_gains, bundle.normal_equations(view.camera, *found, count)


def _winsorized_mean(values: NDArray) -> NDArray:
    """Of each column."""
    middle = np.median(values, 0)
    reach = 3 * np.median(np.abs(values - middle), 0)
    return np.clip(values, middle - reach, middle + reach).mean(0)


def _soft_threshold(values: NDArray, sizes: NDArray, least: float) -> NDArray:
    return values * np.clip(sizes / least - 1, 0, 1)[:, None]


class CameraRefiner:
    """`held_out` cameras are fitted to the finished splats, and do not affect them."""

    def __init__(self, views: Sequence[View], held_out: Sequence[View] = ()) -> None:
        self._views = [view for view in views if view.subject_pixels]
        self._held_out = [view for view in held_out if view.subject_pixels]
        self.corrections: dict[str, Correction] = {}
        self._small: dict[str, View] = {}
        self.has_converged = False  # whether the last update changed no camera by more than is left alone

    def corrected(self, view: View) -> View:
        correction = self.corrections.get(view.camera.name)
        return correction.applied(view) if correction else view

    def _measure(self, sampler: _ResidualSampler, views: Sequence[View]) -> tuple[NDArray, NDArray, NDArray]:
        """By camera: the total log gains that fit best, its rotation so far, and the normal equations."""
        found = []
        for view in views:
            name = view.camera.name
            if name not in self._small:
                self._small[name] = downscale_to(view, _SUBJECT_PIXELS)
            gains, rotation = self.corrections.get(name, _NO_CORRECTION)
            log_gains, evidence = sampler.residuals(self.corrected(self._small[name]))
            found.append((np.log(gains) + log_gains, rotation, evidence))
        log_gains, rotations, evidence = map(np.array, zip(*found, strict=True))
        return log_gains, rotations, evidence

    def _update(self, views: Sequence[View], log_gains: NDArray, rotations: NDArray) -> None:
        lenses = [self._small[view.camera.name].camera.lens for view in views]
        shifts = np.array([shift_px(lens, rotation) for lens, rotation in zip(lenses, rotations, strict=True)])
        log_gains = _soft_threshold(log_gains, np.abs(log_gains).max(1), _MIN_GAIN).clip(-MAX_GAIN, MAX_GAIN)
        rotations = _soft_threshold(rotations, shifts, _MIN_SHIFT_PX)
        rotations *= MAX_ROTATION / np.maximum(np.linalg.norm(rotations, axis=1, keepdims=True), MAX_ROTATION)
        self.has_converged = True
        for view, lens, log_gain, rotation in zip(views, lenses, log_gains, rotations, strict=True):
            last = self.corrections.get(view.camera.name, _NO_CORRECTION)
            gain_change, shift = np.abs(log_gain - np.log(last.gains)).max(), shift_px(lens, rotation - last.rotation)
            self.has_converged &= bool(gain_change < _MIN_GAIN and shift < _MIN_SHIFT_PX)
            self.corrections[view.camera.name] = Correction(np.exp(log_gain), rotation)

    def step(self, splats: SplatTensors, backend: Backend) -> list[View]:
        """Returns the views that see the subject, corrected. The rig as a whole keeps its colours and its place."""
        log_gains, rotations, evidence = self._measure(_ResidualSampler(splats, backend), self._views)
        self._update(self._views, log_gains - _winsorized_mean(log_gains), bundle.joint_rotations(evidence, rotations))
        return [self.corrected(view) for view in self._views]

    def finish(self, splats: SplatTensors, backend: Backend) -> None:
        if self.corrections and self._held_out:
            sampler = _ResidualSampler(splats, backend)
            for _ in range(4):
                log_gains, rotations, evidence = self._measure(sampler, self._held_out)
                self._update(self._held_out, log_gains, rotations + bundle.independent_rotations(evidence))
        self._views, self._held_out, self._small = [], [], {}
