"""Detects what kind of sequence a path is, and opens it."""

import math
from contextlib import suppress
from copy import copy
from dataclasses import replace
from pathlib import Path

from volucap_gs.avatar import sequence as avatars
from volucap_gs.codec.vgs_sequence import VgsSequence
from volucap_gs.core.choices import Axes
from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import listed
from volucap_gs.core.names import absolute, children
from volucap_gs.core.parsing import parse_rate
from volucap_gs.deformation.model_file import SUFFIX, ModelSequence
from volucap_gs.io.splats import ply_sequence
from volucap_gs.io.splats.ply_sequence import PlySequence, ply_files
from volucap_gs.runs.folder import RunFolder
from volucap_gs.runs.sequence import RunSequence, plan_of
from volucap_gs.runs.staleness import warn_if_out_of_date
from volucap_gs.scene.sequence import SplatSequence
from volucap_gs.sequences.derived import original_of
from volucap_gs.sequences.resampled import Resampled
from volucap_gs.sequences.skeletons import find_skeleton
from volucap_gs.sequences.slicing import SequenceSlice

_KINDS = "give a run's folder, a .vgs, a .4dgs, an .avatar, a PLY, an SPZ or a folder of either"
_MAX_UPSAMPLING = 100
_READERS = {".vgs": VgsSequence, SUFFIX: ModelSequence}


def open_sequence(path: Path, ply_axes: Axes | None = None, fps: float | str | None = None) -> SplatSequence:
    """Plain PLYs store neither axes nor a frame rate: `ply_axes` and `fps` supply them."""
    if not path.exists():
        raise UserError(f"{path} does not exist: {_KINDS}.")
    if ply_axes is Axes.CALIBRATION:
        raise UserError("--from-axes calibration does not say which way is up: choose y-down, y-up or z-up.")
    sequence = _from_run(absolute(path)) or _from_files(path, ply_axes)
    if (ply_axes or fps is not None) and not isinstance(sequence, PlySequence):
        raise UserError(f"{path} knows its own axes and frame rate: leave out --from-axes and --fps.")
    sequence.paths = [path, sequence.sound.path] if sequence.sound else [path]
    if not sequence.has_skeleton:
        find_skeleton(sequence, path)
    return sequence if fps is None else at_rate(sequence, fps)


def at_rate(sequence: SplatSequence, fps: float | str) -> SplatSequence:
    """The sequence at `fps`: a continuous model is resampled, and plain PLYs are only relabelled."""
    if sequence.is_continuous:
        return Resampled(sequence, sampling_rate(fps, sequence.fps))
    rate = _frame_rate(fps)
    if not isinstance(original_of(sequence), PlySequence):
        raise UserError(
            f"{sequence.paths[0] if sequence.paths else sequence.facts.name} knows its own axes and frame rate, "
            "and has nothing between its frames: "
            "leave out --fps, or give the run or .4dgs of a take with --mode 4dgs."
        )
    relabelled = copy(sequence)
    relabelled.facts = replace(sequence.facts, fps=rate)
    return relabelled


def coded_form(sequence: SplatSequence) -> VgsSequence | None:
    """The `.vgs` that holds these very frames, if there is one."""
    if isinstance(sequence, SequenceSlice) and sequence.keeps_splats and len(sequence) == len(sequence.source):
        return coded_form(sequence.source)
    if isinstance(sequence, RunSequence):
        return sequence.current_vgs()
    return sequence if isinstance(sequence, VgsSequence) else None


def sampling_rate(typed: float | str, own: float) -> float:
    if (rate := _frame_rate(typed)) > _MAX_UPSAMPLING * own:
        raise UserError(f"--fps {typed} is over {_MAX_UPSAMPLING} times the take's {own:g}: lower it.")
    return rate


def _frame_rate(typed: float | str) -> float:
    with suppress(ValueError):
        if 0 < (fps := float(parse_rate(typed))) < math.inf:
            return fps
    raise UserError(f"--fps {typed} is not a frame rate: give one such as 25, 29.97 or 30000/1001.")


def _from_run(path: Path) -> SplatSequence | None:
    """A run, its folder of PLYs, or one of them: only the run knows their axes and ids."""
    if plan := plan_of(path):
        folder = RunFolder(path, plan.take)
        warn_if_out_of_date(folder, plan)
        return ModelSequence(folder.deformation_path) if folder.deformation_path.is_file() else RunSequence(path, plan)
    plys = path if path.is_dir() else path.parent
    if plys != RunFolder(plys.parent, "").ply_folder or not (plan := plan_of(plys.parent)):
        return None
    folder = RunFolder(plys.parent, plan.take)
    if path == plys:
        return RunSequence(folder.path, plan)
    frames = [frame for frame in folder.records() if folder.ply_path(frame) == path]
    return SequenceSlice(RunSequence(folder.path, plan), frames) if frames else None


def _from_files(path: Path, ply_axes: Axes | None) -> SplatSequence:
    if path.is_file():
        if path.suffix.lower() == avatars.SUFFIX:
            return avatars.StandingAvatar(path)
        if (suffix := path.suffix.lower()) not in (*ply_sequence.SUFFIXES, *_READERS):
            raise UserError(f"{path} is neither a .vgs nor a PLY nor a .4dgs: {_KINDS}.")
        return PlySequence(path, ply_axes) if suffix in ply_sequence.SUFFIXES else _READERS[suffix](path)
    if ply_files(path):
        return PlySequence(path, ply_axes)
    coded = [child for child in children(path) if child.suffix.lower() in _READERS and child.is_file()]
    if len(coded) > 1:
        raise UserError(f"{path} holds several sequences ({listed(each.name for each in coded)}): give one of them.")
    if not coded:
        raise UserError(f"{path} holds no splats: {_KINDS}.")
    return _from_files(coded[0], ply_axes)
