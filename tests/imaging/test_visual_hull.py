from dataclasses import replace

import numpy as np
import pytest

from tests.support.takes import frame_of
from volucap_gs.imaging import hull_surface
from volucap_gs.imaging.silhouettes import Silhouettes
from volucap_gs.imaging.visual_hull import VisualHull
from volucap_gs.synthetic.generate import write_take
from volucap_gs.synthetic.options import DemoOptions


@pytest.fixture(scope="module")
def twelve_cameras(tmp_path_factory):
    folder = tmp_path_factory.mktemp("takes") / "twelve"
    write_take(folder, DemoOptions(long_side=150, frames=1, cameras=12))
    dataset, frame = frame_of(folder)
    crossings = hull_surface.surface_points(Silhouettes(frame.views), dataset.stage, 5000)[0]
    return dataset.stage, frame, crossings


def off_axis(positions):
    return np.linalg.norm(positions[:, [0, 2]], axis=1)


def test_nothing_starts_or_stays_where_a_few_silhouettes_cross_by_chance(twelve_cameras):
    _, frame, crossings = twelve_cameras
    is_ghost = off_axis(crossings) > 0.8
    assert is_ghost.mean() > 0.1
    assert off_axis(frame.points.positions).max() < 0.8
    assert np.array_equal(frame.belongs(crossings), ~is_ghost)


def test_legs_that_few_cameras_see_are_kept(twelve_cameras):
    stage, frame, crossings = twelve_cameras

    def above_the_hips(view):
        row = round(view.camera.project(np.array([[0, 0.9, 0]]))[0][0, 1])
        valid = view.valid.copy()
        valid[row:] = False
        return replace(view, valid=valid, matte=view.matte * valid, seen_box=(*view.seen_box[:3], row))

    legs = crossings[(off_axis(crossings) < 0.8) & (crossings[:, 1] < 0.4)]
    whole = sorted(range(12), key=lambda index: np.isnan(frame.silhouettes.distances(legs, index)).sum())[:4]
    views = [view if index in whole else above_the_hips(view) for index, view in enumerate(frame.views)]
    support = VisualHull(views, stage).support(legs, 0.02)
    assert np.array_equal(support, Silhouettes(views).support(legs, 0.02))
    assert np.median(support) == 4


def test_an_empty_stage_holds_nothing(twelve_cameras):
    stage, frame, crossings = twelve_cameras
    empty = [replace(view, matte=view.matte * 0) for view in frame.views]
    assert not VisualHull(empty, stage).contain(crossings, 0.1).any()
