"""One PLY or SPZ, or a folder of numbered ones, from any trainer."""

import re
from dataclasses import replace
from pathlib import Path

from volucap_gs.core.choices import Axes
from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import listed
from volucap_gs.core.names import absolute, children, folded
from volucap_gs.core.notices import notice
from volucap_gs.geometry.sh import MAX_DEGREE
from volucap_gs.io.splats.ply import PlyFacts, ply_facts, read_ply
from volucap_gs.io.splats.stored_frames import find_sidecar, look_up_frame
from volucap_gs.io.splats.unpacking import read_spz, spz_sh_degree
from volucap_gs.scene.sequence import SequenceFacts, SplatSequence
from volucap_gs.scene.splat_frame import SplatFrame
from volucap_gs.scene.splats import drawable

SUFFIXES = ".ply", ".spz"
_STATED_AXES = {"z": Axes.Z_UP, "y": Axes.Y_UP, "-y": Axes.Y_DOWN}


def _is_spz(path: Path) -> bool:
    return path.suffix.lower() == ".spz"


def ply_files(folder: Path) -> list[Path]:
    """Its PLYs, or else its SPZs."""
    found = [path for path in children(folder) if path.suffix.lower() in SUFFIXES and path.is_file()]
    return [path for path in found if not _is_spz(path)] or found


def _number_files(paths: list[Path]) -> tuple[str, dict[int, Path]]:
    """The files' common name, and each frame's file. The frame is the one number in which the names differ."""
    pieces = [
        re.split(r"([0-9]+)", path.stem.removesuffix(".compressed")) for path in paths
    ]  # text at even indices, numbers at odd ones
    templates = {tuple(map(folded, each[::2])): path.name for each, path in zip(pieces, paths, strict=True)}
    folder = paths[0].parent
    if len(templates) > 1:
        raise UserError(
            f"{folder} mixes differently named PLY files ({listed(templates.values())}): keep one sequence in a folder."
        )
    if len(paths) == 1 and not pieces[0][-1] and len(pieces[0]) > 1:
        varying = [len(pieces[0]) - 2]
    elif len(paths) == 1:
        return paths[0].stem, {1: paths[0]}
    else:
        varying = [at for at in range(1, len(pieces[0]), 2) if len({int(each[at]) for each in pieces}) > 1]
    if len(varying) == 1:
        frames = {int(each[varying[0]]): path for each, path in zip(pieces, paths, strict=True)}
        if len(frames) == len(paths):
            return "".join(pieces[0][: varying[0]]).rstrip("_-. "), dict(sorted(frames.items()))
    raise UserError(
        f"The frame numbers in {folder} are ambiguous ({listed(path.name for path in paths)}): "
        "name the files so that they differ in one number, and no two have the same."
    )


class PlySequence(SplatSequence):
    """Its frames are unrelated. The files' coordinates are treated as the calibration space."""

    def __init__(self, path: Path, axes: Axes | None) -> None:
        """Without `axes`, they are those that the files state, or else Y down."""
        self._path = path
        name, self._files = _number_files(ply_files(path) if path.is_dir() else [path])
        files = [PlyFacts(spz_sh_degree(each)) if _is_spz(each) else ply_facts(each) for each in self._files.values()]
        if (up := files[0].up_axis) and not axes and up not in _STATED_AXES:
            raise UserError(
                f"{path} states that {up} is up, which is not supported: give --from-axes to read it anyway."
            )
        self.stated_axes = _STATED_AXES.get(up or "")
        if motion := files[0].motion_properties:
            notice(f"{path} has motion attributes ({listed(motion)}), which are dropped: its splats stand still.")
        facts = SequenceFacts(name or absolute(self._files[min(self._files)]).parent.name)
        self.facts = replace(
            facts, stage_from_calibration=facts.export_from_stage(axes or self.stated_axes or Axes.Y_DOWN).inverse()
        )
        self.frames = list(self._files)
        self.sh_degree = min(MAX_DEGREE, max(each.sh_degree for each in files))
        self.sound = find_sidecar(path, self.frames[0])

    def at(self, frame: float) -> SplatFrame:
        path = look_up_frame(frame, self._files, self._path)
        splats = drawable((read_spz if _is_spz(path) else read_ply)(path).with_sh_degree(self.sh_degree))
        return SplatFrame(int(frame), splats.moved(self.facts.stage_from_calibration))
