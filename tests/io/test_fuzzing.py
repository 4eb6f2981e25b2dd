"""Every parser of ours ends in a result or a clear error, quickly and without much memory."""

import gzip
import json
import random
import re
import shutil
import time
import tracemalloc
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import OpenEXR
import pytest

from tests.support.moving_splats import moving_frames
from tests.support.rig_files import RIG_WRITERS
from tests.support.videos import write_video
from volucap_gs import UserError, open_sequence
from volucap_gs.batch.shot_list import read_shot_list
from volucap_gs.config.studio import read_studio
from volucap_gs.io.colmap.writer import write_model
from volucap_gs.io.media.images import read_colour
from volucap_gs.io.media.png_masks import read_plain_mask
from volucap_gs.io.media.video import VideoReader, probe_video
from volucap_gs.io.rigs.calibration import read_calibration
from volucap_gs.io.splats.packed import write_compressed_ply, write_spz
from volucap_gs.io.splats.ply import write_ply
from volucap_gs.io.takes.folder import open_take
from volucap_gs.scene.points import Points

ROUNDS = 120
NUMBERS = b"0", b"-1", b"1e308", b"nan", b"inf", b"4294967296", b"999999999999999999999", b"", b"1,5", b'"a"', b"[]"


def mutated(data, rng):
    at, numbers = (
        rng.randrange(min(len(data), rng.choice([64, 600, len(data)]))),
        list(re.finditer(rb"-?\d[\d.e-]*", data[:4000])),
    )
    match rng.randrange(6):
        case 0:
            return data[:at]
        case 1:
            return data[:at] + data[at + rng.randrange(1, 40) :]
        case 2:
            return data[:at] + b"\xff" * 4 + data[at + 4 :]
        case 3 | 4 if numbers:
            number = rng.choice(numbers)
            return data[: number.start()] + rng.choice(NUMBERS) + data[number.end() :]
    return data[:at] + rng.randbytes(1) + data[at + 1 :]


def fuzz(path, read, pack=bytes, unpack=bytes):
    original, rng = unpack(path.read_bytes()), random.Random(0)
    read()
    tracemalloc.start()
    try:
        for _ in range(ROUNDS):
            path.write_bytes(pack(mutated(original, rng)))
            started = time.process_time()
            with suppress(UserError), warnings.catch_warnings(action="ignore"):
                read()
            assert time.process_time() - started < 10, path.read_bytes()[:600]
        assert tracemalloc.get_traced_memory()[1] < 200e6
    finally:
        tracemalloc.stop()


@pytest.fixture
def cameras(small_take, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("images").mkdir()
    cameras = [each.with_lens(each.lens.without_distortion()) for each in open_take(small_take).rig.cameras[:2]]
    for camera in cameras:
        shutil.copy(small_take / "frames" / camera.name / "000001.jpg", f"images/{camera.name}.jpg")
    return cameras


@pytest.mark.parametrize("writer", RIG_WRITERS)
def test_other_tools_calibrations(cameras, writer):
    fuzz(path := writer(cameras), partial(read_calibration, path))


def test_metashape(small_take, tmp_path):
    fuzz(path := Path(shutil.copy(small_take / "calibration.xml", tmp_path)), partial(read_calibration, path))


def test_transforms_json(cameras):
    frames = [
        {"file_path": f"images/{each.name}.jpg", "transform_matrix": np.linalg.inv(each.cam_from_world).tolist()}
        for each in cameras
    ]
    (path := Path("transforms.json")).write_text(
        json.dumps({"fl_x": 100, "cx": 60, "w": 120, "h": 160, "k1": 0.1, "frames": frames})
    )
    fuzz(path, partial(read_calibration, path))


def test_a_mapped_xml(tmp_path):
    sample = Path(__file__).parents[2] / "profiles/rigs/qualisys.toml"
    rotation = " ".join(f'r{row + 1}{column + 1}="{int(row == column)}"' for row in range(3) for column in range(3))
    (path := tmp_path / "a.qca.txt").write_text(
        f'<calibration><cameras><camera active="1" serial="1"><fov_video left="0" top="0" right="99" bottom="99"/>'
        f'<transform x="1" y="2" z="3" {rotation}/><intrinsic focalLengthU="6400" focalLengthV="6400" '
        'centerPointU="3200" centerPointV="3200" skew="0" radialDistortion1="0" radialDistortion2="0" '
        'radialDistortion3="0" tangentalDistortion1="0" tangentalDistortion2="0"/></camera></cameras></calibration>'
    )
    fuzz(mapping := Path(shutil.copy(sample, tmp_path)), partial(read_calibration, path, str(mapping)))
    fuzz(path, partial(read_calibration, path))


@pytest.mark.parametrize("name", ["cameras.txt", "images.txt", "cameras.bin", "images.bin", "points3D.bin"])
def test_colmap(cameras, name):
    points = Points(np.ones((3, 3)), np.ones((3, 3), np.uint8))
    write_model(Path(), cameras, {each.name: f"{each.name}.jpg" for each in cameras}, points, name.endswith("txt"))
    fuzz(Path(name), partial(read_calibration, Path(name)))


@pytest.mark.parametrize(
    ("name", "write"), [("a.ply", write_ply), ("a.compressed.ply", write_compressed_ply), ("a.spz", write_spz)]
)
def test_splats(tmp_path, name, write):
    write(path := tmp_path / name, next(moving_frames(10, 1)).splats)
    fuzz(path, lambda: list(open_sequence(path)), *(gzip.compress, gzip.decompress) * (name == "a.spz"))


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.exr"])
def test_images(tmp_path, name):
    path, pixels = tmp_path / name, np.eye(24, dtype=np.float32)[..., None].repeat(3, 2)
    if name == "a.exr":
        OpenEXR.File({}, {"RGB": pixels}).write(str(path))
    else:
        cv2.imwrite(str(path), pixels if name == "a.tif" else 255 * pixels.astype(np.uint8))
    fuzz(path, partial(read_plain_mask if name == "a.png" else read_colour, path))


@pytest.mark.parametrize("name", ["a.avi", "a.mp4", "a.mkv"])
def test_videos(tmp_path, name):
    def read():
        reader = VideoReader(path, info := probe_video(path), False)
        return [reader.read(index) for index in (info.indices[-1], 0)]

    fuzz(path := write_video(tmp_path / name, [np.full((16, 16, 3), 9 * index, np.uint8) for index in range(6)]), read)


def test_shot_lists_and_studio_settings(tmp_path):
    (path := tmp_path / "shots.csv").write_text('Shot,Type,Notes,Frames\nCAL1,calibration\nREC1,take,"a, b",1-50\n')
    fuzz(path, partial(read_shot_list, path))
    (path := tmp_path / "volucap-studio.toml").write_text(
        "version = 1\nfps = 25\nbit_depth = 12\nframe_offset = { A = -1 }\n"
    )
    fuzz(path, partial(read_studio, tmp_path / "take", None))
