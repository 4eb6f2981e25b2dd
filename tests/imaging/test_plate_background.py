import cv2
import numpy as np
import pytest
import torch

from tests.support.twin import side_camera
from volucap_gs.imaging.plate_background import FIRM_WEIGHT, WEAK_WEIGHT, over_plate
from volucap_gs.imaging.views import downscale
from volucap_gs.render.loss import over_plate_background
from volucap_gs.render.target import Target
from volucap_gs.scene.view import View

RED = 200, 40, 40
CPU = torch.device("cpu")


class Scene:
    """A red slab before a mottled wall, `zoom` pixels to a unit."""

    def __init__(self, zoom=1):
        self.zoom, self._rng = zoom, np.random.default_rng(0)
        wall = self._rng.integers(90, 150, (40, 30, 3), np.uint8)
        self.plate = cv2.resize(wall, (300 * zoom, 400 * zoom))
        self.colour, self.matte = self.plate.copy(), np.zeros(self.plate.shape[:2], np.uint8)
        self.colour[self.at(40, 340, 60, 240)], self.matte[self.at(40, 340, 60, 240)] = RED, 255

    def at(self, top, bottom, left, right):
        return np.s_[top * self.zoom : bottom * self.zoom, left * self.zoom : right * self.zoom]

    def _noisy(self, image):
        return (image + self._rng.normal(0, 1.5, image.shape)).round().clip(0, 255).astype(np.uint8)

    def view(self):
        height, width = self.matte.shape
        camera, valid = side_camera(width, height, width / 2, height / 2), np.ones((height, width), bool)
        view = View(camera, self._noisy(self.colour), self.matte, valid, (0, 0, width, height))
        return over_plate(view, self._noisy(self.plate))


def planes(view):
    return Target.of(view, CPU).pixels


def error_of_nothing(view):
    """In levels: what an empty render is charged for."""
    return 255 * torch.sub(*over_plate_background(torch.zeros(4, *view.matte.shape), planes(view))).abs().mean(0)


@pytest.mark.parametrize("zoom", [1, 4])
def test_alpha_is_held_where_the_subject_hides_the_plate_and_free_where_it_shows_it(zoom):
    scene = Scene(zoom)
    glass = scene.at(100, 160, 120, 180)
    scene.colour[glass] = scene.plate[glass]
    weights = planes(scene.view())[8]
    assert (weights[scene.at(105, 155, 125, 175)] == WEAK_WEIGHT).all()
    assert (weights[scene.at(200, 330, 70, 230)] == FIRM_WEIGHT).all()
    assert (weights[scene.at(100, 300, 30, 55)] == WEAK_WEIGHT).all(), "loose hair may be beside the mask"


@pytest.mark.parametrize("zoom", [1, 4])
@pytest.mark.parametrize("exposure", [1.0, 0.9])
def test_a_floor_shadow_or_a_dimmer_day_asks_for_no_splats(zoom, exposure):
    scene = Scene(zoom)
    shade = np.ones(scene.matte.shape, np.float32)
    shade[scene.at(310, 390, 20, 280)] = 0.6
    shade = cv2.GaussianBlur(shade, (0, 0), 6 * zoom) * exposure
    scene.colour = np.where(scene.matte[..., None], scene.colour, scene.plate * shade[..., None])
    view = scene.view()
    assert error_of_nothing(view)[scene.at(344, 400, 0, 300)].mean() < 0.5
    assert error_of_nothing(view)[scene.at(50, 250, 20, 55)].mean() < 2
    assert (planes(view)[8][scene.at(344, 380, 40, 260)] == FIRM_WEIGHT).all()
    assert (view.plate.traces > 0).mean() < 0.005


def test_a_hair_outside_the_mask_leaves_a_trace_and_asks_for_splats():
    scene = Scene()
    scene.colour[200, 20:60] = 60
    view = scene.view()
    assert (view.plate.traces[200, 22:52] == 1).all()
    assert error_of_nothing(view)[200, 22:52].min() > 25
    assert error_of_nothing(downscale(view, 2))[100, 12:25].min() > 10


def test_a_stand_that_is_masked_out_stays_out_even_if_only_its_hue_differs():
    scene = Scene()
    scene.colour[100:200, 25:45] = 170, 110, 80
    view = scene.view()
    assert (view.plate.traces[100:200, 25:45] == -1).all()
    assert error_of_nothing(view)[100:200, 25:45].max() == 0


@pytest.mark.parametrize(("zoom", "excess"), [(1, 0), (1, 2), (1, 3), (4, 0), (4, 8)])
def test_an_oversized_mask_is_trimmed_to_the_subject(zoom, excess):
    scene = Scene(zoom)
    true = scene.matte
    scene.matte = cv2.dilate(true, np.ones((2 * excess + 1,) * 2, np.uint8))
    across = np.count_nonzero(scene.view().matte[200 * zoom])
    assert across == pytest.approx(180 * zoom, abs=zoom - 1)


def test_a_subject_of_the_plates_own_colour_keeps_its_mask():
    scene = Scene()
    scene.colour = scene.plate.copy()
    assert (scene.view().matte == scene.matte).all()


def test_an_edge_against_a_clipped_light_trains_alpha_but_not_colour():
    scene = Scene()
    scene.plate[:150], scene.colour[:150][scene.matte[:150] == 0] = 255, 255
    pixels = planes(scene.view())
    assert not pixels[4, 100, 58:62].any()
    assert (pixels[8, 100, 59:62] > WEAK_WEIGHT).all()
    assert pixels[4, 100, 70:230].all()


def test_a_plate_from_before_the_camera_moved_is_not_used():
    scene = Scene()
    scene.plate = np.roll(scene.plate, 15, 1)
    assert scene.view().plate is None


@pytest.mark.parametrize("behind", [0, 255])
def test_without_a_plate_a_soft_edge_takes_the_subjects_colour_and_stays_soft(behind):
    matte = np.tile(np.array([255] * 5 + [190, 60] + [0] * 5, np.uint8), (8, 1))
    colour = (matte[..., None] / 255 * np.subtract(RED, behind) + behind).astype(np.uint8)
    pixels = planes(View(side_camera(12, 8, 6, 4), colour, matte, np.ones((8, 12), bool), (0, 0, 12, 8))).numpy()
    assert np.abs(pixels[:3, :, :7] - np.array(RED)[:, None, None]).max() < 12
    assert (pixels[3] == matte).all()
