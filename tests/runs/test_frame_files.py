import numpy as np
import pytest

from tests.support.takes import request_for
from tests.support.twin import random_splats
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.runs.folder import RunFolder
from volucap_gs.runs.frame_files import FrameFiles, FrameSplats
from volucap_gs.runs.records import FrameRecord


@pytest.mark.parametrize("crop", [None, lambda splats: splats.means[:, 0] > 0], ids=["whole", "cropped"])
@pytest.mark.parametrize("flags", [{}, {"axes": "calibration", "pad_sh": True}, {"axes": "z-up", "sh_degree": 0}])
@pytest.mark.parametrize("doubles", [False, True])
def test_the_round_trip_in_memory_equals_writing_and_reading(small_take, tmp_path, crop, flags, doubles):
    config = request_for(small_take, tmp_path, **flags)
    files = FrameFiles(RunFolder(tmp_path, "take"), config, Dataset.of(config.take).stage, crop)
    files.needs_doubles = doubles
    splats = random_splats(500).with_sh_degree(config.settings.sh_degree)
    frame = FrameSplats(splats, np.arange(500), np.random.default_rng(0).normal(size=(500, 3)).astype(np.float32))
    record = files.write(FrameRecord(frame=1, fingerprint="", cameras=2, points=0, prepare_seconds=0), frame)
    read, kept = ([*vars(each.splats).values(), *each[1:]] for each in (files.read(record), files.round_trip(frame)))
    assert [(each.dtype, each.tobytes()) for each in kept] == [(each.dtype, each.tobytes()) for each in read]
    assert len(read[0]) == 500
    assert (record.splats < 500) == bool(crop)
