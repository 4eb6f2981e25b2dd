"""One small take, saved as other people's tools save it. Each form must give the same cameras, images and masks."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from tests.support.rig_files import RIG_WRITERS
from tests.support.studio import command
from tests.support.videos import write_video
from volucap_gs.core.choices import Orientation
from volucap_gs.core.errors import UserError
from volucap_gs.io.colmap.writer import write_model
from volucap_gs.io.media.image_reader import ImageReader
from volucap_gs.io.rigs.calibration import read_calibration
from volucap_gs.io.takes.folder import open_take
from volucap_gs.io.takes.options import TakeOptions, TakeSources
from volucap_gs.scene.points import Points


class Source:
    def __init__(self, folder):
        self.take, reader = open_take(folder), ImageReader()
        self.cameras = [each.with_lens(each.lens.without_distortion()) for each in self.take.rig.cameras[:6]]
        self.names = [camera.name for camera in self.cameras]
        shots = {name: [each[name] for each in self.take.shots.values()] for name in self.names}
        self.images = {name: list(map(reader.colour, each)) for name, each in shots.items()}
        self.masks = {name: [reader.matte(shot) > 127 for shot in each] for name, each in shots.items()}

    def calibrate(self, has_size=True):
        def entry(camera):
            size = {"W": camera.lens.width, "H": camera.lens.height} if has_size else {}
            pose = camera.cam_from_world
            return {"K": camera.lens.matrix.tolist(), "dist": [0] * 5, "RT": pose.tolist()} | size

        Path("calibration.json").write_text(json.dumps({camera.name: entry(camera) for camera in self.cameras}))

    def save(
        self, images="frames/{}/1.png", masks="masks/{}/1.png", image=lambda a: a, mask=lambda a: 255 * a, **options
    ):
        for name in self.names:
            if images:
                save(images.format(name), image(self.images[name][0]), **options)
            if masks:
                save(masks.format(name), mask(self.masks[name][0].astype(np.uint8)))

    def assert_read(self, frames=((1, 0),), masked=True, **given):
        take, reader = open_take(Path(), TakeOptions(TakeSources(**given))), ImageReader()
        assert ([camera.name for camera in take.rig.cameras], take.masked) == (self.names, masked)
        for number, index in frames:
            for name, shot in ((name, take.shots[number][name]) for name in self.names):
                assert np.abs(reader.colour(shot) - self.images[name][index].astype(int)).mean() < 3.5
                assert not masked or np.mean((reader.matte(shot) > 200) != self.masks[name][index]) < 0.003
        return take


def save(name, pixels, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(pixels, np.ndarray) and pixels.dtype == np.uint16:
        cv2.imwrite(name, pixels[..., ::-1] if pixels.ndim == 3 else pixels)
    else:
        image = Image.fromarray(np.ascontiguousarray(pixels)) if isinstance(pixels, np.ndarray) else pixels
        image.save(name, **{"quality": 98} if name.endswith("jpg") else {}, **options)


@pytest.fixture
def source(small_take, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (source := Source(small_take)).calibrate()
    return source


def classes(mask, values):
    bands = 1 + np.arange(len(mask)) // 12 % 3
    return np.array([0 * np.array(values[0]), *values], np.uint8)[bands[:, None] * mask]


def with_palette(mask, background):
    image = Image.fromarray(classes(mask, [1, 2, 3]))
    image.putpalette([*background, 128, 0, 0, 0, 128, 0, 64, 0, 0])
    return image


MASKS = {
    "class numbers": ("png", lambda mask: classes(mask, [13, 5, 9])),
    "classes spread to white": ("png", lambda mask: classes(mask, [85, 170, 255])),
    "two classes, like a trimap's levels": ("png", lambda mask: classes(mask, [128, 255, 255])),
    "16-bit ids": ("png", lambda mask: classes(mask, [1, 2, 3]).astype(np.uint16) * 1000),
    "palette": ("png", lambda mask: with_palette(mask, [0, 0, 0])),
    "palette with no black": ("png", lambda mask: with_palette(mask, [68, 1, 84])),
    "flat colours": ("png", lambda mask: classes(mask, [(255, 0, 0), (0, 128, 0), (0, 0, 64)])),
}


@pytest.mark.parametrize("kind", MASKS)
def test_every_class_is_the_subject(source, kind):
    source.save(masks="masks/{}/1." + MASKS[kind][0], mask=MASKS[kind][1])
    source.assert_read()


@pytest.mark.parametrize(
    ("images", "masks", "frame"),
    [
        ("images/{}.jpg", "masks/{}_mask.png", 1),
        ("{}.jpg", "{}.jpg.mask.png", 1),
        ("images/{}.jpg", "images/{}.mask.png", 1),
        ("frames/{}/000007.jpg", "frames/{}/000007.jpg.png", 7),
        ("frames/{}/000007.jpg", "frames/{}/mask_000007.png", 7),
        ("frames/7/{}.jpg", "frames/7/{}_mask.png", 7),
        ("rgbs/{0}/{0}_rgb000000.jpg", "masks/{0}/{0}_mask000000.png", 0),
        ("{}/00000000.jpg", "{}/mask/pha/00000000.png", 0),
    ],
)
def test_masks_are_found_wherever_they_lie(source, images, masks, frame):
    source.save(images, masks)
    assert source.assert_read([(frame, 0)]).frames == [frame]


def test_masks_that_are_passed_over_are_named(source):
    source.save(masks="frames/{}/1_mask.png")
    source.save(images=None)
    assert "beside the images are not used" in source.assert_read().warnings[0]


@pytest.mark.parametrize(
    ("model", "images", "masks"),
    [
        (".", "{}.jpg", None),
        (".", "{}.jpg", "{}.jpg.mask.png"),
        ("sparse/0", "images/{}.jpg", "images/{}.jpg.mask.png"),
        ("sparse/0", "images/{}.jpg", "masks/{}.jpg.mask.png"),
    ],
)
def test_colmap_folders(source, model, images, masks):
    Path("calibration.json").unlink()
    Path(model).mkdir(parents=True, exist_ok=True)
    write_model(Path(model), source.cameras, {name: f"{name}.jpg" for name in source.names}, Points.none(), True)
    source.save(images, masks)
    source.assert_read(masked=bool(masks))


def test_mask_videos(source):
    for name in source.names:
        write_video(Path(f"videos/{name}.mp4"), source.images[name])
        write_video(
            Path(f"masks/{name}.mp4"), [np.dstack([255 * each.astype(np.uint8)] * 3) for each in source.masks[name]]
        )
    source.assert_read([(3, 2), (1, 0)])


@pytest.mark.parametrize(
    ("suffix", "codec", "pixels"),
    [("mov", "prores_ks", "yuva444p10le"), ("mov", "png", "rgba"), ("webm", "libvpx-vp9", "yuva420p")],
)
def test_a_videos_alpha(source, suffix, codec, pixels):
    for name in source.names:
        with av.open(f"{name}.{suffix}", "w") as container:
            stream = container.add_stream(codec, 25, {"lossless": "1"} if suffix == "webm" else {})
            (stream.height, stream.width), stream.pix_fmt = source.masks[name][0].shape, pixels
            rgba = np.dstack([source.images[name][0], 255 * source.masks[name][0].astype(np.uint8)])
            container.mux([*stream.encode(av.VideoFrame.from_ndarray(rgba, format="rgba")), *stream.encode()])
    source.assert_read()


@pytest.mark.parametrize("starts", [("10:00:00:01", "10:00:00:00"), ("00:00:00:00", "23:59:59:24")])
def test_videos_are_aligned_by_timecode(source, starts):
    for index, name in enumerate(source.names):
        is_early = index < 2
        write_video(Path(f"{name}.mov"), source.images[name][not is_early :], timecode=starts[is_early])
    take = source.assert_read([(1, 1), (2, 2)], masked=False)
    assert (take.frames, take.start_timecode) == ([1, 2], starts[0])


def test_timecodes_that_were_never_synced_shift_nothing(source):
    for index, name in enumerate(source.names):
        write_video(Path(f"{name}.mov"), source.images[name], timecode=f"0{index}:00:00:00")
    assert "too far" in source.assert_read([(1, 0), (3, 2)], masked=False).warnings[0]


def exif(orientation):
    tags = Image.Exif()
    tags[274] = orientation
    return tags


@pytest.mark.parametrize(("flag", "turns"), [(3, 2), (6, 1), (8, 3)])
@pytest.mark.parametrize("was_obeyed", [True, False])
def test_the_size_or_the_masks_settle_an_exif_flag(source, flag, turns, was_obeyed):
    source.save("frames/{}/1.jpg", image=lambda each: np.rot90(each, turns * was_obeyed), exif=exif(flag))
    assert "--orientation" in source.assert_read().warnings[0]


@pytest.mark.parametrize("has_size", [True, False])
def test_a_video_on_its_side_is_set_upright_with_its_plate(source, has_size):
    source.calibrate(has_size)
    for name in source.names:
        for folder in (".", "cleanplate"):
            write_video(Path(folder, f"{name}.mp4"), [np.rot90(source.images[name][0]).copy()], rotation=-90)
    take = source.assert_read(masked=False)
    assert ImageReader().colour(take.plates["CAM01"][0]).shape == source.images["CAM01"][0].shape
    assert (take.rig.cameras[0].lens.width, take.rig.cameras[0].lens.height) == (120, 160)


def test_a_flag_that_nothing_settles_stops_the_take_and_the_setting_decides(source):
    for name in source.names:
        turns = 2 * (name == "CAM02")
        write_video(Path(f"{name}.mp4"), [np.rot90(source.images[name][0], turns).copy()], rotation=90 * turns)
    with pytest.raises(UserError, match=r"CAM02 have a rotation flag.*--orientation flag"):
        open_take(Path())
    source.assert_read(masked=False, orientation=Orientation.FLAG)


@pytest.mark.parametrize("suffix", ["tif", "png"])
@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_fewer_bits_in_sixteen(source, bits, suffix):
    source.save("frames/{}/1." + suffix, image=lambda each: each.astype(np.uint16) << bits - 8)
    if bits == 14:
        with pytest.raises(UserError, match=r"range 0 to \d+: give --bit-depth 14"):
            open_take(Path())
    source.assert_read(bit_depth=14 if bits == 14 else None)


@pytest.mark.parametrize("writer", RIG_WRITERS)
def test_other_tools_calibrations(source, writer):
    Path("calibration.json").unlink()
    source.save("images/{}.jpg", None)
    Path("notes.csv").write_text("shot,type")
    Path("Config.toml").write_text("[calibration]\noverwrite = false")
    Path("board.xml").write_text("<opencv_storage><squares_across>9</squares_across></opencv_storage>")
    cameras = [
        each.with_lens(replace(each.lens, cx=each.lens.width / 2, cy=each.lens.height / 2, fy=each.lens.fx))
        for each in source.cameras
    ]
    writer(cameras if "poses_bounds" in writer.__name__ else (cameras := source.cameras))
    points = np.random.default_rng(0).uniform(0, 1, (20, 3))
    for read, true in zip(source.assert_read(masked=False).rig.cameras, cameras, strict=True):
        assert read.project(points)[0] == pytest.approx(true.project(points)[0], abs=1e-4)


@pytest.mark.parametrize(("table", "key", "name"), [("cameras.3", "cam_id", "cam_3"), ("cam_3", "port", "port_3")])
def test_caliscopes_cameras_are_named_like_its_videos(tmp_path, table, key, name):
    lines = (
        f"[{table}]",
        f"{key} = 3",
        "rotation_count = 0",
        "size = [64, 48]",
        "matrix = [[50, 0, 32], [0, 50, 24], [0, 0, 1]]",
    )
    (tmp_path / "a.toml").write_text(
        "\n".join([*lines, "distortions = [0, 0, 0, 0, 0]", "rotation = [0, 0, 1]", "translation = [0, 0, 2]"])
    )
    (camera,) = read_calibration(tmp_path / "a.toml").cameras
    assert (camera.name, camera.rotation) == (name, pytest.approx(Rotation.from_rotvec([0, 0, 1]).as_matrix()))


def test_a_guessed_unit_is_called_one_and_checked_against_the_subject(source, small_take):
    shutil.copytree(small_take, "R", ignore=shutil.ignore_patterns("*.xml"))
    source.cameras = [
        replace(each, cam_from_world=each.cam_from_world * np.r_[1, 1, 1, 6] / np.c_[[1, 1, 1, 6]])
        for each in source.take.rig.cameras
    ]
    source.calibrate()
    printed = command("inspect", "R", "--calibration", "calibration.json")
    assert "1 m a unit (a guess)" in printed
    assert "m tall" in printed
    assert "m tall" not in command("inspect", small_take)
    assert "(a guess)" not in command("inspect", "R", "--calibration", "calibration.json", "--metres-per-unit", 1 / 6)
