"""The exported page in Chromium."""

import struct
import threading

import numpy as np
import pytest

from tests.support.commands import volucap
from tests.support.figures import BLUE, GREEN, RED, balls, figure, figure_frames, place_of, shown_frame
from tests.support.marks import for_acceptance
from tests.support.moving_splats import moving_frames
from tests.support.player import hosting, message, opened, picture, player, wait_until, write_groups
from tests.support.skeletons import standing, write_beside
from tests.support.stored_runs import write_counting_wav
from volucap_gs import open_sequence
from volucap_gs.render.renderer import Renderer
from volucap_gs.scene.splat_frame import SplatFrame
from volucap_gs.scene.viewpoint import Viewpoint

NAME = '</title></script><img src=x onerror="throw 1"> & Tänzerin'


def exported(vgs, out):
    assert not volucap("export", vgs, "--for", "web", "--out", out)[1]
    return out


@pytest.fixture(scope="module")
def figure_page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("studio")
    frames = figure_frames(6)
    return exported(write_groups(folder / "take.vgs", [frames[:3], frames[3:]], NAME), folder / "take.html")


def psnr_against_render(page, vgs, frame, cpu):
    player(page, f"p.seek({frame})")
    shown, viewpoint = picture(page), player(page, "p.viewpoint")
    camera = Viewpoint(*map(np.array, (viewpoint["position"], viewpoint["lookAt"])), viewpoint["fov"]).camera(
        (320, 400)
    )
    renderer = Renderer(open_sequence(vgs).at(frame).splats, cpu)
    inside = renderer.rgba(camera)[..., 3] > 0.5
    assert inside.mean() > 0.05
    errors = shown[inside].astype(float) - renderer.image(camera, (0, 64, 128))[inside]
    return 10 * np.log10(255**2 / np.mean(errors**2))


@pytest.mark.parametrize(("degree", "out"), [for_acceptance(1, "take.html"), (3, "site")])
def test_it_agrees_with_render_at_first_after_deaths_and_after_a_seek_backwards(page, cpu, tmp_path, degree, out):
    frames = list(moving_frames(3000, 6, degree, turnover=0.1))
    for frame in frames:
        frame.splats.sh[:, 1:] *= 3 / degree  # so that a wrong band or sign shows
    vgs = write_groups(tmp_path / "take.vgs", [frames[:4], frames[4:]])
    exported(vgs, tmp_path / out)
    with hosting(tmp_path / "site") as site:
        opened(page, f"{site if out == 'site' else (tmp_path / out).as_uri()}#floor=0&background=004080")
        assert min(psnr_against_render(page, vgs, frame, cpu) for frame in (1, 6, 3)) > 38


def test_it_opens_framed_and_upright_with_its_name_as_text(page, figure_page):
    image = picture(opened(page, figure_page))
    head, hand, feet = (place_of(image, colour) for colour in (RED, GREEN, BLUE))
    assert head[1] < 0.2 * len(image) and feet[1] > 0.8 * len(image) and hand[0] > head[0] + 40
    assert shown_frame(image) == pytest.approx(1, abs=0.2)
    assert page.title() == page.locator(".title").text_content() == NAME and not page.locator("img").count()
    assert str(figure_page.parent) not in figure_page.read_text(encoding="utf-8")
    assert figure_page.stat().st_size < 1.4 * figure_page.with_suffix(".vgs").stat().st_size + 2e6


def test_the_controls_the_keys_and_a_link(page, figure_page):
    opened(page, figure_page)
    page.get_by_role("button", name="Previous frame").click()
    assert shown_frame(picture(page)) == pytest.approx(6, abs=0.2)
    page.get_by_role("slider", name="Frame").fill("2")
    page.keyboard.press(".")
    page.mouse.move(260, 150)
    page.mouse.down()
    page.mouse.move(110, 150)  # half the view's height is half a turn
    page.mouse.up()
    for key in "ArrowRight", "ArrowRight", "-":
        page.keyboard.press(key)
    turned = picture(page)
    assert place_of(turned, GREEN)[0] < place_of(turned, RED)[0] - 20
    assert shown_frame(turned) == pytest.approx(3, abs=0.3)
    page.get_by_role("button", name="Settings").click()
    page.get_by_role("button", name="Copy a link").click()
    assert np.abs(picture(opened(page, page.url)).astype(int) - turned).mean() < 0.5

    page.get_by_role("button", name="Settings").click()
    page.get_by_role("checkbox", name="Loop").click()
    page.get_by_role("button", name="Play").click()
    wait_until(page, "!p.take.playback.isPlaying")
    assert player(page, "p.settled().then(() => p.take.frame)") == 6


