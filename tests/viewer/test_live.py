from contextlib import ExitStack

from typer.testing import CliRunner

from tests.viewer.plain_page import plain_page
from volucap_gs.cli import view
from volucap_gs.cli.app import app
from volucap_gs.runs.events import FrameFailed, Previewed
from volucap_gs.viewer.live import LiveView
from volucap_gs.viewer.server import serving


def test_take_live_shows_training_and_changes_no_byte(small_take, tmp_path, monkeypatch):
    def take(name, *more):
        flags = ["--frames", "1", "--steps", "20", "--device", "cpu", "--no-colmap", "--out", str(tmp_path / name)]
        result = CliRunner().invoke(app, ["take", str(small_take), *flags, *more], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return [path.read_bytes() for path in (tmp_path / name / "ply").iterdir()]

    def on_event(live, event):
        forward(live, event)
        if isinstance(event, Previewed) and not seen:
            seen.append(pages[0].next_frame())

    seen, pages, forward = [], [], LiveView.on_event
    with ExitStack() as stack:
        monkeypatch.setattr(view, "announce", lambda url, *_: pages.append(stack.enter_context(plain_page(url))))
        monkeypatch.setattr(LiveView, "on_event", on_event)
        watched = take("watched", "--live", "--port", "0")
    assert len(seen[0]) > 100
    assert len(watched) == 1 and watched == take("plain")


def test_a_file_name_in_the_status_is_escaped():
    live = LiveView("REC001")
    live.on_event(FrameFailed(3, "<img src=x>.jpg is damaged"))
    with serving("127.0.0.1", 0, live.serve_page) as address, plain_page(address.url) as page:
        (status,) = page.wait_for(lambda: page.of_kind("GuiHtmlMessage"))
    assert "Frame 3 failed: &lt;img src=x&gt;.jpg" in status["props"]["content"]
