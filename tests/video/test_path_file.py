import numpy as np
import pytest
from numpy.testing import assert_allclose

from volucap_gs import UserError
from volucap_gs.video.path_file import path_text, read_path

TYPED = """version = 1
[[key]]
seconds = 0
position = [0, 1, 4]
look_at = [0, 1, 0]
[[key]]
seconds = 2
position = [4, 1, 0]
[[key]]
seconds = 3
[[key]]
seconds = 4
look_at = [0, 1.4, 0]
fov = 10
"""


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "path.toml").write_bytes(text.encode(encoding))
    return read_path(tmp_path / "path.toml")


def test_the_camera_meets_its_keys_swings_round_the_subject_and_holds_still(tmp_path):
    path = read(tmp_path, TYPED)
    for key in path.keys:
        found = path.at(key.seconds)
        assert_allclose([found.position, found.look_at], [key.viewpoint.position, key.viewpoint.look_at], atol=1e-9)
    assert_allclose([np.hypot(*path.at(at).position[::2]) for at in (0.5, 1, 1.5)], 4)
    assert_allclose([path.at(at).position for at in (2.3, 2.9, 3.5, 9)], [[4, 1, 0]] * 4, atol=1e-9)
    assert path.at(2.5).fov == 30 and 10 < path.at(3.5).fov < 30


def test_the_camera_takes_the_short_way_round_the_back(tmp_path):
    path = read(tmp_path, TYPED.replace("[0, 1, 4]", "[-1, 1, -4]").replace("[4, 1, 0]", "[1, 1, -4]"))
    assert path.at(1).position[2] < -4


def test_a_path_as_notepad_saves_it_and_people_spell_it_is_the_same(tmp_path):
    spelt = TYPED.replace("look_at", "Look-At").replace("[[key]]", "[[Key]]").replace("1.4", '"1,4"')
    assert path_text(read(tmp_path, spelt.replace("\n", "\r\n"), "utf-8-sig").keys) == path_text(
        read(tmp_path, TYPED).keys
    )


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("version = 1", "version = 2", "not a version 1 camera path"),
        ("1.4", "1,4", "key 4, look_at = .* three numbers"),
        ("fov", "fvo", "key 4 has no such setting as fvo"),
        ("fov = 10", "fov = nan", "key 4, fov"),
        ("seconds = 3", "seconds = 2", "key 3 is not later"),
        ("seconds = 3", "", "key 3 lacks seconds"),
        ("look_at = [0, 1, 0]", "", "key 1 lacks look_at"),
        ("[4, 1, 0]", "[0, 1, 0]", "key 2 looks at its own position"),
        ("fov = 10", "frame = 1", "only one of keys 3 and 4"),
        ("version = 1", "fov = 20", "fov outside its keys"),
        ("[[key]]", "[[keys]]", "has no keys"),
    ],
)
def test_a_mistyped_path_is_refused_with_its_place(tmp_path, old, new, complaint):
    with pytest.raises(UserError, match=complaint):
        read(tmp_path, TYPED.replace(old, new))
