import hashlib

import pytest

from tests.support.player import hosting
from volucap_gs import UserError
from volucap_gs.core import downloads
from volucap_gs.core.downloads import Download

SHA256 = hashlib.sha256(b"model").hexdigest()


def test_a_model_is_fetched_once_and_only_if_its_checksum_is_right(tmp_path, monkeypatch):
    monkeypatch.setattr(downloads, "models_folder", lambda: tmp_path / "cache")
    (tmp_path / "good.bin").write_bytes(b"model")
    (tmp_path / "bad.bin").write_bytes(b"other")
    with hosting(tmp_path) as url:
        assert Download(f"{url}good.bin", SHA256).path().read_bytes() == b"model"
        for name, cause in ("bad.bin", "did not give the expected file"), ("none.bin", "could not be downloaded"):
            with pytest.raises(UserError, match=f"{cause}.*--models"):
                Download(url + name, SHA256).path()
    assert list((tmp_path / "cache").iterdir()) == [Download(f"{url}good.bin", SHA256).path()]
    assert Download(f"{url}good.bin", SHA256).path(tmp_path) == tmp_path / "good.bin"
    with pytest.raises(UserError, match="missing or damaged"):
        Download(f"{url}bad.bin", SHA256).path(tmp_path)
