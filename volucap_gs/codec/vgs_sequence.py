"""A `.vgs` file as a sequence. It holds one group in memory, and keeps no file open."""

from itertools import accumulate
from pathlib import Path
from threading import Lock

from volucap_gs.codec.container import GroupEntry, read_header
from volucap_gs.codec.decoder import GroupDecoder
from volucap_gs.codec.delta import DamagedData
from volucap_gs.codec.group import Group
from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import listed_ranges
from volucap_gs.io.splats.stored_frames import find_sidecar, look_up_frame
from volucap_gs.scene.sequence import SplatSequence
from volucap_gs.scene.splat_frame import SplatFrame


class VgsSequence(SplatSequence):
    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            header = read_header(file, path)
            self._starts = list(accumulate((group.bytes for group in header.groups), initial=file.tell()))
        self.groups = header.groups
        self._index = {
            frame: (number, index)
            for number, group in enumerate(self.groups)
            for index, frame in enumerate(group.frames)
        }
        self.facts, self.frames, self.sh_degree = header.facts(), list(self._index), header.sh_degree
        self.sound = find_sidecar(path, self.frames[0])
        self._decoders: dict[int, GroupDecoder] = {}  # only the last one used
        self._lock = Lock()

    def at(self, frame: float) -> SplatFrame:
        number, index = look_up_frame(frame, self._index, self.path)
        with self._lock:
            if number not in self._decoders:
                self._decoders = {number: GroupDecoder(self.group(number))}
            try:
                return self._decoders[number].frame(index)
            except DamagedData as fault:
                raise self._error(number, fault) from None

    def group(self, number: int) -> Group:
        """Read and checked, but not decoded."""
        entry = self.groups[number]
        try:
            if self._starts[number + 1] > self.path.stat().st_size:
                raise DamagedData("the file is cut short")
            with self.path.open("rb") as file:
                file.seek(self._starts[number])
                group = Group.unpacked(file.read(entry.bytes))
            if GroupEntry.of(group, entry.bytes) != entry or group.sh_degree != self.sh_degree:
                raise DamagedData("it is not the group that the header lists")
        except DamagedData as fault:
            raise self._error(number, fault) from None
        return group

    def _error(self, number: int, fault: DamagedData) -> UserError:
        frames = self.groups[number].frames
        others = ", or leave those frames out with --frames" if len(self.groups) > 1 else ""
        return UserError(
            f"Group {number + 1} of {self.path} (frame{'s' * (len(frames) > 1)} {listed_ranges(frames)}) is damaged "
            f"({fault}): copy or export the file again{others}."
        )
