"""RealityScan's and RealityCapture's XMP sidecars, one beside each image. Lengths are fractions of its long side."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import listed
from volucap_gs.core.names import children, folded, is_image, without_image_suffix
from volucap_gs.geometry.lens import Lens
from volucap_gs.geometry.transforms import rigid
from volucap_gs.io.media.images import UnreadableImage, image_size
from volucap_gs.io.rigs.parsers import parse_xml
from volucap_gs.io.rigs.validation import BadValue, check_camera_count, finite_numbers, nearest_rotation, trim_zeros
from volucap_gs.scene.camera import Camera, Rig

_FILM_WIDTH_MM = 36


def is_realityscan(path: Path) -> bool:
    """Photo editors write sidecars too."""
    with suppress(OSError), path.open("rb") as file:
        return b"capturingreality.com" in file.read(2**16)
    return False


def _fields(path: Path) -> dict[str, str]:
    """Any of them may be an attribute or an element."""
    fields: dict[str, str] = {}
    for element in parse_xml(path).iter("*"):
        fields |= {str(name).rpartition("}")[2]: str(value) for name, value in element.attrib.items()}
        fields[element.tag] = element.text or ""
    return fields


def _camera(name: str, fields: dict[str, str], width: int, height: int) -> Camera:
    def numbers(key: str, count: int = 1, default: str = "") -> list[float]:
        return list(finite_numbers(key, fields.get(key, default).split(), count).tolist())

    side = max(width, height)
    focal, (aspect,) = numbers("FocalLength35mm")[0] * side / _FILM_WIDTH_MM, numbers("AspectRatio", 1, "1")
    (skew,), (u,), (v,) = (numbers(key, 1, "0") for key in ("Skew", "PrincipalPointU", "PrincipalPointV"))
    *radial, t1, t2 = numbers("DistortionCoeficients", 6, "0 0 0 0 0 0")  # sic
    if min(focal, aspect) <= 0:
        raise BadValue("has no positive focal length")
    if any(radial) and not fields.get("DistortionModel", "brown").lower().startswith("brown"):
        raise BadValue(f"has the lens model {fields['DistortionModel']}, where only Brown's are supported")
    centre = width / 2 + u * side, height / 2 + v * side
    lens = Lens(width, height, focal, focal * aspect, *centre, skew * side, trim_zeros(*radial), tangential=(t2, t1))
    rotation = nearest_rotation(finite_numbers("Rotation", numbers("Rotation", 9), 9).reshape(3, 3))
    return Camera(name, lens, rigid(rotation, -rotation @ numbers("Position", 3)))


def read_realityscan(folder: Path, files: Sequence[Path]) -> Rig:
    check_camera_count(folder, len(files))
    images = {folded(path.stem): path for path in children(files[0].parent) if is_image(path)}
    cameras, unaligned, imageless = [], [], []
    for file in files:
        name, fields = without_image_suffix(file.stem), _fields(file)
        try:
            if not {"Rotation", "Position"} <= fields.keys():
                unaligned.append(name)
            elif image := images.get(folded(name)):
                cameras.append(_camera(name, fields, *image_size(image)))
            else:
                imageless.append(name)
        except UnreadableImage:
            imageless.append(name)
        except BadValue as error:
            raise UserError(f"In {file}, the camera {error}: fix it, or export it again.") from None
    reasons = {"not aligned": unaligned, "with no readable image beside the XMP to give its size": imageless}
    warnings = tuple(f"Left out, {why}: {listed(names)}." for why, names in reasons.items() if names)
    if not cameras:
        raise UserError(f"{folder} has no usable XMP camera: export them beside their images. {' '.join(warnings)}")
    return Rig(tuple(cameras), warnings, "RealityScan")
