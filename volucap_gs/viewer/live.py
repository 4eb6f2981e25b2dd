"""`--live`: the splats in the browser as they train. The trainer never waits for a page."""

from volucap_gs.runs.events import Event, FrameFailed, FrameFinished, Previewed, Progressed
from volucap_gs.scene.splats import Splats
from volucap_gs.viewer.server import page_app, splats_response


class LiveView:
    """An event is only stored. Each open page polls for it."""

    def __init__(self, name: str) -> None:
        self._progress, self._last_result = Progressed("reading the take", 0.0), ""
        self._splats, self._previews = Splats.empty(0), 0
        self.app = page_app(f"{name}, in training", {"data-live": ""})
        self.app.get("/status")(self._status)
        self.app.add_url_rule("/splats", "splats", lambda: splats_response(self._splats))

    def on_event(self, event: Event) -> None:
        match event:
            case Previewed(splats):
                self._splats, self._previews = splats, self._previews + 1
            case Progressed():
                self._progress = event
            case FrameFinished(record):
                quality = "" if record.psnr is None else f" at {record.psnr:.1f} dB"
                self._last_result = f"Frame {record.frame} finished{quality}."
            case FrameFailed(frame, reason):
                self._last_result = f"Frame {frame} failed: {reason}."

    def _status(self) -> dict:
        doing, count = self._progress.doing, f"{len(self._splats):,} splats" if self._splats else ""
        lines = f"{doing[:1].upper()}{doing[1:]}: {self._progress.fraction:.0%} of the job", count, self._last_result
        return {"lines": list(filter(None, lines)), "fraction": self._progress.fraction, "previews": self._previews}
