"""Codes one group on a thread, so that the device goes on to the next frames. The thread only reads."""

from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait

from volucap_gs.runs.groups import encode_group
from volucap_gs.scene.splat_frame import SplatFrame

_LOOK_SECONDS = 0.2


class GroupCoder:
    def __init__(self, frames: list[int], read: Callable[[int], SplatFrame], quality: float) -> None:
        self.frames, self._read, self._at, self._is_wanted = frames, read, frames[0], True
        pool = ThreadPoolExecutor(1, "coder")
        self._blob = pool.submit(encode_group, map(self._frame, frames), quality)
        pool.shutdown(wait=False)

    def _frame(self, number: int) -> SplatFrame:
        if not self._is_wanted:
            raise CancelledError
        self._at = number
        return self._read(number)

    @property
    def is_done(self) -> bool:
        return self._blob.done()

    def blob(self, show: Callable[[str], None]) -> bytes:
        """Waits. `show` is called on the caller's thread, and only when the work has moved on."""
        shown = None
        while not self.is_done:
            if shown != self._at:
                shown = self._at
                show(f"coding frame {shown}")
            wait([self._blob], _LOOK_SECONDS)
        return self._blob.result()

    def abandon(self) -> None:
        self._is_wanted = False
