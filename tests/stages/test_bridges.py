"""Two segments of one take, each from its own key frame, and the frames between them."""

import shutil

import numpy as np
import pytest

from tests.support.takes import run_take
from volucap_gs import open_sequence
from volucap_gs.render.backend import DeviceCamera, SplatTensors
from volucap_gs.runs.records import FrameRecord, Parent
from volucap_gs.stages.chains import Gap


def record(frame, parent=None, splats=1):
    facts = {"fingerprint": "", "cameras": 2, "points": 0, "prepare_seconds": 0, "splats": splats}
    return FrameRecord(frame=frame, parent=parent and Parent(frame=parent, token=""), **facts)


@pytest.mark.parametrize(
    ("before", "after", "is_join"),
    [
        (record(3, 2), record(8, 9), True),
        (record(3), record(8), True),
        (record(3, 2), record(8, 7), False),  # mended frames
        (record(3, 2), record(8, 3), False),  # frames that were tracked across
        (record(3, 4), record(8, 9), False),
        (record(3, 2), record(8, splats=0), False),
    ],
)
def test_only_sides_with_different_splats_need_a_join(before, after, is_join):
    assert Gap(3, [4, 5, 6, 7], 8).parts_segments({3: before, 8: after}) is is_join


def test_a_fitted_join_changes_the_picture_less_than_a_cut(small_take, small_frame, tmp_path, cpu, monkeypatch):
    # The subject stands still, so whatever changes from frame to frame is the splats' own doing.
    take = shutil.copytree(small_take, tmp_path / "A", ignore=shutil.ignore_patterns("00000[23].*"))
    for path in list(take.rglob("000001.*")):
        for frame in range(2, 7):
            shutil.copy(path, path.with_stem(f"{frame:06d}"))
    flags = {"steps": 300, "holdout": 2, "colmap": False, "res": 100}
    monkeypatch.setattr("volucap_gs.stages.take.publish_run_page", lambda *arguments: None)
    run_take(take, tmp_path / "out", frames="1,6", **flags)
    report = run_take(take, tmp_path / "out", **flags)
    assert [any("fitted" in text for text in each.extra_work) for each in report.frames] == [False, *[True] * 4, False]

    def pictures(frame):
        splats = SplatTensors.of(frame.splats, cpu.device)
        cameras = [view.camera for view in small_frame.views if view.camera.name in report.held_out]
        return np.hstack([cpu.rasterize(splats, DeviceCamera.of(each, cpu.device), 1).rgba.ravel() for each in cameras])

    seen = [pictures(frame) for frame in open_sequence(tmp_path / "out")]
    steps, cut = np.abs(np.diff(seen, axis=0)).mean(1), np.abs(seen[0] - seen[-1]).mean()
    print(steps, cut)
    assert steps.max() < 0.8 * cut
