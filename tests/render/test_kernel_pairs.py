"""Torch code against the CPU kernel or the library call that does the same."""

import cv2
import numpy as np
import pytest
import torch

from volucap_gs.render import cuda
from volucap_gs.render.filters import dilated, max_3x3, mean_3x3, min_3x3
from volucap_gs.render.loss import image_loss


@pytest.mark.parametrize(("points", "among", "count"), [(500, 300, 4), (0, 10, 2), (7, 2, 4)])
def test_nearest_neighbours(cpu, monkeypatch, points, among, count):
    monkeypatch.setattr(cuda, "_DISTANCES_AT_ONCE", 10_000)
    case = *(30 + torch.rand(each, 6, generator=cpu.generator(each)) for each in (points, among)), count
    (distances, rows), expected = cuda.CudaBackend(cpu.device, "").nearest(*case), cpu.nearest(*case)
    assert distances.numpy() == pytest.approx(expected[0].numpy(), abs=1e-4)
    assert torch.equal(rows, expected[1])


@pytest.mark.parametrize("radius", [1, 4, 7])
def test_dilation(radius):
    mask, disc = np.random.default_rng(0).random((40, 31)) < 0.01, (2 * radius + 1,) * 2
    expected = cv2.dilate(mask.view(np.uint8), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, disc))
    assert np.array_equal(dilated(torch.tensor(mask), radius), expected)


def test_3x3_filters():
    image, square = np.random.default_rng(0).random((9, 14), np.float32), np.ones((3, 3), np.uint8)
    blurred = cv2.blur(image, (3, 3), borderType=cv2.BORDER_REPLICATE)
    for ours, expected in (
        (mean_3x3, blurred),
        (min_3x3, cv2.erode(image, square)),
        (max_3x3, cv2.dilate(image, square)),
    ):
        assert ours(torch.tensor(image)[None])[0].numpy() == pytest.approx(expected, abs=1e-6)


def test_the_compiled_loss_is_one_graph_for_every_crop(cpu):
    graphs = []

    def compiler(graph, _):
        graphs.append(graph)
        return graph

    backend, generator = cuda.CudaBackend(cpu.device, "", compiler), cpu.generator(0)
    for shape in (40, 31), (23, 50), (64, 65):
        rgba = torch.rand(4, *shape, generator=generator, requires_grad=True)
        case = rgba, torch.randint(256, (9, *shape), generator=generator, dtype=torch.uint8), torch.zeros(3), 0.2
        ours, expected = (torch.autograd.grad(loss(*case), rgba)[0] for loss in (backend.image_loss, image_loss))
        assert torch.allclose(ours, expected, atol=1e-4)
    assert len(graphs) == 1
