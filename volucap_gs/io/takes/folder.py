"""A take on disk, in any layout: its calibration, images, masks and clean plates."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from volucap_gs.core.choices import Orientation
from volucap_gs.core.errors import MissingInput, UserError
from volucap_gs.core.listing import listed, listed_ranges
from volucap_gs.core.names import absolute, match_names
from volucap_gs.core.notices import Note
from volucap_gs.io.colmap.sequence import open_colmap_take
from volucap_gs.io.media.image_reader import ImageReader
from volucap_gs.io.media.images import UnreadableImage
from volucap_gs.io.rigs.calibration import find_calibration, is_in_another_format, read_calibration
from volucap_gs.io.skeletons import json_file
from volucap_gs.io.takes.cameras import CameraChoice, without_cameras
from volucap_gs.io.takes.encoding import with_encoding
from volucap_gs.io.takes.frame_offsets import with_frame_offsets
from volucap_gs.io.takes.given_masks import with_masks
from volucap_gs.io.takes.layouts import Footage, find_footage, index_by_frame
from volucap_gs.io.takes.letterbox import letterboxed_lens
from volucap_gs.io.takes.options import DEFAULT_OPTIONS, TakeOptions
from volucap_gs.io.takes.orientation import with_orientation
from volucap_gs.io.takes.overrides import with_overrides
from volucap_gs.io.takes.pattern import EXAMPLE, scan_pattern
from volucap_gs.io.takes.plates import with_plates
from volucap_gs.io.takes.videos import CameraViews, read_videos
from volucap_gs.scene.camera import Camera, Rig
from volucap_gs.scene.take import ImageFiles, Layout, Take
from volucap_gs.scene.timing import DEFAULT_FPS


def open_take(folder: Path, options: TakeOptions = DEFAULT_OPTIONS) -> Take:
    """`Take.warnings` holds all that was left out, the calibration's own warnings first."""
    folder = absolute(folder)
    take = None if options.given.pattern else open_colmap_take(folder, options.reads_masks)
    if take and options.given.calibration:
        raise UserError(f"{folder} is a COLMAP export, with cameras of its own: leave out --calibration.")
    return apply_options(take or _open_footage(folder, options), options)


def apply_options(take: Take, options: TakeOptions) -> Take:
    """Applies the options that do not depend on the layout."""
    if take.layout is Layout.COLMAP:  # other layouts never read a skipped camera's files, which may be faulty
        calibrated, with_images = ([each.name for each in rig] for rig in (take.rig.stage_cameras, take.rig.cameras))
        take = without_cameras(take, options.cameras.skipped(calibrated, with_images))
    take = _drop_unmasked_views(with_overrides(take, options))
    take = with_frame_offsets(take, options.given.frame_offset or options.shared.frame_offset)
    rig = take.rig
    if options.undistorted:
        rig = replace(rig, cameras=tuple(each.with_lens(each.lens.without_distortion()) for each in rig.cameras))
    fps = options.given.fps or (take.fps if take.layout is Layout.VIDEOS else options.shared.fps or DEFAULT_FPS)
    take = with_plates(replace(take, rig=rig, undistorted=options.undistorted, hints=options.hints, fps=fps), options)
    if options.out_root:
        take = replace(take, skeleton=absolute(options.out_root / take.name / f"{take.name}{json_file.SUFFIX}"))
    given, shared = options.given, options.shared
    return with_encoding(take, given.bit_depth or shared.bit_depth, given.colour_matrix or shared.colour_matrix)


def _open_footage(folder: Path, options: TakeOptions) -> Take:
    calibration, mapping = calibration_of(folder, options)
    rig = read_calibration(calibration, mapping)
    found, warnings = _footage_in(folder, [camera.name for camera in rig.cameras], options), list(rig.warnings)
    cameras, skipped = _cameras_with_images(rig, calibration, found, options.cameras, warnings)
    indexed = _camera_views(found, cameras, warnings)
    warnings += _gap_warnings(indexed.frames_by_camera())
    footage, masked = indexed.views, False
    if options.reads_masks:
        described = _scan_by_pattern(folder, options.given.mask_pattern, options.shared.mask_pattern, "--mask-pattern")
        footage, masked = with_masks(folder, footage, found, described, warnings)
    orientation = options.given.orientation or options.shared.orientation or Orientation.AUTO
    footage = with_orientation(replace(rig, cameras=tuple(cameras)), footage, orientation, warnings)
    frames = sorted({frame for views in footage.values() for frame in views})
    sized = (_with_image_size(camera, footage[camera.name], warnings) for camera in cameras if footage.get(camera.name))
    rig = replace(rig, cameras=tuple(filter(None, sized)))
    if not rig.cameras:
        raise MissingInput(f"No image in {found.folder} can be read: copy or export them again.")
    footage = {camera.name: footage[camera.name] for camera in rig.cameras}
    take = Take(
        name=folder.name,
        folder=folder,
        calibration=calibration,
        rig=rig,
        shots={frame: {name: views[frame] for name, views in footage.items() if frame in views} for frame in frames},
        layout=found.layout,
        masked=masked,
        mapping=mapping,
        fps=indexed.fps or DEFAULT_FPS,
        start_timecode=indexed.start_timecode,
        frame_offsets=indexed.offsets,
        warnings=tuple(warnings),
    )
    return without_cameras(take, skipped)


def calibration_of(folder: Path, options: TakeOptions) -> tuple[Path, str | None]:
    mapping = options.given.mapping or options.shared.mapping
    path = options.given.calibration or find_calibration(folder, mapping) or options.shared.calibration
    if path is None:
        raise MissingInput(
            f"{folder} has no calibration.xml: put the calibration there, or name it with --calibration."
        )
    if not path.exists():
        raise MissingInput(f"The calibration {path} does not exist: correct --calibration or the studio settings.")
    if mapping and not options.given.mapping and is_in_another_format(path, mapping):
        mapping = None
    return absolute(path), mapping


