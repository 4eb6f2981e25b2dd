"""Runs a take in any mode: plan the frames, then reconstruct, evaluate and commit each, then publish."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial

import torch

from volucap_gs.core.choices import MaskSource, Mode
from volucap_gs.core.errors import DeviceMemoryError, UserError
from volucap_gs.core.malloc import keeping_freed_memory
from volucap_gs.core.notices import Note, notice
from volucap_gs.core.parsing import frames_text, size_text
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.frames import FrameData, load_frame
from volucap_gs.dataset.scale import scale_warning
from volucap_gs.dataset.stored_mattes import write_mattes
from volucap_gs.io.takes.overrides import claim_overrides
from volucap_gs.pipeline.evaluation import Evaluator
from volucap_gs.pipeline.frame_outputs import write_frame_model, write_mask_images
from volucap_gs.pipeline.frame_source import FrameSource, Load
from volucap_gs.pipeline.overview import input_lines
from volucap_gs.pipeline.reconstructors.deformation import Deformation
from volucap_gs.pipeline.reconstructors.interface import Context, FrameResult, Reconstructor
from volucap_gs.pipeline.reconstructors.per_frame import Independent
from volucap_gs.pipeline.reconstructors.tracked import Tracked
from volucap_gs.render.backend import Backend
from volucap_gs.report.run_page import StoredRun, publish_run_page
from volucap_gs.runs.events import FrameFinished, Planned, RunLog
from volucap_gs.runs.footage_faults import footage_faults
from volucap_gs.runs.frame_plan import FramePlan, plan_frames
from volucap_gs.runs.records import FrameRecord
from volucap_gs.runs.report import Report, build_report
from volucap_gs.runs.store import RunStore
from volucap_gs.runs.verdict import Reason
from volucap_gs.runs.vgs_writer import VgsWriter
from volucap_gs.train.callbacks import LivePreview
from volucap_gs.train.device_memory import expected_bytes
from volucap_gs.web.run_player import publish_player

RECONSTRUCTORS: dict[Mode, Callable[[Context], Reconstructor]] = {
    Mode.INDEPENDENT: Independent,
    Mode.TRACKED: Tracked,
    Mode.FOUR_D: Deformation,
}
_EMPTY_CROP = "--crop leaves nothing: it is in metres, with Y up."
_REPORT_GROWTH = 1.1  # rewriting a growing report after every frame would take quadratic time


class Driver:
    def __init__(
        self, store: RunStore, dataset: Dataset, backend: Backend, log: RunLog, load: Load | None = None
    ) -> None:
        config, check = store.config, store.plan.calibration_check
        # A run whose footage is archived keeps the warnings that it was made with, and gets none about the archiving.
        if (
            not store.records
            or all(map(store.finished.has_footage, store.frames))
            or not all(map(store.finished.stands, store.frames))
        ):
            notes = [text for text in config.take.warnings if isinstance(text, Note)]
            store.plan = store.plan.model_copy(update={"warnings": list(config.take.warnings), "notes": notes})
        log.warn(*store.plan.warnings, *(check.warnings if check else ()))
        self._store, self._dataset, self._backend, self._log = store, dataset, backend, log
        self._load = load or partial(load_frame, dataset, settings=config.settings, held_out=store.plan.held_out)
        source = FrameSource(store, dataset, self._load, self._on_loaded)
        context = Context(store, dataset, source, backend, log, [LivePreview(log.send)] if config.live else [])
        self.reconstructor, self._evaluator = RECONSTRUCTORS[config.settings.mode](context), Evaluator(context)
        self._vgs, self._vgs_bytes = VgsWriter(store, log), 0
        self._faults: list[Reason] | None = None
        self._has_begun, self._has_estimate, self._loaded_frame, self._committed, self._reported = False, False, 0, 0, 0

    def plan(self, subset: Sequence[int] | None = None, skipped: Collection[int] = ()) -> FramePlan:
        store = self._store
        wanted = list(filter(store.finished.may_make, store.frames))
        lost_plys = list(filter(store.needs_ply, wanted))
        return plan_frames(wanted, self.reconstructor.stands, store.records, store.timeline, subset, skipped, lost_plys)

    def run(self, plan: FramePlan) -> Report:
        """With a subset of the frames, the `.vgs` and the report are left to a later run."""
        self._plan = plan
        if plan.subset is not None:
            self._vgs.restrict_to(plan.subset)
        if repairs := sorted({*plan.repairs} & {*plan.to_do}):
            notice(f"Frames {frames_text(repairs)} are made again: a PLY or track file is missing or damaged.")
        with self._handle_errors(), closing(self.reconstructor.run(plan)) as results:
            with keeping_freed_memory():
                for result in results:
                    self._commit(result, self._evaluator.evaluate(result))
                    del result  # its views must not outlive the loading of the frame after next
            self._vgs.finish_coding()
            if plan.subset is None:
                self._publish()
        return self.report()

    def report(self, is_final: bool = True) -> Report:
        """Faults across frames take a while to find, so only a final report has them."""
        store, records = self._store, self._store.sorted_records
        resolved = store.config.outputs.model_dump(mode="json")
        resolved["steps"] = store.config.settings.steps or max((record.steps for record in records), default=None)
        reasons = [*store.finished.reasons(), *self._footage_faults()] if is_final else []
        log, size = self._log, self._vgs_bytes or None
        return build_report(store.plan, resolved, records, log.failures, log.warnings, size, reasons)

    def _footage_faults(self) -> list[Reason]:
        if self._faults is None:
            self._faults = footage_faults(self._store.finished.inputs)
        return self._faults

    @contextmanager
    def _handle_errors(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._vgs.cancel()
            with suppress(OSError, UserError):  # the error that stopped the run is the one to show
                self._write_report()
            if not isinstance(error, torch.cuda.OutOfMemoryError):
                raise
            raise DeviceMemoryError(
                f"{self._backend.description} ran out of memory on frame {self._loaded_frame}: "
                "close other programs that use it, or lower --max-splats or --res."
            ) from None

    def _on_loaded(self, frame: FrameData) -> None:
        """An empty frame says nothing about training or size, so the estimate may have to wait for a later one."""
        self._loaded_frame = frame.number
        if not self._has_estimate and (warning := scale_warning(self._dataset, frame.hull)):
            frame.warnings.append(warning)
        if not self._has_begun:
            self._begin(frame)
        elif not self._has_estimate and len(frame.points):
            lines, size = self._estimate(frame)
            self._log.send(Planned(lines))
            self._store.begin(size, self._plan.subset)

    def _estimate(self, frame: FrameData) -> tuple[dict[str, str], float]:
        self._has_estimate, device = True, self._backend.description
        lines, size = self.reconstructor.estimate(frame, self._plan.to_do)
        if self._backend.device.type != "cpu":
            needed = expected_bytes(frame.splats, self._store.config.settings.sh_degree, frame.views)
            device += f"; about {size_text(needed)} of its memory is expected"
        return lines | {"Device": device, "Disk": f"about {size_text(size)}"}, size

    def _begin(self, first: FrameData | None) -> None:
        store, is_whole = self._store, self._plan.subset is None
        estimate, size = self._estimate(first) if first and len(first.points) else ({}, 0.0)
        lines = input_lines(store, self._plan.to_do, first) | estimate
        lines["Output"] = f"{store.folder.path}, {store.files.axes} axes"
        if store.config.kept_flags:
            lines["As before"] = " ".join(store.config.kept_flags)
        if is_whole and (count := len(store.plys_in_other_form())):
            lines["Rewriting"] = f"{count} finished PLY files in this form, without retraining"
        self._log.send(Planned(lines))
        if store.files.needs_doubles:
            self._log.warn(
                "The calibration's origin is too far away for float32, so positions are written as doubles; "
                "if a viewer refuses them, use --axes y-down."
            )
        store.begin(size, self._plan.subset)
        self._has_begun = True
        claim_overrides(store.config.take)
        if is_whole:
            store.update_plys()

    def _commit(self, result: FrameResult, record: FrameRecord) -> None:
        store, frame, number = self._store, result.frame, result.frame.number
        with self._log.catch_failure(number):
            record = store.files.write(record, result.output)
            if number in self._plan.repairs:  # the frames after it stand, and so does its group if it came out the same
                earlier = store.records[number]
                is_same = record.ply == earlier.ply and not earlier.edit_checksum
                kept = "token", "parent", "is_key", *("coded_quality", "coded_checksum") * is_same
                record = record.model_copy(update={name: getattr(earlier, name) for name in kept})
            record = record.model_copy(
                update={
                    "keeps_ply": store.config.outputs.ply
                    or (number in store.records and store.records[number].keeps_ply),
                    "warnings": record.warnings + [_EMPTY_CROP] * bool(len(result.output.splats) and not record.splats),
                    "extra_work": record.extra_work + [note for n, note in self._plan.retried.items() if n == number],
                }
            )
            if store.config.outputs.writes_models or store.folder.model_path(number).exists():
                write_frame_model(store, self._dataset, frame)
            write_mask_images(store, frame)
            if store.config.settings.masks is MaskSource.SAM:
                with store.folder.publish(store.folder.mattes_path(number)) as temp:
                    write_mattes(temp, frame.mattes)
            store.commit(record, frame.levels)
            self._faults = None
            self._log.send(FrameFinished(record))
            self._vgs.update([number], result.pending)
        self._committed += 1
        if self._committed >= _REPORT_GROWTH * self._reported:
            self._reported = self._committed
            self._write_report(is_final=False)

    def _publish(self) -> None:
        store, log, take = self._store, self._log, self._store.config.take
        if not self._has_begun and store.records:  # there was nothing to do, or all of it failed
            self._begin(None)
        for number in store.frames:
            is_current = store.finished.stands(number) and store.finished.has_footage(number)
            if store.config.outputs.writes_models and is_current and not store.has_model(number):
                log.progress(f"the model of frame {number}")
                write_frame_model(store, self._dataset, self._load(number))
        if self._has_begun and store.records:
            self.reconstructor.publish()
            self._vgs_bytes = self._vgs.publish()
            publish_player(store.folder)
            log.warn(*map(str, [*store.finished.reasons(), *self._footage_faults()]))
        self._write_report()
        if len(store.records) == len(take.frames) and not any(record.splats for record in store.records.values()):
            raise UserError(f"Every frame of {take.folder} is empty: check that its masks show the subject.")
        if self._has_begun:
            page = StoredRun(store.folder, self.report())
            has_footage = all(map(store.finished.has_footage, store.records))
            publish_run_page(page, self._dataset if take.shots else None, self._backend, has_footage)

    def _write_report(self, is_final: bool = True) -> None:
        folder = self._store.folder
        folder.checksums.save(folder.scratch)
        if self._has_begun and self._plan.subset is None:
            with folder.publish_result(folder.report_path) as temp:
                temp.write_text(self.report(is_final).model_dump_json(indent=2), encoding="utf-8")
