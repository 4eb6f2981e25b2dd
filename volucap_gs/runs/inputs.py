"""A take's identity by content: a checksum for each thing that a frame is made from."""

import hashlib
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import astuple, dataclass
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from volucap_gs.core.checksums import ChecksumCache, checksum
from volucap_gs.core.names import folded
from volucap_gs.core.parallel import in_parallel
from volucap_gs.core.sampling import sample_evenly
from volucap_gs.io.colmap.reader import model_files
from volucap_gs.io.rigs.calibration import calibration_files
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.take import Decoding, Take

Checksums = Mapping[str, str]  # by role
_EMPTY = checksum(b"")  # archivers leave empty files in place of those that they take away
_SIZED_CAMERAS = 3
_MAX_CORRECTED = 1 / 3  # of the cameras
_TICK_NS = 10_000_000  # exFAT keeps times no finer


class Kind(StrEnum):
    IMAGE = "image"
    MASK = "mask"
    OVERRIDE = "override"
    PLATE = "plate"
    MODEL = "model"
    CALIBRATION = "calibration"
    OFFSET = "offset"
    DECODING = "decoding"
    LEFT_OUT = "left-out"

    def role(self, name: str) -> str:
        return f"{self}/{folded(name)}"

    def among(self, roles: Iterable[str]) -> list[str]:
        return [role for role in roles if role.startswith(f"{self}/")]


def _name_in(role: str) -> str:
    return role.partition("/")[2].partition("#")[0]


def fingerprint_of(checksums: Checksums) -> str:
    return checksum(ascii(sorted(checksums.items())).encode())


def _camera_checksum(camera: Camera) -> str:
    """Of its values, so that a calibration that is saved again or converted stays the same."""
    numbers = np.hstack([*astuple(camera.lens), camera.cam_from_world.ravel()])
    return checksum((numbers.round(7) + 0.0).tobytes())


class TakeInputs:
    def __init__(self, take: Take, with_plates: bool, cache: ChecksumCache) -> None:
        self.take, self._with_plates, self._cache = take, with_plates, cache
        self._read: dict[Path, str] = {}

    @cached_property
    def _rig(self) -> dict[str, str]:
        take = self.take
        found = {Kind.OFFSET.role(name): str(offset) for name, offset in take.frame_offsets.items()}
        if take.models:  # each frame has its own
            return found
        if take.points:
            found[Kind.CALIBRATION.role("#points")] = checksum(take.points.positions.tobytes())
        return found | {Kind.CALIBRATION.role(camera.name): _camera_checksum(camera) for camera in take.rig.cameras}

    def files(self, frame: int) -> dict[str, Path]:
        """By role. Empty if the take lacks the frame."""
        take, files = self.take, dict[str, Path]()
        for name, shot in take.shots.get(frame, {}).items():
            own = {Kind.IMAGE: shot.image, Kind.MASK: shot.mask, Kind.OVERRIDE: shot.override}
            files |= {kind.role(name): path for kind, path in own.items() if path}
            for index, plate in enumerate(take.plates.get(name, ()) if self._with_plates else ()):
                files[Kind.PLATE.role(f"{name}#{index}")] = plate.image
        if frame in take.models:
            files |= {Kind.MODEL.role(name): path for name, path in model_files(take.models[frame]).items()}
        return files

    def _checksum(self, path: Path) -> None:
        with suppress(OSError):  # the frame's loader names it
            if (found := self._cache.of(path)) and found != _EMPTY:
                self._read[path] = found

    def of(self, frame: int) -> dict[str, str]:
        """Call before the frame is loaded: a file keeps its first checksum, so a later change outdates the frame."""
        if not (files := self.files(frame)):
            return {}
        unread = [path for path in set(files.values()) if path not in self._read]
        self._read |= {path: found for path in unread if (found := self._cache.cached(path)) and found != _EMPTY}
        in_parallel(self._checksum, [path for path in unread if path not in self._read])
        checksums = {role: self._read[path] for role, path in files.items() if path in self._read}
        for name, shot in self.take.shots[frame].items():
            if shot.video_index is not None and Kind.IMAGE.role(name) in checksums:
                checksums[Kind.IMAGE.role(name)] += f" {shot.video_index}"
            if shot.decoding != Decoding():
                checksums[Kind.DECODING.role(name)] = " ".join(map(str, astuple(shot.decoding)))
        return checksums | self._rig

    def fingerprint(self, frame: int) -> str:
        return fingerprint_of(self.of(frame))

    def image_bytes(self) -> dict[int, dict[str, int]]:
        """Sizes tell another take from this one even in frames whose images have not been read."""
        names, sizes = sample_evenly([camera.name for camera in self.take.rig.cameras], _SIZED_CAMERAS), {}
        for frame, shots in self.take.shots.items():
            with suppress(OSError):
                sizes[frame] = {name: shots[name].image.stat().st_size for name in names if name in shots}
        return sizes

    def stat_fingerprint(self, frame: int) -> str:
        """Of the files' names, sizes and times. It reads no file, and is what a version 1 record holds."""
        take = self.take
        parts = list(self._shared_stats)
        if frame in take.models:
            parts.append(_stat_digest(model_files(take.models[frame]).values(), take.folder))
        for name, shot in take.shots.get(frame, {}).items():
            parts += [name, _stat_digest(filter(None, (shot.image, shot.mask)), take.folder)]
            parts += [_stat_digest([shot.override], shot.override.parent)] if shot.override else []
        return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]

    @cached_property
    def calibration_files(self) -> list[Path]:
        take = self.take
        return [] if take.models or not take.shots else list(calibration_files(take.calibration, take.mapping))

    @cached_property
    def _shared_stats(self) -> tuple[str, str]:
        take = self.take
        plates = {shot.image for shots in take.plates.values() for shot in shots if self._with_plates}
        each_plate = (_stat_digest([path], take.folder) for path in sorted(plates))
        return _stat_digest(self.calibration_files, take.folder), " ".join(each_plate)


