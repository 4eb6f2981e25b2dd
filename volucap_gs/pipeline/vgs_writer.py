"""Keeps a run's `.vgs` in step with its finished frames, one closed group at a time."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from pathlib import Path

from volucap_gs.core.choices import Mode
from volucap_gs.core.errors import UserError
from volucap_gs.core.parsing import frames_text
from volucap_gs.io.media.audio import require_sound
from volucap_gs.pipeline.finished_frames import FinishedFrames
from volucap_gs.pipeline.group_coder import GroupCoder
from volucap_gs.pipeline.run import Run
from volucap_gs.runs import groups
from volucap_gs.scene.sequence import Sound


class VgsWriter:
    def __init__(
        self, run: Run, finished: FinishedFrames, warn: Callable[[str], None], show: Callable[[str], None]
    ) -> None:
        self._run, self._finished, self._warn, self._show = run, finished, warn, show
        self._outputs = outputs = run.request.outputs
        self._quality = groups.require_quality(outputs.quality)
        self.path = run.folder.vgs_path
        self._audio = Path(run.plan.audio) if run.plan.audio else None
        if self._audio and not outputs.audio and not self._audio.is_file():
            warn(f"{self._audio} is gone, so the sound is not cut again: give --audio if the frames changed.")
            self._audio = None
        if self._audio:
            require_sound(self._audio)
            earlier, sidecar = run.folder.plan(), run.folder.sound_path
            if sidecar.exists() and (not (earlier and earlier.audio) or sidecar.samefile(self._audio)):
                raise UserError(f"The trimmed sound would replace {sidecar}: move that file out of the run's folder.")
        self._stored = run.stored_groups
        self._members = self._grouped({*run.request.take.frames, *run.records})
        self._own = self._own_groups()
        self._open = self._own & self._grouped(run.records).keys()
        self._noticed = 0  # of the run's newly finished frames
        self._coder: GroupCoder | None = None

    def _grouped(self, frames: Iterable[int]) -> dict[int, list[int]]:
        """Unrelated frames gain nothing from sharing a group."""
        run, groups = self._run, defaultdict(list)
        for frame in sorted(frames):
            groups[frame if run.request.settings.mode is Mode.INDEPENDENT else run.timeline.group_of(frame)].append(
                frame
            )
        return groups

    def _own_groups(self) -> set[int]:
        """Other workers make the frames beyond a share, and may start from the PLYs at its ends."""
        if (frames := self._run.request.share.frames) is None:
            return set(self._members)
        inner = set() if self._run.request.share.opens else set(sorted(frames)[1:-1])
        return {group for group, members in self._members.items() if inner.issuperset(members)}

    def close_groups(self, in_hand: Container[int]) -> None:
        """Starts to code the groups that no frame `in_hand` belongs to. Their PLYs then go, if they are not wanted."""
        run = self._run
        self._open |= self._own & self._grouped(run.newly_finished[self._noticed :]).keys()
        self._noticed = len(run.newly_finished)
        if self._coder and self._coder.is_done:
            self.finish_coding()
        for group in sorted(self._open):
            if any(frame in in_hand for frame in self._members[group]):
                continue
            self._open.remove(group)
            frames = [frame for frame in self._members[group] if frame in run.records]
            if self._is_current(frames):
                self._free_plys(frames)
            else:
                self.finish_coding()  # one at a time, which bounds both memory and the PLYs that wait
                self._coder = GroupCoder(frames, lambda frame: self._finished.read(frame).frame, self._quality)

    def _free_plys(self, frames: list[int]) -> None:
        for frame in frames:
            if not self._outputs.ply and not self._run.records[frame].keeps_ply:
                with suppress(PermissionError):  # a viewer holds it; the next command tries again
                    self._run.folder.remove_ply(frame)

    def keep_wanted_plys(self) -> None:
        """PLYs that were only passing through become results once a command asks for PLYs."""
        run = self._run
        for record in list(run.records.values()):
            if self._outputs.ply and not record.keeps_ply and run.folder.has_ply(record):
                run.amend(record.model_copy(update={"keeps_ply": True}))

    def _is_current(self, frames: list[int]) -> bool:
        run = self._run
        records = [run.records[frame] for frame in frames]
        if self._stored.get(groups.group_path(run.folder.path, frames[0])) != frames:
            return False
        if any(record.coded_quality is None for record in records):
            return False
        if all(record.coded_quality == self._quality for record in records):
            return True
        if any(run.folder.has_ply(record) for record in records):
            return False
        self._warn(
            f"Frames {frames_text(frames)} have no PLYs, so they keep their --quality {records[0].coded_quality:g}; "
            "export --format vgs makes a smaller copy."
        )
        return True

    def abandon(self) -> None:
        if self._coder:
            self._coder.abandon()

    def finish_coding(self) -> None:
        if coder := self._coder:
            self._store(coder.frames, coder.blob(self._show))
            self._coder = None
            self._free_plys(coder.frames)

    def _store(self, frames: list[int], blob: bytes) -> None:
        run = self._run
        path = groups.group_path(run.folder.path, frames[0])
        with run.folder.publish(path) as draft:
            draft.write_bytes(blob)
        self._stored[path] = frames
        for other in (groups.group_path(run.folder.path, frame) for frame in frames[1:]):
            if other in self._stored and set(self._stored[other]) <= set(frames):
                other.unlink()
                del self._stored[other]
        self._finished.groups_changed()
        for frame in frames:
            run.amend(run.records[frame].model_copy(update={"coded_quality": self._quality}))

    def publish(self) -> None:
        run, scratch = self._run, self._run.folder.scratch
        self.close_groups(())
        self.finish_coding()
        if not (frames := sorted(run.records)):
            return
        paths = [groups.group_path(run.folder.path, group[0]) for group in self._grouped(frames).values()]
        facts = groups.run_facts(run.plan, frames[0])
        run.folder.require_ticket()
        groups.write_vgs(self.path, facts, (path.read_bytes() for path in paths), scratch)
        for stale in self._stored.keys() - set(paths):
            stale.unlink()
        if self._audio:
            sound = Sound(self._audio, run.request.take.frames[0])
            if warning := groups.write_sidecar(sound, run.folder.sound_path, frames, facts.fps, scratch):
                self._warn(warning)
