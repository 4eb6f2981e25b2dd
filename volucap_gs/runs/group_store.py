"""A run's coded groups: which of them holds each finished frame. Lost ones come back from the `.vgs`."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from volucap_gs.codec.vgs_sequence import VgsSequence
from volucap_gs.core.errors import UserError
from volucap_gs.runs.folder import RunFolder
from volucap_gs.runs.groups import coded_frames, first_frames, group_path, stored_groups
from volucap_gs.runs.records import FrameRecord


def delivered_groups(path: Path) -> Iterator[bytes]:
    with suppress(UserError, OSError):
        vgs = VgsSequence(path)
        for number in range(len(vgs.groups)):
            with suppress(UserError):
                yield vgs.group(number).packed()


class GroupStore:
    def __init__(self, folder: RunFolder, records: Iterable[FrameRecord]) -> None:
        self._folder, self._held = folder, stored_groups(folder.path)
        self.recovered: dict[Path, bytes] = {}  # from the `.vgs`, until `save_recovered`
        lost = [record for record in records if record.coded_quality is not None and not self._exact(record)]
        for blob in delivered_groups(folder.vgs_path) if lost else ():
            held = coded_frames(blob)
            if (path := group_path(folder.path, min(held))) not in self._held and any(_holds(held, r) for r in lost):
                self._held[path], self.recovered[path] = held, blob

    def _exact(self, record: FrameRecord) -> Path | None:
        return next((path for path, held in self._held.items() if _holds(held, record)), None)

    def holder(self, record: FrameRecord) -> Path | None:
        """The group with this result. Its checksum is another if a kill came between coding it again and the record."""
        if record.coded_quality is None:
            return None
        stored = (path for path, held in self._held.items() if record.frame in held and path not in self.recovered)
        return self._exact(record) or next(stored, None)

    def checksum(self, record: FrameRecord) -> str | None:
        return self._held[path][record.frame] if (path := self.holder(record)) else None

    def frames(self, path: Path) -> list[int]:
        return list(self._held[path])

    def coded_start(self, records: Sequence[FrameRecord]) -> list[int]:
        """The first few of these frames that are also the start of a group."""
        path = group_path(self._folder.path, records[0].frame)
        pairs = zip(records, self._held.get(path, ()), strict=False)
        return [frame for _, frame in takewhile(lambda p: p[0].frame == p[1] and self.holder(p[0]) == path, pairs)]

    def read(self, path: Path) -> bytes:
        return self.recovered.get(path) or path.read_bytes()

    def write(self, blob: bytes) -> dict[int, str]:
        """Returns its frames' checksums."""
        held = coded_frames(blob)
        with self._folder.publish(path := group_path(self._folder.path, min(held))) as temp:
            temp.write_bytes(blob)
        self._held[path] = held
        self.recovered.pop(path, None)
        return held

    def save_recovered(self) -> None:
        for blob in list(self.recovered.values()):
            self.write(blob)

    def keep_only(self, segments: Sequence[list[int]]) -> list[Path]:
        """Cuts each group down to the segment that it starts with, and removes the others."""
        paths = [group_path(self._folder.path, frames[0]) for frames in segments]
        for path, frames in zip(paths, segments, strict=True):
            if self.frames(path) != frames:
                self.write(first_frames(self.read(path), len(frames)))
        for stale in set(group_path(self._folder.path, 0).parent.glob("[0-9]*.group")) - set(paths):
            stale.unlink()
        self._held = {path: self._held[path] for path in paths}
        return paths


def _holds(held: dict[int, str], record: FrameRecord) -> bool:
    return record.frame in held and record.coded_checksum in (None, held[record.frame])
