import cv2
import numpy as np
import pytest
from PIL import Image

from volucap_gs.io.media.images import UnreadableImage
from volucap_gs.io.media.mattes import read_matte
from volucap_gs.io.media.png_masks import read_plain_mask
from volucap_gs.scene.take import ImageFiles

FILTERS = [getattr(cv2, f"IMWRITE_PNG_FILTER_{name}") for name in ("NONE", "SUB", "UP", "AVG", "PAETH")]


def blobs(height=500, width=333):
    """Black, white and soft parts, which reach every edge."""
    coarse = np.random.default_rng(1).standard_normal((9, 7))
    return np.clip(900 * cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC), 0, 255).astype(np.uint8)


def saved(path, pixels, *options):
    path.write_bytes(cv2.imencode(".png", pixels, options)[1].tobytes())
    return path


@pytest.mark.parametrize("row_filter", [*FILTERS, cv2.IMWRITE_PNG_ALL_FILTERS])
def test_every_row_filter_is_undone(tmp_path, row_filter):
    grey, options = blobs(), (cv2.IMWRITE_PNG_FILTER, row_filter, cv2.IMWRITE_PNG_COMPRESSION, 3)
    painted = np.dstack([grey, grey, np.roll(grey, 40, 1)])
    assert np.array_equal(read_plain_mask(saved(tmp_path / "a.png", grey, *options)), grey)
    assert np.array_equal(read_plain_mask(saved(tmp_path / "b.png", painted, *options)), painted.max(2))


@pytest.mark.parametrize("mode", ["1", "L", "RGB", "P", "LA", "I;16"])
def test_a_large_mask_reads_alike_in_every_mode(tmp_path, mode):
    solid = blobs(1700, 1203) > 127
    Image.fromarray(solid * np.uint8(255)).convert(mode).save(path := tmp_path / "a.png", compress_level=1)
    assert (read_plain_mask(path) is not None) == (mode in ("1", "L", "RGB"))
    assert np.array_equal(read_matte(ImageFiles(path, path)), solid * 255)


def test_a_large_mask_of_ones_is_solid(tmp_path):
    solid = blobs(1700, 1203) > 127
    path = saved(tmp_path / "a.png", solid.astype(np.uint8))
    assert np.array_equal(read_matte(ImageFiles(path, path)), solid * 255)


@pytest.mark.parametrize(
    "damage", [lambda data: data[: len(data) // 2], lambda data: data[:900] + bytes(len(data) - 900)]
)
def test_a_damaged_large_mask_is_named(tmp_path, damage):
    path = saved(tmp_path / "a.png", blobs(1700, 1203))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(UnreadableImage, match=r"a\.png"):
        read_matte(ImageFiles(path, path))
