"""Selects a take's cameras by name, number or wildcard."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from volucap_gs.core.errors import MissingInput, UserError
from volucap_gs.core.listing import listed
from volucap_gs.core.names import folded, match_names
from volucap_gs.core.notices import Note
from volucap_gs.io.takes.layouts import trailing_number
from volucap_gs.scene.take import Take

_HINT = "The choice comes from the shot list, the flags, the profile or the studio settings."


def _matching(part: str, available: Sequence[str]) -> list[str]:
    found = list(match_names([part], available).values())
    found = found or [name for name in available if fnmatchcase(folded(name), folded(part))]
    if not found and part.isdecimal():
        found = [name for name in available if trailing_number(name) == int(part)]
    return found


def select_cameras(text: str | None, available: Sequence[str], flag: str = "--cameras") -> list[str]:
    """`text` is like CAM01,CAM07, with * and ? as in file names. A bare number finds the name that ends in it."""
    if text is None:
        return list(available)
    parts = [text] if text in available else [each.strip() for each in re.split(r"[,;\r\n]", text) if each.strip()]
    chosen: set[str] = set()
    for part in parts or [text]:
        # A name may hold a space, so split at spaces only if the whole matches nothing.
        words = [part] if _matching(part, available) else part.split()
        found = [_matching(word, available) for word in words]
        if not (found and all(found)):
            raise UserError(f"{flag} {part!r} matches no camera: choose from {listed(available)}.")
        chosen.update(*found)
    return [name for name in available if name in chosen]


@dataclass(frozen=True)
class CameraChoice:
    """Each entry is a text for `select_cameras`. A camera that both name is skipped."""

    skip: tuple[str, ...] = ()
    only: tuple[str, ...] = ()

    def skipped(self, calibrated: Sequence[str], with_images: Collection[str]) -> tuple[str, ...]:
        """The calibrated cameras to skip. Uncalibrated ones may be named too, since one choice serves many takes."""
        known = list(dict.fromkeys([*calibrated, *with_images]))
        try:
            skip = {name for text in self.skip for name in select_cameras(text, known, "--skip-cameras")}
            only = {name for text in self.only for name in select_cameras(text, known, "--only-cameras")} or set(known)
        except UserError as error:
            raise UserError(f"{error} {_HINT}") from None
        skipped = tuple(name for name in calibrated if name in skip or name not in only)
        if skipped and sum(name in with_images and name not in skipped for name in calibrated) < 2:
            raise MissingInput(f"--skip-cameras and --only-cameras leave fewer than two cameras: keep more. {_HINT}")
        return skipped


def without_cameras(take: Take, skipped: tuple[str, ...]) -> Take:
    """The rig's `stage_cameras` are unchanged, so the stage does not move."""
    if not skipped:
        return take
    rig = replace(take.rig, cameras=tuple(each for each in take.rig.cameras if each.name not in skipped))
    views = {at: {name: view for name, view in each.items() if name not in skipped} for at, each in take.shots.items()}
    warnings = *take.warnings, Note(f"Left out, as --skip-cameras or --only-cameras asks: {listed(skipped)}.")
    return replace(take, rig=rig, shots=views, skipped=skipped, warnings=warnings)
