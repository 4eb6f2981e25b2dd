import pytest

from tests.support.studio import Studio
from volucap_gs.report import run_figures
from volucap_gs.synthetic.generate import DemoOptions, write_take

_PLOTS = {}


@pytest.fixture(autouse=True)
def each_plot_drawn_once(monkeypatch):
    """Most of these runs have the same figures, whose plots take a sixth of a run's time."""
    draw = run_figures.line_plot

    def remembered(*arguments, **options):
        if (key := repr((arguments, options))) not in _PLOTS:
            _PLOTS[key] = draw(*arguments, **options)
        return _PLOTS[key]

    monkeypatch.setattr(run_figures, "line_plot", remembered)


@pytest.fixture(scope="session")
def two_days(tmp_path_factory):
    """Two takes of one name."""
    folders = [tmp_path_factory.mktemp(day) / "R" for day in ("monday", "tuesday")]
    for seed, folder in enumerate(folders):
        write_take(folder, DemoOptions(long_side=96, frames=3, cameras=12, seed=seed))
    return folders


@pytest.fixture(scope="session")
def shared_runs(tmp_path_factory):
    return tmp_path_factory.mktemp("shared-runs")


@pytest.fixture
def studio(two_days, shared_runs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Studio(two_days[0], shared_runs)
