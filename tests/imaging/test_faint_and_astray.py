import numpy as np

from volucap_gs.imaging.fringe import defringe
from volucap_gs.imaging.wisps import are_near
from volucap_gs.scene.points import Points


def test_a_lone_soft_pixel_of_any_level_keeps_its_colour():
    matte = np.zeros((1, 4 * 256), np.uint8)
    matte[0, ::4] = np.arange(256)
    colour = np.random.default_rng(0).integers(0, 256, (3, *matte.shape), np.uint8)
    before = colour.copy()
    defringe(colour, matte)
    assert np.array_equal(colour, before)


def test_a_position_that_is_not_finite_is_near_no_wisp():
    positions = np.array([[0, 0, 0.5], [np.nan, 0, 0], [0, np.inf, 0], [0, 0, 2]])
    wisp = Points(np.zeros((1, 3)), np.zeros((1, 3), np.uint8))
    assert are_near(positions, wisp, 1).tolist() == [True, False, False, False]
    assert not are_near(positions, Points.none(), 1).any()
    assert are_near(positions[:0], wisp, 1).shape == (0,)
