"""The job that makes frames one at a time: tracked, or each from scratch."""

from collections import ChainMap
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from functools import partial

from volucap_gs.core.errors import FrameError
from volucap_gs.core.malloc import return_freed_memory
from volucap_gs.dataset.frames import Frame, prefetched
from volucap_gs.pipeline.bridges import Bridge
from volucap_gs.pipeline.frame_trainer import FrameTrainer
from volucap_gs.pipeline.job import Job
from volucap_gs.pipeline.run import Run
from volucap_gs.pipeline.training_plan import disk_needed, training_lines
from volucap_gs.render.backend import Backend
from volucap_gs.runs.events import Progressed
from volucap_gs.runs.frame_plan import OVERLAP, TRACKED_COST, MissingRange


class FrameJob(Job):
    def __init__(self, run: Run, backend: Backend) -> None:
        super().__init__(run, backend)
        self._trainer = FrameTrainer(run, backend, self._output, self._finished)
        share, to_do = run.request.share, set(self._to_do)
        if share.opens:
            self._gaps = [MissingRange(None, [number], None) for number in share.frames or () if number in to_do]
        else:
            self._gaps = run.timeline.gaps(self._to_do, run.records.keys() - set(self._outdated))
        self._costs = self._foreseen_costs()

    def _make_frames(self) -> None:
        for gap in self._gaps:
            if self._run.request.share.opens and self._has_subject():
                return
            self._follow(gap)

    def _has_subject(self) -> bool:
        run = self._run
        sound = (run.records.keys() - set(self._outdated)) | set(run.newly_finished)
        return any(run.records[number].splats for number in sound)

    def _foresee(self, frame: Frame) -> tuple[dict[str, str], float]:
        size = disk_needed(self._run, list(self._costs), frame, self._output.sh_degree)
        return training_lines(self._run, frame, self._trainer.recipe(frame).steps), size

    def _foreseen_costs(self) -> dict[int, float]:
        """Each frame's share of the job's time."""
        costs = {}
        for start, frames in (gap.chain for gap in self._gaps):
            for number in frames:
                is_tracked = self._trainer.is_tracking and (start is not None or number != frames[0])
                costs[number] = TRACKED_COST if is_tracked else 1.0
        total = sum(costs.values())
        return {number: cost / total for number, cost in costs.items()}

    def _loading(self, frames: list[int]) -> Generator[tuple[int, Callable[[], Frame]]]:
        """Nothing loads ahead round a frame that is being retried, so that another crash points to one frame."""
        retried = self._run.request.share.remarks
        careful = max((index + 2 for index, number in enumerate(frames) if number in retried), default=0)
        yield from ((number, partial(self._load, number)) for number in frames[:careful])
        yield from prefetched(frames[careful:], self._load)

    def _follow(self, gap: MissingRange) -> None:
        """A frame that fails is a dropped one: the next starts from the last that was finished."""
        run, (last, numbers), bridge = self._run, gap.chain, self._bridge(gap)
        if last is not None:
            with suppress(FrameError):  # its images have gone bad since: one flicker figure is lost
                self._trainer.recall(self._load(last))
        with closing(self._loading(numbers)) as frames:
            for number, loaded in frames:
                run.request.share.reaching(number)
                neighbour = last if last is not None and run.timeline.are_near(last, number) else None
                try:
                    self._make(loaded(), neighbour, bridge if bridge and number in bridge.overlap else None)
                    last = number
                except FrameError as error:
                    run.fail(number, error)
                return_freed_memory()
                self._share_done += self._costs.pop(number)
                self._write_report()
                self._close_groups(last)

    def _close_groups(self, last: int | None) -> None:
        if self._has_begun:
            starts = (gap.chain.start for gap in self._gaps if gap.chain.frames[0] in self._costs)
            needed = {number: 0.0 for number in (last, *starts) if number is not None}
            self._delivery.close_groups(ChainMap(self._costs, needed))

    def _bridge(self, gap: MissingRange) -> Bridge | None:
        run = self._run
        if gap.after is None or not (self._trainer.is_tracking and gap.parts_segments(run.records)):
            return None
        doing = f"the join at frame {gap.after}"
        tools = self._trainer, self._backend, self._load, run.request.settings.seed
        return Bridge(gap.frames[-OVERLAP:], gap.after, *tools, lambda _: run.tell(Progressed(doing, self._share_done)))

    def _make(self, frame: Frame, neighbour: int | None, bridge: Bridge | None) -> None:
        run, doing, cost = self._run, f"frame {frame.number}", self._costs[frame.number]
        self._before(frame)

        def tell(share: float) -> None:
            run.tell(Progressed(doing, self._share_done + share * cost))

        self._finish(frame, self._trainer.make(frame, neighbour, tell, bridge.fit if bridge else None))
