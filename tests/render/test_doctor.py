from dataclasses import replace
from pathlib import Path

import pytest

from volucap_gs.batch.workers import tasks
from volucap_gs.batch.workers.channel import MESSAGES_FILE, JobChannel, JobContext, JobMessage
from volucap_gs.core.errors import UserError
from volucap_gs.render import doctor
from volucap_gs.render.doctor import Machine, diagnose, run_diagnostics
from volucap_gs.render.gsplat_build import BuildError

WORKING = Machine(
    torch_version="2.11.0+cu130",
    torch_cuda="13.0",
    cards=["RTX 3090"],
    nvidia_smi="| NVIDIA-SMI 580.65   Driver Version: 580.65   CUDA Version: 13.0 |",
    nvcc="Cuda compilation tools, release 13.1, V13.1.80",
    compiler="Microsoft (R) C/C++ Optimizing Compiler Version 19.44 for x64",
    has_ninja=True,
    is_windows=True,
)


@pytest.mark.parametrize(
    ("changes", "subject", "remedy"),
    [
        ({"torch_cuda": None, "cards": []}, "torch", "CUDA build"),
        ({"cards": [], "nvidia_smi": "Driver Version: 535.1 CUDA Version: 12.2"}, "Driver", "update it for CUDA 13.0"),
        ({"cards": [], "nvidia_smi": "Failed to initialize NVML"}, "Driver", "restart"),
        ({"cards": []}, "Driver", "CUDA_VISIBLE_DEVICES"),
        ({"nvcc": None}, "nvcc", "toolkit 13.0"),
        ({"nvcc": "release 12.8, V12.8.61"}, "nvcc", "toolkit 13.0"),
        ({"compiler": None}, "Compiler", "Build Tools"),
        ({"compiler": WORKING.compiler.replace("x64", "x86")}, "Compiler", "x64"),
        ({"compiler": None, "is_windows": False}, "Compiler", "g++"),
        ({"has_ninja": False}, "ninja", "pip install ninja"),
        ({"nvcc": "release 13.0, V13.0.88", "compiler": "Compilerversion 19.50.35717 für x64"}, "Compiler", "2022"),
        ({"nvcc": "release 12.6, V12.6.85", "torch_cuda": "12.6"}, "Compiler", "install CUDA 13.0"),
    ],
)
def test_each_fault_gets_its_own_remedy_and_no_other(changes, subject, remedy):
    (fault,) = [each for each in diagnose(replace(WORKING, **changes)) if each.remedy]
    assert (fault.subject, remedy in fault.remedy) == (subject, True)


def test_a_working_machine_and_one_with_no_card_need_nothing(monkeypatch):
    assert not any(each.remedy for each in diagnose(WORKING))
    monkeypatch.setattr(doctor, "this_machine", lambda: Machine("2.11.0+cpu"))
    found = list(run_diagnostics(print))
    assert [(each.subject, each.remedy) for each in found] == [("torch", None), ("Driver", None), ("cpu", None)]


def test_a_built_gsplat_needs_no_build_tools():
    bare = replace(WORKING, nvcc=None, compiler=None, has_ninja=False, gsplat_module="came prebuilt")
    assert [(each.subject, each.remedy) for each in diagnose(bare)] == [
        ("torch", None),
        ("Driver", None),
        ("gsplat", None),
    ]


@pytest.mark.parametrize(
    ("error", "found", "remedy", "devices"),
    [
        (BuildError("unsupported GNU version", Path("build.log")), "unsupported GNU version", "build.log", ["cuda:0"]),
        (UserError("It does not load (x: y): delete it."), "(x: y)", "delete it", ["cuda:0", "cuda:1"]),
    ],
)
def test_a_card_that_fails_shows_the_cause(monkeypatch, error, found, remedy, devices):
    def fail(device, on_build):
        raise error

    monkeypatch.setattr(doctor, "this_machine", lambda: replace(WORKING, cards=WORKING.cards * 2))
    monkeypatch.setattr(doctor, "open_backend", fail)
    faults = [each for each in run_diagnostics(print) if each.remedy]
    assert [each.subject for each in faults] == devices
    assert faults[0].found.endswith(found) and faults[0].remedy.endswith(remedy)


def test_a_worker_that_builds_sends_heartbeats_to_its_batch(cpu, monkeypatch, tmp_path):
    def build(device, cores, on_build):
        for message in "Building gsplat", None, None:
            on_build(message)
        return cpu

    monkeypatch.setattr("volucap_gs.render.devices.open_backend", build)
    tasks.probe(JobChannel(JobContext(str(tmp_path), str(tmp_path), "cuda:0", 1, 60)))
    notes = [
        JobMessage.model_validate_json(line) for line in (tmp_path / MESSAGES_FILE).read_text().splitlines() if line
    ]
    assert [note.text for note in notes] == ["Building gsplat", None, None]
