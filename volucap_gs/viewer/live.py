"""`--live`: the splats in the browser as they train. The trainer never waits for a page."""

from html import escape

from volucap_gs.core.parsing import DEFAULT_BACKGROUND
from volucap_gs.runs.events import Event, FrameFailed, FrameFinished, Previewed, Progressed
from volucap_gs.scene.splats import Splats, drawable
from volucap_gs.scene.viewpoint import Extent
from volucap_gs.viewer.scene_view import SceneView
from volucap_gs.viewer.server import ClientSession, set_value
from volucap_gs.viewer.splat_buffer import buffer_unit, pack_splats

_POLL_SECONDS = 0.5


class LiveView:
    """An event is only stored. Each open page polls for it on its own thread."""

    def __init__(self, name: str) -> None:
        self._name, self._progress, self._last_result = name, Progressed("reading the take", 0.0), ""
        self._splats: Splats | None = None

    def on_event(self, event: Event) -> None:
        match event:
            case Previewed(splats):
                self._splats = splats
            case Progressed():
                self._progress = event
            case FrameFinished(record):
                quality = "" if record.psnr is None else f" at {record.psnr:.1f} dB"
                self._last_result = f"Frame {record.frame} finished{quality}."
            case FrameFailed(frame, reason):
                self._last_result = f"Frame {frame} failed: {reason}."

    def _status(self) -> str:
        doing, count = self._progress.doing, f"{len(self._splats):,} splats" if self._splats else ""
        lines = f"{doing[:1].upper()}{doing[1:]}: {self._progress.fraction:.0%} of the job", count, self._last_result
        text = "<br>".join(escape(line) for line in lines if line)
        return f'<div style="padding: 0.5em 0.75em; font-size: 0.85em; line-height: 1.6">{text}</div>'

    def serve_page(self, session: ClientSession) -> None:
        scene_view, gui = SceneView(session, f"{self._name}, in training", DEFAULT_BACKGROUND), session.client.gui
        status, bar = gui.add_html(self._status()), gui.add_progress_bar(0)
        scene_view.add_controls()
        shown, extent = None, Extent([])
        while not session.is_closed:
            status.content = self._status()
            set_value(bar, min(100.0, max(0.0, round(100 * self._progress.fraction, 1))))
            if (splats := self._splats) and splats is not shown:
                finite = drawable(splats)  # training may be diverging
                if extent.is_empty:
                    extent = Extent([finite])
                    scene_view.set_stage(extent)
                scene_view.show(pack_splats(finite, buffer_unit(extent)))
                shown = splats
            session.run_jobs(_POLL_SECONDS)
