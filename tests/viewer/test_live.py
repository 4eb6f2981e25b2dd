from contextlib import ExitStack

import numpy as np
import torch
from typer.testing import CliRunner

from tests.support.figures import figure
from tests.viewer.plain_page import plain_page
from volucap_gs.cli import view
from volucap_gs.cli.app import app
from volucap_gs.pipeline import live_preview
from volucap_gs.render.backend import DeviceCamera, SplatTensors
from volucap_gs.runs.events import FrameFailed, Previewed
from volucap_gs.scene.viewpoint import Viewpoint
from volucap_gs.viewer.live import LiveView
from volucap_gs.viewer.server import serving


def test_take_live_shows_training_and_changes_no_byte(small_take, tmp_path, monkeypatch):
    def take(name, *more):
        flags = ["--frames", "1", "--steps", "20", "--device", "cpu", "--no-colmap", "--out", str(tmp_path / name)]
        result = CliRunner().invoke(app, ["take", str(small_take), *flags, *more], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return [path.read_bytes() for path in (tmp_path / name / "ply").iterdir()]

    def hear(live, event):
        really_hear(live, event)
        if isinstance(event, Previewed) and not seen:
            seen.append(pages[0].next_frame())

    seen, pages, really_hear = [], [], LiveView.hear
    with ExitStack() as stack:
        monkeypatch.setattr(view, "announce", lambda url, *_: pages.append(stack.enter_context(plain_page(url))))
        monkeypatch.setattr(LiveView, "hear", hear)
        watched = take("watched", "--live", "--port", "0")
    assert len(seen[0]) > 100
    assert len(watched) == 1 and watched == take("plain")


def test_only_training_steps_are_glimpsed_now_and_then_and_as_copies(cpu, monkeypatch):
    now, events = [100.0], []
    monkeypatch.setattr(live_preview, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    backend, splats = live_preview.glimpsed(cpu, events.append), SplatTensors.of(figure(1), cpu.device)
    camera = DeviceCamera.of(Viewpoint(np.array([0, 1, 4.0]), np.array([0, 1, 0.0])).camera((16, 16)), cpu.device)
    backend.rasterize(splats, camera, 1)
    assert not events
    splats.means.requires_grad_()
    for _ in range(20):
        assert torch.equal(backend.rasterize_crops(splats, [camera], 1)[0].rgba, cpu.rasterize(splats, camera, 1).rgba)
        now[0] += 0.25
        splats.means.data += 1
    assert [round(event.splats.means[0, 0]) for event in events] == [0, 6, 12, 18]


def test_a_file_name_in_the_status_is_escaped():
    live = LiveView("REC001")
    live.hear(FrameFailed(3, "<img src=x>.jpg is damaged"))
    with serving("127.0.0.1", 0, live.attend) as address, plain_page(address.url) as page:
        (status,) = page.wait_for(lambda: page.of_kind("GuiHtmlMessage"))
    assert "Frame 3 failed: &lt;img src=x&gt;.jpg" in status["props"]["content"]
