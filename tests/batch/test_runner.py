"""Faults during a batch. The jobs are the real ones, on threads."""

import errno
import shutil
import threading
import time
from concurrent.futures import Future
from dataclasses import replace
from datetime import datetime, timedelta

import pytest

from tests.support.batches import Threads, finished_plys, on_threads, run_of, wait_until
from tests.support.imperfect import shake_cameras, turn_cameras
from volucap_gs import open_sequence
from volucap_gs.batch import checks, runner, splitting
from volucap_gs.batch.batch_dir import BatchDir
from volucap_gs.batch.summary import TakeState
from volucap_gs.batch.take_spec import InputNotReady, QueueEntry
from volucap_gs.batch.take_status import make_statuses
from volucap_gs.batch.workers import channel, tasks
from volucap_gs.core.errors import DeviceMemoryError, UserError
from volucap_gs.pipeline.reconstructors.per_frame import PerFrame
from volucap_gs.runs.folder import RunFolder


@pytest.fixture(autouse=True)
def quick(monkeypatch, request):
    monkeypatch.setattr(runner, "TICK_SECONDS", 0.05)
    monkeypatch.setattr(channel, "HEARTBEAT_SECONDS", 0.05)
    if "dry_run" not in request.node.name:
        monkeypatch.setattr(checks.BatchChecks, "_start_timing", lambda self, worker: None)
    if "finished_take" not in request.node.name:
        monkeypatch.setattr("volucap_gs.pipeline.driver.publish_run_page", lambda *arguments: None)


@pytest.fixture
def before_frame(monkeypatch):
    """Has a function called with each frame's number, just before it is trained."""
    make = PerFrame._result

    def install(hook):
        def hooked(self, frame, *rest):
            hook(frame.number)
            return make(self, frame, *rest)

        monkeypatch.setattr(PerFrame, "_result", hooked)

    return install


def once(frame, action):
    waiting = [frame]

    def hook(number):
        if number in waiting:
            waiting.clear()
            action()

    return hook


def raising(error):
    def action():
        raise error

    return action


def states(summary):
    return {take.take: take.state for take in summary.takes}


def test_a_dry_run_checks_and_estimates_but_makes_no_run(takes, out):
    good, swapped, stale = takes(["A", "SWAPPED", "STALE"], 2)
    shake_cameras(stale / "calibration.xml", 2)
    for old, new in (("CAM01", "x"), ("CAM06", "CAM01"), ("x", "CAM06")):
        (swapped / "masks" / old).rename(swapped / "masks" / new)
    summary, listener = on_threads([good, swapped, stale], out, dry_run=True, calib_check=True, flags={"steps": 4000})
    assert states(summary) == {"A": TakeState.READY, "SWAPPED": TakeState.READY, "STALE": TakeState.FAILED}
    assert [take.cameras_left_out for take in summary.takes] == [[], ["CAM01", "CAM06"], []]
    assert "another day's" in summary.takes[2].reason
    planned = listener.plan.takes[0]
    assert (planned.estimate_from, planned.seconds_left > 0, planned.bytes_needed > 0) == ("timed steps", True, True)
    assert not [*out.glob("*/*_mcmc_*"), *out.glob("batch/summary*")]


def test_a_bumped_camera_is_named_and_left_out_by_every_worker_and_every_resume(takes, out):
    (take,) = takes("A", 4)
    turn_cameras(take / "calibration.xml", {"CAM03": (3, 0, 0)})
    flags = {"mode": "independent", "frames": "1-3"}
    (row,) = on_threads([take], out, 2, flags=flags, calib_check=True)[0].takes
    assert (row.state, row.cameras_left_out) == (TakeState.DONE, ["CAM03"])
    for name in "logs/A.log", "summary.html", "summary.csv":
        assert "CAM03 has rotated" in (out / "batch" / name).read_text(encoding="utf-8")
    before = finished_plys(out)
    (row,) = on_threads([take], out, flags=flags | {"frames": None}, calib_check=False)[0].takes
    assert (row.state, row.cameras_left_out) == (TakeState.DONE, ["CAM03"])
    assert before.items() < finished_plys(out).items()
    assert [record.cameras for record in run_of(out, "A").records().values()] == [11] * 4


