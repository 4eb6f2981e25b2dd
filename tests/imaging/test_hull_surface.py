from dataclasses import replace

import numpy as np
import pytest

from volucap_gs.imaging import hull_surface
from volucap_gs.imaging.silhouettes import Silhouettes
from volucap_gs.imaging.views import cut_view, subject_window
from volucap_gs.scene.stage import find_focus, find_stage
from volucap_gs.synthetic.generate import DemoOptions, build_rig

RIG = build_rig(DemoOptions(long_side=240)).cameras
STAGE = find_stage(RIG, find_focus(RIG))
CENTRE, RADIUS = np.array([0.1, 0.7, 0.0]), 0.45  # low enough to be cut off in the close-ups


def view_of_ball(camera):
    """Red above its equator and blue below."""
    lens = camera.lens
    slopes = lens.unproject(np.stack(np.indices((lens.height, lens.width))[::-1], -1) + 0.5)
    rays = np.dstack([slopes, np.ones(slopes.shape[:2])]) @ camera.rotation
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    along = rays @ (CENTRE - camera.centre)
    inside = RADIUS**2 - np.sum((CENTRE - camera.centre) ** 2) + along**2
    heights = camera.centre[1] + rays[..., 1] * (along - np.sqrt(np.abs(inside)))
    colour = np.where(heights[..., None] > CENTRE[1], (255, 0, 0), (0, 0, 255)).astype(np.uint8)
    matte = (inside > 0) * np.uint8(255)
    return cut_view(camera, subject_window(lens, matte, None), colour, matte)


@pytest.fixture(scope="module")
def views():
    return [view_of_ball(camera.moved(STAGE.from_calibration)) for camera in RIG]


def assert_on_the_whole_ball(positions):
    offsets = positions - CENTRE
    assert np.quantile(np.abs(np.linalg.norm(offsets, axis=1) - RADIUS), 0.95) < 0.035
    assert np.abs(offsets.mean(0)).max() < 0.03


def test_points_cover_the_surface_in_its_colours(views):
    silhouettes = Silhouettes(views)
    points = hull_surface.colour_points(silhouettes, *hull_surface.surface_points(silhouettes, STAGE, 3000))
    assert len(points) == 3000
    assert_on_the_whole_ball(points.positions)
    heights = points.positions[:, 1] - CENTRE[1]
    assert points.colours[heights > 0.1].mean(0) == pytest.approx((255, 0, 0), abs=15)
    assert points.colours[(heights < -0.1) & (heights > -0.35)].mean(0) == pytest.approx((0, 0, 255), abs=15)


def test_two_bad_masks_are_outvoted(views):
    views = [replace(view, matte=view.matte * 0) if index in (0, 3) else view for index, view in enumerate(views)]
    silhouettes = Silhouettes(views)
    assert_on_the_whole_ball(hull_surface.surface_points(silhouettes, STAGE, 3000)[0])
