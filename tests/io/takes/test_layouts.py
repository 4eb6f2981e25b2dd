import json

import pytest

from tests.io.media.test_video import greys
from tests.io.samples import save_image
from tests.io.takes.test_folder import make_take
from tests.support.videos import write_video
from volucap_gs.core.errors import UserError
from volucap_gs.io.takes import layouts
from volucap_gs.io.takes.folder import open_take
from volucap_gs.io.takes.options import TakeOptions, TakeSources
from volucap_gs.io.takes.search import find_take
from volucap_gs.scene.take import ImageFiles


def laid_out(folder, *shapes, labels=("cam_1", "cam_2"), frames=(9, 10, 11)):
    make_take(folder, labels, frames=())
    for shape in shapes:
        for camera in labels:
            for frame in frames:
                save_image(folder / shape.format(c=camera, f=frame))
    return folder


def assert_found(take, image, mask=None):
    assert (take.frames, take.warnings) == ([9, 10, 11], ())
    for frame, shots in take.shots.items():
        for camera in "cam_1", "cam_2":
            paths = (shape and take.folder / shape.format(c=camera, f=frame) for shape in (image, mask))
            assert shots[camera] == ImageFiles(*paths)


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("frames/{f:06d}/{c}.jpg", "masks/{f:06d}/{c}.png"),
        ("Frames/frame_{f}/{c}.TIF", "masks/frame_{f}/{c}.TIF.png"),
        ("frames/{f:04d}/{c}_{f:04d}.png", "masks/{c}/{f}.png"),
        ("images/{c}/{f:06d}.jpg", "masks/{f}/{c}_mask.png"),
        ("{c}/{f}.jpg", "masks/{c}_{f:03d}.png"),
        ("{c}/{f}.jpg", "masks/{c}_{f:03d}_mask.png"),
        ("{f:05d}/{c}.jpg", None),
    ],
)
def test_layouts_that_need_no_pattern(tmp_path, image, mask):
    assert_found(open_take(laid_out(tmp_path, *filter(None, (image, mask)))), image, mask)


@pytest.mark.parametrize(
    ("image", "pattern"),
    [
        ("all/{c}_{f:04d}.jpg", "all/{camera}_{frame}.jpg"),
        ("shot 3 (ü)/f{f}/img-{c}.JPG", ".\\Shot 3 (Ü)\\f{frame}\\img-{Camera}.jpg"),
        ("{c}/rgb/{c}.take7.{f:06d}.png", "{camera}/*/{camera}.*{frame:06d}.*"),
    ],
)
def test_any_layout_by_pattern(tmp_path, image, pattern):
    options = TakeOptions(TakeSources(pattern=pattern, mask_pattern="mattes/{frame}-{camera}.png"))
    take = open_take(laid_out(tmp_path, image, "mattes/{f}-{c}.png"), options)
    assert_found(take, image, "mattes/{f}-{c}.png")


@pytest.mark.parametrize(
    ("pattern", "fault"),
    [
        ("all/{frame}.jpg", "no {camera}"),
        ("all/{cam}_{frame}.jpg", "{cam} is neither"),
        ("all/{camera}{frame}.jpg", "need a separator"),
        ("D:\\all\\{camera}_{frame}.jpg", "inside the take"),
        ("../{camera}_{frame}.jpg", "inside the take"),
        ("all/*a*a*a*a*a{camera}_{frame}", "more than 6"),
        ("none/{camera}_{frame}.jpg", "Nothing in .* matches --pattern"),
        (None, "has no frames.*--pattern"),
    ],
)
def test_a_bad_pattern_is_explained(tmp_path, pattern, fault):
    with pytest.raises(UserError, match=fault):
        open_take(laid_out(tmp_path, "all/{c}_{f}.jpg"), TakeOptions(TakeSources(pattern=pattern)))


def test_a_studio_pattern_is_ignored_for_a_take_that_it_does_not_match(tmp_path):
    options = TakeOptions(shared=TakeSources(pattern="all/{camera}_{frame}.jpg"))
    assert_found(open_take(laid_out(tmp_path, "frames/{c}/{f}.jpg"), options), "frames/{c}/{f}.jpg")


@pytest.mark.parametrize("frames", [(1, 2, 3), (1, 2, 3, 4, 5), (1, 2)])
@pytest.mark.parametrize("shape", ["frames/{c}/{f:06d}.jpg", "frames/{f:06d}/{c}.jpg"])
def test_numbered_cameras_are_not_taken_for_frames(tmp_path, shape, frames):
    take = open_take(laid_out(tmp_path, shape, labels="123", frames=frames))
    assert take.shots[2]["3"].image == tmp_path / shape.format(c=3, f=2)


def test_cameras_and_frames_numbered_alike_need_a_pattern(tmp_path):
    laid_out(tmp_path, "frames/{c}/{f}.jpg", labels="123", frames=(1, 2, 3))
    with pytest.raises(UserError, match=r"could be cameras or frames.*--pattern"):
        open_take(tmp_path)


def test_too_many_files_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(layouts, "MAX_FILES", 5)
    for pattern in None, "frames/{camera}/{frame}.jpg":
        with pytest.raises(UserError, match="more than 5 files"):
            open_take(laid_out(tmp_path, "frames/{c}/{f}.jpg"), TakeOptions(TakeSources(pattern=pattern)))


