"""Reads a studio's own XML as its rig mapping describes it."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from lxml import etree
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import listed
from volucap_gs.geometry.lens import Lens
from volucap_gs.geometry.transforms import rigid
from volucap_gs.io.rigs.parsers import Element, parse_xml
from volucap_gs.io.rigs.rig_mapping import LensTable, PoseTable, RigMapping
from volucap_gs.io.rigs.validation import (
    BadValue,
    check_camera_count,
    finite_numbers,
    nearest_rotation,
    opencv_lens,
    pixel_size,
    require_perspective,
    split_intrinsics,
    split_pose,
)
from volucap_gs.scene.camera import Camera, Rig, ours_from_axes
from volucap_gs.scene.stage import parse_up

QUATERNION_TOLERANCE = 0.01


@dataclass(frozen=True)
class _XPathContext:
    """An element that a mapping's XPaths start from."""

    element: Element

    def evaluate(self, xpath: str) -> Any:
        try:
            return self.element.xpath(xpath, camera=[self.element])
        except etree.XPathError as error:
            raise BadValue(f"cannot be searched with `{xpath}` ({error})") from None

    def is_true(self, xpath: str) -> bool:
        return bool(self.evaluate(f"boolean({xpath})"))

    def text(self, xpath: str) -> str:
        return str(self.evaluate(f"string({xpath})")).strip()

    def numbers(self, key: str, xpaths: list[str], *counts: int) -> NDArray:
        words: list[Any] = []
        for xpath in xpaths:
            found = self.evaluate(xpath)
            if isinstance(found, list):
                found = " ".join(each if isinstance(each, str) else " ".join(each.itertext()) for each in found)
            parts = re.findall(r"[^\s,;()\[\]]+", found) if isinstance(found, str) else [found]
            if not parts or parts[0] != parts[0]:  # arithmetic on nothing is NaN
                raise BadValue(f"has no number at `{xpath}`, for {key}")
            words += parts
        if len(words) not in counts:
            key = f"{key} ({' '.join(map(str, words)):.60})"
        return finite_numbers(key, words, *counts)


def mapping_matches(mapping: RigMapping, root: Element) -> bool:
    return bool(_camera_elements(mapping, root))


def read_mapped(path: Path, mapping: RigMapping) -> Rig:
    root = parse_xml(path)
    elements = _camera_elements(mapping, root)
    if not elements:
        raise UserError(
            f"The {mapping.name} mapping finds no camera at `{mapping.cameras.each}` in {path}, whose root is "
            f"<{root.tag}>: correct [cameras] each, or choose another --mapping."
        )
    check_camera_count(path, len(elements))
    mirror = _world_mirror(mapping)
    cameras, skipped = [], []
    for context in map(_XPathContext, elements):
        name = ""
        try:
            if not (name := context.text(mapping.cameras.name)):
                raise BadValue(f"has no name at `{mapping.cameras.name}`")
            if mapping.cameras.skip_if and context.is_true(mapping.cameras.skip_if):
                skipped.append(name)
                continue
            require_perspective(path, name, context.text(mapping.lens.model or "''"))
            cameras.append(Camera(name, _lens(context, mapping.lens), _cam_from_world(context, mapping.pose, mirror)))
        except BadValue as error:
            raise UserError(
                f"In {path}, line {context.element.sourceline}, {f'camera {name}' if name else 'a camera'} {error}: "
                f"fix the file or the {mapping.name} mapping."
            ) from None
    if not cameras:
        raise UserError(f"{path} has no usable camera (0 of {len(elements)}): enable and calibrate the cameras.")
    warnings = [f"{path.name}: left out, disabled or not calibrated: {listed(skipped)}."] if skipped else []
    up = mapping.world.up
    if mirror.min() < 0:
        warnings.append(f"{path.name}: its world is left-handed, so its {'xyz'[mirror.argmin()]} is negated.")
        up = up and (up if parse_up(up) @ (mirror < 0) == 0 else ",".join(map(str, parse_up(up) * mirror)))
    return Rig(tuple(cameras), tuple(warnings), mapping.name, mapping.world.units, up, mapping.world.floor)


def _camera_elements(mapping: RigMapping, root: Element) -> list[Element]:
    try:
        found = _XPathContext(root).evaluate(mapping.cameras.each)
    except BadValue as error:
        raise UserError(f"The XML {error}: correct [cameras] each in the {mapping.name} mapping.") from None
    return [each for each in found if isinstance(each, Element)] if isinstance(found, list) else []


def _world_mirror(mapping: RigMapping) -> NDArray:
    """A sign for each world axis. Left-handed cameras mean a left-handed world, which splats cannot use."""
    mirror = np.ones(3)
    if np.linalg.det(ours_from_axes(mapping.pose.camera_axes)) < 0:
        mirror[np.abs(parse_up(mapping.world.up or "z")).argmin()] = -1
    return mirror


def _cam_from_world(context: _XPathContext, pose: PoseTable, mirror: NDArray) -> NDArray:
    if pose.matrix:
        values = context.numbers("matrix", pose.matrix, 12, 16)
        rotation, offset = split_pose(values if pose.matrix_order == "rows" else values.reshape(4, -1).T)
    else:
        rotation = _rotation(context, pose)
        key = "position" if pose.position else "translation"
        offset = context.numbers(key, getattr(pose, key), 3)
    if pose.direction == "camera-to-world":
        rotation, centre = rotation.T, offset
    else:
        centre = offset if pose.position else -rotation.T @ offset
    rotation = ours_from_axes(pose.camera_axes) @ rotation
    return rigid(rotation * mirror, -rotation @ centre)


def _rotation(context: _XPathContext, pose: PoseTable) -> NDArray:
    form, _, variety = pose.rotation_form.partition("-")
    values = context.numbers("rotation", pose.rotation or [], {"matrix": 9, "quaternion": 4}.get(form, 3))
    if form == "matrix":
        return nearest_rotation(values.reshape(3, 3) if pose.matrix_order == "rows" else values.reshape(3, 3).T)
    if form == "rodrigues":
        return Rotation.from_rotvec(values).as_matrix()
    if form == "euler":
        return Rotation.from_euler(str(pose.euler_order).upper(), values, degrees=variety == "degrees").as_matrix()
    if abs(np.linalg.norm(values) - 1) > QUATERNION_TOLERANCE:
        raise BadValue("has a quaternion whose length is not 1")
    return Rotation.from_quat(values, scalar_first=variety == "wxyz").as_matrix()


def _lens(context: _XPathContext, lens: LensTable) -> Lens:
    def number(key: str, default: float = 0.0) -> float:
        return float(context.numbers(key, xpaths, 1)[0]) if (xpaths := getattr(lens, key)) else default

    width, height = pixel_size(number("width"), number("height")) if lens.width else (0, 0)
    if lens.matrix:
        fx, fy, cx, cy, skew = split_intrinsics(context.numbers("lens matrix", lens.matrix, 9))
    else:
        fx, fy, cx, cy, skew = number("fx"), number("fy", number("fx")), number("cx"), number("cy"), number("skew")
    origins = {"corner": (0, 0), "first-pixel": (0.5, 0.5), "picture-centre": (width / 2, height / 2)}
    left, top = origins[lens.pixel_origin]
    order = lens.distortion_order or []
    terms = dict(zip(order, context.numbers("distortion", lens.distortion or [], len(order)), strict=True))
    return opencv_lens((width, height), (fx, fy, cx + left, cy + top, skew), terms)
