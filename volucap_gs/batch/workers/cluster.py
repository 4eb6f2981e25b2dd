"""Workers on other machines, through a Dask scheduler."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Thread
from typing import Any

from volucap_gs.batch.workers.executor import JobFuture, Worker
from volucap_gs.core.errors import UserError

_CONNECT_SECONDS, _RESTART_SECONDS, _ASK_SECONDS = 15, 60, 1.0


@dataclass(frozen=True)
class Tls:
    ca_file: Path | None = None
    cert: Path | None = None
    key: Path | None = None


def _connect(address: str, tls: Tls) -> Any:
    try:
        from distributed import Client, Security
    except ImportError:
        raise UserError('--scheduler needs Dask: pip install ".[dask]" here and on every worker.') from None
    given = {"tls_ca_file": tls.ca_file, "tls_client_cert": tls.cert, "tls_client_key": tls.key}
    files: dict[str, Any] = {name: str(path) for name, path in given.items() if path}
    if files and not address.startswith("tls://"):
        raise UserError(f"With the --tls flags, the scheduler's address starts with tls://, unlike {address}.")
    try:
        security = Security(require_encryption=True, **files) if files else None
        return Client(address, timeout=_CONNECT_SECONDS, security=security, set_as_default=False, name="volucap-gs")
    except (OSError, ValueError, TypeError, RuntimeError, AssertionError) as error:
        raise UserError(
            f"No Dask scheduler answers at {address} ({str(error)[:200]}): "
            "check that it runs, the address, the firewall and the --tls flags."
        ) from None


def _name(worker: dict[str, Any]) -> str:
    """Dask numbers the workers that it starts itself."""
    return f"{worker['host']}#{worker['name']}" if str(worker["name"]).isdigit() else str(worker["name"])


class DaskWorkers:
    may_join = True

    def __init__(self, address: str, tls: Tls, device: str) -> None:
        self._client, self._device = _connect(address, tls), device
        self._workers: list[Worker] = []
        self._asked_at = -_ASK_SECONDS
        self._retired: set[str] = set()

    def present(self) -> list[Worker]:
        if time.monotonic() - self._asked_at >= _ASK_SECONDS:
            self._asked_at, self._workers = time.monotonic(), []
            with suppress(OSError, AttributeError):  # the scheduler is away, and the client keeps trying it
                found = self._client.scheduler_info(n_workers=-1).get("workers", {}) if self._is_connected() else {}
                self._workers = [Worker(address, _name(each), self._device) for address, each in found.items()]
        return [worker for worker in self._workers if worker.key not in self._retired]

    def _is_connected(self) -> bool:
        return bool(self._client.status == "running")

    def submit(self, worker: Worker, job: Callable[[], Any]) -> JobFuture:
        """Only a worker that has passed the checks may run it."""
        return self._client.submit(job, workers=[worker.key], key=f"volucap-gs-{time.time_ns()}-{worker.key}")

    def withdraw(self, worker: Worker, future: JobFuture) -> None:
        with suppress(OSError, AttributeError):
            self._client.cancel([future])

    def replace(self, worker: Worker) -> None:
        self._retired.add(worker.key)
        Thread(target=self._restart, args=(worker.key,), daemon=True).start()

    def _restart(self, address: str) -> None:
        with suppress(Exception):  # it has no nanny or is gone already, and stays retired
            self._client.restart_workers([address], timeout=_RESTART_SECONDS)
            self._asked_at = -_ASK_SECONDS
            self._retired.discard(address)  # with a fixed port, its successor has the same address

    def close(self) -> None:
        self._client.close()
