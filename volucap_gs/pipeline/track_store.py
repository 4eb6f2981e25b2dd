"""Keeps what one tracked frame hands to the next."""

from dataclasses import replace

import numpy as np

from volucap_gs.config.crop import Holds
from volucap_gs.pipeline.finished_frames import FinishedFrames
from volucap_gs.runs.folder import RunFolder
from volucap_gs.runs.records import FrameRecord, Parent
from volucap_gs.runs.tracks import Track, read_whole_track, write_track
from volucap_gs.scene.splats import Splats
from volucap_gs.tracking.moment import TrackState
from volucap_gs.tracking.tracker import Outcome, token_of


class TrackStore:
    def __init__(self, folder: RunFolder, finished: FinishedFrames, crop: Holds | None) -> None:
        self._folder, self._finished, self._crop = folder, finished, crop

    def state(self, record: FrameRecord) -> TrackState:
        """Always from the files, so that a resumed run gives the same bytes as an unbroken one."""
        frame, velocities = self._finished.read(record.frame)
        assert frame.ids is not None
        state = TrackState(record.frame, frame.splats, frame.ids, velocities, record.standard)
        if self._crop and self._folder.has_ply(record):
            ids, velocities, offstage = read_whole_track(self._folder.track_path(record.frame))
            if offstage:
                return replace(state, splats=Splats.joined(state.splats, offstage), ids=ids, velocities=velocities)
        return state

    def _track(self, state: TrackState) -> Track:
        if not self._crop:
            return Track(state.ids, state.velocities)
        is_cut = ~self._crop(state.splats)
        order = np.argsort(is_cut, kind="stable")
        return Track(state.ids[order], state.velocities[order], state.splats.rows(is_cut))

    def kept(self, record: FrameRecord, outcome: Outcome, parent: FrameRecord | None) -> FrameRecord:
        """Writes the track file, and returns the record with what tracking adds to it."""
        path, state = self._folder.track_path(record.frame), outcome.state
        with self._folder.publish(path) as draft:
            write_track(draft, self._track(state))
        tracking = {
            "is_key": outcome.is_key,
            "parent": Parent(frame=parent.frame, token=parent.token) if parent and not outcome.from_scratch else None,
            "token": token_of(state.splats),
            "standard": state.standard,
            "births": outcome.births,
            "deaths": outcome.deaths,
            "extra_work": outcome.remarks,
            "track_bytes": path.stat().st_size,
        }
        return record.model_copy(update=tracking)
