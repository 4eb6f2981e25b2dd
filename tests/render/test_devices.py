"""Opening a card, with torch's answers about it made up."""

import pytest
import torch

from volucap_gs.core.errors import DeviceMemoryError, UserError
from volucap_gs.render import devices, gsplat_module


@pytest.fixture
def steps(monkeypatch):
    """What happens on opening a 24 GB card with 18 GB free, beside the 2 GB that torch holds."""
    steps = []
    answers = {"is_available": True, "device_count": 1, "get_device_capability": (8, 6), "get_device_name": "RTX 3090"}
    answers |= {"set_device": None, "mem_get_info": (18e9, 24e9), "memory_reserved": 2e9}
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *arguments, answer=answer: answer)
    monkeypatch.setattr(
        torch.cuda, "set_per_process_memory_fraction", lambda fraction, index: steps.append(fraction * 24)
    )
    monkeypatch.setattr(gsplat_module, "load_module", lambda architectures, on_build: steps.append(architectures))
    monkeypatch.setattr(devices, "render_one_splat", lambda backend: steps.append("render"))
    return steps


@pytest.mark.parametrize(("spills", "limits"), [(True, [pytest.approx(19.5, abs=0.4)]), (False, [])])
def test_the_module_is_loaded_and_memory_limited_before_any_render(steps, monkeypatch, spills, limits):
    monkeypatch.setattr(devices, "_SPILLS_TO_HOST", spills)
    devices.open_backend("auto", 2)
    assert steps == [["86"], *limits, "render"]


@pytest.mark.parametrize(
    ("error", "kind", "words"),
    [
        (torch.cuda.OutOfMemoryError(), DeviceMemoryError, "close the programs"),
        (RuntimeError("no kernel image"), UserError, "no kernel image.*supports this card"),
    ],
)
def test_a_card_that_cannot_render_names_the_remedy(steps, monkeypatch, error, kind, words):
    def fail(backend):
        raise error

    monkeypatch.setattr(devices, "render_one_splat", fail)
    with pytest.raises(kind, match=words):
        devices.open_backend("cuda", 2)


def test_a_card_that_torch_cannot_use_is_an_error_not_a_slow_run(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", None)
    monkeypatch.setattr(devices.shutil, "which", lambda name: "nvidia-smi")
    with pytest.raises(UserError, match=r"install its CUDA build.*--device cpu"):
        devices.open_backend("auto", 2)
    assert devices.open_backend("cpu", 2).description == "CPU, 2 threads"
