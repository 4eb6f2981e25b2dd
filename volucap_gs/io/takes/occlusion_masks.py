"""Occlusion masks that came with a take: white where something hides the performer."""

from pathlib import Path

from volucap_gs.core.errors import MissingInput, UserError
from volucap_gs.core.listing import listed, listed_ranges
from volucap_gs.core.names import children, children_named, is_image, match_names
from volucap_gs.io.takes.layouts import index_by_frame, numbered_images
from volucap_gs.scene.take import Take

FOLDER_NAMES = "occlusion", "occlusions"

OcclusionMasks = dict[int, dict[str, Path]]  # by frame, then camera


def find_occlusion_masks(take: Take, folder: Path | None, warnings: list[str]) -> OcclusionMasks:
    """`<camera>/000001.png` is for one frame, and `<camera>.png` for all the others."""
    if not (folder := folder or next(filter(Path.is_dir, children_named(take.folder, FOLDER_NAMES)), None)):
        return {}
    entries = children(folder) if folder.is_dir() else []
    names = [*(camera.name for camera in take.rig.cameras), *take.skipped]
    folders = {each.name: each for each in entries if each.is_dir()}
    stills = {each.stem: each for each in entries if is_image(each)}
    by_folder, by_still = match_names(names, folders), match_names(names, stills)
    if not (by_folder or by_still):
        raise MissingInput(
            f"{folder} holds no occlusion mask of {take.name}'s cameras: "
            f"name them like {names[0]}/000001.png, or {names[0]}.png for every frame."
        )
    if unused := sorted(folders.keys() - by_folder.values() | stills.keys() - by_still.values()):
        warnings.append(f"Not used, in {folder} but matching no camera: {listed(unused)}.")
    masks = {frame: {name: stills[found] for name, found in by_still.items()} for frame in take.frames}
    for name, found in by_folder.items():
        files = index_by_frame(numbered_images(filter(is_image, children(folders[found]))), warnings)
        by_frame = {number - take.frame_offsets.get(name, 0): path for number, path in files.items()}
        if by_frame.keys().isdisjoint(masks) and files:
            raise UserError(
                f"The occlusion masks in {folders[found]} are numbered {listed_ranges(files)}, "
                f"but the frames {listed_ranges(masks)}: number them alike."
            )
        for frame in by_frame.keys() & masks.keys():
            masks[frame][name] = by_frame[frame]
    return masks
