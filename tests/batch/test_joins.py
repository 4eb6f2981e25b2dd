"""The segment blend where two workers' chains meet."""

import pytest

from tests.support.batches import on_threads, run_of
from volucap_gs import open_sequence
from volucap_gs.batch import splitting
from volucap_gs.config.settings import Settings
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.frames import load_frame
from volucap_gs.io.takes.folder import open_take
from volucap_gs.metrics.flicker import flicker, flicker_samples
from volucap_gs.render.backend import SplatTensors


@pytest.mark.acceptance
def test_a_join_between_two_key_frames_flickers_less_than_a_plain_cut(takes, tmp_path, cpu, monkeypatch):
    for cost in ("_JOIN_COST", "_KEY_COST"):  # so that a second key frame pays on nine frames
        monkeypatch.setattr(splitting, cost, 0)
    (take,), flags = takes("A", 9), {"steps": 150, "holdout": 2, "max_splats": None}
    on_threads([take], tmp_path / "joined", workers=3, flags=flags)
    on_threads([take], tmp_path / "unblended", flags=flags | {"frames": "1-6"})
    joined, unblended = run_of(tmp_path / "joined", "A"), run_of(tmp_path / "unblended", "A")
    assert [frame for frame, record in joined.records().items() if record.parent is None] == [1, 8]
    assert joined.ply_path(2).read_bytes() == unblended.ply_path(2).read_bytes()  # they differ only by the blend
    dataset, plan = Dataset.of(open_take(take)), joined.plan()

    def renders(run, frame):
        views = load_frame(dataset, frame, Settings(**plan.settings), plan.held_out).held_out
        return flicker_samples(SplatTensors.of(open_sequence(run.path).at(frame).splats, cpu.device), views, cpu)

    after = renders(joined, 7)
    assert flicker(after, renders(joined, 6)) < 0.95 * flicker(after, renders(unblended, 6))  # measured: 0.86
