"""Counts what a GPU could not shorten, while running on a CPU: time outside tensor operations, and uploads."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode

from volucap_gs.render.cpu.backend import CpuBackend

_KERNELS = "rasterize", "image_loss", "blurred", "adam_step", "nearest"


class Work(NamedTuple):
    host_seconds: float  # of CPU, on every thread
    operations: int  # a kernel of the back end, or a backward pass, counts as one
    uploaded_bytes: int


class HostWork(TorchFunctionMode):
    """For the thread that enters it. No other may be busy, except on that one's behalf."""

    def __init__(self) -> None:
        super().__init__()
        self._is_inside = False
        self._restart()

    def _restart(self) -> None:
        self._started, self._device_seconds, self._operations, self._uploaded = time.process_time(), 0.0, 0, 0

    def lap(self) -> Work:
        work = Work(time.process_time() - self._started - self._device_seconds, self._operations, self._uploaded)
        self._restart()
        return work

    def _on_device(self, function: Callable, *args: Any, **kwargs: Any) -> Any:
        if self._is_inside:
            return function(*args, **kwargs)
        self._is_inside, started = True, time.process_time()
        try:
            return function(*args, **kwargs)
        finally:
            self._is_inside = False
            self._device_seconds += time.process_time() - started
            self._operations += 1

    def __torch_function__(self, function: Callable, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        if self._is_inside or function.__name__ == "__get__":
            return function(*args, **kwargs or {})
        result = self._on_device(function, *args, **kwargs or {})
        if function is torch.tensor or (function is torch.Tensor.to and isinstance(args[1], torch.device)):
            self._uploaded += result.nbytes
        return result

    @contextmanager
    def counting(self, backend: CpuBackend) -> Iterator[None]:
        kernels = {name: partial(self._on_device, getattr(backend, name)) for name in _KERNELS}
        with patch.multiple(backend, **kernels), self:
            yield