def test_a_long_take_that_cannot_be_read_fails_its_check(takes, out):
    (take,) = takes("A", 9)
    for image in take.glob("frames/*/*"):
        image.write_bytes(b"")
    (row,) = on_threads([take], out, dry_run=True)[0].takes
    assert (row.state, "can be read" in row.reason) == (TakeState.FAILED, True)


def test_a_batch_that_would_not_fit_the_disk_does_not_start(takes, out, monkeypatch):
    folders = takes("AB", 2)
    need = on_threads(folders, out, dry_run=True)[0].takes[0].bytes_needed
    usage = shutil.disk_usage(out)._replace(free=round(1.5 * need))
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    summary, _ = on_threads(folders, out)
    assert ("make room" in summary.reason, summary.exit_code, finished_plys(out)) == (True, 3, {})


def test_a_full_disk_stops_everything_and_the_same_command_resumes(takes, out, before_frame):
    folders = takes("AB", 2)
    before_frame(once(2, raising(OSError(errno.ENOSPC, "No space left on device"))))
    summary, _ = on_threads(folders, out)
    assert (states(summary), "is full" in summary.reason) == (dict.fromkeys("AB", TakeState.STOPPED), True)
    assert "is full" in BatchDir(out).page_path.read_text(encoding="utf-8")
    before = finished_plys(out)
    assert (len(before), on_threads(folders, out)[0].exit_code) == (1, 0)
    assert before.items() < finished_plys(out).items()


def test_running_out_of_memory_is_retried_at_the_same_quality_and_recorded(takes, out, tmp_path, before_frame):
    folders = takes("A", 2)
    on_threads(folders, tmp_path / "plain")
    before_frame(once(2, raising(DeviceMemoryError("The card ran out of memory."))))
    summary, _ = on_threads(folders, out)
    assert summary.exit_code == 0
    assert "ran out of memory on frame 2" in summary.takes[0].retries[0]
    assert "ran out of memory" in run_of(out, "A").records()[2].extra_work[-1]
    assert run_of(out, "A").ply_path(2).read_bytes() == run_of(tmp_path / "plain", "A").ply_path(2).read_bytes()


def test_a_frame_that_always_crashes_is_given_up_alone(takes, out, before_frame):
    before_frame(lambda number: 1 / (number - 2))
    summary, _ = on_threads(takes("A", 3), out)
    (take,) = summary.takes
    assert (take.state, take.failed_frames, len(take.retries), summary.exit_code) == (TakeState.FAILED, [2], 3, 1)
    assert list(open_sequence(run_of(out, "A").vgs_path).frames) == [1, 3]
    assert "Traceback" in (out / "batch" / take.log).read_text()


def test_a_take_whose_every_frame_crashes_is_given_up_early(takes, out, before_frame):
    before_frame(lambda number: 1 / 0)
    (take,) = on_threads(takes("A", 4), out)[0].takes
    assert (take.state, take.failed_frames) == (TakeState.FAILED, [1, 2, 3])


def test_a_hung_job_is_retried_and_writes_nothing_when_it_wakes(takes, out, before_frame, monkeypatch):
    woken, seen, jobs, start = threading.Event(), {}, [], runner.Dispatcher.start

    def hang():
        wait_until(lambda: jobs[-1].read_bytes and "frame" in jobs[-1].doing)
        hung = jobs[-1]
        while jobs[-1] is hung:
            hung.last_heard = -1e9  # as if hours had passed
            time.sleep(0.02)
        woken.wait(600)

    def on_line(text):
        if "Done" in text:
            seen.update(finished_plys(out))
            woken.set()

    monkeypatch.setattr(
        channel.JobChannel, "_raise_if_stopped", lambda *arguments, **more: None
    )  # so that only its fencing token stops it
    monkeypatch.setattr(runner.Dispatcher, "start", lambda self, job: (start(self, job), jobs.append(job)))
    before_frame(once(2, hang))
    summary, _ = on_threads(takes("A", 2), out, on_line=on_line)
    assert (summary.exit_code, "hung on frame 2" in summary.takes[0].retries[0]) == (0, True)
    assert (len(seen), finished_plys(out)) == (2, seen)


