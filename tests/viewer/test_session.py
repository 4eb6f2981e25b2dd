import io
import shlex
import shutil
from contextlib import contextmanager
from unittest.mock import Mock

import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from typer.testing import CliRunner

from tests.support.figures import BLUE, GREEN, RED, figure_frames, hand_height, place_of, write_run_of
from tests.support.stored_runs import write_run
from tests.viewer.plain_page import plain_page
from volucap_gs import UserError, open_sequence
from volucap_gs.cli import view
from volucap_gs.geometry.sh import BAND_1
from volucap_gs.scene.box import parse_box
from volucap_gs.sequences.with_rig import SequenceWithRig
from volucap_gs.video.path_file import read_path
from volucap_gs.viewer.server import serving
from volucap_gs.viewer.session import Viewer
from volucap_gs.viewer.splat_buffer import buffer_unit


@contextmanager
def viewing(source):
    viewer = Viewer(SequenceWithRig(open_sequence(source), source), device="cpu")
    with serving("127.0.0.1", 0, viewer.serve_page) as address, plain_page(address.url) as page:
        page.url, page.unit = address.url, buffer_unit(viewer.extent)
        page.next_frame()
        yield page


def hand_in(page, rows):
    return page.unit * rows["centre"][rows["rgba"][:, 1] > 200, 1]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Its take has gone."""
    return write_run(tmp_path_factory.mktemp("runs") / "run", figure_frames()).path


def test_scrubbing_stepping_and_looping_choose_the_frame(run):
    with viewing(run) as page:
        assert_allclose(hand_in(page, page.next_frame("Frame", 4)), hand_height(4), 1e-4)
        assert_allclose(hand_in(page, page.next_frame("Step", "Back")), hand_height(3), 1e-4)
        page.set("Every frame")
        page.set("Play")
        heights = [hand_in(page, page.next_frame())[0] for _ in range(3)]
        assert_allclose(heights, [hand_height(frame) for frame in (4, 1, 2)], 1e-4)
        assert page.control("Camera")["props"]["disabled"]


def test_a_page_that_falls_behind_is_sent_no_more_frames(run):
    with viewing(run) as page:
        page.wait_for(lambda: page.of_kind("LocalStorageGetItemRequestMessage"))
        page.sends_acks = False
        page.next_frame("Play")
        page.listen(0.5)
        assert len(page.frames) == 2


def test_the_crop_box_hides_what_its_flag_would_drop_and_outlasts_a_reload(run):
    with viewing(run) as page:
        page.set("Crop")
        rows = page.next_frame("Y, up", (0.3, 2.0))
        flag, numbers = shlex.split(page.updated("For export", "value"))
        means = open_sequence(run).at(1).splats.means
        kept = means[parse_box(flag, numbers).holds(means)]
        assert flag == "--crop" and len(kept) == 2
        assert_allclose(sorted(page.unit * rows["centre"][:, 1]), sorted(kept[:, 1]), 1e-4)
        assert len(page.next_frame("For export", '--crop "-1,1,-1,1,2,1"')) == 1
        with plain_page(page.url) as again:
            assert len(again.next_frame()) == 1


def test_a_still_has_view_dependent_colour_and_may_be_transparent(tmp_path):
    frames = figure_frames(1)
    frames[0].splats.sh[0, 2] = np.array([1, -1, 0]) / BAND_1  # from +Z, the red head is green
    with viewing(write_run(tmp_path / "run", frames).path) as page:
        assert tuple(page.frames[0]["rgba"][page.frames[0]["centre"][:, 1].argmax(), :3]) == (255, 0, 0)
        page.set("Size", "As the window")
        page.set("Transparent")
        page.set("Render a still")
        name, data = page.download("Save PNG")
    still = np.asarray(Image.open(io.BytesIO(data)))
    assert name == "REC001_000001.png" and still.shape == (60, 40, 4) and still[0, 0, 3] == 0
    assert place_of(still, RED) is None and place_of(still[:15], GREEN) is not None


def test_a_saved_path_is_one_that_render_reads(run, tmp_path):
    with viewing(run) as page:
        page.set("Add key 1")
        page.next_frame("Frame", 3)
        page.set("Seconds", 1.5)
        page.set("Add key 1")
        page.set("Take", "As at each key")
        name, data = page.download("Save the path")
        position = page.of_kind("SetCameraPositionMessage")[-1]["position"]
    (tmp_path / name).write_bytes(data)
    keys = read_path(tmp_path / name).keys
    assert [(key.seconds, key.frame) for key in keys] == [(0, 1), (1.5, 3)]
    assert_allclose(keys[1].viewpoint.position, position, atol=1e-4)


def test_a_jump_to_a_camera_shows_its_photograph_beside_its_render(small_take, tmp_path):
    take = shutil.copytree(small_take, tmp_path / "take")
    run = write_run_of(take, tmp_path / "run", figure_frames(3), held_out=["CAM02"])
    cameras = SequenceWithRig(open_sequence(run), run).cameras
    next((take / "frames" / "CAM02").glob("*2.*")).write_bytes(b"damaged")
    with viewing(run) as page:
        page.set("Show rig")
        page.wait_for(lambda: len(page.of_kind("CameraFrustumMessage")) == len(cameras))
        page.set("Camera", "CAM02")
        label = "CAM02, held out of training, frame 1: photograph left, render right"
        shown = np.asarray(Image.open(io.BytesIO(page.updated(label, "_data"))))
        assert_allclose(page.of_kind("SetCameraPositionMessage")[-1]["position"], cameras["CAM02"].centre)
        photograph, render = np.array_split(shown, 2, axis=1)
        assert place_of(render, RED)[1] < place_of(render, BLUE)[1] and place_of(photograph, GREEN) is None
        assert photograph.std((0, 1)).min() > 10
        page.set("Frame", 2)
        (warning,) = page.wait_for(lambda: page.of_kind("NotificationShowMessage"))
        assert "CAM02" in warning["props"]["body"] and "damaged" in warning["props"]["body"]


def test_a_frame_that_has_gone_is_named_and_the_others_still_show(tmp_path):
    folder = write_run(tmp_path / "run", figure_frames(3))
    with viewing(folder.path) as page:
        folder.ply_path(2).unlink()
        page.set("Frame", 2)
        (warning,) = page.wait_for(lambda: page.of_kind("NotificationShowMessage"))
        assert folder.ply_path(2).name in warning["props"]["body"]
        assert_allclose(hand_in(page, page.next_frame("Frame", 3)), hand_height(3), 1e-4)


def test_view_listens_on_loopback_alone_and_stops_at_ctrl_c(run, monkeypatch):
    def watch_and_stop(url, is_public, browser):
        listening = [each.laddr for each in psutil.Process().net_connections() if each.status == "LISTEN"]
        assert [address.ip for address in listening if url.endswith(f":{address.port}")] == ["127.0.0.1"]
        with plain_page(url) as page:
            seen.append(page.next_frame())
        raise KeyboardInterrupt

    seen = []
    monkeypatch.setattr(view, "announce", watch_and_stop)
    result = CliRunner().invoke(view.app, ["view", str(run), "--port", "0"], catch_exceptions=False)
    assert (result.exit_code, len(seen[0])) == (0, 3)


@pytest.mark.parametrize("stranger", [{"origin": "http://site.invalid"}, {"name": "site.invalid"}])
def test_another_sites_page_is_shown_nothing(run, stranger):
    with viewing(run) as page, plain_page(page.url, **stranger) as other:
        other.wait_for(lambda: other.received)
        page.next_frame("Frame", 2)
        other.listen(0.5)
        assert not other.frames and "REC001" not in str(other.received)


def test_no_page_can_open_a_tunnel(run, monkeypatch):
    monkeypatch.setattr("viser._viser.ViserTunnel", tunnel := Mock(side_effect=AssertionError))
    with viewing(run) as page:
        page.send("ShareUrlRequest")
        page.next_frame("Frame", 2)
        page.listen(0.2)
    assert not tunnel.called


def test_a_host_that_is_no_address_is_refused():
    with pytest.raises(UserError, match="not an IP address"), serving("127.0.0.1:8080", 0, Mock()):
        pass
