"""Google's BlazePose, hand, face and iris landmark networks (Apache-2.0), run by LiteRT."""

import tarfile
from importlib.util import find_spec
from pathlib import Path
from threading import local
from typing import NamedTuple
from zipfile import ZipFile

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from volucap_gs.core.downloads import Download
from volucap_gs.core.errors import UserError
from volucap_gs.skeleton import face_landmarks
from volucap_gs.skeleton.landmarks import BODY, HAND

POSE_ARCHIVE = Download(
    "https://registry.npmjs.org/@mediapipe/pose/-/pose-0.5.1675469404.tgz",
    "8bb349a7b3a3ba699df23be804ddd3b3eab810b50b15406894be257859388a84",
)
HAND_ARCHIVE = Download(
    "https://files.pythonhosted.org/packages/ad/83/56f760fecdc60de84c529d6c05c9dfc7d972617c6632bd254d5e021e5b16/"
    "mediapipe-0.10.21-cp311-cp311-manylinux_2_28_x86_64.whl",
    "05dc4a9e593655a79558d05d6227d31018c2537a4bd3362b51e230cf22aecfe3",
)
_WINDOW = np.arange(-3, 4)  # heat map cells round a landmark
_MESH_SIDE, _IRIS_SIDE = 192, 64
_FACE_LEVEL = 190  # crops are exposed alike, whatever the skin and the light
_EYE_CROP = 2.3  # widths of the eye


class Landmarks2d(NamedTuple):
    places: NDArray  # [N, 2], from 0 to 1 across the crop
    scores: NDArray  # [N], 0 if the crop shows no such thing


def require_litert() -> None:
    if find_spec("ai_edge_litert") is None:
        raise UserError('skeleton needs an optional package: pip install "volucap-gs[skeleton]".')


class Network:
    side: int
    landmarks: int

    def __init__(self, content: bytes) -> None:
        self._content, self._thread = content, local()

    def _outputs(self, crop: NDArray) -> list[NDArray]:
        from ai_edge_litert.interpreter import Interpreter

        if not hasattr(self._thread, "interpreter"):  # one serves one thread
            self._thread.interpreter = Interpreter(model_content=self._content, num_threads=1)
            self._thread.interpreter.allocate_tensors()
        interpreter = self._thread.interpreter
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], crop[None] * np.float32(1 / 255))
        interpreter.invoke()
        return [interpreter.get_tensor(each["index"])[0] for each in interpreter.get_output_details()]

    def __call__(self, crop: NDArray) -> Landmarks2d:
        """`crop` is upright RGB."""
        raise NotImplementedError


class BodyNetwork(Network):
    side, landmarks = 256, BODY

    def __call__(self, crop: NDArray) -> Landmarks2d:
        values, (presence,), _, heat, _ = self._outputs(crop)
        values = values.reshape(-1, 5)[:BODY]
        places, cells = values[:, :2] / self.side, len(heat)
        xs, ys = (((cells * place).astype(int)[:, None] + _WINDOW).clip(0, cells - 1) for place in places.T)
        weights = expit(heat[ys[:, :, None], xs[:, None], np.arange(BODY)[:, None, None]]) + 1e-9
        refined = np.stack([(weights.sum(1) * xs).sum(1), (weights.sum(2) * ys).sum(1)], 1)
        refined /= cells * weights.sum((1, 2))[:, None]
        places = np.where(weights.max((1, 2))[:, None] > 0.5, refined, places)
        return Landmarks2d(places, expit(values[:, 3]) * expit(values[:, 4]) * (presence > 0.5))


class HandNetwork(Network):
    side, landmarks = 224, HAND

    def __call__(self, crop: NDArray) -> Landmarks2d:
        values, (presence,), *_ = self._outputs(crop)
        return Landmarks2d(values.reshape(HAND, 3)[:, :2] / self.side, np.full(HAND, presence))


class FaceNetwork(Network):
    """The face mesh, and on each eye that it finds, the iris network."""

    side, landmarks = 384, face_landmarks.COUNT

    def __init__(self, content: bytes, iris: bytes) -> None:
        super().__init__(content)
        self._iris = Network(iris)

    def _eye(self, crop: NDArray, outer: NDArray, inner: NDArray, is_left: bool) -> NDArray:
        """In pixels. The network knows only the right eye, so the left is mirrored."""
        across = (inner - outer) * _EYE_CROP / _IRIS_SIDE
        axes = np.column_stack([across, (-1) ** is_left * np.array([-across[1], across[0]])])
        corner = (outer + inner) / 2 - axes.sum(1) * _IRIS_SIDE / 2
        warp, flags = np.column_stack([axes, corner + axes.sum(1) / 2 - 0.5]), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        eye = cv2.warpAffine(crop, warp, (_IRIS_SIDE, _IRIS_SIDE), flags=flags)
        contour, iris = (each.reshape(-1, 3)[:, :2] for each in self._iris._outputs(eye))
        return corner + np.vstack([contour[face_landmarks.EYE_CONTOUR], iris[0]]) @ axes.T

    def __call__(self, crop: NDArray) -> Landmarks2d:
        middle = crop[self.side // 3 : -self.side // 3, self.side // 3 : -self.side // 3]
        crop = cv2.convertScaleAbs(crop, alpha=_FACE_LEVEL / max(middle.max(2).mean(), 1))
        values, presence = self._outputs(cv2.resize(crop, (_MESH_SIDE, _MESH_SIDE), interpolation=cv2.INTER_AREA))
        mesh = values.reshape(-1, 3)[:, :2] * self.side / _MESH_SIDE
        eyes = (self._eye(crop, mesh[a], mesh[b], bool(at)) for at, (a, b) in enumerate(face_landmarks.EYE_CORNERS))
        places = np.vstack([mesh[face_landmarks.MESH], *eyes]) / self.side
        return Landmarks2d(places, np.full(self.landmarks, expit(presence.item())))


class Networks(NamedTuple):
    quick_body: Network  # to search with
    body: Network
    hand: Network
    face: Network


def load_networks(models: Path | None) -> Networks:
    with tarfile.open(POSE_ARCHIVE.path(models), "r|gz") as archive:
        files = {
            each.name: file.read()
            for each in archive
            if each.name.endswith(".tflite") and (file := archive.extractfile(each))
        }
    with ZipFile(HAND_ARCHIVE.path(models)) as wheel:
        hand, face, iris = (
            wheel.read(f"mediapipe/modules/{part}_landmark/{part}_landmark{size}.tflite")
            for part, size in (("hand", "_full"), ("face", ""), ("iris", ""))
        )
    quick, heavy = (BodyNetwork(files[f"package/pose_landmark_{size}.tflite"]) for size in ("full", "heavy"))
    return Networks(quick, heavy, HandNetwork(hand), FaceNetwork(face, iris))
