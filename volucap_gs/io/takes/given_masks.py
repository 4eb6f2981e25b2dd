"""The masks that came with a take: in a folder of their own, beside the images, as videos, or as alpha."""

from dataclasses import replace
from pathlib import Path

from volucap_gs.core.errors import MissingInput, UserError
from volucap_gs.core.listing import listed_ranges
from volucap_gs.core.names import children_named, is_image, match_names
from volucap_gs.core.notices import Note
from volucap_gs.io.media.image_reader import ImageReader
from volucap_gs.io.media.images import UnreadableImage
from volucap_gs.io.media.video import is_video, probe_video
from volucap_gs.io.takes.layouts import MASK_FOLDERS, Footage, NumberedFile, index_by_frame, scan_folder
from volucap_gs.io.takes.pattern import scan_pattern
from volucap_gs.scene.take import ImageFiles, Layout

ViewsByCamera = dict[str, dict[int, ImageFiles]]
_FLAT_MASKS = "{camera}_{frame}.*", "{camera}_{frame}_mask.*"


def _in_masks_folder(take: Path, images: Footage, cameras: list[str]) -> Footage | None:
    for folder in filter(
        Path.is_dir, (each for place in (take, images.folder) for each in children_named(place, MASK_FOLDERS))
    ):
        flat = (scan_pattern(folder, pattern) for pattern in _FLAT_MASKS)
        if found := scan_folder(folder, cameras, images.layout) or next(filter(None, flat), None):
            return found
        if any(is_image(path) or is_video(path) for path in folder.rglob("*")):
            raise _no_mask_matches(folder)
    return None


def _video_masks(files: list[NumberedFile], frames: list[int], warnings: list[str]) -> dict[int, tuple[Path, int]]:
    """A video's first mask goes with the camera's first image."""
    if len(files) > 1:
        raise UserError(f"{files[0].path} and {files[1].path.name} are masks of one camera: move one of them away.")
    try:
        return {frames[0] + index: (files[0].path, index) for index in probe_video(files[0].path).indices}
    except UnreadableImage as error:
        warnings.append(str(error))
        return {}


def with_masks(
    take: Path, footage: ViewsByCamera, images: Footage, described: Footage | None, warnings: list[str]
) -> tuple[ViewsByCamera, bool]:
    """The views with their masks, and whether the take came with any. `described` are those of `--mask-pattern`."""
    found = described or _in_masks_folder(take, images, list(footage)) or images.masks
    if not found:
        return footage, ImageReader().alpha_holds_mattes([views[min(views)] for views in footage.values() if views])
    if images.masks and not described and found is not images.masks:
        warnings.append(
            f"The masks beside the images are not used, since {found.folder} has masks too: remove one set."
        )
    masks: dict[str, dict[int, tuple[Path, int | None]]] = {name: {} for name in footage}
    for name, on_disk in match_names(footage, found.files).items():
        if found.layout is not Layout.VIDEOS:
            masks[name] |= {
                frame: (path, None) for frame, path in index_by_frame(found.files[on_disk], warnings).items()
            }
        elif footage[name]:
            masks[name] |= _video_masks(found.files[on_disk], sorted(footage[name]), warnings)
    if images.layout is Layout.VIDEOS and any(0 in each for each in masks.values()):
        warnings.append(
            Note(f"The masks in {found.folder} count from 0: mask 0 goes with each video's first frame, 1.")
        )
        masks = {name: {frame + 1: mask for frame, mask in each.items()} for name, each in masks.items()}
    masked = {name: dict(views) for name, views in footage.items()}
    for name, views in masked.items():
        _require_same_numbering(name, sorted(masks[name]), sorted(views), found.folder)
        for frame in views.keys() & masks[name].keys():
            views[frame] = replace(views[frame], mask=masks[name][frame][0], mask_index=masks[name][frame][1])
    if not any(view.mask for views in masked.values() for view in views.values()):
        raise _no_mask_matches(found.folder)
    return masked, True


def _no_mask_matches(folder: Path) -> UserError:
    return MissingInput(
        f"No mask in {folder} matches an image: use the frames' camera names and frame numbers, "
        "or describe the masks with --mask-pattern."
    )


def _require_same_numbering(camera: str, masks: list[int], images: list[int], folder: Path) -> None:
    """Masks that are offset by some frames agree with each other, so no later check would catch them."""
    if len(masks) != len(images) or masks == images or set(masks).isdisjoint(images):
        return
    if len({mask - image for mask, image in zip(masks, images, strict=True)}) == 1:
        raise UserError(
            f"{camera}'s masks in {folder} are numbered {listed_ranges(masks)}, but its images "
            f"{listed_ranges(images)}: number them alike or, if they are, remove the masks that have no image."
        )
