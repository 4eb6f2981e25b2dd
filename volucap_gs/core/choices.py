"""The enums of flags and profiles, and the export presets. Nothing heavy is imported, so `--help` stays fast."""

from enum import StrEnum
from typing import NamedTuple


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


class Format(StrEnum):
    VGS = "vgs"
    PLY = "ply"
    COMPRESSED_PLY = "compressed-ply"
    SPZ = "spz"
    USD = "usd"
    WEB = "web"
    GLTF = "gltf"

    @property
    def is_coded(self) -> bool:
        return self in (Format.VGS, Format.WEB)

    @property
    def is_on_stage(self) -> bool:
        """Always Y up and in metres."""
        return self.is_coded or self is Format.GLTF


class Importer(StrEnum):
    SUPERSPLAT = "supersplat"
    UNITY = "unity"
    UNREAL = "unreal"
    HOUDINI = "houdini"
    NUKE = "nuke"
    WEB = "web"


class ImporterPreset(NamedTuple):
    """What an importer reads. All of them take metres. docs/export.md names the sources."""

    format: Format
    axes: Axes
    advice: str = ""
    is_left_handed: bool = False  # and does not convert right-handed input
    assumes_sh_3: bool = False


IMPORTER_PRESETS = {
    Importer.SUPERSPLAT: ImporterPreset(
        Format.COMPRESSED_PLY, Axes.Y_DOWN, "Drop all the files on SuperSplat at once, then press play."
    ),
    Importer.UNITY: ImporterPreset(
        Format.PLY,
        Axes.Y_UP,
        "With the UnityGaussianSplatting package, create an asset from a file, and leave the object's transform reset.",
        is_left_handed=True,
        assumes_sh_3=True,
    ),
    Importer.UNREAL: ImporterPreset(
        Format.PLY, Axes.Y_DOWN, "Import with the UnrealSplat or NanoGS plugin, which converts axes and units itself."
    ),
    Importer.HOUDINI: ImporterPreset(Format.USD, Axes.Y_UP, "In Solaris, load it with a Sublayer node."),
    Importer.NUKE: ImporterPreset(
        Format.USD, Axes.Y_UP, "Import it into the USD 3D system, and render it with SplatRender."
    ),
    Importer.WEB: ImporterPreset(Format.WEB, Axes.Y_UP),
}

# The first suffix of each format is the default.
SUFFIXES = {
    Format.COMPRESSED_PLY: (".compressed.ply",),
    Format.PLY: (".ply",),
    Format.SPZ: (".spz",),
    Format.VGS: (".vgs",),
    Format.USD: (".usd", ".usdc", ".usda"),
    Format.WEB: (".html", ".htm"),
    Format.GLTF: (".glb",),
}


class Orientation(StrEnum):
    AUTO = "auto"
    STORED = "stored"
    FLAG = "flag"


class ColourMatrix(StrEnum):
    BT601 = "601"
    BT709 = "709"


class Part(StrEnum):
    """Of a performer, that an avatar is made of."""

    BODY = "body"
    HEAD = "head"


class PriorUse(StrEnum):
    START = "start"
    ENHANCER = "enhancer"
    BOTH = "both"
