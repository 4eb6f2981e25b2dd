"""A contact sheet of the skeletons drawn over the photographs."""

from contextlib import suppress

import cv2
import numpy as np
from numpy.typing import NDArray

from volucap_gs.core.sampling import sample_evenly
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.imaging.captions import captioned
from volucap_gs.io.media.images import UnreadableImage
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.humanoid import IS_FINGER, PARENTS
from volucap_gs.scene.pose import Motion, Pose
from volucap_gs.scene.viewpoint import UP
from volucap_gs.skeleton.crops import FrameImages, Region, are_seen
from volucap_gs.skeleton.detection import spread_out

_FRAMES, _CAMERAS, _SIDE, _METRES = 5, 4, 480, 2.3
_COLOURS = (80, 255, 80), (255, 190, 70), (90, 180, 255), (255, 110, 220)
_HIDDEN, _LOW_CONFIDENCE = (255, 50, 50), 0.3


def _overlay(images: FrameImages, camera: Camera, pose: Pose) -> NDArray:
    region, image = Region(pose.root, UP, _METRES), np.zeros((_SIDE, _SIDE, 3), np.uint8)
    with suppress(UnreadableImage):
        image = images.crop(camera, region, _SIDE)
    pixels = np.rint(16 * (_SIDE * region.places(camera, pose.positions) - 0.5)).astype(int).tolist()
    for joint, parent in enumerate(PARENTS[1:], 1):
        colour = _HIDDEN if pose.confidence[joint] < _LOW_CONFIDENCE else _COLOURS[(pose.id - 1) % len(_COLOURS)]
        cv2.line(image, pixels[parent], pixels[joint], colour, 1 if IS_FINGER[joint] else 2, cv2.LINE_AA, 4)
    return image


def contact_sheet(dataset: Dataset, motion: Motion) -> NDArray:
    """A column for each of a few frames, and for each performer a row for each of a few cameras."""
    ids, columns = sorted({pose.id for poses in motion.values() for pose in poses}), []
    for frame in sample_evenly([frame for frame, poses in motion.items() if poses], _FRAMES):
        images, column = FrameImages(dataset, frame), np.zeros((len(ids), _CAMERAS, _SIDE, _SIDE, 3), np.uint8)
        for pose in motion[frame]:
            seen = np.array([are_seen(camera, pose.positions).mean() ** 4 for camera in images.cameras])
            for row, camera in enumerate(spread_out(images.cameras, pose.root, _CAMERAS, seen)):
                column[ids.index(pose.id), row] = captioned(
                    _overlay(images, camera, pose), f"{pose.id}: {camera.name}", f"frame {frame}"
                )
        columns.append(column.reshape(-1, _SIDE, 3))
    return np.hstack(columns)
