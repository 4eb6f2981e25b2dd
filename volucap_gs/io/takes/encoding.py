"""What a take's files leave open about their colours: a 16-bit image's true depth, and a video's matrix."""

from contextlib import suppress
from dataclasses import replace

from volucap_gs.core.choices import ColourMatrix
from volucap_gs.core.errors import UserError
from volucap_gs.core.notices import Note
from volucap_gs.core.parallel import in_parallel
from volucap_gs.core.sampling import sample_evenly
from volucap_gs.io.media.colour import HLG, PQ
from volucap_gs.io.media.images import UnreadableImage, peak_of_16_bits
from volucap_gs.io.media.video import probe_video
from volucap_gs.scene.take import ImageFiles, Take

_PROBES = 4
_HDR_NAMES = {HLG: "HLG", PQ: "PQ"}


def _peak(view: ImageFiles) -> int | None:
    with suppress(UnreadableImage):
        return peak_of_16_bits(view.image) if view.video_index is None else None
    return None


def _bit_depth(take: Take, views: list[ImageFiles]) -> tuple[int, list[str]]:
    """No usable 16-bit take stays under 6% of its range. One under 25% may be dark, or of 14 bits."""
    peak = max(filter(None, in_parallel(_peak, views)), default=0)
    if not 0 < peak < 2**14:
        return 16, []
    if peak >= 2**12:
        raise UserError(
            f"The 16-bit images of {take.folder} use only the range 0 to {peak}: "
            "give --bit-depth 14 if that is the camera's, or --bit-depth 16 if they are just dark."
        )
    depth = 8 if peak < 2**8 else 10 if peak < 2**10 else 12
    return depth, [
        f"The 16-bit images use only the range 0 to {peak}, so they are read as {depth}-bit; --bit-depth sets that."
    ]


def _video_notes(views: list[ImageFiles], matrix: ColourMatrix | None) -> list[str]:
    notes = []
    for info in (probe_video(view.image) for view in views if view.video_index is not None):
        if info.transfer in _HDR_NAMES:
            notes.append(
                f"The videos are {_HDR_NAMES[info.transfer]} HDR: they are converted to sRGB, and highlights clip."
            )
        if info.assumed_matrix and not matrix:
            notes.append(
                f"The videos state no colour matrix, so BT.{info.assumed_matrix} is assumed; --colour-matrix sets it."
            )
    return list(dict.fromkeys(notes))


def with_encoding(take: Take, bit_depth: int | None, matrix: ColourMatrix | None) -> Take:
    middle = take.shots[take.frames[len(take.frames) // 2]] if take.shots else {}
    views = sample_evenly(list(middle.values()), _PROBES)
    depth, notes = (bit_depth, []) if bit_depth else _bit_depth(take, views)
    take = replace(take, warnings=(*take.warnings, *map(Note, [*notes, *_video_notes(views, matrix)])))
    if depth == 16 and not matrix:
        return take

    def encoded(view: ImageFiles) -> ImageFiles:
        return replace(view, decoding=replace(view.decoding, bit_depth=depth, colour_matrix=matrix))

    shots = {frame: {name: encoded(view) for name, view in each.items()} for frame, each in take.shots.items()}
    return replace(take, shots=shots, plates={name: tuple(map(encoded, each)) for name, each in take.plates.items()})
