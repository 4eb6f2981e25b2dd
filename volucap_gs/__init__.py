"""From volumetric-capture footage to moving Gaussian splats."""

from volucap_gs.api import (
    animate_avatar,
    build_avatar,
    edit_sequence,
    export_sequence,
    open_sequence,
    run_take,
    train_prior,
)
from volucap_gs.core.errors import UserError

__all__ = [
    "UserError",
    "animate_avatar",
    "build_avatar",
    "edit_sequence",
    "export_sequence",
    "open_sequence",
    "run_take",
    "train_prior",
]
