import numpy as np

from volucap_gs.imaging.despill import despill


def test_a_lone_soft_pixel_of_any_level_keeps_its_colour():
    matte = np.zeros((1, 4 * 256), np.uint8)
    matte[0, ::4] = np.arange(256)
    colour = np.random.default_rng(0).integers(0, 256, (3, *matte.shape), np.uint8)
    before = colour.copy()
    despill(colour, matte)
    assert np.array_equal(colour, before)
