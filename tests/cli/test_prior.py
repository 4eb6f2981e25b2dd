import json

import pytest

import volucap_gs
from tests.support.commands import volucap
from tests.support.priors import untrained_prior
from volucap_gs.pipeline.priors import train
from volucap_gs.prior.file import read_prior, write_prior


def test_what_cannot_work_is_refused_before_any_work(small_take, tmp_path):
    (taken := tmp_path / "taken.prior").write_text("mine")
    (profile := tmp_path / "odd.toml").write_text("Prior-Texels = 100")
    command = "prior", "train", "--out-root", tmp_path, "--out"
    new, build = (*command, tmp_path / "a.prior"), ("avatar", "build", small_take, "--out", tmp_path / "a.avatar")
    for expected, arguments in {
        "end it in .prior": (*command, tmp_path / "a.avatar", "--generated", 2),
        "exists: add --overwrite": (*command, taken, "--generated", 2),
        "name takes, or add --generated": new,
        "1 to 1,000 people": (*new, "--generated", 10**9),
        "--masks is for takes": (*new, "--generated", 2, "--masks", "sam"),
        "prior_texels = 100 is not usable": (*new, "--generated", 2, "--profile", profile),
        "needs masks": (*new, small_take, "--masks", "none"),
        "taken.prior is damaged": (*build, "--prior", taken),
        "gone.prior is not a file": (*build, "--prior", tmp_path / "gone.prior"),
        "--prior-use is for --prior": (*build, "--prior-use", "both"),
    }.items():
        assert expected in volucap(*arguments)[1]
    assert sorted(tmp_path.iterdir()) == [profile, taken]


@pytest.mark.reference
def test_a_prior_of_a_take_and_generated_people_resumes_reports_and_starts_a_build(reference, tmp_path, monkeypatch):
    (profile := tmp_path / "small.toml").write_text("prior_texels = 96\nprior_width = 4\nenhancer_width = 4")
    take, out = reference / "takes" / "REC030", tmp_path / "people.prior"
    flags = "--frames", 1, "--out-root", tmp_path, "--device", "cpu"
    command = "prior", "train", take, "--generated", 1, "--profile", profile, "--steps", 6, *flags, "--out", out
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(train, "train_enhancer", lambda *_: 1 / 0)
        volucap_gs.train_prior(
            take, generated=1, profile=profile, steps=6, frames=1, out_root=tmp_path, device="cpu", out=out
        )
    left, train_prior = [], train.train_prior
    monkeypatch.setattr(train, "train_prior", lambda *given: left.append(given[2]) or train_prior(*given))
    result = json.loads(volucap(*command, "--json")[0])
    assert left == [range(6, 6)] and not list((tmp_path / "prior-cache").iterdir())
    assert (result["trained_on"], result["held_out"]) == (["REC030"], ["generated person 1"])
    assert min(result["scores"].values()) > 15 and read_prior(out).header.trained_on[0].frames == [1]
    assert "generated person 1" in out.with_suffix(".prior.html").read_text(encoding="utf-8")

    build = "avatar", "build", take, *flags, "--only-cameras", "CAM15", "--steps", 20, "--out", tmp_path / "a.avatar"
    write_prior(tmp_path / "tubes.prior", untrained_prior())
    assert "tubes.prior was trained for another body" in volucap(*build, "--prior", tmp_path / "tubes.prior")[1]
    scores = json.loads(volucap(*build, "--prior", out, "--prior-use", "both", "--json")[0])["scores"]
    assert scores["enhanced"]["held_out_cameras"] > 15
