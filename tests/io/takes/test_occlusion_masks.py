import cv2
import numpy as np
import pytest

from tests.support.avatars import tube_body
from tests.support.skeletons import standing
from tests.support.takes import copy_of
from volucap_gs import UserError
from volucap_gs.config.arguments import TakeArguments
from volucap_gs.io.takes.folder import open_take
from volucap_gs.io.takes.occlusion_masks import find_occlusion_masks
from volucap_gs.pipeline.avatars import views
from volucap_gs.pipeline.performers import open_source
from volucap_gs.runs.events import RunLog


def write_mask(path, white):
    levels = np.zeros((160, 120), np.uint8)
    levels[white] = 255
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), levels)


@pytest.mark.parametrize("folder", ["occlusions", "Occlusion"])
def test_a_frames_own_mask_wins_over_its_cameras_and_both_make_pixels_unknown(
    small_take, tmp_path, monkeypatch, folder
):
    monkeypatch.setattr(views, "load_surface", lambda *_: tube_body())
    take, warnings = copy_of(small_take, tmp_path), []
    write_mask(take / folder / "cam01.PNG", slice(None, 80))
    write_mask(take / folder / "CAM01" / "2.png", slice(80, None))
    write_mask(take / folder / "CAM77.png", slice(None))
    source = open_source(str(take), TakeArguments(out_root=tmp_path))
    masks = find_occlusion_masks(source.dataset.take, None, warnings)
    assert "matching no camera: CAM77" in warnings[0]
    loader = views.PerformerViews(source, {1: [standing(1)], 2: [standing(1)]}, 1, None, RunLog(print), masks)
    (first, other), (second, _) = (loader.load(frame, ["CAM01", "CAM03"]) for frame in (1, 2))
    ends = [view.valid[[10, -10], view.valid.shape[1] // 2].tolist() for view in (first, second, other)]
    assert ends == [[False, True], [True, False], [True, True]]


def test_masks_that_match_no_frame_are_refused(small_take, tmp_path):
    write_mask(tmp_path / "CAM01" / "001001.png", slice(None))
    with pytest.raises(UserError, match="numbered 1001, but the frames 1-3"):
        find_occlusion_masks(open_take(small_take), tmp_path, [])
