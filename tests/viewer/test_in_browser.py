import time
from dataclasses import replace
from urllib.request import urlopen

import numpy as np
from PIL import Image

from tests.support.browser import TIMEOUT_MS, browser_page
from tests.support.figures import BLUE, GREEN, RED, figure_frames, place_of, shown_frame, write_run_of
from volucap_gs import open_sequence
from volucap_gs.sequences.with_rig import SequenceWithRig
from volucap_gs.viewer.server import serving
from volucap_gs.viewer.session import Viewer

NAME = "<img src=x> *REC* [a](b)"


def image_when(page, holds):
    """The 3D view, once it shows the whole figure and this holds of it."""
    end = time.monotonic() + TIMEOUT_MS / 1000
    while True:
        url = page.evaluate("document.querySelector('canvas[data-engine]').toDataURL()")
        image = np.asarray(Image.open(urlopen(url)).convert("RGB"))
        if all(place_of(image, colour) is not None for colour in (RED, GREEN, BLUE)) and holds(image):
            return image
        assert time.monotonic() < end
        page.wait_for_timeout(300)


def test_the_figure_stands_upright_plays_and_matches_its_still_with_no_outside_request(small_take, tmp_path):
    run = write_run_of(small_take, tmp_path / "run", figure_frames())
    sequence = open_sequence(run)
    sequence.facts = replace(sequence.facts, name=NAME)
    viewer = Viewer(SequenceWithRig(sequence, run), background="102030", device="cpu")
    with serving("127.0.0.1", 0, viewer.serve_page) as address, browser_page(700, 400) as page:
        page.goto(address.url)
        page.get_by_role("checkbox", name="Floor").dispatch_event("click")  # it takes a CPU long to draw
        first = image_when(page, lambda image: abs(shown_frame(image) - 1) < 0.3)
        head, hand, feet = (place_of(first, colour) for colour in (RED, GREEN, BLUE))
        assert head[1] < 0.2 * len(first) and feet[1] > 0.8 * len(first) and abs(head[0] - feet[0]) < 10
        assert hand[0] > head[0] + 40  # not mirrored
        assert np.abs(first[0, 0] - np.array([0x10, 0x20, 0x30])).max() <= 1
        assert page.get_by_text(NAME, exact=True).count() == 1 and page.locator("img[src=x]").count() == 0
        assert page.locator(".tabler-icon-share").count() == 0

        page.get_by_role("checkbox", name="Loop").dispatch_event("click")
        page.get_by_role("button", name="Play").dispatch_event("click")
        last = image_when(page, lambda image: abs(shown_frame(image) - 4) < 0.3)

        page.get_by_role("button", name="Render a still").dispatch_event("click")
        with page.expect_download() as download:
            page.get_by_role("button", name="Save PNG").dispatch_event("click")
        still = Image.open(download.value.path())
        assert max(still.size) == 2048
        still = np.asarray(still.resize(last.shape[1::-1], Image.Resampling.BOX))
        for colour in (RED, GREEN, BLUE):
            assert np.abs(place_of(still, colour) - place_of(last, colour)).max() < 1.5
        areas = [np.count_nonzero(each[..., 1] > 140) for each in (still, last)]
        assert abs(areas[0] / areas[1] - 1) < 0.15

        page.mouse.move(320, 300)
        page.mouse.down()
        page.mouse.move(120, 300)  # half the view's height is half a turn
        page.mouse.up()
        image_when(page, lambda image: place_of(image, GREEN)[0] < place_of(image, RED)[0] - 20)
