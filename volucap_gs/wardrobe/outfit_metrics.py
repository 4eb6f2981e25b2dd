"""Everything that is measured of one outfit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from volucap_gs.core.errors import FrameError
from volucap_gs.imaging.hull_surface import surface_points
from volucap_gs.imaging.silhouettes import Silhouettes
from volucap_gs.imaging.visual_hull import VisualHull
from volucap_gs.render.renderer import Renderer
from volucap_gs.report.framing import orbit_cameras
from volucap_gs.scene.stage import StageSpace
from volucap_gs.scene.view import subject_size
from volucap_gs.wardrobe.annotations import Annotation, worst_patches
from volucap_gs.wardrobe.findings import OutfitFinding, mask_findings, outfit_findings
from volucap_gs.wardrobe.mask_faults import MAX_OMITTING_FRACTION, MaskFault
from volucap_gs.wardrobe.surface_samples import UNITS_ACROSS, SurfaceSamples
from volucap_gs.wardrobe.view_comparison import Photograph, ViewComparison

LOW_ANGLE = -25.0
CLOSE_UPS = 3
_HULL_POINTS = 30_000


@dataclass(frozen=True, eq=False)
class OutfitMetrics:
    findings: list[OutfitFinding]
    worst: list[tuple[Annotation, float]]  # with their errors
    eval_views: list[Photograph]  # the held-out cameras, or else all
    has_plates: bool
    evaluated_fraction: float  # of the surface
    height_px: int  # of the subject, in a typical photograph


def measure_outfit(photographs: Sequence[Photograph], renderer: Renderer, stage: StageSpace) -> OutfitMetrics:
    views, positions = [each.view for each in photographs], renderer.positions
    footprints = [np.linalg.norm(view.camera.centre - positions.mean(0)) / view.camera.lens.fx for view in views]
    typical = float(np.median(footprints))
    unit = max(subject_size(views, positions) / UNITS_ACROSS, typical)
    comparisons = [
        ViewComparison.of(each, renderer, max(1, unit / own)) for each, own in zip(photographs, footprints, strict=True)
    ]
    hull = surface_points(VisualHull(views, stage), stage, _HULL_POINTS)[0]
    majority = Silhouettes(views, MAX_OMITTING_FRACTION)
    faults = [MaskFault.of(comparison, majority, hull) for comparison in comparisons]
    if not (usable := [comparison for fault in faults if (comparison := fault.without_faults())]):
        raise FrameError("no camera's mask fits the reconstruction; check the masks and the calibration")
    side = round(1.2 * np.ptp(positions, axis=0).max() / unit) + 8
    virtual_cameras = orbit_cameras(positions, np.linspace(0, 360, 6, False).tolist(), LOW_ANGLE, side)
    samples = SurfaceSamples(usable, renderer, virtual_cameras, hull, unit)
    return OutfitMetrics(
        findings=outfit_findings(samples) + mask_findings(faults),
        worst=worst_patches(samples, CLOSE_UPS),
        eval_views=[each.source for each, is_eval in zip(usable, samples.is_eval_view, strict=True) if is_eval],
        has_plates=any(each.plate is not None for each in usable),
        evaluated_fraction=float(np.mean(~np.isnan(samples.error))),
        height_px=round(np.ptp(positions[:, 1]) / typical),
    )
