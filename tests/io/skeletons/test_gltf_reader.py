import base64
import json

import numpy as np
import pytest

from tests.support.gltf import read_glb
from volucap_gs.core.errors import UserError
from volucap_gs.io.gltf import Glb
from volucap_gs.io.skeletons.gltf_keys import Channel, key_rate
from volucap_gs.io.skeletons.gltf_reader import read_gltf
from volucap_gs.scene.sequence import SequenceFacts

SECOND = np.array([0.0, 1.0])
QUARTER_TURN = np.array([[0, 0, 0, 1], [0, 0, 0.5**0.5, 0.5**0.5]])  # about Z


def arm(path, *animations, interpolation="LINEAR"):
    """A hand 100 units along X from a shoulder, below a matrix that scales by 0.01 and lifts by 1. At 4 fps."""
    glb = Glb(SequenceFacts("a", 4.0))
    glb.add("nodes", name="hand", translation=[50, 0, 0])
    glb.add("nodes", name="shoulder", children=[0], scale=[2, 2, 2])
    glb.add("nodes", name="lamp")
    glb.add("skins", joints=[1, 0])
    for name, node, kind, values in animations or [("wave", 1, "rotation", QUARTER_TURN)]:
        glb.animate(name, [(node, kind, SECOND, np.array(values, float))], interpolation)
    matrix = [0.01, 0, 0, 0, 0, 0.01, 0, 0, 0, 0, 0.01, 0, 0, 1, 0, 1]
    glb.write(path, glb.add("nodes", children=[1, 2], matrix=matrix))
    return path


def as_text(folder, edit, uri=None):
    """The arm as a .gltf. `edit` changes the document, and may return more bytes for the buffer."""
    document, _ = read_glb(glb := arm(folder / "a.glb"))
    data = glb.read_bytes()[-document["buffers"][0]["byteLength"] :] + (edit(document) or b"")
    (folder / "a b.bin").write_bytes(data)
    document["buffers"][0]["uri"] = uri or "data:application/octet-stream;base64," + base64.b64encode(data).decode()
    (folder / "a.gltf").write_text(json.dumps(document), encoding="utf-8-sig")
    return folder / "a.gltf"


def appended(document, values, kind, component, **more):
    view = {"buffer": 0, "byteOffset": document["buffers"][0]["byteLength"], "byteLength": values.nbytes}
    document["bufferViews"].append(view)
    accessor = {"bufferView": len(document["bufferViews"]) - 1, "count": len(values), "componentType": component}
    document["accessors"].append(accessor | {"type": kind} | more)
    return len(document["accessors"]) - 1


def hand(path, animation=None):
    found = read_gltf(path, animation)
    return found.frames[:, found.names.index("hand"), :3, 3]


def on_circle(degrees):
    return np.array([[np.cos(angle), 1 + np.sin(angle), 0] for angle in np.radians(degrees)])


@pytest.mark.parametrize(("interpolation", "degrees"), [("LINEAR", np.arange(5) * 22.5), ("STEP", [0, 0, 0, 0, 90])])
def test_rotations_between_keys(tmp_path, interpolation, degrees):
    assert np.allclose(hand(arm(tmp_path / "a.glb", interpolation=interpolation)), on_circle(degrees), atol=1e-6)


def test_a_cubic_spline_follows_its_tangents():
    seconds = np.array([1.0, 3.0])
    values = np.array([[t, t, t] for each in seconds for t in (3 * each**2, each**3, 3 * each**2)])
    assert np.allclose(Channel(seconds, values, "CUBICSPLINE").at(np.array([0, 1.5, 2, 4]))[:, 0], [1, 3.375, 8, 27])


@pytest.mark.parametrize("uri", [None, "a%20b.bin"])
def test_normalised_integers_in_an_embedded_or_sidecar_buffer(tmp_path, uri):
    def edit(document):
        values = np.round(-32767 * QUARTER_TURN).astype("<i2")
        document["animations"][0]["samplers"][0]["output"] = appended(document, values, "VEC4", 5122, normalized=True)
        return values.tobytes()

    assert np.allclose(hand(as_text(tmp_path, edit, uri)), on_circle(np.arange(5) * 22.5), atol=1e-4)


def test_the_rest_is_the_bind_pose(tmp_path):
    def edit(document):
        inverses = np.tile(np.eye(4, dtype="<f4"), (2, 1, 1))
        inverses[1, 3, :3] = 0, 0, -7
        document["skins"][0]["inverseBindMatrices"] = appended(document, inverses, "MAT4", 5126)
        return inverses.tobytes()

    found = read_gltf(as_text(tmp_path, edit))
    assert np.allclose(found.rest[found.names.index("hand"), :3, 3], [0, 0, 7])


@pytest.mark.parametrize(
    ("seconds", "fps"), [(np.arange(1, 9000) / 24, 24), (np.array([0, 1, 2, 7, 30]) / 60, 60), (SECOND, 30)]
)
def test_the_rate_comes_from_the_keys(seconds, fps):
    assert key_rate([Channel(seconds.astype("f4").astype(float), np.empty(0), "LINEAR")]) == fps


def test_choosing_among_animations(tmp_path):
    wave, reach = ("Wave", 1, "rotation", QUARTER_TURN), ("Reach", 0, "translation", [[50, 0, 0], [100, 0, 0]])
    others = ("T-pose", 1, "rotation", QUARTER_TURN[[0, 0]]), ("Lamp", 2, "rotation", QUARTER_TURN)
    assert np.allclose(hand(arm(tmp_path / "one.glb", *others, reach))[-1], [2, 1, 0])
    path = arm(tmp_path / "two.glb", wave, reach, *others)
    assert np.allclose([hand(path, name)[-1] for name in ("wave", "2")], [[0, 2, 0], [2, 1, 0]], atol=1e-6)
    with pytest.raises(UserError, match='1 "Wave", 2 "Reach": give --animation'):
        read_gltf(path)
    with pytest.raises(UserError, match='no animation "Run"'):
        read_gltf(path, "Run")


@pytest.mark.parametrize("uri", ["../a.bin", "%2e%2e/a.bin", "/a.bin", "C:\\a.bin", "file:///a.bin"])
def test_a_buffer_must_be_in_the_files_folder(tmp_path, uri):
    with pytest.raises(UserError, match="outside its folder"):
        read_gltf(as_text(tmp_path, lambda _: None, uri))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda document: document.update(animations=[]), "has no animation"),
        (lambda document: document["nodes"][0].update(children=[1]), "damaged"),
        (lambda document: document["nodes"][0].update(translation=[float("nan"), 0, 0]), "NaN"),
        (lambda document: document["accessors"][1].update(count=99), "damaged"),
        (lambda document: document["accessors"][0].update(count=10**12), "shorter range"),
    ],
)
def test_a_damaged_document_is_refused(tmp_path, edit, message):
    with pytest.raises(UserError, match=message):
        read_gltf(as_text(tmp_path, edit))


@pytest.mark.parametrize(("size", "message"), [(0, "is no glTF"), (10, "is no glTF"), (-4, "ends after")])
def test_a_truncated_file_is_refused(tmp_path, size, message):
    path = arm(tmp_path / "a.glb")
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(UserError, match=message):
        read_gltf(path)
