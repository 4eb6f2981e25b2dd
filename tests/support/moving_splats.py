"""A tracked sequence with known motion: a trunk that walks and turns, and an arm that swings away from it."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from volucap_gs.geometry.sh import coefficient_count
from volucap_gs.geometry.transforms import Similarity, normalized
from volucap_gs.scene.splat_frame import SplatFrame, rows_of
from volucap_gs.scene.splats import Splats

SHOULDER = np.array([0.24, 1.5, 0])


def _newborn(rng, count, spacing, sh_degree):
    """Splats at rest, and which of them are on the arm."""
    on_arm = rng.random(count) < 0.2
    angles, heights = rng.uniform(0, 2 * np.pi, count), rng.random(count)
    radii = np.where(on_arm, 0.06, 0.17)
    means = np.stack([radii * np.cos(angles), -heights * np.where(on_arm, 0.7, 1.5), radii * np.sin(angles)], 1)
    means += np.where(on_arm[:, None], SHOULDER, [0, 1.5, 0])
    sh = rng.normal(0, 0.08, (count, coefficient_count(sh_degree), 3))
    sh[:, 0] = np.sin(means[:, [1]] * [9, 13, 21] + angles[:, None]) + rng.normal(0, 0.2, (count, 3))
    log_scales = np.log(spacing * np.array([0.8, 0.5, 0.2])) + rng.normal(0, 0.25, (count, 3))
    arrays = means, log_scales, normalized(rng.normal(size=(count, 4))), rng.normal(0.5, 1, count), sh
    return Splats(*(array.astype(np.float32) for array in arrays)), on_arm


def _posed(rest, on_arm, time):
    swing = Rotation.from_rotvec([0, 0, 0.12 * time]).as_matrix()
    arm = rest.moved(Similarity(1, swing, SHOULDER - swing @ SHOULDER))
    rows = np.arange(len(rest)) + len(rest) * on_arm
    rotation = Rotation.from_rotvec([0, 0.15 * time, 0]).as_matrix()
    return Splats.joined(rest, arm).rows(rows).moved(Similarity(1, rotation, np.array([0.04 * time, 0, 0])))


def moving_frames(
    count=600, length=5, sh_degree=1, turnover=0.02, drift=0.02, group=25, seed=0, pose=lambda time: time
):
    """Each frame, `turnover` of the splats die and as many are born, and every value drifts a little."""
    rng, spacing = np.random.default_rng(seed), (1.9 / count) ** 0.5
    (rest, on_arm), ids = _newborn(rng, count, spacing, sh_degree), np.arange(count)
    for time in range(length):
        yield SplatFrame(time + 1, _posed(rest, on_arm, pose(time)), ids, is_key=time % group == 0)
        alive = rng.random(len(ids)) >= turnover
        born, born_on_arm = _newborn(rng, int((~alive).sum()), spacing, sh_degree)
        rest, on_arm = Splats.joined(rest.rows(alive), born), np.append(on_arm[alive], born_on_arm)
        ids = np.append(ids[alive], (time + 1 << 40) + 7 * np.arange(len(born)))
        spreads = {"means": spacing, "log_scales": 1, "opacity_logits": 2, "sh": 0.5}
        for name, spread in spreads.items():
            values = getattr(rest, name)
            values += drift * spread * rng.standard_normal(values.shape, np.float32)


def unrelated(frames):
    return [replace(frame, ids=None, is_key=True) for frame in frames]


def in_order_of(source, found):
    """The splats of `found`, row for row with those of `source`, by id."""
    assert sorted(found.ids) == sorted(source.ids)
    return found.splats.rows(rows_of(source.ids, found.ids))


def differences(splats, other):
    """Row for row: metres, degrees, log size, opacity and SH."""
    rotations = [Rotation.from_quat(each.quats_wxyz, scalar_first=True) for each in (splats, other)]
    opacities = [0.5 + 0.5 * np.tanh(each.opacity_logits / 2) for each in (splats, other)]
    return {
        "position": np.linalg.norm(splats.means - other.means, axis=1),
        "rotation": np.degrees((rotations[0] * rotations[1].inv()).magnitude()),
        "size": np.abs(splats.log_scales - other.log_scales).max(1),
        "opacity": np.abs(opacities[0] - opacities[1]),
        "sh": np.abs(splats.sh - other.sh).max((1, 2)),
    }


def assert_close(splats, other, summary=np.max, **limits):
    found = {name: float(summary(values)) for name, values in differences(splats, other).items()}
    assert all(found[name] <= limit for name, limit in limits.items()), found
