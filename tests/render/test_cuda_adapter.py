"""The CUDA path as far as it can be run without a GPU."""

import numpy as np
import pytest
import torch

from tests.support.stand_in import DEVICE, stand_in_gpu
from tests.support.twin import leaves, random_splats, relative_error, side_camera
from volucap_gs.config.settings import resolve_settings
from volucap_gs.core.choices import StrategyName
from volucap_gs.metrics.scoring import score
from volucap_gs.render import devices
from volucap_gs.render.backend import DeviceCamera, SplatTensors
from volucap_gs.render.loss import image_loss
from volucap_gs.render.target import Target
from volucap_gs.scene.view import PlateBackground, View
from volucap_gs.train.callbacks import Progress
from volucap_gs.train.device_memory import STEP_BYTES, expected_bytes
from volucap_gs.train.from_scratch import TrainOptions, train_frame
from volucap_gs.train.model import splats_from_points


@pytest.mark.parametrize(
    "mistake",
    [
        lambda remote: remote + torch.ones(3),
        lambda remote: remote.numpy(),
        lambda remote: torch.cat([remote, torch.zeros(1)]),
        lambda remote: remote[1:] * torch.randn(2),
        lambda remote: torch.rand(3, device=remote.device, generator=torch.Generator()),
    ],
)
def test_the_stand_in_catches_mix_ups(cpu, monkeypatch, mistake):
    with stand_in_gpu(cpu, monkeypatch), pytest.raises((RuntimeError, TypeError), match="device"):
        mistake(torch.ones(3, device=DEVICE))


def test_the_adapter_passes_images_and_gradients_through_gsplats_signature(cpu, monkeypatch):
    splats, camera = random_splats(200), side_camera()

    def run(backend):
        tensors = leaves(splats, backend.device)
        rendering = backend.rasterize(tensors, DeviceCamera.of(camera, backend.device), 2)
        rendering.rgba.square().sum().backward()
        outputs = rendering.rgba, rendering.centre_grads(), rendering.radii().ceil(), *(part.grad for part in tensors)
        return [each.detach().cpu() for each in outputs]

    with stand_in_gpu(cpu, monkeypatch) as (gpu, _):
        devices.render_one_splat(gpu)
        through_adapter = run(gpu)
    for actual, expected in zip(through_adapter, run(cpu), strict=True):
        assert relative_error(actual, expected) < 5e-3


@pytest.mark.parametrize("strategy", StrategyName)
def test_a_frame_trains_on_the_stand_in_as_on_the_cpu(cpu, monkeypatch, small_frame, strategy):
    frame, options = small_frame, TrainOptions(64, small_frame.splats, exact_count=True, strategy=strategy, sh_degree=1)

    def quality(backend, on_progress):
        rng = np.random.default_rng(0)
        splats = train_frame(frame, options, backend, rng, [Progress(on_progress)])
        return score(SplatTensors.of(splats, backend.device), frame.views, backend).psnr

    waits = []
    with stand_in_gpu(cpu, monkeypatch) as (gpu, mode):
        on_gpu = quality(gpu, lambda fraction: waits.append(mode.waits))
    assert on_gpu == pytest.approx(quality(cpu, lambda fraction: None), abs=0.3)
    assert np.count_nonzero(np.diff(waits)) <= 8, "only the steps that rearrange or check may wait for the device"


def test_padded_crops_train_as_they_would_apart(cpu, monkeypatch, small_frame):
    views = [small_frame.views[0], small_frame.views[5].without_plate, small_frame.views[9], small_frame.views[12]]
    splats = splats_from_points(small_frame.points, 1)
    assert len({view.matte.shape for view in views}) > 2

    def run(backend):
        tensors, targets = leaves(splats, backend.device), [Target.of(view, backend.device) for view in views]
        renderings = backend.rasterize_crops(tensors, [each.camera for each in targets], 1)
        images = [each.rgba for each in renderings], [each.pixels for each in targets]
        loss = backend.crops_loss(*images, torch.full((3,), 0.3, device=backend.device), 0.2)
        loss.backward()
        return [each.detach().cpu() for each in (loss, tensors.means.grad, renderings[2].centre_grads())]

    with stand_in_gpu(cpu, monkeypatch) as (gpu, _):
        together = run(gpu)
    for actual, expected in zip(together, run(cpu), strict=True):
        assert relative_error(actual, expected) < 0.02


@pytest.mark.parametrize(("on_gpu", "most"), [(False, 100), (True, 110)])
def test_a_step_never_waits_and_starts_few_kernels(cpu, monkeypatch, small_frame, on_gpu, most):
    frame, counts = small_frame, []
    options = TrainOptions(40, frame.splats, on_gpu=on_gpu)
    assert options.schedule(frame.views[0].subject_pixels, True).batch_at(1) == (4 if on_gpu else 1)
    with stand_in_gpu(cpu, monkeypatch) as (gpu, mode):
        arguments = (
            options,
            gpu,
            np.random.default_rng(0),
            [Progress(lambda _: counts.append((mode.waits, mode.operations)))],
        )
        train_frame(frame, *arguments)
    waits, operations = np.diff(counts, axis=0).T
    is_plain = np.arange(2, 41) % 5 > 0  # every fifth step rearranges the splats
    assert not waits[is_plain].any()
    assert np.median(operations[is_plain]) <= most


def test_the_loss_needs_no_more_memory_than_the_plan_allows_for():
    rgba, pixels = torch.rand(4, 200, 300, requires_grad=True), torch.full((9, 200, 300), 99, dtype=torch.uint8)
    with torch.profiler.profile(profile_memory=True) as profile:
        image_loss(rgba, pixels, torch.zeros(3), 0.2).backward()
    events = sorted(profile.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    peak = np.cumsum([event.nbytes() for event in events if event.name() == "[memory]"]).max()
    assert 100 < peak / (200 * 300) < STEP_BYTES - 150, "the rest is for gsplat's images"


def test_production_fits_a_24_gb_card_at_6k():
    # A performer who fills the frame's height with arms out: half of every image.
    half = np.broadcast_to(np.uint8(0), (6016, 4508 // 2))
    view = View(side_camera(), half, half, half, (0, 0, 1, 1), True, PlateBackground(half, half, half, half))
    settings, _ = resolve_settings("production", {"res": "6k"})
    assert settings.max_splats == 3_000_000
    assert 10e9 < expected_bytes(settings.max_splats, settings.sh_degree, [view] * 42) < 22e9
