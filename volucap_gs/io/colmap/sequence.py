"""A take with one COLMAP folder per frame, each with its own cameras and points, as meshing tools export."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import listed, listed_ranges
from volucap_gs.core.names import child_named, children, children_named, folded, is_image, without_image_suffix
from volucap_gs.io.colmap.folder import ImageIndex, colmap_rig, find_model, open_colmap, pair_with_masks, take_name
from volucap_gs.io.colmap.reader import read_model, sparse_model
from volucap_gs.io.takes.layouts import (
    NumberedFile,
    check_file_count,
    index_by_frame,
    trailing_number,
    without_frame_number,
)
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.points import Points
from volucap_gs.scene.take import ImageFiles, Layout, Take


def open_colmap_take(folder: Path, reads_masks: bool) -> Take | None:
    """None unless the folder is a COLMAP folder, or holds one for each frame."""
    images = child_named(folder, "images")
    if images and images.is_dir() and any(map(is_image, children(images))) and sparse_model(folder):
        return open_colmap(folder, reads_masks)
    for holder in filter(Path.is_dir, (folder, *children_named(folder, ("colmap", "frames")))):
        numbered = [each for each in children(holder) if trailing_number(each.name) is not None]
        if any(each.is_dir() and child_named(each, "sparse") for each in numbered[:3]):
            return _open_sequence(folder, [each for each in numbered if each.is_dir()], reads_masks)
    return None


def read_frame_model(model: Path, frame: int) -> tuple[dict[str, Camera], Points | None]:
    """A frame's cameras, by their `folded` names."""
    cameras, points = read_model(model)
    names = _camera_names([camera.name.removeprefix("./") for camera in cameras], frame)
    return {folded(name): replace(camera, name=name) for camera, name in zip(cameras, names, strict=True)}, points


def _camera_names(image_names: Collection[str], frame: int) -> list[str]:
    return without_frame_number([without_image_suffix(name) for name in image_names], frame)


def _open_sequence(folder: Path, frame_folders: list[Path], reads_masks: bool) -> Take:
    """Models are large, so one is read here only if its frame has a new camera. The rest load with their frames."""
    views: dict[int, dict[str, ImageFiles]] = {}
    models: dict[int, Path] = {}
    cameras: dict[str, Camera] = {}
    looked_up: set[str] = set()
    masked_frames, first_points, count = set(), None, 0
    warnings: list[str] = []
    numbered = index_by_frame([NumberedFile(trailing_number(each.name), each) for each in frame_folders], warnings)
    for frame, frame_folder in sorted(numbered.items()):
        try:
            model = find_model(frame_folder)
            found, is_masked = _views_in(frame_folder, frame, reads_masks)
            if found.keys() - looked_up:
                posed, points = read_frame_model(model, frame)
                looked_up |= found.keys()
                cameras = posed | cameras
                first_points = first_points if models else points
        except UserError as error:
            warnings.append(f"Frame {frame} is left out: {error}")
            continue
        views[frame] = {cameras[key].name: view for key, view in found.items() if key in cameras}
        models[frame] = model
        masked_frames |= {frame} if is_masked else set()
        count += len(found)
        check_file_count(folder, count)
    if not models:
        raise UserError(f"No frame in {folder} is usable. {warnings[0]}")
    if unposed := sorted(looked_up - cameras.keys()):
        warnings.append(f"Left out, in images/ but not in the model: {listed(unposed)}.")
    if masked_frames and (unmasked := views.keys() - masked_frames):
        warnings.append(f"Left out, with no masks: frames {listed_ranges(unmasked)}.")
        views = {frame: each for frame, each in views.items() if frame in masked_frames}
    with_images = {name for each in views.values() for name in each}
    if missing := [camera.name for camera in cameras.values() if camera.name not in with_images]:
        warnings.append(f"Left out, in the model but with no image or no mask: {listed(missing)}.")
    return Take(
        name=take_name(frame_folders[0]) if folded(folder.name) == "colmap" else folder.name,
        folder=folder,
        calibration=models[min(models)],
        rig=colmap_rig(tuple(cameras.values()), with_images),
        shots=views,
        layout=Layout.COLMAP,
        masked=bool(masked_frames),
        points=first_points,
        models=models,
        warnings=tuple(warnings),
    )


def _views_in(folder: Path, frame: int, reads_masks: bool) -> tuple[dict[str, ImageFiles], bool]:
    """By the cameras' `folded` names. A view that lacks its mask is reported when its frame is read."""
    index = ImageIndex(child_named(folder, "images"))
    images = {name: index.exact[name] for name in sorted(index.exact.keys() - index.masks())}
    if not images:
        raise UserError(f"{folder / 'images'} holds no images: export it again.")
    views, is_masked = pair_with_masks(folder, images, reads_masks, [])
    names = dict(zip(images, _camera_names(images, frame), strict=True))
    return {folded(names[image]): view for image, view in views.items()}, is_masked
