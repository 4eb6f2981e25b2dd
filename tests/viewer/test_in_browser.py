"""The viewer's tools in Chromium."""

import io
import shlex
import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from tests.support.avatars import write_tube_avatar
from tests.support.browser import browser_page
from tests.support.figures import BLUE, GREEN, RED, figure_frames, place_of, shown_frame, write_run_of
from tests.support.player import message, opened, picture, player, wait_until, write_groups
from tests.support.sequences import sphere
from tests.support.stored_runs import write_counting_wav, write_run
from volucap_gs import animate_avatar, open_sequence
from volucap_gs.edits.edit_file import read_edit
from volucap_gs.edits.options import Edit
from volucap_gs.runs.events import FrameFailed, Previewed
from volucap_gs.scene.box import parse_box
from volucap_gs.scene.splat_frame import SplatFrame
from volucap_gs.scene.splats import Splats
from volucap_gs.sequences.with_rig import SequenceWithRig
from volucap_gs.video.path_file import read_path
from volucap_gs.viewer.live import LiveView
from volucap_gs.viewer.server import serving
from volucap_gs.viewer.session import Viewer


@pytest.fixture(scope="module")
def page():
    with browser_page(900, 400) as page:
        yield page


@contextmanager
def viewing(page, source, **options):
    viewer = Viewer(SequenceWithRig(open_sequence(source), source), device="cpu", **options)
    with serving("127.0.0.1", 0, viewer.app) as address:
        opened(page, f"{address.url}#floor=0").get_by_text("Camera path").wait_for()
        yield


def saved(page, button):
    with page.expect_download() as download:
        page.get_by_role("button", name=button).click()
    return download.value


def test_a_still_matches_the_view_and_a_saved_path_is_one_that_render_reads(page, tmp_path):
    with viewing(page, write_run(tmp_path / "run", figure_frames()).path, background="102030"):
        assert page.get_by_text("No rig").count() == 1
        page.get_by_role("button", name="Add key 1").click()
        page.get_by_role("button", name="Add key 2").wait_for()
        player(page, "p.seek(3)")
        page.get_by_label("Seconds").fill("1.5")
        page.get_by_role("button", name="Add key 2").click()
        page.get_by_role("button", name="Add key 3").wait_for()
        page.get_by_label("Take", exact=True).select_option("keyed")
        keys = read_path(saved(page, "Save the path").path()).keys
        assert [(key.seconds, key.frame) for key in keys] == [(0, 1), (1.5, 3)]
        assert_allclose(keys[1].viewpoint.position, player(page, "p.viewpoint.position"), atol=0.02)

        shown = picture(page)
        assert shown_frame(shown) == pytest.approx(3, abs=0.2) and tuple(shown[0, 0]) == (0x10, 0x20, 0x30)
        page.get_by_label("Size").select_option("0")
        page.get_by_label("Transparent").check()
        page.get_by_role("button", name="Render a still").click()
        download = saved(page, "Save PNG")
        still = np.asarray(Image.open(download.path()))
        assert (download.suggested_filename, still.shape, still[0, 0, 3]) == ("REC001_000003.png", (400, 630, 4), 0)
        for colour in RED, GREEN, BLUE:
            assert np.abs(place_of(still, colour) - place_of(shown, colour)).max() < 1


def test_a_vgs_plays_with_its_sound_and_the_crop_box_outlasts_a_reload(page, tmp_path):
    vgs = write_groups(tmp_path / "take.vgs", [figure_frames()])
    write_counting_wav(tmp_path / "take.wav", 1)
    with viewing(page, vgs, edit=Edit(frames="2-4")):
        wait_until(page, "p.take.playback.sound?.audio.duration === 1")
        assert player(page, "p.take.frame") == 2
        page.get_by_label("Crop", exact=True).check()
        page.get_by_label("Bottom").fill("0.3")
        flag, numbers = shlex.split(page.get_by_label("For export").input_value())
        assert (flag, parse_box(flag, numbers).holds(open_sequence(vgs).at(2).splats.means).sum()) == ("--crop", 2)
        assert [place_of(picture(page), colour) is None for colour in (GREEN, BLUE)] == [False, True]
        with page.expect_response(lambda response: "-1;1" in (response.request.post_data or "")):
            page.get_by_label("For export").fill('--crop "-1;1,5;-1;1;2;1"')
        opened(page, page.url).get_by_text("Camera path").wait_for()
        assert [place_of(picture(page), colour) is None for colour in (RED, GREEN)] == [False, True]


