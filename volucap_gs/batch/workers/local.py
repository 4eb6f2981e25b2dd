"""One worker process for each device of this machine."""

import os
import shutil
import signal
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from itertools import count
from typing import Any

import psutil
from loky import ProcessPoolExecutor

from volucap_gs.batch.workers.executor import Worker
from volucap_gs.batch.workers.tasks import card_count
from volucap_gs.core.parallel import usable_cores


def _init_worker(batch_pid: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and the batch's process handles it
    threading.Thread(target=_exit_with_parent, args=(batch_pid,), daemon=True).start()


def _exit_with_parent(batch_pid: int) -> None:
    """A worker whose batch was killed would hold its card for ever."""
    try:
        batch = psutil.Process(batch_pid)
        while batch.is_running() and batch.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    finally:
        os._exit(1)


def _new_pool() -> ProcessPoolExecutor:
    """One pool for each worker, since one dead process breaks all the jobs of its pool."""
    no_limit = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}  # or loky restarts a process that grows by 300 MB
    return ProcessPoolExecutor(1, initializer=_init_worker, initargs=(os.getpid(),), env=no_limit)


def _find_devices(wanted: str, pool: ProcessPoolExecutor) -> list[str]:
    """If there is a driver but torch sees no card, this chooses cuda:0, so that the check fails and says why."""
    if cards := pool.submit(card_count).result():
        return [f"cuda:{index}" for index in range(cards)]
    return ["cuda:0" if wanted == "cuda" or shutil.which("nvidia-smi") else "cpu"]


class LocalWorkers:
    is_elastic = False

    def __init__(self, devices: Sequence[str]) -> None:
        self._serials, self._pools, first = count(), dict[Worker, ProcessPoolExecutor](), _new_pool()
        devices = [each for it in devices for each in (_find_devices(it, first) if it in ("auto", "cuda") else [it])]
        cores, seen = max(1, usable_cores() // len(devices)), Counter[str]()
        for device in devices:
            seen[device] += 1
            name = f"{device}#{seen[device]}" if devices.count(device) > 1 else device
            self._add(name, device, cores, _new_pool() if self._pools else first)

    def _add(self, name: str, device: str, cores: int | None, pool: ProcessPoolExecutor) -> None:
        self._pools[Worker(str(next(self._serials)), name, device, cores)] = pool

    def alive(self) -> list[Worker]:
        return list(self._pools)

    def submit(self, worker: Worker, job: Callable[[], Any]) -> Future[Any]:
        return self._pools[worker].submit(job)

    def cancel(self, worker: Worker, future: Future[Any]) -> None:
        self.replace(worker)

    def replace(self, worker: Worker) -> None:
        if pool := self._pools.pop(worker, None):
            pool.shutdown(wait=False, kill_workers=True)
            self._add(worker.name, worker.device, worker.cores, _new_pool())

    def close(self) -> None:
        for pool in self._pools.values():
            pool.shutdown(kill_workers=True)
