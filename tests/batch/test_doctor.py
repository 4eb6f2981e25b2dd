from dataclasses import replace

import pytest

from volucap_gs.batch import doctor
from volucap_gs.batch.doctor import Machine, examine, findings
from volucap_gs.errors import UserError

SOUND = Machine(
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
        ({"compiler": SOUND.compiler.replace("x64", "x86")}, "Compiler", "x64"),
        ({"compiler": None, "is_windows": False}, "Compiler", "g++"),
        ({"has_ninja": False}, "ninja", "activate"),
    ],
)
def test_each_fault_gets_its_own_remedy_and_no_other(changes, subject, remedy):
    (fault,) = [each for each in findings(replace(SOUND, **changes)) if each.remedy]
    assert (fault.subject, remedy in fault.remedy) == (subject, True)


def test_a_sound_machine_and_one_with_no_card_need_nothing(monkeypatch):
    assert not any(each.remedy for each in findings(SOUND))
    monkeypatch.setattr(doctor, "this_machine", lambda: Machine("2.11.0+cpu"))
    found = list(examine(print))
    assert [(each.subject, each.remedy) for each in found] == [("torch", None), ("Driver", None), ("cpu", None)]


def test_a_failed_build_shows_the_compilers_own_error(monkeypatch, tmp_path):
    def fail(device, cores):
        raise UserError("gsplat cannot render") from RuntimeError(
            "[1/26] nvcc ...\nfatal: unsupported GNU version\n..."
        )

    monkeypatch.setattr(doctor, "this_machine", lambda: SOUND)
    monkeypatch.setattr(doctor, "open_backend", fail)
    monkeypatch.setattr("pathlib.Path.home", lambda: tmp_path)
    *_, build = examine(print)
    assert (build.subject, build.found.endswith("unsupported GNU version"), bool(build.remedy)) == (
        "cuda:0",
        True,
        True,
    )
