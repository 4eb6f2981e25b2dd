"""Which format a file is in, and which files of a folder make a calibration."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import listed
from volucap_gs.core.names import child_named, children, folded
from volucap_gs.io.colmap.reader import is_model_file, model_files, model_suffix
from volucap_gs.io.rigs.mapped_xml import fits
from volucap_gs.io.rigs.metashape import is_metashape
from volucap_gs.io.rigs.opencv_fields import Fields
from volucap_gs.io.rigs.opencv_rig import cameras_of_file, has_lens, has_pose
from volucap_gs.io.rigs.opencv_storage import YAML_SUFFIXES, is_opencv_xml
from volucap_gs.io.rigs.rig_mapping import RigMapping, built_in_mappings
from volucap_gs.io.rigs.transforms_json import is_transforms, parse_json
from volucap_gs.io.rigs.validation import file_bytes
from volucap_gs.io.rigs.xml_values import parse_xml

SUFFIXES = (".xml", ".mcal", ".qca", ".qca.txt", ".json", *YAML_SUFFIXES)
FOLDER_NAMES = ("calibration", "calibrations", "calib")
_CALIBRATION_WORDS = re.compile(rb"calibrat|intrinsic|extrinsic|distortion|opencv|transform_matrix", re.IGNORECASE)


class Kind(Enum):
    METASHAPE = auto()
    OPENCV = auto()
    COLMAP = auto()
    TRANSFORMS = auto()
    MAPPED = auto()
    UNKNOWN = auto()


@dataclass(frozen=True)
class Source:
    path: Path  # the one file, or the folder of several
    kind: Kind
    files: tuple[Path, ...]
    mapping: RigMapping | None = None


def source_at(path: Path, mapping: RigMapping | None = None) -> Source:
    if path.is_dir():
        if found := source_in(path, mapping):
            return found
        if any(map(is_model_file, children(path))):
            return _colmap_source(path)
        raise UserError(f"{path} holds no calibration: give the calibration's own file or folder.")
    if is_model_file(path) and path.exists():
        return _colmap_source(path.parent)
    source = Source(path, Kind.MAPPED, (path,), mapping) if mapping else _file_source(path)
    if source.kind is Kind.OPENCV and (partner := _other_half(path)):
        return Source(path, Kind.OPENCV, tuple(sorted((path, partner))))
    return source


def source_in(folder: Path, mapping: RigMapping | None = None) -> Source | None:
    """A file or folder called `calibration` wins; without one, there must be only one."""
    sources = _sources_among(folder, children(folder), mapping)
    if model := _colmap_folder(folder):
        sources.append(_colmap_source(model))
    subfolders = [child for child in children(folder) if child.is_dir()]
    named = [source for source in sources if source.path != folder and folded(source.path.stem) == "calibration"]
    named += filter(None, (source_in(child, mapping) for child in subfolders if folded(child.name) in FOLDER_NAMES))
    sources = named or [source for source in sources if source.kind is not Kind.UNKNOWN] or sources
    if len(sources) > 1:
        names = listed(source.files[0].relative_to(folder).as_posix() for source in sources)
        raise UserError(f"{folder} holds several calibrations ({names}): choose one with --calibration.")
    return sources[0] if sources else _one_a_subfolder(folder, subfolders)


def _file_source(path: Path) -> Source:
    kind, mapping, suffix = Kind.UNKNOWN, None, path.suffix.lower()
    if suffix == ".json" and is_transforms(parse_json(path)):
        kind = Kind.TRANSFORMS
    elif suffix in (".json", *YAML_SUFFIXES):
        kind = Kind.OPENCV if cameras_of_file(path) else Kind.UNKNOWN
    elif suffix == ".xml" or b"<" in file_bytes(path)[:16]:
        root = parse_xml(path)
        if is_opencv_xml(root):
            kind = Kind.OPENCV
        elif is_metashape(root):
            kind = Kind.METASHAPE
        elif mapping := next((each for each in built_in_mappings().values() if fits(each, root)), None):
            kind = Kind.MAPPED
    return Source(path, kind, (path,), mapping)


def candidate(path: Path, mapping: RigMapping | None) -> Source | None:
    """A file that we cannot read still counts if it speaks of calibration, so that its fault gets named."""
    with suppress(UserError):
        if mapping and fits(mapping, parse_xml(path)):
            return Source(path, Kind.MAPPED, (path,), mapping)
    unknown = Source(path, Kind.UNKNOWN, (path,))
    try:
        source = _file_source(path)
    except UserError:
        source = unknown
    else:
        if source.kind is not Kind.UNKNOWN:
            return source
        if path.suffix.lower() in (".json", *YAML_SUFFIXES) and folded(path.stem) != "calibration":
            return None  # settings and reports; a mapping could not read it either
    with path.open("rb") as file:
        start = file.read(2**16).replace(b"\0", b"")
    return unknown if _CALIBRATION_WORDS.search(path.name.encode(errors="replace") + start) else None


def _sources_among(folder: Path, paths: Iterable[Path], mapping: RigMapping | None) -> list[Source]:
    files = [path for path in paths if path.name.lower().endswith(SUFFIXES) and path.is_file()]
    sources = [source for path in files if (source := candidate(path, mapping))]
    parts = [source for source in sources if source.kind is Kind.OPENCV and not _is_whole_rig(source.path)]
    if not parts:
        return sources
    # A damaged file among its kind must stop the reading, not shrink the rig.
    suffixes = {part.path.suffix.lower() for part in parts}
    parts += [each for each in sources if each.kind is Kind.UNKNOWN and each.path.suffix.lower() in suffixes]
    if len(parts) == 1:
        return sources
    joined = Source(folder, Kind.OPENCV, tuple(part.path for part in parts))
    return [joined, *(source for source in sources if source not in parts)]


def _is_whole_rig(path: Path) -> bool:
    return sum(has_lens(fields) and has_pose(fields) for _, fields in cameras_of_file(path)) > 1


def _one_a_subfolder(folder: Path, subfolders: list[Path]) -> Source | None:
    """cam1/config.xml, cam2/config.xml and so on; or intrinsic/ and extrinsic/. A day's takes look like neither."""
    paths: list[Path] = []
    for subfolder in subfolders:
        with suppress(UserError):  # a closed folder, such as a drive's System Volume Information
            paths += children(subfolder)
    joined = next((source for source in _sources_among(folder, paths, None) if source.path == folder), None)
    if joined is None:
        return None
    held: dict[Path, list[tuple[str, Fields]]] = defaultdict(list)
    for path in joined.files:
        held[path.parent] += cameras_of_file(path)
    is_by_camera = all(len({name for name, _ in cameras}) == 1 for cameras in held.values())
    is_by_half = not any(
        any(has_lens(fields) for _, fields in cameras) and any(has_pose(fields) for _, fields in cameras)
        for cameras in held.values()
    )
    return joined if len(held) > 1 and (is_by_camera or is_by_half) else None


def _other_half(path: Path) -> Path | None:
    """extri.yml for intri.yml, and the reverse."""
    other = re.sub(r"(in|ex)tr", lambda half: "extr" if half[1] == "in" else "intr", path.name.lower())
    return child_named(path.parent, other) if other != path.name.lower() else None


def _colmap_folder(folder: Path) -> Path | None:
    sparse = child_named(folder, "sparse")
    places = [folder, sparse / "0", sparse] if sparse else [folder]
    if folded(folder.name) == "sparse":
        places.insert(0, folder / "0")
    return next(filter(model_suffix, places), None)


def _colmap_source(folder: Path) -> Source:
    if not model_suffix(folder):
        raise UserError(
            f"{folder} holds only part of a COLMAP model: it needs cameras, images and points3D (which may be empty), "
            "all as .txt or all as .bin."
        )
    return Source(folder, Kind.COLMAP, tuple(model_files(folder).values()))
