"""The WAV beside a run's `.vgs`: the take's sound, cut to the finished frames."""

from collections.abc import Sequence
from pathlib import Path

from volucap_gs.core.errors import UserError
from volucap_gs.core.manifest import Ownership, set_aside
from volucap_gs.core.notices import notice
from volucap_gs.io.media.audio import is_whole_wav, require_audio
from volucap_gs.runs.groups import write_sidecar
from volucap_gs.runs.store import RunStore
from volucap_gs.scene.sequence import Sound


def _master(store: RunStore) -> Path | None:
    """The `--audio` file, unless it is gone or another has taken its name."""
    plan = store.plan
    found = plan.audio and store.folder.checksums.of(Path(plan.audio))
    return Path(plan.audio) if plan.audio and found and plan.audio_checksum in (None, found) else None


def require_sound(store: RunStore) -> None:
    """Before any long work."""
    earlier, sidecar, master = store.earlier_plan, store.folder.sound_path, _master(store)
    if store.plan.audio and (master or not (earlier and earlier.audio == store.plan.audio and store.records)):
        require_audio(Path(store.plan.audio))
    if master and sidecar.exists() and (not (earlier and earlier.audio) or sidecar.samefile(master)):
        raise UserError(f"The trimmed sound would replace {sidecar}: move that file out of the run's folder.")


def publish_sound(store: RunStore, frames: Sequence[int]) -> str | None:
    """Returns a warning, if there is one. Without the master, the sidecar itself is cut, so it stays in sync."""
    plan, folder, master = store.plan, store.folder, _master(store)
    if not plan.audio:
        return None
    assert plan.first_frame is not None
    start = frames[0] if plan.sidecar_first_frame is None else plan.sidecar_first_frame
    ownership = folder.manifest().ownership(folder.sound_path)
    if ownership is Ownership.CHANGED and not is_whole_wav(folder.sound_path):
        set_aside(folder.sound_path, folder.path, "is damaged")
        ownership = Ownership.ABSENT
    if ownership is Ownership.CHANGED:
        remedy = ": delete it to have it cut again" * bool(master)
        notice(f"{folder.sound_path} has changed since it was written, so it is kept{remedy}.")
        return f"{folder.sound_path.name} starts at frame {start}, not {frames[0]}." if start != frames[0] else None
    if not master:
        notice(f"{plan.audio} is gone or is another sound now, so it is not read: give --audio to use one.")
        if ownership is Ownership.ABSENT:
            return f"The run has no sound, since {plan.audio} is gone."
    sound = Sound(master, plan.first_frame) if master else Sound(folder.sound_path, start)
    with folder.publish_result(folder.sound_path) as temp:
        warning = write_sidecar(sound, temp, frames, plan.fps)
    store.plan = plan.model_copy(update={"sidecar_first_frame": frames[0]})
    folder.write_plan(store.plan)
    return warning
