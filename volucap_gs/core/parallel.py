"""A thread pool for image work, during which OpenCV and the numba kernels release the GIL."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import cv2

MAX_READERS = 16  # each holds a whole decoded image

Item = TypeVar("Item")
Result = TypeVar("Result")


def usable_cores() -> int:
    """Respects container limits and CPU affinity, on every platform."""
    return cv2.getNumberOfCPUs()


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    if len(items := list(items)) < 2:
        return [work(item) for item in items]
    with ThreadPoolExecutor(min(usable_cores(), MAX_READERS)) as pool:
        return list(pool.map(work, items))
