"""Splats whose images say which way is up and which frame it is, and runs that hold them."""

import numpy as np

from tests.support.stored_runs import write_run
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.geometry.sh import dc_from_colour
from volucap_gs.io.takes.folder import open_take
from volucap_gs.scene.splat_frame import SplatFrame
from volucap_gs.scene.splats import Splats

RED, GREEN, BLUE = np.eye(3)


def balls(centres, colours, size):
    count = len(centres)
    sh = np.zeros((count, 4, 3))
    sh[:, 0] = dc_from_colour(np.asarray(colours, float))
    arrays = centres, np.full((count, 3), np.log(size)), np.tile([1, 0, 0, 0], (count, 1)), np.full(count, 6), sh
    return Splats(*(np.asarray(array, np.float32) for array in arrays))


def hand_height(frame):
    return 0.3 + 0.2 * frame


def figure(frame):
    """A red head over blue feet, and on +X a green hand that rises."""
    return balls([[0, 1.7, 0], [0, 0.1, 0], [0.4, hand_height(frame), 0.02]], [RED, BLUE, GREEN], 0.05)


def figure_frames(length=4):
    return [SplatFrame(number, figure(number), np.arange(3)) for number in range(1, length + 1)]


def place_of(image, colour):
    """The column and row of what has this primary colour; None if nothing has."""
    alpha = image[..., 3] / 255 if image.shape[2] == 4 else 1
    rows, columns = np.nonzero(image[..., :3] @ (2 * colour - 1) * alpha > 120)
    return np.array([columns.mean(), rows.mean()]) + 0.5 if len(rows) else None


def shown_frame(image):
    """Of a `figure` seen level, by the hand's height between feet and head."""
    head, hand, feet = (place_of(image, colour)[1] for colour in (RED, GREEN, BLUE))
    return (0.1 + 1.6 * (feet - hand) / (feet - head) - hand_height(0)) / 0.2


def write_run_of(take, path, frames, **plan):
    folder = write_run(path, frames, Dataset.of(open_take(take)).stage.from_calibration)
    folder.write_plan(folder.plan().model_copy(update={"source": str(take), **plan}))
    return path
