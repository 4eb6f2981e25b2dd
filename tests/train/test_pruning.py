from dataclasses import replace

import numpy as np
import pytest
import torch

from volucap_gs.metrics.scoring import mean_psnr, rendered
from volucap_gs.render.backend import SplatTensors
from volucap_gs.render.target import Target
from volucap_gs.train.from_scratch import TrainOptions, train_frame
from volucap_gs.train.model import splats_from_points
from volucap_gs.train.pruning import PruningOptions, sensitivities


def test_sensitivity_follows_the_change_that_removing_a_splat_makes(cpu, small_frame):
    splats = SplatTensors.of(splats_from_points(small_frame.points, 0), cpu.device)
    target = Target.of(small_frame.views[0], cpu.device)
    found, whole = sensitivities(splats, [target] * 100, cpu, cpu.generator(0)), rendered(splats, target, cpu)
    rows, changes = found.argsort(descending=True)[: len(found) // 3 : 40], []
    for row in rows:
        change = rendered(splats.rows(torch.nonzero(torch.arange(len(found)) != row)[:, 0]), target, cpu) - whole
        changes.append((change[:3] - change[3] / 2).square().sum() + change[3].square().sum())
    assert max(changes) > 20 * min(changes)
    assert np.log(found[rows].numpy() / np.array(changes)).std() < 0.3


@pytest.fixture(scope="module")
def trained(cpu, small_frame):
    def train(frame=small_frame, **changes):
        options = TrainOptions(600, small_frame.splats, **changes)
        splats = train_frame(replace(frame, views=frame.views[2:]), options, cpu, np.random.default_rng(0))
        return len(splats), mean_psnr(SplatTensors.of(splats, cpu.device), small_frame.views[:2], cpu)

    return train


def test_pruning_keeps_the_picture_and_noise_gets_fewer_splats(trained, small_frame):
    def noisy(view, rng=np.random.default_rng(0)):  # noqa: B008
        return replace(view, colour=rng.normal(view.colour, 25).clip(0, 255).astype(np.uint8))

    (count, psnr), (full_count, full_psnr) = trained(), trained(pruning=PruningOptions(0))
    assert count < 0.7 * full_count
    assert psnr > full_psnr - 0.5
    assert trained(replace(small_frame, views=list(map(noisy, small_frame.views))))[0] < 0.85 * count
