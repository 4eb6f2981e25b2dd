"""Training over the clean plate: when it applies, and giving each view its `PlateBackground`."""

from collections.abc import Mapping

from volucap_gs.config.settings import Settings
from volucap_gs.core.choices import MaskSource
from volucap_gs.core.parallel import in_parallel
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.mask_sources import resolve_mask_source
from volucap_gs.imaging.plate_background import over_plate
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.take import Take
from volucap_gs.scene.view import View


def trains_over_plate(take: Take, settings: Settings) -> bool:
    return (
        settings.over_plate and bool(take.plates) and resolve_mask_source(take, settings.masks) is not MaskSource.NONE
    )


def uses_plates(take: Take, settings: Settings) -> bool:
    """Whether the result depends on the plates. One that only feeds a warning can be replaced without retraining."""
    makes_masks = resolve_mask_source(take, settings.masks) not in (MaskSource.GIVEN, MaskSource.NONE)
    return makes_masks or trains_over_plate(take, settings)


def with_plate_backgrounds(
    dataset: Dataset, views: Mapping[str, View], cameras: Mapping[str, Camera]
) -> tuple[dict[str, View], list[str]]:
    """`cameras` have the sensors' lenses. A view whose plate is unusable trains on its mask alone, with a warning."""

    def with_plate(name: str) -> View:
        view = views[name]
        plate = dataset.plate_view(cameras[name], view.camera.lens) if view.subject_pixels else None
        return view if plate is None else over_plate(view, plate)

    done = dict(zip(views, in_parallel(with_plate, views), strict=True))
    names = [name for name, view in done.items() if view.subject_pixels and not view.plate]
    warning = f"The clean plate is missing or no longer matches for {', '.join(names)}, so only masks are used there."
    return done, [warning] * bool(names)
