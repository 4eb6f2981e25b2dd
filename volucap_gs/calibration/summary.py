"""The summary that `calib show` prints: a calibration's cameras, and the stage found from them."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from volucap_gs.io.rigs.calibration import read_calibration
from volucap_gs.scene.camera import Camera, Rig, centres_of
from volucap_gs.scene.stage import (
    StageHints,
    StageSpace,
    find_focus,
    find_stage,
    find_up,
    hints_for,
    likely_convention_error,
    meeting_point,
)

JSON_VERSION = 1
_DOUBTFUL_UP = np.cos(np.radians(50))


@dataclass(frozen=True, eq=False)
class StageSummary:
    """A rig's stage, and where each part of it came from."""

    stage: StageSpace
    up_from: str
    scale_from: str
    floor_from: str

    @classmethod
    def of(cls, rig: Rig, given: StageHints) -> Self | None:
        """None if the optical axes do not converge."""
        if (focus := find_focus(rig.stage_cameras)) is None:
            return None
        hints = hints_for(rig, given)

        def source(field: str, otherwise: str) -> str:
            if getattr(hints, field) is None:
                return otherwise
            return "stated by the format" if getattr(given, field) is None else "as given"

        return cls(
            find_stage(rig.stage_cameras, focus, hints),
            source("up", "found from how the cameras are mounted"),
            source("metres_per_unit", "guessed from the rig's size"),
            source("floor", "the calibration's zero"),
        )

    @property
    def up(self) -> NDArray:
        return self.stage.from_calibration.rotation[1] + 0.0

    @property
    def floor(self) -> float | None:
        origin = self.stage.from_calibration.inverse().translation
        return round(float(origin @ self.up), 9) + 0.0 if self.stage.has_floor else None

    def lines(self) -> dict[str, str]:
        axis = int(np.abs(self.up).argmax())
        up = f"{'-+'[int(self.up[axis] > 0)]}{'xyz'[axis]}" if abs(self.up[axis]) == 1 else point_text(self.up, 3)
        scale, height = self.stage.from_calibration.scale, self.stage.focus[1]
        return {
            "Up": f"{up}, {self.up_from}",
            "Scale": f"a unit is {scale:g} m, {self.scale_from}: the cameras are {self.stage.radius:.2f} m away",
            "Floor": "not known: the origin is where the cameras look"
            if self.floor is None
            else f"at {self.floor:g}, {self.floor_from}: the cameras look {height:.2f} m above it",
        }

    def described(self) -> dict[str, Any]:
        return {
            "up": self.up.tolist(),
            "up_from": self.up_from,
            "metres_per_unit": self.stage.from_calibration.scale,
            "scale_from": self.scale_from,
            "floor": self.floor,
            "camera_distance_metres": self.stage.radius,
        }


@dataclass(frozen=True, eq=False)
class CalibrationSummary:
    path: Path
    rig: Rig
    axes_meet: NDArray | None
    world: StageSummary | None
    warnings: list[str]

    def lines(self) -> dict[str, str]:
        lenses = {camera.lens for camera in self.rig.cameras}
        sizes = sorted({f"{lens.width}x{lens.height}" if lens.has_size else "not stated" for lens in lenses})
        lines = {
            "Format": self.rig.format,
            "Cameras": f"{len(self.rig.cameras)}, with {len(lenses)} lens{'es' * (len(lenses) > 1)}",
            "Size": ", ".join(sizes),
        }
        if self.axes_meet is not None:
            lines["Axes meet"] = f"at {point_text(self.axes_meet, 4)}"
        return lines | (self.world.lines() if self.world else {})

    def described(self) -> dict[str, Any]:
        return {
            "version": JSON_VERSION,
            "path": str(self.path),
            "format": self.rig.format,
            "axes_meet": None if self.axes_meet is None else self.axes_meet.tolist(),
            "world": self.world.described() if self.world else None,
            "cameras": [_camera_json(camera) for camera in self.rig.cameras],
            "warnings": self.warnings,
        }


def summarise(path: Path, mapping: str | None, given: StageHints) -> CalibrationSummary:
    rig = read_calibration(path, mapping)
    cameras, world, warnings = rig.cameras, StageSummary.of(rig, given), list(rig.warnings)
    if cause := likely_convention_error(cameras):
        warnings.append(f"The cameras do not stand round one subject, probably because {cause}.")
    elif world is None:
        warnings.append("The cameras do not look at one place, so no stage is found and take cannot use them.")
    elif world.up @ (mounted := find_up(cameras)) < _DOUBTFUL_UP:
        warnings.append(f"The cameras are mounted as if up were {point_text(mounted, 2)}: check --up.")
    forwards = np.array([camera.rotation[2] for camera in cameras])
    return CalibrationSummary(path, rig, meeting_point(centres_of(cameras), forwards, rounds=1), world, warnings)


def point_text(point: NDArray, digits: int) -> str:
    return f"({', '.join(f'{value:z.{digits}f}' for value in point)})"


def _camera_json(camera: Camera) -> dict[str, Any]:
    lens = asdict(camera.lens) | ({} if camera.lens.has_size else {"width": None, "height": None})
    return {
        "name": camera.name,
        **lens,
        "centre": camera.centre.tolist(),
        "cam_from_world": camera.cam_from_world.tolist(),
    }
