"""One damaged file costs only what it alone held."""

from pathlib import Path

import numpy as np
import pytest

from tests.support.studio import command, files_of, frames_of, retouch
from volucap_gs import open_sequence


def harm(path):
    """It keeps its size, and a JSON file stays valid."""
    data = bytearray(path.read_bytes())
    if path.suffix == ".json":
        at = max(data.rfind(digit, 0, len(data) // 2) for digit in (b"3", b"4", b"5"))
        data[at if at > 0 else 0] += 1
    else:
        data[len(data) // 2 : len(data) // 2 + 64] = b"\xff" * 64
    path.write_bytes(data)


@pytest.mark.parametrize("mode", [(), ("--no-ply",), ("--mode", "4dgs")])
def test_each_file_in_turn_is_rebuilt_from_the_others(studio, mode):
    flags = *mode, "--no-colmap"
    studio.take(*flags)
    vgs = Path("run/R.vgs").read_bytes()
    kinds = {(path.parent, path.suffix, path.stem.isdigit()): path for path in sorted(files_of("run"))}
    for path in kinds.values():
        harm(path)
        redone = studio.take(*flags).trained
        assert redone == ([3] if path.parent.name in ("ply", "tracks") else []), path
        assert Path("run/R.vgs").read_bytes() == vgs, path
        assert list(frames_of("run")) == [1, 2, 3]


def test_a_damaged_ply_is_made_again_alone(studio):
    studio.finish()
    plys = files_of("run/ply")
    harm(Path("run/ply/R_000002.ply"))
    assert "is damaged, so its compressed frame is used" in command("export", "run", "--out", "take.usda")
    assert studio.take().trained == [2]
    assert files_of("run/ply") == plys


def test_without_footage_a_lost_ply_is_decoded(studio):
    studio.finish()
    before = open_sequence("run").at(2)
    Path("run/ply/R_000002.ply").unlink()
    studio.archive("*")
    assert "decoded from the .vgs" in studio.take()
    after = open_sequence("run/ply/R_000002.ply").at(2)
    assert after.splats.means[np.argsort(after.ids)] == pytest.approx(
        before.splats.means[np.argsort(before.ids)], abs=0.02
    )


@pytest.mark.parametrize(("first", "kept"), [("1-2", [1, 2]), ("2-3", [2, 3]), ("1-3", [1, 2])])
def test_without_plys_no_frame_is_coded_twice(studio, first, kept):
    studio.take("--no-ply", "--frames", first)
    before = frames_of("run/R.vgs")
    if first == "1-3":
        retouch("R/masks/CAM03/000003.png")
    assert len(studio.take("--no-ply").trained) == 1
    after = frames_of("run/R.vgs")
    assert list(after) == [1, 2, 3]
    assert [frame for frame in before if before[frame] == after[frame]] == kept
