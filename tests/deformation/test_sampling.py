import pytest
import torch

from volucap_gs.deformation.sampling import evaluate, evaluate_plainly
from volucap_gs.deformation.shape import CHANNELS, HEADS, HIDDEN


def random_field(points, times):
    generator = torch.Generator().manual_seed(0)

    def drawn(*shape, mean=0.0):
        return (mean + 0.3 * torch.randn(shape, generator=generator)).requires_grad_()

    levels = [
        [drawn(*sides, CHANNELS, mean=1) for sides in ((x, y), (x, z), (y, z), (times, x), (times, y), (times, z))]
        for x, y, z in ((2, 5, 3), (7, 11, 4))
    ]
    network = drawn(2 * CHANNELS, HIDDEN), drawn(HIDDEN), drawn(sum(HEADS.values()), HIDDEN)
    return drawn(points * times, 3, mean=0.5), levels, network  # a quarter of the places lie beyond the planes


@pytest.mark.parametrize(("points", "times"), [(150, 1), (70, 3)])
def test_the_kernels_match_plain_torch_in_values_and_gradients(points, times):
    places, levels, network = random_field(points, times)
    fused, plain = (each(places, levels, *network) for each in (evaluate, evaluate_plainly))
    torch.testing.assert_close(fused, plain, rtol=1e-4, atol=1e-4)
    inputs = [places, *network, *levels[0], *levels[1]]
    weights = torch.randn(fused.shape, generator=torch.Generator().manual_seed(1))
    for ours, theirs in zip(*(torch.autograd.grad(each, inputs, weights) for each in (fused, plain)), strict=True):
        assert (ours - theirs).abs().max() <= 1e-4 * theirs.abs().max()


def test_places_that_are_not_finite_stay_inside_the_planes():
    _, levels, network = random_field(1, 1)
    wild = torch.tensor([[torch.nan, torch.inf, -torch.inf]])
    assert torch.equal(evaluate(wild, levels, *network), evaluate(torch.tensor([[0.0, 1, 0]]), levels, *network))
