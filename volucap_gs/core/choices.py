"""The enums of flags and profiles. This module imports nothing heavy, so that `--help` stays fast."""

from enum import StrEnum


class Axes(StrEnum):
    Y_DOWN = "y-down"  # the 3DGS convention; SuperSplat shows it upright
    Y_UP = "y-up"
    Z_UP = "z-up"
    CALIBRATION = "calibration"


class Mode(StrEnum):
    TRACKED = "tracked"
    INDEPENDENT = "independent"
    FOUR_D = "4dgs"


class StrategyName(StrEnum):
    MCMC = "mcmc"
    ADC = "adc"


class PointSource(StrEnum):
    AUTO = "auto"
    HULL = "hull"
    SIFT = "sift"


class MaskSource(StrEnum):
    AUTO = "auto"
    GIVEN = "given"
    PLATE = "plate"
    GIVEN_AND_PLATE = "given+plate"
    SAM = "sam"
    NONE = "none"

    @property
    def reads_given(self) -> bool:
        return self in (MaskSource.AUTO, MaskSource.GIVEN, MaskSource.GIVEN_AND_PLATE)
