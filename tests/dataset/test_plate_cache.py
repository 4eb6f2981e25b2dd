import cv2
import numpy as np
import pytest

from tests.support.takes import copy_of
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.plate_cache import PlateViews
from volucap_gs.io.media.images import read_colour, write_image
from volucap_gs.io.takes.folder import open_take
from volucap_gs.scene.take import ImageFiles


@pytest.mark.parametrize("long_side", [160, 110, 50])
def test_an_image_of_the_empty_stage_equals_its_plate(small_take, long_side):
    dataset = Dataset.of(open_take(small_take))
    camera, plate = dataset.cameras[0], ImageFiles(small_take / "cleanplate/CAM01.jpg")
    whole = camera.lens.capped(long_side).without_distortion()
    for left, top in (5, 9), (6, 8), (-4, 20):
        window = whole.cropped(left, top, 20, 28)
        view = dataset.masked_view(camera, plate, long_side, window, None)
        assert np.array_equal(dataset.plate_view(camera, window), view.colour)


def test_plates_of_another_size_fit_and_unusable_ones_are_none(small_take, tmp_path):
    take = copy_of(small_take, tmp_path)
    (take / "cleanplate/CAM02.jpg").unlink()
    (take / "cleanplate/CAM03.jpg").write_bytes(b"cut")
    plate = take / "cleanplate/CAM01.jpg"
    write_image(plate, cv2.resize(read_colour(plate), None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST))
    dataset, original = Dataset.of(open_take(take)), Dataset.of(open_take(small_take))
    windows = [(camera, camera.lens.without_distortion()) for camera in dataset.cameras[:3]]
    assert cv2.PSNR(dataset.plate_view(*windows[0]), original.plate_view(*windows[0])) > 36
    assert [dataset.plate_view(*each) for each in windows[1:]] == [None, None]


def test_a_plate_is_read_again_only_when_the_subject_leaves_it_or_memory_is_short(small_take):
    reads = []

    def undistorted(camera, window):
        reads.append(camera.name)
        return np.zeros((window.height, window.width, 3), np.uint8)

    views, cameras = PlateViews(undistorted, max_bytes=15_000), Dataset.of(open_take(small_take)).cameras[:2]
    for left in (20, 23, 18, 50, 51):
        for camera in cameras:
            assert views.at(camera, camera.lens.without_distortion().cropped(left, 30, 40, 60)).shape == (60, 40, 3)
    assert (reads.count("CAM01"), reads.count("CAM02")) == (2, 5)
