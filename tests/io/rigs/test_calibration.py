"""Finding a calibration, and what holds for every format."""

import pytest

from tests.io.rigs.rig_samples import (
    TRUTHS,
    lens_entries,
    optitrack,
    pose_entries,
    qualisys,
    save_storage,
    saved,
    suffixed,
    transforms,
)
from tests.io.samples import camera, chunk, sensor
from volucap_gs.core.errors import UserError
from volucap_gs.io.rigs.calibration import calibration_files, find_calibration, read_calibration
from volucap_gs.io.rigs.validation import MAX_CAMERAS, MAX_FILE_MB

METASHAPE = chunk(camera("Kamera_ü") + camera("cam 2"))
COLMAP = {
    "cameras.txt": "# Cameras\n1 PINHOLE 40 30 50 51 20 15\n",
    "images.txt": "# Images\n1 1 0 0 0 1 2 3 1 Kamera ü.jpg\n\n2 1 0 0 0 4 5 6 1 b.jpg\n\n",
    "points3D.txt": "",
}


def colmap_model(folder, resave=str, rename=str):
    return [saved(folder / rename(name), resave(text)) for name, text in COLMAP.items()]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("Rig.XML", METASHAPE),
        ("transforms.json", transforms()),
        ("calib/day 1.xml", METASHAPE),
        ("a.mcal", optitrack()),
    ],
    ids=["metashape", "transforms", "in a folder", "optitrack"],
)
def test_a_calibration_is_found_among_other_files(tmp_path, name, text):
    saved(tmp_path / "C0001M01.XML", "<NonRealTimeMeta/>")
    saved(tmp_path / "notes.json", '{"calibration": "wand"}')
    saved(tmp_path / "shots.yml", "shots: [")
    saved(tmp_path / "._Rig.XML", "\0\5calibration")
    saved(tmp_path / "REC001/calibration.xml", METASHAPE)
    assert find_calibration(tmp_path) is None
    path = saved(tmp_path / name, text)
    assert find_calibration(tmp_path) == path
    assert calibration_files(path) == [path]


def test_two_calibrations_need_a_choice_unless_one_has_the_name(tmp_path):
    saved(tmp_path / "a.xml", METASHAPE)
    saved(tmp_path / "b.qca.txt", qualisys())
    with pytest.raises(UserError, match=r"several calibrations \(a.xml, b.qca.txt\).*--calibration"):
        find_calibration(tmp_path)
    assert saved(tmp_path / "Calibration.xml", METASHAPE) == find_calibration(tmp_path)


def test_the_takes_of_a_day_are_not_joined_into_one_rig(tmp_path):
    for take, truths in ("REC001", TRUTHS[:2]), ("REC002", TRUTHS[2:]):
        save_storage(tmp_path / take / "intri.yml", suffixed(lens_entries, truths=truths))
        save_storage(tmp_path / take / "extri.yml", suffixed(pose_entries, truths=truths))
    assert find_calibration(tmp_path) is None


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("calibration.xml", METASHAPE[:-30], "not well-formed"),
        ("rig.xml", METASHAPE[:-30], "not well-formed"),
        ("calibration.xml", "", "not well-formed"),
        ("studio.xml", "<rig><Intrinsics/></rig>", "Metashape XML, OpenCV.*COLMAP.*Qualisys.*--mapping"),
    ],
    ids=["cut", "cut under another name", "empty", "unknown"],
)
def test_an_unreadable_calibration_is_found_and_its_error_reported(tmp_path, name, text, message):
    saved(tmp_path / name, text)
    for path in find_calibration(tmp_path), tmp_path:
        with pytest.raises(UserError, match=f"{name}.*{message}"):
            read_calibration(path)


@pytest.mark.parametrize("given", ["", "sparse", "sparse/0", "sparse/0/images.txt"])
def test_a_colmap_model_by_any_of_its_paths(tmp_path, given):
    files = colmap_model(tmp_path / "sparse/0")
    assert [each.name for each in read_calibration(tmp_path / given).cameras] == ["b.jpg", "Kamera ü.jpg"]
    assert calibration_files(tmp_path / given) == files


@pytest.mark.parametrize(
    "resave",
    [lambda text: "\ufeff" + text.replace("\n", "\r\n"), str.strip, lambda text: text.replace("1 2 3", "1\t2   3")],
)
def test_colmap_text_as_editors_save_it(tmp_path, resave):
    colmap_model(tmp_path, resave, str.upper)
    assert [each.centre.tolist() for each in read_calibration(tmp_path).cameras] == [[-4, -5, -6], [-1, -2, -3]]


def test_colmap_text_without_its_empty_lines_is_not_half_read(tmp_path):
    colmap_model(tmp_path, lambda text: text.replace("\n\n", "\n"))
    with pytest.raises(UserError, match="lacks its second line"):
        read_calibration(tmp_path)


