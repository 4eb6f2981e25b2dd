from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.support.stand_in import stand_in_gpu
from tests.support.twin import side_camera
from volucap_gs.metrics.scoring import mean_psnr
from volucap_gs.render.backend import TILE, DeviceCamera, SplatTensors
from volucap_gs.render.filters import enlarged
from volucap_gs.render.target import Target
from volucap_gs.train import from_scratch
from volucap_gs.train.callbacks import Progress
from volucap_gs.train.from_scratch import TrainOptions, train_frame
from volucap_gs.train.tile_sampler import TileOptions, TileSampler

VISITS = 40
OPTIONS = TileOptions(1, start=0.2, min_fraction=0.4, visits=VISITS)


def view_with_errors(cpu, errors, planes=5):
    """Grey, with a render that is off by this much in each tile. NaN is an empty tile. The last ones are cut short."""
    errors = enlarged(torch.tensor(errors), TILE)[:-5, :-3]
    rgba = torch.stack([0.4 + errors] * 3 + [1 + 0 * errors]).nan_to_num()
    pixels = torch.full((planes, *errors.shape), 102, dtype=torch.uint8)
    pixels[3], pixels[4] = 255 * rgba[3], 255
    return Target(DeviceCamera.of(side_camera(*errors.shape[::-1]), cpu.device), pixels), rgba


def frequencies(sampler, target):
    return sum(sampler.sample(target, 1, 0.5)[0].camera.tiles.float() for _ in range(VISITS)) / VISITS


def test_tiles_are_drawn_by_their_error(cpu):
    target, rgba = view_with_errors(cpu, [[0.4, 0.1, 0.0, 0.0, 0.0, np.nan], [0.1] * 5 + [np.nan]])
    sampler = TileSampler(OPTIONS, 1e6, cpu.generator(0))
    assert sampler.sample(target, 1, 0.5) == (target, 1)
    sampler.observe(target, rgba, 1, 0.5)
    np.testing.assert_allclose(frequencies(sampler, target), [[1, 0.4, 0.2, 0.2, 0.2, 0], [0.4] * 5 + [0]], atol=0.04)
    assert sampler.sample(target, 1, 0.5) == (target, 1), "it is measured again"


def test_a_view_with_more_error_gets_more_tiles(cpu):
    views = [view_with_errors(cpu, [[error] * 3] * 2) for error in (0.05, 0.05, 0.15)]
    sampler = TileSampler(OPTIONS, 1e6, cpu.generator(0))
    for target, rgba in views:
        sampler.observe(target, rgba, 1, 0.5)
    assert frequencies(sampler, views[2][0]).min() > 2 * frequencies(sampler, views[1][0]).max()


@pytest.mark.parametrize("planes", [5, 9])
@pytest.mark.parametrize("ssim_weight", [0, 0.4])
def test_a_tile_that_is_left_out_has_no_loss(cpu, planes, ssim_weight):
    target, rgba = view_with_errors(cpu, [[0.0] * 7] * 5, planes)
    sampler, before = TileSampler(OPTIONS, 1e6, cpu.generator(0)), target.pixels.clone()
    sampler.observe(target, rgba, 1, 0.5)
    part, _ = sampler.sample(target, 1, 0.5)
    drawn = rgba * enlarged(part.camera.tiles, TILE)[:-5, :-3]
    losses = [cpu.image_loss(drawn, each.pixels, torch.zeros(3), ssim_weight) for each in (part, target)]
    assert losses[0] < 0.002 * losses[1]
    assert target.pixels.equal(before)


@pytest.mark.parametrize(("subject_pixels", "shrink", "progress"), [(2, 1, 0.5), (1e6, 1000, 0.5), (1e6, 1, 0.1)])
def test_small_subjects_and_early_steps_are_drawn_whole(cpu, subject_pixels, shrink, progress):
    target, rgba = view_with_errors(cpu, [[0.1, 0.0]])
    sampler = TileSampler(OPTIONS, subject_pixels, cpu.generator(0))
    sampler.observe(target, rgba, shrink, progress)
    assert sampler.sample(target, shrink, progress) == (target, 1)


@pytest.fixture
def few_tiles(monkeypatch):
    return lambda: monkeypatch.setattr(from_scratch, "_TILES", TileOptions(1, min_fraction=0.5))


def test_half_of_the_tiles_train_nearly_as_well(cpu, small_frame, few_tiles):
    def psnr():
        frame, options = replace(small_frame, views=small_frame.views[2:]), TrainOptions(400, small_frame.splats)
        splats = train_frame(frame, options, cpu, np.random.default_rng(0))
        return mean_psnr(SplatTensors.of(splats, cpu.device), small_frame.views[:2], cpu)

    whole = psnr()
    few_tiles()
    assert whole != psnr() > whole - 0.7


def test_choosing_tiles_never_waits_for_the_device(cpu, monkeypatch, small_frame, few_tiles):
    few_tiles()
    frame, waits = replace(small_frame, views=small_frame.views[:5]), []
    with stand_in_gpu(cpu, monkeypatch) as (gpu, mode):
        options, callbacks = TrainOptions(40, frame.splats, on_gpu=True), [Progress(lambda _: waits.append(mode.waits))]
        train_frame(frame, options, gpu, np.random.default_rng(0), callbacks)
    is_plain = np.arange(3, 41) % 5 > 0  # the second step uploads SSIM's window, and every fifth rearranges the splats
    assert not np.diff(waits[1:])[is_plain].any()