def _stat_digest(files: Iterable[Path], relative_to: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(files):
        name = path.relative_to(relative_to).as_posix() if path.is_relative_to(relative_to) else path.name
        with suppress(FileNotFoundError):
            status = path.stat()
            digest.update(f"{name!a} {status.st_size} {status.st_mtime_ns // _TICK_NS}\n".encode())
    return digest.hexdigest()[:32]


@dataclass(frozen=True)
class InputDiff:
    """How a finished frame's input differs from what the take holds now. Each is a set of roles."""

    same: set[str]
    changed: set[str]  # or added
    missing: set[str]
    replaced: set[str]  # those of `changed` that were there before, and are not just moved in time

    @classmethod
    def between(cls, stored: Checksums, now: Checksums, left_out: Collection[str], may_drop_overrides: bool) -> Self:
        """`left_out` are the cameras that the calibration check now leaves out."""
        same = {role for role in stored if now.get(role) == stored[role]}
        changed, missing = now.keys() - same, stored.keys() - now.keys()
        seen = set(map(_name_in, Kind.IMAGE.among(now)))
        shifted = set(map(_name_in, Kind.OFFSET.among(changed | missing)))
        unused = set(map(_name_in, Kind.LEFT_OUT.among(stored)))
        # These are the operator's own decisions, so their absence is a change and not a loss.
        undone = {Kind.LEFT_OUT.role(name) for name in unused - set(map(folded, left_out))}
        undone.update(Kind.OFFSET.among(missing), Kind.DECODING.among(missing))
        undone.update(Kind.OVERRIDE.among(missing) if may_drop_overrides else ())
        changed |= {role for role in undone if _name_in(role) in seen}
        missing = {role for role in missing - undone if _name_in(role) not in unused | shifted}
        replaced = {role for role in changed & stored.keys() if _name_in(role) not in shifted}
        replaced -= {
            role for role in replaced if now.get(role) in set(stored.values())
        }  # two cameras were swapped back
        return cls(same, changed, missing, replaced)

    def is_replaced(self, kind: Kind) -> bool | None:
        """More than a correction of a few cameras would. None if there is nothing of this kind to compare."""
        replaced, same = len(kind.among(self.replaced)), len(kind.among(self.same))
        return replaced > _MAX_CORRECTED * (replaced + same) if replaced or same else None


def roles_text(roles: Iterable[str]) -> str:
    """Such as "24 images and 1 override"."""
    roles = list(roles)
    kinds = Kind.IMAGE, Kind.MASK, Kind.OVERRIDE, Kind.PLATE, Kind.MODEL
    counts = {kind: len(kind.among(roles)) for kind in kinds}
    return " and ".join(f"{n} {kind}{'s' * (n > 1)}" for kind, n in counts.items() if n) or "the cameras"
