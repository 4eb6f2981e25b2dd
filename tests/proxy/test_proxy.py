from collections import Counter

import numpy as np
import pytest
from pxr import Usd, UsdGeom

from tests.support.gltf import shown_meshes, validate_glb
from tests.support.sequences import InMemory, sphere
from volucap_gs import export_sequence
from volucap_gs.proxy.carving import ProxyBuilder
from volucap_gs.scene.splat_frame import SplatFrame
from volucap_gs.scene.splats import Splats

GREY = [0.5] * 3


def rising(numbers):
    return [SplatFrame(number, sphere([0, number, 0], 0.3, GREY, 3000)) for number in numbers]


@pytest.mark.parametrize(("limit", "error"), [(500, 0.05), (10_000, 0.02)])
def test_it_is_closed_faces_outwards_and_fits_the_surface(limit, error):
    centres = np.array([[0, 0.4, 0], [20, 1.2, 0.1]])
    vertices, triangles = ProxyBuilder(limit).mesh(Splats.joined(*(sphere(at, 0.3, GREY, 8000) for at in centres)))
    edges = Counter(map(tuple, triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2).tolist()))
    assert limit / 2 < len(triangles) <= limit
    assert all(count == edges[end, start] == 1 for (start, end), count in edges.items())
    assert np.linalg.det(vertices[triangles]).sum() / 6 == pytest.approx(2 * 4 / 3 * np.pi * 0.31**3, rel=0.15)
    assert np.abs(np.linalg.norm(vertices[:, None] - centres, axis=2).min(1) - 0.31).max() < error


def test_the_gltf_is_valid_and_shows_one_frame_at_a_time(tmp_path):
    frames = [*rising([1, 2, 4]), SplatFrame(5, Splats.empty(0)), *rising([6])]
    path = export_sequence(InMemory(frames), tmp_path / "a.glb", proxy_triangles=300).out
    validate_glb(path)
    shown = [[round(vertices[:, 1].mean()) for vertices, _ in shown_meshes(path, (n + 0.5) / 25)] for n in range(7)]
    assert shown == [[1], [2], [2], [4], [], [6], [6]]


def test_usd_holds_it_beside_the_splats_in_the_same_axes(tmp_path):
    still = [SplatFrame(number, rising([2])[0].splats) for number in (1, 2)]
    path = export_sequence(
        InMemory(still), tmp_path / "a.usd", proxy=True, proxy_triangles=300, axes="z-up", scale=100
    ).out
    stage = Usd.Stage.Open(str(path))
    children = {child.GetTypeName(): child for child in stage.GetDefaultPrim().GetChildren()}
    assert children.keys() == {"Mesh", "ParticleField3DGaussianSplat"}
    first, second = (np.array(UsdGeom.Mesh(children["Mesh"]).GetPointsAttr().Get(time)) for time in (1, 2))
    assert first.mean(0) == pytest.approx([0, 0, 200], abs=3) and len(first) != len(second)
    assert (tmp_path / "a.glb").is_file()
