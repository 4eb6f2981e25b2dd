"""Glass and loose hair, added to a generated take."""

import cv2
import numpy as np
import pytest
from scipy.spatial import KDTree

from tests.support.imperfect import rewrite
from tests.support.takes import copy_of, frame_of, run_take, trained_frames
from volucap_gs import open_sequence
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.geometry.lens import Lens
from volucap_gs.geometry.transforms import look_at
from volucap_gs.io.takes.folder import open_take
from volucap_gs.render.backend import DeviceCamera, SplatTensors
from volucap_gs.scene.camera import Camera
from volucap_gs.synthetic.generate import write_take
from volucap_gs.synthetic.options import DemoOptions

GLASS, GLASS_RADIUS = np.array([0.5, 0.6, 0.0]), 0.09
THREAD = np.linspace((-0.3, 0.3, 0), (-0.34, 0.7, 0), 200)
LONG_SIDE = 200


@pytest.fixture(scope="module")
def take(tmp_path_factory):
    """The masks hold a ball that hides nothing, and omit a thread."""
    folder = tmp_path_factory.mktemp("plate") / "REC002"
    write_take(folder, DemoOptions(LONG_SIDE, frames=2, cameras=20))
    for camera in Dataset.of(open_take(folder)).cameras:
        (centre,), (depth,) = camera.project(GLASS[None])
        disc = centre.astype(int).tolist(), round(GLASS_RADIUS * camera.lens.fx / depth), 255, -1
        line = [(16 * (camera.project(THREAD)[0] - 0.5)).round().astype(np.int32)], False, (10, 240, 10), 1, 8, 4
        for number in (1, 2):
            rewrite(folder / f"masks/{camera.name}/{number:06d}.png", lambda mask, disc=disc: cv2.circle(mask, *disc))
            rewrite(folder / f"frames/{camera.name}/{number:06d}.jpg", lambda shot, at=line: cv2.polylines(shot, *at))
    return folder


def alpha_at(cpu, splats, points):
    lens = Lens(200, 200, 280, 280, 100, 100)
    camera = Camera("", lens, look_at(np.array([0.1, 1.0, 3.0]), np.array([0, 0.9, 0]), np.array([0, 1.0, 0])))
    alpha = cpu.rasterize(SplatTensors.of(splats, cpu.device), DeviceCamera.of(camera, cpu.device), 0).rgba[3].numpy()
    columns, rows = camera.project(points)[0].astype(int).T
    return cv2.dilate(alpha, np.ones((1, 3)))[rows, columns].mean()


def test_the_thread_is_found_and_nothing_else(take):
    hair_seeds = frame_of(take)[1].hair_seeds
    assert len(hair_seeds) > 30
    assert np.quantile(KDTree(THREAD).query(hair_seeds.positions)[0], 0.9) < 0.04


def test_a_plain_take_has_no_wisps(small_frame):
    assert all(view.plate for view in small_frame.views)
    assert len(small_frame.hair_seeds) == 0


def test_glass_is_clear_and_the_thread_is_kept_in_tracked_frames_too(cpu, take, tmp_path):
    run_take(take, tmp_path / "plate", steps=450)
    for frame, least_alpha in zip(open_sequence(tmp_path / "plate"), (0.3, 0.5), strict=True):
        assert alpha_at(cpu, frame.splats, GLASS[None]) < 0.3
        assert alpha_at(cpu, frame.splats, THREAD[40:-40]) > least_alpha
        assert alpha_at(cpu, frame.splats, np.array([[0, 1.15, 0], [0, 1.0, 0]])) > 0.97
    run_take(take, tmp_path / "plain", steps=150, frames="1", over_plate=False)
    splats = open_sequence(tmp_path / "plain").at(1).splats
    assert alpha_at(cpu, splats, GLASS[None]) > 0.8
    assert alpha_at(cpu, splats, THREAD[40:-40]) < 0.1


def test_a_new_plate_retrains_what_was_trained_over_the_old(small_take, tmp_path):
    take = copy_of(small_take, tmp_path)
    run_take(take, tmp_path / "out", frames="1", steps=5)
    rewrite(take / "cleanplate" / "CAM03.jpg", lambda plate: np.roll(plate, 40, 0))
    assert trained_frames(take, tmp_path / "out", frames="1", steps=5) == [1]
    assert any("no longer matches for CAM03," in each for each in frame_of(take)[1].warnings)
