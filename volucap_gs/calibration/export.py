"""Exports a calibration as a COLMAP model, in the file's own world coordinates."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import listed
from volucap_gs.core.names import unique_stems
from volucap_gs.core.outputs import OutputSet
from volucap_gs.io.colmap.reader import is_model_file
from volucap_gs.io.colmap.writer import image_names, nearest_colmap_lens, terms_colmap_lacks, write_model
from volucap_gs.io.rigs.calibration import calibration_files, read_calibration
from volucap_gs.io.rigs.validation import check_cameras
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.points import Points

NO_POINTS = Points(np.zeros((0, 3)), np.zeros((0, 3), np.uint8))


def export_calibration(
    path: Path, mapping: str | None, out: Path, size: str | None, text: bool, overwrite: bool
) -> tuple[int, list[str]]:
    """Returns the number of cameras written, and the warnings."""
    rig = read_calibration(path, mapping)
    cameras, warnings = _with_colmap_lenses(_with_image_size(path, rig.cameras, size))
    with tempfile.TemporaryDirectory() as scratch:
        write_model(Path(scratch), cameras, _image_names(cameras), NO_POINTS, text)
        # cameras is published last: without it, this is no model yet. A stale .bin or frames.txt would override it.
        names = sorted((file.name for file in Path(scratch).iterdir()), reverse=True)
        outputs = OutputSet.in_folder(out, names, is_model_file)
        outputs.require_apart_from(calibration_files(path, mapping))
        outputs.require_free(overwrite)
        with outputs.publish(keeps_stale=False) as temp_files:
            for temp_file in temp_files:
                temp_file.write_bytes(Path(scratch, temp_file.name).read_bytes())
    return len(cameras), [*rig.warnings, *warnings]


def _with_image_size(path: Path, cameras: Sequence[Camera], size: str | None) -> list[Camera]:
    unsized = [camera.name for camera in cameras if not camera.lens.has_size]
    if size is None:
        if unsized:
            raise UserError(f"{path} states no image size for {listed(unsized)}: give it, like --size 1920x1080.")
        return list(cameras)
    if not unsized:
        raise UserError(f"{path} states its own image sizes: leave out --size.")
    if not (sides := re.fullmatch(r"\s*([1-9][0-9]{0,8})\s*[xX\u00d7*,]\s*([1-9][0-9]{0,8})\s*", size)):
        raise UserError(f"--size {size} is not usable: give the width and height in pixels, like 1920x1080.")
    sized = [camera.with_lens(camera.lens.sized(int(sides[1]), int(sides[2]))) for camera in cameras]
    check_cameras(path, sized)
    return sized


def _with_colmap_lenses(cameras: Sequence[Camera]) -> tuple[list[Camera], list[str]]:
    nearest = {lens: nearest_colmap_lens(lens) for lens in {camera.lens for camera in cameras}}
    warnings = []
    if changed := [camera for camera in cameras if terms_colmap_lacks(camera.lens)]:
        terms = sorted({term for camera in changed for term in terms_colmap_lacks(camera.lens)})
        worst = max(error for _, error in nearest.values())
        warnings.append(
            f"COLMAP cannot express {' or '.join(terms)}, so the nearest lens is written, up to {worst:.2g} px off "
            f"(prepare writes exactly undistorted images instead): {listed(camera.name for camera in changed)}."
        )
    return [camera.with_lens(nearest[camera.lens][0]) for camera in cameras], warnings


def _image_names(cameras: Sequence[Camera]) -> dict[str, str]:
    """A label that is an image's name stays one; any other gains .jpg."""
    stems = unique_stems([camera.name for camera in cameras])
    safe = image_names(list(stems.values()), "")
    return {name: safe[stem] + (name.removeprefix(stem) or ".jpg") for name, stem in stems.items()}
