import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from tests.support.twin import random_splats
from volucap_gs.geometry.transforms import Similarity
from volucap_gs.render.backend import SplatTensors
from volucap_gs.tracking.deformation_graph import DeformationGraph, displacement_term, farthest_points


@pytest.mark.parametrize(("copies", "count", "dimensions"), [(1, 1, 3), (1, 300, 3), (1, 40, 20), (3, 700, 3)])
def test_farthest_points_are_those_taken_one_at_a_time(copies, count, dimensions):
    distinct = 50 + np.random.default_rng(0).normal(size=(600, dimensions))
    points, rows = np.tile(distinct, (copies, 1)), [0]
    distances = cdist(distinct, distinct)
    while len(rows) < min(count, len(distinct)):
        rows.append(distances[rows].min(0).argmax())
    assert sorted(farthest_points(torch.from_numpy(points), count).numpy() % len(distinct)) == sorted(rows)


def fitted(cpu, points, targets, weights=None, stiffness=1.0):
    weights = np.ones(len(points)) if weights is None else weights
    points, targets, weights = (torch.tensor(each, dtype=torch.float32) for each in (points, targets, weights))
    still, chosen = torch.zeros_like(points), farthest_points(points, 80)
    nodes = DeformationGraph(points[chosen], still[chosen], cpu)
    skin = nodes.skin(points, still)
    equations = nodes.equations_for(skin)
    for _ in range(12):
        nodes.gauss_newton_step(equations, skin, displacement_term(targets - nodes.positions(skin), weights), stiffness)
    return nodes, skin


def rod(count=1500):
    return np.random.default_rng(0).uniform((0, 0, 0), (0.6, 0.06, 0.06), (count, 3))


def test_a_turn_carries_shapes_and_view_dependent_colour_with_it(cpu):
    splats = random_splats(600)
    turn = Similarity(1.0, Rotation.from_rotvec([0.2, 0.6, -0.1]).as_matrix(), np.array([0.1, 0.0, 0.05]))
    expected = splats.moved(turn)
    nodes, skin = fitted(cpu, splats.means, expected.means)
    deformed = nodes.deform(SplatTensors.of(splats, cpu.device), skin).to_splats()
    assert deformed.means == pytest.approx(expected.means, abs=2e-3)
    assert deformed.sh == pytest.approx(expected.sh, abs=0.01)
    orientations = (Rotation.from_quat(each.quats_wxyz, scalar_first=True) for each in (deformed, expected))
    assert (next(orientations) * next(orientations).inv()).magnitude().max() < 0.01


def test_a_part_that_no_camera_sees_follows_its_neighbours(cpu):
    points = rod()
    targets = Rotation.from_rotvec([0, 0, 0.3]).apply(points)
    nodes, skin = fitted(cpu, points, targets, weights=(points[:, 0] < 0.45).astype(float))
    assert nodes.positions(skin).numpy() == pytest.approx(targets, abs=5e-3)


def test_limbs_that_touched_can_part(cpu):
    points = rod()
    targets = points + np.outer(points[:, 0] > 0.3, [0.08, 0, 0])
    nodes, skin = fitted(cpu, points, targets, stiffness=0.3)
    assert np.mean(np.linalg.norm(nodes.positions(skin).numpy() - targets, axis=1) < 0.005) > 0.9
