import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.io.samples import POSE, SIZE, camera, chunk, document, sensor
from volucap_gs.core.errors import UserError
from volucap_gs.io.rigs.calibration import read_calibration
from volucap_gs.io.rigs.metashape import read_metashape

ROTATION_90 = "<rotation>0 -1 0 1 0 0 0 0 1</rotation>"
WORLD = f"<transform>{ROTATION_90}<translation>10 20 30</translation><scale>2</scale></transform>"
COMPONENT = f'<components><component id="0">{WORLD}</component></components>'


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "rig.xml").write_bytes(text.encode(encoding))
        return read_metashape(tmp_path / "rig.xml")

    return read


def names(rig):
    return [each.name for each in rig.cameras]


def test_a_point_lands_where_metashapes_formula_puts_it(read):
    f, cx, cy, b1, b2 = 50, 1.5, -2.5, 0.7, -0.4
    k1, k2, k3, k4, p1, p2, p3, p4 = -0.1, 0.05, 0.02, -0.03, 0.004, -0.007, 0.3, -0.2
    tags = ["f", "cx", "cy", "b1", "b2", "k1", "k2", "k3", "k4", "p1", "p2", "p3", "p4"]
    values = [f, cx, cy, b1, b2, k1, k2, k3, k4, p1, p2, p3, p4]
    terms = "".join(f"<{tag}>{value}</{tag}>" for tag, value in zip(tags, values, strict=True))
    x, y = 0.4, -0.3
    r2 = x * x + y * y
    radial, gain = 1 + k1 * r2 + k2 * r2**2 + k3 * r2**3 + k4 * r2**4, 1 + p3 * r2 + p4 * r2**2
    bent_x = x * radial + gain * (p1 * (r2 + 2 * x * x) + 2 * p2 * x * y)
    bent_y = y * radial + gain * (p2 * (r2 + 2 * y * y) + 2 * p1 * x * y)

    found = read(document(chunk(camera("A"), sensor(terms=terms)))).cameras[0]
    pixels, depths = found.project(np.array([[1 + 2, 2 + 2 * y, 3 - 2 * x]]))
    assert_allclose(pixels[0], [20 + cx + (f + b1) * bent_x + b2 * bent_y, 15 + cy + f * bent_y], atol=1e-9)
    assert_allclose(depths, 2)


def test_photoscans_principal_point_is_absolute(read):
    terms = "<fx>50</fx><fy>51</fy><cx>19</cx><cy>16</cy><skew>0.5</skew>"
    lens = read(chunk(camera("A"), sensor(terms=terms))).cameras[0].lens
    assert_allclose(lens.matrix, [[50, 0.5, 19], [0, 51, 16], [0, 0, 1]])


@pytest.mark.parametrize(("adjusted", "focal"), [("<f>50</f>", 50), ("", 99)])
def test_the_adjusted_lens_wins_over_the_initial_one(read, adjusted, focal):
    initial = f'<calibration class="initial">{SIZE}<f>99</f></calibration>'
    assert read(chunk(camera("A"), sensor(terms=adjusted, extra=initial))).cameras[0].lens.fx == focal


@pytest.mark.parametrize("extra", [WORLD, COMPONENT, COMPONENT + WORLD])
def test_the_world_transform_is_applied_once(read, extra):
    found = read(chunk(camera("A", component_id=0), extra=extra)).cameras[0]
    assert_allclose(found.centre, [6, 22, 36])
    assert_allclose(found.rotation, [[0, 0, -1], [-1, 0, 0], [0, 1, 0]], atol=1e-12)


def test_missing_parts_of_the_world_transform_are_identity(read):
    found = read(chunk(camera("A"), extra="<transform><scale>3</scale></transform>")).cameras[0]
    assert_allclose(found.centre, [3, 6, 9])


def test_a_slave_sits_on_its_master_even_a_disabled_one(read):
    sensors = sensor() + sensor(1, extra=f"{ROTATION_90}<location>1 0 0</location>")
    cameras = camera("slave", pose="", id=1, master_id=0, sensor_id=1) + camera("master", id=0, enabled="false")
    (slave,) = read(chunk(cameras, sensors)).cameras
    assert_allclose(slave.centre, [1, 2, 2])
    assert_allclose(slave.rotation, [[0, 1, 0], [0, 0, 1], [1, 0, 0]], atol=1e-12)


