"""`render`: a sequence as an MP4, a folder of PNGs or one still."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from numpy.typing import NDArray

from volucap_gs.core.choices import Axes
from volucap_gs.core.colours import USUAL_BACKGROUND, Colour, parse_colour
from volucap_gs.core.errors import UserError
from volucap_gs.core.parallel import usable_cores
from volucap_gs.core.parsing import size_text
from volucap_gs.imaging.captions import captioned
from volucap_gs.io.media.audio import require_sound
from volucap_gs.io.media.images import write_image
from volucap_gs.io.media.mp4 import is_widely_playable, write_movie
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
from volucap_gs.video.target import Form, form_of, video_outputs
from volucap_gs.video.times import Times, video_times


def open_with_rig(source: Path, ply_axes: Axes | None, fps: float | None) -> SequenceWithRig:
    """As in `export`, plain PLYs are taken to have been shot at the rate that is asked for."""
    sequence = open_sequence(source, ply_axes)
    if fps and isinstance(sequence, PlySequence):
        sequence = at_rate(sequence, source, fps)
    return SequenceWithRig(sequence, source)


def render_video(exhibit: SequenceWithRig, options: VideoOptions, listener: Listener) -> None:
    _Film(exhibit, options, listener).make()


def _background(typed: str | None, is_movie: bool) -> Colour | None:
    if typed is None:
        return USUAL_BACKGROUND if is_movie else None
    if typed.strip().lower() not in ("transparent", "none"):
        return parse_colour(typed)
    if is_movie:
        raise UserError("An MP4 cannot be transparent: give a folder as --out for RGBA PNGs, or choose a colour.")
    return None


def _first_image(times: Times, options: VideoOptions) -> Times:
    if options.seconds or (options.frames and len(set(times.moments)) > 1):
        raise UserError(f"{options.out} can hold one image only: give a folder as --out, or one frame as --freeze.")
    return Times(times.fps, times.moments[:1], times.path_seconds[:1], f"frame {times.moments[0]:g}")


class _Film:
    """Whatever can be refused is refused as it is built, before any image is made."""

    def __init__(self, exhibit: SequenceWithRig, options: VideoOptions, listener: Listener) -> None:
        self._exhibit, self._options, self._tell = exhibit, options, listener
        whole, form = exhibit.sequence, form_of(options.out)
        self._is_movie = is_movie = form is Form.MOVIE
        self._background = _background(options.background, is_movie)
        self._sequence = SequenceSlice.from_flags(whole, whole.frames, options.crop, options.remove)
        path = read_path(options.path) if options.path else None
        times = video_times(whole, options, path, is_movie)
        self._times = times = _first_image(times, options) if form is Form.STILL else times
        self._is_between_frames = any(moment % 1 for moment in times.moments)
        self._sound = self._chosen_sound()
        self._outputs = video_outputs(options.out, whole.facts.name, times.moments)
        self._outputs.require_apart_from(each for each in (exhibit.take_folder, options.audio) if each)
        self._outputs.require_free(options.overwrite)
        if options.camera is not None:
            self._cameras = cameras.of_rig(exhibit, options, is_movie)
        elif path:
            self._cameras = cameras.along_path(path, options, times, is_movie)
        else:
            self._cameras = cameras.on_orbit(self._sequence, options, times, is_movie)
        lens = self._cameras.at(0).lens
        self._size = lens.width, lens.height

    def _chosen_sound(self) -> Sound | None:
        options, exhibit = self._options, self._exhibit
        if not self._is_movie or not self._times.heard or options.silent:
            if options.audio:
                raise UserError("Only an MP4 of frames at their own speed has sound: leave out --audio.")
            return None
        sound = exhibit.sequence.sound
        if options.audio:
            sound = Sound(options.audio, (exhibit.dataset.take if exhibit.dataset else exhibit.sequence).frames[0])
        if sound:
            require_sound(sound.path)
        return sound

    def make(self) -> None:
        backend, files = open_backend(self._options.device, usable_cores()), self._outputs.files
        self._tell(Planned(self._plan_lines() | {"Device": backend.description}))
        with self._outputs.publish() as drafts:
            if self._is_movie:
                self._write_movie(drafts[0], self._images(backend))
            else:
                for image, draft in zip(self._images(backend), drafts, strict=True):
                    write_image(draft, image)
        size = size_text(sum(path.stat().st_size for path in files))
        self._tell(Planned({"Wrote": f"{self._options.out}: {size}"}))

    def _plan_lines(self) -> dict[str, str]:
        times, (width, height) = self._times, self._size
        count, kind = len(times.moments), "H.264" if self._is_movie else "RGB PNG" if self._background else "RGBA PNG"
        length = f", {count / times.fps:.2f} s at {times.fps:g} fps" * (count > 1)
        lines = {"Camera": self._cameras.description, "Time": times.description}
        lines["Images"] = f"{count} of {width}x{height}, {kind}{length}"
        if self._sound:
            lines["Sound"] = str(self._sound.path)
        elif self._is_movie and self._sequence.sound and not self._options.silent:
            lines["Sound"] = "left out, as the take does not play at its own speed"
        return lines

    def _images(self, backend: Backend) -> Iterator[NDArray]:
        renderer_at = lru_cache(1)(lambda moment: Renderer(self._sequence.at(moment).splats, backend))
        moments = self._times.moments
        for index, moment in enumerate(moments):
            self._tell(Progressed(f"image {index + 1}", index / len(moments)))
            image = renderer_at(moment).image(self._cameras.at(index), self._background)
            yield self._burnt_in(image, moment) if self._options.burn_in else image
        self._sequence.require_splats()

    def _burnt_in(self, image: NDArray, moment: float) -> NDArray:
        sequence = self._sequence
        timecode = sequence.facts.starting_later(int(moment) - sequence.frames[0]).start_timecode
        decimals = 2 if self._is_between_frames else 0
        width = len(f"{sequence.frames[-1]:.{decimals}f}")
        counter = f"frame {moment:{width}.{decimals}f}"
        return captioned(image, sequence.facts.name, f"{timecode}  {counter}" if timecode else counter)

    def _write_movie(self, draft: Path, images: Iterator[NDArray]) -> None:
        times, sound, fps = self._times, self._sound, self._sequence.fps
        if not is_widely_playable(self._size):
            self._tell(Warned("An odd width or height needs H.264 4:4:4, which some players refuse; even ones do not."))
        wav = draft.with_suffix(".wav") if sound else None
        if sound and wav and (warning := write_sidecar(sound, wav, times.heard, fps)):
            self._tell(Warned(warning))
        write_movie(draft, images, self._size, len(times.moments), times.fps, wav, times.plays)