def test_two_fingers_zoom(page, figure_page):
    opened(page, figure_page)
    touch, before = page.context.new_cdp_session(page), player(page, "p.viewpoint.position[2]")
    for kind, gap in ("touchStart", 20), ("touchMove", 80), ("touchEnd", None):
        points = [{"x": 160 + side * gap, "y": 150, "id": side + 1} for side in (-1, 1) if gap]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    assert player(page, "p.viewpoint.position[2]") < 0.5 * before


def long_figure(path, length, group):
    frames = [SplatFrame(n, figure(1 + n % 5), np.arange(3)) for n in range(1, length + 1)]
    return write_groups(path, [frames[at : at + group] for at in range(0, length, group)])


@pytest.mark.parametrize("out", [for_acceptance("take.html"), "site"])
def test_a_busy_device_skips_frames_and_stays_with_the_sound(page, tmp_path, out):
    vgs = long_figure(tmp_path / "take.vgs", 500, 250)
    write_counting_wav(tmp_path / "take.wav", 20)
    exported(vgs, tmp_path / out)
    with hosting(tmp_path / "site", has_ranges=False) as site:
        opened(page, f"{site if out == 'site' else (tmp_path / out).as_uri()}#frame=50")
        wait_until(page, "p.take.playback.sound?.audio.readyState > 1")
    player(page, "void (window.seen = [], p.addEventListener('frame', () => seen.push(p.take.frame)))")
    player(page, "void setInterval(() => { for (const end = Date.now() + 150; Date.now() < end; ); }, 160)")
    page.keyboard.press("Space")
    wait_until(page, "p.take.frame > 110")
    now = "[p.take.playback.frame, p.take.playback.sound.audio.currentTime, p.take.playback.sound.audio.paused]"
    frame, seconds, is_paused = player(page, f"new Promise((go) => p.addEventListener('frame', () => go({now})))")
    assert not is_paused and (frame - 1) / 25 == pytest.approx(seconds, abs=0.35)
    assert max(np.diff(player(page, "seen"))) > 2
    player(page, "p.take.playback.showsEveryFrame = true")
    wait_until(page, "p.take.playback.sound.audio.paused")


def test_the_first_picture_needs_only_the_first_frame_and_a_seek_only_its_group(page, tmp_path):
    frames = list(moving_frames(8000, 6, drift=0.3))
    vgs = open_sequence(write_groups(tmp_path / "take.vgs", [frames[:3], frames[3:]]))
    second = vgs.path.stat().st_size - vgs.groups[1].bytes
    key_end = second - sum(entry.size for entry in vgs.group(0).entries[1:])
    is_wanted, released = [lambda start, stop: stop <= key_end], threading.Event()

    def hold_the_rest(request, response):
        if request.range and request.range.ranges[0][0] and not is_wanted[0](*request.range.ranges[0]):
            released.wait(120)

    with hosting(exported(vgs.path, tmp_path / "site"), on_response=hold_the_rest) as url:
        assert player(opened(page, url), "p.take.frame") == 1
        player(page, "p.play()")
        wait_until(page, "p.shadowRoot.querySelector('.message').textContent.startsWith('Loading')")
        assert player(page, "p.take.frame") == 1
        is_wanted[0] = lambda start, stop: start >= second
        assert player(opened(page, f"{url}#frame=5"), "p.take.frame") == 5
        released.set()


def test_without_ranges_it_seeks_forwards_and_back(page, cpu, tmp_path):
    frames = list(moving_frames(8000, 3))
    vgs = write_groups(tmp_path / "take.vgs", [[frame] for frame in frames])
    with hosting(exported(vgs, tmp_path / "site"), has_ranges=False) as url:
        opened(page, f"{url}#frame=3&floor=0&background=004080")
        assert psnr_against_render(page, vgs, 2, cpu) > 38


