"""The interface that local processes and a Dask cluster both implement."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Protocol


@dataclass(frozen=True)
class Worker:
    key: str  # identifies the process
    name: str  # stays the same after a restart
    device: str
    cores: int | None = None  # its allowance, if workers share a machine


class Workers(Protocol):
    is_elastic: bool  # workers may be added while the batch runs

    def alive(self) -> list[Worker]: ...

    def submit(self, worker: Worker, job: Callable[[], Any]) -> Future[Any]: ...

    def cancel(self, worker: Worker, future: Future[Any]) -> None:
        """Cancels a job that has not started, or whose worker is gone."""

    def replace(self, worker: Worker) -> None:
        """Kills the process. A new one may appear under the same name."""

    def close(self) -> None: ...
