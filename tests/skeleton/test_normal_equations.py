import numpy as np
from numpy.testing import assert_allclose

from volucap_gs.skeleton.normal_equations import TakeSystem


def test_it_solves_as_one_dense_system_would():
    rng, (frames, size, shapes) = np.random.default_rng(0), (5, 4, 3)
    system, shape, rows = TakeSystem(frames, size, shapes), rng.normal(size=shapes), []

    def dense(first, jacobians, of_shape, values, weights):
        padded = np.pad(np.hstack(jacobians), ((0, 0), (first * size, (frames - first - len(jacobians)) * size)))
        rows.append(np.sqrt(weights)[:, None] * np.column_stack([padded, of_shape, -values]))

    for first in range(frames):
        of_pose, of_shape, values, weights = (
            rng.normal(size=(3, 9, size)),
            rng.normal(size=(9, shapes)),
            *rng.random((2, 9)),
        )
        system.add(first, [of_pose[0]], values, weights)
        system.add_shape(first, of_pose[0], of_shape, values, weights)
        dense(first, of_pose[:1], of_shape, values, weights)
        if first + 3 <= frames:
            system.add(first, list(of_pose), values, weights)
            dense(first, of_pose, 0 * of_shape, values, weights)
            system.add_diagonal(first, [1, -2, 1], values[:size], weights[:size])
            dense(first, [k * np.eye(size) for k in (1, -2, 1)], 0 * of_shape[:size], values[:size], weights[:size])
    dense(0, [np.zeros((shapes, size))], np.eye(shapes), shape, np.full(shapes, 2))
    steps, shape_step = system.solve(shape, 2)
    assert_allclose(np.append(steps, shape_step), np.linalg.lstsq(np.vstack(rows)[:, :-1], np.vstack(rows)[:, -1])[0])
