import numpy as np
import pytest

from volucap_gs.core.errors import UserError
from volucap_gs.io.skeletons import animation
from volucap_gs.io.skeletons.bvh_reader import read_bvh

TEXT = """HIERARCHY
ROOT Bip01 Pelvis
{
  OFFSET 5 5 5
  CHANNELS 6 Xposition Yposition Zposition Xrotation Yrotation Zrotation
  JOINT Arm {
    OFFSET 1 0 0
    CHANNELS 6 Zrotation Yrotation Xrotation Xposition Yposition Zposition
    JOINT Hand
    {
      OFFSET 0 2 0
      CHANNELS 3 Xposition Yposition Zposition
      End Site
      {
        OFFSET 0 1 0
      }
    }
  }
}
MOTION
Frames: 2
Frame Time: .033367
0 9 0 90 90 0 0 0 0 1 0 0 0 0 0
0 9 0 0 0 0 90 0 90 3 0 0 0 0 0
"""


def read(tmp_path, text):
    (tmp_path / "a.bvh").write_bytes(text.encode())
    return read_bvh(tmp_path / "a.bvh")


@pytest.mark.parametrize("text", [TEXT, "\ufeff" + TEXT.replace("\n", " \r\n\r\n").replace("  ", "\t")])
def test_channels_apply_in_their_own_order(tmp_path, text):
    found = read(tmp_path, text)
    assert (found.names, found.parents, found.facts.fps) == (["Bip01 Pelvis", "Arm", "Hand"], [-1, 0, 1], 30000 / 1001)
    assert np.allclose(found.rest[:, :3, 3], [[5, 5, 5], [6, 5, 5], [6, 7, 5]])
    assert np.allclose(
        found.frames[..., :3, 3], [[[0, 9, 0], [0, 10, 0], [0, 10, 2]], [[0, 9, 0], [3, 9, 0], [3, 9, 2]]]
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is no BVH"),
        (TEXT.replace("}", "", 1), "is no BVH"),
        (TEXT.replace("Zrotation", "Wrotation"), "is no BVH"),
        (TEXT[:-6], "Frame 2 of .* is not 15 numbers"),
        (TEXT.replace("Frames: 2", "Frames: 999999999999"), "ends after 2 of its"),
        (TEXT.partition("0 9 0")[0], "has no frames"),
        (TEXT.replace(".033367", "0"), "Frame Time of 0"),
        (TEXT.replace("90 3", "nan 3"), "NaN"),
        (TEXT.replace("5 5 5", "5 1e300 5"), "huge"),
        (TEXT + "0\n" * 10, "12 frames, over the 10"),
    ],
    ids=range(10),
)
def test_a_damaged_file_is_refused(tmp_path, monkeypatch, text, message):
    monkeypatch.setattr(animation, "MAX_FRAMES", 10)
    with pytest.raises(UserError, match=message):
        read(tmp_path, text)
