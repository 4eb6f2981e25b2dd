from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pxr import Usd, UsdGeom, UsdVol

from tests.support.moving_splats import moving_frames, unrelated
from tests.support.stored_runs import write_run
from volucap_gs import export_sequence
from volucap_gs.core.choices import Axes, Importer
from volucap_gs.geometry.transforms import Similarity
from volucap_gs.io.splats.usd import write_usd
from volucap_gs.io.splats.usd_rows import row_counts, usd_rows
from volucap_gs.scene.sequence import SequenceFacts
from volucap_gs.scene.splat_frame import SplatFrame, rows_of
from volucap_gs.scene.splats import Splats

FRAMES = list(moving_frames(200, 6, 2, turnover=0.1, group=3))


def exported(tmp_path, name="a.usd", **options):
    run = write_run(tmp_path / "run", FRAMES).path
    return Usd.Stage.Open(str(export_sequence(run, tmp_path / name, **options).out))


def written(tmp_path, frames):
    samples = usd_rows(frames, row_counts(frames))
    write_usd(tmp_path / "a.usdc", samples, SequenceFacts("1. Tänzer"), 2, Similarity(), {}, {})
    return Usd.Stage.Open(str(tmp_path / "a.usdc"))


def values(stage, name, time):
    return np.array(stage.GetDefaultPrim().GetAttribute(name).Get(time))


@pytest.mark.parametrize(("name", "importer"), [("a.usd", Importer.HOUDINI), ("Tänzer.usda", Importer.NUKE)])
def test_usd_core_reads_every_value(tmp_path, name, importer):
    stage = exported(tmp_path, name, importer=importer)
    field = UsdVol.ParticleField3DGaussianSplat(stage.GetDefaultPrim())
    assert field.GetRadianceSphericalHarmonicsDegreeAttr().Get() == 2
    assert (stage.GetStartTimeCode(), stage.GetEndTimeCode(), stage.GetTimeCodesPerSecond()) == (1, 6, 25)
    assert (UsdGeom.GetStageUpAxis(stage), UsdGeom.GetStageMetersPerUnit(stage)) == ("Y", 1)
    for frame in FRAMES:
        splats, time = frame.splats, frame.number
        rows = rows_of(frame.ids, values(stage, "primvars:splatId", time))
        assert_allclose(values(stage, "positions", time)[rows], splats.means, atol=1e-6)
        assert_allclose(values(stage, "scales", time)[rows], np.exp(splats.log_scales), rtol=1e-5)
        opacities = values(stage, "opacities", time)
        assert_allclose(opacities[rows], 1 / (1 + np.exp(-splats.opacity_logits)), rtol=1e-5)
        assert not np.delete(opacities, rows).any()
        sh = values(stage, "radiance:sphericalHarmonicsCoefficients", time).reshape(-1, 9, 3)
        assert_allclose(sh[rows], splats.sh, atol=1e-5)
        quats = np.array([[quat.real, *quat.imaginary] for quat in field.GetOrientationsAttr().Get(time)])
        assert_allclose(np.abs((quats[rows] * splats.quats_wxyz).sum(1)), 1, atol=1e-5)


def test_the_stage_declares_other_axes_and_units(tmp_path):
    stage = exported(tmp_path, axes=Axes.Z_UP, scale=100)
    assert (UsdGeom.GetStageUpAxis(stage), UsdGeom.GetStageMetersPerUnit(stage)) == ("Z", 0.01)
    assert values(stage, "positions", 1)[:, 2].max() == pytest.approx(150, abs=2)


def test_between_tracked_frames_no_visible_row_changes_its_splat(tmp_path):
    stage = written(tmp_path, FRAMES)
    for time in range(1, 6):  # across a key frame too
        shows = values(stage, "opacities", time + 0.5) > 0
        ids, positions = (
            [values(stage, name, at) for at in (time, time + 1)] for name in ("primvars:splatId", "positions")
        )
        assert_array_equal(ids[0][shows], ids[1][shows])
        assert_allclose(values(stage, "positions", time + 0.5), np.mean(positions, 0), atol=1e-6)
        assert np.linalg.norm(positions[1] - positions[0], axis=1)[shows].max() < 0.2
    assert len(shows) < 260  # the rows of the dead are used again


@pytest.mark.parametrize(
    "frames",
    [
        unrelated(FRAMES),
        [replace(frame, ids=np.arange(200) + 200 * frame.number) for frame in FRAMES],
        [replace(frame, number=10 * frame.number) for frame in FRAMES],
        [FRAMES[0], replace(FRAMES[1], splats=Splats.empty(2), ids=np.zeros(0, int)), FRAMES[2]],
    ],
)
def test_unrelated_frames_are_not_interpolated(tmp_path, frames):
    stage = written(tmp_path, frames)
    for frame in frames:
        assert np.count_nonzero(values(stage, "opacities", frame.number)) == len(frame.splats)
        for name in ("positions", "scales", "opacities", "radiance:sphericalHarmonicsCoefficients"):
            assert_array_equal(values(stage, name, frame.number + 0.99), values(stage, name, frame.number))


def test_the_colour_space_and_the_coefficients_per_splat_are_stated(tmp_path):
    stage = written(tmp_path, FRAMES)
    assert Usd.ColorSpaceAPI(stage.GetDefaultPrim()).GetColorSpaceNameAttr().Get() == "srgb_rec709_scene"
    field = UsdVol.ParticleField3DGaussianSplat(stage.GetDefaultPrim())
    assert field.GetRadianceSphericalHarmonicsCoefficientsAttr().GetMetadata("elementSize") == 9


def test_the_size_is_linear_in_the_frames(tmp_path):
    def size(count):
        (folder := tmp_path / str(count)).mkdir()
        few = FRAMES[0].splats.rows(slice(20))
        written(folder, [SplatFrame(n, replace(few, means=few.means + n), np.arange(20)) for n in range(count)])
        return (folder / "a.usdc").stat().st_size

    assert size(400) < 4.4 * size(100)
