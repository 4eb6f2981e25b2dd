from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from volucap_gs.imaging.correction import Correction
from volucap_gs.train.strategy import WithChores


def test_a_gain_leaves_burnt_out_pixels_white(small_frame):
    view = replace(small_frame.views[0], colour=np.array([[[255] * 3, [110] * 3]], np.uint8))
    corrected = Correction(np.array([1.1, 1, 1]), np.zeros(3)).applied(view)
    assert corrected.colour.tolist() == [[[255, 255, 255], [100, 110, 110]]]


def test_a_chore_sees_the_splats_before_the_strategy_resets_them():
    order = []
    strategy = SimpleNamespace(after_step=lambda *arguments: order.append("strategy"))
    WithChores(strategy, [(7, lambda: order.append("chore")), (8, order.clear)]).after_step(7, [], 1)
    assert order == ["chore", "strategy"]
