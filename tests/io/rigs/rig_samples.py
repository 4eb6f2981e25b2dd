"""One small rig written in each calibration format, without the code under test."""

import json
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.testing import assert_allclose

POINTS = np.array([[0.3, -0.2, 1.4], [-0.5, 0.4, 0.2], [0.1, 0.6, 0.9]])
SIZE = 640, 480


@dataclass
class Truth:
    """As OpenCV has it."""

    name: str
    matrix: np.ndarray
    distortion: np.ndarray
    rotation: np.ndarray
    centre: np.ndarray

    @property
    def rvec(self):
        return cv2.Rodrigues(self.rotation)[0]

    @property
    def tvec(self):
        return -self.rotation @ self.centre


def _truth(number):
    centre = np.array([3 * np.cos(1.5 * number), 3 * np.sin(1.5 * number), 1 + 0.3 * number])
    forward = (np.array([0, 0, 1]) - centre) / np.linalg.norm(np.array([0, 0, 1]) - centre)
    right = np.cross(forward, [0, 0, 1]) / np.linalg.norm(np.cross(forward, [0, 0, 1]))
    matrix = np.array([[700.0 + number, 0, 325.25], [0, 705, 231.5], [0, 0, 1]])
    rotation = np.array([right, np.cross(forward, right), forward])
    return Truth(f"cam{number}", matrix, np.array([-0.2, 0.1, 0.003, -0.005, 0.04]), rotation, centre)


TRUTHS = [_truth(number) for number in (1, 2, 3, 4)]


def assert_true_rig(rig, points=POINTS):
    """`points` are `POINTS` in the rig's world."""
    assert [camera.name for camera in rig.cameras] == [truth.name for truth in TRUTHS]
    for camera, truth in zip(rig.cameras, TRUTHS, strict=True):
        expected = cv2.projectPoints(POINTS, truth.rvec, truth.tvec, truth.matrix, truth.distortion)[0][:, 0] + 0.5
        pixels, depths = camera.project(points)
        assert_allclose(pixels, expected, atol=1e-5)
        assert (depths > 0).all()


def words(values, separator=" "):
    return separator.join(map(repr, np.ravel(values).tolist()))


def save_storage(path, entries):
    """With OpenCV's own writer."""
    storage = cv2.FileStorage(path.suffix, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)

    def write(key, value):
        if isinstance(value, dict | list):
            storage.startWriteStruct(key, cv2.FILE_NODE_MAP if isinstance(value, dict) else cv2.FILE_NODE_SEQ)
            for pair in value.items() if isinstance(value, dict) else (("", each) for each in value):
                write(*pair)
            storage.endWriteStruct()
        else:
            storage.write(key, value.reshape(len(value), -1) if isinstance(value, np.ndarray) else value)

    for entry in entries.items():
        write(*entry)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(storage.releaseAndGetString(), encoding="utf-8")
    return path


def lens_entries(truth):
    return {"K": truth.matrix, "dist": truth.distortion, "W": SIZE[0], "H": SIZE[1]}


def pose_entries(truth):
    return {"R": truth.rvec, "Rot": truth.rotation, "T": truth.tvec}


def suffixed(*kinds, truths=TRUTHS):
    entries = {f"{key}_{truth.name}": value for truth in truths for kind in kinds for key, value in kind(truth).items()}
    return {"names": [truth.name for truth in truths], **entries}


def transforms(**shared):
    frames = []
    for truth in TRUTHS:
        matrix = np.eye(4)
        matrix[:3] = np.column_stack([truth.rotation[0], -truth.rotation[1], -truth.rotation[2], truth.centre])
        frames.append({"file_path": f"./{truth.name}", "fl_x": truth.matrix[0, 0], "transform_matrix": matrix.tolist()})
    terms = dict(zip(["k1", "k2", "p1", "p2", "k3"], TRUTHS[0].distortion, strict=True))
    lens = {"w": SIZE[0], "h": SIZE[1], "fl_x": 1, "fl_y": 705, "cx": 325.75, "cy": 232, **terms}
    return json.dumps({**lens, **shared, "frames": frames}, indent=1)


def _attributes(names, values):
    return " ".join(f'{name}="{value!r}"' for name, value in zip(names, np.ravel(values).tolist(), strict=True))


def qualisys():
    """In millimetres, with the video a window that starts at (100, 40)."""
    cameras = ['<camera active="0" serial="spare"><intrinsic focalLengthU="0"/></camera>']
    for truth in TRUTHS:
        rotation = _attributes(
            [f"r{row}{column}" for row in "123" for column in "123"], truth.rotation * [[1], [-1], [-1]]
        )
        fx, _, cx, _, fy, cy = truth.matrix[:2].ravel()
        sizes = ["focalLengthU", "focalLengthV", "centerPointU", "centerPointV"]
        radial, tangential = "radialDistortion", "tangentalDistortion"
        terms = _attributes(
            [f"{radial}1", f"{radial}2", f"{tangential}1", f"{tangential}2", f"{radial}3"], truth.distortion
        )
        cameras.append(
            f'<camera active="1" serial="{truth.name}">\n<fov_video left="100" right="739" top="40" bottom="519"/>\n'
            f"<transform {rotation} {_attributes('xyz', 1000 * truth.centre)}/>\n"
            f"<intrinsic {_attributes(sizes, 64 * np.array([fx, fy, cx + 100, cy + 40]))} {terms}/>\n</camera>\n"
        )
    return f"<calibration>\n<cameras>\n{''.join(cameras)}</cameras>\n</calibration>\n"


def optitrack():
    cameras = []
    for truth in TRUTHS:
        rotation = _attributes([f"OrientMatrix{index}" for index in range(9)], truth.rotation.T * [1, -1, -1])
        names = ["HorizontalFocalLength", "LensCenterX", "VerticalFocalLength", "LensCenterY"]
        lens = _attributes(names, truth.matrix.ravel()[[0, 2, 4, 5]])
        terms = _attributes(["k1", "k2", "TangentialX", "TangentialY", "k3"], truth.distortion)
        cameras.append(
            f'<Camera Serial="{truth.name}">\n<Attributes ImagerPixelWidth="640" ImagerPixelHeight="480"/>\n'
            f'<Intrinsic k1="9"/>\n<IntrinsicStandardCameraModel {lens} {terms}/>\n'
            f"<Extrinsic {_attributes('XYZ', truth.centre)} {rotation}/>\n</Camera>\n"
        )
    return (
        f"<calibrationProfile><Calibration><Cameras>\n{''.join(cameras)}</Cameras></Calibration></calibrationProfile>"
    )


def saved(path, text, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path
