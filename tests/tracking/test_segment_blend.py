"""Two segments of one take, each from its own key frame, and the frames between them."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support.takes import frame_of
from volucap_gs.render.backend import DeviceCamera, SplatTensors
from volucap_gs.runs.frame_plan import MissingRange
from volucap_gs.runs.records import FrameRecord, Parent
from volucap_gs.tracking.options import BlendOptions
from volucap_gs.tracking.segment_blend import blend_towards
from volucap_gs.tracking.tracker import TrackResult, TrackState
from volucap_gs.train.from_scratch import TrainOptions, train_frame


def record(frame, parent=None, splats=1):
    facts = {"fingerprint": "", "cameras": 2, "points": 0, "prepare_seconds": 0, "splats": splats}
    return FrameRecord(frame=frame, parent=parent and Parent(frame=parent, token=""), **facts)


@pytest.mark.parametrize(
    ("before", "after", "is_join"),
    [
        (record(3, 2), record(8, 9), True),
        (record(3), record(8), True),
        (record(3, 2), record(8, 7), False),  # fixed frames
        (record(3, 2), record(8, 3), False),  # frames that were tracked across
        (record(3, 4), record(8, 9), False),
        (record(3, 2), record(8, splats=0), False),
    ],
)
def test_only_sides_with_different_splats_need_a_join(before, after, is_join):
    assert MissingRange(3, [4, 5, 6, 7], 8).joins_segments({3: before, 8: after}) is is_join


def test_a_fitted_frame_keeps_its_splats_and_looks_like_the_others_from_cameras_that_neither_saw(small_take, cpu):
    _, frame = frame_of(small_take, held_out=["CAM03", "CAM04"], res=100, over_plate=False)
    training, rng = TrainOptions(steps=300, splats=1000), np.random.default_rng(0)

    def from_scratch():
        splats = train_frame(frame, training, cpu, rng)
        state = TrackState(1, splats, np.arange(len(splats)), np.zeros_like(splats.means), None)
        return TrackResult(state, True, True, training.steps, len(splats), 0, [])

    own, other = from_scratch(), from_scratch()

    def images(outcome):
        splats = SplatTensors.of(outcome.state.splats, cpu.device)
        cameras = (DeviceCamera.of(view.camera, cpu.device) for view in frame.held_out)
        return np.hstack([cpu.rasterize(splats, camera, 1).rgba.ravel() for camera in cameras])

    longer = replace(training, steps=1000)
    half, whole = (
        blend_towards(other.state.splats, each, own, frame, longer, cpu, rng, BlendOptions()) for each in (0.5, 1)
    )
    cut, halfway, left = (np.abs(images(each) - images(other)).mean() for each in (own, half, whole))
    assert left < halfway < cut
    # At 100 px a splat is a pixel wide, so most of the difference between two results is noise that no blend removes.
    # The pop itself is measured at a real size in acceptance/test_split_takes.py.
    assert left < 0.9 * cut
    assert np.isin(whole.state.ids, own.state.ids).all()
