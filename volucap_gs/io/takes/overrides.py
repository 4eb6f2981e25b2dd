"""The overrides folder: masks that the operator has fixed, as <camera>/<frame>.png."""

from dataclasses import replace
from pathlib import Path

from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import listed
from volucap_gs.core.names import absolute, child_named, children, is_image, match_names
from volucap_gs.io.colmap.writer import image_names
from volucap_gs.io.takes.layouts import index_by_frame, numbered_images
from volucap_gs.io.takes.options import TakeOptions
from volucap_gs.scene.take import Take

FOLDER_NAME = "overrides"
PHOTOS_FOLDER = "_photographs"
OWNER_FILE = "take.txt"


def camera_folders(take: Take) -> dict[str, str]:
    return image_names([camera.name for camera in take.rig.cameras], "")


def _folder_for(take: Take, options: TakeOptions) -> Path | None:
    """The one that was named; else one that the operator put in the take; else one beside the take's results."""
    if chosen := options.overrides or child_named(take.folder, FOLDER_NAME):
        return absolute(chosen)
    if options.out_root is None:
        return None
    # A prepared folder has its take's name, but different images.
    name = FOLDER_NAME if take.name == take.folder.name else f"{FOLDER_NAME}-{take.folder.name}"
    folder = absolute(options.out_root / take.name / name)
    owner_file = folder / OWNER_FILE
    # Takes of two days may share a name. Overrides are never filtered, so nothing else would catch a mix-up.
    if owner_file.is_file() and any(map(is_image, folder.glob("*/*"))):
        try:
            owner = owner_file.read_text(encoding="utf-8-sig").strip()
        except UnicodeDecodeError:
            raise UserError(
                f"{owner_file} is not UTF-8 text: save it again as UTF-8, or delete it if these masks are this take's."
            ) from None
        if owner != str(take.folder.resolve()):
            raise UserError(
                f"The masks in {folder} were made for {owner}: if that take has only moved, "
                f"delete {OWNER_FILE} there; if this is another, choose another --out-root."
            )
    return folder


def with_overrides(take: Take, options: TakeOptions) -> Take:
    if (folder := _folder_for(take, options)) is None:
        return take
    entries = children(folder) if folder.is_dir() else []
    present = [each.name for each in entries if each.is_dir() and each.name != PHOTOS_FOLDER]
    camera_of = {name: camera for camera, name in camera_folders(take).items()}
    matches = match_names(camera_of, present)
    skipped = match_names(take.skipped, present).values()
    warnings = list(take.warnings)
    unused = [f"{name}/" for name in present if name not in {*matches.values(), *skipped}]
    unused += [each.name for each in entries if is_image(each)]
    views = {frame: dict(each) for frame, each in take.shots.items()}
    for name, found in matches.items():
        camera, paths = camera_of[name], filter(is_image, children(folder / found))
        for frame, path in index_by_frame(numbered_images(paths), warnings).items():
            if camera in views.get(frame, ()):
                views[frame][camera] = replace(views[frame][camera], override=path)
            else:
                unused.append(f"{found}/{path.name}")
    if unused:
        warnings.append(f"Not used, in {folder} but matching no view: {listed(unused)}.")
    return replace(take, shots=views, overrides=folder, warnings=tuple(warnings))
