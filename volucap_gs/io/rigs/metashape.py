"""Metashape and PhotoScan camera XML."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from numpy.typing import NDArray

from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import listed
from volucap_gs.geometry.transforms import Similarity, invert_rigid, rigid
from volucap_gs.io.rigs import metashape_sensor as sensors
from volucap_gs.io.rigs.validation import BadValue, check_camera_count, split_pose
from volucap_gs.io.rigs.xml_values import (
    BadElement,
    Element,
    child_number,
    child_rotation,
    child_vector,
    is_enabled,
    numbers,
    parse_xml,
)
from volucap_gs.scene.camera import Camera, Rig

EXPORT = "File > Export > Export Cameras"


@dataclass(frozen=True)
class _Entry:
    """A usable <camera>, with the elements that it refers to."""

    camera: Element
    posed_by: Element  # itself, or its master
    sensor: Element
    calibration: Element

    @property
    def label(self) -> str:
        return self.camera.get("label", "")

    @property
    def component(self) -> str | None:
        return self.posed_by.get("component_id")


def is_metashape(root: Element) -> bool:
    """Also true of an exported lens, so that it is refused as that."""
    is_lens = root.tag == "calibration" and any(root.find(tag) is not None for tag in ("f", "fx"))
    return is_lens or next(root.iter("chunk"), None) is not None


def read_metashape(path: Path) -> Rig:
    """The usable cameras, in the file's order and in its world."""
    chunk = _aligned_chunk(path, parse_xml(path))
    entries, warnings = _usable_entries(path, chunk)
    # Components are not aligned to each other, so only one can be trained.
    component = Counter(entry.component for entry in entries).most_common(1)[0][0]
    if strays := [entry.label for entry in entries if entry.component != component]:
        warnings.append(f"{path.name}: left out, not aligned with the largest component: {listed(strays)}.")
    entries = [entry for entry in entries if entry.component == component]
    _check_labels_and_projections(path, entries)
    if rolling := [entry.label for entry in entries if _has_rolling_shutter(entry)]:
        warnings.append(f"{path.name}: rolling shutter is ignored, which can cost sharpness: {listed(rolling)}.")
    try:
        world_from_chunk = _world_from_chunk(chunk, component)
        cameras = tuple(_camera_in_chunk(entry).moved(world_from_chunk) for entry in entries)
    except BadElement as fault:
        raise UserError(f"{path}, {fault}: export the cameras again ({EXPORT}).") from fault
    return Rig(cameras, tuple(warnings), "Metashape")


def _aligned_chunk(path: Path, root: Element) -> Element:
    if root.tag == "calibration":
        raise UserError(f"{path} holds one lens and no camera poses: export the aligned cameras instead ({EXPORT}).")
    chunks = list(root.iter("chunk"))
    if not chunks:
        raise UserError(f"{path} is not Metashape camera XML (it has no <chunk>): export that with {EXPORT}.")
    aligned = [chunk for chunk in chunks if chunk.find("cameras//camera/transform") is not None]
    candidates = [chunk for chunk in aligned if is_enabled(chunk)] or aligned or chunks[:1]
    if len(candidates) > 1:
        labels = listed(chunk.get("label", "unnamed") for chunk in candidates)
        raise UserError(f"{path} holds several aligned chunks ({labels}): export only the one for this take.")
    return candidates[0]


def _usable_entries(path: Path, chunk: Element) -> tuple[list[_Entry], list[str]]:
    cameras = chunk.findall("cameras//camera")
    check_camera_count(path, len(cameras))
    camera_by_id = {camera.get("id", ""): camera for camera in cameras}
    sensor_by_id = {sensor.get("id"): sensor for sensor in chunk.findall("sensors/sensor")}
    entries, skipped = [], defaultdict(list)
    for camera in cameras:
        label, master_id = camera.get("label", "unnamed"), camera.get("master_id")
        is_slave = master_id is not None and camera.find("transform") is None
        posed_by = camera_by_id.get(str(master_id), camera) if is_slave else camera
        sensor = sensor_by_id.get(camera.get("sensor_id"))
        if not is_enabled(camera):
            skipped["disabled"].append(label)
        elif posed_by.find("transform") is None:
            skipped["not aligned"].append(label)
        elif sensor is None or (calibration := sensors.calibration_of(sensor)) is None:
            skipped["without a lens calibration"].append(label)
        else:
            entries.append(_Entry(camera, posed_by, sensor, calibration))
    if not entries:
        reasons = "".join(f", {len(labels)} {reason}" for reason, labels in skipped.items())
        raise UserError(
            f"{path} has no usable camera (0 of {len(cameras)}{reasons}): "
            "enable and align the cameras in Metashape, then export them again."
        )
    return entries, [f"{path.name}: left out, {reason}: {listed(labels)}." for reason, labels in skipped.items()]


def _check_labels_and_projections(path: Path, entries: list[_Entry]) -> None:
    counts = Counter(entry.label for entry in entries)
    if any(not label.strip() for label in counts):
        raise UserError(f"{path} has a camera without a label: label each camera with its folder's name.")
    if repeated := [label for label, count in counts.items() if count > 1]:
        raise UserError(
            f"{path} gives several cameras the same label ({listed(repeated)}): "
            "label each camera with its folder's name."
        )
    if others := [entry for entry in entries if sensors.projection_of(entry.sensor) != "frame"]:
        kinds = listed(sorted({sensors.projection_of(entry.sensor) for entry in others}))
        raise UserError(
            f"{path} uses the camera type {kinds} ({listed(entry.label for entry in others)}), which is not "
            "supported: calibrate those cameras as type Frame, or disable them."
        )


def _has_rolling_shutter(entry: _Entry) -> bool:
    return entry.camera.find("rolling_shutter") is not None or sensors.has_rolling_shutter(entry.sensor)


def _world_from_chunk(chunk: Element, component_id: str | None) -> Similarity:
    """The chunk repeats its active component's transform, so only one of the two is applied."""
    components = [each for each in chunk.findall("components/component") if each.get("id") == component_id]
    stated = [transform for owner in (*components, chunk) for transform in owner.findall("transform") if len(transform)]
    if not stated:
        return Similarity()
    scale = child_number(stated[0], "scale", 1.0)
    if scale <= 0:
        raise BadElement(stated[0], f"has the scale {scale:g}, which is not positive")
    return Similarity(scale, child_rotation(stated[0], "rotation"), child_vector(stated[0], "translation"))


def _camera_in_chunk(entry: _Entry) -> Camera:
    chunk_from_cam = _rigid_matrix(entry.posed_by.findall("transform")[0])
    if entry.posed_by is not entry.camera:
        chunk_from_cam = chunk_from_cam @ sensors.master_from_slave(entry.sensor)
    orientation = int(child_number(entry.camera, "orientation", 1))
    lens = sensors.read_lens(entry.sensor, entry.calibration)
    return Camera(entry.label, lens, invert_rigid(chunk_from_cam), orientation if 1 <= orientation <= 8 else 1)


def _rigid_matrix(transform: Element) -> NDArray:
    try:
        return rigid(*split_pose(numbers(transform, 16)))
    except BadValue as fault:
        raise BadElement(transform, str(fault)) from None
