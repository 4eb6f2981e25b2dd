import numpy as np
import pytest

from volucap_gs.io.rigs.metashape import read_metashape
from volucap_gs.scene.camera import centres_of
from volucap_gs.synthetic.generate import DemoOptions, build_rig
from volucap_gs.synthetic.rig import write_calibration


@pytest.mark.parametrize("options", [DemoOptions(), DemoOptions(long_side=6016, cameras=8, units_per_metre=1000)])
def test_the_xml_reads_back_as_the_rig(tmp_path, options):
    rig = build_rig(options)
    write_calibration(tmp_path / "calibration.xml", rig, options.units_per_metre)
    read = read_metashape(tmp_path / "calibration.xml")
    points = np.random.default_rng(0).uniform((-1, -1, 0), (1, 1, 2), (50, 3)) * options.units_per_metre
    assert not read.warnings
    for camera, found in zip(rig.cameras, read.cameras, strict=True):
        assert (found.name, found.lens.width, found.lens.height) == (camera.name, options.short_side, options.long_side)
        np.testing.assert_allclose(found.cam_from_world, camera.cam_from_world, atol=1e-8)
        np.testing.assert_allclose(found.project(points)[0], camera.project(points)[0], atol=1e-6)


@pytest.mark.parametrize("count", [6, 12, 42])
def test_stereo_pairs_surround_the_stage_at_three_heights(count):
    centres = centres_of(build_rig(DemoOptions(cameras=count)).cameras)
    assert len(centres) == count
    np.testing.assert_allclose(np.hypot(*centres[:, :2].T), 3)
    np.testing.assert_allclose(np.linalg.norm(centres[::2] - centres[1::2], axis=1), 0.3, atol=0.001)
    assert np.linalg.norm(centres[:, :2].mean(0)) < 0.1
    assert np.histogram(centres[:, 2], [0, 1, 2, 3])[0].tolist() == [count // 3] * 3


def test_the_rig_has_a_real_studios_awkward_cameras():
    cameras = build_rig(DemoOptions()).cameras
    lenses = {camera.lens for camera in cameras}
    assert len(lenses) == 3
    for lens in lenses:
        assert (lens.width, lens.height) == (450, 600)
        assert all((*lens.radial, *lens.tangential))
        assert np.hypot(lens.cx - 225, lens.cy - 300) > 5
    assert [camera.name for camera in cameras if abs(camera.rotation[0, 2]) > 0.9] == ["CAM09", "CAM10"]
    head_and_feet = np.array([[0, 0, 1.75], [0, 0, 0]])
    cut_off = [camera for camera in cameras if (np.abs(camera.project(head_and_feet)[0][:, 1] - 300) > 300).any()]
    assert len(cut_off) == 8
