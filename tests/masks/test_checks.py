import cv2
import numpy as np
import pytest

from tests.dataset.test_frames import assert_same_shape
from tests.support.masks import edit, overlap, read_mask, without_outstretched_arm
from tests.support.takes import frame_of, request_for
from volucap_gs.pipeline.prepare import prepare_take

MASK = "masks/CAM05/000001.png"


@pytest.fixture(scope="module")
def clean(prop_take):
    return frame_of(prop_take)[1]


def without_shins(mask):
    rows = np.flatnonzero(mask.any(1))
    mask[rows[-len(rows) // 5] :] = 0
    return mask


def with_pole(mask):
    rows, columns = np.nonzero(mask)
    row, column = int(np.median(rows)), int(np.median(columns))
    return cv2.rectangle(mask, (5, row - 20), (column, row - 12), 255, -1)


FAULTS = {
    "arm": (without_outstretched_arm, "lacks a part"),
    "shins": (without_shins, "lacks a part"),
    "lamp": (lambda mask: cv2.circle(mask, (20, 20), 12, 255, -1), "includes something"),
    "pole": (with_pole, "includes something"),
}


def test_correct_masks_are_unchanged(prop_take, clean):
    assert (clean.warnings, clean.mask_images, frame_of(prop_take, 3)[1].warnings) == ([], {}, [])
    assert np.array_equal(clean.mattes["CAM05"].levels() > 0, read_mask(prop_take / MASK))


@pytest.mark.parametrize("fault", FAULTS)
def test_a_flawed_mask_is_repaired_and_shown(prop_take, take, clean, fault):
    damage, words = FAULTS[fault]
    edit([take / MASK], damage)
    _, frame = frame_of(take)
    assert [warning.startswith(f"CAM05's mask is repaired: it {words}") for warning in frame.warnings] == [True]
    assert (len(frame.views), list(frame.mask_images)) == (16, ["CAM05"])
    truth, matte = read_mask(prop_take / MASK), frame.mattes["CAM05"]
    unknown = False if matte.unknown is None else matte.unknown >= 128
    wrong = ((matte.levels() >= 128) != truth) & np.logical_not(unknown)
    assert wrong.sum() < 0.15 * np.count_nonzero(read_mask(take / MASK) != truth)
    assert overlap(matte.levels() >= 128, truth) > 0.92
    assert_same_shape(frame, clean)


def test_a_lacking_limb_is_unknown_to_training(take, clean):
    edit([take / MASK], without_shins)
    view, whole = frame_of(take)[1].views[4], clean.views[4]
    feet = clean.points.positions[clean.points.positions[:, 1] < 0.15]
    columns, rows = view.camera.project(feet)[0].astype(int).T
    assert whole.valid.all()
    assert not view.valid[rows, columns].any()


def test_an_image_goes_when_its_mask_is_fixed(prop_take, take, tmp_path):
    def prepare():
        prepare_take(request_for(take, tmp_path / "out", frames="1"), lambda event: None)
        return [path.relative_to(tmp_path / "out").as_posix() for path in tmp_path.glob("out/mask-checks/*/*")]

    edit([take / MASK], np.invert)
    assert prepare() == ["mask-checks/CAM05/000001.png"]
    assert not (tmp_path / "out/colmap/000001/images/CAM05.png").exists()
    edit([take / MASK], np.invert)
    assert prepare() == []
