from hypothesis import given, settings
from hypothesis import strategies as st

from volucap_gs.runs.frame_plan import Chain, Timeline, plan_frames
from volucap_gs.runs.records import FrameRecord, Parent

TIMELINE = Timeline(range(1, 61))


def outdated(wanted, changed, records):
    return plan_frames(wanted, lambda frame: frame not in changed, records, Timeline(sorted(records))).outdated


def chains_for(to_do, finished, timeline=TIMELINE):
    return [gap.chain for gap in timeline.missing_ranges(to_do, finished)]


def chained(frames, keys):
    def record(frame):
        parent = Parent(frame=frame - 1, token=str(frame - 1)) if frame > frames[0] else None
        facts = {"fingerprint": "", "cameras": 2, "points": 0, "prepare_seconds": 0}
        return FrameRecord(frame=frame, is_key=frame in keys, parent=parent, token=str(frame), **facts)

    return {frame: record(frame) for frame in frames}


def test_chains_run_outward_from_a_finished_frame():
    assert chains_for([1, 2, 3, 5, 6], [4]) == [Chain(4, [3, 2, 1]), Chain(4, [5, 6])]


def test_frames_far_apart_start_from_scratch():
    assert chains_for([1, 3, 30], [50]) == [Chain(None, [1, 3]), Chain(None, [30])]


def test_frames_numbered_in_steps_are_neighbours():
    assert chains_for([110, 120], [100], Timeline([100, 110, 120])) == [Chain(100, [110, 120])]


def test_a_change_reaches_as_far_as_the_next_key_frame():
    frames = range(1, 11)
    assert outdated(frames, [3], chained(frames, {1, 7})) == [3, 4, 5, 6]


def test_frames_made_from_a_result_that_was_replaced_since_are_outdated():
    frames = range(1, 6)
    records = chained(frames, {1})
    records[3] = records[3].model_copy(update={"token": "redone"})
    assert outdated(frames, [], records) == [4, 5]
    assert outdated([1, 2, 3], [], records) == []


@settings(derandomize=True, max_examples=60)
@given(st.sets(st.integers(1, 60)), st.sets(st.integers(1, 60)))
def test_every_frame_is_made_once_and_from_a_near_finished_one(to_do, finished):
    chains = chains_for(sorted(to_do), finished)
    assert sorted(frame for chain in chains for frame in chain.frames) == sorted(to_do)
    for start, frames in chains:
        assert start is None or (start in finished - to_do and TIMELINE.are_near(start, frames[0]))


def test_a_missing_frame_moves_no_group():
    short = Timeline([frame for frame in range(1, 61) if frame != 7])
    assert [short.group_of(frame) for frame in (25, 26, 50, 51)] == [0, 1, 1, 2]
