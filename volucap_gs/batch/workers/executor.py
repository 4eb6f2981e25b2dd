"""What a batch asks of whatever runs its jobs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol


@dataclass(frozen=True)
class Worker:
    key: str  # of this very process
    name: str  # which outlasts a restart
    device: str
    cores: int | None = None  # if it shares its machine's


class JobFuture(Protocol):
    def done(self) -> bool: ...

    def result(self) -> Any: ...

    def add_done_callback(self, callback: Callable[[Any], object], /) -> object: ...


class Workers(Protocol):
    may_join: bool  # more of them may come while the batch runs

    def present(self) -> list[Worker]:
        """Those that are alive."""

    def submit(self, worker: Worker, job: Callable[[], Any]) -> JobFuture: ...

    def withdraw(self, worker: Worker, future: JobFuture) -> None:
        """Gives up a job that has not begun, or whose worker is gone."""

    def replace(self, worker: Worker) -> None:
        """Ends the process, whatever it is doing. Another may appear under its name."""

    def close(self) -> None: ...
