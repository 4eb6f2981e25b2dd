"""The CUDA adapter and all of gsplat's Python, with only the compiled module replaced."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support.gsplat_kernels import gsplat_on_stand_in
from tests.support.stand_in import StandIn
from tests.support.takes import request_for
from tests.support.twin import drawn_in_tiles, leaves, random_splats, relative_error, side_camera, tiled_case
from volucap_gs.core.choices import Mode, StrategyName
from volucap_gs.core.errors import FrameError
from volucap_gs.pipeline import take as take_stage
from volucap_gs.render.backend import DeviceCamera, SplatTensors
from volucap_gs.synthetic.generate import DemoOptions, write_take
from volucap_gs.train.from_scratch import TrainOptions, train_frame


def drawn(backend, splats, cameras, sh_degree):
    """Everything that the trainer and the strategies read."""
    tensors = leaves(splats, backend.device)
    renderings = backend.rasterize_crops(
        tensors, [DeviceCamera.of(each, backend.device) for each in cameras], sh_degree
    )
    sum(each.rgba.square().sum() for each in renderings).backward()
    # gsplat rounds radii up before it culls, so it keeps a few more splats, which touch no pixel.
    reaches = [each.radii().ceil() * each.centre_grads().abs().sum(1) for each in renderings]
    outputs = [*(each.rgba for each in renderings), *(each.centre_grads() for each in renderings), *reaches]
    return [each.detach().cpu() for each in (*outputs, *(part.grad for part in tensors))]


@pytest.mark.parametrize("sh_degree", [0, 1, 3])
def test_images_and_gradients_are_the_cpus(cpu, monkeypatch, sh_degree):
    case = random_splats(200), [side_camera(), side_camera(cx=-8, cy=44)], sh_degree
    with gsplat_on_stand_in(monkeypatch) as (gpu, _):
        through_gsplat = drawn(gpu, *case)
    for actual, expected in zip(through_gsplat, drawn(cpu, *case), strict=True):
        assert relative_error(actual, expected) < 5e-3


def test_tiles_that_are_left_out_are_clear_and_give_no_gradient(cpu, monkeypatch):
    expected = drawn_in_tiles(cpu, *tiled_case(200), by_hand=True)
    with gsplat_on_stand_in(monkeypatch) as (gpu, _):
        through_gsplat = drawn_in_tiles(gpu, *tiled_case(200))
    for found, bound in (drawn_in_tiles(cpu, *tiled_case(200)), 1e-5), (through_gsplat, 5e-3):
        assert max(map(relative_error, found, expected)) < bound


def test_gsplats_python_never_waits_for_the_device(monkeypatch):
    with gsplat_on_stand_in(monkeypatch) as (gpu, _):
        splats, camera = leaves(random_splats(9), gpu.device), DeviceCamera.of(side_camera(), gpu.device)
        with StandIn() as mode:
            gpu.rasterize(splats, camera, 1)
    assert mode.operations and not mode.waits


@pytest.mark.parametrize(
    ("count", "cameras"),
    [
        (0, [side_camera(), side_camera(20, 60)]),
        (9, [side_camera(0, 45)]),
        (9, [side_camera(70, 0), side_camera(0, 0)]),
        (9, [side_camera(cx=-900)]),
    ],
    ids=["no splats", "no columns", "no rows", "none in view"],
)
def test_nothing_to_draw_gives_clear_images_and_zero_gradients(monkeypatch, count, cameras):
    splats = random_splats(count)
    with gsplat_on_stand_in(monkeypatch) as (gpu, _):
        outputs = drawn(gpu, splats, cameras, 1)
        still = gpu.rasterize(SplatTensors.of(splats, gpu.device), DeviceCamera.of(cameras[0], gpu.device), 1)
        assert not still.rgba.requires_grad
    shapes = [(4, each.lens.height, each.lens.width) for each in cameras]
    shapes += [(count, 2)] * len(cameras) + [(count,)] * len(cameras)
    assert [each.shape for each in outputs] == [*shapes, *(part.shape for part in leaves(splats))]
    assert not any(each.any() for each in outputs)


@pytest.mark.parametrize("strategy", StrategyName)
def test_a_frame_that_loses_every_splat_fails_alone(monkeypatch, small_frame, strategy):
    frame, options, rng = small_frame, TrainOptions(2, 100, strategy=strategy), np.random.default_rng(0)
    monkeypatch.setattr(type(frame), "belongs", lambda _, means: np.zeros(len(means), bool))
    with gsplat_on_stand_in(monkeypatch) as (gpu, _), pytest.raises(FrameError):
        train_frame(replace(frame, views=frame.views[:2]), options, gpu, rng)


@pytest.fixture(scope="module")
def tiny_take(tmp_path_factory):
    folder = tmp_path_factory.mktemp("takes") / "tiny"
    write_take(folder, DemoOptions(long_side=64, frames=2, cameras=8))
    return folder


@pytest.mark.parametrize("mode", Mode)
def test_a_take_trains_as_on_the_cpu(tiny_take, tmp_path, monkeypatch, mode):
    flags = {"mode": mode, "steps": 16, "max_splats": 200, "colmap": False}
    # The CPU too takes several crops a step, so that both see the same views.
    set_up = take_stage.set_up

    def with_gpu_schedule(config):
        dataset, backend, plan = set_up(config)
        return dataset, backend, plan.model_copy(update={"gpu_schedule": True})

    monkeypatch.setattr(take_stage, "set_up", with_gpu_schedule)
    on_cpu = take_stage.train_take(request_for(tiny_take, tmp_path / "cpu", **flags), id).report
    with gsplat_on_stand_in(monkeypatch) as (gpu, calls):
        monkeypatch.setattr(take_stage, "open_backend", lambda *arguments: gpu)
        on_gpu = take_stage.train_take(request_for(tiny_take, tmp_path / "gpu", **flags), id).report
    assert not on_gpu.failures
    assert calls["rasterize_to_pixels_3dgs_bwd"]
    assert [bool(frame.parent) for frame in on_gpu.frames] == [False, mode is Mode.TRACKED]
    np.testing.assert_allclose(*([frame.psnr for frame in each.frames] for each in (on_gpu, on_cpu)), atol=0.2)
