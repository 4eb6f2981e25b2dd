from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plyfile import PlyData, PlyElement

from volucap_gs.core.errors import FrameError, UserError
from volucap_gs.io.splats.ply import BLOCK_ROWS, bytes_per_splat, read_ply, write_ply
from volucap_gs.scene.splats import Splats


def random_splats(count, degree):
    rng = np.random.default_rng(0)
    shapes = (3,), (3,), (4,), (), ((degree + 1) ** 2, 3)
    return Splats(*(rng.normal(size=(count, *shape)).astype(np.float32) for shape in shapes))


def property_names(rest):
    counts = {"f_dc": 3, "f_rest": rest, "scale": 3, "rot": 4}
    dc, rest, scale, rot = ([f"{name}_{index}" for index in range(count)] for name, count in counts.items())
    return ["x", "y", "z", *dc, *rest, "opacity", *scale, *rot]


def save_foreign(path, names, **options):
    """One splat whose every value is its property's position in `property_names(9)`, or -1."""
    known = property_names(9)
    row = tuple(known.index(name) if name in known else -1 for name in names)
    PlyData([PlyElement.describe(np.array([row], [(name, "f4") for name in names]), "vertex")], **options).write(path)
    return path


def test_the_bytes_are_those_of_a_standard_file(tmp_path):
    splats = random_splats(BLOCK_ROWS + 5, 3)
    write_ply(tmp_path / "a.ply", splats)
    header, body = (tmp_path / "a.ply").read_bytes().split(b"end_header\n", 1)
    assert header.decode().splitlines() == [
        "ply",
        "format binary_little_endian 1.0",
        f"element vertex {len(splats)}",
        *(f"property float {name}" for name in property_names(45)),
    ]
    assert len(body) / len(splats) == bytes_per_splat(3) == 236
    rows = np.frombuffer(body, "<f4").reshape(-1, 59)
    red, green, blue = np.moveaxis(splats.sh[:, 1:], 2, 0)
    expected = [splats.means, splats.sh[:, 0], red, green, blue, splats.opacity_logits, splats.log_scales]
    assert_array_equal(rows[:, :55], np.column_stack(expected))
    assert_allclose(rows[:, 55:] * np.linalg.norm(splats.quats_wxyz, axis=1)[:, None], splats.quats_wxyz, atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"text": True}, {"byte_order": ">"}])
def test_another_tools_order_and_extras_are_read(tmp_path, options):
    splats = read_ply(save_foreign(tmp_path / "a.ply", ["nx", *reversed(property_names(9)), "label"], **options))
    assert splats.means.tolist() == [[0, 1, 2]]
    assert splats.sh.tolist() == [[[3, 4, 5], [6, 9, 12], [7, 10, 13], [8, 11, 14]]]
    assert splats.opacity_logits.tolist() == [15]
    assert splats.log_scales.tolist() == [[16, 17, 18]]
    assert splats.quats_wxyz.tolist() == [[19, 20, 21, 22]]


@pytest.mark.parametrize("count", [0, BLOCK_ROWS + 1])
@pytest.mark.parametrize("degree", range(4))
def test_what_is_read_outlives_the_file(tmp_path, count, degree):
    splats = random_splats(count, degree)
    write_ply(tmp_path / "a.ply", splats)
    found = read_ply(tmp_path / "a.ply")
    write_ply(tmp_path / "a.ply", replace(splats, sh=0 * splats.sh))
    assert_array_equal(found.sh, splats.sh, strict=True)
    assert_array_equal(found.means, splats.means, strict=True)


def test_doubles_keep_a_millimetre_far_from_the_origin(tmp_path):
    means = np.array([[5e6 + 0.001, 0, -4e6]])
    write_ply(tmp_path / "a.ply", replace(random_splats(1, 0), means=means), double_positions=True)
    assert b"property double z\nproperty float f_dc_0" in (tmp_path / "a.ply").read_bytes()
    assert_array_equal(read_ply(tmp_path / "a.ply").means, means, strict=True)


def test_a_zero_quaternion_becomes_no_rotation(tmp_path):
    write_ply(tmp_path / "a.ply", replace(random_splats(1, 0), quats_wxyz=np.zeros((1, 4))))
    assert read_ply(tmp_path / "a.ply").quats_wxyz.tolist() == [[1, 0, 0, 0]]


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("field", ["means", "log_scales", "quats_wxyz", "opacity_logits", "sh"])
def test_non_finite_values_write_nothing(tmp_path, field, value):
    splats = random_splats(3, 1)
    getattr(splats, field).flat[-1] = value
    with pytest.raises(FrameError, match=field):
        write_ply(tmp_path / "a.ply", splats)
    assert not (tmp_path / "a.ply").exists()


def test_bad_files_are_named(tmp_path):
    path = tmp_path / "a.ply"
    with pytest.raises(UserError, match=r"a\.ply cannot be read"):
        read_ply(path)
    for names, message in (["x", "y", "z"], "lacks f_dc_0"), (property_names(6), "no SH degree"):
        with pytest.raises(UserError, match=message):
            read_ply(save_foreign(path, names))
    whole = save_foreign(path, property_names(9)).read_bytes()
    for data in b"", b"\xff\xd8\xff", whole[:60], whole[:-1]:
        path.write_bytes(data)
        with pytest.raises(UserError, match=r"a\.ply is damaged"):
            read_ply(path)
