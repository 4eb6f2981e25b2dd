import numpy as np
import pytest

from tests.support.figures import figure
from tests.support.stand_in import stand_in_gpu
from volucap_gs.render.renderer import Renderer
from volucap_gs.scene.splats import Splats
from volucap_gs.scene.viewpoint import Viewpoint

CAMERA = Viewpoint(np.array([0, 1, 4.0]), np.array([0, 1, 0.0])).camera((33, 48))


@pytest.mark.parametrize("background", [None, (10, 200, 30)])
@pytest.mark.parametrize("splats", [figure(1), Splats.empty(1)], ids=["figure", "empty"])
def test_the_stand_in_gpu_renders_what_the_cpu_does(cpu, monkeypatch, splats, background):
    expected = Renderer(splats, cpu).image(CAMERA, background)
    with stand_in_gpu(cpu, monkeypatch) as (gpu, _):
        found = Renderer(splats, gpu).image(CAMERA, background)
    assert np.abs(found.astype(int) - expected).max() <= 1
    assert tuple(found[0, 0]) == (background or (0, 0, 0, 0))
