import numpy as np
import pytest

from tests.support.takes import run_take
from volucap_gs import open_sequence
from volucap_gs.config.budget import automatic_steps, splat_count
from volucap_gs.config.crop import crop_region, make_crop_filter
from volucap_gs.config.settings import resolve_settings
from volucap_gs.core.errors import UserError
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.io.takes.folder import open_take
from volucap_gs.runs.events import Planned
from volucap_gs.scene.points import Points
from volucap_gs.train.model import splats_from_points


@pytest.mark.parametrize(
    ("typed", "kept"),
    [(" Stage", "stage"), ("cylinder", "stage"), ("1; 2,5; 1; -1; 0; -1", "-1,0,-1,1,2.5,1")],
)
def test_a_crop_has_one_spelling(typed, kept):
    assert resolve_settings(None, {"crop": typed})[0].crop == kept


def test_a_bad_crop_says_what_to_give():
    with pytest.raises(UserError, match=r"--crop 1,2,3 is not usable: give stage, or two opposite corners"):
        resolve_settings(None, {"crop": "1,2,3"})


def test_the_cylinder_holds_the_performer_but_not_the_floor_or_the_rig(small_take):
    dataset = Dataset.of(open_take(small_take))
    holds = crop_region("stage", dataset.stage, dataset.cameras)
    assert holds(np.array([[0, 0.05, 0], [1, 2.2, 0.5]])).all()
    assert not holds(np.array([[0.5, 0, 0], *(camera.centre for camera in dataset.cameras)])).any()


@pytest.mark.parametrize("is_masked", [False, True])
def test_a_whole_images_haze_goes_and_its_lone_solid_splats_stay(is_masked):
    rng = np.random.default_rng(0)
    positions = np.vstack([rng.uniform(-0.1, 0.1, (2000, 3)), rng.uniform(0.5, 2, (40, 3))])
    splats = splats_from_points(Points(positions, np.zeros((2040, 3), np.uint8)), 0, opacity=0.05)
    splats.opacity_logits[-10:] = 2
    kept = make_crop_filter("-3,-3,-3,3,3,3", None, [], is_masked)(splats)
    assert kept.tolist() == [True] * 2000 + [is_masked] * 30 + [True] * 10


def test_a_cropped_run_is_the_whole_run_cut_in_every_tracked_frame(small_take, tmp_path):
    whole = run_take(small_take, tmp_path / "whole", frames="1-2")
    for frames in ("1", "1-2"):  # the second resumes from the files
        cut = run_take(small_take, tmp_path / "cut", frames=frames, crop="-2,1,-2,2,3,2")
    assert cut.totals.psnr == pytest.approx(whole.totals.psnr, abs=0.2)
    assert cut.frames[1].births < 2 * whole.frames[1].births + 50, "what was cut must not be born again"
    for kept, full in zip(open_sequence(tmp_path / "cut"), open_sequence(tmp_path / "whole"), strict=True):
        assert kept.splats.means[:, 1].min() >= 1 - 1e-6
        assert len(kept.ids) == len(kept.splats) == pytest.approx((full.splats.means[:, 1] >= 1).sum(), rel=0.05)


def test_a_crop_that_misses_is_named(small_take, tmp_path):
    report = run_take(small_take, tmp_path / "out", frames="1", steps=3, crop="50,50,50,60,60,60")
    assert "--crop leaves nothing" in report.frames[0].warnings[-1]


def test_a_whole_scene_gets_more_splats_and_steps_and_is_not_pruned(small_take, tmp_path):
    class Stop(Exception): ...

    def stop_at_the_plan(event):
        if isinstance(event, Planned):
            raise Stop(event.lines)

    with pytest.raises(Stop) as stopped:
        run_take(small_take, tmp_path, stop_at_the_plan, frames="1", masks="none", steps=None, max_splats=1000)
    assert stopped.value.args[0]["Splats"] == "about 1,000 splats, at most 1,000"
    assert splat_count(8000, 1, 10**6, False, is_masked=False) == 22_400
    assert automatic_steps(50_000, False, is_masked=False) == 4200
