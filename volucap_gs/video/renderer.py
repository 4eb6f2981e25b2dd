"""`render`: a sequence as an MP4, a folder of PNGs or one still."""

import re
from collections.abc import Iterator, Sequence
from enum import Enum
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from numpy.typing import NDArray

from volucap_gs.core.choices import Axes
from volucap_gs.core.errors import UserError
from volucap_gs.core.outputs import OutputSet
from volucap_gs.core.parsing import DEFAULT_BACKGROUND, Colour, parse_colour, size_text
from volucap_gs.edits.editor import Editor
from volucap_gs.edits.options import Edit
from volucap_gs.imaging.captions import captioned
from volucap_gs.io.media.audio import require_audio
from volucap_gs.io.media.images import write_image
from volucap_gs.io.media.mp4 import is_widely_playable, write_mp4
from volucap_gs.io.splats.ply_sequence import PlySequence
from volucap_gs.render.backend import Backend
from volucap_gs.render.devices import open_backend
from volucap_gs.render.renderer import Renderer
from volucap_gs.runs.events import Listener, Planned, Progressed, Warned
from volucap_gs.runs.groups import write_sidecar
from volucap_gs.scene.sequence import Sound
from volucap_gs.sequences.opening import at_rate, open_sequence
from volucap_gs.sequences.slicing import SequenceSlice
from volucap_gs.sequences.with_rig import SequenceWithRig
from volucap_gs.video import cameras
from volucap_gs.video.options import VideoOptions
from volucap_gs.video.path_file import read_path
from volucap_gs.video.times import Timeline, plan_timeline

_OTHER_MEDIA = re.compile(r"\.(mov|m4v|mkv|mxf|avi|wmv|mpe?g|webm|gif|jpe?g|tiff?|exr|dpx|tga|bmp|webp|ply|vgs)")


def open_with_rig(source: Path, ply_axes: Axes | None, fps: float | None) -> SequenceWithRig:
    """As in `export`, plain PLYs are assumed to have been shot at `fps`."""
    sequence = open_sequence(source, ply_axes)
    if fps and isinstance(sequence, PlySequence):
        sequence = at_rate(sequence, fps)
    return SequenceWithRig(sequence, source)


class Rendered(NamedTuple):
    out: Path
    files: Sequence[Path]
    bytes: int
    images: int
    size: tuple[int, int]
    fps: float


def render_video(source: SequenceWithRig, edit: Edit, options: VideoOptions, listener: Listener) -> Rendered:
    return _VideoRenderer(
        source, edit, options.model_copy(update={"repeat": True} if edit.loop else {}), listener
    ).render()


def _background(given: str | None, is_movie: bool) -> Colour | None:
    if given is None:
        return DEFAULT_BACKGROUND if is_movie else None
    if given.strip().lower() not in ("transparent", "none"):
        return parse_colour(given)
    if is_movie:
        raise UserError("An MP4 cannot be transparent: give a folder as --out for RGBA PNGs, or choose a colour.")
    return None


def _first_image(timeline: Timeline, options: VideoOptions) -> Timeline:
    if options.seconds or (options.frames and len(set(timeline.moments)) > 1):
        raise UserError(f"{options.out} can hold one image only: give a folder as --out, or one frame as --freeze.")
    return Timeline(timeline.fps, timeline.moments[:1], timeline.path_seconds[:1], f"frame {timeline.moments[0]:g}")


