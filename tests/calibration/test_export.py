import re

import numpy as np
import pytest

from tests.io.rigs.rig_samples import POINTS, TRUTHS, qualisys, save_storage, saved
from tests.io.samples import camera, chunk, sensor
from tests.support.takes import contents
from volucap_gs.calibration.export import export_calibration
from volucap_gs.core.errors import UserError
from volucap_gs.io.colmap.library import load_pycolmap
from volucap_gs.io.rigs.calibration import read_calibration


def export(path, out, size=None, text=False, overwrite=False):
    _, warnings = export_calibration(path, None, out, size, text, overwrite)
    return load_pycolmap().Reconstruction(out), warnings


def test_colmap_projects_as_the_calibration_does_in_its_own_world(tmp_path):
    path = saved(tmp_path / "rig.qca.txt", qualisys())
    model, _ = export(path, tmp_path / "Modell ü")
    for ours in read_calibration(path).cameras:
        image = model.find_image_with_name(f"{ours.name}.jpg")
        theirs = [image.project_point(point) for point in 1000 * POINTS]
        assert np.array(theirs) == pytest.approx(ours.project(1000 * POINTS)[0], abs=1e-6)


@pytest.mark.parametrize(
    ("terms", "kind"),
    [("<b1>1</b1>", "PINHOLE"), ("<k2>0.1</k2><p1>0.01</p1>", "OPENCV"), ("<k3>0.1</k3>", "FULL_OPENCV")],
)
def test_the_simplest_exact_model_is_used(tmp_path, terms, kind):
    path = saved(tmp_path / "rig.xml", chunk(camera("A"), sensor(terms=f"<f>50</f>{terms}")))
    model, warnings = export(path, tmp_path / "out")
    assert (model.cameras[1].model.name, warnings) == (kind, [])


@pytest.mark.parametrize(("terms", "word"), [("<k4>-0.5</k4>", "k4"), ("<b2>0.4</b2>", "skew")])
def test_what_colmap_lacks_is_named_with_its_true_cost(tmp_path, terms, word):
    path = saved(tmp_path / "rig.xml", chunk(camera("A"), sensor(terms=f"<f>50</f><k1>0.1</k1>{terms}")))
    model, (warning,) = export(path, tmp_path / "out")
    pixels = np.stack(np.meshgrid(np.arange(41.0), np.arange(31.0)), -1).reshape(-1, 2)
    rays = np.column_stack([read_calibration(path).cameras[0].lens.unproject(pixels), np.ones(len(pixels))])
    worst = np.linalg.norm(model.cameras[1].img_from_cam(rays) - pixels, axis=1).max()
    assert word in warning
    assert float(re.search(r"up to (\S+) px", warning)[1]) == pytest.approx(worst, rel=0.1)
    assert worst < (0.01 if word == "k4" else 0.15)


def test_labels_become_names_that_colmap_keeps_whole(tmp_path):
    labels = ["cam.01", "A.JPG", "cam 01", "cam_01", "Kamera_ü", "10"]
    path = saved(tmp_path / "rig.xml", chunk("".join(map(camera, labels))))
    model, _ = export(path, tmp_path / "out", text=True)
    assert {image.name for image in model.images.values()} == {
        "cam.01.jpg",
        "A.JPG",
        "cam_01_2.jpg",
        "cam_01.jpg",
        "Kamera_ü.jpg",
        "10.jpg",
    }


def test_a_size_is_asked_for_where_the_file_has_none(tmp_path):
    path = save_storage(tmp_path / "left.xml", {"K": TRUTHS[0].matrix, "R": np.eye(3), "T": np.zeros(3)})
    for size, message in (None, "no image size for left"), ("big", "--size big"), ("90000x90000", "megapixels"):
        with pytest.raises(UserError, match=message):
            export(path, tmp_path / "out", size=size)
    assert not (tmp_path / "out").exists()
    lens = export(path, tmp_path / "out", size="644 X 486")[0].cameras[1]
    assert (lens.width, lens.height, lens.principal_point_x) == (644, 486, 325.75)


def test_only_a_model_is_replaced_and_only_when_asked(tmp_path):
    path, out = saved(tmp_path / "rig.xml", chunk(camera("A"))), tmp_path / "out"
    saved(out / "notes.txt", "mine")
    export(path, out)
    before = contents(out)
    with pytest.raises(UserError, match="--overwrite"):
        export(path, out, text=True)
    with pytest.raises(UserError, match="would mix with the input"):
        export(out, out, overwrite=True)
    assert contents(out) == before
    export(path, out, text=True, overwrite=True)
    assert {each.suffix for each in out.glob("[!.]*")} == {".txt"}
    assert (out / "notes.txt").read_text() == "mine"
