"""Checks a guessed unit against the subject, since a calibration alone does not give its scale."""

import numpy as np

from volucap_gs.dataset.dataset import Dataset
from volucap_gs.scene.points import Points
from volucap_gs.scene.stage import hints_for

_MAX_HEIGHT, _MIN_EXTENT, _TYPICAL_HEIGHT = 3.0, 0.6, 1.75  # of a person, in metres
_UNITS = 0.001, 0.01, 0.0254, 0.1, 0.3048, 1, 10


def scale_warning(dataset: Dataset, hull: Points | None) -> str | None:
    if not hull or hints_for(dataset.take.rig, dataset.take.hints).metres_per_unit:
        return None
    extents = np.ptp(np.quantile(hull.positions, [0.002, 0.998], axis=0), axis=0)
    height, unit = max(float(extents[1]), 1e-9), dataset.stage.from_calibration.scale
    if height <= _MAX_HEIGHT and extents.max() >= _MIN_EXTENT:
        return None
    likely = min(_UNITS, key=lambda each: abs(np.log(each * height / unit / _TYPICAL_HEIGHT)))
    return (
        f"The unit of {unit:g} m is a guess, and makes the subject {height:.3g} m tall. If it is a person, set "
        f"--metres-per-unit: {likely:g} gives {likely * height / unit:.2f} m."
    )
