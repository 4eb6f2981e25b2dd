"""Checks that a binary COLMAP model is not truncated.

pycolmap reads past the end of a truncated file: it may return garbage, hang, or exhaust memory.
"""

import struct
from collections.abc import Callable
from pathlib import Path

from volucap_gs.io.colmap.library import load_pycolmap

POSE_BYTES = 7 * 8


def first_broken_file(folder: Path) -> Path | None:
    """A file whose records do not end exactly where it does."""
    ends_of_records: dict[str, Callable[[bytes, int], int]] = {
        "cameras.bin": _camera_end,
        "images.bin": _image_end,
        "points3D.bin": _point_end,
        "rigs.bin": _rig_end,
        "frames.bin": _frame_end,
    }
    for name, record_end in ends_of_records.items():
        path = folder / name
        if path.exists() and not _is_complete(path.read_bytes(), record_end):
            return path
    return None


def _is_complete(data: bytes, record_end: Callable[[bytes, int], int]) -> bool:
    offset = 8
    try:
        for _ in range(struct.unpack_from("<Q", data)[0]):
            offset = record_end(data, offset)
    except (struct.error, ValueError, OverflowError):
        return False
    return offset == len(data)


def _list_end(data: bytes, offset: int, count_format: str, item_bytes: int) -> int:
    return offset + struct.calcsize(count_format) + item_bytes * struct.unpack_from(count_format, data, offset)[0]


def _camera_end(data: bytes, offset: int) -> int:
    """Id, model, width, height, then the model's parameters."""
    pycolmap = load_pycolmap()
    model = pycolmap.CameraModelId(struct.unpack_from("<i", data, offset + 4)[0])
    return offset + 24 + 8 * len(pycolmap.Camera.create_from_model_id(1, model, 1.0, 1, 1).params)


def _image_end(data: bytes, offset: int) -> int:
    """Id, pose, camera id, a NUL-terminated name, then observations."""
    return _list_end(data, data.index(b"\0", offset + 4 + POSE_BYTES + 4) + 1, "<Q", 24)


def _point_end(data: bytes, offset: int) -> int:
    """Id, position, colour, error, then the track."""
    return _list_end(data, offset + 8 + 24 + 3 + 8, "<Q", 8)


def _rig_end(data: bytes, offset: int) -> int:
    """Id, then sensors; each but the first has a flag that says whether a pose follows."""
    sensors = struct.unpack_from("<I", data, offset + 4)[0]
    offset += 16 if sensors else 8
    for _ in range(sensors - 1):
        offset += 9 + POSE_BYTES * struct.unpack_from("<?", data, offset + 8)[0]
    return offset


def _frame_end(data: bytes, offset: int) -> int:
    """Id, rig id, pose, then its images."""
    return _list_end(data, offset + 8 + POSE_BYTES, "<I", 16)
