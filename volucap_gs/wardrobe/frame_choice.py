"""Chooses the frame that shows an outfit best."""

import cv2
import numpy as np
from numpy.typing import NDArray

from volucap_gs.core.sampling import sample_evenly
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.imaging.morphology import as_levels, erode
from volucap_gs.masks.coarse_mask import coarse_shape
from volucap_gs.masks.matte import resize_to
from volucap_gs.masks.plate_mattes import coarse_difference
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.take import ImageFiles

CANDIDATES, CAMERAS = 7, 5
_SIDE = 800
_MAX_GAIN = 1.1  # open arms enlarge a silhouette this much; far more means a second person


def _subject(dataset: Dataset, camera: Camera, shot: ImageFiles, image: NDArray) -> NDArray:
    if dataset.take.masked:
        return resize_to(dataset.stored_matte(camera, shot), image.shape) >= 128
    if camera.name in dataset.take.plates:
        plate = dataset.backgrounds.plate(camera, coarse_shape(camera.lens)[::-1])
        return resize_to(as_levels(coarse_difference(camera, image, plate).sure), image.shape) >= 128
    return np.ones(image.shape[:2], bool)


def _area_and_detail(dataset: Dataset, camera: Camera, shot: ImageFiles) -> tuple[float, float]:
    small = camera.lens.capped(_SIDE)
    image = dataset.reader.resized(shot, (small.width, small.height))
    subject = _subject(dataset, camera, shot, image)
    grey, inner = cv2.GaussianBlur(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), (3, 3), 0), erode(subject, 2)
    return subject.mean(), np.abs(cv2.Laplacian(grey, cv2.CV_32F))[inner].mean() if inner.any() else 0


def best_frame(dataset: Dataset) -> int:
    """Of a few frames spread over the take, the one whose subject is largest and sharpest in a few cameras."""
    shots = dataset.take.shots
    most = max(map(len, shots.values()))
    frames = sample_evenly([frame for frame in dataset.take.frames if len(shots[frame]) == most], CANDIDATES)
    if len(frames) == 1:
        return frames[0]
    cameras = sample_evenly(dataset.cameras, CAMERAS)
    measured = np.zeros((len(frames), len(cameras), 2))
    for row, frame in enumerate(frames):
        found, _ = dataset.each_view(frame, lambda camera, shot: _area_and_detail(dataset, camera, shot), cameras)
        measured[row] = [found.get(camera.name, (0, 0)) for camera in cameras]
    typical = np.ma.median(np.ma.masked_equal(measured, 0), 0).filled(1)
    area, detail = np.moveaxis(measured / typical, -1, 0)
    area = np.minimum(area, _MAX_GAIN**2 / np.maximum(area, _MAX_GAIN))
    return frames[int((area * np.minimum(detail, _MAX_GAIN)).mean(1).argmax())]
