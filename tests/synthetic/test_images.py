from dataclasses import replace

import cv2
import numpy as np
import pytest

from volucap_gs.geometry.lens import Lens
from volucap_gs.scene.camera import Camera
from volucap_gs.synthetic.cast import Cast, Surface
from volucap_gs.synthetic.generate import cut_out, mask_of, over_plate
from volucap_gs.synthetic.loft import LEVELS, WHITE, Textures
from volucap_gs.synthetic.options import DemoOptions
from volucap_gs.synthetic.rig import studio_cameras, truth_cameras
from volucap_gs.synthetic.studio import Studio

FLAT_CAMERA = Camera("flat", Lens(8, 40, 1, 1, 0, 0), np.eye(4))


def cards(*rectangles):
    """White rectangles (left, top, right, bottom, depth, light) facing FLAT_CAMERA, measured in its pixels."""
    positions, lights, triangles = [], [], []
    for part, (left, top, right, bottom, depth, light) in enumerate(rectangles):
        positions += [(x * depth, y * depth, depth) for x in (left, right) for y in (top, bottom)]
        lights += [light] * 4
        triangles += [(*(4 * part + np.array(corners)), part) for corners in ((0, 1, 2), (2, 1, 3))]
    count = len(positions)
    white = Textures(np.full((4, 3), WHITE, np.uint16), np.tile(np.int64([0, 2, 2]), (len(rectangles), LEVELS, 1)))
    normals, gloss, uvs = np.zeros((count, 3)), np.zeros(count), np.tile([0.5, 0.5], (count, 1))
    return Surface(np.array(positions, float), normals, np.array(lights, float), gloss, uvs, np.int32(triangles), white)


def inner_psnr(rgba, other):
    inner = cv2.erode((rgba[..., 3] == 255).astype(np.uint8), np.ones((9, 9), np.uint8)) > 0
    return -10 * np.log10(np.mean((rgba[inner, :3] / 255 - other[inner, :3] / 255) ** 2))


def test_coverage_is_exact_and_colour_is_not_premultiplied():
    rgba = cut_out(cards((1.25, -3, 5.25, 35.5, 1, (1, 0.5, 0))), FLAT_CAMERA)
    assert rgba[:35, :, 3].tolist() == [[0, 191, 255, 255, 255, 64, 0, 0]] * 35
    assert rgba[35:37, 3, 3].tolist() == [128, 0]
    assert rgba[0, 1:6, :3].tolist() == [[255, 188, 0]] * 5
    assert mask_of(rgba)[0].tolist() == [0, 255, 255, 255, 255, 0, 0, 0]


@pytest.mark.parametrize("order", [1, -1])
def test_the_nearer_surface_wins_and_edges_mix_in_linear_light(order):
    near, far = (0, 0, 2.5, 40, 1, (1, 1, 1)), (0, 0, 8, 40, 2, (0, 0, 0))
    assert cut_out(cards(*(near, far)[::order]), FLAT_CAMERA)[20, :4, 0].tolist() == [255, 255, 188, 0]
    over_black = over_plate(cut_out(cards(near), FLAT_CAMERA), np.zeros((40, 8, 3), np.uint8))
    assert over_black[20, :4, 0].tolist() == [255, 255, 188, 0]


def test_the_plate_is_seen_through_the_same_lens():
    camera = studio_cameras(DemoOptions(long_side=1200))[4]
    plate = Studio(0).plate(camera).astype(int)
    angles = np.linspace(0, 2 * np.pi, 200)
    yellow_ring = np.column_stack([1.5 * np.cos(angles), 1.5 * np.sin(angles), np.zeros(200)])
    pixels = camera.project(yellow_ring)[0]
    columns, rows = pixels[((pixels > 0) & (pixels < (900, 1200))).all(1)].astype(int).T
    assert len(rows) > 40
    assert (plate[rows, columns, 0] - plate[rows, columns, 2]).min() > 70


def test_2k_holds_detail_that_1k_cannot():
    options = DemoOptions(long_side=2048)
    rgba = cut_out(Cast(options).at(1), truth_cameras(options)[0])
    halved = cv2.resize(rgba, (768, 1024), interpolation=cv2.INTER_AREA)
    assert inner_psnr(rgba, cv2.resize(halved, (1536, 2048), interpolation=cv2.INTER_CUBIC)) < 30


def test_threads_do_not_alias_at_600_pixels():
    options = DemoOptions()
    surface, camera = Cast(options).at(1), truth_cameras(options)[0]
    nudged = camera.with_lens(replace(camera.lens, cx=camera.lens.cx + 0.5, cy=camera.lens.cy + 0.5))
    back = np.float32([[1, 0, -0.5], [0, 1, -0.5]])
    moved_back = cv2.warpAffine(cut_out(surface, nudged), back, (450, 600), flags=cv2.INTER_LANCZOS4)
    assert inner_psnr(cut_out(surface, camera), moved_back) > 38
