import cv2
import numpy as np
import pytest
from PIL import Image

from volucap_gs.io.media.images import UnreadableImage, read_colour

SMALL = np.random.default_rng(0).integers(0, 256, (170, 120, 3), np.uint8)
IMAGE = Image.fromarray(cv2.resize(SMALL, (1203, 1701), interpolation=cv2.INTER_CUBIC))
FLAGS = {1: cv2.IMREAD_COLOR, 4: cv2.IMREAD_REDUCED_COLOR_4}


@pytest.mark.parametrize(
    ("mode", "options", "stops_early"),
    [
        ("RGB", {}, True),
        ("RGB", {"subsampling": 0, "restart_marker_rows": 1}, True),
        ("RGB", {"comment": b"\xff\xc0\x00\x11\x08\x00\x10\x00\x10"}, True),
        ("L", {}, True),
        ("RGB", {"progressive": True}, False),
        ("CMYK", {}, False),
    ],
)
def test_the_rows_asked_for_are_opencv_s(tmp_path, capfd, mode, options, stops_early):
    IMAGE.convert(mode).save(path := tmp_path / "a.jpg", **options)
    for shrink, flag in FLAGS.items():
        whole, part = cv2.imread(path, flag)[..., ::-1], read_colour(path, shrink, rows=1000)
        assert np.array_equal(read_colour(path, shrink), whole)
        assert np.array_equal(part[: 1000 // shrink], whole[: 1000 // shrink])
        assert (len(part) < len(whole)) == stops_early
    assert not capfd.readouterr().err


@pytest.mark.parametrize("filling", [b"", bytes(5000)], ids=["cut", "zeros"])
def test_a_file_cut_below_the_rows_asked_for_is_still_named(tmp_path, filling):
    IMAGE.save(path := tmp_path / "a.jpg")
    path.write_bytes(path.read_bytes()[:-5000] + filling)
    with pytest.raises(UnreadableImage, match=r"a\.jpg"):
        read_colour(path, rows=100)
