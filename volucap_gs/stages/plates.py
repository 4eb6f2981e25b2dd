"""Training over the clean plate."""

from volucap_gs.scene.choices import MaskSource
from volucap_gs.scene.take import Take
from volucap_gs.stages.mask_sources import chosen_source
from volucap_gs.stages.settings import Settings


def uses_plates(take: Take, settings: Settings) -> bool:
    """A plate that only feeds a warning can be replaced without costing a night's training."""
    return chosen_source(take, settings.masks) not in (MaskSource.GIVEN, MaskSource.NONE)
