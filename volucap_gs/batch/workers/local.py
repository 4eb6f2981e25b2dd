"""One worker process for each device of this machine."""

import os
import shutil
import signal
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import psutil
from loky import ProcessPoolExecutor

from volucap_gs.batch.workers.executor import JobFuture, Worker
from volucap_gs.batch.workers.tasks import card_count
from volucap_gs.core.parallel import usable_cores


def _serve(batch_pid: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and is the batch's to answer
    threading.Thread(target=_end_with, args=(batch_pid,), daemon=True).start()


def _end_with(batch_pid: int) -> None:
    """A worker whose batch was killed would hold its card for ever."""
    try:
        batch = psutil.Process(batch_pid)
        while batch.is_running() and batch.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    finally:
        os._exit(1)


def _pool() -> ProcessPoolExecutor:
    """A pool each, since one dead process breaks all the jobs of its pool."""
    no_limit = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}  # or it takes a growth of 300 MB for a leak, and restarts
    return ProcessPoolExecutor(1, initializer=_serve, initargs=(os.getpid(),), env=no_limit)


def _found_devices(wanted: str, pool: ProcessPoolExecutor) -> list[str]:
    """A driver whose cards torch cannot use is left for the check to explain, and never passed over for the CPU."""
    if cards := pool.submit(card_count).result():
        return [f"cuda:{index}" for index in range(cards)]
    return ["cuda:0" if wanted == "cuda" or shutil.which("nvidia-smi") else "cpu"]


class LocalWorkers:
    may_join = False

    def __init__(self, devices: Sequence[str]) -> None:
        self._serials, self._pools, first = count(), dict[Worker, ProcessPoolExecutor](), _pool()
        devices = [each for it in devices for each in (_found_devices(it, first) if it in ("auto", "cuda") else [it])]
        cores, seen = max(1, usable_cores() // len(devices)), Counter[str]()
        for device in devices:
            seen[device] += 1
            name = f"{device}#{seen[device]}" if devices.count(device) > 1 else device
            self._add(name, device, cores, _pool() if self._pools else first)

    def _add(self, name: str, device: str, cores: int | None, pool: ProcessPoolExecutor) -> None:
        self._pools[Worker(str(next(self._serials)), name, device, cores)] = pool

    def present(self) -> list[Worker]:
        return list(self._pools)

    def submit(self, worker: Worker, job: Callable[[], Any]) -> JobFuture:
        return self._pools[worker].submit(job)

    def withdraw(self, worker: Worker, future: JobFuture) -> None:
        self.replace(worker)

    def replace(self, worker: Worker) -> None:
        if pool := self._pools.pop(worker, None):
            pool.shutdown(wait=False, kill_workers=True)
            self._add(worker.name, worker.device, worker.cores, _pool())

    def close(self) -> None:
        for pool in self._pools.values():
            pool.shutdown(kill_workers=True)
