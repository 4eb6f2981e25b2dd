"""Running batches: as real processes, or on threads where a test has to reach into a worker."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import psutil

from volucap_gs.batch.runner import BatchOptions, run_batch
from volucap_gs.batch.take_queue import queue_entries
from volucap_gs.batch.workers.executor import Worker
from volucap_gs.config.arguments import TakeArguments
from volucap_gs.runs.folder import RunFolder

PATIENCE = 600


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def run_of(out, take):
    return RunFolder(next((out / take).glob("*_mcmc_*")), take)


def finished_plys(out):
    """Of the frames that have a record, with what would show that one was written again."""
    runs = (RunFolder(path, path.parent.name) for path in out.glob("*/*_mcmc_*"))
    paths = [run.ply_path(frame) for run in runs for frame in run.records()]
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in paths}


class BatchProcess:
    def __init__(self, log, *arguments):
        self._log = log
        with log.open("w") as file:
            command = [sys.executable, "-m", "volucap_gs", "batch", *map(str, arguments)]
            self.process = psutil.Popen(command, stdout=file, stderr=subprocess.STDOUT, cwd=log.parent)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        with suppress(psutil.NoSuchProcess):
            for each in [*self.process.children(recursive=True), self.process]:
                each.kill()
        self.process.wait()

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    def until(self, condition):
        def holds():
            has_ended = self.process.poll() is not None
            found = condition()
            assert found or not has_ended, self.output
            return found

        return wait_until(holds)

    def workers(self):
        """In the order that they were started."""
        found = (each for each in self.process.children() if "tracker" not in " ".join(each.cmdline()))
        return sorted(found, key=lambda each: (each.create_time(), each.pid))

    def end(self):
        return self.process.wait(PATIENCE)


class Threads:
    is_elastic = False

    def __init__(self, workers):
        self._serials, self._pool = count(), ThreadPoolExecutor(8)
        self._workers = [Worker(str(next(self._serials)), f"w{index}", "cpu", 1) for index in range(workers)]

    def alive(self):
        return list(self._workers)

    def submit(self, worker, job):
        return self._pool.submit(job)

    def cancel(self, worker, future):
        pass

    def replace(self, worker):
        self._workers[self._workers.index(worker)] = Worker(str(next(self._serials)), worker.name, "cpu", 1)

    def close(self):
        self._pool.shutdown()


class RecordingListener:
    def __init__(self, on_line):
        self.lines, self.plan, self._on_line = [], None, on_line

    def say(self, text, tone):
        self.lines.append(text)
        self._on_line(text)

    def checked(self, summary):
        self.plan = summary

    def progressed(self, summary):
        pass


def on_threads(takes, out, workers=1, on_line=lambda text: None, flags=(), calib_check=False, **options):
    quick = {"steps": 12, "max_splats": 600, "colmap": False, "correct_cameras": False, "over_plate": False}
    arguments = TakeArguments(out_root=out, calib_check=calib_check, **quick | dict(flags))
    listener, options = RecordingListener(on_line), BatchOptions(out, **options)
    entries = queue_entries([str(each) for each in takes], arguments)
    return run_batch(entries, lambda: Threads(workers), options, listener), listener
