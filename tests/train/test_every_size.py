"""Splats are drawn smaller and larger than any camera saw them."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests.support.takes import frame_of
from volucap_gs.geometry.lens import Lens
from volucap_gs.geometry.transforms import rigid
from volucap_gs.metrics.scoring import mean_psnr
from volucap_gs.render.backend import SplatTensors
from volucap_gs.render.renderer import Renderer
from volucap_gs.render.target_cache import TargetCache
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.points import Points
from volucap_gs.scene.view import View, mean_subject_pixels
from volucap_gs.synthetic.generate import write_take
from volucap_gs.synthetic.options import DemoOptions
from volucap_gs.train import schedule, solidity
from volucap_gs.train.from_scratch import TrainOptions, train_frame
from volucap_gs.train.view_sampler import ShuffledViews


def trained(cpu, views, points, options):
    frame = SimpleNamespace(
        views=views, points=points, hair_seeds=None, targets=None, belongs=lambda means: np.ones(len(means), bool)
    )
    return train_frame(frame, options, cpu, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("pixels", "is_masked", "levels"),
    [(3e4, True, ()), (1.7e5, True, (2,)), (7e5, True, (4,)), (1.6e6, True, (3, 6)), (2.7e5, False, ())],
)
def test_the_smallest_level_shows_the_full_figure(pixels, is_masked, levels):
    assert TrainOptions(100, 1000).schedule(pixels, is_masked).minified == levels
    assert TrainOptions(100, 1000, as_published=True).schedule(pixels, is_masked).minified == ()


def test_tracked_frames_keep_their_minified_steps(cpu, monkeypatch, small_frame):
    targets = ShuffledViews(small_frame.views, TargetCache(cpu), np.random.default_rng(0))
    monkeypatch.setattr(schedule, "FULL_FIGURE_PX", targets.subject_pixels / 64)
    refinement = TrainOptions(1000, 1000).refinement(targets, 60)
    assert Counter(map(refinement.shrink_at, range(60))) == {1: 40, 4: 10, 8: 10}


def test_a_frame_is_trained_at_its_minified_size_too(cpu, monkeypatch, small_frame):
    def means():
        return trained(cpu, small_frame.views, small_frame.points, TrainOptions(40, 500)).means

    alone = means()
    monkeypatch.setattr(schedule, "FULL_FIGURE_PX", mean_subject_pixels(small_frame.views) / 16)
    minified = means()
    assert np.isfinite(minified).all()
    assert not np.array_equal(minified, alone)


@pytest.mark.acceptance
def test_a_frame_still_looks_right_at_a_quarter_of_its_size(cpu, monkeypatch, tmp_path):
    write_take(tmp_path / "take", DemoOptions(long_side=320, frames=1, cameras=16))
    frame = frame_of(tmp_path / "take", over_plate=False)[1]

    def scores():
        splats = SplatTensors.of(
            trained(cpu, frame.views[2:], frame.points, TrainOptions(400, frame.splats)), cpu.device
        )
        return mean_psnr(splats, frame.views[:2], cpu), mean_psnr(splats, frame.views[:2], cpu, shrink=4)

    full_alone, small_alone = scores()
    monkeypatch.setattr(schedule, "FULL_FIGURE_PX", mean_subject_pixels(frame.views) / 16)
    full, small = scores()
    assert small > small_alone + 2
    # Detail a pixel wide is the hardest case: it cannot stay sharp and also survive the dilation.
    assert min(small, full) > min(small_alone, full_alone) + 2


def camera_on_sheet(turns, side):
    rotation = Rotation.from_euler("yx", turns, degrees=True).as_matrix()
    return Camera(str(turns), Lens(side, side, 3 * side, 3 * side, side / 2, side / 2), rigid(rotation, (0, 0, 4)))


def view_of_printed_sheet(camera):
    """A unit square in the plane z = 0, with lines of print about two pixels apart."""
    lens, fine = camera.lens, 4
    pixels = (np.stack(np.indices((fine * lens.height, fine * lens.width))[::-1], -1) + 0.5) / fine
    rays = np.dstack([lens.unproject(pixels), np.ones(pixels.shape[:2])]) @ camera.rotation
    x, y, _ = np.moveaxis(camera.centre - rays * camera.centre[2] / rays[..., 2:], -1, 0)
    is_ink = (np.sin(90 * y) > 0) & (np.sin(37 * x + 200 * np.round(y * 90 / (2 * np.pi))) > -0.6)
    levels, matte = (
        each.reshape(lens.height, fine, lens.width, fine).mean((1, 3)).astype(np.uint8)
        for each in (np.where(is_ink, 70, 230), 255 * (np.maximum(abs(x), abs(y)) < 0.5))
    )
    return View(camera, np.dstack([levels] * 3), matte, np.ones(matte.shape, bool), (0, 0, lens.width, lens.height))


@pytest.mark.acceptance
def test_a_printed_sheet_is_opaque_from_close_by(cpu, monkeypatch):
    turns = [(side + turn, tilt) for side in (0, 180) for turn in (-40, 0, 40) for tilt in (-25, 25)]
    views = [view_of_printed_sheet(camera_on_sheet(each, 64)) for each in turns]
    positions = np.random.default_rng(0).uniform(-0.5, 0.5, (400, 3)) * (1, 1, 0.02)
    points = Points(positions, np.full((400, 3), 150, np.uint8))

    def light_through():
        splats = trained(cpu, views, points, TrainOptions(800, 500))
        return 1 - Renderer(splats, cpu).rgba(camera_on_sheet((10, 5), 192))[40:-40, 40:-40, 3].mean()

    held = light_through()
    monkeypatch.setattr(solidity, "_WEIGHT", 0)
    assert held < 0.1 < 0.3 < light_through()
