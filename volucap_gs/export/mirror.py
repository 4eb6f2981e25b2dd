"""For hosts whose axes are left-handed."""

from dataclasses import replace

import numpy as np

from volucap_gs.geometry import sh
from volucap_gs.scene.splats import Splats


def mirrored_in_z(splats: Splats) -> Splats:
    """The same image in a left-handed world."""
    # Each harmonic is even or odd in z, so one direction shows its sign.
    probe = np.array([2.0, 3.0, 6.0]) / 7
    flip = np.array([1, 1, -1], np.float32)
    signs = np.sign(sh.basis(probe) * sh.basis(probe * flip))[: splats.sh.shape[1], None].astype(np.float32)
    quats = splats.quats_wxyz * np.array([1, -1, -1, 1], np.float32)
    return replace(splats, means=splats.means * flip, quats_wxyz=quats, sh=splats.sh * signs)
