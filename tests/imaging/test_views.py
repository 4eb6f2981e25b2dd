import cv2
import numpy as np
import pytest

from volucap_gs.geometry.lens import Lens
from volucap_gs.imaging.undistort import Warp, centred_pinhole
from volucap_gs.imaging.views import cut_view, downscale, subject_window
from volucap_gs.scene.camera import Camera

LENS = Lens(801, 1203, 1100, 1090, 415, 580, 2.0, (-0.15, 0.05, 0.0, 0.1), (), (2e-3, -1e-3))
CAMERA = Camera("a", LENS, np.eye(4))


def spot(ray, width=8.0):
    u, v = LENS.project(np.array(ray))
    rows, columns = np.indices((LENS.height, LENS.width)) + 0.5
    return (255 * np.exp(-((columns - u) ** 2 + (rows - v) ** 2) / (2 * width**2))).round().astype(np.uint8)


def centroid(plane):
    rows, columns = np.indices(plane.shape) + 0.5
    return np.array([(columns * plane).sum(), (rows * plane).sum()]) / plane.sum()


@pytest.mark.parametrize(("long_side", "shrink"), [(None, 1), (1100, 1), (700, 1), (500, 2), (290, 4)])
@pytest.mark.parametrize("ray", [(0.01, 0.02), (-0.3, 0.45)])
def test_a_point_lands_where_the_pinhole_says(ray, long_side, shrink):
    matte = spot(ray)
    padded = np.pad(matte, [(0, -size % shrink) for size in matte.shape])
    reduced = cv2.resize(padded, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
    view = cut_view(CAMERA, subject_window(LENS, matte, long_side), np.dstack([reduced] * 3), matte, shrink)
    expected = view.camera.lens.project(np.array(ray))
    assert view.camera.lens.is_pinhole
    assert view.matte.size < 100 * 100
    assert centroid(view.colour[..., 0]) == pytest.approx(expected, abs=0.1)
    assert centroid(view.matte) == pytest.approx(expected, abs=0.1)


def test_shrinking_does_not_alias():
    stripes = np.zeros((LENS.height, LENS.width, 3), np.uint8)
    stripes[:, ::2] = 255
    view = cut_view(CAMERA, centred_pinhole(LENS, 200), stripes, None)
    assert view.colour.std() < 8


def test_what_the_sensor_did_not_see_is_unknown():
    matte = np.full((LENS.height, LENS.width), 255, np.uint8)
    view = cut_view(CAMERA, subject_window(LENS, matte, 300), np.dstack([matte] * 3), matte)
    lens = view.camera.lens
    rays = lens.unproject(np.stack(np.indices(view.valid.shape)[::-1], -1) + 0.5)
    on_sensor = ((LENS.project(rays) > 0) & (LENS.project(rays) < (LENS.width, LENS.height))).all(-1)
    assert 0.9 < on_sensor.mean() < 0.995
    assert np.mean(view.valid != on_sensor) < 1e-3


@pytest.mark.parametrize("radial", [(-0.15,), (0.2,), (-0.6,)])
def test_the_exported_image_is_centred_and_wholly_seen(radial):
    lens = Lens(800, 1200, 1100, 1100, 430, 570, radial=radial)
    pinhole = centred_pinhole(lens, 600)
    assert (pinhole.cx, pinhole.cy, pinhole.fx) == (pinhole.width / 2, pinhole.height / 2, 550)
    assert 500 < pinhole.height <= 600
    assert Warp(lens, pinhole).valid().all()


def test_a_smaller_view_takes_no_colour_from_the_background():
    lens = Lens(8, 8, 10, 10, 4, 4)
    matte = np.zeros((8, 8), np.uint8)
    matte[:, :3] = 255
    colour = np.where(matte[..., None] > 0, (200, 0, 0), (0, 255, 0)).astype(np.uint8)
    small = downscale(cut_view(CAMERA.with_lens(lens), lens, colour, matte), 2)
    assert small.matte[0].tolist() == [255, 128, 0, 0]
    assert small.colour[0, 1] == pytest.approx((200, 0, 0), abs=2)
