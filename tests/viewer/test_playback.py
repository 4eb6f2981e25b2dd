import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from tests.support.moving_splats import moving_frames
from volucap_gs.scene.splat_frame import SplatFrame
from volucap_gs.scene.splats import Splats
from volucap_gs.scene.viewpoint import Extent
from volucap_gs.viewer.playback import Playhead
from volucap_gs.viewer.splat_buffer import BufferCache, buffer_unit, pack_splats, sort_far_to_near

SPLATS = next(moving_frames(20_000)).splats


def moments(playhead, times):
    playhead.play(0)
    return [playhead.advance(now) or playhead.moment for now in times]


@pytest.mark.parametrize(
    ("choices", "times", "expected"),
    [
        ({}, [0.05, 0.11, 0.21, 0.31, 0.41, 0.51], [1, 2, 3, 3, 5, 1]),  # frame 4 is missing
        ({}, [0.25, 0.65], [3, 2]),
        ({}, [9.25], [5]),
        ({"shows_every_frame": True}, [0.25, 0.65], [2, 3]),
        ({"loops": False}, [0.25, 0.65, 9], [3, 5, 5]),
        ({"speed": 0.5}, [0.11, 0.21], [1, 2]),
    ],
)
def test_the_playhead_keeps_time(choices, times, expected):
    playhead = Playhead([1, 2, 3, 5], 10, False)
    vars(playhead).update(choices)
    assert moments(playhead, times) == expected
    assert playhead.is_playing == playhead.loops


def test_a_continuous_sequence_plays_slowly_between_its_frames():
    playhead = Playhead([1, 2], 10, True)
    playhead.speed = 0.25
    assert moments(playhead, [0.11, 0.21, 0.41, 0.51, 0.81]) == [1.25, 1.5, 2, 2, 1]


def test_packing_keeps_the_shape_of_splats_a_fifth_of_a_millimetre_thin():
    unit = buffer_unit(Extent([SPLATS]))
    sizes = np.tile([0.001, 0.0005, 0.0002], (len(SPLATS), 1))
    rows = pack_splats(
        Splats(SPLATS.means, np.log(sizes), 3 * SPLATS.quats_wxyz, SPLATS.opacity_logits, SPLATS.sh), unit
    )
    covariances = unit**2 * rows["covariance"].astype(float)[:, [0, 1, 2, 1, 3, 4, 2, 4, 5]].reshape(-1, 3, 3)
    axes = Rotation.from_quat(SPLATS.quats_wxyz, scalar_first=True).as_matrix()
    assert_allclose(np.einsum("nij,nik,nkj->nj", axes, covariances, axes) ** 0.5, sizes, 0.02)
    assert_allclose(unit * rows["centre"], SPLATS.means, atol=1e-6)


def test_splats_are_sorted_far_to_near():
    forward = np.array([0.6, 0, -0.8])
    depths = sort_far_to_near(pack_splats(SPLATS, 1), forward)["centre"] @ forward
    assert len(depths) == len(SPLATS) and np.diff(depths).max() < 1e-4
    assert not len(sort_far_to_near(pack_splats(Splats.empty(1), 1), forward))


def test_a_long_take_is_not_held_in_memory():
    class Endless:
        reads = 0

        def at(self, frame):
            self.reads += 1
            return SplatFrame(frame, SPLATS)

    frame_bytes, sequence = 32 * len(SPLATS), Endless()
    store = BufferCache(sequence, 1, 5 * frame_bytes)
    tracemalloc.start()
    for frame in [*range(100), 96, 99]:
        store.at(frame)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 7 * frame_bytes and sequence.reads == 100