@pytest.mark.parametrize("dropped", ["day", "out"])
def test_a_share_that_drops_is_waited_for(takes, out, tmp_path, before_frame, dropped):
    shard, away = tmp_path / dropped, tmp_path / "away"

    def drop():
        shard.rename(away)
        threading.Timer(1.5, away.rename, [shard]).start()

    before_frame(once(1, drop))
    summary, _ = on_threads(takes("A", 3), out)
    assert (summary.exit_code, summary.takes[0].retries) == (0, [])
    assert [record.cameras for record in run_of(out, "A").records().values()] == [12] * 3


def test_until_stops_after_the_current_frame(takes, out, before_frame, monkeypatch):
    folders, late, now = takes("AB", 3), [], time.time

    def pass_the_hour():
        late.append(7200)
        wait_until(lambda: list(out.glob("batch/jobs/*/*/stop")))

    monkeypatch.setattr(time, "time", lambda: now() + sum(late))
    before_frame(once(2, pass_the_hour))
    summary, _ = on_threads(folders, out, until=datetime.now() + timedelta(hours=1))
    assert [(take.state, take.finished) for take in summary.takes] == [(TakeState.STOPPED, 2), (TakeState.STOPPED, 0)]
    assert ("--until" in summary.reason, summary.exit_code) == (True, 3)


def test_a_take_is_held_until_its_calibration_is_solved(takes, out):
    early, late, never = takes(["EARLY", "LATE", "NEVER"], 1)
    day = early.parent
    shutil.copy(early / "calibration.xml", day / "C1.xml")
    rows = "shot,type", "C1,calibration", "EARLY,take", "C2,calibration", "LATE,take", "C3,calibration", "NEVER,take"
    (day / "shots.csv").write_text("\n".join(rows))

    def solve(text):
        if text.startswith("EARLY: Frame 1"):
            shutil.copy(late / "calibration.xml", day / "C2.xml")

    summary, _ = on_threads([day / "shots.csv"], out, on_line=solve)
    assert [take.calibration for take in summary.takes] == [str(day / "C1.xml"), str(day / "C2.xml"), None]
    assert (states(summary)[never.name], summary.exit_code) == (TakeState.HELD, 3)


def test_a_held_take_outlasts_a_drop_of_its_share(out):
    errors = [
        InputNotReady("It is not solved."),
        UserError("It is not a folder."),
        OSError("The network name is gone."),
    ]
    (take,) = statuses = make_statuses(
        [QueueEntry("A", lambda: errors and raising(errors.pop(0))())], BatchDir(out), print
    )
    found = []
    for _ in range(4):
        checks.BatchChecks(statuses, None, print).resolve_held_takes()
        found.append(take.state)
    assert found == [TakeState.HELD] * 3 + [TakeState.CHECKING]


def test_a_cluster_worker_that_never_comes_free_holds_nothing_up(takes, out, monkeypatch):
    submit, start, queued = Threads.submit, runner.Dispatcher.start, []

    def started(self, job):
        start(self, job)
        if job.worker.name == "w0":
            queued.append(job)
            job.last_heard -= 1e9 * (len(queued) == 1)  # as if hours had passed

    monkeypatch.setattr(Threads, "is_elastic", True)
    monkeypatch.setattr(Threads, "submit", lambda self, to, job: Future() if to.name == "w0" else submit(self, to, job))
    monkeypatch.setattr(runner.Dispatcher, "start", started)
    summary, listener = on_threads(takes("A", 1), out, workers=2, until=datetime.now() + timedelta(minutes=10))
    assert (summary.exit_code, summary.takes[0].workers, len(queued)) == (0, ["w1"], 2)
    assert any("w0 is skipped for now" in text for text in listener.lines)


