"""The brightness of a frame's images: blank ones, and the levels that frames are compared by."""

from collections.abc import Collection, Mapping
from contextlib import suppress

import cv2
import numpy as np
from numpy.typing import NDArray

from volucap_gs.core.errors import FrameError
from volucap_gs.core.sampling import sample_evenly
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.geometry.lens import Lens
from volucap_gs.runs.records import CellLevels
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.take import ImageFiles
from volucap_gs.scene.view import MATTE_THRESHOLD, View

_GRID = 20  # cells along a sensor's long side
_SAMPLES = 256  # along a view's long side, at least
_THUMBNAIL = 24, 24
_FLAT_LEVELS, _BLACK_LEVEL = 4, 24
_BLACK_FRACTION = 0.15  # of the typical camera's highlights
_TRANSIENT = 0.04  # of the level
_CONTROL_CAMERAS = 5


def _samples(view: View) -> slice:
    step = max(1, max(view.matte.shape) // _SAMPLES)
    return slice(step // 2, None, step)


def _sampled(view: View, pixels: NDArray) -> NDArray:
    return pixels[_samples(view), _samples(view)]


def _grey(view: View) -> NDArray:
    return cv2.cvtColor(np.ascontiguousarray(_sampled(view, view.colour)), cv2.COLOR_RGB2GRAY)


def cell_levels(view: View, sensor: Lens) -> CellLevels:
    """The grid is fixed to the sensor, so a cell shows the same place in every frame, whatever the view's crop."""
    lens, side = view.camera.lens, max(sensor.width, sensor.height) / sensor.fx / _GRID
    columns = np.floor((np.arange(lens.width) + 0.5 - lens.cx) / lens.fx / side).astype(int) + _GRID
    rows = np.floor((np.arange(lens.height) + 0.5 - lens.cy) / lens.fy / side).astype(int) + _GRID
    row, column = rows[_samples(view), None].clip(0, 2 * _GRID), columns[_samples(view)].clip(0, 2 * _GRID)
    cells = (row * (2 * _GRID + 1) + column).ravel()
    is_usable = _sampled(view, view.valid) & ((row > row.min()) & (row < row.max()))
    is_usable &= (column > column.min()) & (column < column.max())  # the crop cuts the outermost cells
    counts = np.bincount(cells)
    level, matte, usable = (
        np.bincount(cells, each.ravel()) / counts.clip(1)
        for each in (_grey(view), _sampled(view, view.matte), is_usable)
    )

    def levels(is_chosen: NDArray) -> dict[int, float]:
        chosen = np.flatnonzero(is_chosen & (usable == 1))
        return dict(zip(chosen.tolist(), level[chosen].round(1).tolist(), strict=True))

    return CellLevels(background=levels((matte == 0) | (not view.is_masked)), subject=levels(matte >= MATTE_THRESHOLD))


def _thumbnail(grey: NDArray) -> NDArray:
    """Averaged, so that a sensor's noise does not count as content."""
    return cv2.resize(grey, _THUMBNAIL, interpolation=cv2.INTER_AREA)


def blank_images(dataset: Dataset, number: int, views: Mapping[str, View]) -> dict[str, str]:
    """A warning for each camera whose image is black or of one colour. Those that gave no view are looked at too."""
    crops = {name: _thumbnail(_grey(view)) for name, view in views.items() if view.subject_pixels}
    dark = min(_BLACK_LEVEL, _BLACK_FRACTION * np.median([crop.max() for crop in crops.values()] or [0]))
    sound = {name for name, crop in crops.items() if np.ptp(crop) > _FLAT_LEVELS and crop.max() > dark}

    def check(camera: Camera, files: ImageFiles) -> str | None:
        whole = _thumbnail(cv2.cvtColor(dataset.reader.colour(files, 8), cv2.COLOR_RGB2GRAY))
        if np.ptp(whole) > _FLAT_LEVELS and whole.max() > dark:
            return None
        return f"{camera.name} is left out: its image is {'black' if whole.max() < _BLACK_LEVEL else 'blank'}."

    suspects = [each for each in dataset.model_of(number)[0] if each.name not in sound and (crops or not views)]
    return dataset.each_view(number, check, suspects)[0]


def transient_exposures(dataset: Dataset, number: int, views: Mapping[str, View], names: Collection[str]) -> set[str]:
    """Those of these cameras whose brightness, against the rig's, differs between this frame and the others."""
    others = sample_evenly([frame for frame in dataset.take.frames if frame != number], 2)
    compared = {*names, *sample_evenly([name for name in views if name not in names], _CONTROL_CAMERAS)}

    def ratio(camera: Camera, files: ImageFiles) -> float | None:
        view = views[camera.name]
        other = dataset.masked_view(camera, files, 0, view.camera.lens, None)
        here, there = (_grey(each).astype(np.float32) for each in (view, other))
        is_usable = _sampled(view, view.valid) & (np.maximum(here, there) < 250) & (np.minimum(here, there) > 8)
        return float(np.median(here[is_usable] / there[is_usable])) if is_usable.any() else None

    differing = []
    for frame in others if names else ():
        with suppress(FrameError):
            cameras = [
                each for each in dataset.model_of(frame)[0] if each.name in compared and views[each.name].subject_pixels
            ]
            ratios = dataset.each_view(frame, ratio, cameras)[0]
            rig = np.median([each for name, each in ratios.items() if name not in names] or [1])
            differing.append({name for name in ratios.keys() & names if abs(ratios[name] / rig - 1) > _TRANSIENT})
    return set.intersection(*differing) if differing else set()
