import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from tests.support import twin
from volucap_gs.geometry.transforms import Similarity
from volucap_gs.render.backend import SplatTensors


def image(splats, camera):
    return twin.rasterize(SplatTensors.of(splats, torch.device("cpu")), camera, splats.sh_degree)[0]


@pytest.mark.parametrize("sh_degree", range(4))
def test_splats_and_camera_moved_together_give_the_same_image(sh_degree):
    splats, camera = twin.random_splats(60, sh_degree=sh_degree), twin.side_camera()
    move = Similarity(7.0, Rotation.from_rotvec([0.4, -1.9, 0.8]).as_matrix(), np.array([3.0, -2.0, 5.0]))
    assert twin.relative_error(image(splats.moved(move), camera.moved(move)), image(splats, camera)) < 1e-3


def test_padding_sh_changes_no_colour():
    splats, camera = twin.random_splats(60, sh_degree=1), twin.side_camera()
    padded = splats.with_sh_degree(3)
    assert padded.sh.shape == (60, 16, 3)
    assert twin.relative_error(image(padded, camera), image(splats, camera)) < 1e-6
