"""The Python API, which the command line calls too. docs/python.md describes it.

Each function imports what it needs when it runs, so that importing the package stays quick and loads no torch.
"""

import os
from collections.abc import Callable, Collection, Iterable
from dataclasses import Field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from volucap_gs.core.choices import Axes
from volucap_gs.core.errors import UserError
from volucap_gs.core.notices import notice

if TYPE_CHECKING:
    from volucap_gs.config.arguments import ModelArguments, TakeArguments
    from volucap_gs.edits.options import Edit
    from volucap_gs.export.exporter import Exported
    from volucap_gs.pipeline.avatars.build import BuiltAvatar
    from volucap_gs.pipeline.priors.train import TrainedPrior
    from volucap_gs.pipeline.take import Trained
    from volucap_gs.runs.events import Event, Listener
    from volucap_gs.scene.sequence import SplatSequence

Own = TypeVar("Own", bound="ModelArguments")
PathLike = str | os.PathLike[str]
Progress = Callable[[float, str], object]  # the fraction that is done, and what is being done


def _listener(progress: Progress | None, listener: "Listener | None") -> "Listener":
    from volucap_gs.runs.events import FrameFailed, Progressed, Warned

    def on_event(event: "Event") -> None:
        if progress and isinstance(event, Progressed):
            progress(event.fraction, event.doing)
        if listener:
            listener(event)
        elif isinstance(event, Warned):
            notice(event.text)
        elif isinstance(event, FrameFailed):
            notice(f"Frame {event.frame} failed: {event.reason}.")

    return on_event


def _checked_flags(function: str, flags: dict[str, Any], declared: Iterable[Field]) -> dict[str, Any]:
    """A value for each of these fields of argument dataclasses."""
    from pydantic import ConfigDict, create_model

    from volucap_gs.config.settings import validate_values

    kinds: dict[str, Any] = {field.name: (field.type, field.default) for field in declared}
    model = create_model("Flags", __config__=ConfigDict(extra="forbid", coerce_numbers_to_str=True), **kinds)
    given = {name: os.fspath(value) if isinstance(value, os.PathLike) else value for name, value in flags.items()}
    return dict(validate_values(model, given, function, given))


def _split_flags(
    function: str, flags: dict[str, Any], shared: Collection[str], kind: type[Own]
) -> tuple["TakeArguments", Own]:
    """Into the `shared` ones of `take`'s, and the function's own."""
    from volucap_gs.config.arguments import TakeArguments

    values = _checked_flags(function, flags, [*(f for f in fields(TakeArguments) if f.name in shared), *fields(kind)])
    return TakeArguments(**{name: values.pop(name) for name in shared}), kind(**values)


def run_take(
    take: PathLike,
    *,
    progress: Progress | None = None,
    listener: "Listener | None" = None,
    live: bool = False,
    **flags: Any,
) -> "Trained":
    """`volucap-gs take`, whose flags are the keywords. The same call resumes. With `live`, `listener` gets previews."""
    from volucap_gs.config.arguments import TakeArguments
    from volucap_gs.pipeline.configure import configure_run
    from volucap_gs.pipeline.take import train_take

    arguments = TakeArguments(**_checked_flags("run_take", flags, fields(TakeArguments)))
    return train_take(replace(configure_run(os.fspath(take), arguments), live=live), _listener(progress, listener))


def open_sequence(path: PathLike, *, ply_axes: str | None = None, fps: float | None = None) -> "SplatSequence":
    """Opens a run's folder, a `.vgs`, `.4dgs` or `.avatar`, a PLY or a folder of PLYs. Frames come Y up, in metres.

    `ply_axes` ("y-down" by default, "y-up" or "z-up") and `fps` (25) describe PLYs that are not part of a run.
    """
    from volucap_gs.sequences import opening

    if ply_axes not in (None, "", *Axes):
        raise UserError(f"{ply_axes!r} names no axes: choose y-down, y-up or z-up.")
    return opening.open_sequence(Path(path), Axes(ply_axes) if ply_axes else None, fps)


