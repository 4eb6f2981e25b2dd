import cv2
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from volucap_gs.geometry.lens import Lens
from volucap_gs.imaging.undistort import Warp
from volucap_gs.imaging.views import area_average

LENS = Lens(300, 400, 1700, 1690, 155.3, 192.8, 1.0, (-3.0, 2.0), (), (2e-2, -1e-2))


def noise(*shape, blur=0.0):
    levels = gaussian_filter(np.random.default_rng(0).standard_normal(shape), blur, axes=(0, 1))
    return np.clip(128 + 50 * levels / levels.std(), 0, 255).astype(np.uint8)


@pytest.mark.parametrize("interpolation", [cv2.INTER_CUBIC, cv2.INTER_LINEAR])
@pytest.mark.parametrize("channels", [(), (3,)])
def test_it_matches_a_dense_map_even_beyond_the_edges(interpolation, channels):
    image, window = noise(400, 300, *channels, blur=1), LENS.without_distortion().cropped(-21, -13, 345, 431)
    image[100:200, 50:250] = 255
    pixels = np.stack(np.indices((window.height, window.width))[::-1], -1) + 0.5
    places = (LENS.project(window.unproject(pixels)) - 0.5).astype(np.float32)
    twin = cv2.remap(image, places, None, interpolation, borderMode=cv2.BORDER_REPLICATE)
    gaps = np.abs(Warp(LENS, window).apply(image, interpolation).astype(int) - twin)
    assert gaps.max() <= 4
    assert gaps.mean() < 0.4


@pytest.mark.parametrize("long_side", [400, 272, 170, 60])
def test_overlapping_windows_agree_to_the_bit(long_side):
    image, whole = noise(400, 300, 3), LENS.capped(long_side).without_distortion()
    part = Warp(LENS, whole.cropped(7, 11, 30, 41)).apply(image, cv2.INTER_CUBIC)
    assert np.array_equal(part, Warp(LENS, whole).apply(image, cv2.INTER_CUBIC)[11:52, 7:37])


def test_a_smaller_image_is_what_a_coarser_sensor_sees():
    scene, lens = noise(480, 480, 3, blur=3), Lens(240, 240, 900, 900, 120, 120)
    fine, coarse = (cv2.resize(scene, (side, side), interpolation=cv2.INTER_AREA) for side in (240, 160))
    assert cv2.PSNR(Warp(lens, lens.resized(160, 160)).apply(fine, cv2.INTER_CUBIC), coarse) > 42


def test_the_finest_stripes_fade_at_one_and_a_half_pixels_a_pixel():
    stripes, lens = np.zeros((90, 240), np.uint8), Lens(240, 90, 900, 900, 120, 45)
    stripes[:, ::2] = 255
    assert Warp(lens, lens.resized(160, 60)).apply(stripes, cv2.INTER_CUBIC)[:, 5:-5].std() < 30


@pytest.mark.parametrize("size", [(50, 35), (37, 29), (1, 1), (101, 70)])
def test_averaging_matches_area_resizing_of_premultiplied_colour(size):
    colour, matte = noise(70, 101, 3), noise(70, 101, blur=4)
    valid = noise(70, 101, blur=2) > 30

    def area(image):
        return cv2.resize(image.astype(np.float64), size, interpolation=cv2.INTER_AREA)

    small_colour, small_matte, small_valid = area_average(colour, matte, valid, size)
    shown = small_matte > 0
    assert small_matte == pytest.approx(area(matte), abs=0.51)
    expected = area(colour * 1.0 * matte[..., None])[shown] / area(matte)[shown, None]
    assert small_colour[shown] == pytest.approx(expected, abs=0.51)
    assert np.array_equal(small_valid, area(~valid) < 1e-6)
