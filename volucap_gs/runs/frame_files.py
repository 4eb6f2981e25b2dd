"""Writes a frame's PLY and track file in the axes and crop that were asked for, and reads them back onto the stage."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from volucap_gs.config.crop import SplatFilter
from volucap_gs.geometry.sh import MAX_DEGREE
from volucap_gs.io.splats.ply import as_stored, write_ply
from volucap_gs.runs.config import RunConfig
from volucap_gs.runs.folder import RunFolder
from volucap_gs.runs.records import FrameRecord, PlyRecord, StoredSimilarity
from volucap_gs.runs.sequence import frame_from_ply
from volucap_gs.runs.tracks import VELOCITY_TYPE, Track, write_track
from volucap_gs.scene.splat_frame import SplatFrame
from volucap_gs.scene.splats import Splats
from volucap_gs.scene.stage import StageSpace

_POSITION_TOLERANCE = 2e-5  # of the cameras' distance: a tenth of a 4K pixel


class FrameSplats(NamedTuple):
    """On the stage, before any crop."""

    splats: Splats
    ids: NDArray | None = None  # none for an independent frame
    velocities: NDArray | None = None  # only for a tracked frame


class FrameFiles:
    def __init__(self, folder: RunFolder, config: RunConfig, stage: StageSpace, crop: SplatFilter | None) -> None:
        self._folder, self._stage, self.crop = folder, stage, crop
        self.axes, self._trained_degree = config.outputs.axes, config.settings.sh_degree
        self.sh_degree = MAX_DEGREE if config.outputs.pad_sh else self._trained_degree
        self._ply_from_stage = stage.export_from_stage(self.axes)
        self._ply_from_calibration = StoredSimilarity.of(self._ply_from_stage @ stage.from_calibration)
        float_step = np.abs(self._ply_from_stage.apply(stage.focus)).max() * np.finfo(np.float32).eps
        self.needs_doubles = bool(float_step > _POSITION_TOLERANCE * stage.radius * self._ply_from_stage.scale)

    def write(self, record: FrameRecord, frame: FrameSplats) -> FrameRecord:
        """Returns the record with the files' details. The frame counts as unfinished until that is stored."""
        folder, number, (splats, track) = self._folder, record.frame, self._split(frame)
        with folder.publish(folder.ply_path(number)) as temp:
            record = record.model_copy(update={"ply": self._write_ply(temp, splats), "splats": len(splats)})
            folder.remove_record(number)
        if track is None:
            return record
        with folder.publish(folder.track_path(number)) as temp:
            write_track(temp, track)
        return record.model_copy(update={"track_bytes": folder.track_path(number).stat().st_size})

    def read_ply(self, record: FrameRecord) -> SplatFrame:
        frame = frame_from_ply(self._folder, self._stage.from_calibration, record)[0]
        return replace(frame, splats=self._as_trained(frame.splats))

    def read(self, record: FrameRecord) -> FrameSplats:
        frame, track = frame_from_ply(self._folder, self._stage.from_calibration, record)
        return self._join(frame.splats, track)

    def round_trip(self, frame: FrameSplats) -> FrameSplats:
        """What `read` would give after `write`. Tracking from this makes a resumed run equal an unbroken one."""
        splats, track = self._split(frame)
        stage_from_ply = self._stage.from_calibration @ self._ply_from_calibration.loaded().inverse()
        stored = as_stored(self._in_ply_form(splats), self.needs_doubles).moved(stage_from_ply)
        if track:
            track = track._replace(velocities=track.velocities.astype(VELOCITY_TYPE).astype(np.float32))
        return self._join(stored, track)

    def is_in_other_form(self, record: FrameRecord) -> bool:
        return record.ply is not None and (record.ply.axes, record.ply.sh_degree) != (self.axes, self.sh_degree)

    def rewrite(self, record: FrameRecord) -> FrameRecord:
        """Writes the PLY in this form beside the old one. Store the new record, then call `commit_rewrite`."""
        assert record.ply
        splats = frame_from_ply(self._folder, self._stage.from_calibration, record)[0].splats
        form = record.ply.model_copy(update={"axes": self.axes, "sh_degree": self.sh_degree})
        with self._folder.publish(self._folder.rewritten_path(record.frame, form)) as temp:
            return record.model_copy(update={"ply": self._write_ply(temp, splats.with_sh_degree(self._trained_degree))})

    def _in_ply_form(self, splats: Splats) -> Splats:
        return splats.moved(self._ply_from_stage).with_sh_degree(self.sh_degree)

    def _as_trained(self, splats: Splats) -> Splats:
        return replace(splats.with_sh_degree(self._trained_degree), means=splats.means.astype(np.float32))

    def _write_ply(self, path: Path, splats: Splats) -> PlyRecord:
        write_ply(path, self._in_ply_form(splats), self.needs_doubles)
        transform, size = self._ply_from_calibration, path.stat().st_size
        return PlyRecord(axes=self.axes, sh_degree=self.sh_degree, from_calibration=transform, bytes=size)

    def _split(self, frame: FrameSplats) -> tuple[Splats, Track | None]:
        """The PLY's splats, and the track file. Only a tracked frame stores what the crop cuts."""
        splats, ids, velocities = frame
        is_kept = self.crop(splats) if self.crop else np.ones(len(splats), bool)
        kept = splats.rows(is_kept) if self.crop else splats
        if ids is None:
            return kept, None
        if velocities is None:
            return kept, Track(ids[is_kept], np.zeros_like(kept.means))
        order = np.argsort(~is_kept, kind="stable")
        return kept, Track(ids[order], velocities[order], splats.rows(~is_kept))

    def _join(self, splats: Splats, track: Track | None) -> FrameSplats:
        splats = self._as_trained(splats)
        if track is None:
            return FrameSplats(splats)
        return FrameSplats(
            Splats.joined(splats, track.cropped) if track.cropped else splats, track.ids, track.velocities
        )
