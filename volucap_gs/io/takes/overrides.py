"""The overrides folder: masks that the operator has fixed, as <camera>/<frame>.png."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, ValidationError

from volucap_gs.core.checksums import checksum
from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import listed
from volucap_gs.core.names import absolute, child_named, children, is_image, match_names
from volucap_gs.core.publish import atomic_write
from volucap_gs.core.sampling import sample_evenly
from volucap_gs.io.colmap.writer import image_names
from volucap_gs.io.takes.layouts import index_by_frame, numbered_images
from volucap_gs.io.takes.options import TakeOptions
from volucap_gs.scene.take import ImageFiles, Take

FOLDER_NAME = "overrides"
PHOTOS_FOLDER = "_photographs"
OWNER_FILE = "take.json"
_VERSION_1_OWNER_FILE = "take.txt"  # it holds the take's path
_SAMPLED_BYTES, _SAMPLED_CAMERAS, _COMPARED_IMAGES = 1 << 18, 5, 15


class _Owner(BaseModel):
    """The take that the masks were made for, by a sample of its images."""

    version: int = 2
    folder: str
    images: list[tuple[int, str, str]] = []  # a file's frame number, its camera, and a checksum


def _image_checksum(shot: ImageFiles) -> str:
    """Of its size and a part from its middle, since it may be a long video."""
    with shot.image.open("rb") as file:
        file.seek((size := shot.image.stat().st_size) // 2)
        return checksum(f"{size} ".encode() + file.read(_SAMPLED_BYTES))


def _read_owner(folder: Path) -> _Owner | None:
    path = folder / OWNER_FILE if (folder / OWNER_FILE).is_file() else folder / _VERSION_1_OWNER_FILE
    try:
        text = path.read_text(encoding="utf-8-sig")
        return _Owner.model_validate_json(text) if path.name == OWNER_FILE else _Owner(version=1, folder=text.strip())
    except FileNotFoundError:
        return None
    except (UnicodeDecodeError, ValidationError):
        raise UserError(f"{path} is damaged or not UTF-8 text: delete it if these masks are this take's.") from None


def write_owner(take: Take, folder: Path, frames: Iterable[int]) -> None:
    earlier = _read_owner(folder) if has_overrides(folder) else None
    images = {(frame, name): each for frame, name, each in (earlier.images if earlier else ())}
    for frame in frames:
        for name in sample_evenly(list(take.shots[frame]), _SAMPLED_CAMERAS):
            with suppress(OSError):
                images[frame + take.frame_offsets.get(name, 0), name] = _image_checksum(take.shots[frame][name])
    owner = _Owner(folder=str(take.folder.resolve()), images=[(*key, each) for key, each in sorted(images.items())])
    with atomic_write(folder / OWNER_FILE, folder) as temp_file:
        temp_file.write_text(owner.model_dump_json(), encoding="utf-8")
    if earlier and earlier.version == 1:
        (folder / _VERSION_1_OWNER_FILE).unlink()


def has_overrides(folder: Path) -> bool:
    return any(map(is_image, folder.glob("*/*")))


def _require_same_take(take: Take, folder: Path) -> None:
    """Takes of two days may share a name and a path. Overrides are never filtered, so nothing else would catch it."""
    if not (has_overrides(folder) and (owner := _read_owner(folder))):
        return
    present = [each for each in owner.images if each[1] in take.shots.get(each[0], ())]
    matches = []
    for frame, name, stored in sample_evenly(present, _COMPARED_IMAGES):
        with suppress(OSError):
            if take.shots[frame][name].image.stat().st_size:
                matches.append(_image_checksum(take.shots[frame][name]) == stored)
    if not (any(matches) if matches else owner.version > 1 or owner.folder == str(take.folder.resolve())):
        name = OWNER_FILE if owner.version > 1 else _VERSION_1_OWNER_FILE
        raise UserError(
            f"The masks in {folder} were made for other images, in {owner.folder}: move that folder away, "
            f"or if they do fit this take, delete {name} in it."
        )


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
    return absolute(options.out_root / take.name / name)


def _is_mended_since(view: ImageFiles) -> bool:
    """Whether the given mask was saved after its override. A copied take's images are new too."""
    assert view.mask and view.override
    image, mask, override = (path.stat().st_mtime for path in (view.image, view.mask, view.override))
    return image < override < mask


def with_overrides(take: Take, options: TakeOptions) -> Take:
    if (folder := _folder_for(take, options)) is None:
        return take
    _require_same_take(take, folder)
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
    overridden = [view for each in views.values() for view in each.values() if view.override and view.mask]
    if older := [each.override for each in overridden if _is_mended_since(each)]:
        names = listed(f"{path.parent.name}/{path.name}" for path in filter(None, older))
        warnings.append(f"Newer masks in the take are not used, since overrides win: delete {names} in {folder}.")
    if unused:
        warnings.append(f"Not used, in {folder} but matching no view: {listed(unused)}.")
    return replace(take, shots=views, overrides=folder, warnings=tuple(warnings))


def claim_overrides(take: Take) -> None:
    """Ties masks that were put in the folder by hand to this take, as `mask` does with its own."""
    frames = {frame for frame, shots in take.shots.items() if any(shot.override for shot in shots.values())}
    with suppress(OSError):  # the folder may be read-only
        if take.overrides and (new := frames - frames_of_folder(take.overrides, take)):
            write_owner(take, take.overrides, new)


def frames_of_folder(folder: Path, take: Take) -> set[int]:
    """The frames that this folder is known to be for. One inside the take is for all of them."""
    if folder.is_relative_to(take.folder):
        return set(take.frames) if folder.is_dir() else set()
    with suppress(UserError):
        if owner := _read_owner(folder):
            return {frame for frame, _, _ in owner.images}
    return set()
