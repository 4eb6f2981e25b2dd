"""Composes an edit's steps over a sequence."""

from collections.abc import Iterator

from numpy.typing import NDArray

from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import listed_ranges
from volucap_gs.core.parsing import select_frames
from volucap_gs.edits import loop
from volucap_gs.edits.grade import Graded, changes_colour, grade_table
from volucap_gs.edits.objects.removal import PickedObject, WithoutObjects
from volucap_gs.edits.options import NO_SKELETON, Edit, Pick, TakeEdit
from volucap_gs.edits.performer import OnePerformer
from volucap_gs.edits.placement import HeldInPlace, Placed
from volucap_gs.edits.reverse import Reversed
from volucap_gs.edits.scene import Scene, SceneTake
from volucap_gs.edits.splat_limit import SplatLimit
from volucap_gs.runs.events import Listener, Planned, Progressed, Warned
from volucap_gs.scene.box import Box
from volucap_gs.scene.sequence import SplatSequence
from volucap_gs.scene.splat_frame import SplatFrame
from volucap_gs.scene.timing import span_of
from volucap_gs.sequences.opening import at_rate, open_sequence
from volucap_gs.sequences.resampled import Resampled
from volucap_gs.sequences.skeletons import attach_skeleton
from volucap_gs.sequences.slicing import SequenceSlice


class Editor:
    """It keeps the objects that it has followed, so that trying another edit of the same take is quick."""

    def __init__(self, source: SplatSequence, listener: Listener) -> None:
        self._source, self._listener = source, listener
        self._objects: dict[tuple[SplatSequence, Pick], PickedObject] = {}

    def apply(self, edit: Edit, fps: float | str | None = None) -> SplatSequence:
        """`fps` resamples a continuous take, or relabels plain PLYs. The edit's frame numbers are the source's."""
        takes = [(self._source, edit, fps), *((open_sequence(t.source, t.from_axes), t, None) for t in edit.take)]
        # Whatever can be refused is, before any take is read through.
        checked = [
            (self._cut(*take), take[1], grade_table(take[1]) if changes_colour(take[1]) else None) for take in takes
        ]
        scene = [SceneTake(self._finish(*each), each[1].start, each[1].loop) for each in checked]
        if edit.take:
            self._listener(Planned({"Scene": f"{len(scene)} takes; flags edit only {self._source.facts.name}"}))
        edited = Scene(scene) if edit.take or edit.start else scene[0].sequence
        return SplatLimit(edited, edit.max_splats) if edit.max_splats else edited

    def _picked(self, sequence: SplatSequence, pick: Pick, flag: str) -> PickedObject:
        if (sequence, pick) not in self._objects:
            self._objects[sequence, pick] = PickedObject(sequence, pick, flag, self._listener)
        elif summary := self._objects[sequence, pick].summary:
            self._listener(summary)
        return self._objects[sequence, pick]

    def _cut(self, source: SplatSequence, edit: TakeEdit, fps: float | str | None) -> SplatSequence:
        frames = select_frames(edit.frames, source.frames)
        sequence = source if fps is None or source.is_continuous else at_rate(source, fps)
        if edit.skeleton:
            sequence = SequenceSlice(sequence, sequence.frames)
            sequence.motion, sequence.has_skeleton = {}, False
            if edit.skeleton != NO_SKELETON:
                attach_skeleton(sequence, edit.skeleton)
        if edit.keep_object or edit.remove_object:
            kept = [self._picked(source, pick, "--keep-object") for pick in edit.keep_object]
            removed = [self._picked(source, pick, "--remove-object") for pick in edit.remove_object]
            sequence = WithoutObjects(sequence, kept, removed)
        if fps is not None and source.is_continuous:
            sequence = at_rate(sequence, fps)
        if isinstance(sequence, Resampled) and not (frames := sequence.frames_within(frames)):
            raise UserError(f"At --fps {fps}, no frame falls within --frames {edit.frames}: choose more.")
        if edit.loop and span_of(frames) != len(frames):
            raise UserError(
                f"--loop needs frames without gaps, not {listed_ranges(frames)}: choose some with --frames."
            )
        crop, remove = (list(map(Box.between, boxes)) for boxes in (edit.crop, edit.remove))
        sliced = SequenceSlice(sequence, frames, crop=crop, remove=remove)
        if sliced.has_skeleton and (unknown := [frame for frame in frames if not sliced.poses_at(frame)]):
            self._listener(Warned(f"The skeleton has nobody in frames {listed_ranges(unknown)}."))
        return OnePerformer(sliced, edit.performer) if edit.performer else sliced

    def _finish(self, sequence: SplatSequence, edit: TakeEdit, table: NDArray | None) -> SplatSequence:
        if edit.hold_in_place:
            sequence = HeldInPlace(sequence)
        if edit.loop:
            sequence = self._looped(sequence)
        if edit.reverse:
            sequence = Reversed(sequence)
        if (is_on_origin := edit.place or edit.hold_in_place) or edit.turn or any(edit.move):
            sequence = Placed(sequence, is_on_origin, edit.turn, edit.move)
        return sequence if table is None else Graded(sequence, table)

    def _looped(self, sequence: SplatSequence) -> SplatSequence:
        name = sequence.facts.name
        if len(sequence) < loop.MIN_FRAMES:
            self._listener(
                Warned(f"{name} has under {loop.MIN_FRAMES} frames, too few to blend: --loop leaves it as it is.")
            )
            return sequence

        def with_progress() -> Iterator[SplatFrame]:
            for frame in sequence:
                self._listener(Progressed(f"looking for the loop, frame {frame.number}", 0))
                yield frame

        join = loop.best_join(loop.pose_descriptors(with_progress()), sequence.fps)
        looped = loop.Looped(sequence, join)
        blend = f"the last {join.blend} blend into the first" if join.blend else "they already loop"
        self._listener(Planned({"Loop": f"frames {listed_ranges(looped.frames)} of {name}; {blend}"}))
        if join.mismatch > (join.blend + 1) / 2:
            advice = "choose other --frames, or for a walk add --hold-in-place"
            self._listener(Warned(f"No two moments of {name} match well, so the loop's blend may show: {advice}."))
        return looped
