import os
from pathlib import Path

import pytest

from tests.support.judge import take_and_judge


@pytest.fixture(scope="session")
def runs(tmp_path_factory):
    """Name a folder in VOLUCAP_GS_RUNS to keep the long runs; a later check then resumes them and does not retrain."""
    kept = os.environ.get("VOLUCAP_GS_RUNS")
    return Path(kept) if kept else tmp_path_factory.mktemp("runs")


@pytest.fixture(scope="session")
def real_takes(reference):
    """Their licences keep them out of the reference material; VOLUCAP_GS_REAL_TAKES names where they were laid out."""
    folder = Path(os.environ.get("VOLUCAP_GS_REAL_TAKES", reference / "takes")).resolve()
    if not all((folder / name).is_dir() for name in ("ACTOR1", "ACTOR1_4K", "COURT")):
        pytest.skip(f"{folder} lacks ACTOR1, ACTOR1_4K or COURT: set VOLUCAP_GS_REAL_TAKES")
    return folder


@pytest.fixture(scope="session")
def tracked_rec008(reference, runs):
    out = runs / "REC008_tracked"
    return out, take_and_judge(reference, reference / "takes" / "REC008", out)
