"""The job that makes frames one at a time: tracked, or each from scratch."""

from collections.abc import Sequence
from contextlib import closing, suppress

from volucap_gs.errors import FrameError
from volucap_gs.render.backend import Backend
from volucap_gs.stages.chains import Chain
from volucap_gs.stages.events import Progressed
from volucap_gs.stages.frame_trainer import FrameTrainer
from volucap_gs.stages.frames import Frame, prefetched
from volucap_gs.stages.heap import return_freed_memory
from volucap_gs.stages.job import Job
from volucap_gs.stages.run import Run
from volucap_gs.stages.training_plan import disk_needed, training_lines

TRACKED_COST = 1 / 7  # of a frame from scratch, for the ETA


class FrameJob(Job):
    def __init__(self, run: Run, backend: Backend) -> None:
        super().__init__(run, backend)
        self._trainer = FrameTrainer(run, backend, self._output, self._finished)
        self._chains = run.timeline.chains(self._to_do, run.records)
        self._costs = self._foreseen_costs(self._chains)

    def _make_frames(self) -> None:
        for chain in self._chains:
            self._follow(chain)

    def _foresee(self, frame: Frame) -> tuple[dict[str, str], float]:
        size = disk_needed(self._run, list(self._costs), frame, self._output.sh_degree)
        return training_lines(self._run, frame, self._trainer.recipe(frame).steps), size

    def _foreseen_costs(self, chains: Sequence[Chain]) -> dict[int, float]:
        """Each frame's share of the job's time."""
        costs = {}
        for start, frames in chains:
            for number in frames:
                is_tracked = self._trainer.is_tracking and (start is not None or number != frames[0])
                costs[number] = TRACKED_COST if is_tracked else 1.0
        return {number: cost / sum(costs.values()) for number, cost in costs.items()}

    def _follow(self, chain: Chain) -> None:
        """A frame that fails is a dropped one: the next starts from the last that was finished."""
        run, last = self._run, chain.start
        if last is not None:
            with suppress(FrameError):  # its pictures have gone bad since: one flicker figure is lost
                self._trainer.recall(self._load(last))
        with closing(prefetched(chain.frames, self._load)) as frames:
            for number, loaded in frames:
                try:
                    self._make(loaded(), last if last is not None and run.timeline.are_near(last, number) else None)
                    last = number
                except FrameError as error:
                    run.fail(number, error)
                return_freed_memory()
                self._share_done += self._costs.pop(number)
                self._write_report()
                if self._has_begun:
                    starts = [each.start for each in self._chains if each.frames[0] in self._costs]
                    self._delivery.close_groups([*self._costs, *(n for n in (last, *starts) if n is not None)])

    def _make(self, frame: Frame, neighbour: int | None) -> None:
        run, doing, cost = self._run, f"frame {frame.number}", self._costs[frame.number]
        self._before(frame)
        record = self._trainer.make(
            frame, neighbour, lambda share: run.tell(Progressed(doing, self._share_done + share * cost))
        )
        self._finish(frame, record)
