import numpy as np
import pytest

from tests.codec.plain_player import Version2
from volucap_gs.codec.plane_coder import PlaneCoder, new_contexts


def coded(values):
    coder = PlaneCoder.encoding(values.size)
    coder.matrix(new_contexts(), *values.shape, values)
    return coder.bytes_written()


def test_values_at_every_bound_come_back():
    near = np.add.outer(2 ** np.arange(32), [-1, 0, 1]).ravel()
    values = np.concatenate([np.arange(-130, 130), near, -near]).clip(-(2**31), 2**31 - 1).reshape(-1, 4)
    packed = coded(values)
    assert np.array_equal(PlaneCoder.decoding(packed).matrix(new_contexts(), *values.shape, None), values)
    assert np.array_equal(Version2(packed, {}).matrix("model", *values.shape), values)


@pytest.mark.parametrize("spread", [0.3, 2, 40])
def test_the_size_is_near_the_entropy(spread):
    values = np.rint(np.random.default_rng(0).laplace(0, spread, (60_000, 3))).astype(np.int32)
    counts = np.unique(values, return_counts=True)[1]
    assert 8 * len(coded(values)) < -1.03 * counts @ np.log2(counts / values.size)
