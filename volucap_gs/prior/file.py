"""The `.prior` file: safetensors, with a JSON header among its arrays. See docs/priors.md."""

from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from volucap_gs.avatar.file import TrainedOn
from volucap_gs.body.surface import BodySurface
from volucap_gs.config.prior_settings import PriorSettings
from volucap_gs.core.checksums import checksum
from volucap_gs.core.errors import UserError
from volucap_gs.io.array_file import read_with_header, write_with_header
from volucap_gs.prior.enhancer.backbone import backbone_shapes
from volucap_gs.prior.enhancer.network import enhancer_shapes
from volucap_gs.prior.network import prior_shapes
from volucap_gs.prior.unet import Shapes
from volucap_gs.scene.expression import EXPRESSION_NAMES
from volucap_gs.scene.humanoid import NAMES

VERSION = 1
SUFFIX = ".prior"


def body_checksum(surface: BodySurface) -> str:
    """Of what a prior relies on, and every performer shares: the mesh, its UV map, the joints and the expressions."""
    arrays = surface.quads, 1e4 * surface.quad_uvs + 0.37  # no UV then lies on a step of the rounding
    return checksum(
        b"".join(each.astype("<i4").tobytes() for each in arrays) + " ".join(NAMES + EXPRESSION_NAMES).encode()
    )


class Header(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    format: Literal["volucap-prior"] = "volucap-prior"
    version: Annotated[int, Field(ge=1)] = VERSION
    body: str
    settings: PriorSettings
    seed: int
    trained_on: list[TrainedOn]
    held_out: list[TrainedOn]

    @property
    def layout(self) -> dict[str, Shapes]:
        width, enhancer_width = self.settings.prior_width, self.settings.enhancer_width
        return {
            "start": prior_shapes(width),
            "enhancer": enhancer_shapes(enhancer_width),
            "backbone": backbone_shapes(),
        }


class Prior(NamedTuple):
    header: Header
    start: dict[str, NDArray]  # each network's weights
    enhancer: dict[str, NDArray]
    backbone: dict[str, NDArray]

    def require_body(self, surface: BodySurface, path: Path) -> None:
        if self.header.body != (own := body_checksum(surface)):
            raise UserError(
                f"{path} was trained for another body model ({self.header.body}, where this program has {own}): "
                "train it again with `volucap-gs prior train`."
            )


def write_prior(path: Path, prior: Prior) -> None:
    arrays = {
        f"{part}/{name}": each.astype("f4") for part in Prior._fields[1:] for name, each in getattr(prior, part).items()
    }
    write_with_header(path, arrays, prior.header)


def read_prior(path: Path) -> Prior:
    if not path.is_file():
        raise UserError(f"{path} is not a file: make a prior with `volucap-gs prior train`.")
    try:
        arrays, header = read_with_header(path, Header, VERSION)
        parts = []
        for part, shapes in header.layout.items():
            parts.append(own := {name: arrays[f"{part}/{name}"] for name in shapes})
            if any(
                (each.dtype, each.shape) != ("f4", shapes[name]) or not np.isfinite(each).all()
                for name, each in own.items()
            ):
                raise ValueError(part)
    except (KeyError, TypeError, ValueError, RecursionError):
        raise UserError(f"{path} is damaged, or is no prior: copy it again, or train it again.") from None
    return Prior(header, *parts)
