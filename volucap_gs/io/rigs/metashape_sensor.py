"""A Metashape <sensor>: its lens, and its place on a multi-camera head."""

from numpy.typing import NDArray

from volucap_gs.geometry.lens import Lens
from volucap_gs.geometry.transforms import rigid
from volucap_gs.io.rigs.validation import trimmed
from volucap_gs.io.rigs.xml_values import BadElement, Element, child_number, child_rotation, child_vector


def calibration_of(sensor: Element) -> Element | None:
    """The solved calibration where there is one; the starting guess may come first in the file."""
    adjusted = sensor.find("calibration[@class='adjusted']")
    return sensor.find("calibration") if adjusted is None else adjusted


def projection_of(sensor: Element) -> str:
    """Projections other than `frame` reuse its tags with other maths."""
    stated = [element.get("type", "frame") for element in (sensor, calibration_of(sensor)) if element is not None]
    return next((kind for kind in stated if kind != "frame"), "frame")


def has_rolling_shutter(sensor: Element) -> bool:
    return any(
        flag.get("value", flag.text or "").strip().lower() in ("true", "1")
        for flag in sensor.findall("property[@name='rolling_shutter']")
    )


def master_from_slave(sensor: Element) -> NDArray:
    return rigid(child_rotation(sensor, "rotation"), child_vector(sensor, "location"))


def read_lens(sensor: Element, calibration: Element) -> Lens:
    def term(tag: str, default: float = 0.0) -> float:
        return child_number(calibration, tag, default)

    def series(*tags: str) -> tuple[float, ...]:
        return trimmed(*map(term, tags))

    width, height = _size(sensor, calibration)
    if calibration.find("fx") is not None:
        # PhotoScan's form. The document's version does not tell it from today's.
        fx, fy, skew = term("fx"), term("fy", term("fx")), term("skew")
        cx, cy = term("cx", width / 2), term("cy", height / 2)
    else:
        fx, fy, skew = term("f") + term("b1"), term("f"), term("b2")
        cx, cy = width / 2 + term("cx"), height / 2 + term("cy")
    if min(fx, fy) <= 0:
        raise BadElement(calibration, "has no positive focal length")
    return Lens(
        width,
        height,
        fx,
        fy,
        cx,
        cy,
        skew,
        radial=series("k1", "k2", "k3", "k4"),
        tangential=(term("p2"), term("p1")),  # Metashape's order is the opposite of OpenCV's
        tangential_gain=series("p3", "p4"),
    )


def _size(sensor: Element, calibration: Element) -> tuple[int, int]:
    stated = calibration.findall("resolution") or sensor.findall("resolution")
    if not stated:
        raise BadElement(sensor, "has no <resolution>")
    width, height = (stated[0].get(side, "").strip() for side in ("width", "height"))
    if not all(side.isdecimal() and int(side) > 0 for side in (width, height)):
        raise BadElement(stated[0], f"is '{width}' by '{height}', which is not a size in pixels")
    return int(width), int(height)
