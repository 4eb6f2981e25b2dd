from dataclasses import replace

import numpy as np
import pytest

from tests.support.figures import figure_frames, hand_height
from tests.support.moving_splats import moving_frames, unrelated
from tests.support.player import write_groups
from tests.support.sequences import InMemory, images_of
from tests.support.stored_runs import samples_of, write_counting_wav
from volucap_gs import UserError, edit_sequence, export_sequence


def cyclic(length, period, turnover=0.02):
    """Slowly changing, so that no two frames are the same."""
    pose = lambda time: 3 * np.sin(2 * np.pi * time / period) + 0.3 * time / length  # noqa: E731
    return list(moving_frames(1200, length, turnover=turnover, pose=pose))


def hands(sequence):
    """The source frame of each figure on show."""
    return [[round((y - hand_height(0)) / 0.2) for y in frame.splats.means[2::3, 1]] for frame in sequence]


@pytest.mark.parametrize("prepare", [list, unrelated])
def test_a_loop_is_a_whole_cycle_and_does_not_pop(prepare):
    looped = edit_sequence(InMemory(prepare(cyclic(30, 17.4))), loop=True)
    frames = list(looped)
    assert len(frames) in (17, 18)
    images = images_of(frames)
    changes = np.abs(np.roll(images, -1, 0) - images).mean((1, 2, 3))
    assert changes[-1] < 1.3 * max(changes[0], changes[-2])
    assert changes[8:].max() < 1.3 * changes[:8].max()
    assert images[..., 3].sum((1, 2))[9:].min() > 0.95 * images[..., 3].sum((1, 2))[:9].min()
    assert all(frame.ids is None or len(set(frame.ids)) == len(frame.splats) for frame in frames)


def test_a_take_that_already_loops_stays_whole():
    frames = list(moving_frames(600, 24, turnover=0, drift=0, pose=lambda time: np.sin(np.pi * time / 12 + 1)))
    assert edit_sequence(InMemory(frames), loop=True).frames == list(range(1, 25))


def test_a_take_that_cannot_loop_well_says_so(caplog):
    edit_sequence(InMemory(moving_frames(300, 14)), loop=True)
    assert edit_sequence(InMemory(figure_frames(3)), loop=True).frames == [1, 2, 3]
    assert "may show" in caplog.text and "too few" in caplog.text
    with pytest.raises(UserError, match="without gaps"):
        edit_sequence(InMemory(figure_frames(9)), loop=True, frames="1-3,6-9")


def test_reverse_keeps_gaps_and_groups_and_reads_forwards():
    source = InMemory(replace(frame, is_key=frame.number in (1, 10)) for frame in figure_frames(14))
    backwards = edit_sequence(source, reverse=True, frames="2,4-13")
    frames = list(backwards)
    assert [frame.number for frame in frames] == [*range(2, 12), 13]
    assert hands(frames) == [[n] for n in (*range(13, 3, -1), 2)]
    assert [frame.number for frame in frames if frame.is_key] == [2, 6]
    assert source.reads == [13, *range(5, 13), 2, 4]
    with pytest.raises(UserError, match="no frame 12"):
        backwards.at(12)


def test_a_reversed_export_does_not_take_up_the_forward_sound(tmp_path):
    take = write_groups(tmp_path / "take.vgs", [figure_frames()])
    write_counting_wav(tmp_path / "take.wav", 0.2)
    assert len(export_sequence(take, tmp_path / "back.vgs").files) == 2
    with pytest.raises(UserError, match=r"back\.wav would play"):
        export_sequence(take, tmp_path / "back.vgs", reverse=True, overwrite=True)
    assert export_sequence(take, tmp_path / "other.vgs", reverse=True).files == [tmp_path / "other.vgs"]


def test_takes_share_a_scene_with_their_own_edits_rates_and_starts(tmp_path):
    write_groups(tmp_path / "fast.vgs", [figure_frames(6)], fps=50)
    (tmp_path / "scene.toml").write_text("[[take]]\nsource = 'fast.vgs'\nstart = 0.12\nmove = [2, 0, 0]\n")
    scene = edit_sequence(write_groups(tmp_path / "first.vgs", [figure_frames()]), tmp_path / "scene.toml")
    by_place = [
        sorted((round(x), round((y - 0.3) / 0.2)) for x, y, z in frame.splats.means if z > 0.01) for frame in scene
    ]
    assert by_place == [[(0, 1)], [(0, 2)], [(0, 3)], [(0, 4), (2, 1)], [(2, 3)], [(2, 5)]]
    assert len(set(scene.at(4).ids)) == 6 and set(scene.at(5).ids) < set(scene.at(4).ids)
    with pytest.raises(UserError, match="input"):
        export_sequence(scene, tmp_path / "fast.vgs", overwrite=True)


def test_a_scenes_sound_is_heard_only_while_its_take_shows_and_spares_the_other_takes(tmp_path):
    for name in ("first", "other"):
        write_groups(tmp_path / f"{name}.vgs", [figure_frames(6)])
        write_counting_wav(tmp_path / f"{name}.wav", 0.24)
    (tmp_path / "scene.toml").write_text("frames = '3-4'\nstart = 0.04\n[[take]]\nsource = 'other.vgs'")
    export_sequence(tmp_path / "first.vgs", tmp_path / "scene.vgs", edit=tmp_path / "scene.toml")
    assert samples_of(tmp_path / "scene.wav")[::320, 0].tolist() == [0, 640, 960, 0, 0, 0]
    with pytest.raises(UserError, match=r"input .*other\.wav"):
        export_sequence(tmp_path / "first.vgs", tmp_path / "other.usd", edit=tmp_path / "scene.toml", overwrite=True)
