"""Keeps a run's `.vgs` in step with its finished frames, one closed group at a time."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

from volucap_gs.codec.vgs_sequence import VgsSequence
from volucap_gs.core.choices import Mode
from volucap_gs.core.errors import UserError
from volucap_gs.core.manifest import set_aside
from volucap_gs.core.parsing import frames_text
from volucap_gs.runs import groups
from volucap_gs.runs.events import RunLog
from volucap_gs.runs.sidecar import publish_sound, require_sound
from volucap_gs.runs.store import RunStore
from volucap_gs.scene.splat_frame import SplatFrame

_POLL_SECONDS = 0.2
_RECODING_QUALITY_GAIN = 30  # a second coding then adds little to the first one's error


class VgsWriter:
    def __init__(self, store: RunStore, log: RunLog) -> None:
        self._store, self._log, self._folder = store, log, store.folder
        self._quality = groups.require_quality(store.config.outputs.quality)
        require_sound(store)
        self._group_of = self._group_numbers()
        self._members = self._grouped(self._group_of)
        self._own = set(self._members)
        self._open = set(self._grouped(store.records))
        self._coder: GroupCoder | None = None

    def _group_numbers(self) -> dict[int, int]:
        """By frame. Independent frames gain nothing from sharing a group."""
        store, coded = self._store, self._store.finished.groups
        if store.config.settings.mode is Mode.INDEPENDENT:
            return {frame: frame for frame in store.timeline.frames}
        numbers = {frame: store.timeline.group_of(frame) for frame in store.timeline.frames}
        # Frames that exist only in a coded group stay together, even if added frames have moved the boundaries.
        holders = {coded.holder(record) for frame, record in store.records.items() if not store.has_ply(frame)}
        for held in map(coded.frames, sorted(filter(None, holders))):
            inside = [frame for frame in numbers if held[0] <= frame <= held[-1]]
            numbers |= dict.fromkeys(inside, numbers[inside[0]])
        return numbers

    def _grouped(self, frames: Iterable[int]) -> dict[int, list[int]]:
        grouped = defaultdict(list)
        for frame in sorted(frames):
            grouped[self._group_of[frame]].append(frame)
        return grouped

    def restrict_to(self, frames: Iterable[int]) -> None:
        """Other processes make the remaining frames, and may start from the PLYs at either end of these."""
        inner = set(sorted(frames)[1:-1])
        self._own = {group for group, members in self._members.items() if inner.issuperset(members)}

    def update(self, finished: Iterable[int], pending: Container[int]) -> None:
        """Starts to code the groups without a `pending` frame. Their PLYs are then removed, unless they are wanted."""
        self._open.update(self._grouped(finished))
        if self._coder and self._coder.is_done:
            self.finish_coding()
        for group in sorted(self._open & self._own):
            if any(frame in pending for frame in self._members[group]):
                continue
            self._open.remove(group)
            for frames, is_coded in self._segments(
                [each for each in self._members[group] if each in self._store.records]
            ):
                if is_coded:
                    self._free_plys(frames)
                else:
                    self.finish_coding()  # one at a time, which bounds both memory and the PLYs that wait
                    self._coder = GroupCoder(frames, self._store.read_delivered, self._quality_for(frames))

    def _is_exact(self, frame: int) -> bool:
        """Whether the run holds the frame as it was trained or edited, and not only coded."""
        record = self._store.records[frame]
        return self._store.has_ply(frame) and bool(record.edit_checksum or not (record.ply and record.ply.is_decoded))

    def _segments(self, frames: list[int]) -> list[tuple[list[int], bool]]:
        """A group's frames as they are stored, and whether each part is coded already.

        Frames that exist only coded keep their bytes, so those that are added after them start a part of their own.
        """
        records, segments, at = [self._store.records[frame] for frame in frames], list[tuple[list[int], bool]](), 0
        while at < len(frames):
            coded = self._store.finished.groups.coded_start(records[at:])
            has_quality = all(record.coded_quality == self._quality for record in records[at : at + len(coded)])
            if (coded == frames and has_quality) or not all(map(self._is_exact, coded)):
                if not has_quality:
                    self._log.warn(
                        f"Frames {frames_text(coded)} have no PLYs, so they keep their --quality "
                        f"{records[at].coded_quality:g}; export --format vgs makes a smaller copy."
                    )
                segments.append((coded, True))
                at += len(coded)
                continue
            if not segments or segments[-1][1]:
                segments.append(([], False))
            segments[-1][0].append(frames[at])
            at += 1
        return segments

    def _quality_for(self, frames: list[int]) -> float:
        if not (decoded := [frame for frame in frames if not self._is_exact(frame)]):
            return self._quality
        self._log.warn(
            f"Frames {frames_text(decoded)} have no PLYs and follow a changed frame, so they are coded again, "
            "more finely to keep their quality."
        )
        return min(100, self._quality + _RECODING_QUALITY_GAIN)

    def _free_plys(self, frames: list[int]) -> None:
        for frame in frames:
            if not self._store.config.outputs.ply and not self._store.records[frame].keeps_ply:
                with suppress(PermissionError):  # a viewer holds it; the next command tries again
                    self._folder.remove_ply(frame)

    def cancel(self) -> None:
        if self._coder:
            self._coder.cancel()

    def finish_coding(self) -> None:
        if coder := self._coder:
            self._store.commit_group(coder.blob(self._log.progress), self._quality)
            self._coder = None
            self._free_plys(coder.frames)

    def publish(self) -> int:
        """Returns the file's size. The run must have a finished frame."""
        store, folder, frames = self._store, self._folder, sorted(self._store.records)
        self.update((), ())
        self.finish_coding()
        segments = [part for group in self._grouped(frames).values() for part, _ in self._segments(group)]
        paths = store.finished.groups.keep_only(segments)
        if warning := publish_sound(store, frames):
            self._log.warn(warning)
        with folder.publish_result(folder.vgs_path) as temp:
            groups.write_vgs(temp, groups.run_facts(store.plan, frames[0]), map(Path.read_bytes, paths))
            with suppress(UserError, FileNotFoundError):
                if lost := sorted(set(VgsSequence(folder.vgs_path).frames) - set(frames)):
                    set_aside(folder.vgs_path, folder.path, f"holds frames {frames_text(lost)}, which the run has lost")
        return folder.vgs_path.stat().st_size


class GroupCoder:
    """Codes one group on a thread, so that the device goes on to the next frames. The thread only reads."""

    def __init__(self, frames: list[int], read: Callable[[int], SplatFrame], quality: float) -> None:
        self.frames, self._read, self._at, self._is_wanted = frames, read, frames[0], True
        pool = ThreadPoolExecutor(1, "coder")
        self._blob = pool.submit(groups.encode_group, map(self._frame, frames), quality)
        pool.shutdown(wait=False)

    def _frame(self, number: int) -> SplatFrame:
        if not self._is_wanted:
            raise CancelledError
        self._at = number
        return self._read(number)

    @property
    def is_done(self) -> bool:
        return self._blob.done()

    def blob(self, show: Callable[[str], None]) -> bytes:
        """Waits. `show` is called on the caller's thread, and only when the work has moved on."""
        shown = None
        while not self.is_done:
            if shown != self._at:
                shown = self._at
                show(f"coding frame {shown}")
            wait([self._blob], _POLL_SECONDS)
        return self._blob.result()

    def cancel(self) -> None:
        self._is_wanted = False
