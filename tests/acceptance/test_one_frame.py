import json
import re
import shutil

import numpy as np
import pytest

from tests.support.judge import judged, take_and_judge, volucap
from tests.support.takes import copy_of
from volucap_gs.io.colmap.library import load_pycolmap
from volucap_gs.synthetic.generate import DemoOptions, write_take, write_truth

pytestmark = pytest.mark.acceptance


@pytest.fixture(scope="module")
def rec008(reference, runs):
    out = runs / "REC008_independent"
    flags = "--res", "4k", "--max-splats", "3000k", "--mode", "independent"
    return out, take_and_judge(reference, reference / "takes" / "REC008", out, *flags, frames="1")


def test_rec008_with_mcmc(rec008):
    out, scores = rec008
    assert scores["psnr"] >= 32
    assert scores["stray_alpha"] <= 0.002
    assert load_pycolmap().Reconstruction(out / "colmap/000001/sparse/0").num_images() == 42


def test_a_ply_at_sh_degree_3_is_236_bytes_a_splat(reference, tmp_path):
    flags = "--sh-degree", "3", "--steps", "100"
    scores = take_and_judge(reference, reference / "takes" / "REC008", tmp_path, *flags, frames="1")
    body = (tmp_path / "ply" / "REC008_000001.ply").read_bytes().partition(b"end_header\n")[2]
    assert len(body) == 236 * scores["frames"][0]["splats"]


def test_rec008_with_adc(reference, tmp_path):
    scores = take_and_judge(
        reference, reference / "takes" / "REC008", tmp_path / "adc", "--strategy", "adc", frames="1"
    )
    assert scores["psnr"] >= 31
    assert scores["stray_alpha"] <= 0.002


def test_camera_corrections_help_on_temple(reference, runs):
    take = reference / "takes" / "TEMPLE"
    corrected = take_and_judge(reference, take, runs / "TEMPLE")
    plain = take_and_judge(reference, take, runs / "TEMPLE_uncorrected", "--no-correct-cameras")
    assert corrected["matched_psnr"] >= plain["matched_psnr"] + 0.2


@pytest.mark.xfail(strict=True, reason="28.60 dB")
def test_temple_reaches_29_db(reference, runs):
    assert take_and_judge(reference, reference / "takes" / "TEMPLE", runs / "TEMPLE")["matched_psnr"] >= 29


def test_prepare_then_train_scores_like_take(reference, rec008, tmp_path):
    volucap("prepare", reference / "takes" / "REC008", "--frames", "1", "--out", tmp_path / "prepared")
    out = tmp_path / "trained"
    volucap("train", tmp_path / "prepared/colmap/000001", "--out", out, "--axes", "calibration", "--device", "cpu")
    assert judged(reference, out, reference / "takes" / "REC008.truth", "1")["psnr"] >= rec008[1]["psnr"] - 0.3


def test_millimetres_score_like_metres(reference, rec008, tmp_path):
    def thousandfold(match):
        return match[1] + " ".join(repr(1000 * float(number)) for number in match[2].split())

    take = copy_of(reference / "takes" / "REC008", tmp_path)
    xml = take / "calibration.xml"
    xml.chmod(0o644)
    xml.write_text(re.sub(r"(<(?:scale|translation)[^>]*>)([^<]*)", thousandfold, xml.read_text()))
    truth = shutil.copytree(reference / "takes" / "REC008.truth", tmp_path / "REC008.truth")
    cameras = json.loads((truth / "cameras.json").read_text())
    for camera in cameras:
        pose = np.array(camera["world_to_camera"])
        pose[:3, 3] *= 1000
        camera["world_to_camera"] = pose.tolist()
    (truth / "cameras.json").chmod(0o644)
    (truth / "cameras.json").write_text(json.dumps(cameras))
    scores = take_and_judge(reference, take, tmp_path / "millimetres", frames="1")
    assert scores["psnr"] == pytest.approx(rec008[1]["psnr"], abs=0.3)


def test_resolution_buys_detail(reference, tmp_path):
    options = DemoOptions(long_side=2048, frames=1)
    write_take(tmp_path / "demo", options)
    write_truth(tmp_path / "demo.truth", options)
    low, high = (take_and_judge(reference, tmp_path / "demo", tmp_path / res, "--res", res) for res in ("1k", "2k"))
    assert high["psnr"] >= low["psnr"] + 1
