"""From volumetric-capture footage to moving Gaussian splats."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from volucap_gs.core.errors import UserError

if TYPE_CHECKING:
    from volucap_gs.scene.sequence import SplatSequence

__all__ = ["UserError", "open_sequence"]


def open_sequence(
    path: str | os.PathLike[str], *, ply_axes: str | None = None, fps: float | None = None
) -> "SplatSequence":
    """Opens a run's folder, a `.vgs`, a `.4dgs`, a PLY or a folder of PLYs. Frames come Y up and in metres.

    `ply_axes` ("y-down" by default, "y-up" or "z-up") and `fps` (25) describe PLYs that are not part of a run.
    """
    # Imported here, so that the command's --help stays quick.
    from volucap_gs.core.choices import Axes
    from volucap_gs.sequences import opening

    return opening.open_sequence(Path(path), Axes(ply_axes) if ply_axes else None, fps)
