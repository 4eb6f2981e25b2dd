"""The sources of a frame's masks (given, clean plate, SAM and overrides), before they are checked."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

from numpy.typing import NDArray

from volucap_gs.config.settings import Settings
from volucap_gs.core.choices import MaskSource
from volucap_gs.core.errors import MissingInput
from volucap_gs.core.parallel import in_parallel
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.io.media.images import UnreadableImage
from volucap_gs.masks.coarse_mask import CoarseMask, coarse_shape
from volucap_gs.masks.matte import Matte, generated_size
from volucap_gs.masks.plate_mattes import PlateObservation, PlateSegmenter, with_props
from volucap_gs.masks.sam import load_sam, require_sam
from volucap_gs.masks.sam_mattes import SamInput, SamPrompt, sam_mattes
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.take import ImageFiles, Layout, Take

_CACHED_FRAMES = 4


def resolve_mask_source(take: Take, wanted: MaskSource) -> MaskSource:
    """Resolves AUTO, and refuses a source that the take lacks the files for."""
    if not take.shots:  # it is archived, so nothing is going to be masked
        return MaskSource.GIVEN if wanted is MaskSource.AUTO else wanted
    if wanted is MaskSource.AUTO:
        if take.masked or take.plates:
            return MaskSource.GIVEN if take.masked else MaskSource.PLATE
        if take.layout is Layout.COLMAP:  # its points can initialise training on whole images
            return MaskSource.NONE
        raise MissingInput(
            f"{take.folder} has no masks and no clean plate: add masks/<camera>/000001.png or cleanplate/<camera>.jpg, "
            "or choose --masks sam or --masks none."
        )
    if wanted.reads_given and not take.masked:
        raise MissingInput(
            f"{take.folder} has no masks, and its frames have no transparency: "
            "put them in masks/<camera>/000001.png and so on, or choose other --masks."
        )
    if wanted in (MaskSource.PLATE, MaskSource.GIVEN_AND_PLATE) and not take.plates:
        raise MissingInput(
            f"{take.folder} has no clean plate: put one in cleanplate/<camera>.jpg, or name it with --cleanplate."
        )
    if wanted is MaskSource.SAM:
        require_sam()
    return wanted


@dataclass(frozen=True, eq=False)
class RawMask:
    camera: Camera  # its lens fitted to the image
    matte: Matte
    coarse: CoarseMask

    @classmethod
    def of(cls, camera: Camera, levels: NDArray) -> Self:
        return cls(camera, Matte.of(levels), CoarseMask.of(camera, levels))


RawMasks = tuple[dict[str, RawMask], list[str]]  # by camera, and warnings


@dataclass(frozen=True, eq=False)
class MaskProvider:
    dataset: Dataset
    number: int
    cameras: Sequence[Camera]
    settings: Settings
    held_out: Collection[str]

    def load(self, source: MaskSource) -> RawMasks:
        if source is MaskSource.SAM:
            return self._with_overrides(*self._from_sam())
        if source is MaskSource.PLATE:
            return self._with_overrides(*self._from_plates())
        made, warnings = self._from_plates() if source is MaskSource.GIVEN_AND_PLATE else ({}, {})

        def stored(camera: Camera, files: ImageFiles) -> RawMask:
            levels = self.dataset.stored_matte(camera, files)
            has_props = camera.name in made and not files.override
            return RawMask.of(camera, with_props(levels, made[camera.name].matte.levels()) if has_props else levels)

        raw, faults = self.dataset.each_view(self.number, stored, self.cameras)
        shots = self.dataset.take.shots[self.number]
        without_plate = [name for name in warnings if name in raw and not shots[name].override]
        return raw, faults + [f"{name} keeps its given mask alone: {warnings[name]}" for name in without_plate]

    def _with_overrides(self, made: dict[str, RawMask], faults: dict[str, str]) -> RawMasks:
        def final(camera: Camera, files: ImageFiles) -> RawMask:
            if files.override:
                return RawMask.of(camera, self.dataset.stored_matte(camera, files))
            if camera.name not in made:
                raise UnreadableImage(faults.get(camera.name, "its mask could not be made."))
            return made[camera.name]

        return self.dataset.each_view(self.number, final, self.cameras)

    def _image(self, camera: Camera, files: ImageFiles) -> NDArray:
        return self.dataset.reader.resized(
            files, generated_size(camera.lens.width, camera.lens.height, self.settings.res)
        )

    def _from_plates(self) -> tuple[dict[str, RawMask], dict[str, str]]:
        faults = {}

        def observe(camera: Camera, files: ImageFiles) -> tuple[Camera, PlateObservation] | None:
            try:
                image = self._image(camera, files)
                plate = self.dataset.backgrounds.plate(camera, (image.shape[1], image.shape[0]))
            except UnreadableImage as error:
                faults[camera.name] = str(error)
                return None
            return camera, PlateObservation.of(camera, image, plate)

        observed, _ = self.dataset.each_view(self.number, observe, self.cameras)
        faults = dict(sorted(faults.items()))
        if not (voters := [observation for name, (_, observation) in observed.items() if name not in self.held_out]):
            return {}, faults
        segmenter = PlateSegmenter(voters, self.dataset.stage)
        raw = in_parallel(lambda each: RawMask.of(each[0], segmenter.matte(each[1])), observed.values())
        return dict(zip(observed, raw, strict=True)), faults

    def _from_sam(self) -> tuple[dict[str, RawMask], dict[str, str]]:
        dataset, recent, faults = self.dataset, self.dataset.recent_mattes, {}

        def sam_input(camera: Camera, files: ImageFiles) -> SamInput | None:
            try:
                image = self._image(camera, files)
            except UnreadableImage as error:
                faults[camera.name] = str(error)
                return None
            try:
                plate = dataset.backgrounds.plate(camera, coarse_shape(camera.lens)[::-1])
            except UnreadableImage:
                prompt = SamPrompt.from_motion(camera, image, dataset.backgrounds.other_frames(camera))
            else:
                prompt = SamPrompt.from_plate(camera, image, plate)
            return SamInput(camera, image, prompt)

        inputs, _ = dataset.each_view(self.number, sam_input, self.cameras)
        if not inputs.keys() - set(self.held_out):
            return {}, faults
        if not inputs.keys() <= recent.get(self.number, {}).keys():
            segmenter = load_sam(self.settings.sam_model, dataset.device)
            made = sam_mattes(list(inputs.values()), dataset.stage, segmenter, self.held_out, not dataset.take.plates)
            recent[self.number] = {name: Matte.of(levels) for name, levels in zip(inputs, made, strict=True)}
        mattes = recent[self.number]
        for number in list(recent)[:-_CACHED_FRAMES]:
            del recent[number]
        return {name: RawMask.of(each.camera, mattes[name].levels()) for name, each in inputs.items()}, faults
