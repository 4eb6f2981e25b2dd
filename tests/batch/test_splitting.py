from hypothesis import given, settings
from hypothesis import strategies as st

from volucap_gs.batch.pending_frames import Assignment, PendingFrames
from volucap_gs.batch.splitting import PartKind, parallelism, split_frames
from volucap_gs.batch.workers.results import Preflight
from volucap_gs.core.choices import Mode
from volucap_gs.runs.frame_plan import Timeline
from volucap_gs.runs.records import FrameRecord

TAKE = list(range(1, 126))
TIMELINE = Timeline(TAKE)


def layout(parts):
    return [(part.kind.name, part.frames[0], part.frames[-1]) for part in parts]


def record(frame, splats=1):
    return FrameRecord(frame=frame, fingerprint="", cameras=2, points=0, prepare_seconds=0, splats=splats)


def pending(mode=Mode.TRACKED):
    return PendingFrames(Preflight("A", "", mode, "", None, "", TAKE, TAKE, TAKE, [], False))


def test_two_workers_go_outward_from_one_key_frame():
    assert layout(split_frames(TIMELINE, TAKE, [], 2, True)) == [("CHAIN", 1, 62), ("KEY", 63, 63), ("CHAIN", 64, 125)]


def test_four_have_two_key_frames_and_one_join():
    parts = split_frames(TIMELINE, TAKE, [], 4, True)
    assert [part.kind.name for part in parts] == ["CHAIN", "KEY", "CHAIN", "JOIN", "CHAIN", "KEY", "CHAIN"]
    assert parts[3].needs == {*parts[2].frames, *parts[4].frames}


def test_a_short_take_gets_no_segment_that_costs_more_than_it_saves():
    assert parallelism(split_frames(TIMELINE, TAKE[:12], [], 8, True)) == 2


def test_independent_frames_are_split_evenly():
    assert [len(part.frames) for part in split_frames(TIMELINE, TAKE[:10], [11], 3, False)] == [3, 3, 4]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.sets(st.integers(1, 125), max_size=4), st.integers(1, 12))
def test_every_frame_is_in_one_part_and_every_chain_has_one_frame_to_start_from(finished, workers):
    to_do = [frame for frame in TAKE if frame not in finished]
    parts = split_frames(TIMELINE, to_do, finished, workers, True)
    assert sorted(frame for part in parts for frame in part.frames) == to_do
    starts = finished | {part.frames[0] for part in parts if part.kind is PartKind.KEY}
    for part in parts:
        if part.kind is PartKind.CHAIN and starts:
            assert all(gap.chain.start in starts for gap in TIMELINE.missing_ranges(part.frames, starts))


def work_through(left, workers, empty=()):
    """Every worker makes a frame a round. Returns the rounds taken, and the frames in the order that they were made."""
    made = []
    for round_number in range(300):
        while len(left.assignments) < workers and (part := left.next_part(max(0, workers - left.workers_claimed))):
            if part.kind is PartKind.WHOLE and not left.to_do:
                return round_number, made
            left.begin(Assignment(part))
        for assignment in list(left.assignments):
            frame = next(each for each in assignment.part.frames or TAKE if each in left.to_do)
            left.mark_done(frame, record(frame, frame not in empty))
            made.append(frame)
            has_opened = assignment.part.kind is PartKind.FIRST_KEY and frame not in empty
            if has_opened or left.to_do.isdisjoint(assignment.part.frames or TAKE):
                left.end(assignment)
    raise AssertionError("it never ends")


def test_four_workers_take_little_over_a_quarter_of_the_rounds():
    rounds, made = work_through(pending(), 4)
    assert (sorted(made), rounds <= 40) == (TAKE, True)


def test_key_frames_that_turn_out_empty_are_replaced():
    assert sorted(work_through(pending(), 6, empty=range(1, 70))[1]) == TAKE


def test_a_running_take_is_split_only_while_enough_of_it_is_left():
    left = pending()
    left.begin(assignment := Assignment(left.next_part(0), current_frame=2))
    left.mark_done(1, record(1))
    assert left.gain_from_splitting(assignment, 1) == 124
    for frame in range(2, 110):
        left.mark_done(frame, record(frame))
    assignment.current_frame = 110
    assert left.gain_from_splitting(assignment, 1) == 0


def test_a_4d_take_is_never_split():
    assert pending(Mode.FOUR_D).next_part(7).kind is PartKind.WHOLE
