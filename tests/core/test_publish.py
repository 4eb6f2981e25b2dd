from pathlib import Path
from unittest.mock import Mock

import pytest

from volucap_gs.core import publish
from volucap_gs.core.errors import UserError
from volucap_gs.core.publish import atomic_write
from volucap_gs.runs.records import Plan, read_record


def test_a_failed_write_leaves_the_old_file_and_no_temp_file(tmp_path):
    target = tmp_path / "a.txt"
    target.write_text("old")
    with pytest.raises(OSError, match="full"), atomic_write(target, tmp_path) as temp_path:
        temp_path.write_text("half")
        raise OSError("disk full")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.txt", "old")]


def test_a_folder_is_replaced_whole(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "stale.bin").touch()
    with atomic_write(tmp_path / "model", tmp_path) as temp_path:
        temp_path.mkdir()
        (temp_path / "new.txt").touch()
    assert [path.name for path in (tmp_path / "model").iterdir()] == ["new.txt"]


def test_a_rename_that_a_viewer_blocks_is_retried(tmp_path, monkeypatch):
    refusals, replace = [PermissionError(), PermissionError()], Path.replace

    def held(source, target):
        if refusals:
            raise refusals.pop()
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", held)
    monkeypatch.setattr(publish, "RETRY_SECONDS", (0, 0, 0))
    with atomic_write(tmp_path / "a.txt", tmp_path) as temp_path:
        temp_path.write_text("new")
    assert (tmp_path / "a.txt").read_text() == "new"


@pytest.mark.parametrize(("error", "attempts"), [(PermissionError, 4), (FileNotFoundError, 1)])
def test_a_rename_that_keeps_failing_raises_its_own_error(tmp_path, monkeypatch, error, attempts):
    replace = Mock(side_effect=error)
    monkeypatch.setattr(Path, "replace", replace)
    monkeypatch.setattr(publish, "RETRY_SECONDS", (0, 0, 0))
    with pytest.raises(error):
        publish.rename(tmp_path / "a", tmp_path / "b")
    assert replace.call_count == attempts


def test_a_newer_format_is_refused_not_overwritten(tmp_path):
    (tmp_path / "plan.json").write_text('{"version": 99}')
    with pytest.raises(UserError, match="newer"):
        read_record(Plan, tmp_path / "plan.json")
