"""What every training job does round its frames: the plan, the `.vgs`, COLMAP models and the report."""

from abc import ABC, abstractmethod
from contextlib import suppress
from itertools import chain, repeat

from volucap_gs.core.errors import FrameError, UserError
from volucap_gs.core.parsing import size_text
from volucap_gs.dataset.frames import Frame, load_frame
from volucap_gs.pipeline.colmap_output import has_model, write_frame_model
from volucap_gs.pipeline.finished_frames import FinishedFrames
from volucap_gs.pipeline.mask_images import publish_mask_images
from volucap_gs.pipeline.overview import input_lines
from volucap_gs.pipeline.ply_output import PlyOutput
from volucap_gs.pipeline.run import Run
from volucap_gs.pipeline.vgs_writer import VgsWriter
from volucap_gs.render.backend import Backend
from volucap_gs.runs.events import Planned, Progressed, Warned
from volucap_gs.runs.frame_plan import outdated
from volucap_gs.runs.records import FrameRecord
from volucap_gs.runs.report import Report, build_report
from volucap_gs.train.device_memory import expected_bytes

_REPORT_GROWTH = 1.1  # rewriting a growing report after every frame would take quadratic time


class Job(ABC):
    def __init__(self, run: Run, backend: Backend) -> None:
        self._run, self._backend, self._output = run, backend, PlyOutput(run)
        self._finished = FinishedFrames(run)
        self._wants_models = run.request.outputs.writes_models
        self._warnings = run.warnings
        self._delivery = VgsWriter(
            run, self._finished, self._warn, lambda doing: run.tell(Progressed(doing, self._share_done))
        )
        self._has_begun, self._knows_size, self._vgs_bytes, self._share_done = False, False, 0, 0.0
        changed = [number for number in run.frames if not self._is_finished(number)]
        self._outdated, share = outdated(run.frames, changed, run.records), run.request.share
        run.failures |= {number: share.given_up[number] for number in self._outdated if number in share.given_up}
        self._to_do = sorted({*self._outdated} & {*(share.frames or run.frames)} - run.failures.keys())
        self._reported = 0

    @property
    def to_do(self) -> list[int]:
        return self._to_do

    def foresee(self, frame: Frame) -> float:
        """The bytes that are still needed, judged from a frame with a subject."""
        return self._foresee(frame)[1]

    @abstractmethod
    def _make_frames(self) -> None:
        """Calls `_before` and `_finish` for each frame that it makes."""

    @abstractmethod
    def _foresee(self, frame: Frame) -> tuple[dict[str, str], float]:
        """The plan's lines on training, and the bytes that are still needed."""

    def _is_finished(self, number: int) -> bool:
        run = self._run
        return run.is_current(number) and (not run.request.outputs.ply or run.folder.has_ply(run.records[number]))

    def _warn(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings.append(text)
            self._run.tell(Warned(text))

    def work(self) -> None:
        try:
            self._make_frames()
            if self._run.request.share.is_whole:
                self._deliver()
            else:
                self._delivery.finish_coding()
        except BaseException:
            self._delivery.abandon()
            with suppress(OSError, UserError):  # the fault that stopped the job is the one to tell
                self._write_report(is_last=True)
            raise

    def _deliver(self) -> None:
        run = self._run
        if not self._has_begun and run.records:  # there was nothing to do, or all of it failed
            self._begin(None)
        for number in run.frames:
            if self._wants_models and run.is_current(number) and not has_model(run, number):
                run.tell(Progressed(f"the model of frame {number}", self._share_done))
                write_frame_model(run, self._load(number))
        if self._has_begun and run.records:
            self._delivery.publish()
            self._vgs_bytes = self._delivery.path.stat().st_size
        self._write_report(is_last=True)
        if len(run.records) == len(run.request.take.frames) and not any(each.splats for each in run.records.values()):
            raise UserError(
                f"Every frame of {run.request.take.folder} is empty: check that its masks show the subject."
            )

    def _load(self, number: int) -> Frame:
        """Views that a dropped share hid are not lost ones, so a batch looks again before it goes without them."""
        run, share = self._run, self._run.request.share
        for is_last_look in chain([not share.ticket], repeat(True)):
            try:
                frame = load_frame(run.dataset, number, run.request.settings, run.plan.held_out)
            except FrameError:
                if not share.wait_for_storage() and is_last_look:
                    raise
                continue
            is_complete = frame.lenses.keys() >= run.request.take.shots[number].keys() - set(run.plan.left_out)
            if is_complete or (not share.wait_for_storage() and is_last_look):
                break
        return frame

    def _before(self, frame: Frame) -> None:
        """An empty frame says nothing of training or size, so the plan may have to wait for a later one."""
        if not self._has_begun:
            self._begin(frame)
        elif not self._knows_size and len(frame.points):
            lines, size = self._foreseen(frame)
            self._run.tell(Planned(lines))
            self._run.begin(size)

    def _finish(self, frame: Frame, record: FrameRecord) -> None:
        run = self._run
        if self._wants_models or run.folder.model_path(frame.number).exists():
            write_frame_model(run, frame)
        publish_mask_images(run, frame)
        run.finish(record)

    def _write_report(self, is_last: bool = False) -> None:
        run = self._run
        count = len(run.newly_finished) + len(run.failures)
        if self._has_begun and run.request.share.is_whole and (is_last or count >= _REPORT_GROWTH * self._reported):
            self._reported = count
            run.folder.write_text(run.folder.report_path, self.report().model_dump_json(indent=2))

    def _foreseen(self, frame: Frame) -> tuple[dict[str, str], float]:
        self._knows_size = True
        lines, size = self._foresee(frame)
        device = self._backend.description
        if self._backend.device.type != "cpu":
            needed = expected_bytes(frame.splats, self._run.request.settings.sh_degree, frame.views)
            device += f"; about {size_text(needed)} of its memory is expected"
        return lines | {"Device": device, "Disk": f"about {size_text(size)}"}, size

    def _begin(self, first: Frame | None) -> None:
        run, output = self._run, self._output
        foreseen, size = self._foreseen(first) if first and len(first.points) else ({}, 0.0)
        lines = input_lines(run, self._to_do, first) | foreseen
        lines["Output"] = f"{run.folder.path}, {output.axes} axes"
        if converting := output.in_other_form() if run.request.share.is_whole else []:
            lines["Rewriting"] = f"{len(converting)} finished PLY files in this form, without retraining"
        run.tell(Planned(lines))
        if output.needs_doubles:
            self._warn(
                "The calibration's origin is too far away for float32, so positions are written as doubles; "
                "if a viewer refuses them, use --axes y-down."
            )
        run.begin(size)
        self._has_begun = True
        for record in converting:
            output.convert(record)
        if run.request.share.is_whole:
            self._delivery.keep_wanted_plys()

    def report(self) -> Report:
        run = self._run
        records = [record for _, record in sorted(run.records.items())]
        resolved = run.request.outputs.model_dump(mode="json")
        resolved["steps"] = run.request.settings.steps or max((record.steps for record in records), default=None)
        return build_report(run.plan, resolved, records, run.failures, self._warnings, self._vgs_bytes or None)
