"""Everything that is measured of one outfit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from volucap_gs.core.errors import FrameError
from volucap_gs.imaging.hull_surface import surface_points
from volucap_gs.imaging.silhouettes import Silhouettes
from volucap_gs.imaging.visual_hull import VisualHull
from volucap_gs.render.renderer import Renderer
from volucap_gs.report.framing import cameras_round
from volucap_gs.scene.stage import StageSpace
from volucap_gs.scene.view import subject_size
from volucap_gs.wardrobe.annotations import Annotation, worst_spots
from volucap_gs.wardrobe.findings import Finding, mask_findings, outfit_findings
from volucap_gs.wardrobe.mask_faults import MINORITY, MaskFault
from volucap_gs.wardrobe.surface_samples import UNITS_ACROSS, SurfaceSamples
from volucap_gs.wardrobe.view_comparison import Photograph, ViewComparison

LOW_ANGLE = -25.0
CLOSE_UPS = 3
_HULL_POINTS = 30_000


@dataclass(frozen=True, eq=False)
class OutfitMetrics:
    findings: list[Finding]
    worst: list[tuple[Annotation, float]]  # with their errors
    judges: list[Photograph]  # the held-out cameras, or else all
    has_plates: bool
    judged_share: float  # of the surface
    height_px: int  # of the subject, in a typical photograph


def measure_outfit(photographs: Sequence[Photograph], renderer: Renderer, stage: StageSpace) -> OutfitMetrics:
    views, positions = [each.view for each in photographs], renderer.positions
    footprints = [np.linalg.norm(view.camera.centre - positions.mean(0)) / view.camera.lens.fx for view in views]
    usual = float(np.median(footprints))
    unit = max(subject_size(views, positions) / UNITS_ACROSS, usual)
    witnesses = [
        ViewComparison.of(each, renderer, max(1, unit / own)) for each, own in zip(photographs, footprints, strict=True)
    ]
    hull, majority = surface_points(VisualHull(views, stage), stage, _HULL_POINTS)[0], Silhouettes(views, MINORITY)
    faults = [MaskFault.of(witness, majority, hull) for witness in witnesses]
    if not (sound := [witness for fault in faults if (witness := fault.sound_part())]):
        raise FrameError("no camera's mask fits the reconstruction; check the masks and the calibration")
    side = round(1.2 * np.ptp(positions, axis=0).max() / unit) + 8
    audience = cameras_round(positions, np.linspace(0, 360, 6, False).tolist(), LOW_ANGLE, side)
    survey = SurfaceSamples(sound, renderer, audience, hull, unit)
    return OutfitMetrics(
        findings=outfit_findings(survey) + mask_findings(faults),
        worst=worst_spots(survey, CLOSE_UPS),
        judges=[each.source for each, is_judge in zip(sound, survey.judges, strict=True) if is_judge],
        has_plates=any(each.plate is not None for each in sound),
        judged_share=float(np.mean(~np.isnan(survey.error))),
        height_px=round(np.ptp(positions[:, 1]) / usual),
    )
