"""Detects a calibration's format, and finds its files in a folder."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from lxml import etree

from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import listed
from volucap_gs.core.names import child_named, children, folded
from volucap_gs.io.colmap.reader import is_model_file, model_files, model_suffix, sparse_model
from volucap_gs.io.rigs.actorshq import is_actorshq
from volucap_gs.io.rigs.mapped_xml import mapping_matches
from volucap_gs.io.rigs.metashape import is_metashape
from volucap_gs.io.rigs.opencv import Fields, cameras_of_file, has_lens, has_pose
from volucap_gs.io.rigs.parsers import YAML_SUFFIXES, MalformedXml, parse_json, parse_xml, read_text, xml_parser
from volucap_gs.io.rigs.realityscan import is_realityscan
from volucap_gs.io.rigs.rig_mapping import RigMapping, built_in_mappings
from volucap_gs.io.rigs.transforms_json import is_transforms

_XML_SUFFIXES = (".xml", ".mcal", ".qca", ".qca.txt")
_UTF8_SUFFIXES = (".json", ".toml", *YAML_SUFFIXES)
_FOLDER_NAMES = ("calibration", "calibrations", "calib")
_KEYWORDS = re.compile(rb"calibrat|intrinsic|extrinsic|distortion|opencv|transform_matrix", re.IGNORECASE)
_STANDARD_NAMES = ("transforms", "intri", "extri")


class RigFormat(Enum):
    METASHAPE = auto()
    OPENCV = auto()
    COLMAP = auto()
    TRANSFORMS = auto()
    ACTORSHQ = auto()
    POSES_BOUNDS = auto()
    REALITYSCAN = auto()
    MAPPED = auto()
    UNKNOWN = auto()


@dataclass(frozen=True)
class CalibrationSource:
    path: Path  # the one file, or the folder of several
    kind: RigFormat
    files: tuple[Path, ...]
    mapping: RigMapping | None = None


def resolve_source(path: Path, mapping: RigMapping | None = None) -> CalibrationSource:
    if path.is_dir():
        if found := find_source(path, mapping):
            return found
        if any(map(is_model_file, children(path))):
            return _colmap_source(path)
        raise UserError(f"{path} holds no calibration: give the calibration's own file or folder.")
    if is_model_file(path) and path.exists():
        return _colmap_source(path.parent)
    if path.suffix.lower() == ".xmp" and is_realityscan(path) and (sidecars := _xmp_source(path.parent)):
        return sidecars
    source = CalibrationSource(path, RigFormat.MAPPED, (path,), mapping) if mapping else _file_source(path)
    if source.kind is RigFormat.OPENCV and (partner := _companion_file(path)):
        return CalibrationSource(path, RigFormat.OPENCV, tuple(sorted((path, partner))))
    return source


def find_source(folder: Path, mapping: RigMapping | None = None) -> CalibrationSource | None:
    """A file or folder called `calibration` wins; without one, there must be only one."""
    sources = _sources_among(folder, children(folder), mapping)
    places = (folder / "0", folder) if folded(folder.name) == "sparse" else (folder,)
    if model := next(filter(model_suffix, places), None) or sparse_model(folder):
        sources.append(_colmap_source(model))
    subfolders = [child for child in children(folder) if child.is_dir()]
    named = [source for source in sources if source.path != folder and folded(source.path.stem) == "calibration"]
    named += filter(None, (find_source(child, mapping) for child in subfolders if folded(child.name) in _FOLDER_NAMES))
    known = named or [source for source in sources if source.kind is not RigFormat.UNKNOWN]
    # These come second, since other tools export them beside a calibration that says more.
    known = known or list(
        filter(None, [_secondary_source(folder, subfolders) or _joined_across_subfolders(folder, subfolders)])
    )
    sources = known or sources
    if len(sources) > 1:
        names = listed(source.files[0].relative_to(folder).as_posix() for source in sources)
        raise UserError(f"{folder} holds several calibrations ({names}): choose one with --calibration.")
    return sources[0] if sources else None


def _xmp_source(folder: Path) -> CalibrationSource | None:
    files = tuple(path for path in children(folder) if path.suffix.lower() == ".xmp" and is_realityscan(path))
    return CalibrationSource(folder, RigFormat.REALITYSCAN, files) if files else None


def _secondary_source(folder: Path, subfolders: list[Path]) -> CalibrationSource | None:
    if poses := child_named(folder, "poses_bounds.npy"):
        return _file_source(poses)
    for path in (each for each in children(folder) if each.suffix.lower() == ".csv" and each.is_file()):
        with suppress(UserError):
            if is_actorshq(path):
                return _file_source(path)
    places = [folder, *(each for each in subfolders if folded(each.name) == "images")]
    return next(filter(None, map(_xmp_source, places)), None)


def _file_source(path: Path) -> CalibrationSource:
    suffix, files = path.suffix.lower(), (path,)
    if suffix == ".npy":
        return CalibrationSource(path, RigFormat.POSES_BOUNDS, files)
    if suffix == ".csv":
        return CalibrationSource(path, RigFormat.ACTORSHQ if is_actorshq(path) else RigFormat.UNKNOWN, files)
    if suffix == ".json" and is_transforms(parse_json(path)):
        return CalibrationSource(path, RigFormat.TRANSFORMS, files)
    if suffix in _UTF8_SUFFIXES:
        return CalibrationSource(path, RigFormat.OPENCV if cameras_of_file(path) else RigFormat.UNKNOWN, files)
    try:
        root = parse_xml(path)
    except MalformedXml:
        if path.name.lower().endswith(_XML_SUFFIXES):
            raise
        return CalibrationSource(path, RigFormat.UNKNOWN, files)
    if root.tag.lower() == "opencv_storage":
        return CalibrationSource(path, RigFormat.OPENCV, files)
    if is_metashape(root):
        return CalibrationSource(path, RigFormat.METASHAPE, files)
    mapping = next((each for each in built_in_mappings().values() if mapping_matches(each, root)), None)
    return CalibrationSource(path, RigFormat.MAPPED if mapping else RigFormat.UNKNOWN, files, mapping)


def candidate_source(path: Path, mapping: RigMapping | None) -> CalibrationSource | None:
    """An unreadable file is still a candidate if it mentions calibration, so that its error is reported."""
    with suppress(UserError):
        if mapping and mapping_matches(mapping, parse_xml(path)):
            return CalibrationSource(path, RigFormat.MAPPED, (path,), mapping)
    with suppress(UserError):
        source = _file_source(path)
        if source.kind is RigFormat.OPENCV and not cameras_of_file(path) and folded(path.stem) != "calibration":
            return None  # a chessboard's description, say
        if source.kind is not RigFormat.UNKNOWN:
            return source
        if path.suffix.lower() in _UTF8_SUFFIXES and folded(path.stem) != "calibration":
            return None  # settings and reports; a mapping could not read it either
    return CalibrationSource(path, RigFormat.UNKNOWN, (path,)) if _mentions_calibration(path) else None


def _mentions_calibration(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(2**16)
    with suppress(etree.XMLSyntaxError):  # the parser decodes as much of a damaged XML file as it can
        if (root := etree.fromstring(head, xml_parser(recover=True))) is not None:
            head += etree.tostring(root)
    return folded(path.stem) in _STANDARD_NAMES or bool(_KEYWORDS.search(os.fsencode(path.name) + head))


def _is_text(path: Path) -> bool:
    try:
        read_text(path)
    except UserError:
        return False
    return True


def _sources_among(folder: Path, paths: Iterable[Path], mapping: RigMapping | None) -> list[CalibrationSource]:
    files = [path for path in paths if path.name.lower().endswith(_XML_SUFFIXES + _UTF8_SUFFIXES) and path.is_file()]
    files = [path for path in files if not folded(path.name).startswith("volucap-")]
    sources = [source for path in files if (source := candidate_source(path, mapping))]
    parts = [each.path for each in sources if each.kind is RigFormat.OPENCV and not _is_whole_rig(each.path)]
    # An unreadable file among the parts must be an error, not a rig with one camera fewer.
    unknown = {each.path for each in sources if each.kind is RigFormat.UNKNOWN}
    suffixes = {part.suffix.lower() for part in parts}
    for path in files:
        suffix = path.suffix.lower()
        if suffix in suffixes and (path in unknown or (suffix in _UTF8_SUFFIXES and not _is_text(path))):
            parts.append(path)
    if len(parts) < 2:
        return sources
    others = [each for each in sources if each.path not in parts]
    return [CalibrationSource(folder, RigFormat.OPENCV, tuple(parts)), *others]


def _is_whole_rig(path: Path) -> bool:
    return sum(has_lens(fields) and has_pose(fields) for _, fields in cameras_of_file(path)) > 1


def _joined_across_subfolders(folder: Path, subfolders: list[Path]) -> CalibrationSource | None:
    """cam1/config.xml, cam2/config.xml and so on; or intrinsic/ and extrinsic/. A day's takes look like neither."""
    paths: list[Path] = []
    for subfolder in subfolders:
        with suppress(UserError):  # an unreadable folder, such as a drive's System Volume Information
            paths += children(subfolder)
    joined = next((source for source in _sources_among(folder, paths, None) if source.path == folder), None)
    if joined is None:
        return None
    by_folder: dict[Path, list[tuple[str, Fields]]] = defaultdict(list)
    for path in joined.files:
        by_folder[path.parent] += cameras_of_file(path)
    is_by_camera = all(len({name for name, _ in cameras}) == 1 for cameras in by_folder.values())
    is_split = not any(
        any(has_lens(fields) for _, fields in cameras) and any(has_pose(fields) for _, fields in cameras)
        for cameras in by_folder.values()
    )
    return joined if len(by_folder) > 1 and (is_by_camera or is_split) else None


def _companion_file(path: Path) -> Path | None:
    """extri.yml for intri.yml, and the reverse."""
    other = re.sub(r"(in|ex)tr", lambda half: "extr" if half[1] == "in" else "intr", path.name.lower())
    return child_named(path.parent, other) if other != path.name.lower() else None


def _colmap_source(folder: Path) -> CalibrationSource:
    if not model_suffix(folder):
        raise UserError(
            f"{folder} holds only part of a COLMAP model: it needs cameras, images and points3D (which may be empty), "
            "all as .txt or all as .bin."
        )
    return CalibrationSource(folder, RigFormat.COLMAP, tuple(model_files(folder).values()))