def test_an_outage_is_named_and_waited_out(page, tmp_path):
    def fail(request, response):
        if request.range and request.range.ranges[0][0] and not mended.is_set():
            response.status_code = 503

    mended, vgs = threading.Event(), write_groups(tmp_path / "take.vgs", [moving_frames(8000, 1)])
    with hosting(exported(vgs, tmp_path / "site"), on_response=fail) as url:
        assert "HTTP 503" in message(opened(page, url))
        mended.set()
        wait_until(page, "p.take.frame === 1 && !p.error")


def test_the_element_takes_an_early_seek_and_a_late_sound_and_lets_go_when_removed(page, figure_page, tmp_path):
    site = exported(figure_page.with_suffix(".vgs"), tmp_path / "site")
    write_counting_wav(site / "other.wav", 3)
    with hosting(site) as url:
        opened(page, url)
        player(page, "p.setAttribute('src', 'take.vgs'), p.setAttribute('sound', 'other.wav'), p.seek(5)")
        assert player(page, "p.take.frame") == 5
        wait_until(page, "p.take.playback.sound?.audio.duration === 3")
        removed = "const gl = p.view.renderer.getContext(), seeking = p.seek(1); p.remove(); await seeking"
        assert player(page, f"(async () => {{ {removed}; return gl.isContextLost() }})()")


def changed(data, at, new):
    return data[:at] + new + data[at + len(new) :]


@pytest.mark.parametrize("has_ranges", [True, False])
def test_errors_are_sentences_and_whole_groups_still_play(page, figure_page, tmp_path, has_ranges):
    site = exported(figure_page.with_suffix(".vgs"), tmp_path / "site")
    data = (site / "take.vgs").read_bytes()
    cases = {
        "Frames 4 to 6 are damaged (the file is cut short)": data[:-10],
        "Frames 4 to 6 are damaged (its checksum is wrong)": changed(data, len(data) - 30, b"junk"),
        "format version 3, and this player reads 2": changed(data, 4, struct.pack("<I", 3)),
        "header is damaged or cut short": data[:40],
        "not a .vgs file": b"<html>",
        "HTTP 404": None,
    }
    with hosting(site, has_ranges) as url:
        opened(page, url)
        for index, (expected, content) in enumerate(cases.items()):
            if content:
                (site / f"{index}.vgs").write_bytes(content)
            player(page, f"void p.setAttribute('src', '{index}.vgs')")
            wait_until(page, "p.take || p.error")
            player(page, "p.seek(6)")
            assert expected in message(page)
            if index < 2:
                player(page, "p.seek(2)")
                assert (message(page), player(page, "p.take.frame")) == ("", 2)


def test_a_cut_page_a_site_without_a_server_and_no_webgl_say_so(page, figure_page, tmp_path):
    text = figure_page.read_bytes()
    (cut := tmp_path / "cut.html").write_bytes(text[: text.rindex(b"</script>") - 101])
    assert "cut short" in message(opened(page, f"{cut.as_uri()}#frame=6"))
    site = exported(figure_page.with_suffix(".vgs"), tmp_path / "site")
    assert "needs a web server" in message(opened(page, site / "index.html"))
    without = b"<script>HTMLCanvasElement.prototype.getContext = () => null</script></head>"
    (old := tmp_path / "old.html").write_bytes(text.replace(b"</head>", without))
    assert "no WebGL2" in message(opened(page, old))


def test_the_skeleton_is_in_the_page_and_shows_when_it_is_switched_on(page, tmp_path):
    frames = [SplatFrame(n, balls([[0, 1.7, 0], [0, 0.1, 0]], [RED, BLUE], 0.05), np.arange(2)) for n in (1, 2)]
    vgs = write_groups(tmp_path / "take.vgs", [frames])
    write_beside(open_sequence(vgs), vgs, {1: [standing(1, -0.2)], 2: [standing(1, 0.2)]})
    opened(page, exported(vgs, tmp_path / "take.html"))
    wait_until(page, "p.take.skeleton.isLoaded")
    assert place_of(picture(page), GREEN) is None
    page.get_by_role("button", name="Settings").click()
    page.get_by_label("Skeleton").check()
    before = place_of(picture(page), GREEN)
    player(page, "p.seek(2)")
    assert place_of(picture(page), GREEN)[0] > before[0] + 20
