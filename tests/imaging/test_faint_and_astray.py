import numpy as np

from volucap_gs.imaging.despill import despill
from volucap_gs.imaging.hair_seeds import are_near
from volucap_gs.scene.points import Points


def test_a_lone_soft_pixel_of_any_level_keeps_its_colour():
    matte = np.zeros((1, 4 * 256), np.uint8)
    matte[0, ::4] = np.arange(256)
    colour = np.random.default_rng(0).integers(0, 256, (3, *matte.shape), np.uint8)
    before = colour.copy()
    despill(colour, matte)
    assert np.array_equal(colour, before)


def test_a_position_that_is_not_finite_is_near_no_wisp():
    positions = np.array([[0, 0, 0.5], [np.nan, 0, 0], [0, np.inf, 0], [0, 0, 2]])
    hair_seed = Points(np.zeros((1, 3)), np.zeros((1, 3), np.uint8))
    assert are_near(positions, hair_seed, 1).tolist() == [True, False, False, False]
    assert not are_near(positions, Points.none(), 1).any()
    assert are_near(positions[:0], hair_seed, 1).shape == (0,)
