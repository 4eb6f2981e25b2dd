import shutil

import pytest

from volucap_gs.synthetic.generate import write_take
from volucap_gs.synthetic.options import DemoOptions


@pytest.fixture(scope="session")
def tiny_take(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny") / "A"
    write_take(folder, DemoOptions(long_side=96, frames=9, cameras=12))
    return folder


@pytest.fixture
def takes(tiny_take, tmp_path):
    """Makes copies under these names, with so many frames."""

    def make(names, frames):
        later = shutil.ignore_patterns(*(f"{frame:06d}.*" for frame in range(frames + 1, 10)))
        return [shutil.copytree(tiny_take, tmp_path / "day" / name, ignore=later) for name in names]

    return make


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"
