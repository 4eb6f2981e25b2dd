from dataclasses import replace

import numpy as np
import pytest
import torch
from gsplat.cuda import _torch_impl as gsplat_torch

from tests.support import twin
from tests.support.twin import leaves, random_splats, relative_error, side_camera
from volucap_gs.render.backend import DeviceCamera, SplatTensors
from volucap_gs.render.cpu import projection
from volucap_gs.render.cpu.backend import CpuBackend
from volucap_gs.scene.splats import Splats


def rendered(backend, splats, camera, sh_degree=3):
    return backend.rasterize(splats, DeviceCamera.of(camera, backend.device), sh_degree)


def weights_for(rgba):
    return torch.randn(rgba.shape, generator=torch.Generator().manual_seed(1))


@pytest.mark.parametrize(
    ("count", "camera", "sh_degree"),
    [
        (301, side_camera(), 3),
        (1100, side_camera(33, 37), 2),
        (150, side_camera(40, 30, cx=-8, cy=44), 1),  # a crop whose principal point lies outside it
        (5, side_camera(), 0),
    ],
)
@pytest.mark.parametrize("blur", [0.3, 0.05])
def test_images_and_gradients_match_the_reference(cpu, count, camera, sh_degree, blur):
    splats = random_splats(count, seed=count)
    ours, theirs = leaves(splats), leaves(splats, dtype=torch.float64)
    rendering = cpu.rasterize(ours, replace(DeviceCamera.of(camera, cpu.device), blur_px2=blur), sh_degree)
    expected, centres = twin.rasterize(theirs, camera, sh_degree, blur)
    assert expected[3].max() > 0.5
    assert relative_error(rendering.rgba, expected) < 1e-4
    for image in (rendering.rgba, expected):
        (image * weights_for(image)).sum().backward()
    for name, mine, true in zip(SplatTensors._fields, ours, theirs, strict=True):
        assert relative_error(mine.grad, true.grad) < 2e-3, name
    assert relative_error(rendering.centre_grads(), centres.grad) < 2e-3


@pytest.mark.parametrize("part", range(6), ids=SplatTensors._fields)
def test_gradients_match_finite_differences(cpu, part):
    # Wide, half-opaque and well apart in depth: no cut-off or change of order falls within the step.
    splats, camera = random_splats(4, seed=2), side_camera(16, 12, 8, 6)
    means = np.linspace(-0.5, 0.5, 4)[:, None] * camera.rotation[2] + 0.05 * splats.sh[:, 1]
    splats = Splats(means, splats.log_scales / 3, splats.quats_wxyz, np.zeros(4), splats.sh / 4)
    tensors = leaves(splats)
    rgba = rendered(cpu, tensors, camera).rgba
    (rgba * weights_for(rgba)).sum().backward()
    grad = tensors[part].grad

    def value(step):
        moved = [each.detach() for each in tensors]
        moved[part] = moved[part] + step * grad / grad.norm()
        return (rendered(cpu, SplatTensors(*moved), camera).rgba.double() * weights_for(rgba)).sum()

    assert float(value(2e-3) - value(-2e-3)) / 4e-3 == pytest.approx(float(grad.norm()), rel=0.01)


@pytest.mark.parametrize("camera", [side_camera(), side_camera(40, 30, cx=-8, cy=44)])
def test_projection_and_colour_match_gsplat(cpu, camera):
    splats = SplatTensors.of(random_splats(500), cpu.device)
    on_device = DeviceCamera.of(camera, cpu.device)
    rendering = cpu.rasterize(splats, on_device, 3)
    covariances, _ = gsplat_torch._quat_scale_to_covar_preci(splats.quats_wxyz, splats.log_scales.exp(), True, False)
    matrices = on_device.cam_from_world[None], on_device.intrinsics[None]
    radii, centres, depths, conics, _ = gsplat_torch._fully_fused_projection(
        splats.means, covariances, *matrices, camera.lens.width, camera.lens.height
    )
    rays = splats.means - torch.tensor(camera.centre).float()
    colours = (gsplat_torch._spherical_harmonics(3, rays, torch.cat(splats[4:], 1)) + 0.5).clamp_min(0)
    shown = rendering.radii() > 0
    assert 50 < shown.sum() < 500
    assert (radii[0][shown] > 0).all()
    ellipses = torch.from_numpy(rendering.ellipses)
    for first, expected in [
        (projection.U, centres[0]),
        (projection.CONIC_XX, conics[0]),
        (projection.RED, colours),
        (projection.DEPTH, depths.T),
    ]:
        actual = ellipses[shown, first : first + expected.shape[1]]
        torch.testing.assert_close(actual, expected[shown], rtol=1e-3, atol=1e-4)


def test_the_thread_count_changes_no_bit():
    results = []
    for threads in (1, 3):
        splats = leaves(random_splats(3000))
        rgba = rendered(CpuBackend(threads), splats, side_camera(100, 90)).rgba
        (rgba * weights_for(rgba)).sum().backward()
        results.append([rgba.detach(), *(part.grad for part in splats)])
    assert all(torch.equal(one, three) for one, three in zip(*results, strict=True))


def test_no_splats_give_a_clear_image(cpu):
    rgba = rendered(cpu, leaves(Splats.empty(1)), side_camera(), 1).rgba
    rgba.sum().backward()
    assert rgba.shape == (4, 45, 70)
    assert not rgba.any()


@pytest.mark.parametrize("wild", [np.nan, np.inf, 1e30])
def test_a_wild_position_is_culled(cpu, wild):
    splats = random_splats(40)
    means = splats.means.copy()
    means[3] = wild
    rendering = rendered(cpu, leaves(replace(splats, means=means)), side_camera())
    assert rendering.radii()[3] == 0
    assert rendering.rgba.isfinite().all()
