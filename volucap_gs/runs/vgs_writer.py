"""Keeps a run's `.vgs` in step with its finished frames, one closed group at a time."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

from volucap_gs.core.choices import Mode
from volucap_gs.core.errors import UserError
from volucap_gs.core.parsing import frames_text
from volucap_gs.io.media.audio import require_audio
from volucap_gs.runs import groups
from volucap_gs.runs.events import RunLog
from volucap_gs.runs.store import RunStore
from volucap_gs.scene.sequence import Sound
from volucap_gs.scene.splat_frame import SplatFrame

_POLL_SECONDS = 0.2


class VgsWriter:
    def __init__(self, store: RunStore, log: RunLog) -> None:
        self._store, self._log, self._folder = store, log, store.folder
        self._quality = groups.require_quality(store.config.outputs.quality)
        self._audio = self._usable_audio()
        self._members = self._grouped({*store.config.take.frames, *store.records})
        self._own = set(self._members)
        self._open = set(self._grouped(store.records))
        self._coder: GroupCoder | None = None

    def _usable_audio(self) -> Path | None:
        if not self._store.plan.audio:
            return None
        audio, earlier, sidecar = Path(self._store.plan.audio), self._folder.plan(), self._folder.sound_path
        if not self._store.config.outputs.audio and not audio.is_file():
            self._log.warn(f"{audio} is gone, so the sound is not cut again: give --audio if the frames changed.")
            return None
        require_audio(audio)
        if sidecar.exists() and (not (earlier and earlier.audio) or sidecar.samefile(audio)):
            raise UserError(f"The trimmed sound would replace {sidecar}: move that file out of the run's folder.")
        return audio

    def _grouped(self, frames: Iterable[int]) -> dict[int, list[int]]:
        """Independent frames gain nothing from sharing a group."""
        is_independent, grouped = self._store.config.settings.mode is Mode.INDEPENDENT, defaultdict(list)
        for frame in sorted(frames):
            grouped[frame if is_independent else self._store.timeline.group_of(frame)].append(frame)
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
            frames = [frame for frame in self._members[group] if frame in self._store.records]
            if self._is_current(frames):
                self._free_plys(frames)
            else:
                self.finish_coding()  # one at a time, which bounds both memory and the PLYs that wait
                self._coder = GroupCoder(frames, self._store.read_delivered, self._quality)

    def _free_plys(self, frames: list[int]) -> None:
        for frame in frames:
            if not self._store.config.outputs.ply and not self._store.records[frame].keeps_ply:
                with suppress(PermissionError):  # a viewer holds it; the next command tries again
                    self._folder.remove_ply(frame)

    def _is_current(self, frames: list[int]) -> bool:
        qualities = [self._store.records[frame].coded_quality for frame in frames]
        if self._store.groups.get(groups.group_path(self._folder.path, frames[0])) != frames or None in qualities:
            return False
        if set(qualities) == {self._quality}:
            return True
        if any(map(self._store.has_ply, frames)):
            return False
        self._log.warn(
            f"Frames {frames_text(frames)} have no PLYs, so they keep their --quality {qualities[0]:g}; "
            "export --format vgs makes a smaller copy."
        )
        return True

    def cancel(self) -> None:
        if self._coder:
            self._coder.cancel()

    def finish_coding(self) -> None:
        if coder := self._coder:
            self._store.commit_group(coder.frames, coder.blob(self._log.progress), self._quality)
            self._coder = None
            self._free_plys(coder.frames)

    def publish(self) -> int:
        """Returns the file's size. The run must have a finished frame."""
        store, folder, frames = self._store, self._folder, sorted(self._store.records)
        self.update((), ())
        self.finish_coding()
        paths = [groups.group_path(folder.path, group[0]) for group in self._grouped(frames).values()]
        facts = groups.run_facts(store.plan, frames[0])
        folder.require_ticket()
        size = groups.write_vgs(folder.vgs_path, facts, (path.read_bytes() for path in paths), folder.scratch)
        for stale in store.groups.keys() - set(paths):
            stale.unlink()
        if self._audio:
            sound = Sound(self._audio, store.config.take.frames[0])
            if warning := groups.write_sidecar(sound, folder.sound_path, frames, facts.fps, folder.scratch):
                self._log.warn(warning)
        return size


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
