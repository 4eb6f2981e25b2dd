from collections import Counter
from itertools import chain, pairwise

import numpy as np
import pytest

from volucap_gs.deformation.blend import blend_weights, cut_windows


@pytest.mark.parametrize("longest", [9, 11, 12, 25])
def test_windows_overlap_and_hold_every_frame_once_or_twice(longest):
    for count in range(1, 130):
        frames = list(range(5, 5 + 2 * count, 2))
        windows = cut_windows(frames, longest)
        held = Counter(chain(*windows))
        assert sorted(held) == frames
        assert max(held.values()) <= 2
        assert max(map(len, windows)) <= min(longest, min(map(len, windows)) + 1)
        assert all(len({*earlier} & {*later}) >= 3 for earlier, later in pairwise(windows))
        assert (len(windows) == 1) == (count <= longest)


def test_shares_add_up_to_one_and_never_jump():
    windows = cut_windows(range(1, 31), 12)
    shares = [blend_weights(windows, time) for time in np.arange(1, 30.01, 0.25)]
    table = np.array([[each.get(index, 0) for index in range(len(windows))] for each in shares])
    np.testing.assert_allclose(table.sum(1), 1)
    assert np.abs(np.diff(table, axis=0)).max() == pytest.approx(0.25 / 3)


def test_the_frame_before_a_gap_holds():
    assert blend_weights([[1, 2], [9, 10], [20]], 15) == {1: 1.0}
