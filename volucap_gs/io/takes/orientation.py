"""Whether a camera's EXIF orientation or rotation flag is to be obeyed. Calibration programs differ on that."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from volucap_gs.core.choices import Orientation
from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import listed
from volucap_gs.core.notices import Note
from volucap_gs.core.parallel import in_parallel
from volucap_gs.geometry.lens import Lens
from volucap_gs.io.media.image_reader import ImageReader
from volucap_gs.io.media.images import UnreadableImage, apply_orientation, exif_orientation
from volucap_gs.io.media.video import is_video, probe_video
from volucap_gs.scene.camera import Rig
from volucap_gs.scene.take import ImageFiles

Views = Mapping[int, ImageFiles]  # one camera's, by frame

_IGNORING_FORMATS = "Metashape", "COLMAP"  # their calibrations describe the stored pixels
_COMPARED_SIDE = 400
_CLEARLY = 1.4  # times as strong an edge, or as near a principal point squared


def flag_of(path: Path) -> int:
    """As an EXIF orientation: 1 is none."""
    with suppress(UnreadableImage):
        return probe_video(path).orientation if is_video(path) else exif_orientation(path)
    return 1


def _by_size(lens: Lens, size: tuple[int, int], flag: int) -> bool | None:
    """A quarter rotation swaps the sides. Without a stated size, the principal point is about half of each."""
    width, height = size
    if flag < 5 or width == height:
        return None
    if lens.has_size:
        return (lens.width > lens.height) != (width > height) if lens.width != lens.height else None
    stored, rotated = (np.hypot(lens.cx - x / 2, lens.cy - y / 2) for x, y in ((width, height), (height, width)))
    return None if max(stored, rotated) < 3 * min(stored, rotated) else bool(rotated < stored)


def _edge_strength(grey: NDArray, matte: NDArray) -> float:
    """Of the image, along the mask's outline."""
    solid = (cv2.resize(matte, grey.shape[::-1], interpolation=cv2.INTER_AREA) > 127).view(np.uint8)
    outline, edges = (cv2.morphologyEx(each, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) for each in (solid, grey))
    return float(edges[outline > 0].mean()) if outline.any() else 0.0


def _mask_preference(files: ImageFiles, flag: int) -> float | None:
    """How many times better an unflagged mask fits the rotated image than the stored one."""
    if not files.mask or flag_of(files.mask) != 1:
        return None
    with suppress(UnreadableImage):
        reader = ImageReader()
        (width, height), matte = reader.size(files), reader.matte(files)
        if flag >= 5 and width != height:
            return np.inf if (matte.shape[1] > matte.shape[0]) != (width > height) else 0.0
        scale = min(1, _COMPARED_SIDE / max(width, height))
        small = reader.resized(files, (max(1, round(scale * width)), max(1, round(scale * height))))
        grey = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
        stored, rotated = _edge_strength(grey, matte), _edge_strength(apply_orientation(grey, flag), matte)
        return rotated / stored if stored else None
    return None


def _middle(views: Views) -> ImageFiles:
    return views[sorted(views)[len(views) // 2]]


def _decide(rig: Rig, footage: Mapping[str, Views], flags: Mapping[str, int]) -> dict[str, bool]:
    """One program calibrated all the cameras, so what some of them show holds for the rest."""
    decided = {}
    for camera in (each for each in rig.cameras if each.name in flags):
        with suppress(UnreadableImage):
            size = ImageReader().size(_middle(footage[camera.name]))
            if (obeys := _by_size(camera.lens, size, flags[camera.name])) is not None:
                decided[camera.name] = obeys
    if not (rest := [name for name in flags if name not in decided]):
        return decided
    found = in_parallel(lambda name: _mask_preference(_middle(footage[name]), flags[name]), rest)
    preference = np.median([each for each in found if each is not None] or [1])
    if not 1 / _CLEARLY < preference < _CLEARLY:
        return decided | dict.fromkeys(rest, bool(preference > 1))
    if len(set(decided.values())) == 1 or (not decided and rig.format.startswith(_IGNORING_FORMATS)):
        return decided | dict.fromkeys(rest, any(decided.values()))
    kind = "a rotation flag" if is_video(_middle(footage[rest[0]]).image) else "an EXIF orientation flag"
    raise UserError(
        f"The images of {listed(rest)} have {kind}, and neither the calibration's size nor the masks show whether it "
        "was obeyed: give --orientation flag if they were calibrated as a viewer shows them, "
        "or else --orientation stored."
    )


def _rotated(views: Views, flag: int) -> dict[int, ImageFiles]:
    """A mask follows its own flag, or the image's if it has the stored image's shape."""
    middle = _middle(views)
    mask_flag = flag_of(middle.mask) if middle.mask else 1
    if mask_flag == 1 and (preference := _mask_preference(middle, flag)) is not None and preference < 1 / _CLEARLY:
        mask_flag = flag
    decoding = replace(middle.decoding, orientation=flag, mask_orientation=mask_flag)
    return {frame: replace(view, decoding=decoding) for frame, view in views.items()}


def with_orientation(
    rig: Rig, footage: dict[str, dict[int, ImageFiles]], wanted: Orientation, warnings: list[str]
) -> dict[str, dict[int, ImageFiles]]:
    if wanted is Orientation.STORED:
        return footage
    names = [name for name, views in footage.items() if views]
    found = zip(names, in_parallel(lambda name: flag_of(_middle(footage[name]).image), names), strict=True)
    flags = {name: flag for name, flag in found if flag != 1}
    obeys = dict.fromkeys(flags, True) if wanted is Orientation.FLAG else _decide(rig, footage, flags)
    for choice, words in (
        (True, "rotated as their orientation flags say"),
        (False, "used as stored, despite their orientation flags"),
    ):
        if cameras := [name for name in flags if obeys[name] is choice]:
            warnings.append(Note(f"The images of {listed(cameras)} are {words}; --orientation sets that."))
    return footage | {name: _rotated(footage[name], flag) for name, flag in flags.items() if obeys[name]}
