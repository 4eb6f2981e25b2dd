from types import SimpleNamespace

import numpy as np
import pytest
import torch

from volucap_gs.io.splats.packed import write_spz
from volucap_gs.io.splats.unpacking import read_spz
from volucap_gs.scene.splats import Splats
from volucap_gs.train.adc import Adc, AdcOptions
from volucap_gs.train.mcmc import Mcmc, McmcOptions, relocation
from volucap_gs.train.model import LearningRates, StaticModel
from volucap_gs.train.strategy import DensifySchedule


def model_of(cpu, opacities, scales):
    count, opacities = len(opacities), np.array(opacities)
    means, quats = np.arange(count)[:, None] * np.ones(3), np.tile([1.0, 0, 0, 0], (count, 1))
    log_scales = np.log(np.broadcast_to(np.reshape(scales, (count, -1)), (count, 3)))
    splats = Splats(means, log_scales, quats, np.log(opacities / (1 - opacities)), np.zeros((count, 1, 3)))
    return StaticModel(splats, cpu, LearningRates(), subject_size=1.0)


def pulled(*gradients):
    grads = torch.tensor([[gradient, 0.0] for gradient in gradients])
    return SimpleNamespace(centre_grads=lambda: grads, radii=lambda: torch.ones(len(grads)))


def homes(model):
    return model.splats().means[:, 0].round().int().tolist()


@pytest.mark.parametrize("copies", [1, 2, 5, 32])
@pytest.mark.parametrize("opacity", [0.05, 0.6, 0.99])
def test_stacked_copies_cover_what_the_original_did(opacity, copies):
    shared, factor = (float(each) for each in relocation(torch.tensor([opacity]), torch.tensor([copies])))
    x = np.linspace(-8, 8, 4001)
    stacked = 1 - (1 - shared * np.exp(-0.5 * (x / factor) ** 2)) ** copies
    assert stacked.max() == pytest.approx(opacity, rel=1e-4)
    assert stacked.sum() == pytest.approx(opacity * np.exp(-0.5 * x**2).sum(), rel=1e-3)


def test_mcmc_moves_the_dead_onto_the_living_and_grows(cpu):
    model = model_of(cpu, [0.9, 0.001, 0.8, 0.002], [0.01] * 4)
    Mcmc(model, DensifySchedule(4, 10, 1000), cpu.generator(0), McmcOptions()).after_step(699, [], 1)
    assert len(model) == 10
    assert set(homes(model)) == {0, 2}
    first = model.splats().opacity_logits[torch.tensor(homes(model)) == 0].sigmoid()
    assert 1 - (1 - first).prod().item() == pytest.approx(0.9, abs=1e-4)


def test_mcmc_survives_when_every_splat_is_dead(cpu):
    model = model_of(cpu, [0.001] * 3, [0.01] * 3)
    Mcmc(model, DensifySchedule(3, 6, 1000), cpu.generator(0), McmcOptions()).after_step(699, [], 1)
    assert len(model) == 6
    assert all(part.isfinite().all() for part in model.splats())


def test_mcmc_noise_shakes_the_faint_along_their_long_axis(cpu):
    model = model_of(cpu, [0.9] * 50 + [0.004] * 50, [[0.05, 0.005, 0.005]] * 100)
    before = model.splats().means.detach().clone()
    Mcmc(model, DensifySchedule(100, 100, 1000), cpu.generator(0), McmcOptions()).after_step(0, [], 1)
    moves = (model.splats().means.detach() - before).abs()
    assert moves[:50].max() < 1e-6
    assert moves[50:, 0].mean() > max(0.01, 30 * moves[50:, 1:].mean())


def test_mcmc_regularisers_push_opacity_and_size_down(cpu):
    model = model_of(cpu, [0.5, 0.9], [0.01, 0.1])
    Mcmc(model, DensifySchedule(2, 2, 1000), cpu.generator(0), McmcOptions()).penalty().backward()
    assert (model.splats().opacity_logits.grad > 0).all()
    assert (model.splats().log_scales.grad > 0).all()


def test_adc_clones_the_small_splits_the_large_and_prunes(cpu):
    model = model_of(cpu, [0.5, 0.5, 0.5, 0.001, 0.5], [0.001, 0.05, 0.001, 0.001, 2.0])
    Adc(model, DensifySchedule(5, 100, 1000), cpu.generator(0), AdcOptions()).after_step(
        699, [pulled(9, 9, 0, 9, 9)], 1
    )
    assert sorted(homes(model)) == [0, 0, 1, 1, 2]
    splats, home = model.splats().to_splats(), np.array(homes(model))
    assert not splats.means[home == 0].any()
    assert np.exp(splats.log_scales[home == 1]) == pytest.approx(0.05 / 1.6)
    assert np.ptp(splats.means[home == 1], axis=0).all()


def test_adc_gives_scarce_room_to_the_largest_gradients(cpu):
    model = model_of(cpu, [0.5] * 3, [0.001] * 3)
    Adc(model, DensifySchedule(3, 4, 1000), cpu.generator(0), AdcOptions()).after_step(699, [pulled(5, 9, 7)], 1)
    assert homes(model) == [0, 1, 2, 1]


def test_adc_resets_opacity(cpu):
    model = model_of(cpu, [0.9, 0.007], [0.001] * 2)
    Adc(model, DensifySchedule(2, 2, 1000), cpu.generator(0), AdcOptions(reset_at=(0.25,))).after_step(
        200, [pulled(0, 0)], 1
    )
    assert model.splats().opacity_logits.sigmoid().tolist() == pytest.approx([0.01, 0.007])


def test_momentum_follows_its_splat_and_copies_have_none(cpu):
    model = model_of(cpu, [0.5] * 3, [0.01] * 3)
    (model.splats().opacity_logits * torch.tensor([1.0, 0.0, -1.0])).sum().backward()
    model.step(0)
    model.keep(torch.tensor([False, True, True]))
    model.add_copies(torch.tensor([1]))
    before = model.splats().opacity_logits.detach().clone()
    (model.splats().opacity_logits * 0).sum().backward()
    model.step(0)
    assert (model.splats().opacity_logits - before).sign().tolist() == [0, 1, 0]


def test_trained_colours_stay_within_what_spz_stores(cpu, tmp_path):
    model = model_of(cpu, [0.5], [0.01])
    for _ in range(600):
        (model.splats().sh_dc * torch.tensor([-1.0, 1.0, 0.0])).sum().backward()
        model.step(0)
    splats = model.splats().to_splats()
    write_spz(tmp_path / "one.spz", splats)
    assert splats.sh[0, 0] == pytest.approx([3.3, -3.3, 0])
    assert read_spz(tmp_path / "one.spz").sh == pytest.approx(splats.sh, abs=0.02)
