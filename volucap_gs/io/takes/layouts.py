"""Detects a take's layout (camera folders, frame folders or videos) by matching names against the cameras'."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import listed
from volucap_gs.core.names import children, children_named, folded, is_image, match_names, without_image_suffix
from volucap_gs.io.media.video import is_video
from volucap_gs.scene.take import Layout

FOOTAGE_FOLDERS = "frames", "images", "videos", "rgbs", "rgb"
MASK_FOLDERS = "masks", "mask", "mattes", "_mask"
PLATE_FOLDERS = "cleanplate", "cleanplates", "clean_plate", "plates"
OTHER_FOLDERS = {*PLATE_FOLDERS, *MASK_FOLDERS, "overrides", "sparse"}
_MASK_WORD = re.compile(r"(?:^|[._ -])(?:mask|matte)(?:[._ -]|(?=[0-9])|$)", re.IGNORECASE)
MAX_FILES = 2_000_000


class NumberedFile(NamedTuple):
    frame: int | None  # None for a video, or an image whose name does not say
    path: Path


CameraFiles = dict[str, list[NumberedFile]]  # by the camera's name on disk


@dataclass(frozen=True)
class Footage:
    layout: Layout
    folder: Path
    files: CameraFiles
    masks: "Footage | None" = None  # those that lie beside these images

    def match_score(self, labels: Collection[str]) -> tuple[float, int]:
        """How well its cameras match these labels: intersection over union, then the number of exact matches."""
        matches = match_names(labels, self.files)
        exact = sum(without_image_suffix(label) == name for label, name in matches.items())
        return len(matches) / (len(labels) + len(self.files) - len(matches)), exact


def check_file_count(folder: Path, count: int) -> None:
    if count > MAX_FILES:
        raise UserError(f"{folder} holds more than {MAX_FILES:,} files: split it into shorter takes.")


def base_name(path: Path) -> str:
    """`A`, for A.jpg and for its masks A.png, A.jpg.png, Metashape's A_mask.png and RealityScan's A.jpg.mask.png."""
    return without_image_suffix("_".join(filter(None, _MASK_WORD.split(path.stem))) or path.stem)


def is_mask_name(path: Path, siblings: Collection[str]) -> bool:
    """Whether a file among images is named as a mask. `siblings` are the names in its folder."""
    return bool(_MASK_WORD.search(path.stem)) or path.stem in siblings


def _split_masks(paths: list[Path]) -> tuple[list[Path], list[Path]]:
    """Images, and the masks among them. Files that are all named as masks are in a folder of masks."""
    names = {path.name for path in paths}
    masks = {path for path in paths if is_mask_name(path, names)}
    return ([path for path in paths if path not in masks], sorted(masks)) if len(masks) < len(paths) else (paths, [])


def trailing_number(name: str) -> int | None:
    return int(digits[0]) if (digits := re.search(r"[0-9]+$", name)) else None


def without_frame_number(names: Sequence[str], frame: int) -> list[str]:
    """CAM01 for CAM01_000012 or 12_CAM01, if all of frame 12's names repeat its number so."""
    for regex in (rf"(.+)[-_./ ]0*{frame}", rf"0*{frame}[-_./ ](.+)"):
        matches = [match for name in names if (match := re.fullmatch(regex, name))]
        if len(matches) == len(names) > 1:
            return [match[1] for match in matches]
    return list(names)


def _candidates(folder: Path, files: dict[str, list[Path]]) -> list[Footage]:
    """Every layout's reading of these files, which are by subfolder; "" is the folder itself."""
    images = {name: found for name, paths in files.items() if name and (found := list(filter(is_image, paths)))}
    videos = [
        (name or base_name(path), None, path) for name, paths in files.items() for path in filter(is_video, paths)
    ]
    stills = [(base_name(path), 1, path) for path in filter(is_image, files[""])]
    return [
        Footage(Layout.CAMERA_FOLDERS, folder, {name: numbered_images(paths) for name, paths in images.items()}),
        Footage(Layout.FRAME_FOLDERS, folder, group_by_camera(_frame_folder_images(images))),
        Footage(Layout.VIDEOS, folder, group_by_camera(videos, key=str)),
        Footage(Layout.STILLS, folder, group_by_camera(stills, key=str)),
    ]


