"""Trains a shard of a run with `take`'s driver, under the batch's lock and on storage that may drop out."""

import shutil
from dataclasses import replace
from functools import partial

from tenacity import RetryCallState, Retrying, retry_if_exception_type, retry_if_result

from volucap_gs.batch.workers.channel import JobChannel
from volucap_gs.batch.workers.results import Shard
from volucap_gs.calibration.preflight import apply_check
from volucap_gs.core.errors import DiskFull, FrameError
from volucap_gs.core.parsing import size_text
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.frames import FrameData, load_frame
from volucap_gs.pipeline.driver import Driver
from volucap_gs.pipeline.opening import folder_of, read_store
from volucap_gs.pipeline.take import set_up
from volucap_gs.runs.config import RunConfig
from volucap_gs.runs.events import Event, FrameFinished, FrameStarted, RunLog
from volucap_gs.runs.frame_plan import MissingRange
from volucap_gs.runs.report import Report
from volucap_gs.runs.store import RunStore

_MIN_FREE_BYTES = 20e6


def train_shard(config: RunConfig, shard: Shard, channel: JobChannel) -> Report:
    dataset, backend, run_plan = set_up(config, channel.cores)
    folder = folder_of(config, run_plan)
    folder.write_with(shard.ticket, channel.wait_for_storage)
    store = read_store(config, dataset, run_plan, folder)
    dataset, log = apply_check(store, dataset), RunLog(_Relay(channel))
    driver = Driver(store, dataset, backend, log, partial(_load_with_retries, store, dataset, channel))
    plan = replace(driver.plan(shard.frames, shard.given_up), retried=shard.remarks)
    log.failures |= {number: reason for number, reason in shard.given_up.items() if number in plan.outdated}
    if not shard.opens:
        return driver.run(plan)
    valid = store.records.keys() - set(plan.outdated)
    for number in shard.frames or ():
        if number in plan.to_do and not any(store.records[each].splats for each in valid):
            driver.run(replace(plan, ranges=[MissingRange(None, [number], None)], subset=[number]))
            valid |= {number} - log.failures.keys()
    return driver.report()


class _Relay:
    """Sends events to the batch. Between frames, it stops the job if asked to, or if the disk is nearly full."""

    def __init__(self, channel: JobChannel) -> None:
        self._channel, self._largest_ply = channel, 0

    def __call__(self, event: Event) -> None:
        channel = self._channel
        if isinstance(event, FrameFinished) and event.record.ply:
            self._largest_ply = max(self._largest_ply, event.record.ply.bytes)
        if isinstance(event, FrameStarted):
            channel.before_frame(event.frame)
            if (free := shutil.disk_usage(channel.batch_dir.path).free) < _MIN_FREE_BYTES + 2 * self._largest_ply:
                raise DiskFull(f"Only {size_text(free)} is free in {channel.batch_dir.out}.")
        channel.on_event(event)


def _load_with_retries(store: RunStore, dataset: Dataset, channel: JobChannel, number: int) -> FrameData:
    """Views may be missing because of a network outage. They count as lost after a second try with the storage up."""
    expected = dataset.take.shots.get(number, {}).keys() - set(store.plan.left_out)

    def should_stop(attempt: RetryCallState) -> bool:
        return not channel.wait_for_storage() and attempt.attempt_number > 1

    retrying = Retrying(
        retry=retry_if_exception_type(FrameError) | retry_if_result(lambda frame: not expected <= frame.cameras.keys()),
        stop=should_stop,
        retry_error_callback=lambda attempt: attempt.outcome and attempt.outcome.result(),
    )
    return retrying(load_frame, dataset, number, store.config.settings, store.plan.held_out)
