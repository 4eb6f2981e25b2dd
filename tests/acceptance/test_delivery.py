import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pxr import Usd, UsdVol
from scipy.spatial import cKDTree

from tests.support.judge import judged, volucap
from tests.support.moving_splats import assert_close
from volucap_gs import open_sequence
from volucap_gs.io.splats.ply import read_ply
from volucap_gs.scene.splat_frame import rows_of

pytestmark = pytest.mark.acceptance

SPLAT_TRANSFORM = "@playcanvas/splat-transform@3.13.1"  # earlier versions flip the axes of an SPZ


def coded_and_judged(reference, run, folder, *flags):
    volucap("export", run, "--format", "vgs", "--out", folder / "take.vgs", *flags)
    volucap("export", folder / "take.vgs", "--format", "ply", "--axes", "calibration", "--out", folder / "ply")
    return (folder / "take.vgs").stat().st_size, judged(reference, folder, reference / "takes" / "REC008.truth")


def test_default_quality(tracked_rec008, delivered):
    before, (size, after) = tracked_rec008[1], delivered
    counts = [frame["splats"] for frame in before["frames"]]
    assert [frame["splats"] for frame in after["frames"]] == counts
    assert size / sum(counts) <= 4
    assert after["psnr"] >= before["psnr"] - 0.3
    assert after["flicker"] <= 1.1 * before["flicker"]


@pytest.fixture(scope="module")
def delivered(reference, tracked_rec008, tmp_path_factory):
    return coded_and_judged(reference, tracked_rec008[0], tmp_path_factory.mktemp("delivered"))


def test_the_default_file_is_sharp(delivered):
    assert delivered[1]["psnr"] >= 32.4


def test_the_default_file_is_small(delivered):
    assert delivered[0] <= 700_000


def test_the_default_file_is_steady(delivered):
    assert delivered[1]["flicker"] <= 1.85


def test_half_a_megabyte(reference, tracked_rec008, tmp_path):
    size, scores = coded_and_judged(reference, tracked_rec008[0], tmp_path, "--target-mb", "0.5")
    assert 475_000 <= size <= 500_000
    assert scores["psnr"] >= 31.3


@pytest.mark.parametrize(("name", "millimetres"), [("one.compressed.ply", 1), ("one.spz", 0.02)])
def test_splat_transform_reads_what_we_wrote(tracked_rec008, tmp_path, name, millimetres):
    npx = shutil.which("npx")
    assert npx, "this check needs Node.js"
    for out in ("source.ply", name):
        volucap("export", tracked_rec008[0], "--frames", "12", "--out", tmp_path / out)
    subprocess.run([npx, "--yes", SPLAT_TRANSFORM, "-g", "cpu", name, "back.ply"], cwd=tmp_path, check=True)
    source, back = read_ply(tmp_path / "source.ply"), read_ply(tmp_path / "back.ply")
    assert (len(back), back.sh_degree) == (len(source), source.sh_degree)
    # Rows come back in another order, and splats may stand on one spot: their other values tell those apart.
    marks = [
        np.hstack([1000 * each.means, each.log_scales.clip(min=-10), each.sh[:, 0], 100 * np.abs(each.quats_wxyz)])
        for each in (source, back)
    ]
    source = source.rows(cKDTree(marks[0]).query(marks[1])[1])
    source = replace(source, log_scales=source.log_scales.clip(min=-10))
    back = replace(back, log_scales=back.log_scales.clip(min=-10))
    limits = {"position": millimetres / 1000, "rotation": 0.3, "size": 0.04, "opacity": 0.003, "sh": 0.04}
    assert_close(back, source, lambda values: np.quantile(values, 0.999), **limits)


def test_usd_core_reads_the_take(tracked_rec008, tmp_path):
    volucap("export", tracked_rec008[0], "--for", "houdini", "--out", tmp_path / "take.usd")
    stage = Usd.Stage.Open(str(tmp_path / "take.usd"))
    positions = UsdVol.ParticleField3DGaussianSplat(stage.GetDefaultPrim()).GetPositionsAttr()
    assert positions.GetTimeSamples() == list(range(1, 13))
    for frame in open_sequence(tracked_rec008[0]):
        ids = np.array(stage.GetDefaultPrim().GetAttribute("primvars:splatId").Get(frame.number))
        assert_allclose(np.array(positions.Get(frame.number))[rows_of(frame.ids, ids)], frame.splats.means, atol=1e-6)
