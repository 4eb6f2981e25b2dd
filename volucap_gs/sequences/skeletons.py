"""Finds a sequence's skeleton, and makes sure that it is this sequence's."""

from pathlib import Path

from volucap_gs.core.errors import UserError
from volucap_gs.core.names import absolute
from volucap_gs.core.notices import notice
from volucap_gs.geometry.transforms import Similarity
from volucap_gs.io.skeletons.json_file import SUFFIX, StoredSkeleton, read_skeleton_json
from volucap_gs.io.splats.ply_sequence import PlySequence
from volucap_gs.io.splats.stored_frames import sidecar_path
from volucap_gs.runs.folder import RunFolder
from volucap_gs.scene.pose import moved_motion
from volucap_gs.scene.sequence import SplatSequence
from volucap_gs.sequences.derived import original_of


def _run_of(path: Path) -> RunFolder | None:
    """Not for an export that only lies in a run's folder."""
    for run in path, *path.parents[:2]:
        if plan := RunFolder(run, "").plan():
            folder = RunFolder(run, plan.take)
            if path in (run, folder.vgs_path, folder.deformation_path) or folder.ply_folder in (path, path.parent):
                return folder
    return None


def _is_the_runs(stored: StoredSkeleton, run: RunFolder, sequence: SplatSequence) -> bool:
    """Another day's take may have the same name. One image in common is enough, as others may have been replaced."""
    records = run.records()
    inputs = ((run.inputs(records[frame]), image) for frame, image in stored.images.items() if frame in records)
    is_same = any(not each or image in each.checksums.values() for each, image in inputs)
    return is_same and stored.is_from_footage_on(sequence.facts.stage_from_calibration)


def _attach(sequence: SplatSequence, stored: StoredSkeleton, path: Path, own_from_stage: Similarity) -> None:
    motion, original = stored.motion, original_of(sequence)
    if isinstance(original, PlySequence) and len(original) == len(motion) == 1:  # its name need not give its frame
        motion = dict(zip(original.frames, motion.values(), strict=True))
    sequence.motion = moved_motion(motion, own_from_stage)
    sequence.has_skeleton, sequence.paths = True, [*sequence.paths, path]


def find_skeleton(sequence: SplatSequence, path: Path) -> None:
    """One that is named like it; or for a run, like its take, in its folder or the one above."""
    places = [sidecar_path(path, path.is_dir()).with_suffix(SUFFIX)]
    if run := _run_of(absolute(path)):
        places = [folder / f"{sequence.facts.name}{SUFFIX}" for folder in (run.path, run.path.parent)]
    for place in filter(Path.is_file, places):
        try:
            stored = read_skeleton_json(place)
        except UserError as error:
            notice(str(error))
            continue
        if run and not _is_the_runs(stored, run, sequence):
            notice(f"{place} is not used, as it is not of this run's images and calibration: run skeleton on the run.")
            continue
        # Plain PLYs are in the axes that the skeleton was exported in, whichever they are now read as.
        as_read = sequence.facts.stage_from_calibration @ stored.facts.export_from_stage(stored.axes)
        _attach(sequence, stored, place, as_read if isinstance(sequence, PlySequence) else Similarity())
        return


def attach_skeleton(sequence: SplatSequence, path: Path) -> None:
    """The user has chosen it. It may be on another stage of the same calibration."""
    stored, is_plain = read_skeleton_json(path), isinstance(original_of(sequence), PlySequence)
    if stored.facts.name != sequence.facts.name and not is_plain:
        notice(f"{path} is the skeleton of {stored.facts.name}, and the splats are those of {sequence.facts.name}.")
    moved = sequence.facts.stage_from_calibration @ stored.facts.stage_from_calibration.inverse()
    _attach(sequence, stored, path, Similarity() if is_plain else moved)