def _scan_by_pattern(folder: Path, given: str | None, shared: str | None, flag: str) -> Footage | None:
    """A pattern from a flag must match. One from the studio settings need not, as takes' layouts may differ."""
    found = scan_pattern(folder, pattern) if (pattern := given or shared) else None
    if given and not found:
        raise MissingInput(
            f'Nothing in {folder} matches {flag} "{given}": write it from that folder down, like {EXAMPLE}.'
        )
    return found


def _footage_in(folder: Path, labels: list[str], options: TakeOptions) -> Footage:
    described = _scan_by_pattern(folder, options.given.pattern, options.shared.pattern, "--pattern")
    if found := described or find_footage(folder, labels):
        return found
    raise MissingInput(
        f"{folder} has no frames: put each camera's images in frames/<camera>/000001.jpg and so on, "
        f"or describe them, as in --pattern {EXAMPLE}."
    )


def _cameras_with_images(
    rig: Rig, calibration: Path, found: Footage, choice: CameraChoice, warnings: list[str]
) -> tuple[list[Camera], tuple[str, ...]]:
    """Under their names on disk, and the names of those that are skipped."""
    labels = [camera.name for camera in rig.cameras]
    name_of = match_names(labels, found.files)
    if not name_of:
        raise MissingInput(
            f"No camera label in {calibration} ({listed(labels)}) matches a name in {found.folder} "
            f"({listed(found.files)}): name each camera's files after its label, or describe them with --pattern."
        )
    skipped = choice.skipped([name_of.get(label, label) for label in labels], found.files)
    if missing := [label for label in labels if label not in name_of and label not in skipped]:
        what = {Layout.CAMERA_FOLDERS: "folder of images", Layout.VIDEOS: "video"}.get(found.layout, "images")
        warnings.append(f"Left out, with no {what} in {found.folder.name}/: {listed(missing)}.")
    if unknown := [name for name in found.files if name not in name_of.values()]:
        warnings.append(f"Left out, with images but no usable camera in {calibration.name}: {listed(unknown)}.")
    cameras = [replace(camera, name=name_of[camera.name]) for camera in rig.cameras if camera.name in name_of]
    return [camera for camera in cameras if camera.name not in skipped], skipped


def _camera_views(found: Footage, cameras: list[Camera], warnings: list[str]) -> CameraViews:
    files = {camera.name: found.files[camera.name] for camera in cameras}
    if found.layout is Layout.VIDEOS:
        return read_videos(files, warnings)
    views = {
        name: {at: ImageFiles(path) for at, path in index_by_frame(each, warnings).items()}
        for name, each in files.items()
    }
    if not any(views.values()):
        raise MissingInput(f"No image in {found.folder} ends in a frame number: name them 000001.jpg and so on.")
    return CameraViews(views)


def _with_image_size(camera: Camera, views: Mapping[int, ImageFiles], warnings: list[str]) -> Camera | None:
    """Where the calibration states no size, the first readable image does. Also corrects for letterboxing."""
    if camera.lens.has_size:
        if (lens := letterboxed_lens(camera.lens, views[min(views)])) is None:
            return camera
        warnings.append(Note(f"{camera.name}'s images are shrunk between black bars: its lens is scaled to fit."))
        return camera.with_lens(lens)
    for frame in sorted(views):
        with suppress(UnreadableImage):
            return camera.with_lens(camera.lens.sized(*ImageReader().size(views[frame])))
    warnings.append(f"Left out, with no readable image: {camera.name}.")
    return None


def _gap_warnings(footage: Mapping[str, set[int]]) -> list[str]:
    """Frames that no camera has, and cameras that lack more than a single frame."""
    frames = {frame for views in footage.values() for frame in views}
    gaps = [(before + 1, after - 1) for before, after in pairwise(sorted(frames)) if after - before > 1]
    spans = listed(str(first) if first == last else f"{first}-{last}" for first, last in gaps)
    lacking = {name: frames - views for name, views in footage.items()}
    short = _missing_warnings("image", {name: lacked for name, lacked in lacking.items() if len(lacked) > 1})
    return [f"No camera has an image for frames {spans}.", *short] if gaps else short


def _missing_warnings(what: str, lacking: Mapping[str, set[int]]) -> list[str]:
    """One line for all the cameras that lack the same frames."""
    cameras_by_frames = defaultdict(list)
    for name, frames in lacking.items():
        if frames:
            cameras_by_frames[f"{'frames' if len(frames) > 1 else 'frame'} {listed_ranges(frames)}"].append(name)
    return [f"Left out of {frames}, with no {what}: {listed(names)}." for frames, names in cameras_by_frames.items()]


def _drop_unmasked_views(take: Take) -> Take:
    if not any(view.mask for views in take.shots.values() for view in views.values()):
        return take
    lacking: dict[str, set[int]] = defaultdict(set)
    kept: dict[int, dict[str, ImageFiles]] = defaultdict(dict)
    for frame, views in take.shots.items():
        for name, view in views.items():
            if view.mask or view.override:
                kept[frame][name] = view
            else:
                lacking[name].add(frame)
    names = {name for views in kept.values() for name in views}
    rig = replace(take.rig, cameras=tuple(camera for camera in take.rig.cameras if camera.name in names))
    return replace(take, rig=rig, shots=dict(kept), warnings=(*take.warnings, *_missing_warnings("mask", lacking)))
