"""Metashape and PhotoScan camera XML."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import listed
from volucap_gs.geometry.lens import Lens
from volucap_gs.geometry.transforms import Similarity, invert_rigid, rigid
from volucap_gs.io.rigs.parsers import Element, parse_xml
from volucap_gs.io.rigs.validation import (
    BadValue,
    check_camera_count,
    finite_numbers,
    nearest_rotation,
    split_pose,
    trim_zeros,
)
from volucap_gs.scene.camera import Camera, Rig

EXPORT = "File > Export > Export Cameras"


class _BadElement(Exception):
    """What is wrong and on which line; `read_metashape` adds the file and the remedy."""

    def __init__(self, element: Element, problem: str) -> None:
        super().__init__(f"line {element.sourceline}: <{element.tag}> {problem}")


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

    @property
    def projection(self) -> str:
        """Projections other than `frame` use the same tags for other formulas."""
        stated = (element.get("type", "frame") for element in (self.sensor, self.calibration))
        return next((kind for kind in stated if kind != "frame"), "frame")

    @property
    def has_rolling_shutter(self) -> bool:
        flags = self.sensor.findall("property[@name='rolling_shutter']")
        is_flagged = any(flag.get("value", flag.text or "").strip().lower() in ("true", "1") for flag in flags)
        return is_flagged or self.camera.find("rolling_shutter") is not None


def is_metashape(root: Element) -> bool:
    """Also true of an exported lens, so that the error can say what the file is."""
    is_lens = root.tag == "calibration" and any(root.find(tag) is not None for tag in ("f", "fx"))
    return is_lens or next(root.iter("chunk"), None) is not None


def read_metashape(path: Path) -> Rig:
    """The usable cameras, in the file's order and in its world."""
    chunk = _aligned_chunk(path, parse_xml(path))
    entries, warnings = _usable_entries(path, chunk)
    # Components are not aligned to each other, so only one can be trained.
    component = Counter(entry.component for entry in entries).most_common(1)[0][0]
    if unaligned := [entry.label for entry in entries if entry.component != component]:
        warnings.append(f"{path.name}: left out, not aligned with the largest component: {listed(unaligned)}.")
    entries = [entry for entry in entries if entry.component == component]
    if unsupported := {entry.label: entry.projection for entry in entries if entry.projection != "frame"}:
        raise UserError(
            f"{path} uses the camera type {listed(sorted(set(unsupported.values())))} ({listed(unsupported)}), "
            "which is not supported: calibrate those cameras as type Frame, or disable them."
        )
    if rolling := [entry.label for entry in entries if entry.has_rolling_shutter]:
        warnings.append(f"{path.name}: rolling shutter is ignored, which can cost sharpness: {listed(rolling)}.")
    try:
        world_from_chunk = _world_from_chunk(chunk, component)
        cameras = tuple(_camera_in_chunk(entry).moved(world_from_chunk) for entry in entries)
    except _BadElement as error:
        raise UserError(f"{path}, {error}: export the cameras again ({EXPORT}).") from error
    return Rig(cameras, tuple(warnings), "Metashape")


def _aligned_chunk(path: Path, root: Element) -> Element:
    if root.tag == "calibration":
        raise UserError(f"{path} holds one lens and no camera poses: export the aligned cameras instead ({EXPORT}).")
    chunks = list(root.iter("chunk"))
    if not chunks:
        raise UserError(f"{path} is not Metashape camera XML (it has no <chunk>): export that with {EXPORT}.")
    aligned = [chunk for chunk in chunks if chunk.find("cameras//camera/transform") is not None]
    candidates = [chunk for chunk in aligned if _is_enabled(chunk)] or aligned or chunks[:1]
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
        if not _is_enabled(camera):
            skipped["disabled"].append(label)
        elif posed_by.find("transform") is None:
            skipped["not aligned"].append(label)
        elif sensor is None or (calibration := _calibration_of(sensor)) is None:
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


