import shutil

import cv2
import numpy as np
import pytest

from tests.support.takes import copy_of
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.io.media.images import read_colour, write_image
from volucap_gs.io.takes.folder import open_take
from volucap_gs.wardrobe.frame_choice import best_frame


@pytest.mark.parametrize(("empty", "blurred", "best", "has_masks"), [(1, 2, 3, True), (3, 1, 2, False)])
def test_an_empty_or_blurred_frame_is_not_chosen(small_take, tmp_path, empty, blurred, best, has_masks):
    folder = copy_of(small_take, tmp_path)
    take = open_take(folder)
    for name, shot in take.shots[empty].items():
        plate = read_colour(take.plates[name][0].image)
        write_image(shot.image, plate)
        write_image(shot.mask, np.zeros(plate.shape[:2], np.uint8))
    for shot in take.shots[blurred].values():
        write_image(shot.image, cv2.blur(read_colour(shot.image), (5, 3)))
    if not has_masks:
        shutil.rmtree(folder / "masks")
    assert best_frame(Dataset.of(open_take(folder))) == best
