from dataclasses import replace

import numpy as np

from volucap_gs.imaging.correction import Correction


def test_a_gain_leaves_burnt_out_pixels_white(small_frame):
    view = replace(small_frame.views[0], colour=np.array([[[255] * 3, [110] * 3]], np.uint8))
    corrected = Correction(np.array([1.1, 1, 1]), np.zeros(3)).applied(view)
    assert corrected.colour.tolist() == [[[255, 255, 255], [100, 110, 110]]]
