from pathlib import Path

import pytest

from volucap_gs.core import manifest
from volucap_gs.core.errors import UserError
from volucap_gs.core.outputs import OutputSet


def publish(folder, numbers, name="take"):
    with OutputSet.numbered(folder, name, numbers, ".png").publish() as temp_files:
        for temp_file in temp_files:
            temp_file.write_text("new")


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def test_only_an_earlier_outputs_other_numbers_are_removed(tmp_path):
    publish(tmp_path, [1, 7])
    for name in ("take_notes.png", "other_000009.png"):
        (tmp_path / name).write_text("old")
    publish(tmp_path, [1, 2])
    assert names_in(tmp_path) == ["other_000009.png", "take_000001.png", "take_000002.png", "take_notes.png"]


def test_a_failure_to_publish_keeps_the_earlier_output(tmp_path, monkeypatch):
    publish(tmp_path, [1])
    monkeypatch.setattr(manifest, "commit_file", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        publish(tmp_path, [2])
    assert names_in(tmp_path) == ["take_000001.png"]


def test_a_new_file_is_not_removed_under_its_old_letter_case(tmp_path, monkeypatch):
    publish(tmp_path, [1, 2], "TAKE")
    removed = []
    monkeypatch.setattr(Path, "samefile", lambda path, other: path.name.lower() == other.name.lower())  # as on macOS
    monkeypatch.setattr(Path, "unlink", lambda path, missing_ok: removed.append(path.name))
    publish(tmp_path, [1])
    assert removed == ["TAKE_000002.png"]


def test_a_stale_file_needs_overwrite_too(tmp_path):
    publish(tmp_path, [1])
    later = OutputSet.numbered(tmp_path, "take", [2], ".png")
    later.require_free(True)
    with pytest.raises(UserError, match=r"take_000001\.png exists: add --overwrite"):
        later.require_free(False)


@pytest.mark.parametrize("source", [".", "out", "out/ply", "out/ply/take", "other/../out/ply"])
def test_an_output_may_not_be_an_input_lie_in_one_or_contain_one(tmp_path, source):
    run = OutputSet.in_folder(tmp_path / "out", ["ply"])
    run.require_apart_from([tmp_path / "out" / "take", tmp_path / "other"])
    with pytest.raises(UserError, match="would mix with the input"):
        run.require_apart_from([tmp_path / source])


def test_a_file_is_refused_as_a_folder(tmp_path):
    (tmp_path / "out").touch()
    with pytest.raises(UserError, match="is a file"):
        OutputSet.in_folder(tmp_path / "out", ["ply"])