def scan_folder(folder: Path, labels: Collection[str], expected: Layout | None = None) -> Footage | None:
    """`expected` breaks the tie where cameras and frames are numbered alike. Stills are found only if expected."""
    stills = expected is Layout.STILLS
    entries, contents, count = children(folder), {}, 0
    for child in entries:
        if child.is_dir() and folded(child.name) not in OTHER_FOLDERS:
            contents[child.name] = children(child)
            count += len(contents[child.name])
            check_file_count(folder, count)
    contents[""] = entries
    split = {name: _split_masks([p for p in paths if is_image(p) or is_video(p)]) for name, paths in contents.items()}
    for name, paths in contents.items():  # as in CAM01/mask/pha/000001.png
        inner = (each for each in paths if name and folded(each.name) in MASK_FOLDERS)
        split[name][1].extend(path for each in inner for path in sorted(each.rglob("*")) if is_image(path))
    own, masks = (_candidates(folder, {name: each[side] for name, each in split.items()}) for side in (0, 1))
    beside = {each.layout: each for each in masks if each.files}
    candidates = [replace(each, masks=beside.get(each.layout) or next(iter(beside.values()), None)) for each in own]
    candidates = [each for each in candidates if (each.layout is Layout.STILLS) == stills]
    scores = {each.layout: each.match_score(labels) for each in candidates if each.files}
    if not scores:
        return None
    best = [each for each in candidates if scores.get(each.layout) == max(scores.values())]
    if scores.get(Layout.CAMERA_FOLDERS) == scores.get(Layout.FRAME_FOLDERS) == max(scores.values()) > (0, 0):
        if expected not in (Layout.CAMERA_FOLDERS, Layout.FRAME_FOLDERS):
            raise UserError(
                f"The folders in {folder} could be cameras or frames: say which with a pattern such as "
                f'--pattern "{folder.name}/{{camera}}/{{frame}}.*".'
            )
        return next(each for each in best if each.layout is expected)
    return best[0]


def find_footage(take: Path, labels: Collection[str], expected: Layout | None = None) -> Footage | None:
    """In a folder of a usual name, or else in the take's own. Footage of other cameras is returned as a last resort."""
    unmatched, folders = None, list(filter(Path.is_dir, (*children_named(take, FOOTAGE_FOLDERS), take)))
    # Stills come last, since a take may also hold the photographs that it was calibrated from.
    for layout, folder in product((None if expected is Layout.STILLS else expected, Layout.STILLS), folders):
        found = scan_folder(folder, labels, layout)
        if found and found.match_score(labels)[0]:
            return found
        if found and (folder != take or found.layout is Layout.VIDEOS or len(found.files) > 1):
            unmatched = unmatched or found
    return unmatched


def numbered_images(paths: Iterable[Path]) -> list[NumberedFile]:
    return [NumberedFile(trailing_number(base_name(path)), path) for path in paths]


def group_by_camera(entries: Iterable[tuple[str, int | None, Path]], key: Callable[[str], str] = folded) -> CameraFiles:
    """Each entry is a camera's name, a frame number and a path. Names with one `key` take the first spelling."""
    files: CameraFiles = {}
    spellings: dict[str, str] = {}
    for name, frame, path in entries:
        files.setdefault(spellings.setdefault(key(name), name), []).append(NumberedFile(frame, path))
    return files


def _frame_folder_images(images: dict[str, list[Path]]) -> Iterator[tuple[str, int, Path]]:
    for folder_name, paths in images.items():
        if (frame := trailing_number(folder_name)) is not None:
            for name, path in zip(without_frame_number(list(map(base_name, paths)), frame), paths, strict=True):
                yield name, frame, path


def index_by_frame(files: Sequence[NumberedFile], warnings: list[str]) -> dict[int, Path]:
    """Paths by frame number. Two for one frame are an error, and those without a number get a warning."""
    numbered: dict[int, Path] = {}
    for frame, path in files:
        if frame is not None and (first := numbered.setdefault(frame, path)) != path:
            other = path.name if path.parent == first.parent else path
            raise UserError(f"{first} and {other} are both frame {frame}: move one of them away.")
    if unnumbered := [path for frame, path in files if frame is None]:
        where, names = "/".join(unnumbered[0].parts[-3:-1]), listed(path.name for path in unnumbered)
        warnings.append(f"Left out of {where}, with no frame number at the end of the name: {names}.")
    return numbered
