import cv2
import numpy as np
import pytest
import torch

from volucap_gs.metrics.optical_flow import optical_flows


def texture(height, width):
    """With detail at every scale, like a photograph."""
    rng = np.random.default_rng(0)
    layers = (blur * cv2.GaussianBlur(rng.normal(size=(height, width)), (0, 0), blur) for blur in (1.5, 4, 10))
    return torch.tensor(0.5 + 0.2 * sum(layers), dtype=torch.float32)


def shifted_pair(height, width, right, down):
    whole = texture(height, width)
    return torch.stack([whole[20:-20, 20:-20], whole[20 - down : -20 - down, 20 - right : -20 - right]])


def typical_error(flow, right, down):
    return (flow[:, 25:-25, 25:-25] - torch.tensor([right, down])[:, None, None]).norm(dim=0).median()


@pytest.mark.parametrize(("finest", "most_px"), [(0, 0.05), (1, 0.3)])
@pytest.mark.parametrize(("right", "down"), [(0, 0), (1, -2), (-13, 9)])
def test_a_shift_is_found(right, down, finest, most_px):
    (flow,) = optical_flows([shifted_pair(241, 193, right, down)], finest)
    assert typical_error(flow, right, down) < most_px


def test_pairs_of_any_shape_and_motion_share_a_batch():
    cases = (241, 193, -13, 9), (130, 300, 7, -2), (120, 110, 0, 3)
    pairs = [shifted_pair(*case) for case in cases]
    for flow, pair, (_, _, right, down) in zip(optical_flows(pairs), pairs, cases, strict=True):
        assert flow.shape == pair.shape
        assert typical_error(flow, right, down) < 0.05


@pytest.mark.parametrize("shape", [(1, 1), (3, 70), (40, 41)])
def test_plain_images_of_any_size_have_no_flow(shape):
    (flow,) = optical_flows([torch.stack([torch.zeros(shape), torch.ones(shape)])], 1)
    assert flow.shape == (2, *shape)
    assert not flow.any()
