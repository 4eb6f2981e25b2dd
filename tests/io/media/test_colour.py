"""However a colour is stored, it is read as the same sRGB."""

import struct

import av
import cv2
import numpy as np
import OpenEXR
import pytest
from PIL import Image, ImageCms

from volucap_gs.core.choices import ColourMatrix
from volucap_gs.io.media.images import image_size, read_colour
from volucap_gs.io.media.mattes import read_matte
from volucap_gs.io.media.video import VideoReader, probe_video
from volucap_gs.scene.take import ImageFiles

PATCHES = np.random.default_rng(0).integers(30, 226, (2, 4, 3))
WEIGHTS = {1: (0.2126, 0.0722), 5: (0.299, 0.114), 9: (0.2627, 0.0593)}
TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])


def linear(levels):
    return np.where(levels / 255 < 0.04045, levels / 255 / 12.92, ((levels / 255 + 0.055) / 1.055) ** 2.4)


def enlarged(patches, side=16):
    return patches.repeat(side, 0).repeat(side, 1)


def write_lossless(path, signal, matrix, bits, is_full, side, **tags):
    """From non-linear RGB in 0..1, by the standards' formulas."""
    red, blue = WEIGHTS[matrix]
    luma = signal @ (red, 1 - red - blue, blue)
    planes = luma, (signal[..., 2] - luma) / (2 - 2 * blue), (signal[..., 0] - luma) / (2 - 2 * red)
    gains, offsets = ((255, 255, 255), (0, 128, 128)) if is_full else ((219, 224, 224), (16, 128, 128))
    frame = av.VideoFrame(4 * side, 2 * side, "yuv420p" if bits == 8 else "yuv420p10le")
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, {"qp": "0"})
        stream.width, stream.height, stream.pix_fmt = frame.width, frame.height, frame.format.name
        for name, value in (tags | {"color_range": 2} if is_full else tags).items():
            setattr(stream.codec_context, name, value)
            setattr(frame, name, value)
        for plane, values, gain, offset in zip(frame.planes, planes, gains, offsets, strict=True):
            codes = (
                enlarged((values * gain + offset) * 2 ** (bits - 8), plane.width // 4)
                .round()
                .astype(f"<u{(bits + 7) // 8}")
            )
            plane.update(np.pad(codes, ((0, 0), (0, plane.line_size // codes.itemsize - plane.width))).tobytes())
        container.mux([*stream.encode(frame), *stream.encode()])
    return VideoReader(path, probe_video(path), False)


def assert_shows_patches(pixels, tolerance=2):
    side = len(pixels) // 2
    assert np.abs(pixels[side // 2 :: side, side // 2 :: side] - PATCHES).max() <= tolerance


@pytest.mark.parametrize("matrix", WEIGHTS)
@pytest.mark.parametrize(("bits", "is_full"), [(8, False), (8, True), (10, False), (10, True)])
def test_a_videos_matrix_and_range_are_followed(tmp_path, matrix, bits, is_full):
    assert_shows_patches(
        write_lossless(tmp_path / "a.mp4", PATCHES / 255, matrix, bits, is_full, 34, colorspace=matrix).read(0)
    )


@pytest.mark.parametrize(("side", "matrix", "told"), [(160, 5, None), (320, 1, None), (320, 5, ColourMatrix.BT601)])
def test_an_untagged_video_goes_by_its_size_unless_told(tmp_path, side, matrix, told):
    assert_shows_patches(write_lossless(tmp_path / "a.mp4", PATCHES / 255, matrix, 8, False, side).read(0, told))


def hlg(light):
    scene = 0.265 * light
    return np.where(
        scene <= 1 / 12, np.sqrt(3 * scene), 0.17883277 * np.log(np.abs(12 * scene - 0.28466892)) + 0.55991073
    )


def pq(light):
    power = (203 * light / 10_000) ** (2610 / 16384)
    return ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)


@pytest.mark.parametrize(("transfer", "encode"), [(18, hlg), (16, pq)])
def test_hdr_video_has_its_diffuse_white_at_white(tmp_path, transfer, encode):
    tags = {"colorspace": 9, "color_primaries": 9, "color_trc": transfer}
    reader = write_lossless(tmp_path / "a.mov", encode(linear(PATCHES) @ TO_BT2020.T), 9, 10, False, 16, **tags)
    assert_shows_patches(reader.read(0), 4)


@pytest.mark.parametrize("name", ["ä.exr", "a.tif"])
def test_float_images_are_linear_and_their_alpha_is_a_mask(tmp_path, name):
    rgba = np.dstack([enlarged(linear(PATCHES)), enlarged(np.eye(2, 4))]).astype(np.float32)
    if name == "a.tif":
        cv2.imwrite(str(tmp_path / name), rgba[..., [2, 1, 0, 3]], [cv2.IMWRITE_TIFF_COMPRESSION, 1])
    else:
        OpenEXR.File({}, {"RGBA": rgba.astype(np.float16)}).write(str(tmp_path / name))
    assert image_size(tmp_path / name) == (64, 32)
    assert_shows_patches(read_colour(tmp_path / name), 1)
    assert np.array_equal(read_matte(ImageFiles(tmp_path / name)), 255 * enlarged(np.eye(2, 4)))


def with_red_and_blue_swapped(profile):
    """A profile whose effect is known without a colour engine."""
    data, count = bytearray(profile), int.from_bytes(profile[128:132])
    for at in range(132, 132 + 12 * count, 12):
        (tag,) = struct.unpack_from("4s", profile, at)
        data[at : at + 4] = {b"rXYZ": b"bXYZ", b"bXYZ": b"rXYZ"}.get(tag, tag)
    return bytes(data)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_an_embedded_profile_is_applied(tmp_path, suffix):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for stored, profile in ((PATCHES, srgb), (PATCHES[..., ::-1], with_red_and_blue_swapped(srgb))):
        options = {"quality": 100} if suffix == ".jpg" else {}
        Image.fromarray(enlarged(stored).astype(np.uint8)).save(tmp_path / f"a{suffix}", icc_profile=profile, **options)
        assert_shows_patches(read_colour(tmp_path / f"a{suffix}"), 3)
