"""The `.vgs` that `take` writes, with and without its PLYs."""

import wave

import numpy as np
import pytest

from tests.support.studio import retouch
from tests.support.takes import contents, copy_of, run_take, trained_frames
from volucap_gs import open_sequence
from volucap_gs.core.errors import UserError
from volucap_gs.runs import frame_plan
from volucap_gs.runs.events import FrameFinished


@pytest.fixture
def take(small_take, tmp_path, monkeypatch):
    monkeypatch.setattr(frame_plan, "GROUP_LENGTH", 2)
    return copy_of(small_take, tmp_path)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def vgs_of(out):
    return next(out.glob("*.vgs"))


@pytest.mark.parametrize("mode", ["tracked", "independent"])
def test_the_vgs_holds_what_the_plys_hold(take, out, mode):
    totals = run_take(take, out, mode=mode).totals
    assert totals.vgs_bytes == vgs_of(out).stat().st_size < totals.ply_bytes / 4
    for coded, exact in zip(open_sequence(vgs_of(out)), open_sequence(out), strict=True):
        assert (coded.number, len(coded.splats)) == (exact.number, len(exact.splats))
        assert coded.splats.means.mean(0) == pytest.approx(exact.splats.means.mean(0), abs=1e-3)


def test_a_run_with_no_plys_resumes_to_the_same_file(take, out, finish, tmp_path):
    def interrupt(event):
        if isinstance(event, FrameFinished) and event.record.frame == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_take(take, out, interrupt, ply=False)
    assert trained_frames(take, out, ply=False) == [3]
    assert trained_frames(take, out, ply=False) == []
    assert not [path for path in out.rglob("*") if path.suffix in (".ply", ".bin", ".safetensors")]
    finish(take, tmp_path / "whole")
    assert vgs_of(out).read_bytes() == vgs_of(tmp_path / "whole").read_bytes()


def test_a_fixed_mask_is_tracked_from_the_coded_frame_before(take, out, finish):
    finish(take, out, ply=False)
    before = list(open_sequence(out))
    retouch(take / "masks/CAM05/000002.png")
    assert trained_frames(take, out, ply=False) == [2]
    after = list(open_sequence(vgs_of(out)))
    assert np.array_equal(after[2].splats.means, before[2].splats.means)
    assert np.isin(after[0].ids, after[1].ids).mean() > 0.7


def test_frames_that_nothing_holds_are_made_again(take, out, finish):
    finish(take, out, ply=False)
    max((out / "run" / "groups").iterdir()).write_bytes(b"cut")
    vgs_of(out).unlink()
    assert trained_frames(take, out, ply=False) == [3]


def test_no_ply_spares_plys_that_were_asked_for(take, out):
    run_take(take, out, frames="1")
    before = contents(out / "ply")
    run_take(take, out, ply=False)
    assert contents(out / "ply") == before


def test_asking_for_one_ply_loses_no_other_frame(take, out, finish):
    finish(take, out, ply=False)
    assert trained_frames(take, out, frames="3") == [3]
    assert list(open_sequence(vgs_of(out)).frames) == [1, 2, 3]


def test_another_quality_recodes_without_retraining(take, out, finish):
    usual = finish(take, out).totals.vgs_bytes
    assert trained_frames(take, out, quality=10) == []
    assert vgs_of(out).stat().st_size < 0.8 * usual


def test_sound_is_checked_first_and_cut_to_the_frames(take, out, tmp_path, caplog):
    with pytest.raises(UserError, match="does not exist"):
        run_take(take, out, audio=tmp_path / "take.wav")
    assert not list(out.rglob("*.ply"))
    with wave.open(str(tmp_path / "take.wav"), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(np.arange(8000, dtype="<i2").tobytes())
    run_take(take, out, frames="2-3", audio=tmp_path / "take.wav")
    with wave.open(str(open_sequence(vgs_of(out)).sound.path)) as file:
        assert file.getnframes() == 2 * 320
        assert int.from_bytes(file.readframes(1), "little") == 320 << 8
    run_take(take, out)
    with wave.open(str(open_sequence(vgs_of(out)).sound.path)) as file:
        assert file.getnframes() == 3 * 320
    with pytest.raises(UserError, match="would replace"):
        run_take(take, out, audio=next(out.glob("*.wav")))
    (tmp_path / "take.wav").unlink()
    run_take(take, out)
    assert "is gone" in caplog.text


def test_plys_that_a_later_command_asked_for_stay(take, out):
    def interrupt(event):
        if isinstance(event, FrameFinished):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_take(take, out, interrupt, ply=False)
    run_take(take, out, frames="1")
    run_take(take, out, frames="1", ply=False)
    assert len(contents(out / "ply")) == 1
