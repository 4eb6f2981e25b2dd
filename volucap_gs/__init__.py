"""From volumetric-capture footage to moving Gaussian splats."""

from volucap_gs.api import edit_sequence, export_sequence, open_sequence, run_take
from volucap_gs.core.errors import UserError

__all__ = ["UserError", "edit_sequence", "export_sequence", "open_sequence", "run_take"]
