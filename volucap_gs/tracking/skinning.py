"""Linear blend skinning of splats, in one pass."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from volucap_gs.geometry import quaternions

_product_terms = njit(inline="always")(quaternions.product_terms)


@njit(nogil=True, cache=True, error_model="numpy")
def deform_rows(skin: tuple, nodes: tuple, tear: float, quats: NDArray, sh: NDArray, moved: tuple) -> None:
    """Fills `moved`'s means, quaternions and SH. Each node has a [3, 4] transform, a quaternion and an SH matrix.

    A node that would put a point `tear` from where its nearest does gets little weight.
    """
    (points, skin_nodes, weights), (transforms, node_quats, sh_rotations), (means, new_quats, new_sh) = (
        skin,
        nodes,
        moved,
    )
    proposals, sums = np.empty((skin_nodes.shape[1], 3)), np.empty(7)
    for row in range(len(points)):
        sums[:], total = 0, 0.0
        for rank, node in enumerate(skin_nodes[row]):
            disagreement = 0.0
            for axis in range(3):
                proposals[rank, axis] = transforms[node, axis, 3]
                for other in range(3):
                    proposals[rank, axis] += transforms[node, axis, other] * points[row, other]
                disagreement += (proposals[rank, axis] - proposals[0, axis]) ** 2
            weight = weights[row, rank] * np.exp(-disagreement / tear**2)
            total += weight
            for part in range(7):
                sums[part] += weight * (proposals[rank, part] if part < 3 else node_quats[node, part - 3])
        own = quats[row, 0], quats[row, 1], quats[row, 2], quats[row, 3]
        w, x, y, z = _product_terms((sums[3], sums[4], sums[5], sums[6]), own)
        for part, value in enumerate((w, x, y, z)):
            new_quats[row, part] = value / np.sqrt(w * w + x * x + y * y + z * z)
        for axis in range(3):
            means[row, axis] = sums[axis] / total
            for term in range(sh.shape[1]):
                rotated = np.float32(0)
                for other in range(sh.shape[1]):
                    rotated += sh_rotations[skin_nodes[row, 0], term, other] * sh[row, other, axis]
                new_sh[row, term, axis] = rotated
