"""A prior's report: whom it was trained on, and what it makes of those whom it held out."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from volucap_gs.pipeline.priors.evaluation import HeldOutPerson
from volucap_gs.prior.enhancer.network import rgba_of
from volucap_gs.report import images
from volucap_gs.report.images import EmbeddedImage
from volucap_gs.report.page import render_page
from volucap_gs.scene.view import View

_SHOWN, _LONG_SIDE = 8, 600


def _embedded(view: View) -> EmbeddedImage:
    image = images.on_background(np.ascontiguousarray(rgba_of(view).permute(1, 2, 0).numpy()))
    return images.embed(images.upright(images.limit_size(image, _LONG_SIDE), view.camera))


def prior_page(people: Sequence[HeldOutPerson], values: Mapping[str, Any]) -> str:
    sheets = [
        (each.name, list(map(_embedded, each.inputs)), list(map(_embedded, each.shown))) for each in people[:_SHOWN]
    ]
    return render_page(
        "volucap_gs.pipeline.priors", "prior.html", title=values["out"].stem, people=people, sheets=sheets, **values
    )
