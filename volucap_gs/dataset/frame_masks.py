"""A frame's final masks: loaded, cross-checked and repaired, with a warning and an image for each fault."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from numpy.typing import NDArray

from volucap_gs.config.settings import Settings
from volucap_gs.core.choices import MaskSource
from volucap_gs.core.errors import FrameError
from volucap_gs.core.listing import listed
from volucap_gs.core.notices import Note
from volucap_gs.core.parallel import in_parallel
from volucap_gs.core.sampling import sample_evenly
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.mask_sources import MaskProvider, RawMask, resolve_mask_source
from volucap_gs.imaging.morphology import as_levels
from volucap_gs.io.media.images import UnreadableImage
from volucap_gs.io.takes.overrides import camera_folders
from volucap_gs.masks.checks import Undecided, check_masks
from volucap_gs.masks.coarse_image import CoarseImage, PlateChange
from volucap_gs.masks.coarse_mask import CoarseMask, coarse_shape, to_coarse, to_sensor
from volucap_gs.masks.matte import Matte, draw_overlay, generated_size
from volucap_gs.masks.plate import PlateDifference
from volucap_gs.masks.plate_mattes import PROP_CAMERAS, coarse_difference, find_omitted_prop
from volucap_gs.masks.repairs import Fault, MaskRepair
from volucap_gs.runs.folder import MASK_CHECKS
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.pose import part_along

MIN_VIEW_FRACTION = 1 / 3
# These folder names have a space, which no camera's folder has.
_PROP_IMAGES, _SHADOW_IMAGES, _UNDECIDED_IMAGES = "omitted prop", "floor shadow", "undecided part"
_FAULT_WORDS = {  # for one mask, and for several
    Fault.MISSING: ("lacks a part that the other cameras see", "lack a part that the other cameras see"),
    Fault.EXTRA: ("includes something that the other cameras do not see", "include something that the rest do not see"),
}
_IMAGE_SIDE, _MISSING_RAYS = 640, 200


@dataclass(eq=False)
class FrameMasks:
    mattes: dict[str, Matte] = field(default_factory=dict)  # by camera: those that can be used
    rejected: dict[str, Matte] = field(default_factory=dict)  # for the others, the silhouette that the rest imply
    warnings: list[str] = field(default_factory=list)
    images: dict[str, NDArray] = field(default_factory=dict)  # RGB, by folder in MASK_CHECKS
    is_empty: bool = False
    missing: dict[str, NDArray] = field(default_factory=dict)  # by camera: directions to a part that its mask lacks


def require_enough_views(count: int, expected: int, warnings: Sequence[str]) -> None:
    if count < max(2, MIN_VIEW_FRACTION * expected):
        raise FrameError(f"only {count} of {expected} views are usable. {''.join(warnings[-1:]).rstrip('.')}")


def frame_masks(
    dataset: Dataset,
    number: int,
    cameras: Sequence[Camera],
    settings: Settings,
    held_out: Collection[str] = (),
    with_images: bool = True,
) -> FrameMasks | None:
    """None if whole images are trained. Held-out cameras neither vote nor are checked."""
    take = dataset.take
    if (source := resolve_mask_source(take, settings.masks)) is MaskSource.NONE:
        return None
    raw, warnings = MaskProvider(dataset, number, cameras, settings, held_out).load(source)
    voters = {name: each.coarse for name, each in raw.items() if name not in held_out}
    require_enough_views(len(voters), len(dataset.cameras) - len(held_out), warnings)
    masks = FrameMasks({name: each.matte for name, each in raw.items()}, warnings=warnings)
    checker = _FrameChecker(dataset, number, raw, masks, with_images)
    trusted = [name for name in voters if take.shots[number][name].override]
    result = check_masks(list(voters.values()), take, dataset.stage, cache(checker.load_image), trusted)
    for repair in result.repairs:
        checker.apply(repair)
        if set(repair.faults) != {Fault.SHADOW}:
            del voters[repair.mask.name]
    checker.report_repairs(result.repairs)
    if result.outvoted:
        masks.warnings.append(
            f"The other cameras' masks contradict the override of {listed(result.outvoted)}. It is used, but the shape "
            "follows most cameras: to add or remove a part, correct the others' masks too."
        )
    if result.undecided:
        checker.report_undecided(result.undecided)
    if source is MaskSource.GIVEN and take.plates:
        checker.report_props([name for name in voters if name in take.plates])
    if result.empty_reason:
        masks.warnings.append(result.empty_reason)
        masks.is_empty = True
    return masks


@dataclass(frozen=True, eq=False)
class _FrameChecker:
    """Reads the images that the checks need, and records repairs, warnings and fault images in `masks`."""

    dataset: Dataset
    number: int
    raw: dict[str, RawMask]
    masks: FrameMasks
    with_images: bool
    coarse_reads: dict[str, tuple[NDArray | None, PlateDifference | None]] = field(default_factory=dict)

    def apply(self, repair: MaskRepair) -> None:
        name, lens = repair.mask.name, repair.mask.sensor
        folder = camera_folders(self.dataset.take)[name]
        missing, extra = to_sensor(repair.missing, lens), to_sensor(repair.extra, lens)
        if set(repair.faults) != {Fault.SHADOW}:
            self._draw(name, folder, missing, extra)
        if Fault.MISSING in repair.faults and len(pixels := np.argwhere(repair.missing)[:, ::-1] + 0.5):
            self.masks.missing[name] = repair.mask.camera.directions(pixels[:: 1 + len(pixels) // _MISSING_RAYS])
        if repair.unknown is None:
            del self.masks.mattes[name]
            self.masks.rejected[name] = Matte.of(to_sensor(repair.mask.solid & ~repair.extra | repair.missing, lens))
            remedy = f"check it and its pose{self._see(folder)}"
            self.masks.warnings.append(f"{name} is left out: its mask disagrees with the other cameras; {remedy}.")
        else:
            self.masks.mattes[name] = self.raw[name].matte.repaired(missing, extra, to_sensor(repair.unknown, lens))

    def report_repairs(self, repairs: Sequence[MaskRepair]) -> None:
        """One warning for each kind of fault."""
        folders, warn = camera_folders(self.dataset.take), self.masks.warnings.append
        for fault, (of_one, of_several) in _FAULT_WORDS.items():
            names = [repair.mask.name for repair in repairs if fault in repair.faults]
            see = self._see(*(folders[name] for name in names))
            if len(names) == 1:
                warn(f"{names[0]}'s mask is repaired: it {of_one}{see}.")
            elif names:
                warn(f"{len(names)} masks are repaired: {', '.join(names)} {of_several}{see}.")
        for name, directions in self.masks.missing.items():
            poses = self.dataset.motion.get(self.number, ())
            if part := part_along(self.raw[name].camera.centre, directions, poses):
                warn(f"What {name}'s mask lacks is {part}.")
        if shadowed := [repair for repair in repairs if Fault.SHADOW in repair.faults]:
            worst = max(shadowed, key=lambda repair: np.count_nonzero(repair.extra))
            self._draw(worst.mask.name, _SHADOW_IMAGES, None, to_sensor(worst.extra, worst.mask.sensor))
            # It names no camera, so that it is the same in every frame, and is shown once for a take.
            warn(Note(f"Floor shadow is erased from the masks that include it{self._see(_SHADOW_IMAGES)}."))

    def report_undecided(self, undecided: Undecided) -> None:
        name, region = max(undecided.regions.items(), key=lambda each: np.count_nonzero(each[1]))
        self._draw(name, _UNDECIDED_IMAGES, to_sensor(region, self.raw[name].camera.lens))
        self.masks.warnings.append(
            f"The masks are undecided: {len(undecided.regions)} include a part that those of "
            f"{', '.join(undecided.omitted_by)} lack, and the images do not show which are right"
            f"{self._see(_UNDECIDED_IMAGES)}. Neither side is changed, so the part may be missing from the result. "
            f"If it belongs, paint it in with `volucap-gs mask --frames {self.number}`."
        )

    def report_props(self, names: Sequence[str]) -> None:
        def change(name: str) -> CoarseMask | None:
            _, difference = self._read_coarse(name)
            return CoarseMask.of(self.raw[name].camera, as_levels(difference.sure)) if difference else None

        # A JPEG takes nearly as long to decode at any size, so the images that the checks have read come first.
        read = sample_evenly([name for name in names if name in self.coarse_reads], PROP_CAMERAS)
        others = sample_evenly([name for name in names if name not in read], PROP_CAMERAS - len(read))
        changes = [each for each in in_parallel(change, [*read, *others]) if each]
        given = [self.raw[each.name].coarse for each in changes]
        if changes and (found := find_omitted_prop(given, changes, self.dataset.stage)):
            best, region = found
            self._draw(best.name, _PROP_IMAGES, to_sensor(region, best.sensor))
            self.masks.warnings.append(
                f"The clean plate shows something on the stage that the masks omit{self._see(_PROP_IMAGES)}: "
                "--masks given+plate keeps it."
            )

    def load_image(self, mask: CoarseMask) -> CoarseImage | None:
        image, difference = self._read_coarse(mask.name)
        if image is None:
            return None
        camera, change = self.raw[mask.name].camera, None
        if difference:
            regions = difference.sure, difference.possible
            change = PlateChange(*(CoarseMask.of(camera, as_levels(region)).solid for region in regions))
        return CoarseImage(mask, to_coarse(image, camera.lens), change)

    def _read_coarse(self, name: str) -> tuple[NDArray | None, PlateDifference | None]:
        """The image at the coarse mask's size, and its difference from the plate. Each is None if unreadable."""
        if name not in self.coarse_reads:
            camera, image, difference = self.raw[name].camera, None, None
            size = coarse_shape(camera.lens)[::-1]
            # A bad image is reported when its view is read, and the checks work without a plate.
            with suppress(UnreadableImage):
                image = self.dataset.reader.resized(self.dataset.take.shots[self.number][name], size)
                difference = coarse_difference(camera, image, self.dataset.backgrounds.plate(camera, size))
            self.coarse_reads[name] = image, difference
        return self.coarse_reads[name]

    def _draw(self, name: str, folder: str, missing: NDArray | None, extra: NDArray | None = None) -> None:
        if self.with_images:
            lens, files = self.raw[name].camera.lens, self.dataset.take.shots[self.number][name]
            with suppress(UnreadableImage):
                image = self.dataset.reader.resized(files, generated_size(lens.width, lens.height, _IMAGE_SIDE))
                self.masks.images[folder] = draw_overlay(image, self.raw[name].matte.levels(), missing, extra)

    def _see(self, *folders: str) -> str:
        """A warning's pointer to these fault images, if there are any."""
        shown = [folder for folder in folders if folder in self.masks.images]
        return f" (see {MASK_CHECKS}/{shown[0] if len(shown) == 1 else '<camera>'})" if shown else ""