def _opened(source: "SplatSequence | PathLike", from_axes: str | None) -> "SplatSequence":
    return open_sequence(source, ply_axes=from_axes) if isinstance(source, str | os.PathLike) else source


def _edit(file: PathLike | None, flags: dict[str, Any]) -> "Edit":
    from volucap_gs.edits.edit_file import resolve_edit

    return resolve_edit(None if file is None else Path(file), flags)


def edit_sequence(
    source: "SplatSequence | PathLike",
    edit: PathLike | None = None,
    *,
    progress: Progress | None = None,
    listener: "Listener | None" = None,
    **flags: Any,
) -> "SplatSequence":
    """The sequence as an edit file and these flags change it. Each frame is worked out when it is read."""
    from volucap_gs.edits.editor import Editor

    from_axes, edits = flags.pop("from_axes", None), _edit(edit, flags)
    return Editor(_opened(source, from_axes), _listener(progress, listener)).apply(edits)


def export_sequence(
    source: "SplatSequence | PathLike",
    out: PathLike,
    *,
    edit: PathLike | None = None,
    progress: Progress | None = None,
    listener: "Listener | None" = None,
    **flags: Any,
) -> "Exported":
    """`volucap-gs export`, whose flags are the keywords, edits included. `--for` is `importer`."""
    from volucap_gs.config.settings import validate_values
    from volucap_gs.edits.options import Edit
    from volucap_gs.export import exporter
    from volucap_gs.export.options import ExportOptions

    from_axes = flags.pop("from_axes", None)
    edits = _edit(edit, {name: flags.pop(name) for name in Edit.model_fields if name in flags})
    given = {name: value for name, value in flags.items() if value is not None} | {"out": Path(out)}
    options = validate_values(ExportOptions, given, "export_sequence", given, Edit.model_fields)
    return exporter.export_sequence(_opened(source, from_axes), edits, options, _listener(progress, listener))


def build_avatar(
    *takes: PathLike, out: PathLike, progress: Progress | None = None, listener: "Listener | None" = None, **flags: Any
) -> "BuiltAvatar":
    """`volucap-gs avatar build`, whose flags are the keywords. The same call resumes."""
    from volucap_gs.config.arguments import BUILD_FLAGS, AvatarArguments
    from volucap_gs.pipeline.avatars import build

    arguments, own = _split_flags("build_avatar", flags | {"out": out}, BUILD_FLAGS, AvatarArguments)
    return build.build_avatar([os.fspath(each) for each in takes], arguments, own, _listener(progress, listener))


def animate_avatar(
    avatar: PathLike,
    motion: PathLike,
    *,
    progress: Progress | None = None,
    listener: "Listener | None" = None,
    **flags: Any,
) -> "SplatSequence":
    """The avatar in a motion, as a sequence. The keywords are the input flags of `volucap-gs avatar animate`."""
    from volucap_gs.config.arguments import ANIMATE_FLAGS, MotionArguments
    from volucap_gs.pipeline.avatars import animate

    arguments, own = _split_flags("animate_avatar", flags, ANIMATE_FLAGS, MotionArguments)
    return animate.animate_avatar(Path(avatar), os.fspath(motion), arguments, own, _listener(progress, listener))


def train_prior(
    *takes: PathLike, out: PathLike, progress: Progress | None = None, listener: "Listener | None" = None, **flags: Any
) -> "TrainedPrior":
    """`volucap-gs prior train`, whose flags are the keywords. The same call resumes."""
    from volucap_gs.config.arguments import PRIOR_FLAGS, PriorArguments
    from volucap_gs.pipeline.priors.train import train_prior_file

    arguments, own = _split_flags("train_prior", flags | {"out": out}, PRIOR_FLAGS, PriorArguments)
    return train_prior_file([os.fspath(each) for each in takes], arguments, own, _listener(progress, listener))
