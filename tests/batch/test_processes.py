"""The command as it runs overnight: real worker processes, which get killed."""

import json
import re
from statistics import fmean

import psutil
import pytest

from tests.support.batches import BatchProcess, finished_plys, run_of, wait_until
from tests.support.joins import flicker_into
from volucap_gs import open_sequence
from volucap_gs.batch.summary import TakeState, read_status

QUICK = "--steps", 12, "--max-splats", 600, "--no-calib-check", "--no-colmap", "--no-correct-cameras"
FRAMES = 6


@pytest.fixture
def day(takes):
    *_, broken = folders = takes(["A", "B", "BROKEN"], FRAMES)
    (broken / "calibration.xml").write_text("<document><chunk>")
    return folders[0].parent


def survives_two_kills(day, out, flags, workers_of):
    """`workers_of` gives a batch's worker processes, by the numbers that end their names."""

    def batch(log):
        return BatchProcess(out.parent / log, day / "*", "--out", out, *QUICK, *flags)

    with batch("first.log") as first:
        first.until(lambda: "BROKEN" in first.output)
        assert read_status(out)[0].is_running
        finished, workers = first.until(lambda: finished_plys(out)), workers_of(first)
        busy = re.search(rf"{min(finished).parents[2].name}: \S+#(\d) starts", first.output)[1]
        workers.pop(int(busy)).kill()
        first.until(lambda: re.search(r"died.*tried again(?s:.*)finished on", first.output))
        children = first.process.children()
        first.process.kill()
        for worker in set(workers.values()) - set(children):  # a batch's own end by themselves
            worker.kill()
        first.end()
        finished = finished_plys(out) | finished
        wait_until(lambda: not any(map(is_alive, children)))
    assert 2 <= len(finished) < 2 * FRAMES

    with batch("second.log") as second:
        assert second.end() == 1, second.output
    assert finished.items() <= finished_plys(out).items()
    made = re.findall(r"\w+: Frame \d+ finished", first.output + second.output)
    assert len(made) == len(set(made))
    for name in "AB":
        run = run_of(out, name)
        assert [len(frame.splats) for frame in open_sequence(run.vgs_path)] == [
            len(frame.splats) for frame in open_sequence(run.ply_folder)
        ]
        assert sorted(run.ply_folder.iterdir()) == [run.ply_path(frame) for frame in range(1, FRAMES + 1)]
        assert not [*run.scratch.iterdir(), *run.path.rglob("lease*")]
    assert not list(out.rglob(".unfinished*"))
    summary = json.loads((out / "batch" / "summary.json").read_text())
    assert {take["take"]: take["state"] for take in summary["takes"]} == {"A": "done", "B": "done", "BROKEN": "failed"}
    assert re.search(r"BROKEN, failed: .*calibration\.xml", second.output)
    assert "Traceback" not in first.output + second.output


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_batch_survives_a_killed_worker_and_its_own_death(day, out):
    survives_two_kills(day, out, ["--device", "cpu,cpu"], lambda batch: dict(enumerate(batch.workers(), 1)))


def test_a_dask_batch_survives_them_too(day, out, tmp_path):
    from distributed import LocalCluster

    where = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path / "dask")}
    where["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, memory_limit=0, **where) as cluster:
        flags = "--scheduler", cluster.scheduler_address, "--device", "cpu"
        survives_two_kills(day, out, flags, lambda _: {n: psutil.Process(it.pid) for n, it in cluster.workers.items()})


@pytest.mark.acceptance
def test_two_workers_share_one_key_frame_and_do_not_flicker_beside_it(takes, out, cpu):
    (take,) = takes(["A"], 7)
    flags = "--out", out, "--steps", 150, "--holdout", 2, "--no-colmap", "--device", "cpu,cpu"
    with BatchProcess(out.parent / "log", take, *flags) as batch:
        assert batch.end() == 0, batch.output
    makers = {int(frame): worker for frame, worker in re.findall(r"Frame (\d+) finished on (\S+):", batch.output)}
    assert makers[1] != makers[7]
    run = run_of(out, "A")
    (key,) = [frame for frame, record in run.records().items() if record.parent is None]
    levels = flicker_into(take, run.path, cpu)
    assert max(levels[key], levels[key + 1]) <= 1.5 * fmean(levels.values())
    assert read_status(out)[0].takes[0].state is TakeState.DONE