def test_cameras_are_found_at_any_depth_and_unusable_ones_are_named(read):
    cameras = (
        f"<group><group>{camera('deep', extra='<orientation>6</orientation>')}</group></group>"
        + camera("off", enabled="0")
        + camera("lost", pose="")
        + camera("orphan", pose="", master_id=77)
        + camera("bare", sensor_id=1)
    )
    rig = read(chunk(cameras, sensor() + sensor(1, terms="")))
    assert names(rig) == ["deep"]
    assert rig.cameras[0].exif_orientation == 6
    assert [warning.removeprefix("rig.xml: left out, ") for warning in rig.warnings] == [
        "disabled: off.",
        "not aligned: lost, orphan.",
        "without a lens calibration: bare.",
    ]


def test_only_the_largest_component_is_used_with_its_own_transform(read):
    cameras = camera("A", component_id=1) + camera("B", component_id=0) + camera("C", component_id=0)
    rig = read(chunk(cameras, extra=COMPONENT + "<transform><scale>7</scale></transform>"))
    assert names(rig) == ["B", "C"]
    assert_allclose(rig.cameras[0].centre, [6, 22, 36])
    assert "component: A." in rig.warnings[0]


def test_the_one_enabled_aligned_chunk_is_used(read):
    chunks = chunk(camera("A", pose="")), chunk(camera("B"), attributes='enabled="false"'), chunk(camera("C"))
    assert names(read(document(*chunks))) == ["C"]


def test_rolling_shutter_is_warned_about(read):
    assert "rolling shutter" in read(chunk(camera("A", extra="<rolling_shutter/>"))).warnings[0]


def test_a_rounded_rotation_is_made_exact(read):
    found = read(chunk(camera("A", pose="0.7071 -0.7071 0 5 0.7071 0.7071 0 0 0 0 1 0 0 0 0 1"))).cameras[0]
    assert_allclose(found.rotation @ found.rotation.T, np.eye(3), atol=1e-12)
    assert_allclose(found.centre, [5, 0, 0], atol=1e-12)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_labels_survive_any_unicode_encoding(read, encoding):
    assert names(read(chunk(camera("Kamera_ü 1.JPG")), encoding)) == ["Kamera_ü 1.JPG"]


def test_namespaces_and_comments_change_nothing(read):
    text = chunk(camera("A"), sensor(terms="<f><!-- px -->50</f>"), attributes='xmlns="urn:rig"')
    assert read(text).cameras[0].lens.fx == 50


def test_entities_are_not_loaded(read, tmp_path):
    (tmp_path / "focal.txt").write_text("0")
    doctype = f'<!DOCTYPE chunk [<!ENTITY f SYSTEM "{(tmp_path / "focal.txt").as_uri()}">]>'
    with pytest.raises(UserError, match="entities, which are never expanded"):
        read(doctype + chunk(camera("A"), sensor(terms="<f>5&f;</f>")))


REFUSALS = {
    "not well-formed": "<document><chunk>",
    "not Metashape": "<project/>",
    "no camera poses": "<calibration><f>50</f></calibration>",
    "0 of 1, 1 not aligned": chunk(camera("A", pose="")),
    "several aligned chunks": document(chunk(camera("A")), chunk(camera("B"))),
    "type fisheye .A.": chunk(camera("A"), sensor(kind="fisheye")),
    "15 values instead of 16": chunk(camera("A", pose=POSE[:-2])),
    "line 2.*'nan' as its value, which is not made of finite numbers": chunk(
        camera("A", pose=POSE.replace("3", "nan"))
    ),
    "'50,5' as its value.*decimal points": chunk(camera("A"), sensor(terms="<f>50,5</f>")),
    "focal length": chunk(camera("A"), sensor(terms="<cx>1</cx>")),
    "size in pixels": chunk(camera("A"), sensor().replace('"40"', '"0"')),
    "scales": chunk(camera("A", pose="2 0 0 0 0 2 0 0 0 0 2 0 0 0 0 1")),
    "mirrors": chunk(camera("A", pose="-1 0 0 0 0 1 0 0 0 0 1 0 0 0 0 1")),
    "last row": chunk(camera("A", pose="1 0 0 0 0 1 0 0 0 0 1 0 4 5 6 1")),
    "not positive": chunk(camera("A"), extra="<transform><scale>0</scale></transform>"),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_bad_files_are_refused_by_name(read, message):
    with pytest.raises(UserError, match=f"rig.xml.*{message}"):
        read(REFUSALS[message])


@pytest.mark.parametrize(("labels", "message"), [(["A", "A"], "one name .A."), ([""], "without a name")])
def test_labels_must_tell_the_cameras_apart(tmp_path, labels, message):
    (tmp_path / "rig.xml").write_text(chunk("".join(map(camera, labels))))
    with pytest.raises(UserError, match=f"rig.xml.*{message}"):
        read_calibration(tmp_path / "rig.xml")