def _world_from_chunk(chunk: Element, component_id: str | None) -> Similarity:
    """The chunk repeats its active component's transform, so only one of the two is applied."""
    components = [each for each in chunk.findall("components/component") if each.get("id") == component_id]
    stated = [transform for owner in (*components, chunk) for transform in owner.findall("transform") if len(transform)]
    if not stated:
        return Similarity()
    scale = _number(stated[0], "scale", 1.0)
    if scale <= 0:
        raise _BadElement(stated[0], f"has the scale {scale:g}, which is not positive")
    return Similarity(scale, _rotation(stated[0]), _vector(stated[0], "translation"))


def _camera_in_chunk(entry: _Entry) -> Camera:
    transform = entry.posed_by.findall("transform")[0]
    with _reading(transform):
        chunk_from_cam = rigid(*split_pose(_numbers(transform, 16)))
    if entry.posed_by is not entry.camera:  # a slave's sensor holds its pose relative to the master
        chunk_from_cam = chunk_from_cam @ rigid(_rotation(entry.sensor), _vector(entry.sensor, "location"))
    orientation = int(_number(entry.camera, "orientation", 1))
    lens = _lens(entry.sensor, entry.calibration)
    return Camera(entry.label, lens, invert_rigid(chunk_from_cam), orientation if 1 <= orientation <= 8 else 1)


def _calibration_of(sensor: Element) -> Element | None:
    """The solved calibration where there is one; the starting guess may come first in the file."""
    adjusted = sensor.find("calibration[@class='adjusted']")
    return sensor.find("calibration") if adjusted is None else adjusted


def _lens(sensor: Element, calibration: Element) -> Lens:
    term = partial(_number, calibration)
    width, height = _size(sensor, calibration)
    if calibration.find("fx") is not None:
        # PhotoScan's form. The document's version does not tell it from today's.
        fx, fy, skew = term("fx"), term("fy", term("fx")), term("skew")
        cx, cy = term("cx", width / 2), term("cy", height / 2)
    else:
        fx, fy, skew = term("f") + term("b1"), term("f"), term("b2")
        cx, cy = width / 2 + term("cx"), height / 2 + term("cy")
    if min(fx, fy) <= 0:
        raise _BadElement(calibration, "has no positive focal length")
    radial, gain = trim_zeros(*map(term, ("k1", "k2", "k3", "k4"))), trim_zeros(term("p3"), term("p4"))
    tangential = term("p2"), term("p1")  # Metashape's order is the opposite of OpenCV's
    return Lens(width, height, fx, fy, cx, cy, skew, radial=radial, tangential=tangential, tangential_gain=gain)


def _size(sensor: Element, calibration: Element) -> tuple[int, int]:
    stated = calibration.findall("resolution") or sensor.findall("resolution")
    if not stated:
        raise _BadElement(sensor, "has no <resolution>")
    width, height = (stated[0].get(side, "").strip() for side in ("width", "height"))
    if not all(side.isdecimal() and int(side) > 0 for side in (width, height)):
        raise _BadElement(stated[0], f"is '{width}' by '{height}', which is not a size in pixels")
    return int(width), int(height)


def _is_enabled(element: Element) -> bool:
    return element.get("enabled", "true").strip().lower() not in ("false", "0")


@contextmanager
def _reading(element: Element) -> Iterator[None]:
    try:
        yield
    except BadValue as error:
        raise _BadElement(element, str(error)) from None


def _numbers(element: Element, count: int) -> NDArray:
    words = "".join(map(str, element.itertext())).split()
    if len(words) != count:
        raise _BadElement(element, f"holds {len(words)} values instead of {count}")
    with _reading(element):
        return np.concatenate([finite_numbers("value", word, 1) for word in words])


def _number(parent: Element, tag: str, default: float = 0.0) -> float:
    return default if (child := parent.find(tag)) is None else float(_numbers(child, 1)[0])


def _vector(parent: Element, tag: str) -> NDArray:
    return np.zeros(3) if (child := parent.find(tag)) is None else _numbers(child, 3)


def _rotation(parent: Element) -> NDArray:
    if (child := parent.find("rotation")) is None:
        return np.eye(3)
    with _reading(child):
        return nearest_rotation(_numbers(child, 9).reshape(3, 3))
