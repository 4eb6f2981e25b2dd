"""What commit 479fb75 stored opens whole, and resumes with nothing trained again.

Never regenerate the archive: a later format version gets one of its own. It holds a generated take of three frames, its
studio settings, a profile and a camera path, and what that commit made of them in `/studio`:

    take takes/REC001 --profile tiny.toml --device cpu --frames 1-2 --out tracked   # likewise no-ply and 4dgs
    batch takes/REC001 --profile tiny.toml --device cpu --out batch

`expected.json` has each frame's number, splat count and mean absolute values, as that commit read them.
"""

import json
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.support.commands import volucap
from tests.support.studio import retouch
from tests.support.takes import contents
from volucap_gs import open_sequence
from volucap_gs.io.splats.ply import read_ply, write_ply

FLAGS = "takes/REC001", "--profile", "tiny.toml", "--device", "cpu"
RUNS = {"tracked": (), "no-ply": ("--no-ply",), "4dgs": ("--mode", "4dgs")}


@pytest.fixture(autouse=True)
def studio(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("version1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")  # with the files' times, which fingerprints cover
    monkeypatch.chdir(tmp_path)


def results(folder):
    """Everything that training writes, with its time. The records are migrated, so they are not among it."""
    kinds = (".ply", ".safetensors", ".group", ".4dgs")
    return {name: each for name, each in contents(Path(folder)).items() if name.endswith(kinds)}


@pytest.mark.parametrize("name", [*RUNS, "tracked/REC001.vgs", "4dgs/REC001.4dgs"])
def test_it_opens_with_the_same_splats(name):
    sequence = open_sequence(name)
    found = [
        [each.number, len(each.splats), *(np.abs(a).mean() for a in vars(each.splats).values())] for each in sequence
    ]
    assert np.array(found) == pytest.approx(np.array(json.loads(Path("expected.json").read_text())[name]), abs=1e-5)
    assert sequence.fps == 30


@pytest.mark.parametrize("run", RUNS)
def test_a_run_resumes_with_nothing_trained_again(run):
    before, vgs = results(run), Path(run, "REC001.vgs").read_bytes()
    printed, error = volucap("take", *FLAGS, "--frames", "1-2", "--out", run, *RUNS[run])
    assert not error
    assert "2 already finished, 0 to do" in printed
    assert results(run) == before
    assert Path(run, "REC001.vgs").read_bytes() == vgs
    assert not Path(run, "set-aside").exists()


def copied(folder):
    shutil.copytree(folder, "copy", copy_function=shutil.copyfile)
    shutil.rmtree(folder)
    Path("copy").rename(folder)


@pytest.mark.parametrize("run", RUNS)
@pytest.mark.parametrize(
    "since",
    [
        lambda run: copied("takes"),
        copied,
        lambda run: shutil.rmtree("takes/REC001"),
        lambda run: [shutil.rmtree(path) for path in Path("takes/REC001").glob("*/CAM0[1-3]")],
        lambda run: Path(run, "run/plan.json").write_text("{"),
        lambda run: Path(run, "run/frames/000001.json").write_text("{"),
    ],
)
def test_it_resumes_after_copying_archiving_or_damage(run, since):
    vgs = Path(run, "REC001.vgs").read_bytes()
    since(run)
    for _ in range(2):
        printed, error = volucap("take", *FLAGS, "--frames", "1-2", "--out", run, *RUNS[run])
        assert (error, "2 already finished, 0 to do" in printed) == ("", True)
        assert Path(run, "REC001.vgs").read_bytes() == vgs


def test_a_mask_that_was_mended_since_is_used():
    retouch(min(Path("takes/REC001/masks").glob("*/000002.png")))
    assert "1 already finished, 1 to do" in volucap("take", *FLAGS, "--frames", "1-2", "--out", "tracked")[0]


def test_other_images_are_another_take():
    for path in Path("takes/REC001/frames").glob("*/*.jpg"):
        cv2.imwrite(str(path), ~cv2.imread(str(path)))
    assert "another take" in volucap("take", *FLAGS, "--out", "tracked")[1]


@pytest.mark.parametrize("run", RUNS)
def test_overwrite_removes_its_results(run):
    assert not volucap("take", *FLAGS, "--frames", 3, "--seed", 1, "--out", run, "--overwrite")[1]
    assert [path.name for path in Path(run).rglob("*00000[12]*")] == []
    assert not Path(run, "set-aside").exists()


@pytest.mark.parametrize("run", ["tracked", "no-ply"])
def test_a_new_frame_is_tracked_from_the_stored_ones(run):
    plys = contents(Path(run, "ply"))
    assert not volucap("take", *FLAGS, "--out", run, *RUNS[run])[1]
    second, third = map(open_sequence(run).at, (2, 3))
    assert np.isin(third.ids, second.ids).mean() > 0.5
    assert plys.items() <= contents(Path(run, "ply")).items()


def test_a_batch_shows_its_status_and_resumes_with_nothing_trained_again():
    before = results("batch")
    assert len(before) == 7
    assert "3 of 3 frames" in volucap("status", "batch")[0]
    printed, error = volucap("batch", *FLAGS, "--out", "batch")
    assert not error
    assert "1 of 1 take done" in printed
    assert results("batch") == before


def test_a_camera_path_renders_a_stored_model():
    assert not volucap("render", "4dgs", "--path", "path.toml", "--size", "64x64", "--device", "cpu", "--out", "png")[1]
    assert len(list(Path("png").glob("*.png"))) > 1


def test_a_ply_that_was_edited_in_place_is_used_and_never_deleted():
    path = Path("tracked/ply/REC001_000002.ply")
    write_ply(path, replace(splats := read_ply(path), means=splats.means + 0.25))
    edited = path.read_bytes()
    assert "used as your edit" in volucap("take", *FLAGS, "--frames", "1-2", "--out", "tracked")[0]
    assert not volucap("take", *FLAGS, "--seed", 1, "--out", "tracked", "--overwrite")[1]
    assert Path("tracked/set-aside/ply", path.name).read_bytes() == edited
