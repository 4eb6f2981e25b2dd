"""A run's `.vgs`: closed groups that are encoded one at a time, stored in the run's folder, and concatenated."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from volucap_gs.codec import encoder
from volucap_gs.codec.container import write_container
from volucap_gs.codec.delta import DamagedData
from volucap_gs.codec.group import Group
from volucap_gs.codec.quantization import DEFAULT_QUALITY
from volucap_gs.core.checksums import checksum
from volucap_gs.core.errors import UserError
from volucap_gs.geometry.transforms import Similarity
from volucap_gs.io.media.audio import write_trimmed_wav
from volucap_gs.runs.records import Plan
from volucap_gs.scene.sequence import SequenceFacts, Sound
from volucap_gs.scene.splat_frame import SplatFrame

_FIRST_VIDEO_FRAME = 1  # only videos carry a timecode


def require_quality(quality: float | None) -> float:
    if quality is not None and not 0 <= quality <= 100:
        raise UserError(f"--quality {quality:g} is out of range: choose from 0 to 100 (default {DEFAULT_QUALITY:g}).")
    return DEFAULT_QUALITY if quality is None else quality


def encode_group(frames: Iterable[SplatFrame], quality: float | None = None) -> bytes:
    """Frames on the stage, read once. Every splat and id is kept, though rows change their order."""
    return encoder.encode_group(frames, encoder.EncodeOptions(require_quality(quality)))


@contextmanager
def report_damage(source: Path | str) -> Iterator[None]:
    try:
        yield
    except DamagedData as fault:
        raise UserError(f"{source} is damaged ({fault}): run take again, which rebuilds it.") from None


def coded_frames(blob: bytes) -> dict[int, str]:
    """The checksum of each frame that a group holds; none if it is damaged."""
    try:
        group = Group.unpacked(blob)
    except DamagedData:
        return {}
    return dict(zip(group.numbers, map(checksum, group.frames), strict=True))


def first_frames(blob: bytes, count: int) -> bytes:
    """A frame is predicted only from those before it, so a group's start is a group too."""
    group = Group.unpacked(blob)
    return replace(group, entries=group.entries[:count], frames=group.frames[:count]).packed()


def group_path(run: Path, first_frame: int) -> Path:
    return run / "run" / "groups" / f"{first_frame:06d}.group"


def stored_groups(run: Path) -> dict[Path, dict[int, str]]:
    """A run's undamaged groups in order, with their frames' checksums."""
    found = {path: coded_frames(path.read_bytes()) for path in group_path(run, 0).parent.glob("[0-9]*.group")}
    return {path: found[path] for path in sorted(filter(found.get, found), key=lambda path: min(found[path]))}


def run_facts(plan: Plan, first_frame: int) -> SequenceFacts:
    """For a sequence of the run's frames that starts at `first_frame`."""
    transform = plan.stage_from_calibration.loaded() if plan.stage_from_calibration else Similarity()
    facts = SequenceFacts(plan.take, plan.fps, plan.start_timecode, transform)
    return facts.starting_later(first_frame - _FIRST_VIDEO_FRAME)


def write_vgs(path: Path, facts: SequenceFacts, blobs: Iterable[bytes]) -> None:
    """The groups are in order, and are copied, not coded again."""
    with report_damage(f"A group for {path.name}"):
        write_container(path, facts, blobs)


def write_sidecar(sound: Sound, path: Path, frames: Sequence[int], fps: float) -> str | None:
    """Writes the sound from the first of `frames` to the end of the last. Returns a warning, if there is one."""
    heard = sound.heard or range(frames[0], frames[-1] + 1)
    first, end = (min(max(edge, frames[0]), frames[-1] + 1) for edge in (heard.start, heard.stop))
    pauses = (first - frames[0]) / fps, (frames[-1] + 1 - end) / fps
    silence = write_trimmed_wav(sound.path, path, (first - sound.first_frame) / fps, (end - first) / fps, pauses)
    warning = f"{sound.path} ends {silence:.2f} s before the last frame: the rest is silent."
    return warning if silence > 1 / fps else None
