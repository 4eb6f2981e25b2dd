"""Splats from other trainers, and the packed formats that we write ourselves."""

import gzip

import numpy as np
import pytest
from plyfile import PlyData, PlyElement
from scipy.spatial import KDTree

from tests.support.moving_splats import assert_close, moving_frames
from tests.support.stored_runs import write_run
from tests.support.studio import command
from volucap_gs import UserError, open_sequence
from volucap_gs.geometry.sh import DC
from volucap_gs.io.splats.unpacking import read_spz


def column(path, without=(), comments=(), **more):
    """Splats along z, from 0 to 1.8."""
    values = {
        "x": 0,
        "y": 0,
        "z": np.linspace(0, 1.8, 50),
        "opacity": 2,
        "rot_0": 1,
        "rot_1": 0,
        "rot_2": 0,
        "rot_3": 0,
    }
    values |= {f"{name}_{axis}": value for name, value in (("f_dc", 1), ("scale", -4)) for axis in range(3)} | more
    kinds = [(name, "u1" if name in ("red", "green", "blue") else "f4") for name in values if name not in without]
    rows = np.rec.fromarrays([np.broadcast_to(values[name], 50) for name, _ in kinds], dtype=kinds)
    PlyData([PlyElement.describe(rows, "vertex")], comments=list(comments)).write(path)
    return path


def test_a_stated_up_axis_is_followed_unless_the_flag_overrules_it(tmp_path):
    path = column(tmp_path / "a.ply", comments=["Vertical Axis: z"])
    assert open_sequence(path).at(1).splats.means[-1] == pytest.approx([0, 1.8, 0])
    assert open_sequence(path, ply_axes="y-up").at(1).splats.means[-1] == pytest.approx([0, 0, 1.8])


def test_2dgs_surfels_get_a_thin_third_axis(tmp_path):
    scales = np.exp(open_sequence(column(tmp_path / "a.ply", ["scale_2"])).at(1).splats.log_scales)
    assert (scales[:, 2] < scales[:, 0] / 100).all()


def test_plain_rgb(tmp_path):
    path = column(tmp_path / "a.ply", ["f_dc_0", "f_dc_1", "f_dc_2"], red=200, green=128, blue=56)
    assert 255 * (0.5 + DC * open_sequence(path).at(1).splats.sh[0, 0]) == pytest.approx([200, 128, 56], abs=0.01)


def test_dropped_motion_is_named(tmp_path):
    path = column(tmp_path / "a.ply", motion_0=1, trbf_center=0.5)
    assert "motion attributes (motion_0, trbf_center)" in command("inspect", path)
    assert "motion attributes" in command("export", path, "--out", tmp_path / "a.spz")


def test_the4dscanners_vgs_is_named(tmp_path):
    (tmp_path / "a.vgs").write_bytes(b"VFGS" + bytes(100))
    with pytest.raises(UserError, match="The4DScanner"):
        open_sequence(tmp_path / "a.vgs")


@pytest.mark.parametrize("kind", ["compressed-ply", "spz"])
@pytest.mark.parametrize("degree", [0, 1])
def test_our_packed_exports_open(tmp_path, kind, degree):
    frames = list(moving_frames(300, 5, group=3))
    run = write_run(tmp_path / "run", frames).path
    assert not command("export", run, "--format", kind, "--sh-degree", degree, "--out", tmp_path / "packed").error
    sequence = open_sequence(tmp_path / "packed")
    assert (sequence.facts.name, sequence.frames, sequence.sh_degree) == ("REC001", [1, 2, 3, 4, 5], degree)
    source, read = frames[1].splats.with_sh_degree(degree), sequence.at(2).splats
    limits = {"position": 0.001, "rotation": 0.5, "size": 0.04, "opacity": 0.003, "sh": 0.04}
    assert_close(
        read, source.rows(KDTree(source.means).query(read.means)[1]), lambda each: np.quantile(each, 0.99), **limits
    )
    assert (
        "mix with the input"
        in command("export", tmp_path / "packed", "--format", kind, "--out", tmp_path / "packed").error
    )


def test_spz_version_2_stores_three_bytes_of_a_rotation(tmp_path):
    header = b"NGSP" + (2).to_bytes(4, "little") + (1).to_bytes(4, "little") + bytes([0, 8, 0, 0])
    body = bytes([0, 1, 0, 0, 255, 255, 128, 0, 0]) + bytes([128, 128, 128, 128, 160, 160, 160, 204, 128, 128])
    (tmp_path / "a.spz").write_bytes(gzip.compress(header + body))
    splats = read_spz(tmp_path / "a.spz")
    assert (splats.means.tolist(), splats.log_scales.tolist()) == ([[1, -1, 0.5]], [[0, 0, 0]])
    assert splats.quats_wxyz[0] == pytest.approx([0.8, 0.6, 0, 0], abs=0.01)
