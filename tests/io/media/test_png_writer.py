import io

import cv2
import numpy as np
import pytest
from PIL import Image

from volucap_gs.io.media.png_writer import png_bytes


@pytest.mark.parametrize("shape", [(1, 1), (700, 801), (5, 7, 1), (420, 403, 3), (3, 130_000, 4)])
def test_two_other_decoders_read_the_same_pixels(shape):
    pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)[::-1]
    data, expected = png_bytes(pixels), pixels.reshape(*shape[:2], -1)
    assert np.array_equal(np.asarray(Image.open(io.BytesIO(data))).reshape(expected.shape), expected)
    decoded = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED).reshape(expected.shape)
    assert np.array_equal(decoded[..., :3], expected[..., :3][..., ::-1])
