import cv2
import numpy as np
import pytest

from volucap_gs.dataset import sift
from volucap_gs.dataset.sift import plausible_pairs, triangulate_features
from volucap_gs.geometry.lens import Lens
from volucap_gs.geometry.transforms import Similarity, look_at
from volucap_gs.scene.camera import Camera

TEXELS = 200


def views_of_a_poster():
    """Long-lens crops, far off their axes, of a red poster on z = 0 whose left three quarters are the subject."""
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(TEXELS, TEXELS)), (0, 0), 2)
    red = np.clip(150 + 60 * noise / noise.std(), 0, 255).astype(np.uint8)
    poster, subject = np.dstack([red, red // 2, 0 * red]), np.zeros_like(red)
    subject[:, : TEXELS * 3 // 4] = 255
    cameras, images, mattes = [], [], []
    for index, x in enumerate((-3.0, 0.0, 3.0)):
        cam_from_world = look_at(np.array([x, 0, -15]), np.array([2.0, 0, 0]), np.array([0, -1.0, 0]))
        whole = Camera(f"cam {index}", Lens(2000, 2000, 3000, 3000, 1000, 1000), cam_from_world)
        left, top = whole.project(np.zeros((1, 3)))[0][0].astype(int) - 10
        lens = whole.lens.cropped(left, top, 220 + 4 * index, 220)
        # OpenCV's pixel centres are whole numbers, on both sides of the warp.
        poster_from_texel = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, TEXELS]]) / TEXELS
        warp = [[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]] @ lens.matrix @ cam_from_world[:3, [0, 1, 3]] @ poster_from_texel
        cameras.append(whole.with_lens(lens))
        images.append(cv2.warpPerspective(poster, warp, (lens.width, lens.height)))
        mattes.append(cv2.warpPerspective(subject, warp, (lens.width, lens.height)))
    return cameras, images, mattes


@pytest.mark.parametrize(("offset", "long_side"), [(0, 2000), (5e6, 180)])
def test_points_lie_on_the_subject_in_its_colour(offset, long_side, monkeypatch, capfd):
    monkeypatch.setattr(sift, "LONG_SIDE", long_side)
    cameras, images, mattes = views_of_a_poster()
    assert all(camera.lens.cx > camera.lens.width for camera in cameras)
    cameras = [camera.moved(Similarity(translation=np.full(3, offset))) for camera in cameras]
    points = triangulate_features(cameras, images, mattes)
    x, y, z = (points.positions - offset).T
    assert len(points) > 100
    assert np.median(np.abs(z)) < 0.003
    assert x.min() > -0.01 and x.max() < 0.76 and y.min() > -0.01 and y.max() < 1.01
    red, green, blue = points.colours.mean(axis=0)
    assert red == pytest.approx(2 * green, abs=3) and red > 100 and blue == 0
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("fault", ["empty stage", "no pixels", "no texture", "nothing in common", "one view"])
def test_hopeless_views_give_no_points(fault):
    cameras, images, mattes = views_of_a_poster()
    if fault == "empty stage":
        mattes = [0 * matte for matte in mattes]
    elif fault == "no pixels":
        images, mattes = [image[:0, :0] for image in images], [matte[:0, :0] for matte in mattes]
    elif fault == "no texture":
        images = [0 * image for image in images]
    elif fault == "nothing in common":
        images = [np.random.default_rng(i).integers(0, 255, p.shape, np.uint8) for i, p in enumerate(images)]
    else:
        cameras, images, mattes = cameras[:1], images[:1], mattes[:1]
    points = triangulate_features(cameras, images, mattes)
    assert points.positions.shape == points.colours.shape == (0, 3)


def test_only_neighbours_are_matched():
    angles = np.arange(42) * 2 * np.pi / 42
    pairs = plausible_pairs(np.column_stack([np.cos(angles), np.sin(angles), 0 * angles]))
    assert {(0, 1), (0, 2), (0, 41)} <= set(pairs)
    assert max(min(second - first, 42 + first - second) for first, second in pairs) == 3
    assert plausible_pairs(np.eye(3)) == []
