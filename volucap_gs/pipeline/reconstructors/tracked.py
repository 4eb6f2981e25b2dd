"""`--mode tracked`: each frame starts from its neighbour's splats."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from volucap_gs.core.errors import FrameError
from volucap_gs.dataset.frames import FrameData
from volucap_gs.pipeline.reconstructors.interface import Context, Estimate, Lineage
from volucap_gs.pipeline.reconstructors.per_frame import PerFrame, Reconstructed
from volucap_gs.runs.frame_files import FrameSplats
from volucap_gs.runs.frame_plan import GROUP_LENGTH, OVERLAP, TRACKED_COST, MissingRange
from volucap_gs.runs.records import Parent
from volucap_gs.runs.store import RunStore
from volucap_gs.scene.splat_frame import content_hash
from volucap_gs.scene.splats import Splats
from volucap_gs.tracking.options import fraction_of
from volucap_gs.tracking.reference import FIRST_DEVIATION_DB, Reference
from volucap_gs.tracking.segment_blend import blend_towards
from volucap_gs.tracking.tracker import ExtraWork, Reason, Tracker, TrackResult, TrackState
from volucap_gs.train.callbacks import Callbacks

_REASONS = {
    Reason.FEW_SURVIVORS: "little of the frame before is left, so it was trained from scratch",
    Reason.MANY_BIRTHS: "{:,} splats were born, so it is a key frame",
    Reason.SECOND_ROUND: "it was {:.1f} dB behind, so it got another round",
    Reason.KEY_FRAME: "it was {:.1f} dB behind, so it became a key frame",
    Reason.RESTART: "it was still {:.1f} dB behind, so it was trained from scratch",
    Reason.SEGMENT_BLEND: "it was fitted to the segment from frame {}",
}


class Tracked(PerFrame):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._tracker = Tracker(context.backend, self.store.config.settings.seed)
        self._blend: SegmentBlend | None = None

    def estimate(self, frame: FrameData, to_do: Sequence[int]) -> Estimate:
        estimate = super().estimate(frame, to_do)
        if len(self.store.frames) > 1:
            steps = fraction_of(self.context.train_options(frame).steps, self._tracker.options.step_fraction)
            estimate.lines["Tracking"] = (
                f"motion and up to {steps:,} steps a frame; a key frame at least every {GROUP_LENGTH}"
            )
        return estimate

    def _costs(self, missing: MissingRange) -> dict[int, float]:
        start, frames = missing.chain
        return dict.fromkeys(frames, TRACKED_COST) | ({frames[0]: 1.0} if start is None else {})

    def _reconstruct(
        self, frame: FrameData, neighbour: int | None, missing: MissingRange, callbacks: Callbacks
    ) -> Reconstructed:
        store, tracker, group_of = self.store, self._tracker, self.store.timeline.group_of
        if neighbour is None:
            tracker.state = None
        elif tracker.state is None or tracker.state.number != neighbour:
            tracker.state = _stored_state(store, neighbour)
        is_key = neighbour is None or group_of(neighbour) != group_of(frame.number)
        refiner = self.source.refiner_for(frame) if neighbour is None else None
        result = tracker.step(frame, self.context.train_options(frame), is_key, callbacks, refiner)
        if frame.number in missing.frames[-OVERLAP:] and missing.joins_segments(store.records):
            if self._blend is None or self._blend.missing is not missing:
                self._blend = SegmentBlend(self.context, missing)
            result = self._blend.apply(frame, result)
        state = result.state
        output = FrameSplats(state.splats, state.ids, state.velocities)
        tracker.state = _state(frame.number, store.files.round_trip(output), state.reference)
        frame = self.source.learn_corrections(frame, refiner)
        return Reconstructed(frame, output, result.steps, self._lineage(result, neighbour))

    def _lineage(self, result: TrackResult, neighbour: int | None) -> Lineage:
        parent = None if neighbour is None or result.from_scratch else self.store.records[neighbour]
        reference = result.state.reference
        return Lineage(
            is_key=result.is_key,
            parent=Parent(frame=parent.frame, token=parent.token) if parent else None,
            token=content_hash(result.state.splats),
            standard=reference and reference.psnr,
            psnr_deviation=reference and reference.deviation,
            births=result.births,
            deaths=result.deaths,
            extra_work=[_REASONS[reason].format(amount) for reason, amount in result.extra_work],
        )


def _state(number: int, frame: FrameSplats, reference: Reference | None) -> TrackState:
    assert frame.ids is not None and frame.velocities is not None
    return TrackState(number, frame.splats, frame.ids, frame.velocities, reference)


def _stored_state(store: RunStore, number: int) -> TrackState:
    record = store.records[number]
    deviation = FIRST_DEVIATION_DB if record.psnr_deviation is None else record.psnr_deviation
    return _state(
        number, store.read(number), None if record.standard is None else Reference(record.standard, deviation)
    )


class SegmentBlend:
    """Where tracked frames run into a segment with another key frame, the last few are blended towards it.

    That segment is tracked backward through them, without storing anything, to give the blend its targets.
    """

    def __init__(self, context: Context, missing: MissingRange) -> None:
        assert missing.after is not None
        self.missing, self._after, self._context = missing, missing.after, context
        self._callbacks = context.with_progress(lambda _: context.log.progress(f"the join at frame {missing.after}"))
        self._targets: dict[int, Splats] = {}
        self._tracker = Tracker(context.backend, context.store.config.settings.seed)
        self._tracker.state = _stored_state(context.store, missing.after)
        for number in reversed(missing.frames[-OVERLAP:]):
            with suppress(FrameError):  # it is reported when the frame's own turn comes
                frame = context.source.load(number)
                result = self._tracker.step(frame, context.train_options(frame), callbacks=self._callbacks)
                self._targets[number] = result.state.splats

    def apply(self, frame: FrameData, result: TrackResult) -> TrackResult:
        if (target := self._targets.pop(frame.number, None)) is None:
            return result
        # Each frame inherits the blend of the one before, so these weights give equal steps.
        weight = 1 / (1 + sum(number > frame.number for number in self._targets))
        rng = np.random.default_rng([self._tracker.seed, frame.number, self._after])
        training, backend, options = self._context.train_options(frame), self._context.backend, self._tracker.options
        result = blend_towards(target, weight, result, frame, training, backend, rng, options.blend, self._callbacks)
        return replace(result, extra_work=[*result.extra_work, ExtraWork(Reason.SEGMENT_BLEND, self._after)])
