import shutil

import cv2
import numpy as np
import pytest

from tests.support.masks import edit, overlap, read_mask
from tests.support.takes import contents, copy_of, fingerprints
from volucap_gs.config.settings import Settings
from volucap_gs.core.errors import UserError
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.frames import load_frame
from volucap_gs.io.takes.cameras import select_cameras
from volucap_gs.io.takes.folder import open_take
from volucap_gs.io.takes.options import TakeOptions
from volucap_gs.pipeline.mask_overrides import MaskConfig, write_overrides


@pytest.fixture
def take(small_take, tmp_path):
    return copy_of(small_take, tmp_path / "day1")


def opened(take):
    return open_take(take, TakeOptions(out_root=take.parents[1] / "out"))


def write(take, frames="2", cameras="CAM03", **settings):
    return write_overrides(MaskConfig(opened(take), Settings(**settings), frames, cameras), lambda event: None)


def test_masks_are_written_beside_the_results_and_never_again(take, tmp_path):
    before = contents(take)
    result = write(take, "1-2", "3,cam10")
    folder = tmp_path / "out" / take.name / "overrides"
    assert result.written == [folder / name / f"00000{frame}.png" for frame in "12" for name in ("CAM03", "CAM10")]
    assert np.array_equal(read_mask(result.written[0]), read_mask(take / "masks/CAM03/000001.png"))
    assert cv2.imread(str(folder / "_photographs/CAM03/000001.jpg")).shape == (160, 120, 3)
    edit(result.written, np.invert)
    fixed = contents(folder / "CAM03")
    again = write(take, "1-3", masks="plate")
    assert (len(again.written), again.kept) == (1, 2)
    assert fixed.items() <= contents(folder / "CAM03").items()
    assert contents(take) == before


@pytest.mark.parametrize("masks", ["given", "plate", "given+plate"])
def test_an_override_wins_and_is_not_filtered(take, masks):
    (path,) = write(take).written
    edit([path], lambda mask: np.roll(mask, 30, 1))
    frame = load_frame(Dataset.of(opened(take)), 2, Settings(masks=masks))
    assert np.array_equal(frame.mattes["CAM03"].levels() > 0, read_mask(path))
    assert all(
        "contradict the override" in text for text in [warning for warning in frame.warnings if "CAM03" in warning]
    )


def test_an_override_changes_its_frames_fingerprint_alone(take):
    plain = fingerprints(opened(take))
    (path,) = write(take).written
    written = fingerprints(opened(take))
    path.parent.rename(path.parent.with_name("CAM04"))
    assert [len(set(each)) for each in zip(plain, written, fingerprints(opened(take)), strict=True)] == [1, 3, 1]


def test_a_rejected_mask_is_not_handed_out_to_be_trusted(take, small_take):
    edit([take / "masks/CAM03/000002.png"], np.invert)
    (path,) = write(take).written
    assert overlap(read_mask(path), read_mask(small_take / "masks/CAM03/000002.png")) > 0.6


def test_a_folder_in_the_take_stands_in_for_a_missing_mask_and_strays_are_named(take):
    (take / "Overrides/cam3").mkdir(parents=True)
    mask = (take / "masks/CAM03/000002.png").rename(take / "Overrides/cam3/2.PNG")
    shutil.copy(mask, mask.with_name("99.png"))
    found = opened(take)
    assert found.shots[2]["CAM03"].override == mask
    assert found.warnings == (f"Not used, in {take / 'Overrides'} but matching no view: cam3/99.png.",)


def another_day(take, folder):
    other = copy_of(take, folder)
    edit(other.glob("frames/*/*.jpg"), np.flipud)
    return other


def test_an_override_that_the_other_cameras_contradict_is_named(take):
    edit(write(take).written, np.invert)
    assert any(
        "contradict the override of CAM03" in text
        for text in load_frame(Dataset.of(opened(take)), 2, Settings()).warnings
    )


def test_another_days_take_of_the_same_name_does_not_get_them(take, tmp_path):
    write(take)
    with pytest.raises(UserError, match=r"were made for .*day1"):
        opened(another_day(take, tmp_path / "day2"))


def test_a_folder_whose_masks_were_all_deleted_holds_up_no_other_take(take, tmp_path):
    write(take).written[0].unlink()
    other = another_day(take, tmp_path / "day2")
    (path,) = write(other).written
    assert opened(other).shots[2]["CAM03"].override == path
    with pytest.raises(UserError, match=r"were made for .*day2"):
        opened(take)


def test_the_input_is_not_written_to_by_accident(take):
    with pytest.raises(UserError, match="into the input"):
        write_overrides(MaskConfig(open_take(take, TakeOptions(out_root=take / "out"))), lambda event: None)
    assert not (take / "out").exists()


def test_cameras_as_people_type_them():
    names = ["CAM01", "CAM02", "CAM10", "left, top"]
    assert select_cameras("cam1*; 2", names) == ["CAM02", "CAM10"]
    assert select_cameras("cam1", names) == ["CAM01"]
    assert select_cameras("left, top", names) == ["left, top"]
    with pytest.raises(UserError, match=r"'CAM7' matches no camera.*CAM01"):
        select_cameras("CAM01,CAM7", names)
