"""Applies a run's stored camera corrections to views."""

from volucap_gs.imaging.correction import Correction
from volucap_gs.runs.records import CameraCorrection
from volucap_gs.scene.view import View


def corrected(view: View, correction: CameraCorrection | None) -> View:
    if correction is None:
        return view
    return Correction.from_degrees(correction.gains, correction.turn_degrees).applied(view)
