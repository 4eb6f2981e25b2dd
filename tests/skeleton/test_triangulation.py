import numpy as np

from volucap_gs.geometry.transforms import normalized
from volucap_gs.skeleton.triangulation import triangulate

ANGLES = np.linspace(0, 2 * np.pi, 12, endpoint=False)
ORIGINS = np.stack([3 * np.cos(ANGLES), 1 + np.arange(12) % 2, 3 * np.sin(ANGLES)], 1)


def test_a_third_of_the_views_may_agree_on_the_wrong_limb():
    rng = np.random.default_rng(0)
    points = rng.uniform(-0.5, 0.5, (20, 3))
    seen = points[:, None] + rng.normal(0, 0.008, (20, 12, 3))
    seen[:, ::3] += [0.1, 0.3, 0]
    found, confidence = triangulate(ORIGINS, normalized(seen - ORIGINS), np.ones((20, 12)), 0.05)
    assert np.linalg.norm(found - points, axis=1).max() < 0.012 and confidence.min() == 1


def test_a_point_that_few_cameras_see_has_low_confidence_or_none():
    scores = np.array([[1] * 12, [1, 0, 0, 0] * 3, [0.4] * 11 + [1]])
    found, confidence = triangulate(ORIGINS, np.tile(normalized(-ORIGINS), (3, 1, 1)), scores, 0.05)
    assert confidence.tolist() == [1, 0.5, 0] and np.isnan(found).any(1).tolist() == [False, False, True]
