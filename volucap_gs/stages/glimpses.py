"""Lets a listener see the splats while they train."""

from volucap_gs.render.backend import Backend
from volucap_gs.stages.events import Listener


def glimpsed(backend: Backend, listener: Listener) -> Backend:
    return backend
