import cv2
import numpy as np
import pytest

from volucap_gs.geometry.lens import Lens
from volucap_gs.io.takes.letterbox import letterboxed_lens
from volucap_gs.scene.take import ImageFiles

LENS = Lens(1088, 1920, 1680, 1680, 533, 948)


def files_of(pixels, folder):
    cv2.imwrite(str(folder / "a.png"), pixels)
    return ImageFiles(folder / "a.png")


def test_a_ray_projects_to_its_pixel_in_a_letterboxed_image(tmp_path):
    whole = np.full((1920, 1088), 100, np.uint8)
    whole[196:204, 996:1004] = 255
    boxed = np.pad(cv2.resize(whole, (1080, 1906), interpolation=cv2.INTER_AREA), ((7, 7), (0, 0)))
    lens = letterboxed_lens(LENS, files_of(boxed, tmp_path))
    spot = np.argwhere(boxed > 177).mean(0)[::-1] + 0.5
    assert (lens.width, lens.height) == (1080, 1920)
    assert lens.project(LENS.unproject(np.array([[1000.0, 200.0]])))[0] == pytest.approx(spot, abs=0.6)


@pytest.mark.parametrize("level", [3, 100])
def test_a_cropped_image_has_no_bars_even_in_a_dark_studio(tmp_path, level):
    assert letterboxed_lens(LENS, files_of(np.full((1920, 1080), level, np.uint8), tmp_path)) is None
