import shutil
import socket

import pytest

from volucap_gs.core import lock
from volucap_gs.core.errors import UserError
from volucap_gs.runs.folder import RunFolder


def test_a_running_process_keeps_its_lock(tmp_path):
    with RunFolder(tmp_path, "A").locked():
        assert lock.is_held(tmp_path / "run" / "lease", 60)
        with pytest.raises(UserError, match="Another run"), RunFolder(tmp_path, "A").locked():
            pass


def test_a_run_still_holds_its_folder_when_the_share_comes_back(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "HEARTBEAT_SECONDS", 0.05)
    lease = tmp_path / "run" / "lease"
    with RunFolder(tmp_path, "A").locked():
        shutil.copy(lease, tmp_path / "same").replace(lease)  # as after a remount: open handles lead elsewhere
        assert lock.is_held(lease, 20)
        (tmp_path / "theirs").write_text("another run's")
        (tmp_path / "theirs").replace(lease)
        assert not all(lock.is_held(lease, 0.3) for _ in range(2))  # one heartbeat may have been under way


def test_the_lease_of_a_run_that_died_on_another_machine_expires(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 1.0)
    lease, folder = tmp_path / "run" / "lease", RunFolder(tmp_path, "A")
    with folder.locked():
        ours = lease.read_text()
    theirs = ours.replace(socket.gethostname(), "render-07")
    assert theirs != ours
    lease.write_text(theirs)
    assert not lock.is_held(lease, 0.3)
    assert not folder.lock().try_acquire()
    with folder.locked():
        folder.write_text(folder.report_path, "ours")
    assert (folder.report_path.read_text(), lease.exists()) == ("ours", False)


def test_a_suspended_run_cannot_write_once_another_has_taken_over(tmp_path):
    suspended = RunFolder(tmp_path, "A")
    with suspended.locked():
        with pytest.raises(UserError, match="taken it over"), suspended.publish(suspended.report_path) as temp_path:
            temp_path.write_text("late")
            RunFolder(tmp_path, "A").take_over()
        with pytest.raises(UserError, match="taken it over"):
            suspended.write_text(suspended.report_path, "later")
    assert not suspended.report_path.exists()
