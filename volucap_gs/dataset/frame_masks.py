"""A frame's final masks: drafted, checked against each other, repaired, and shown where they were wrong."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from numpy.typing import NDArray

from volucap_gs.config.settings import Settings
from volucap_gs.core.choices import MaskSource
from volucap_gs.core.errors import FrameError
from volucap_gs.core.parallel import in_parallel
from volucap_gs.core.sampling import spread
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.mask_sources import MaskProvider, RawMask, chosen_source
from volucap_gs.imaging.morphology import as_levels
from volucap_gs.io.media.images import UnreadableImage
from volucap_gs.io.takes.overrides import camera_folders
from volucap_gs.masks.filtering import Undecided, check_masks
from volucap_gs.masks.matte import Matte, made_size
from volucap_gs.masks.outline import Outline, on_sensor, outline_shape, undistorted
from volucap_gs.masks.overlays import marked
from volucap_gs.masks.photo_evidence import Photograph, PlateChange
from volucap_gs.masks.plate import Evidence
from volucap_gs.masks.plate_mattes import coarse_evidence
from volucap_gs.masks.props import PROP_CAMERAS, omitted_prop
from volucap_gs.masks.repairs import Fault, MaskRepair
from volucap_gs.runs.folder import MASK_CHECKS
from volucap_gs.scene.camera import Camera

MIN_VIEW_SHARE = 1 / 3
# With a space, which no camera's folder has.
_PROP_IMAGES, _SHADOW_IMAGES, _UNDECIDED_IMAGES = "omitted prop", "floor shadow", "undecided part"
_FAULT_WORDS = {  # of one mask, and of several
    Fault.LACKING: ("lacks a part that the other cameras see", "lack a part that the other cameras see"),
    Fault.STRAY: ("holds something that the other cameras do not see", "hold something that the others do not see"),
}
_IMAGE_SIDE = 640


@dataclass(eq=False)
class FrameMasks:
    mattes: dict[str, Matte] = field(default_factory=dict)  # by camera: those that can be used
    rejected: dict[str, Matte] = field(default_factory=dict)  # for the others, what the rest of the rig sees there
    warnings: list[str] = field(default_factory=list)
    images: dict[str, NDArray] = field(default_factory=dict)  # RGB, by folder in MASK_CHECKS
    with_images: bool = True
    is_empty: bool = False


def require_enough(count: int, expected: int, warnings: Sequence[str]) -> None:
    if count < max(2, MIN_VIEW_SHARE * expected):
        raise FrameError(f"only {count} of {expected} views are usable. {''.join(warnings[-1:]).rstrip('.')}")


def frame_masks(
    dataset: Dataset,
    number: int,
    cameras: Sequence[Camera],
    settings: Settings,
    held_out: Collection[str] = (),
    with_images: bool = True,
) -> FrameMasks | None:
    """None if whole images are trained. Held-out cameras neither vote nor are judged."""
    take = dataset.take
    if (source := chosen_source(take, settings.masks)) is MaskSource.NONE:
        return None
    drafts, warnings = MaskProvider(dataset, number, cameras, settings, held_out).drafts(source)
    voters = {name: draft for name, draft in drafts.items() if name not in held_out}
    require_enough(len(voters), len(dataset.cameras) - len(held_out), warnings)
    trusted = [name for name in voters if take.shots[number][name].override]
    photographs = cache(lambda outline: _photograph(dataset, number, drafts[outline.name]))
    verdict = check_masks([draft.outline for draft in voters.values()], take, dataset.stage, photographs, trusted)
    masks = FrameMasks(
        {name: draft.matte for name, draft in drafts.items()}, warnings=warnings, with_images=with_images
    )
    for finding in verdict.findings:
        _apply(finding, drafts[finding.outline.name], masks, dataset, number)
        if set(finding.faults) != {Fault.SHADOW}:
            del voters[finding.outline.name]
    _name_repairs(verdict.findings, drafts, masks, dataset, number)
    if verdict.undecided:
        _name_undecided(verdict.undecided, drafts, masks, dataset, number)
    if source is MaskSource.GIVEN and take.plates:
        _look_for_props([each for name, each in voters.items() if name in take.plates], masks, dataset, number)
    if verdict.emptiness:
        masks.warnings.append(verdict.emptiness)
        masks.is_empty = True
    return masks


def _apply(finding: MaskRepair, draft: RawMask, masks: FrameMasks, dataset: Dataset, number: int) -> None:
    name, lens = draft.camera.name, draft.camera.lens
    lacking, stray = on_sensor(finding.lacking, lens), on_sensor(finding.stray, lens)
    if set(finding.faults) != {Fault.SHADOW}:
        _show(dataset, number, draft, masks, camera_folders(dataset.take)[name], lacking, stray)
    if finding.unknown is None:
        del masks.mattes[name]
        masks.rejected[name] = Matte.of(on_sensor(finding.outline.solid & ~finding.stray | finding.lacking, lens))
        see = _see(masks, camera_folders(dataset.take)[name])
        masks.warnings.append(
            f"{name} is left out: its mask disagrees with the other cameras; check it and its pose{see}."
        )
    else:
        masks.mattes[name] = draft.matte.repaired(lacking, stray, on_sensor(finding.unknown, lens))


def _name_repairs(
    findings: Sequence[MaskRepair], drafts: dict[str, RawMask], masks: FrameMasks, dataset: Dataset, number: int
) -> None:
    """One warning for each kind of fault."""
    folders = camera_folders(dataset.take)
    for fault, (of_one, of_several) in _FAULT_WORDS.items():
        names = [finding.outline.name for finding in findings if fault in finding.faults]
        see = _see(masks, *(folders[name] for name in names))
        if len(names) == 1:
            masks.warnings.append(f"{names[0]}'s mask is repaired: it {of_one}{see}.")
        elif names:
            masks.warnings.append(f"{len(names)} masks are repaired: {', '.join(names)} {of_several}{see}.")
    if shadowed := [finding for finding in findings if Fault.SHADOW in finding.faults]:
        worst = max(shadowed, key=lambda finding: np.count_nonzero(finding.stray))
        draft = drafts[worst.outline.name]
        _show(dataset, number, draft, masks, _SHADOW_IMAGES, None, on_sensor(worst.stray, draft.camera.lens))
        # It names no camera, so that it is the same in every frame, and is shown once for a take.
        masks.warnings.append(f"Floor shadow is erased from the masks that hold it{_see(masks, _SHADOW_IMAGES)}.")


def _name_undecided(
    undecided: Undecided, drafts: dict[str, RawMask], masks: FrameMasks, dataset: Dataset, number: int
) -> None:
    name, region = max(undecided.held.items(), key=lambda each: np.count_nonzero(each[1]))
    _show(dataset, number, drafts[name], masks, _UNDECIDED_IMAGES, on_sensor(region, drafts[name].camera.lens), None)
    masks.warnings.append(
        f"The masks are undecided: {len(undecided.held)} hold a part that is not in those of "
        f"{', '.join(undecided.lacking)}, and the photographs do not show which are right"
        f"{_see(masks, _UNDECIDED_IMAGES)}. Neither side is changed, so the part may be missing from the result. "
        f"If it belongs, paint it in with `volucap-gs mask --frames {number}`."
    )


def _show(
    dataset: Dataset,
    number: int,
    draft: RawMask,
    masks: FrameMasks,
    folder: str,
    lacking: NDArray | None,
    stray: NDArray | None,
) -> None:
    """Adds an image of the fault."""
    if not masks.with_images:
        return
    lens, shot = draft.camera.lens, dataset.take.shots[number][draft.camera.name]
    try:
        image = dataset.reader.resized(shot, made_size(lens.width, lens.height, _IMAGE_SIDE))
    except UnreadableImage:
        return
    masks.images[folder] = marked(image, draft.matte.levels(), lacking, stray)


def _see(masks: FrameMasks, *folders: str) -> str:
    """The words that point to these images, if there are any."""
    shown = [folder for folder in folders if folder in masks.images]
    return f" (see {MASK_CHECKS}/{shown[0] if len(shown) == 1 else '<camera>'})" if shown else ""


def _small_image(dataset: Dataset, number: int, camera: Camera) -> tuple[NDArray | None, Evidence | None]:
    """At the outline's size, and what it shows against the plate. Each is None where it cannot be read."""
    size, image = outline_shape(camera.lens)[::-1], None
    try:
        image = dataset.reader.resized(dataset.take.shots[number][camera.name], size)
        return image, coarse_evidence(camera, image, dataset.backgrounds.plate(camera, size))
    except UnreadableImage:  # an image is named when its view is read, and the checks can do without a plate
        return image, None