class _VideoRenderer:
    """The constructor validates everything, so that bad input fails before any image is rendered."""

    def __init__(self, source: SequenceWithRig, edit: Edit, options: VideoOptions, listener: Listener) -> None:
        self._source, self._edit, self._options, self._listener = source, edit, options, listener
        output = output_kind(options.out)
        self._is_movie = is_movie = output is OutputKind.MOVIE
        self._background = _background(options.background, is_movie)
        path = read_path(options.path) if options.path else None
        if output is not OutputKind.IMAGES:  # before a loop is searched for
            OutputSet.single(options.out).require_free(options.overwrite)
        whole = SequenceSlice(source.sequence, source.sequence.frames)
        if options.audio:
            whole.sound = Sound(options.audio, (source.dataset.take if source.dataset else whole).frames[0])
        self._sequence = Editor(whole, listener).apply(edit)
        timeline = plan_timeline(self._sequence, options, path, is_movie)
        self._timeline = timeline = _first_image(timeline, options) if output is OutputKind.STILL else timeline
        self._is_between_frames = any(moment % 1 for moment in timeline.moments)
        self._sound = self._chosen_sound()
        self._outputs = video_outputs(options.out, self._sequence.facts.name, timeline.moments)
        self._outputs.require_apart_from(each for each in (source.take_folder, options.audio) if each)
        self._outputs.require_free(options.overwrite)
        if options.camera is not None:
            self._cameras = cameras.rig_camera(source, options, is_movie)
        elif path:
            self._cameras = cameras.path_cameras(path, options, timeline, is_movie)
        else:
            self._cameras = cameras.orbit_cameras(self._sequence, options, timeline, is_movie)
        lens = self._cameras.at(0).lens
        self._size = lens.width, lens.height

    def _chosen_sound(self) -> Sound | None:
        options, sound = self._options, self._sequence.sound
        if not (sound and self._is_movie and self._timeline.sound_frames) or options.silent:
            if options.audio:
                raise UserError("Only an MP4 at normal speed has sound: leave out --audio.")
            return None
        require_audio(sound.path)
        return sound

    def render(self) -> Rendered:
        backend, files = open_backend(self._options.device), self._outputs.files
        self._listener(Planned(self._plan_lines() | {"Device": backend.description}))
        with self._outputs.publish() as temp_files:
            if self._is_movie:
                self._write_movie(temp_files[0], self._images(backend))
            else:
                for image, temp_file in zip(self._images(backend), temp_files, strict=True):
                    write_image(temp_file, image)
        size = sum(path.stat().st_size for path in files)
        self._listener(Planned({"Wrote": f"{self._options.out}: {size_text(size)}"}))
        return Rendered(self._options.out, files, size, len(self._timeline.moments), self._size, self._timeline.fps)

    def _plan_lines(self) -> dict[str, str]:
        timeline, (width, height) = self._timeline, self._size
        count = len(timeline.moments)
        kind = "H.264" if self._is_movie else "RGB PNG" if self._background else "RGBA PNG"
        length = f", {count / timeline.fps:.2f} s at {timeline.fps:g} fps" * (count > 1)
        lines = {"Camera": self._cameras.description, "Time": timeline.description}
        lines["Images"] = f"{count} of {width}x{height}, {kind}{length}"
        if self._sound:
            lines["Sound"] = str(self._sound.path)
        elif self._is_movie and self._sequence.sound and not self._options.silent:
            lines["Sound"] = "left out, as the take does not play at normal speed"
        return lines

    def _images(self, backend: Backend) -> Iterator[NDArray]:
        moments, counts = self._timeline.moments, []

        @lru_cache(1)
        def renderer_at(moment: float) -> Renderer:
            counts.append(len(splats := self._sequence.at(moment).splats))
            return Renderer(splats, backend)

        for index, moment in enumerate(moments):
            self._listener(Progressed(f"image {index + 1}", index / len(moments)))
            image = renderer_at(moment).image(self._cameras.at(index), self._background)
            yield self._burn_in(image, moment) if self._options.burn_in else image
        self._edit.require_splats(sum(counts))

    def _burn_in(self, image: NDArray, moment: float) -> NDArray:
        sequence = self._sequence
        timecode = sequence.facts.starting_later(int(moment) - sequence.frames[0]).start_timecode
        decimals = 2 if self._is_between_frames else 0
        width = len(f"{sequence.frames[-1]:.{decimals}f}")
        counter = f"frame {moment:{width}.{decimals}f}"
        return captioned(image, sequence.facts.name, f"{timecode}  {counter}" if timecode else counter)

    def _write_movie(self, temp_file: Path, images: Iterator[NDArray]) -> None:
        timeline, sound, fps = self._timeline, self._sound, self._sequence.fps
        if not is_widely_playable(self._size):
            self._listener(Warned("An odd size needs H.264 4:4:4, which some players refuse: use an even --size."))
        wav = temp_file.with_suffix(".wav") if sound else None
        if sound and wav and (warning := write_sidecar(sound, wav, timeline.sound_frames, fps)):
            self._listener(Warned(warning))
        write_mp4(temp_file, images, self._size, len(timeline.moments), timeline.fps, wav, timeline.plays)


class OutputKind(Enum):
    MOVIE = ".mp4"
    STILL = ".png"
    IMAGES = ""


def output_kind(out: Path) -> OutputKind:
    suffix = "" if out.is_dir() else out.suffix.lower()
    if re.search(r"%\d*d|##", out.name):
        raise UserError(f"{out} looks like a pattern: give a folder as --out, and the PNGs in it are numbered.")
    if suffix in (OutputKind.MOVIE.value, OutputKind.STILL.value):
        return OutputKind(suffix)
    if out.is_file() or _OTHER_MEDIA.fullmatch(suffix):
        raise UserError(f"{out} is neither an .mp4, a .png nor a folder for PNGs: choose another --out.")
    return OutputKind.IMAGES


def video_outputs(out: Path, name: str, moments: Sequence[float]) -> OutputSet:
    if output_kind(out) is not OutputKind.IMAGES:
        return OutputSet.single(out)
    # If the images are consecutive frames, use their numbers, so that a compositor can line them up.
    first, count = int(moments[0]), len(moments)
    start = first if list(moments) == list(range(first, first + count)) else 1
    return OutputSet.numbered(out, name, range(start, start + count), ".png")
