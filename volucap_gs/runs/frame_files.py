"""Writes a frame's PLY and track file in the axes and crop that were asked for, and reads them back onto the stage."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from volucap_gs.config.crop import SplatFilter
from volucap_gs.core.checksums import file_checksum
from volucap_gs.core.errors import UserError
from volucap_gs.geometry.sh import MAX_DEGREE
from volucap_gs.geometry.transforms import Similarity
from volucap_gs.io.splats.ply import as_stored, read_ply, write_ply
from volucap_gs.runs.config import RunConfig
from volucap_gs.runs.folder import RunFolder
from volucap_gs.runs.ply_state import PlyState, ply_state
from volucap_gs.runs.records import FrameRecord, PlyRecord, StoredSimilarity
from volucap_gs.scene.splat_frame import SplatFrame, new_ids
from volucap_gs.scene.splats import Splats, drawable
from volucap_gs.scene.stage import StageSpace

VERSION = 1
VELOCITY_TYPE = np.float16
_CROPPED = "offstage."
_POSITION_TOLERANCE = 2e-5  # of the cameras' distance: a tenth of a 4K pixel


class Track(NamedTuple):
    ids: NDArray  # [N] int64
    velocities: NDArray  # [N, 3], on the stage, per frame number, forward in time
    # What a crop cut from the PLY, in the last rows of the two above. The next frame's images still show it.
    cropped: Splats | None = None

    @property
    def ply_ids(self) -> NDArray:
        return self.ids[: len(self.ids) - len(self.cropped or ())]


def write_track(path: Path, track: Track) -> None:
    arrays = {"version": np.array([VERSION]), "ids": track.ids, "velocities": track.velocities.astype(VELOCITY_TYPE)}
    if track.cropped:
        arrays |= {_CROPPED + name: np.ascontiguousarray(part) for name, part in vars(track.cropped).items()}
    path.write_bytes(safetensors.numpy.save(arrays))


def read_track(path: Path) -> Track:
    try:
        arrays = safetensors.numpy.load(path.read_bytes())
        parts = {name.removeprefix(_CROPPED): part for name, part in arrays.items() if name.startswith(_CROPPED)}
        return Track(arrays["ids"], arrays["velocities"].astype(np.float32), Splats(**parts) if parts else None)
    except (safetensors.SafetensorError, KeyError):
        raise UserError(f"{path} is damaged: delete it, and run take again to redo its frame.") from None


def frame_from_ply(
    folder: RunFolder, stage_from_calibration: Similarity, record: FrameRecord
) -> tuple[SplatFrame, Track | None]:
    """An edited PLY's rows no longer match its track file, so its splats get new ids."""
    assert record.ply
    stage_from_ply = stage_from_calibration @ record.ply.from_calibration.loaded().inverse()
    splats, track = drawable(read_ply(folder.ply_path(record.frame))).moved(stage_from_ply), None
    if record.track_bytes and ply_state(folder, record) is PlyState.WHOLE:
        track = read_track(folder.track_path(record.frame))
    elif record.track_bytes:
        track = Track(new_ids(splats, record.frame, len(splats)), np.zeros_like(splats.means, np.float32))
    return SplatFrame(record.frame, splats, track.ply_ids if track else None, record.is_key), track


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
        with folder.publish_result(folder.ply_path(number), number) as temp:
            record = record.model_copy(update={"ply": self._write_ply(temp, splats), "splats": len(splats)})
        if track is None:
            return record
        with folder.publish(folder.track_path(number)) as temp:
            write_track(temp, track)
            return record.model_copy(update={"track_bytes": temp.stat().st_size, "track_checksum": file_checksum(temp)})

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
            ply = self._write_ply(temp, splats.with_sh_degree(self._trained_degree))
            return record.model_copy(update={"ply": ply.model_copy(update={"is_decoded": form.is_decoded})})

    def _in_ply_form(self, splats: Splats) -> Splats:
        return splats.moved(self._ply_from_stage).with_sh_degree(self.sh_degree)

    def _as_trained(self, splats: Splats) -> Splats:
        return replace(splats.with_sh_degree(self._trained_degree), means=splats.means.astype(np.float32))

    def _write_ply(self, path: Path, splats: Splats) -> PlyRecord:
        write_ply(path, self._in_ply_form(splats), self.needs_doubles)
        return PlyRecord(
            axes=self.axes,
            sh_degree=self.sh_degree,
            from_calibration=self._ply_from_calibration,
            bytes=path.stat().st_size,
            checksum=file_checksum(path),
        )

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