def _photograph(dataset: Dataset, number: int, draft: RawMask) -> Photograph | None:
    image, evidence = _small_image(dataset, number, draft.camera)
    if image is None:
        return None
    changed = None
    if evidence:
        regions = evidence.sure, evidence.possible
        changed = PlateChange(*(Outline.of(draft.camera, as_levels(region)).solid for region in regions))
    return Photograph(draft.outline, undistorted(image, draft.camera.lens), changed)


def _look_for_props(drafts: Sequence[RawMask], masks: FrameMasks, dataset: Dataset, number: int) -> None:
    def change(draft: RawMask) -> Outline | None:
        _, evidence = _small_image(dataset, number, draft.camera)
        return Outline.of(draft.camera, as_levels(evidence.sure)) if evidence else None

    asked = spread(drafts, PROP_CAMERAS)
    pairs = [(draft, seen) for draft, seen in zip(asked, in_parallel(change, asked), strict=True) if seen]
    if pairs and (
        found := omitted_prop([each.outline for each, _ in pairs], [seen for _, seen in pairs], dataset.stage)
    ):
        draft = pairs[found[0]][0]
        _show(dataset, number, draft, masks, _PROP_IMAGES, on_sensor(found[1], draft.camera.lens), None)
        see = _see(masks, _PROP_IMAGES)
        masks.warnings.append(
            f"The clean plate shows something on the stage that the masks omit{see}: --masks given+plate keeps it."
        )
