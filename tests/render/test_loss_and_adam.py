import cv2
import numpy as np
import pytest
import torch

from tests.support.twin import relative_error
from volucap_gs.render import loss, ssim
from volucap_gs.render.backend import ADAM_BETA1, ADAM_EPSILON, AdamUpdate
from volucap_gs.render.cuda import CudaBackend

BACKGROUND = torch.tensor([0.2, 0.9, 0.5])


def images(height, width, planes=5):
    generator = torch.Generator().manual_seed(height)
    rgba = torch.rand(4, height, width, generator=generator)
    pixels = torch.randint(0, 256, (planes, height, width), generator=generator, dtype=torch.uint8)
    pixels[4] = 255
    pixels[4, : height // 4, : width // 3] = 0
    pixels[4::4, 59:133, 91:] = 0  # as tiles that are left out, up to the edge of what a patch's SSIM reads
    rgba[:3] *= rgba[3]
    rgba[:, 50:, 80:], pixels[3, 50:, 80:] = 0, 0
    return rgba.requires_grad_(), pixels


@pytest.mark.parametrize("size", [(3, 4), (64, 96), (150, 215)])
@pytest.mark.parametrize("ssim_weight", [0.0, 0.2, 1.0])
@pytest.mark.parametrize("planes", [5, 9])
def test_the_fused_loss_matches_torch(cpu, size, ssim_weight, planes):
    rgba, pixels = images(*size, planes)
    fused, plain = (each(rgba, pixels, BACKGROUND, ssim_weight) for each in (cpu.image_loss, loss.image_loss))
    assert fused.item() == pytest.approx(plain.item(), rel=1e-4)
    assert relative_error(*(torch.autograd.grad(2 * each, rgba)[0] for each in (fused, plain))) < 1e-3


@pytest.mark.parametrize("size", [(1, 1), (3, 20), (50, 37)])
def test_the_cpu_blurs_as_torch_does(cpu, size):
    planes = torch.rand(4, *size, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(cpu.blurred(planes), ssim.blurred(planes))


def test_the_analytic_ssim_gradient_matches_autograd():
    x, y = torch.rand(2, 3, 30, 40, generator=torch.Generator().manual_seed(0))
    x.requires_grad_()
    quick, plain = ssim.dissimilarity(x, y), (1 - ssim.ssim_map(x, y)).sum()
    assert quick.item() == pytest.approx(plain.item(), rel=1e-5)
    assert relative_error(*(torch.autograd.grad(2 * each, x)[0] for each in (quick, plain))) < 1e-4


@pytest.mark.parametrize(("own", "behind"), [(0.2, 0.6), (0.7, 0.3), (0.4, 0.5)])
def test_half_a_pixel_over_the_plate_is_mixed_as_a_sensor_mixes_it(own, behind):
    light = np.mean([((level + 0.055) / 1.055) ** 2.4 for level in (own, behind)])
    pixels = torch.tensor([255 * (1.055 * light ** (1 / 2.4) - 0.055)] * 3 + [255] * 2 + [255 * behind] * 3 + [0])
    render, photograph = loss.over_plate_background(
        torch.tensor([own / 2] * 3 + [0.5])[:, None, None], pixels[:, None, None]
    )
    assert 255 * (render - photograph).abs().max() < 2.5


def test_a_highlight_may_be_brighter_than_a_clipped_pixel(cpu):
    pixels = torch.full((9, 20, 20), 255, dtype=torch.uint8)
    bright, dim = (torch.tensor([level] * 3 + [1.0])[:, None, None].repeat(1, 20, 20) for level in (1.5, 0.5))
    assert cpu.image_loss(bright, pixels, BACKGROUND, 0.2) == 0 < cpu.image_loss(dim, pixels, BACKGROUND, 0.2)


def test_unknown_pixels_do_not_train(cpu):
    rgba, pixels = images(40, 60)
    cpu.image_loss(rgba, pixels, BACKGROUND, 0.2).backward()
    assert not rgba.grad[:, :10, :20].any()
    assert rgba.grad[:, 10:].all()


def test_ssim_matches_the_textbook_formula():
    x, y = np.random.default_rng(0).random((2, 30, 40, 3))

    def blur(image):
        return cv2.GaussianBlur(image, (11, 11), 1.5, borderType=cv2.BORDER_CONSTANT)

    variances = blur(x * x) - blur(x) ** 2 + blur(y * y) - blur(y) ** 2
    expected = (2 * blur(x) * blur(y) + 1e-4) / (blur(x) ** 2 + blur(y) ** 2 + 1e-4)
    expected *= (2 * (blur(x * y) - blur(x) * blur(y)) + 9e-4) / (variances + 9e-4)
    actual = ssim.ssim_map(*(torch.tensor(each).float().permute(2, 0, 1) for each in (x, y)))
    assert actual.permute(1, 2, 0).numpy() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("kind", ["cpu", "cuda"])
@pytest.mark.parametrize("beta2", [0.9, 0.99])
def test_both_back_ends_follow_torchs_adam(cpu, kind, beta2):
    backend = cpu if kind == "cpu" else CudaBackend(torch.device("cpu"), "torch's fused Adam")
    generator = torch.Generator().manual_seed(0)
    ours = torch.randn(20_000, 3, generator=generator)
    theirs, means, squares = ours.clone().requires_grad_(), torch.zeros_like(ours), torch.zeros_like(ours)
    optimizer = torch.optim.Adam([theirs], 0.01, (ADAM_BETA1, beta2), ADAM_EPSILON)
    for step in range(1, 6):
        theirs.grad = torch.randn(ours.shape, generator=generator) * (torch.arange(3) * 1e-6)
        backend.adam_step([AdamUpdate(ours, theirs.grad, means, squares, 0.01, step, beta2=beta2)])
        optimizer.step()
    torch.testing.assert_close(ours, theirs.detach(), rtol=0, atol=1e-5)


@pytest.mark.parametrize("kind", ["cpu", "cuda"])
def test_row_gains_scale_each_rows_step(cpu, kind):
    backend = cpu if kind == "cpu" else CudaBackend(torch.device("cpu"), "torch's fused Adam")
    values, means, squares = torch.zeros(3, 5000, 3, 3)
    gains = torch.linspace(0, 7, 5000)
    backend.adam_step([AdamUpdate(values, torch.ones_like(values), means, squares, 0.01, 1, gains)])
    torch.testing.assert_close(values, -0.01 * gains[:, None, None].expand_as(values))
