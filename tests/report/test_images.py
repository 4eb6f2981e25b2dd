import re

import numpy as np
import pytest
from lxml import html

from tests.support.outfits import BALL, FOCUS, LENS, ball, body, photographed, rig
from tests.support.stand_in import stand_in_gpu
from volucap_gs.geometry.transforms import Similarity, look_at
from volucap_gs.imaging.plate_background import over_plate
from volucap_gs.render.renderer import Renderer
from volucap_gs.report.framing import facing_angle, orbit_cameras
from volucap_gs.report.images import upright
from volucap_gs.report.page import duration_text, render_page
from volucap_gs.report.plots import bar_plot, line_plot
from volucap_gs.report.run_images import ImageComparison
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.splats import Splats

AWKWARD = "<b onclick='x'>$\\frac{$ & 日本</b>"


@pytest.mark.parametrize("up", [(0, 1, 0), (1, 0, 0), (-1, 0, 0), (0, -1, 0)])
def test_a_rolled_cameras_image_is_rotated_upright(up):
    camera = Camera("", LENS, look_at(np.array([0, 0.7, 3]), FOCUS, np.array(up, float)))
    image = np.zeros((LENS.height, LENS.width), np.uint8)
    column, row = camera.project(np.array([[0, 1.3, 0]]))[0][0].astype(int)
    image[row, column] = 1
    rotated = upright(image, camera)
    assert np.argwhere(rotated)[0] - np.array(rotated.shape) / 2 == pytest.approx((-50, 0), abs=2)


def test_an_orbit_holds_the_subject_and_starts_where_the_feet_point():
    shoes = np.random.default_rng(0).uniform((-0.5, 0, -0.1), (-0.2, 0.04, 0.1), (200, 3))
    positions = np.vstack([body().means, shoes])
    assert facing_angle(positions) == pytest.approx(-90, abs=12)
    for camera in orbit_cameras(positions, [0, 60, 115, 230], -23, 120):
        pixels, _ = camera.project(positions)
        assert (pixels > 0).all() and (pixels < (90, 120)).all()
        assert np.ptp(pixels[:, 1]) > 90


def test_framing_keeps_a_prop_but_not_a_distant_floater(cpu):
    floater = ball().rows(slice(100)).moved(Similarity(translation=np.array([0, 0, 2.0])))
    positions = Renderer(Splats.joined(body(), ball(), floater), cpu).positions
    assert positions.max(0) == pytest.approx((0.58, 1.4, 0.2), abs=0.02)


def test_depth_is_that_of_the_surface(cpu):
    camera = Camera("", LENS, look_at(np.array([0, 0.7, 3]), FOCUS, np.array([0, 1.0, 0])))
    depth = Renderer(body(), cpu).depth(camera)
    assert depth[80, 64] == pytest.approx(2.8, abs=0.01)
    assert np.isinf(depth[80, 5])


def test_the_stand_in_gpu_draws_and_compares_as_the_cpu_does(cpu, monkeypatch):
    view = photographed(ball(), cpu, rig(count=1))[0].view

    def drawn(backend):
        renderer = Renderer(body(), backend)
        return renderer.depth(view.camera), np.array(ImageComparison.of(1, view, renderer, 30).pixels, int)

    depth, pixels = drawn(cpu)
    with stand_in_gpu(cpu, monkeypatch) as (gpu, _):
        gpu_depth, gpu_pixels = drawn(gpu)
    np.testing.assert_allclose(gpu_depth, depth, atol=1e-3)
    assert np.abs(gpu_pixels - pixels).mean() < 0.1


def test_glass_that_is_rightly_clear_is_no_difference(cpu):
    glass = ball(opacity=0.02)
    view, plate, _ = photographed(glass, cpu, rig(count=1))[0]
    column, row = view.camera.project(BALL[None])[0][0].astype(int)
    renderer = Renderer(Splats.joined(body(), glass), cpu)
    on_grey, on_plate = (
        ImageComparison.of(1, each, renderer, 30).pixels[2][row - 6 : row + 6, column - 6 : column + 6].mean()
        for each in (view, over_plate(view, plate))
    )
    assert on_plate < on_grey / 2


def test_names_in_plots_are_escaped():
    bars = html.fromstring(bar_plot(AWKWARD, {AWKWARD: 2, "none": 0}))
    lines = html.fromstring(line_plot("", {AWKWARD: {1: 3, 2: None}, "_other": {1: 4}}))
    assert bars.text_content().count(AWKWARD) == 2
    assert [each.text_content() for each in lines.iter("span")] == [AWKWARD, "_other"]
    assert not bars.findall(".//b") and not lines.findall(".//b")


def test_a_larger_value_is_drawn_higher():
    dots = re.findall(r'<use [^>]*y="([\d.]+)"', line_plot("", {"": {1: 1, 2: 3, 3: None, 4: 2}}))
    first, second, last = map(float, dots)
    assert second < last < first


def test_a_name_that_is_not_unicode_can_be_saved():
    page = render_page("volucap_gs.report", "base.html", title=f"{AWKWARD}\udcfc\x1b")
    assert html.fromstring(page.encode()).findtext(".//h1") == AWKWARD + 2 * "\N{REPLACEMENT CHARACTER}"


def test_durations():
    assert [duration_text(each) for each in (2.34, 61, 252, 7260)] == ["2.3 s", "61 s", "4.2 min", "2 h 01 min"]
