import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests.support.imperfect import expose, turn_cameras
from tests.support.studio import retouch
from tests.support.takes import copy_of, run_take
from volucap_gs import open_sequence
from volucap_gs.config.settings import Settings
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.frames import load_frame
from volucap_gs.io.splats.ply import read_ply
from volucap_gs.io.takes.folder import open_take
from volucap_gs.render.backend import SplatTensors
from volucap_gs.render.cpu.backend import CpuBackend
from volucap_gs.runs.records import CameraCorrection
from volucap_gs.sequences.with_rig import SequenceWithRig
from volucap_gs.synthetic.generate import write_take
from volucap_gs.synthetic.options import DemoOptions
from volucap_gs.train.camera_refiner import CameraRefiner

GAINS, TURN = np.array([1.12, 1.0, 0.9]), np.array([0.25, -0.2, 0])
FLAGS = {"steps": 500, "holdout": 2, "splat_density": 0.5, "axes": "calibration"}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corrections")
    take = folder / "REC003"
    write_take(take, DemoOptions(220, frames=2, cameras=20))
    held_out = run_take(take, folder / "look", steps=1, frames="1", holdout=2).held_out
    tinted, turned = [name for name in ("CAM03", "CAM08", "CAM11") if name not in held_out][:2]
    for name in (tinted, held_out[0]):
        expose(take, name, GAINS, np.random.default_rng(0))
    turn_cameras(take / "calibration.xml", {turned: TURN})
    return take, folder / "out", run_take(take, folder / "out", **FLAGS), tinted, turned


def test_the_faulty_cameras_are_measured_and_no_other_is_blamed(trained):
    _, _, report, tinted, turned = trained
    for name in (tinted, report.held_out[0]):
        assert report.cameras[name].gains == pytest.approx(GAINS, abs=0.03)
    assert report.cameras[turned].turn_degrees[:2] == pytest.approx(TURN[:2], abs=0.06)
    assert {name for name, each in report.cameras.items() if each.remark} == {tinted, turned, report.held_out[0]}


def test_refinement_has_converged_only_once_a_round_changes_nothing(trained):
    take, out, *_ = trained
    backend, views = CpuBackend(1), load_frame(Dataset.of(open_take(take)), 1, Settings()).views
    splats = SplatTensors.of(read_ply(out / "ply" / "REC003_000001.ply"), backend.device)
    refiner, rounds = CameraRefiner(views), []
    for _ in range(4):
        refiner.step(splats, backend)
        rounds.append(refiner.has_converged)
    assert (rounds[0], rounds[-1]) == (False, True)


def test_one_faulty_camera_moves_neither_the_world_nor_its_colours(trained):
    sound = [each for each in trained[2].cameras.values() if not each.remark]
    assert np.mean([each.gains for each in sound], 0) == pytest.approx(1, abs=0.005)
    assert np.mean([each.shift_px for each in sound]) < 0.1


def test_the_viewer_and_render_aim_a_camera_as_it_was_found_to_be(trained):
    _, out, report, _, turned = trained
    exhibit = SequenceWithRig(open_sequence(out), out)
    calibrated = next(camera for camera in exhibit.dataset.cameras if camera.name == turned)
    for camera in (exhibit.cameras[turned], exhibit.photograph(turned, 1, 220).camera):
        turn = Rotation.from_matrix(camera.rotation @ calibrated.rotation.T).as_rotvec(degrees=True)
        assert turn == pytest.approx(report.cameras[turned].turn_degrees, abs=1e-4)


def test_corrections_are_learned_once_and_outlive_a_fixed_mask(trained, tmp_path):
    take, out, report, tinted, _ = trained
    assert [bool(record.corrections) for record in report.frames] == [True, False]
    assert report.frames[1].psnr > report.frames[0].psnr - 1
    take, out = copy_of(take, tmp_path), copy_of(out, tmp_path)
    retouch(take / "masks" / tinted / "000001.png")
    again = run_take(take, out, frames="1", **FLAGS)
    assert again.frames[0].fingerprint != report.frames[0].fingerprint
    assert again.cameras == report.cameras


@pytest.mark.parametrize(
    ("gains", "turn", "remark"),
    [
        ((1.02, 1, 0.99), (0.01, 0, 0), None),
        ((0.9, 0.9, 0.9), (0, 0, 0), "It is 10% darker than the rest."),
        ((1, 1, 1.09), (0, 0.1, 0), "It has a blue cast of 9% and is aimed 0.10 degrees (1.5 px) off its calibration."),
    ],
)
def test_a_remark_says_what_to_service(gains, turn, remark):
    assert CameraCorrection(gains=gains, turn_degrees=turn, shift_px=1.5).remark == remark