def test_a_jump_to_a_camera_shows_its_photograph_and_faults_are_named(page, small_take, tmp_path):
    take = shutil.copytree(small_take, tmp_path / "take")
    run = write_run_of(take, tmp_path / "run", figure_frames(3), held_out=["CAM02"])
    cameras = SequenceWithRig(open_sequence(run), run).cameras
    next((take / "frames" / "CAM02").glob("*2.*")).write_bytes(b"damaged")
    with viewing(page, run):
        page.get_by_label("Show rig").check()
        player(page, "p.settled()")
        centre = cameras["CAM02"].centre.tolist()
        x, y, _ = player(
            page, f"p.view.stage.position.clone().fromArray({centre}).project(p.view.orbit.camera).toArray()"
        )
        page.mouse.click(315 * (1 + x), 200 * (1 - y))
        assert_allclose(player(page, "p.viewpoint.position"), centre)
        page.get_by_alt_text("CAM02, held out of training, frame 1: photograph left, render right").wait_for()
        player(page, "p.seek(2)")
        assert "CAM02" in page.get_by_text("damaged").text_content()


def test_a_frame_that_has_gone_is_named_and_the_others_still_show(page, tmp_path):
    folder = write_run(tmp_path / "run", figure_frames(3))
    viewer = Viewer(SequenceWithRig(open_sequence(folder.path), folder.path))
    folder.ply_path(2).unlink()
    with serving("127.0.0.1", 0, viewer.app) as address:
        assert folder.ply_path(2).name in message(opened(page, f"{address.url}#frame=2"))
        player(page, "p.seek(3)")
        assert (message(page), player(page, "p.take.frame")) == ("", 3)


def test_the_live_page_shows_the_latest_splats_and_a_file_name_as_text(page):
    live = LiveView("REC001")
    live.on_event(FrameFailed(3, "<img src=x>.jpg is damaged"))
    with serving("127.0.0.1", 0, live.app) as address:
        page.goto(address.url)
        page.get_by_text("Frame 3 failed: <img src=x>.jpg").wait_for()
        live.on_event(Previewed(figure_frames(4)[-1].splats))
        wait_until(page, "!p.view.orbit.bounds.isEmpty() && p.view.isSettled")
        image = np.asarray(Image.open(io.BytesIO(page.locator("volucap-player").screenshot())))
        assert shown_frame(image) == pytest.approx(4, abs=0.3)


def test_an_object_is_removed_by_a_click_and_the_edits_are_saved(page, tmp_path):
    def wait_for_edit(action):
        with page.expect_response("**/session"):
            action()
        wait_until(page, "p.take?.frame && !document.body.textContent.includes('Working')")

    parts = [([0, 1.3, 0], 0.3, RED), ([0, 0.5, 0], 0.3, BLUE), ([0.7, 1, 0], 0.15, GREEN)]
    splats = Splats.joined(*(sphere(*part) for part in parts))
    frames = [SplatFrame(number, splats, np.arange(len(splats))) for number in (1, 2)]
    with viewing(page, write_groups(tmp_path / "take.vgs", [frames])):
        ball = place_of(picture(page), GREEN)
        page.get_by_role("button", name="Remove an object").click()
        wait_for_edit(lambda: page.mouse.click(*ball))
        before = picture(page)
        assert place_of(before, GREEN) is None
        page.get_by_label("Move", exact=True).fill("0.5,0,0")
        wait_for_edit(lambda: page.keyboard.press("Enter"))
        assert place_of(picture(page), RED)[0] > place_of(before, RED)[0] + 30
        assert page.get_by_role("button", name="Remove an object").is_disabled()
        page.get_by_label("Turn").fill("left")
        page.keyboard.press("Enter")
        wait_until(page, "p.shadowRoot.textContent.includes('--turn left')")
        edit = read_edit(saved(page, "Save the edits").path())
        assert edit.move == (0.5, 0, 0) and edit.remove_object[0].numbers == pytest.approx((0.7, 1, 0.15), abs=0.06)


def test_an_avatar_is_posed_by_hand_and_the_pose_is_saved_as_a_motion(page, cpu, tmp_path):
    def width():
        image = picture(page).astype(int)
        return np.ptp(np.flatnonzero((image[:-80, :, 1] > image[:-80, :, 0] + 30).any(0)))

    with viewing(page, avatar := write_tube_avatar(tmp_path / "actor.avatar", cpu, splats=1500)):
        with_arms_out = width()
        page.get_by_label("Joint").select_option("left_shoulder")
        with page.expect_response("**/splats*"):
            page.get_by_label("About Z").fill("-80")
        pose = saved(page, "Save the pose")
        wait_until(page, "p.take?.frame")
        assert 0.5 < width() / with_arms_out < 0.75
    pose.save_as(tmp_path / "pose.json")
    means = animate_avatar(avatar, tmp_path / "pose.json").at(1).splats.means
    assert means[:, 0].max() < 0.35 and means[:, 0].min() < -0.7
