import numpy as np
import pytest
import torch

from volucap_gs.render.backend import SplatTensors
from volucap_gs.scene.points import Points
from volucap_gs.train.model import splats_from_points
from volucap_gs.train.saliency import saliency_weights

SKIN_TONES = (250, 218, 200), (232, 178, 150), (198, 140, 96), (140, 92, 62), (84, 54, 40), (52, 38, 32)
CLOTH = (240, 240, 235), (20, 14, 12), (60, 80, 140), (170, 30, 90), (70, 130, 60), (250, 130, 10)
HEIGHTS = np.linspace(0, 1.8, 9000)


def weights_of(cpu, colours):
    positions = np.c_[np.random.default_rng(0).uniform(0, 0.03, (len(HEIGHTS), 2)), HEIGHTS]
    splats = SplatTensors.of(splats_from_points(Points(positions, np.array(colours, np.uint8)), 0), cpu.device)
    splats.means[0] = torch.nan
    return saliency_weights(splats, 8, 0.75, cpu).numpy()


@pytest.mark.parametrize("skin", SKIN_TONES)
@pytest.mark.parametrize("cloth", CLOTH)
def test_a_face_of_any_tone_and_its_hair_weigh_more_than_cloth(cpu, skin, cloth):
    is_face, is_fleck = (HEIGHTS > 1.55) & (HEIGHTS < 1.72), (HEIGHTS < 1.2) & (np.arange(len(HEIGHTS)) % 7 == 0)
    weights = weights_of(cpu, np.where((is_face | is_fleck)[:, None], skin, cloth))
    np.testing.assert_allclose(weights[HEIGHTS > 1.55], 8 * weights[HEIGHTS < 1.4].max(), rtol=1e-5)
    assert np.log(weights).mean() == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("colour", [SKIN_TONES[1], CLOTH[2]])
def test_a_subject_of_one_colour_is_unaffected(cpu, colour):
    np.testing.assert_allclose(weights_of(cpu, [colour] * len(HEIGHTS)), 1, rtol=1e-5)
