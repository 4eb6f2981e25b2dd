"""What the viewer's page sends. `player/src/studio/api.ts` is the other side."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from volucap_gs.scene.camera_path import Keyframe
from volucap_gs.scene.viewpoint import Viewpoint

_MAX_STILL_PX = 8192

Point = tuple[float, float, float]
Degrees = Annotated[float, Field(ge=-180, le=180)]
Side = Annotated[int, Field(ge=1, le=_MAX_STILL_PX)]


class Message(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, allow_inf_nan=False)


class ViewpointMessage(Message):
    position: Point
    look_at: Point
    fov: float = Field(gt=0, lt=180)

    @model_validator(mode="after")
    def _has_a_direction(self) -> Self:
        if self.position == self.look_at:
            raise ValueError("it looks at its own position")
        return self

    def loaded(self) -> Viewpoint:
        return Viewpoint(np.array(self.position), np.array(self.look_at), self.fov)


class Content(Message):
    """What the page shows."""

    frame: float
    background: str | None
    crop: tuple[float, float, float, float, float, float] | None = None


class PhotographRequest(Content):
    camera: str


class StillRequest(Content):
    size: tuple[Side, Side]
    viewpoint: ViewpointMessage


class CropText(Message):
    text: str | None


class EditMessage(Message):
    values: dict[str, Any]  # by the edit file's keys
    is_as_shot: bool = False


class PoseMessage(Message):
    degrees: dict[str, tuple[Degrees, Degrees, Degrees]]  # by joint


class PickRequest(Message):
    frame: int
    origin: Point
    direction: Point


class Key(Message):
    seconds: float
    viewpoint: ViewpointMessage
    frame: float

    def loaded(self) -> Keyframe:
        return Keyframe(self.seconds, self.viewpoint.loaded(), self.frame)


class Keys(Message):
    keys: list[Key]