def test_a_worker_that_sees_other_files_or_cannot_render_gets_no_work(takes, out, monkeypatch):
    look, probe, looks, probes = tasks.digest_take, tasks.probe, iter(range(9)), iter(range(9))

    def bad_first_probe(job_channel):
        return probe(job_channel) if next(probes) else raising(UserError("nvcc is missing."))()

    def stale_first_look(spec, job_channel):
        return (
            look(spec, job_channel) if next(looks) else replace(look(spec, job_channel), frames=1, content_hash="stale")
        )

    monkeypatch.setattr(tasks, "probe", bad_first_probe)
    monkeypatch.setattr(tasks, "digest_take", stale_first_look)
    summary, _ = on_threads(takes("A", 3), out, workers=3, flags={"mode": "independent"})
    (broken,) = [worker.name for worker in summary.workers if worker.fault == "nvcc is missing."]
    (stale,) = [warning.split()[1] for warning in summary.takes[0].warnings if "other files" in warning]
    assert (summary.exit_code, sorted([broken, stale, *summary.takes[0].workers])) == (0, ["w0", "w1", "w2"])


def test_a_folder_that_is_another_runs_or_cannot_be_made_stops_its_take_alone(takes, out):
    folders = takes("ABC", 1)
    taken = on_threads(folders[:1], out, dry_run=True)[0].takes[0].folder
    (out / "B").touch()
    with RunFolder(out / "batch" / taken, "A").locked():
        summary, _ = on_threads(folders, out)
    assert states(summary) == {"A": TakeState.FAILED, "B": TakeState.FAILED, "C": TakeState.DONE}
    assert ("Another run" in summary.takes[0].reason, "cannot be written" in summary.takes[1].reason) == (True, True)
    with BatchDir(out).opened(), pytest.raises(UserError, match="Another batch"):
        on_threads(folders, out)


def test_an_independent_take_is_split_once_it_has_a_frame_with_a_subject(takes, out):
    summary, listener = on_threads(takes("A", 8), out, workers=2, flags={"mode": "independent", "ply": False})
    steps = [text for text in listener.lines if "starts on" in text or "finished on" in text]
    assert ("start from" in steps[0], "finished" in steps[1], summary.takes[0].workers) == (True, True, ["w0", "w1"])
    assert sum("finished" in text for text in steps) == 8
    run = run_of(out, "A")
    assert (list(open_sequence(run.vgs_path).frames), list(run.ply_folder.iterdir())) == (list(range(1, 9)), [])


def test_a_third_worker_gets_a_segment_of_its_own_which_is_joined_last(takes, out, monkeypatch):
    for cost in ("_JOIN_COST", "_KEY_COST"):  # so that it pays on nine frames
        monkeypatch.setattr(splitting, cost, 0)
    summary, _ = on_threads(takes("A", 9), out, workers=3)
    records = run_of(out, "A").records().values()
    assert summary.exit_code == 0
    assert [record.parent and record.parent.frame for record in records] == [None, 1, 2, 3, 4, 5, 8, None, 8]
    assert [record.frame for record in records if "fitted" in " ".join(record.extra_work)] == [3, 4, 5, 6]


def test_a_finished_take_is_left_alone_until_other_outputs_are_asked_for(takes, out):
    folders = takes("A", 1)
    (take,) = on_threads(folders, out)[0].takes
    assert (out / "batch" / take.report).is_file()
    summary, listener = on_threads(folders, out)
    assert (listener.lines, summary.takes[0].psnr, summary.exit_code) == (["A: Finished earlier."], take.psnr, 0)
    assert on_threads(folders, out, flags={"quality": 10})[0].takes[0].vgs_bytes < take.vgs_bytes
