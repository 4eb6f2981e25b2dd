import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.support.avatars import bones_of, tube_avatar, write_tube_avatar
from volucap_gs import UserError, open_sequence
from volucap_gs.avatar.file import read_avatar
from volucap_gs.io.array_file import read_arrays, write_arrays

STORED = Path(__file__).with_name("version1.avatar")


@pytest.mark.parametrize("corrections", [None, 0.3])
def test_a_stored_avatar_poses_as_it_did(cpu, tmp_path, corrections):
    stored, header = read_avatar(write_tube_avatar(tmp_path / "a.avatar", cpu, corrections=corrections))
    bones = bones_of(0.4, x=20)
    found, expected = stored.posed(bones), tube_avatar(cpu, corrections=corrections).posed(bones)
    assert header.is_coarse == (corrections is None)
    assert_allclose(found.means, expected.means, atol=1e-4)
    for one, other in zip(found[1:], expected[1:], strict=True):
        assert_allclose(one, other, atol=0.01)


def test_version_1_opens_whole():
    splats = read_avatar(STORED)[0].posed(bones_of(0.4)).to_splats()
    assert len(splats) == 60
    assert_allclose(
        splats.means[::20],
        [[-0.2853, 0.1851, -0.1672], [0.3446, 0.3624, -0.3008], [-0.2952, 1.2444, 0.0635]],
        atol=1e-4,
    )
    assert_allclose(
        splats.base_colours[::20], [[0.139, 0.464, 0.214], [0.29, 0.081, 0.556], [0.013, 0.135, 0.181]], atol=1e-3
    )


def rewritten(path, change):
    arrays, _ = read_arrays(STORED)
    write_arrays(path, {name: each for name, each in (arrays | change(arrays)).items() if each is not None})


def with_header(**fields):
    def change(arrays):
        text = json.dumps(json.loads(arrays["header"].tobytes()) | fields)
        return {"header": np.frombuffer(text.encode(), np.uint8)}

    return change


@pytest.mark.parametrize(
    "change",
    [
        lambda arrays: {"splats.means": arrays["splats.means"][:-1]},
        lambda arrays: {"splats.means": arrays["splats.means"] * np.float32("nan")},
        lambda arrays: {"binding.nodes": arrays["binding.nodes"] + 5000},
        lambda arrays: {"corrections.heads": None},
        lambda arrays: {"header": None},
        with_header(format="other"),
    ],
)
def test_arrays_that_do_not_fit_are_refused(tmp_path, change):
    rewritten(tmp_path / "a.avatar", change)
    with pytest.raises(UserError, match=r"a\.avatar is damaged"):
        open_sequence(tmp_path / "a.avatar")


def test_damage_and_a_later_version_are_named(tmp_path):
    data, path = STORED.read_bytes(), tmp_path / "a.avatar"
    flipped = data[:-99] + bytes([data[-99] ^ 1]) + data[-98:]
    for damaged in b"", data[:500], data[:-1], flipped, pickle.dumps({"splats": []}):
        path.write_bytes(damaged)
        with pytest.raises(UserError, match="is damaged, or is no avatar"):
            open_sequence(path)
    rewritten(path, with_header(version=2))
    with pytest.raises(UserError, match=r"version 2.*upgrade"):
        open_sequence(path)


def test_on_its_own_it_stands_on_the_origin_whatever_skeleton_lies_beside_it(tmp_path):
    (tmp_path / "A.skeleton.json").write_text("{}")
    sequence = open_sequence(shutil.copy(STORED, tmp_path / "A.AVATAR"))
    assert sequence.frames == [1] and sequence.paths == [tmp_path / "A.AVATAR"]
    assert_allclose(sequence.poses_at(1)[0].root, [0, 0.95, 0])
