"""Workers on other machines, through a Dask scheduler."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from threading import Thread
from typing import Any

from volucap_gs.batch.workers.executor import Worker
from volucap_gs.config.arguments import DaskArguments
from volucap_gs.core.errors import UserError

_CONNECT_SECONDS, _RESTART_SECONDS, _POLL_SECONDS = 15, 60, 1.0


def _connect(address: str, dask: DaskArguments) -> Any:
    try:
        from distributed import Client, Security
    except ImportError:
        raise UserError('--scheduler needs Dask: pip install ".[dask]" here and on every worker.') from None
    given = {"tls_ca_file": dask.tls_ca_file, "tls_client_cert": dask.tls_cert, "tls_client_key": dask.tls_key}
    files: dict[str, Any] = {name: str(path) for name, path in given.items() if path}
    if files and not address.startswith("tls://"):
        raise UserError(f"With the --tls flags, the scheduler's address must start with tls://, but it is {address}.")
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
    is_elastic = True

    def __init__(self, address: str, dask: DaskArguments, device: str) -> None:
        self._client, self._device = _connect(address, dask), device
        self._workers: list[Worker] = []
        self._polled_at = -_POLL_SECONDS
        self._excluded: set[str] = set()

    def alive(self) -> list[Worker]:
        if time.monotonic() - self._polled_at >= _POLL_SECONDS:
            self._polled_at, self._workers = time.monotonic(), []
            with suppress(OSError, AttributeError):  # the scheduler is down; the client reconnects by itself
                if self._client.status == "running":
                    found = self._client.scheduler_info(n_workers=-1).get("workers", {})
                    self._workers = [Worker(address, _name(each), self._device) for address, each in found.items()]
        return [worker for worker in self._workers if worker.key not in self._excluded]

    def submit(self, worker: Worker, job: Callable[[], Any]) -> Future[Any]:
        """Pinned to the worker, since others may not have passed the checks."""
        return self._client.submit(job, workers=[worker.key], key=f"volucap-gs-{time.time_ns()}-{worker.key}")

    def cancel(self, worker: Worker, future: Future[Any]) -> None:
        with suppress(OSError, AttributeError):
            self._client.cancel([future])

    def replace(self, worker: Worker) -> None:
        self._excluded.add(worker.key)
        Thread(target=self._restart, args=(worker.key,), daemon=True).start()

    def _restart(self, address: str) -> None:
        with suppress(Exception):  # it has no nanny or is gone already, so it stays unused
            self._client.restart_workers([address], timeout=_RESTART_SECONDS)
            self._polled_at = -_POLL_SECONDS
            self._excluded.discard(address)  # with a fixed port, the new process has the same address

    def close(self) -> None:
        self._client.close()
