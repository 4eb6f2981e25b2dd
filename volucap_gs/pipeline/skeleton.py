"""`skeleton`: finds the performers, and writes their motion."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from volucap_gs.config.arguments import TakeArguments
from volucap_gs.core.choices import Axes
from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import listed_ranges
from volucap_gs.core.outputs import OutputSet
from volucap_gs.core.parsing import select_frames
from volucap_gs.io.media.images import write_image
from volucap_gs.io.skeletons.json_file import SUFFIX
from volucap_gs.pipeline.performers import find_motion, open_source
from volucap_gs.runs.events import Listener, Planned
from volucap_gs.runs.sequence import require_outside_runs
from volucap_gs.skeleton.networks import require_litert
from volucap_gs.skeleton.outputs import skeleton_outputs, write_skeleton
from volucap_gs.skeleton.sheet import contact_sheet


@dataclass(frozen=True)
class SkeletonOptions:
    out: Path | None = None
    axes: Axes = Axes.Y_UP
    sheet: Path | None = None
    models: Path | None = None


@dataclass(frozen=True)
class FoundSkeletons:
    files: list[Path]
    frames: list[int]
    performers: dict[int, list[int]]  # by id, their frames


def find_skeletons(name: str, arguments: TakeArguments, options: SkeletonOptions, listener: Listener) -> FoundSkeletons:
    require_litert()
    source = open_source(name, arguments)
    dataset, take = source.dataset, source.dataset.take
    frames, out = select_frames(arguments.frames, take.frames), options.out or source.folder / f"{take.name}{SUFFIX}"
    if options.sheet and options.sheet.suffix.lower() not in (".jpg", ".jpeg", ".png"):
        raise UserError(f"--sheet {options.sheet} is not a name for an image: end it in .jpg or .png.")
    sheet = [OutputSet.single(options.sheet)] if options.sheet else []
    for each in skeleton_outputs(out), *sheet:
        each.require_apart_from([take.calibration, *(shot.image for shot in take.shots[frames[0]].values())])
        require_outside_runs(each)
        each.require_free(arguments.overwrite)
    motion, performers = find_motion(source, frames, options.models, listener), defaultdict(list)
    for frame, poses in motion.items():
        for pose in poses:
            performers[pose.id].append(frame)
    (outputs := skeleton_outputs(out, len(performers))).require_free(arguments.overwrite)
    with outputs.publish() as temp_files:
        images = {frame: source.observations.image_checksum(frame) for frame in motion}
        write_skeleton(temp_files, motion, source.facts_from(min(motion)), options.axes, images)
    for each in sheet:
        with each.publish() as (temp_file,):
            write_image(temp_file, contact_sheet(dataset, motion))
    files = [path for each in (outputs, *sheet) for path in each.files]
    for id in sorted(performers):
        listener(Planned({"Performer": f"{id}: frames {listed_ranges(performers[id])}"}))
    listener(Planned({"Wrote": f"{', '.join(map(str, files))}; {options.axes}, in metres"}))
    return FoundSkeletons(files, list(motion), dict(sorted(performers.items())))
