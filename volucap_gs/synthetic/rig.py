"""The studio's cameras, six evaluation cameras, and the rig as Metashape XML. Metres, Z up, the floor at 0."""

import math
from pathlib import Path

import numpy as np
from lxml import etree
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.transform import Rotation

from volucap_gs.geometry.lens import Lens
from volucap_gs.geometry.transforms import Similarity, invert_rigid, look_at, rigid
from volucap_gs.scene.camera import Camera, Rig
from volucap_gs.synthetic.options import DemoOptions

RADIUS = 3.0
BASELINE = 0.3
HEIGHTS = (1.55, 0.5, 2.6)
BODY_CENTRE = np.array([0.0, 0.0, 0.95])
CLOSE_UP_HEIGHTS = (1.35, 0.55)
ROLLED_PAIR = 4
UP = np.array([0.0, 0.0, 1.0])

# Described on 450x600 pixels, and resized to the take's.
WIDE = Lens(450, 600, 690.0, 690.0, 230.6, 292.9, radial=(-0.14, 0.045), tangential=(0.0009, -0.0012))
NORMAL = Lens(450, 600, 800.0, 800.0, 218.3, 305.8, radial=(-0.1, 0.03), tangential=(-0.0011, 0.0007))
TIGHT = Lens(450, 600, 1250.0, 1250.0, 229.1, 309.4, radial=(0.07, -0.02), tangential=(0.0006, 0.0014))
TRUTH_FOCAL_PER_LONG_SIDE = 1.25
TRUTH_AZIMUTHS_AND_HEIGHTS = ((8, 1.25), (76, 2.05), (129, 0.85), (197, 1.8), (249, 1.1), (314, 2.25))


def build_rig(options: DemoOptions) -> Rig:
    """The rig as its calibration describes it, in the take's units."""
    return Rig(in_take_units(studio_cameras(options), options))


def in_take_units(cameras: tuple[Camera, ...], options: DemoOptions) -> tuple[Camera, ...]:
    return tuple(camera.moved(Similarity(scale=options.units_per_metre)) for camera in cameras)


def studio_cameras(options: DemoOptions) -> tuple[Camera, ...]:
    random = np.random.default_rng(options.seed)
    pair_count = options.cameras // 2
    cameras: list[Camera] = []
    for pair in range(pair_count):
        lens, target = _framing(pair)
        azimuth = math.tau * pair / pair_count + random.uniform(-0.04, 0.04)
        height = HEIGHTS[pair % len(HEIGHTS)] + random.uniform(-0.08, 0.08)
        for side in (-0.5, 0.5):
            eye = _on_cylinder(azimuth + side * BASELINE / RADIUS, height)
            roll_degrees = (90 if pair == ROLLED_PAIR else 0) + random.uniform(-1, 1)
            rolled_from_level = rigid(Rotation.from_euler("z", roll_degrees, degrees=True).as_matrix(), np.zeros(3))
            level_from_world = look_at(eye, target + random.uniform(-0.03, 0.03, 3), UP)
            name = f"CAM{len(cameras) + 1:02d}"
            cameras.append(Camera(name, _sized(lens, options), rolled_from_level @ level_from_world))
    return tuple(cameras)


def truth_cameras(options: DemoOptions) -> tuple[Camera, ...]:
    """Pinholes between the rig's rings of cameras."""
    width, height = options.short_side, options.long_side
    focal = TRUTH_FOCAL_PER_LONG_SIDE * height
    lens = Lens(width, height, focal, focal, width / 2, height / 2)
    return tuple(
        Camera(f"EVAL{number}", lens, look_at(_on_cylinder(math.radians(degrees), eye_height), BODY_CENTRE, UP))
        for number, (degrees, eye_height) in enumerate(TRUTH_AZIMUTHS_AND_HEIGHTS, 1)
    )


def _framing(pair: int) -> tuple[Lens, NDArray]:
    """A pair's lens and where it points. Every fifth is a close-up, of the chest and the legs in turn."""
    if pair % 5 == 3:
        return TIGHT, UP * CLOSE_UP_HEIGHTS[pair // 5 % 2]
    return (NORMAL if pair % 2 else WIDE), BODY_CENTRE


def _sized(lens: Lens, options: DemoOptions) -> Lens:
    """Unlike `Lens.resized`, this keeps the pixels square when the short side is rounded."""
    width, height = options.short_side, options.long_side
    focal = lens.fy * height / lens.height
    cx, cy = lens.cx * width / lens.width, lens.cy * height / lens.height
    return Lens(width, height, focal, focal, cx, cy, radial=lens.radial, tangential=lens.tangential)


def _on_cylinder(azimuth: float, height: float) -> NDArray:
    """Azimuth 0 is on -Y, which the performer faces in the first frame."""
    return np.array([RADIUS * math.sin(azimuth), -RADIUS * math.cos(azimuth), height])


def write_calibration(path: Path, rig: Rig, units_per_metre: float) -> None:
    # Metashape solves in a space of its own, at any scale and angle, and the chunk transform leads out of it.
    world_from_chunk = Similarity(scale=units_per_metre) @ Similarity(
        0.4173, Rotation.from_rotvec([1.9, -0.7, 0.45]).as_matrix(), np.array([1.21, -2.04, 1.37])
    )
    lenses = list(dict.fromkeys(camera.lens for camera in rig.cameras))

    document = etree.Element("document", version="2.0.0")
    chunk = etree.SubElement(document, "chunk", label="Chunk 1", enabled="true")
    sensors = etree.SubElement(chunk, "sensors", next_id=str(len(lenses)))
    for number, lens in enumerate(lenses):
        _add_sensor(sensors, number, lens)
    cameras = etree.SubElement(chunk, "cameras", next_id=str(len(rig.cameras)), next_group_id="0")
    for number, camera in enumerate(rig.cameras):
        sensor_id = str(lenses.index(camera.lens))
        element = etree.SubElement(cameras, "camera", id=str(number), sensor_id=sensor_id, label=camera.name)
        _add_numbers(element, "transform", invert_rigid(camera.moved(world_from_chunk.inverse()).cam_from_world))
    transform = etree.SubElement(chunk, "transform")
    _add_numbers(transform, "rotation", world_from_chunk.rotation)
    _add_numbers(transform, "translation", world_from_chunk.translation)
    _add_numbers(transform, "scale", world_from_chunk.scale)
    path.write_bytes(etree.tostring(document, encoding="UTF-8", xml_declaration=True, pretty_print=True))


def _add_sensor(sensors: etree._Element, number: int, lens: Lens) -> None:
    sensor = etree.SubElement(sensors, "sensor", id=str(number), label=f"Lens {number + 1}", type="frame")
    size = {"width": str(lens.width), "height": str(lens.height)}
    etree.SubElement(sensor, "resolution", size)
    calibration = etree.SubElement(sensor, "calibration", {"type": "frame", "class": "adjusted"})
    etree.SubElement(calibration, "resolution", size)
    terms = {
        "f": lens.fy,
        "cx": lens.cx - lens.width / 2,
        "cy": lens.cy - lens.height / 2,
        **{f"k{order}": term for order, term in enumerate(lens.radial, 1)},
        "p1": lens.tangential[1],  # Metashape's order is the opposite of OpenCV's
        "p2": lens.tangential[0],
    }
    for tag, term in terms.items():
        _add_numbers(calibration, tag, term)


def _add_numbers(parent: etree._Element, tag: str, numbers: ArrayLike) -> None:
    etree.SubElement(parent, tag).text = " ".join(repr(float(number)) for number in np.ravel(numbers))
