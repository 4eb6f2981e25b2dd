"""A sequence as one playable page, or as a folder for a static host."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from volucap_gs.codec.vgs_sequence import VgsSequence
from volucap_gs.core.errors import UserError
from volucap_gs.core.outputs import OutputSet
from volucap_gs.core.parsing import size_text
from volucap_gs.export.options import SizeLimit
from volucap_gs.web.page import (
    MAX_EMBEDDED_BYTES,
    SITE_PAGE,
    SITE_SOUND,
    SITE_VGS,
    empty_page_bytes,
    write_single_page,
    write_site_page,
)

_BASE64_GROWTH = 4 / 3 + 2e-4  # with each piece's tags
_ATTRIBUTE_BYTES = 500

WriteVgs = Callable[[Path, SizeLimit | None], dict[str, str]]  # to a path and a size; returns the summary's lines


def site_outputs(folder: Path, has_sound: bool) -> OutputSet:
    """The page comes last, so that it never names a file that is not there yet."""
    names = SITE_VGS, *[SITE_SOUND] * has_sound, SITE_PAGE
    return OutputSet.in_folder(folder, names, lambda path: path.name == SITE_SOUND)


def copy_whole(coded: VgsSequence, path: Path) -> None:
    for number in range(len(coded.groups)):
        coded.group(number)  # damage is better found here than by the client
    shutil.copyfile(coded.path, path)


def _vgs_target(limit: SizeLimit, name: str, mp3: bytes, skeleton: bytes, is_single: bool) -> SizeLimit:
    growth = _BASE64_GROWTH if is_single else 1
    fixed = empty_page_bytes(name, skeleton) + _ATTRIBUTE_BYTES + growth * len(mp3)
    if fixed >= limit.bytes:
        raise UserError(
            f"{limit.flag} {limit.asked_mb:g} is under the {size_text(fixed)} of player and sound: raise it."
        )
    return limit._replace(bytes=(limit.bytes - fixed) / growth)


def write_web(
    files: Sequence[Path], name: str, mp3: bytes, skeleton: bytes, limit: SizeLimit | None, write: WriteVgs
) -> dict[str, str]:
    """`files` are one page, or those of `site_outputs`."""
    page, vgs, is_single = files[-1], files[-1].with_name(SITE_VGS), len(files) == 1
    lines = write(vgs, limit and _vgs_target(limit, name, mp3, skeleton, is_single))
    if not is_single:
        if sound := page.with_name(SITE_SOUND) if mp3 else None:
            sound.write_bytes(mp3)
        write_site_page(page, name, vgs, sound, skeleton)
        return lines | {"To open": f"Upload the folder to any static web host, and open its {SITE_PAGE}."}
    if (size := vgs.stat().st_size) > MAX_EMBEDDED_BYTES:
        raise UserError(
            f"The take is {size_text(size)}, and one page holds {size_text(MAX_EMBEDDED_BYTES)}: "
            "give a folder as --out, which streams, or a --target-mb."
        )
    write_single_page(page, name, vgs, mp3, skeleton)
    return lines | {"To open": "Double-click it. It needs no connection and no other file."}
