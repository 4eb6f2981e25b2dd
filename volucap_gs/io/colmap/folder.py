"""A COLMAP training folder, ours or another tool's: images/, sparse/ and perhaps masks/."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import listed
from volucap_gs.core.names import (
    absolute,
    child_named,
    children_named,
    folded,
    is_image,
    unique_stems,
    without_image_suffix,
)
from volucap_gs.io.colmap.reader import model_suffix, read_model, sparse_model
from volucap_gs.io.media.image_reader import ImageReader
from volucap_gs.io.takes.layouts import MASK_FOLDERS, is_mask_name
from volucap_gs.scene.camera import Camera, Rig
from volucap_gs.scene.take import ImageFiles, Layout, Take

PREPARED_DIGITS = 6


class ImageIndex:
    """The images under a folder by relative path, found even if a copy changed their case or Unicode form."""

    def __init__(self, folder: Path | None) -> None:
        paths = sorted(filter(is_image, folder.rglob("*"))) if folder else []
        self.exact = {path.relative_to(folder).as_posix(): path for path in paths if folder}
        self.loose = {folded(name): path for name, path in self.exact.items()}

    def masks(self, posed: Collection[str] = ()) -> set[str]:
        """The files that are named as masks, unless they are among the `posed` images."""
        siblings = {path.name for path in self.exact.values()}
        return {name for name, path in self.exact.items() if name not in posed and is_mask_name(path, siblings)}

    def find(self, *names: str) -> Path | None:
        found = (self.exact.get(name) or self.loose.get(folded(name)) for name in names)
        return next(filter(None, found), None)


def open_colmap(folder: Path, reads_masks: bool = True) -> Take:
    """Opens it as a take of one frame. Cameras are named by their image, without its suffix."""
    folder = absolute(folder)
    model_folder = find_model(folder)
    cameras, points = read_model(model_folder)
    image_names = [camera.name for camera in cameras]
    if repeated := [name for name, count in Counter(image_names).items() if count > 1]:
        raise UserError(f"The COLMAP model in {model_folder} poses {listed(repeated)} twice: export it again.")
    warnings: list[str] = []
    views, masked = pair_with_masks(folder, _find_images(folder, image_names, warnings), reads_masks, warnings)
    names = unique_stems(image_names)
    calibrated = tuple(replace(camera, name=names[camera.name]) for camera in cameras)
    name, frame = (take_name(folder), int(folder.name)) if folder.name.isdecimal() else (folder.name, 1)
    return Take(
        name=name,
        folder=folder,
        calibration=model_folder,
        rig=colmap_rig(calibrated, {names[image] for image in views}),
        shots={frame: {names[image]: view for image, view in views.items()}},
        layout=Layout.COLMAP,
        masked=masked,
        points=points,
        warnings=tuple(warnings),
    )


def colmap_rig(calibrated: tuple[Camera, ...], with_images: set[str]) -> Rig:
    return Rig(tuple(each for each in calibrated if each.name in with_images), format="COLMAP", calibrated=calibrated)


def find_model(folder: Path) -> Path:
    if model := sparse_model(folder) or (model_suffix(folder) and folder):
        return model
    raise UserError(
        f"{folder} has no COLMAP model (cameras, images and points3D, as .bin or .txt, in sparse/0 or sparse): "
        "give the folder that holds images/ and sparse/."
    )


def _find_images(folder: Path, image_names: list[str], warnings: list[str]) -> dict[str, Path]:
    index = ImageIndex(child_named(folder, "images") or folder)
    images = {name: path for name in image_names if (path := index.find(name.removeprefix("./")))}
    if not images:
        raise UserError(f"{folder / 'images'} has none of the model's images ({listed(image_names)}): copy them there.")
    if missing := [name for name in image_names if name not in images]:
        warnings.append(f"Left out, in the model but not in images/: {listed(missing)}.")
    return images


def pair_with_masks(
    folder: Path, images: dict[str, Path], reads_masks: bool, warnings: list[str]
) -> tuple[dict[str, ImageFiles], bool]:
    masks_folder = next(iter(children_named(folder, MASK_FOLDERS)), None) if reads_masks else None
    index = ImageIndex(masks_folder)
    if is_beside := reads_masks and not index.exact:
        index = ImageIndex(masks_folder := child_named(folder, "images") or folder)
    views = {}
    for name, path in images.items():
        plain = name.removeprefix("./")
        stem = without_image_suffix(plain)
        names = f"{plain}.png", f"{plain}.mask.png", f"{stem}.mask.png", f"{stem}_mask.png"
        if mask := index.find(*names, *(() if is_beside else (f"{stem}.png", plain))):
            views[name] = ImageFiles(path, mask)
    if not views and (not reads_masks or (is_beside and not index.masks(images))):
        views = {name: ImageFiles(path) for name, path in images.items()}
        return views, reads_masks and ImageReader().alpha_holds_mattes(list(views.values()))
    if not views:
        raise UserError(
            f"No mask in {masks_folder} matches an image: "
            "name the mask of a.jpg a.jpg.png, a.jpg.mask.png or a_mask.png."
        )
    if missing := [name for name in images if name not in views]:
        warnings.append(f"Left out, with no mask: {listed(missing)}.")
    return views, True


def take_name(frame_folder: Path) -> str:
    above = [parent.name for parent in frame_folder.parents if parent.name]
    # `prepare` writes <take>/<settings>/colmap/000001.
    if len(frame_folder.name) == PREPARED_DIGITS and len(above) >= 3 and above[0] == "colmap":
        return above[2]
    return next((name for name in above if folded(name) != "colmap"), frame_folder.name)
