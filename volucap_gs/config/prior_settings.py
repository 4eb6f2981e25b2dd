"""The size of a prior and of its training, which a profile may give."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from volucap_gs.core.parsing import parse_count

_Steps = Annotated[int, BeforeValidator(parse_count), Field(ge=1, le=10_000_000)]
_Width = Annotated[int, Field(ge=4, le=256)]


class PriorSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    prior_texels: Annotated[int, Field(ge=64, le=1024, multiple_of=32)] = 256  # along the UV map's side
    prior_width: _Width = 16  # channels of the U-Net's first level
    prior_steps: _Steps = 3000  # more risk overfitting to two dozen people
    enhancer_width: _Width = 16
    enhancer_steps: _Steps = 1500

    @property
    def pixels_a_metre(self) -> int:
        """Of the pictures that it is trained on. A texel then covers one to three pixels."""
        return self.prior_texels
