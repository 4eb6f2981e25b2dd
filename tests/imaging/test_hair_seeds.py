import numpy as np

from volucap_gs.imaging.hair_seeds import are_near
from volucap_gs.scene.points import Points


def test_a_position_that_is_not_finite_is_near_no_seed():
    positions = np.array([[0, 0, 0.5], [np.nan, 0, 0], [0, np.inf, 0], [0, 0, 2]])
    hair_seed = Points(np.zeros((1, 3)), np.zeros((1, 3), np.uint8))
    assert are_near(positions, hair_seed, 1).tolist() == [True, False, False, False]
    assert not are_near(positions, Points.none(), 1).any()
    assert are_near(positions[:0], hair_seed, 1).shape == (0,)
