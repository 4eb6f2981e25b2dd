"""Bytes worked out by hand from the formats' layouts. The acceptance tests ask an outside reader as well."""

import gzip
import struct

import numpy as np
from numpy.testing import assert_allclose
from plyfile import PlyData
from scipy.spatial import cKDTree

from tests.support.moving_splats import moving_frames
from volucap_gs.io.splats.packed import write_compressed_ply, write_spz
from volucap_gs.scene.splats import Splats

SH = np.zeros((2, 4, 3))
SH[0, 0], SH[0, 1], SH[1, 0] = [1, -1, 0.2], [0.5, 0.25, -0.5], [-1, 1, 0.4]
PAIR = Splats(
    means=np.array([[-1, 0, 0.5], [1, 2, 3]]),
    log_scales=np.array([[-4.0, -5, -6], [-3, -6, -2]]),
    quats_wxyz=np.array([[-0.8, 0.6, 0, 0], [0, 0, 0, 2]]),
    opacity_logits=np.array([np.log(4), 20]),
    sh=SH,
)


def test_spz(tmp_path):
    write_spz(tmp_path / "a.spz", PAIR)
    data = gzip.decompress((tmp_path / "a.spz").read_bytes())
    assert struct.unpack_from("<4sII4B", data) == (b"NGSP", 3, 2, 1, 16, 0, 0)
    positions = [int.from_bytes(data[at : at + 3], "little", signed=True) / 2**16 for at in range(16, 34, 3)]
    assert positions == [-1, 0, 0.5, 1, 2, 3]
    assert list(data[34:48]) == [204, 255, 166, 89, 135, 89, 166, 143, 96, 80, 64, 112, 64, 128]
    # Largest first, counted in xyzw; then x, negative once w is positive: 0.6 * sqrt(2) * 511 = 434.
    assert struct.unpack_from("<II", data, 48) == (3 << 30 | (512 + 434) << 20, 2 << 30)
    assert list(data[56:]) == [192, 160, 64] + [128] * 15


def test_compressed_ply(tmp_path):
    write_compressed_ply(tmp_path / "a.ply", PAIR)
    ply = PlyData.read(tmp_path / "a.ply")
    assert list(ply["chunk"][0])[:12] == [-1, 0, 0.5, 1, 2, 3, -4, -6, -6, -3, -5, -2]
    assert_allclose([ply["chunk"][0][name] for name in ("min_r", "max_b")], [0.2179, 0.6128], atol=1e-4)
    # Largest first, counted in wxyz; then x: (1 - 0.6 * sqrt(2)) / 2 * 1023 = 77.
    assert list(ply["vertex"][0]) == [0, 77 << 20 | 512 << 10 | 512, 1023 << 11, 255 << 24 | 204]
    assert ply["vertex"][1]["packed_position"] == 2**32 - 1
    assert list(ply["sh"][0]) == [144, 128, 128, 136, 128, 128, 112, 128, 128]


def test_chunks_are_compact_enough_for_a_fraction_of_a_millimetre(tmp_path):
    splats = next(moving_frames(20_000)).splats
    write_compressed_ply(tmp_path / "a.ply", splats)
    ply = PlyData.read(tmp_path / "a.ply")
    ranges, words = np.array(ply["chunk"].data.tolist()).repeat(256, 0)[:20_000], ply["vertex"]["packed_position"]
    shares = np.stack([(words >> 21) / 2047, (words >> 11 & 1023) / 1023, (words & 2047) / 2047], 1)
    means = ranges[:, :3] + shares * (ranges[:, 3:6] - ranges[:, :3])
    assert np.median(cKDTree(splats.means).query(means)[0]) < 1e-4