@pytest.mark.parametrize(
    ("shape", "count"),
    [("{c}.jpg", 1), ("{c}/empty.png", 1), ("{c}/{f}.jpg", 9), ("{f}/{c}.jpg", 9), ("frames/{c}/{f}.jpg", 9)],
)
def test_clean_plates_in_any_layout(tmp_path, shape, count):
    plates = laid_out(tmp_path / "empty stage", shape, frames=range(1, 13))
    take = open_take(laid_out(tmp_path / "take", "frames/{c}/{f}.jpg"), TakeOptions(TakeSources(cleanplate=plates)))
    assert (len(take.plates["cam_2"]), take.plates["cam_2"][-1].image) == (
        count,
        plates / shape.format(c="cam_2", f=12),
    )


def test_a_clean_plate_may_be_a_video_and_a_lacking_one_is_named(tmp_path):
    write_video(laid_out(tmp_path, "frames/{c}/{f}.jpg") / "CleanPlate/cam_1.mp4", greys(17))
    take = open_take(tmp_path)
    assert [shot.video_index for shot in take.plates["cam_1"]] == list(range(0, 17, 2))
    assert take.warnings == (f"No clean plate in {tmp_path / 'CleanPlate'} for: cam_2.",)


def test_a_flag_wins_over_the_takes_own_files_and_those_over_the_studios(tmp_path):
    take = laid_out(tmp_path / "take", "frames/{c}/{f}.jpg", "cleanplate/{c}.jpg")
    day = laid_out(tmp_path / "day", "cleanplate/{c}.jpg")
    sources = TakeSources(calibration=day / "calibration.xml", cleanplate=day / "cleanplate")
    for options, folder in (TakeOptions(given=sources), day), (TakeOptions(shared=sources), take):
        opened = open_take(take, options)
        assert (opened.calibration.parent, opened.plates["cam_1"][0].image.parents[1]) == (folder, folder)


def test_a_take_of_no_usual_shape_is_found_by_its_short_name(tmp_path):
    (tmp_path / "REC012_dance/raw").mkdir(parents=True)
    assert find_take("rec012", tmp_path) == tmp_path / "REC012_dance"


@pytest.mark.parametrize("mask", ["masks/{c}.png", "masks/{c}-{f}.png", "masks/person/{c}/{f}.png"])
def test_masks_in_an_unknown_layout_are_an_error_even_with_a_plate(tmp_path, mask):
    with pytest.raises(UserError, match=r"No mask in .*--mask-pattern"):
        open_take(laid_out(tmp_path, "frames/{c}/{f}.jpg", "cleanplate/{c}.jpg", mask))


def test_an_empty_masks_folder_is_not_an_error(tmp_path):
    (laid_out(tmp_path, "frames/{c}/{f}.jpg") / "masks/cam_1").mkdir(parents=True)
    assert not open_take(tmp_path).masked


def test_masks_with_offset_frame_numbers_are_refused(tmp_path):
    laid_out(tmp_path, "frames/{c}/{f}.jpg", frames=(1, 2, 3))
    laid_out(tmp_path, "masks/{c}/{f}.png", frames=(0, 1, 2))
    with pytest.raises(UserError, match="numbered 0-2, but its images 1-3"):
        open_take(tmp_path)


@pytest.mark.parametrize("first", [0, 1])
def test_a_videos_masks_may_count_from_zero(tmp_path, first):
    laid_out(tmp_path, "masks/{c}/{f}.png", frames=range(first, first + 3))
    for name in "cam_1", "cam_2":
        write_video(tmp_path / f"{name}.mp4", greys(3))
    take = open_take(tmp_path)
    assert [int(take.shots[frame]["cam_2"].mask.stem) - first for frame in take.frames] == [0, 1, 2]
    assert sum("count from 0" in warning for warning in take.warnings) == 1 - first


def test_a_studio_mapping_is_ignored_for_a_takes_own_calibration_in_another_format(tmp_path):
    folder = laid_out(tmp_path, "frames/{c}/{f}.jpg")
    take = open_take(folder, TakeOptions(shared=TakeSources(mapping="qualisys")))
    assert (len(take.rig.cameras), take.mapping) == (2, None)
    with pytest.raises(UserError, match="mapping finds no camera"):
        open_take(folder, TakeOptions(given=TakeSources(mapping="qualisys")))


def test_a_take_with_no_readable_image_and_no_stated_size_is_refused(tmp_path):
    laid_out(tmp_path, "frames/{c}/{f}.jpg", "cleanplate/{c}.jpg")
    (tmp_path / "calibration.xml").unlink()
    camera = {"K": [50, 0, 20, 0, 50, 15, 0, 0, 1], "D": [0] * 5, "R": [0, 0, 0], "T": [0, 0, 3]}
    (tmp_path / "calibration.json").write_text(json.dumps({"cam_1": camera, "cam_2": camera}))
    assert open_take(tmp_path).rig.cameras[0].lens.width == 40
    for path in tmp_path.glob("frames/*/*"):
        path.write_bytes(b"")
    with pytest.raises(UserError, match=r"No image in .* can be read"):
        open_take(tmp_path)
