import os
import shutil
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def reference():
    folder = Path(os.environ.get("VOLUCAP_GS_REFERENCE", "../shared")).resolve()
    if not (folder / "takes").is_dir():
        pytest.fail(f"{folder} holds no reference takes: set VOLUCAP_GS_REFERENCE")
    return folder


@pytest.fixture(scope="session")
def cpu():
    from volucap_gs.render.cpu.backend import CpuBackend

    return CpuBackend(2)


@pytest.fixture(scope="session")
def small_take(tmp_path_factory):
    """Shared: a test that changes it works on `copy_of` it."""
    from tests.support.takes import SMALL
    from volucap_gs.synthetic.generate import write_take

    folder = tmp_path_factory.mktemp("takes") / "REC001_red_jumper"
    write_take(folder, SMALL)
    return folder


@pytest.fixture(scope="session")
def finish(small_take, tmp_path_factory):
    """Like `run_take` on an untouched copy of the small take, but from a run that is trained only once."""
    from tests.support.takes import run_take
    from volucap_gs.runs import frame_plan

    runs = {}

    def finish(take, out, **flags):
        key = frame_plan.GROUP_LENGTH, *flags.items()
        if key not in runs:
            runs[key] = tmp_path_factory.mktemp("finished")
            run_take(small_take, runs[key], **flags)
        shutil.copytree(runs[key], out)
        return run_take(take, out, **flags)  # trains nothing, and tells the run where its take is now

    return finish


@pytest.fixture(scope="session")
def small_frame(small_take):
    from tests.support.takes import frame_of

    return frame_of(small_take)[1]
