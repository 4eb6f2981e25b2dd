import numpy as np

from volucap_gs.io.colmap.writer import build_model, write_model
from volucap_gs.scene.points import Points


def test_binary_points_are_the_bytes_that_pycolmap_writes(tmp_path):
    rng = np.random.default_rng(0)
    points = Points(rng.standard_normal((50, 3)), rng.integers(0, 256, (50, 3), np.uint8))
    build_model([], {}, points).write_binary(tmp_path)
    (tmp_path / "own").mkdir()
    write_model(tmp_path / "own", [], {}, points)
    assert (tmp_path / "own/points3D.bin").read_bytes() == (tmp_path / "points3D.bin").read_bytes()
