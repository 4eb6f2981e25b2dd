import numpy as np
import pytest

from volucap_gs.codec import probe_blend

SHAPE = 70, 45


def scattered(count=60):
    """Some are wider than a vector, taller than a band, or off the image."""
    rng, projected = np.random.default_rng(0), np.zeros((count, probe_blend.COLUMNS), np.float32)
    projected[:, :3] = rng.uniform((-5, -5, 0), (50, 75, 9), (count, 3))
    axes = rng.standard_normal((count, 2, 2)) * rng.choice([0.7, 5], (count, 1, 1))
    projected[:, probe_blend.XX : probe_blend.YY + 1] = (axes @ axes.mT + probe_blend.BLUR * np.eye(2)).reshape(
        count, 4
    )[:, [0, 1, 3]]
    projected[:, probe_blend.OPACITY : probe_blend.RADIUS] = rng.uniform(0.05, 0.8, (count, 4))
    projected[:, probe_blend.RADIUS] = np.sqrt(2 * np.log(255 * projected[:, probe_blend.OPACITY]))
    return projected


def reference_blend(projected):
    """The image, and each splat's blend weight at every pixel."""
    image, weights = np.zeros((*SHAPE, 4)), np.zeros((len(projected), *SHAPE))
    for row in np.argsort(projected[:, probe_blend.DEPTH]):
        x, y, _, xx, xy, yy, opacity, *colour, _ = projected[row].astype(float)
        gaps = np.stack(np.indices(SHAPE)[::-1], -1) - (x, y)
        alpha = opacity * np.exp(-0.5 * (gaps @ np.linalg.inv([[xx, xy], [xy, yy]]) * gaps).sum(-1))
        weights[row] = alpha * (alpha > 1 / 255) * (1 - image[..., 3])
        image += weights[row, ..., None] * (*colour, 1)
    return image, weights


def test_banded_blending_matches_the_reference():
    assert probe_blend.blend_image(scattered(), SHAPE) == pytest.approx(reference_blend(scattered())[0], abs=2e-3)


def test_colour_sensitivity_is_the_sum_of_squared_blend_weights():
    projected = scattered()
    is_inside = (
        projected[:, probe_blend.X] + projected[:, probe_blend.RADIUS] * np.sqrt(projected[:, probe_blend.XX])
        < SHAPE[1]
    )
    expected = np.square(reference_blend(projected)[1]).sum((1, 2))
    assert probe_blend.blend_sensitivity(projected, SHAPE)[is_inside, 0] == pytest.approx(
        expected[is_inside], rel=1e-3, abs=1e-4
    )
