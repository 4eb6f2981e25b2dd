"""`make gpu-check`: gsplat on a real card agrees with the CPU back end."""

import numpy as np
import pytest
import torch

from tests.support.twin import drawn_in_tiles, leaves, random_splats, relative_error, side_camera, tiled_case
from volucap_gs.core.choices import StrategyName
from volucap_gs.metrics.scoring import score
from volucap_gs.render.backend import AdamUpdate, DeviceCamera, SplatTensors
from volucap_gs.render.devices import open_backend
from volucap_gs.train.from_scratch import TrainOptions, train_frame

pytestmark = pytest.mark.cuda


@pytest.fixture(scope="module")
def gpu():
    return open_backend("cuda", 2)


@pytest.mark.parametrize("camera", [side_camera(210, 150, 100, 80), side_camera(40, 30, cx=-8, cy=44)])
@pytest.mark.parametrize("sh_degree", [0, 3])
@pytest.mark.parametrize("planes", [5, 9])
def test_images_losses_and_gradients_agree(cpu, gpu, camera, sh_degree, planes):
    splats, size = random_splats(2000, sh_degree=sh_degree), (camera.lens.height, camera.lens.width)
    pixels = torch.randint(0, 256, (planes, *size), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))

    def run(backend):
        tensors = leaves(splats, backend.device)
        rendering = backend.rasterize(tensors, DeviceCamera.of(camera, backend.device), sh_degree)
        background = torch.tensor([0.1, 0.6, 0.9], device=backend.device)
        loss = backend.image_loss(rendering.rgba, pixels.to(backend.device), background, 0.2)
        loss.backward()
        grads = {name: part.grad for name, part in tensors._asdict().items() if part.numel()}
        return {"image": rendering.rgba, "loss": loss, "centres": rendering.centre_grads(), **grads}

    expected = run(cpu)
    for name, actual in run(gpu).items():
        assert relative_error(actual, expected[name]) < (1e-3 if name in ("image", "loss") else 2e-2), name


def test_padded_crops_are_the_images_of_their_own_cameras(gpu):
    splats = SplatTensors.of(random_splats(2000), gpu.device)
    cameras = [
        DeviceCamera.of(each, gpu.device) for each in (side_camera(210, 90, 100, 45), side_camera(120, 150, 60, 80))
    ]
    for camera, rendering in zip(cameras, gpu.rasterize_crops(splats, cameras, 1), strict=True):
        assert relative_error(rendering.rgba, gpu.rasterize(splats, camera, 1).rgba) < 1e-2


def test_tiles_that_are_left_out_are_clear_and_give_no_gradient(gpu):
    found, expected = (drawn_in_tiles(gpu, *tiled_case(2000), by_hand) for by_hand in (False, True))
    assert max(map(relative_error, found, expected)) < 1e-3


@pytest.mark.parametrize(("count", "camera"), [(0, side_camera()), (9, side_camera(cx=-900))])
def test_nothing_to_draw_gives_a_clear_image_and_zero_gradients(gpu, count, camera):
    tensors = leaves(random_splats(count), gpu.device)
    rendering = gpu.rasterize(tensors, DeviceCamera.of(camera, gpu.device), 1)
    rendering.rgba.sum().backward()
    assert not any(each.any() for each in (rendering.rgba, rendering.centre_grads(), tensors.means.grad))


def test_adam_agrees(cpu, gpu):
    def run(backend):
        values, means, squares = (torch.zeros(1000, device=backend.device) for _ in range(3))
        for step in range(1, 6):
            grads = torch.randn(1000, generator=torch.Generator().manual_seed(step)) * 1e-6
            backend.adam_step([AdamUpdate(values, grads.to(backend.device), means, squares, 0.01, step)])
        return values

    assert relative_error(run(gpu), run(cpu)) < 1e-4


@pytest.mark.parametrize("strategy", StrategyName)
def test_a_frame_trains_as_well(cpu, gpu, small_frame, strategy):
    frame, options = small_frame, TrainOptions(800, small_frame.splats, strategy=strategy)

    def quality(backend):
        rng = np.random.default_rng(0)
        splats = train_frame(frame, options, backend, rng)
        return score(SplatTensors.of(splats, cpu.device), frame.views, cpu).psnr

    assert quality(gpu) == pytest.approx(quality(cpu), abs=0.5)
