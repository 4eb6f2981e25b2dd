from pathlib import Path

import pytest

from tests.support.commands import volucap
from tests.support.figures import figure_frames
from tests.support.player import write_groups
from volucap_gs import UserError, open_sequence
from volucap_gs.edits.edit_file import edit_text, read_edit, resolve_edit

CLEAN = "version = 1\nturn = 90.5\nmove = [1.5, 0, -2]\nhold_in_place = true\nframes = '7'\ncrop = [[0, 0, 0, 1, 2, 1]]"


def edit_of(text, tmp_path):
    (tmp_path / "notes.toml").write_bytes(text.encode())
    return read_edit(tmp_path / "notes.toml")


def test_a_file_as_it_is_typed_is_the_same_as_a_clean_one(tmp_path):
    typed = "\ufeff# notes\r\nTurn = '90,5'\r\nMOVE = '1,5; 0; -2'\r\n"
    typed += "hold-in-place = 'yes'\r\nframes = 7\r\ncrop = '1,2,1,0,0,0'"
    assert edit_of(typed, tmp_path) == edit_of(CLEAN, tmp_path)


def test_a_saved_file_reads_back_from_another_folder(tmp_path):
    text = CLEAN + "\nlut = 'a.cube'\nwhite_balance = 'd8d0c0'\nremove_object = ['3:1,2,3']\nmax_splats = '3k'"
    edit = edit_of(text + "\n[[take]]\nsource = 'b.vgs'\nwhite_balance = 5600\nfrom_axes = 'z-up'", tmp_path)
    assert (edit.lut, edit.take[0].source) == (tmp_path / "a.cube", tmp_path / "b.vgs")
    (tmp_path / "other").mkdir()
    assert edit_of(edit_text(edit), tmp_path / "other") == edit


def test_flags_win_and_their_boxes_are_added(tmp_path):
    flags = {"turn": "0", "hold_in_place": False, "move": None, "crop": ["0,0,0,3,3,3"], "lut": Path("a.cube")}
    edit = resolve_edit(edit_of(CLEAN, tmp_path), flags)
    assert (edit.turn, edit.hold_in_place, edit.move, len(edit.crop), edit.lut) == (
        0,
        False,
        (1.5, 0, -2),
        2,
        Path("a.cube"),
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("version = 2", "not a version 1 edit file"),
        ("frames = [10, 110]", '"10-110" for a range'),
        ("exposur = 1", "use exposure"),
        ("exposure = nan", "exposure = nan"),
        ("[take]\nsource = 'a'", r"a line \[\[take"),
        ("[[take]]\nturn = 3", "1 lacks a source"),
        ("[[take]]\nsource = 'a'\nstart = -1", r"take\]\] 1, start"),
        ('lut = "D:\\new.cube"', "single quotes"),
    ],
)
def test_a_bad_file_is_refused_by_name(text, cause, tmp_path):
    with pytest.raises(UserError, match=cause):
        edit_of(text, tmp_path)


@pytest.mark.parametrize("command", ["export", "render", "view"])
def test_a_bad_flag_is_refused_by_name_in_every_command(command, tmp_path):
    take, out = (
        write_groups(tmp_path / "take.vgs", [figure_frames()]),
        ["--out", tmp_path / "out.png"] * (command != "view"),
    )
    out += ["--format", "ply"] * (command == "export")
    bad = {"--move": "1,2", "--turn": "left", "--exposure": "inf", "--saturation": "-1", "--white-balance": "100"}
    for flag, value in (bad | {"--lut": "none.cube", "--edit": "none.toml", "--max-splats": "5"}).items():
        assert volucap(command, take, *out, flag, value)[1].startswith(f"{flag} {value} is not")
    assert [path.name for path in tmp_path.iterdir()] == ["take.vgs"]


def test_export_takes_a_file_and_leaves_its_source_alone(tmp_path):
    take = write_groups(tmp_path / "take.vgs", [figure_frames()])
    before, _ = take.read_bytes(), edit_of("move = [0, 1, 0]\nframes = '2-3'", tmp_path)
    assert not volucap("export", take, "--edit", tmp_path / "notes.toml", "--out", tmp_path / "new.vgs")[1]
    edited = open_sequence(tmp_path / "new.vgs")
    assert edited.frames == [2, 3] and edited.at(2).splats.means[:, 1].max() == pytest.approx(2.7, abs=0.02)
    assert take.read_bytes() == before
