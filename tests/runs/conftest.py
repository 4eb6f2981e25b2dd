import pytest

from tests.support.studio import Studio
from volucap_gs.synthetic.generate import DemoOptions, write_take


@pytest.fixture(scope="session")
def two_days(tmp_path_factory):
    """Two takes of one name."""
    folders = [tmp_path_factory.mktemp(day) / "R" for day in ("monday", "tuesday")]
    for seed, folder in enumerate(folders):
        write_take(folder, DemoOptions(long_side=96, frames=3, cameras=12, seed=seed))
    return folders


@pytest.fixture
def studio(two_days, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Studio(two_days[0])
