"""What training is expected to need of a GPU's memory."""

from collections.abc import Sequence

from volucap_gs.geometry.sh import coefficient_count
from volucap_gs.render.loss import MATTE_PLANES
from volucap_gs.scene.view import View

_RUNTIME_BYTES = 1.2e9  # CUDA's context, and what the allocator holds in reserve
# Values, gradients, two moments, the frame before, and gsplat's copy with its gradient; one more while rows are edited.
_COPIES_OF_A_SPLAT = 8
_PROJECTED_BYTES = 400  # a splat: its ellipse and their gradients, and sort keys for about six tiles
STEP_BYTES = 500  # a pixel of the largest crop: the render, the loss and their gradients
_PLATE_PLANES = 4


def expected_bytes(splats: int, sh_degree: int, views: Sequence[View]) -> float:
    floats = 11 + 3 * coefficient_count(sh_degree)
    images = sum(view.matte.size * (MATTE_PLANES + _PLATE_PLANES * bool(view.plate)) for view in views)
    images += images // 3  # their smaller levels
    a_step = STEP_BYTES * max(view.matte.size for view in views)
    return _RUNTIME_BYTES + splats * (4 * floats * _COPIES_OF_A_SPLAT + _PROJECTED_BYTES) + images + a_step
