"""A take's clean plates: for each camera, one or many images of the empty stage."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from volucap_gs.core.errors import MissingInput
from volucap_gs.core.listing import listed
from volucap_gs.core.names import absolute, children, children_named, is_image, match_names
from volucap_gs.core.sampling import sample_evenly
from volucap_gs.io.media.images import UnreadableImage
from volucap_gs.io.media.video import is_video, probe_video
from volucap_gs.io.takes.layouts import PLATE_FOLDERS, CameraFiles, NumberedFile, find_footage, group_by_camera
from volucap_gs.io.takes.options import TakeOptions
from volucap_gs.io.takes.orientation import flag_of
from volucap_gs.io.takes.pattern import scan_pattern
from volucap_gs.scene.take import Decoding, ImageFiles, Layout, Take

MAX_PLATE_FRAMES = 9  # more would lower the noise too little to pay for reading them


def with_plates(take: Take, options: TakeOptions) -> Take:
    own = next(iter(children_named(take.folder, PLATE_FOLDERS)), None)
    folder = options.given.cleanplate or own or options.shared.cleanplate
    if folder is None:
        return take
    if not folder.is_dir():
        raise MissingInput(f"The clean plate {folder} is not a folder: give the one that holds CAM01.jpg and so on.")
    names, warnings = [camera.name for camera in take.rig.cameras], list(take.warnings)
    files = _plate_files(absolute(folder), names, options.given.pattern or options.shared.pattern, take.layout)
    views = {name: _plate_images(files[found], warnings) for name, found in match_names(names, files).items()}
    # A plate may have a flag of its own, or none, and is treated as the camera's images are.
    rotated = {name for each in take.shots.values() for name, view in each.items() if view.decoding.orientation != 1}
    for name in rotated & views.keys():
        views[name] = tuple(replace(each, decoding=Decoding(flag_of(each.image))) for each in views[name])
    plates = {name: views[name] for name in names if views.get(name)}
    if not plates:
        problem = (
            f"Nothing in {folder} is named after a camera ({listed(names)}): name each clean plate like {names[0]}.jpg."
        )
        if folder == options.given.cleanplate:
            raise MissingInput(problem)
        warnings.append(problem)
    elif lacking := [name for name in names if name not in plates]:
        warnings.append(f"No clean plate in {folder} for: {listed(lacking)}.")
    return replace(take, plates=plates, warnings=tuple(warnings))


def _plate_files(folder: Path, names: list[str], pattern: str | None, expected: Layout) -> CameraFiles:
    """One image per camera, or a take of the empty stage in any layout."""
    stills = group_by_camera(((path.stem, None, path) for path in filter(is_image, children(folder))), key=str)
    if match_names(names, stills):
        return stills
    found = (scan_pattern(folder, pattern) if pattern else None) or find_footage(folder, names, expected)
    return found.files if found else {}


def _plate_images(files: Sequence[NumberedFile], warnings: list[str]) -> tuple[ImageFiles, ...]:
    first = files[0].path
    if not is_video(first):
        return tuple(ImageFiles(path) for _, path in sample_evenly(files, MAX_PLATE_FRAMES))
    try:
        indices = sample_evenly(probe_video(first).indices, MAX_PLATE_FRAMES)
    except UnreadableImage as error:
        warnings.append(str(error))
        return ()
    return tuple(ImageFiles(first, video_index=index) for index in indices)
