import cv2
import numpy as np
import pytest
import torch

from tests.support.twin import random_splats, side_camera
from volucap_gs.geometry.lens import Lens
from volucap_gs.metrics.flicker import FlickerSample, flicker, flicker_samples
from volucap_gs.render.backend import SplatTensors
from volucap_gs.scene.view import View


def texture(seed, contrast):
    noise = np.random.default_rng(seed).normal(size=(160, 160, 3)).astype(np.float32)
    smooth = cv2.GaussianBlur(noise, (0, 0), 2)
    return contrast * smooth / smooth.std()


def still(error, shift=0, crop=0):
    """The subject has moved `shift` pixels right, and the crop starts `crop` pixels in."""
    columns = slice(20 - shift + crop, 140 - shift)
    photograph = 0.5 + texture(0, 0.1)[:, columns]
    lens = Lens(photograph.shape[1], 160, 100, 100, 60 - crop, 80)
    solid = np.zeros(photograph.shape[:2], bool)
    solid[10:-10, 15:-15] = True
    planes = (torch.tensor(each).permute(2, 0, 1) for each in (photograph, error[:, columns]))
    return {"CAM01": FlickerSample(lens, *planes, torch.tensor(solid))}


def test_an_error_that_moves_with_the_subject_is_no_flicker():
    error = texture(1, 0.02)
    assert flicker(still(error, shift=4, crop=7), still(error)) < 0.3


def test_a_new_error_in_every_frame_is_measured_in_8_bit_levels():
    expected = 255 * 0.02 * 2 / np.pi**0.5
    assert flicker(still(texture(1, 0.02), shift=4), still(texture(2, 0.02))) == pytest.approx(expected, rel=0.15)


def test_frames_that_share_no_camera_have_no_figure():
    assert flicker(still(texture(1, 0.02)), {}) is None


def test_a_large_view_is_measured_on_a_window_round_the_subject(cpu):
    matte = np.zeros((2000, 900), np.uint8)
    matte[1500:1900, 100:300] = 255
    view = View(side_camera(900, 2000, 450, 1000), np.dstack([matte] * 3), matte, matte >= 0, (0, 0, 900, 2000))
    (still,) = flicker_samples(SplatTensors.of(random_splats(5), cpu.device), [view], cpu).values()
    assert still.solid.shape == (768, 768)
    assert still.solid.sum() == 400 * 200
    assert (still.lens.cx, still.lens.cy) == (450, 1000 - (2000 - 768))
