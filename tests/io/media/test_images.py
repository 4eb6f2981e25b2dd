import io

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from tests.io.samples import save_image
from volucap_gs.io.media.images import UnreadableImage, image_size, read_colour, write_image
from volucap_gs.io.media.mattes import read_matte
from volucap_gs.scene.take import ImageFiles

ROWS, COLUMNS = np.mgrid[:45, :67]
COLOUR = np.stack([3 * COLUMNS, 5 * ROWS, np.full_like(ROWS, 30)], -1).astype(np.uint8)
INSIDE = np.hypot(ROWS - 20, COLUMNS - 25) < 15
HARD = INSIDE.astype(np.uint8) * 255
SOFT = np.clip(COLUMNS * 5, 0, 255).astype(np.uint8)


def matte_of(mask):
    return read_matte(ImageFiles(mask.with_name("unread.jpg"), mask))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".bmp", ".webp"])
def test_colour_is_rgb_under_any_path(tmp_path, suffix):
    path = save_image(tmp_path / "Kamera ü 映像" / f"a{suffix}", COLOUR, lossless=True)
    assert image_size(path) == (67, 45)
    assert_allclose(read_colour(path).astype(int), COLOUR, atol=10 if suffix == ".jpg" else 0)


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_exif_orientation_is_ignored(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = save_image(tmp_path / f"a{suffix}", COLOUR, exif=exif)
    assert image_size(path) == (67, 45)
    assert_allclose(read_colour(path).astype(int), COLOUR, atol=10)
    assert_array_equal(matte_of(save_image(tmp_path / f"m{suffix}", HARD, exif=exif)), HARD)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_grey_deep_and_transparent_images_become_plain_rgb(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    for grey in SOFT, SOFT.astype(np.uint16) * 257:
        assert_array_equal(read_colour(save_image(path, grey)), np.dstack([SOFT] * 3))
    assert_array_equal(read_colour(save_image(path, np.dstack([COLOUR, SOFT]))), COLOUR)
    path.write_bytes(cv2.imencode(suffix, COLOUR[..., ::-1].astype(np.uint16) * 257)[1])
    assert_array_equal(read_colour(path), COLOUR)


@pytest.mark.parametrize("shrink", [2, 4, 8])
def test_a_shrunk_jpeg_averages_whole_blocks(tmp_path, shrink):
    small = read_colour(save_image(tmp_path / "a.jpg", COLOUR, quality=100, subsampling=0), shrink)
    assert small.shape == (-(-45 // shrink), -(-67 // shrink), 3)
    blocks = COLOUR[:40, :64].reshape(40 // shrink, shrink, 64 // shrink, shrink, 3).mean((1, 3))
    assert_allclose(small[: 40 // shrink, : 64 // shrink], blocks, atol=2)


def test_only_a_real_jpeg_shrinks(tmp_path):
    assert read_colour(save_image(tmp_path / "a.jpg", COLOUR, format="PNG"), 4).shape == COLOUR.shape


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("fault", ["missing", "empty", "text", "cut"])
def test_unreadable_files_are_named(tmp_path, suffix, fault):
    path = save_image(tmp_path / f"broken{suffix}", COLOUR)
    data = path.read_bytes()
    path.unlink()
    if fault != "missing":
        path.write_bytes({"empty": b"", "text": b"not an image", "cut": data[: len(data) * 3 // 4]}[fault])
    for read in read_colour, matte_of:
        with pytest.raises(UnreadableImage, match=path.name):
            read(path)


def test_zeros_may_follow_a_jpeg_but_not_replace_its_end(tmp_path):
    path = save_image(tmp_path / "a.jpg", COLOUR)
    data = path.read_bytes()
    path.write_bytes(data + bytes(5000))
    assert read_colour(path).shape == COLOUR.shape
    path.write_bytes(data[:-200] + bytes(5000))
    with pytest.raises(UnreadableImage):
        read_colour(path)


def test_an_odd_colour_profile_is_read_in_silence(tmp_path, capfd):
    path = save_image(tmp_path / "a.png", COLOUR, icc_profile=b"x" * 200)
    assert_array_equal(read_colour(path), COLOUR)
    matte_of(path)
    assert capfd.readouterr().err == ""


@pytest.mark.filterwarnings("error")
def test_a_100_megapixel_header_raises_no_warning(tmp_path):
    header = io.BytesIO()
    Image.new("1", (11648, 8736)).save(header, "PNG")
    (tmp_path / "a.png").write_bytes(header.getvalue()[:100])
    assert image_size(tmp_path / "a.png") == (11648, 8736)


BINARY_MASKS = {
    "1 bit": INSIDE,
    "0/1": INSIDE.astype(np.uint8),
    "0/255": HARD,
    "16-bit 0/1": INSIDE.astype(np.uint16),
    "16-bit 0/255": HARD.astype(np.uint16),
    "16-bit": HARD.astype(np.uint16) * 257,
    "red": np.dstack([HARD, 0 * HARD, 0 * HARD]),
}
SOFT_MASKS = {
    "grey": SOFT,
    "16-bit": SOFT.astype(np.uint16) * 257,
    "rgb": np.dstack([SOFT] * 3),
    "opaque rgba": np.dstack([SOFT] * 3 + [np.full_like(SOFT, 255)]),
    "alpha": np.dstack([COLOUR, SOFT]),
    "grey and alpha": np.dstack([HARD, SOFT]),
}


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize(
    ("stored", "expected"),
    [pytest.param(stored, HARD, id=kind) for kind, stored in BINARY_MASKS.items()]
    + [pytest.param(stored, SOFT, id=f"soft {kind}") for kind, stored in SOFT_MASKS.items()],
)
def test_every_kind_of_mask_gives_one_result(tmp_path, suffix, stored, expected):
    matte = matte_of(save_image(tmp_path / f"m{suffix}", stored))
    assert matte.dtype == np.uint8
    assert_array_equal(matte, expected)


@pytest.mark.parametrize(
    ("palette", "options"), [([0, 0, 0, 128, 0, 0], {}), ([255, 255, 255, 0, 0, 0], {"transparency": 0})]
)
def test_palette_masks(tmp_path, palette, options):
    image = Image.fromarray(INSIDE.astype(np.uint8))
    image.putpalette(palette)
    image.save(tmp_path / "m.png", **options)
    assert_array_equal(matte_of(tmp_path / "m.png"), HARD)


@pytest.mark.parametrize("channels", [1, 3])
def test_what_an_eraser_took_from_a_white_on_black_mask_is_background(tmp_path, channels):
    kept = np.where(COLUMNS < 20, 0, 255).astype(np.uint8)
    assert_array_equal(matte_of(save_image(tmp_path / "m.png", np.dstack([HARD] * channels + [kept]))), HARD & kept)


def test_a_black_shape_on_nothing_is_still_its_alpha(tmp_path):
    assert_array_equal(matte_of(save_image(tmp_path / "m.png", np.dstack([0 * HARD, HARD]))), HARD)


def test_float_faint_and_empty_masks_keep_their_values(tmp_path):
    assert_array_equal(matte_of(save_image(tmp_path / "m.tif", SOFT.astype(np.float32) / 255)), SOFT)
    assert_array_equal(matte_of(save_image(tmp_path / "m.png", SOFT // 2)), SOFT // 2)
    assert not matte_of(save_image(tmp_path / "m.png", 0 * SOFT)).any()


def test_a_jpeg_mask_loses_its_ringing(tmp_path):
    path = save_image(tmp_path / "m.jpg", HARD, quality=70)
    assert read_colour(path)[~INSIDE].any()
    assert_array_equal(matte_of(path), HARD)


def test_without_a_mask_the_alpha_is_the_matte(tmp_path):
    assert_array_equal(read_matte(ImageFiles(save_image(tmp_path / "a.png", np.dstack([COLOUR, SOFT])))), SOFT)
    with pytest.raises(UnreadableImage, match=r"a\.jpg has no alpha"):
        read_matte(ImageFiles(save_image(tmp_path / "a.jpg")))


@pytest.mark.parametrize(
    ("name", "pixels"), [("ü.png", COLOUR), ("a.png", SOFT), ("a.png", np.dstack([COLOUR, SOFT])), ("a.JPG", COLOUR)]
)
def test_another_library_reads_what_is_written(tmp_path, name, pixels):
    write_image(tmp_path / name, pixels)
    with Image.open(tmp_path / name) as image:
        assert_allclose(np.array(image, int), pixels, atol=6 if name == "a.JPG" else 0)


def test_an_image_past_the_limit_is_refused_by_its_header(tmp_path):
    data = bytearray(save_image(tmp_path / "a.jpg").read_bytes())
    at = data.index(b"\xff\xc0") + 5
    data[at : at + 4] = (20_000).to_bytes(2) * 2
    (tmp_path / "a.jpg").write_bytes(data)
    for read in image_size, read_colour, matte_of:
        with pytest.raises(UnreadableImage, match="20000x20000, over 250 megapixels"):
            read(tmp_path / "a.jpg")
