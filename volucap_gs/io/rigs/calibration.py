"""Reads a calibration in any supported format, as a rig in the file's own world coordinates.

Some files state no image size. Their lenses have a width and height of 0 (`Lens.has_size` is False), and
`lens.sized(width, height)` completes one from an image of that camera. It leaves other lenses as they are.

`Rig.calibrated` holds the cameras as read. Narrow a rig with `dataclasses.replace`, and find the stage from
`rig.stage_cameras`, so that it does not depend on which cameras a take has.
"""

from dataclasses import replace
from pathlib import Path

from volucap_gs.core.errors import UserError
from volucap_gs.io.colmap.reader import read_model
from volucap_gs.io.rigs.actorshq import read_actorshq
from volucap_gs.io.rigs.mapped_xml import read_mapped
from volucap_gs.io.rigs.metashape import read_metashape
from volucap_gs.io.rigs.opencv import read_opencv
from volucap_gs.io.rigs.poses_bounds import read_poses_bounds
from volucap_gs.io.rigs.realityscan import read_realityscan
from volucap_gs.io.rigs.rig_mapping import built_in_mappings, load_mapping, mapping_file
from volucap_gs.io.rigs.search import CalibrationSource, RigFormat, candidate_source, find_source, resolve_source
from volucap_gs.io.rigs.transforms_json import read_transforms
from volucap_gs.io.rigs.validation import check_cameras
from volucap_gs.scene.camera import Rig


def read_calibration(path: Path, mapping: str | None = None) -> Rig:
    """`path` is a file or a folder; `mapping` is a built-in rig mapping's name or a TOML file."""
    source = _source(path, mapping)
    rig = _read(source)
    check_cameras(source.path, rig.cameras)
    return replace(rig, calibrated=rig.cameras)


def find_calibration(folder: Path, mapping: str | None = None) -> Path | None:
    """The calibration that lies in a take's or a day's folder. It is that folder itself if it is several files."""
    source = find_source(folder, load_mapping(mapping) if mapping else None)
    return source.path if source else None


def is_in_another_format(path: Path, mapping: str) -> bool:
    """Whether this is a file that the mapping does not fit, and that can be read without it."""
    loaded = load_mapping(mapping)
    source = candidate_source(path, loaded) if path.is_file() else None
    return source is not None and source.kind is not RigFormat.UNKNOWN and source.mapping is not loaded


def calibration_files(path: Path, mapping: str | None = None) -> list[Path]:
    """Every file that `read_calibration` reads for these arguments."""
    own_mapping = mapping_file(mapping) if mapping else None
    return [*_source(path, mapping).files, *filter(None, [own_mapping])]


def _source(path: Path, mapping: str | None) -> CalibrationSource:
    loaded = load_mapping(mapping) if mapping else None
    source = resolve_source(path, loaded)
    # A search suppresses errors, so an unidentified file is read again to raise its own.
    return resolve_source(source.path, loaded) if source.kind is RigFormat.UNKNOWN else source


def _read(source: CalibrationSource) -> Rig:
    if source.mapping:
        return read_mapped(source.path, source.mapping)
    match source.kind:
        case RigFormat.METASHAPE:
            return read_metashape(source.path)
        case RigFormat.OPENCV:
            return read_opencv(source.path, source.files)
        case RigFormat.TRANSFORMS:
            return read_transforms(source.path)
        case RigFormat.ACTORSHQ:
            return read_actorshq(source.path)
        case RigFormat.POSES_BOUNDS:
            return read_poses_bounds(source.path)
        case RigFormat.REALITYSCAN:
            return read_realityscan(source.path, source.files)
        case RigFormat.COLMAP:
            return Rig(tuple(read_model(source.path)[0]), format="COLMAP")
    mapped = ", ".join(each.name for each in built_in_mappings().values())
    raise UserError(
        f"{source.path} is in none of the known formats (Metashape XML, OpenCV, COLMAP, transforms.json, Anipose, "
        f"ActorsHQ, poses_bounds.npy, RealityScan XMP, {mapped}): export one of them, or describe your XML in a rig "
        "mapping and give it with --mapping (see docs/rig-mappings.md)."
    )
