import math

import cv2
import numpy as np
import pytest

from tests.support.outfits import BALL, BALL_RADIUS, ball, body, measure, photographed, rig, with_matte
from tests.support.pages import pixels_of
from volucap_gs.imaging.morphology import erode
from volucap_gs.render.renderer import Renderer
from volucap_gs.scene.splats import Splats
from volucap_gs.wardrobe.findings import FindingKind, FindingOutcome
from volucap_gs.wardrobe.page import CaptureInfo, Outfit

SHINY, GLASS = ball(specularity=0.5), ball(opacity=0.03)


def verdicts(metrics):
    return [(finding.kind, finding.outcome) for finding in metrics.findings]


def assert_marks_the_ball(annotation):
    (centre,), _ = annotation.camera.project(BALL[None])
    assert np.linalg.norm((annotation.centre - centre) / annotation.radii) < 1
    assert annotation.radii.max() < 32  # the figure is 120 pixels tall


def test_a_bold_print_with_noise_and_mismatched_cameras_has_no_findings(cpu):
    metrics = measure(photographed(ball(), cpu), ball(), cpu)
    assert verdicts(metrics) == []
    assert [annotation.photograph.is_held_out for annotation, _ in metrics.worst] == [True] * 3
    assert [each.view.camera.name for each in metrics.eval_views] == ["CAM01", "CAM10", "CAM17"]


def test_a_grey_coat_before_a_grey_wall_is_not_see_through(cpu):
    coat = body(((0.52,) * 3, (0.48,) * 3))
    assert verdicts(measure(photographed(ball(), cpu, figure=coat), ball(), cpu, coat)) == []


@pytest.mark.parametrize(
    ("real", "reconstructed", "kind", "outcome"),
    [
        (SHINY, SHINY, FindingKind.SHINY, FindingOutcome.WELL),
        (SHINY, ball(), FindingKind.SHINY, FindingOutcome.BADLY),
        (GLASS, GLASS, FindingKind.SEE_THROUGH, FindingOutcome.WELL),
        (GLASS, ball(), FindingKind.SEE_THROUGH, FindingOutcome.SOLID),
        (ball(), ball((0.8, 0.2, 0.2)), FindingKind.INACCURATE, FindingOutcome.BADLY),
    ],
)
def test_a_prop_gets_one_finding_with_its_outcome(cpu, real, reconstructed, kind, outcome):
    metrics = measure(photographed(real, cpu), reconstructed, cpu)
    assert verdicts(metrics) == [(kind, outcome)]
    assert np.linalg.norm(metrics.findings[0].position - BALL) < BALL_RADIUS
    assert_marks_the_ball(metrics.findings[0].annotation)


def test_a_solid_part_that_comes_out_clear_is_found_without_plates(cpu):
    metrics = measure(photographed(ball((0.9, 0.2, 0.2)), cpu, with_plates=False), GLASS, cpu)
    assert verdicts(metrics) == [(FindingKind.SEE_THROUGH, FindingOutcome.BADLY)]
    assert "studio shows" not in metrics.findings[0].text
    assert not metrics.has_plates
    assert_marks_the_ball(metrics.worst[0][0])


def test_an_edge_saturated_by_a_lamp_is_not_a_finding(cpu):
    photographs = photographed(ball(), cpu)
    for each in photographs:
        if each.is_held_out:
            each.plate[:] = 255
            each.view.colour[~erode(each.view.matte > 128, 2)] = 255
    assert verdicts(measure(photographs, ball(), cpu)) == []


def test_what_no_held_out_camera_sees_is_not_judged(cpu):
    photographs = photographed(SHINY, cpu, held_out=["CAM19"])  # the body hides the ball from it
    assert verdicts(measure(photographs, SHINY, cpu)) == [(FindingKind.SHINY, FindingOutcome.UNJUDGED)]


def test_the_side_that_a_rig_misses_is_poorly_covered(cpu):
    metrics = measure(photographed(ball(), cpu, rig(math.pi * 0.8, 12)), ball(), cpu)
    assert set(verdicts(metrics)) == {(FindingKind.UNCOVERED, None)}
    finding = metrics.findings[0]
    assert finding.position[0] < 0  # the cameras stand on the other side
    assert finding.annotation.photograph is None


def test_faulty_masks_are_named_and_not_blamed_on_the_outfit(cpu):
    photographs = photographed(ball(), cpu)
    for index in (0, 1, 2, 11, 12):
        view = photographs[index].view
        centre = view.camera.project(BALL[None])[0][0].round().astype(int).tolist()
        photographs[index] = with_matte(photographs[index], cv2.circle(view.matte.copy(), centre, 15, 0, -1))
    photographs[9] = with_matte(photographs[9], cv2.circle(photographs[9].view.matte.copy(), (110, 140), 7, 255, -1))
    metrics = measure(photographs, ball(), cpu)
    (finding,) = metrics.findings
    assert finding.kind is FindingKind.MASKS
    assert "In 6 of 24 cameras" in finding.text
    assert all(f"CAM{number:02d}" in finding.text for number in (1, 2, 3, 10, 12, 13))
    assert_marks_the_ball(finding.annotation)

    facts = CaptureInfo("coat", 1, (128, 160), (128, 160), 21, 3, 1, 1, None)
    (marked,) = Outfit.of(facts, metrics, Renderer(Splats.joined(body(), ball()), cpu)).findings
    red, green, blue = np.moveaxis(pixels_of(marked.whole.uri).astype(int), -1, 0)
    ring = np.argwhere((red > 200) & (green > 170) & (blue < 60))[:, ::-1] * 160 / marked.whole.height
    assert ring.mean(0) == pytest.approx(finding.annotation.centre, abs=4)
    assert np.count_nonzero(blue > red + 150) > 1000  # the mask's outline
