from dataclasses import fields, replace

import numpy as np
import pytest

from volucap_gs.config.budget import splat_count
from volucap_gs.core.choices import StrategyName
from volucap_gs.core.errors import FrameError
from volucap_gs.metrics.scoring import score
from volucap_gs.render.backend import SplatTensors
from volucap_gs.scene.view import subject_size
from volucap_gs.train.from_scratch import TrainOptions, train_frame
from volucap_gs.train.model import LearningRates


def trained(cpu, frame, options, views=None):
    rng = np.random.default_rng(0)
    return train_frame(replace(frame, views=views or frame.views), options, cpu, rng)


@pytest.mark.parametrize("strategy", StrategyName)
def test_a_frame_looks_right_from_cameras_it_never_saw(cpu, small_frame, strategy):
    splats = trained(cpu, small_frame, TrainOptions(500, 3000, strategy=strategy), small_frame.views[2:])
    assert len(splats) <= 3000
    assert score(SplatTensors.of(splats, cpu.device), small_frame.views[:2], cpu).psnr > 25


@pytest.mark.parametrize("strategy", StrategyName)
@pytest.mark.parametrize(("steps", "count"), [(1, 20_001), (40, 9001), (40, 100)])
def test_a_filled_budget_is_exact(cpu, small_frame, strategy, steps, count):
    assert len(trained(cpu, small_frame, TrainOptions(steps, count, exact_count=True, strategy=strategy))) == count


def test_no_huge_splat_fills_the_body(cpu, small_frame):
    splats = trained(cpu, small_frame, TrainOptions(300, 10_000))
    size = subject_size(small_frame.views, small_frame.points.positions)
    assert np.exp(splats.log_scales).max() / size < 0.051


def test_rates_fall_to_nearly_nothing_at_the_end():
    first, middle, last = (LearningRates().at(progress, 1, 1)["sh_dc"] for progress in (0, 0.7, 1))
    assert last < 0.01 * first < 0.05 * middle


def test_the_count_follows_the_subjects_pixels_up_to_the_ceiling():
    assert splat_count(8000, 1, 10**6, False) == 16_000
    assert splat_count(216_000, 0.5, 10**6, False) == 72_000
    assert splat_count(160_000, 1, 50_000, False) == 50_000
    assert splat_count(10, 1, 50_000, True) == 50_000


def test_a_flat_loss_fails_the_frame(cpu, small_frame):
    frozen = LearningRates(**{field.name: 1e-12 for field in fields(LearningRates)})
    with pytest.raises(FrameError, match="did not improve"):
        trained(cpu, small_frame, TrainOptions(200, 500, rates=frozen))


def test_a_nan_loss_fails_the_frame(cpu, small_frame):
    with pytest.raises(FrameError, match="diverged"):
        trained(cpu, small_frame, TrainOptions(20, 500, rates=replace(LearningRates(), opacity_logits=float("nan"))))


@pytest.mark.parametrize(("weight", "weights"), [(0.2, [0, 0.4]), (0.8, [0.8, 0.8]), (0, [0, 0])])
def test_ssim_keeps_its_weight_on_average(weight, weights):
    schedule = TrainOptions(100, 1000, ssim_weight=weight).schedule(3e4, True)
    assert [schedule.ssim_weight_at(step) for step in (4, 5)] == weights


def test_the_published_schedule_has_ssim_in_every_step():
    schedule = TrainOptions(100, 1000, as_published=True).schedule(3e4, True)
    assert {schedule.ssim_weight_at(step) for step in range(100)} == {0.2}
