"""version1.vgs never changes: every later release must decode it to the same bits."""

import hashlib
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

from tests.codec.plain_player import play
from volucap_gs import open_sequence

VERSION_1_FILE = Path(__file__).with_name("version1.vgs")


def test_its_metadata():
    sequence = open_sequence(VERSION_1_FILE)
    assert (sequence.facts.name, sequence.facts.start_timecode) == ("Tänzerin", "10:00:00;00")
    assert (sequence.fps, sequence.sh_degree, sequence.frames) == (30000 / 1001, 3, [1, 2, 3, 4, 5, 6, 9])
    assert_allclose(sequence.facts.export_from_stage("calibration").apply([0, 1.5, 0]), [0, 0, 1000])
    assert [frame.number for frame in sequence if frame.is_key] == [1, 5, 9]
    assert sequence.at(9).ids is None


def test_it_decodes_to_the_same_bits():
    digest = hashlib.sha256()
    for frame in open_sequence(VERSION_1_FILE):
        for array in vars(frame.splats).values():
            digest.update(array.tobytes())
    assert digest.hexdigest() == "6c2b6a44bb2cb448d82c28bdd392571fa0969303b1d98106808928cbb9b435f1"


def test_a_player_written_from_the_specification_agrees():
    with VERSION_1_FILE.open("rb") as stream:
        for frame, (number, splats) in zip(open_sequence(VERSION_1_FILE), play(stream), strict=True):
            assert (frame.number, len(frame.splats)) == (number, len(splats))
            for name, array in vars(frame.splats).items():
                assert_allclose(array, np.reshape([splat[name] for splat in splats], array.shape), atol=2e-6)
            if number == 9:  # the one untracked frame
                assert frame.ids is None
            else:
                assert frame.ids.tolist() == [splat["id"] for splat in splats]
