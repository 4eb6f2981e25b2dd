"""Edits of trained takes, measured in images from cameras that the rig lacks."""

import cv2
import numpy as np
import pytest

from tests.support.gltf import shown_meshes, validate_glb
from tests.support.judge import volucap
from tests.support.masks import read_mask
from tests.support.sequences import images_of
from volucap_gs import edit_sequence, export_sequence, open_sequence
from volucap_gs.io.takes.folder import open_take
from volucap_gs.render.renderer import Renderer
from volucap_gs.scene.viewpoint import Extent

pytestmark = pytest.mark.acceptance


def trained(take, out):
    volucap("take", take, "--out", out, "--axes", "calibration", "--device", "cpu")
    return open_sequence(out)


def test_placing_and_grading_cost_little_size_and_no_quality(tracked_rec008, tmp_path, cpu):
    source = open_sequence(tracked_rec008[0])
    plain = export_sequence(source, tmp_path / "plain.vgs").bytes
    edited = export_sequence(source, tmp_path / "edited.vgs", turn=90, move="1,0,0", exposure=0.3).bytes
    before, after = (
        Renderer(splats, cpu).image(Extent([splats]).seen_from(4, angle).camera((450, 600)), None).astype(float)
        for splats, angle in [
            (source.at(6).splats, 20),
            (edit_sequence(source, turn=90, move="1,0,0").at(6).splats, 110),
        ]
    )
    error = np.square(before - after)[before[..., 3] > 128].mean()
    print(f"\n{edited / plain:.3f} of the size; turned, {10 * np.log10(255**2 / max(error, 1e-6)):.0f} dB")
    assert edited <= 1.25 * plain and error <= 255**2 / 10**4.5


def is_red(colours):
    return (colours[..., 0] > 1.9 * colours[..., 1]) & (colours[..., 0] > 0.15)


def is_orange_or_cyan(colours):
    red, green, blue = np.moveaxis(colours[..., :3], -1, 0)
    return (red - blue > 0.45) & (green > 0.35) | (blue - red > 0.35) & (green > 0.35)


def removal_errors(source, pick, has_ball_colour):
    """In the worst frame: the share of the ball's pixels that stay, and of the performers' that change."""
    edited, shares = edit_sequence(source, remove_object=pick), []
    for frame in source:
        counts = np.zeros(4)
        for angle in np.radians([20, 110, 200, 290]):
            before, after = images_of([frame, edited.at(frame.number)], (np.sin(angle), -0.2, np.cos(angle)), 0.005)
            coloured = cv2.morphologyEx(has_ball_colour(before).view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3)))
            # With the seams between its colours, and its soft edge.
            ball = cv2.dilate(cv2.morphologyEx(coloured, cv2.MORPH_CLOSE, np.ones((7, 7))), np.ones((5, 5))) > 0
            people, is_changed = (before[..., 3] > 0.5) & ~ball, np.abs(after - before).max(2) > 0.15
            counts += (
                (has_ball_colour(after) & (coloured > 0)).sum(),
                coloured.sum(),
                (is_changed & people).sum(),
                people.sum(),
            )
        shares.append([counts[0] / counts[1] if counts[1] > 500 else 0, counts[2] / counts[3]])
    print(f"\n{pick}: {np.max(shares, 0).round(4)}")
    return np.max(shares, 0)


def picks_of(source, number, has_ball_colour, reach):
    """A point on the ball, and a loose box round it."""
    splats = source.at(number).splats
    points = splats.means[has_ball_colour(splats.base_colours) & (splats.opacity_logits > 0)]
    centre = np.median(points, 0)
    point = points[np.linalg.norm(points - centre, axis=1).argmin()]
    return [
        f"{number}:{','.join(map(str, each.round(3)))}" for each in (point, np.append(centre - reach, centre + reach))
    ]


def test_rec014s_ball_is_removed(reference, runs):
    source = trained(reference / "takes" / "REC014", runs / "REC014_tracked")
    for pick in picks_of(source, 5, is_orange_or_cyan, 0.13):
        assert (removal_errors(source, pick, is_orange_or_cyan) <= [0.05, 0.01]).all()


def test_courts_ball_is_removed_in_flight_and_in_the_hands(real_takes, runs):
    source = trained(real_takes / "COURT", runs / "COURT")
    for pick in (*picks_of(source, 3, is_red, 0.16), *picks_of(source, 20, is_red, 0.16)):
        assert (removal_errors(source, pick, is_red) <= [0.05, 0.01]).all()


def test_the_proxy_fits_the_masks(reference, tracked_rec008, tmp_path):
    source, take, overlaps = open_sequence(tracked_rec008[0]), open_take(reference / "takes" / "REC008"), []
    validate_glb(path := export_sequence(source, tmp_path / "proxy.glb").out)
    for number in source.frames:
        ((vertices, triangles),) = shown_meshes(path, (number - 0.5) / source.fps)
        assert len(triangles) <= 10_000
        for camera in take.rig.cameras:
            mask = read_mask(take.shots[number][camera.name].mask)
            pixels = camera.project(source.facts.export_from_stage("calibration").apply(vertices))[0]
            drawn = np.zeros(np.multiply(mask.shape, 4), np.uint8)
            for corners in np.rint(16 * (4 * pixels - 0.5)).astype(np.int32)[triangles]:
                cv2.fillConvexPoly(drawn, corners, 255, shift=4)
            drawn = cv2.resize(drawn, mask.shape[::-1], interpolation=cv2.INTER_AREA) > 127
            overlaps.append((drawn & mask).sum() / (drawn | mask).sum())
    print(f"\nIoU {np.mean(overlaps):.3f}, and {min(overlaps):.3f} at worst")
    assert min(overlaps) >= 0.93
