"""version1.vgs and version2.vgs never change: every later release must decode them to the same bits."""

import hashlib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.codec.plain_player import play
from volucap_gs import open_sequence
from volucap_gs.codec.container import write_container

VERSION_1_FILE, VERSION_2_FILE = (Path(__file__).with_name(f"version{each}.vgs") for each in (1, 2))
DIGESTS = {
    VERSION_1_FILE: "6c2b6a44bb2cb448d82c28bdd392571fa0969303b1d98106808928cbb9b435f1",
    VERSION_2_FILE: "4f9fc140d09fd76e033976615ddc9a435357f448becacb6201be0642daced36a",
}


@pytest.fixture(params=DIGESTS, ids=lambda path: path.stem)
def path(request):
    return request.param


def test_its_metadata(path):
    sequence = open_sequence(path)
    assert (sequence.facts.name, sequence.facts.start_timecode) == ("Tänzerin", "10:00:00;00")
    assert (sequence.fps, sequence.sh_degree, sequence.frames) == (30000 / 1001, 3, [1, 2, 3, 4, 5, 6, 9])
    assert_allclose(sequence.facts.export_from_stage("calibration").apply([0, 1.5, 0]), [0, 0, 1000])
    assert [frame.number for frame in sequence if frame.is_key] == [1, 5, 9]
    assert sequence.at(9).ids is None


def test_it_decodes_to_the_same_bits(path):
    digest = hashlib.sha256()
    for frame in open_sequence(path):
        for array in vars(frame.splats).values():
            digest.update(array.tobytes())
    assert digest.hexdigest() == DIGESTS[path]


def test_a_player_written_from_the_specification_agrees(path):
    with path.open("rb") as stream:
        for frame, (number, splats) in zip(open_sequence(path), play(stream), strict=True):
            assert (frame.number, len(frame.splats)) == (number, len(splats))
            for name, array in vars(frame.splats).items():
                assert_allclose(array, np.reshape([splat[name] for splat in splats], array.shape), atol=2e-6)
            if number == 9:  # the one untracked frame
                assert frame.ids is None
            else:
                assert frame.ids.tolist() == [splat["id"] for splat in splats]


def test_a_file_may_hold_groups_of_both_versions(tmp_path):
    old, new = open_sequence(VERSION_1_FILE), open_sequence(VERSION_2_FILE)
    write_container(tmp_path / "both.vgs", old.facts, [old.group(0).packed(), new.group(1).packed()])
    both = open_sequence(tmp_path / "both.vgs")
    for number, source in (4, old), (6, new):
        assert np.array_equal(both.at(number).splats.sh, source.at(number).splats.sh)