def test_part_of_a_colmap_model_is_named(tmp_path):
    colmap_model(tmp_path)[2].unlink()
    with pytest.raises(UserError, match="only part of a COLMAP model"):
        read_calibration(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("body", [METASHAPE, qualisys(), "<opencv_storage/>"], ids=["metashape", "mapped", "opencv"])
def test_entities_are_refused_in_every_xml(tmp_path, body, encoding):
    text = '<!DOCTYPE x [<!ENTITY who "A">]>' + body.replace("cam 2", "&who;")
    with pytest.raises(UserError, match="entities, which are never expanded"):
        read_calibration(saved(tmp_path / "rig.xml", text, encoding))


@pytest.mark.parametrize("name", ["rig.xml", "rig.yml", "transforms.json", "rig.mcal"])
def test_a_huge_file_is_refused(tmp_path, name):
    with (tmp_path / name).open("wb") as file:
        file.truncate((MAX_FILE_MB + 1) * 10**6)
    with pytest.raises(UserError, match="65 MB, over the limit of 64 MB"):
        read_calibration(tmp_path / name)


MANY = range(MAX_CAMERAS + 1)
TOO_MANY = {
    "rig.xml": chunk("<camera/>" * len(MANY)),
    "rig.mcal": optitrack().replace("<Cameras>", "<Cameras>" + "<Camera/>" * (len(MANY) - 4)),
    "rig.json": '{"frames": [' + ",".join('{"transform_matrix": 0}' for _ in MANY) + "]}",
    "rig.yml": "".join(f"K_{number}: [1]\n" for number in MANY),
    "images.txt": "".join(f"{number} 1 0 0 0 0 0 0 1 {number}.jpg\n\n" for number in MANY),
}


@pytest.mark.parametrize("name", TOO_MANY)
def test_too_many_cameras_are_refused(tmp_path, name):
    colmap_model(tmp_path)
    with pytest.raises(UserError, match="5,001 cameras, over the limit of 5,000"):
        read_calibration(saved(tmp_path / name, TOO_MANY[name]))


def test_too_many_pixels_are_refused(tmp_path):
    text = chunk(camera("A"), sensor().replace('"40"', '"40000"').replace('"30"', '"30000"'))
    with pytest.raises(UserError, match="40000x30000, over the limit of 300 megapixels"):
        read_calibration(saved(tmp_path / "rig.xml", text))


def test_missing_things_are_named(tmp_path):
    with pytest.raises(UserError, match="holds no calibration"):
        read_calibration(tmp_path)
    with pytest.raises(UserError, match=r"gone\.xml cannot be read"):
        read_calibration(tmp_path / "gone.xml")


@pytest.mark.parametrize("encoding", ["ISO-8859-1", "UTF-16", "UTF-16BE", "UTF-32LE"])
@pytest.mark.parametrize("name", ["rig.xml", "rig.cal"])
def test_xml_is_read_in_the_encoding_that_it_declares(tmp_path, name, encoding):
    path = saved(tmp_path / name, f'<?xml version="1.0" encoding="{encoding}"?>{METASHAPE}', encoding)
    assert read_calibration(path).cameras[0].name == "Kamera_ü"


def test_a_file_that_is_not_xml_and_has_no_known_suffix_lists_the_formats(tmp_path):
    with pytest.raises(UserError, match="none of the known formats"):
        read_calibration(saved(tmp_path / "rig.csv", "cam1,0,0,0"))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [("wand.mcal", optitrack()[:-30], "not well-formed"), ("transforms.json", transforms(), "not UTF-8")],
    ids=["cut XML", "JSON"],
)
def test_an_unreadable_utf16_calibration_is_found_and_reported(tmp_path, name, text, message):
    saved(tmp_path / "notes.json", '{"slate": 4}', "utf-16")
    assert find_calibration(tmp_path) is None
    saved(tmp_path / name, text, "utf-16")
    with pytest.raises(UserError, match=f"{name} is {message}"):
        read_calibration(tmp_path)


def test_one_cameras_file_in_utf16_is_an_error_not_a_smaller_rig(tmp_path):
    for truth in TRUTHS:
        path = save_storage(tmp_path / f"{truth.name}.yml", lens_entries(truth) | pose_entries(truth))
    saved(path, path.read_text(), "utf-16")
    with pytest.raises(UserError, match=f"{path.name} is not UTF-8"):
        read_calibration(tmp_path)


def test_nested_entities_are_refused(tmp_path):
    entities = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(7))
    text = f'<!DOCTYPE x [<!ENTITY e0 "A">{entities}]>' + METASHAPE.replace("cam 2", "&e7;")
    with pytest.raises(UserError, match=r"entit(y amplification|ies, which are never expanded)"):
        read_calibration(saved(tmp_path / "rig.xml", text))
