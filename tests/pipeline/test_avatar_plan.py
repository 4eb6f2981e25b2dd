from tests.support.skeletons import standing
from volucap_gs.config.arguments import TakeArguments
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.io.takes.folder import open_take
from volucap_gs.pipeline import performers
from volucap_gs.pipeline.avatars.plan import TakePlan, plan_cameras, plan_frames


def test_a_long_take_trains_on_its_most_varied_poses_and_never_on_those_held_out():
    poses = {frame: standing(1, bend=0.5 if frame in (7, 90) else 0.01, seed=frame) for frame in range(1, 126)}
    frames, held_out = plan_frames(poses, 10, holds_out=True)
    assert len(frames) == 10 and {7, 90} < {*frames} and len(held_out) == 4 and not {*frames} & {*held_out}
    assert plan_frames(dict(list(poses.items())[:3]), 10, holds_out=True) == ([1, 2, 3], [])
    assert plan_frames(poses, 200, holds_out=False) == (list(poses), [])


def test_cameras_that_are_not_chosen_are_the_ones_to_score_on(small_take):
    dataset = Dataset.of(open_take(small_take))
    trained, held_out = plan_cameras(dataset, None, None)
    assert (len(trained), len(held_out)) == (14, 2) and not {*trained} & {*held_out}
    trained, held_out = plan_cameras(dataset, "3", None)
    assert trained == ["CAM03"] and len(held_out) >= 2 and "CAM03" not in held_out
    assert plan_cameras(dataset, "3", 0) == (["CAM03"], [])


def test_the_poses_take_turns_through_a_large_rig():
    plan = TakePlan([1, 5, 9], [], list(map(str, range(42))), [])
    first, second, third = map(plan.cameras_in, plan.frames)
    assert len(second) == 21 and sorted(second + third) == sorted(first)


def test_an_id_is_that_of_the_whole_take_whichever_frames_are_chosen(small_take, monkeypatch):
    def ids_by_first_frame(source, frames, *_):
        return {
            frame: [standing(id, x=x) for id, x in enumerate((-1, 1)[:: 1 if frames[0] == 1 else -1], 1)]
            for frame in frames
        }

    monkeypatch.setattr(performers, "find_motion", ids_by_first_frame)
    poses, _ = performers.find_performer(performers.open_source(str(small_take), TakeArguments()), [3], 1, None, print)
    assert list(poses) == [3] and poses[3].root[0] == -1
