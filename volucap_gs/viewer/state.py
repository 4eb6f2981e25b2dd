"""What the user has set up. It outlasts the page, so that a reload loses nothing."""

from dataclasses import dataclass, field

from volucap_gs.scene.box import Box
from volucap_gs.scene.camera_path import Key


@dataclass
class ViewerState:
    crop: Box | None = None
    keys: list[Key] = field(default_factory=list)
