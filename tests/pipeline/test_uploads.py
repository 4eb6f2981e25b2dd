from collections import Counter

from tests.support.takes import run_take
from volucap_gs.render.target import Target
from volucap_gs.runs.events import FrameFinished


def test_a_tracked_frame_uploads_each_image_once(small_take, tmp_path, monkeypatch):
    uploads, by_frame, upload = [], {}, Target.of

    def note(event):
        if isinstance(event, FrameFinished):
            by_frame[event.record.frame] = Counter(uploads)
            uploads.clear()

    def counted(view, *arguments):
        uploads.append((view.camera.name, view.matte.shape))
        return upload(view, *arguments)

    monkeypatch.setattr(Target, "of", counted)
    report = run_take(small_take, tmp_path, note, frames="1-3")
    for frame in 2, 3:
        assert set(by_frame[frame].values()) == {1}
        assert report.frames[0].cameras <= len(by_frame[frame]) <= report.frames[0].cameras + 8  # and at quarter size
