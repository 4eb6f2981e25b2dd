"""Warnings about files, from code that has no listener. They go through `logging`, so Python callers see them too."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LOGGER = logging.getLogger("volucap_gs")


class Note(str):
    """A warning that only says what was assumed or done. It does not count against a run's verdict."""


def notice(text: str) -> None:
    _LOGGER.warning(text)


class _Relay(logging.Handler):
    def __init__(self, show: Callable[[str], None]) -> None:
        super().__init__()
        self._show, self._shown = show, set[str]()

    def emit(self, record: logging.LogRecord) -> None:
        if (text := record.getMessage()) not in self._shown:
            self._shown.add(text)
            self._show(text)


@contextmanager
def relay_notices(show: Callable[[str], None]) -> Iterator[None]:
    """Each text is shown once."""
    _LOGGER.addHandler(handler := _Relay(show))
    try:
        yield
    finally:
        _LOGGER.removeHandler(handler)
