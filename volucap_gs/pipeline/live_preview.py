"""Lets a listener see the splats while they train."""

import time
from typing import Any, cast

from volucap_gs.render.backend import Backend, SplatTensors
from volucap_gs.runs.events import Listener, Previewed

LEAST_SECONDS = 1.5
TIME_SHARE = 0.01  # the most of a job's time that goes on copying, however many splats it has


class _Glimpsed:
    def __init__(self, backend: Backend, listener: Listener) -> None:
        self._backend, self._tell, self._due = backend, listener, 0.0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)

    def rasterize_crops(self, splats: SplatTensors, *arguments: Any, **options: Any) -> Any:
        """Only the training loop draws this way; other renders may be of a few splats, or of another frame."""
        if (began := time.monotonic()) >= self._due:
            plain = SplatTensors(*(part.detach() for part in splats))
            self._tell(Previewed(plain._replace(sh_rest=plain.sh_rest[:, :0]).to_splats()))
            self._due = began + max(LEAST_SECONDS, (time.monotonic() - began) / TIME_SHARE)
        return self._backend.rasterize_crops(splats, *arguments, **options)


def glimpsed(backend: Backend, listener: Listener) -> Backend:
    """The same back end, with the same results."""
    return cast(Backend, _Glimpsed(backend, listener))
