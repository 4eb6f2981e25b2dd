"""Building, keeping and loading gsplat's module. A script takes the compiler's place, and writes a Python module."""

import importlib
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import gsplat
import psutil
import pytest
import torch

from volucap_gs.core.errors import UserError
from volucap_gs.render import gsplat_build, gsplat_module
from volucap_gs.render.gsplat_build import BuildError, cuda_home
from volucap_gs.render.gsplat_compile import compiler_flags, for_msvc
from volucap_gs.render.gsplat_module import cached_module, load_module

COMPILER = """
import os, sys, time
from pathlib import Path
here = Path(__file__).parent
with (here / "runs").open("a") as runs:
    print(os.getpid(), file=runs)
Path(sys.argv[1], "half.o").touch()
while (here / "hold").exists():
    time.sleep(0.01)
if (here / "fault").exists():
    sys.exit((here / "fault").read_text())
Path(sys.argv[1], "half.o").unlink()
Path(sys.argv[1], "module.py").write_text(f"ARCHITECTURES = {sys.argv[2:]}")
"""


def forget():
    """As in a new process."""
    for name in ("gsplat.csrc", "gsplat.cuda._backend"):
        sys.modules.pop(name, None)
    vars(gsplat).pop("csrc", None)


@pytest.fixture(autouse=True)
def compiler(tmp_path, monkeypatch):
    (tmp_path / "compiler.py").write_text(COMPILER)
    monkeypatch.setenv("VOLUCAP_GS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(gsplat_build, "_COMPILE", (sys.executable, str(tmp_path / "compiler.py")))
    monkeypatch.setattr(gsplat_build, "HEARTBEAT_SECONDS", 0.01)
    monkeypatch.setattr(gsplat_module, "_MODULE_FILE", "module.py")
    yield
    forget()


def runs(tmp_path):
    return (tmp_path / "runs").read_text().split() if (tmp_path / "runs").exists() else []


def loaded(*architectures):
    """The module that gsplat itself then uses."""
    forget()
    load_module(list(architectures), lambda message: None)
    return importlib.import_module("gsplat.cuda._backend")._C


def test_a_module_is_built_once_for_what_it_depends_on(tmp_path, monkeypatch):
    assert loaded("86", "89").ARCHITECTURES == loaded("89").ARCHITECTURES == ["86", "89"]
    assert len(runs(tmp_path)) == 1
    assert loaded("120").ARCHITECTURES == ["120"]
    for owner, name in (torch, "__version__"), (torch.version, "cuda"), (gsplat, "__version__"):
        with monkeypatch.context() as patch:
            patch.setattr(owner, name, "99")
            assert cached_module(["86"]) is None
    assert cached_module(["86"]) and not list(tmp_path.glob("cache/*/unfinished-*"))


def test_a_prebuilt_module_is_used_as_it_is(tmp_path, monkeypatch):
    (tmp_path / "csrc.py").write_text("IS_READY = True")
    monkeypatch.setattr(gsplat, "__path__", [*gsplat.__path__, str(tmp_path)])
    assert loaded("86").IS_READY
    (tmp_path / "csrc.py").write_text("raise ImportError('undefined symbol')")
    with pytest.raises(UserError, match=r"undefined symbol.*same source"):
        loaded("86")
    assert not runs(tmp_path)


def test_a_second_builder_waits_and_both_send_heartbeats(tmp_path):
    (tmp_path / "hold").touch()
    messages, beating = ([], []), (Event(), Event())

    def load(index):
        load_module(["86"], lambda message: messages[index].append(message) if message else beating[index].set())

    with ThreadPoolExecutor() as pool:
        try:
            jobs = [(pool.submit(load, index), beating[index].wait(60)) for index in range(2)]
        finally:
            (tmp_path / "hold").unlink()
    assert [(job.result(), beat) for job, beat in jobs] == [(None, True)] * 2
    assert [[message.split()[0] for message in each] for each in messages] == [["Building"], ["Waiting"]]
    assert len(runs(tmp_path)) == 1


@pytest.mark.parametrize(
    "error",
    [
        "host_config.h:137:2: error: #error -- unsupported GNU version!",
        "cl : Command line error D8021 : invalid numeric argument",
        "nvcc fatal   : Unsupported gpu architecture 'compute_120'",
    ],
)
def test_a_failed_build_quotes_the_compiler_and_keeps_nothing(tmp_path, error):
    (tmp_path / "fault").write_text(f"[1/30] nvcc -c a.cu\n{error}\nRuntimeError: Error building extension")
    with pytest.raises(BuildError, match="doctor") as caught:
        loaded("86")
    assert (caught.value.reason, cached_module(["86"])) == (error, None)
    assert "[1/30]" in caught.value.log.read_text()
    (tmp_path / "fault").unlink()
    assert loaded("86").ARCHITECTURES == ["86"]


def test_a_silent_compiler_is_stopped(tmp_path, monkeypatch):
    (tmp_path / "hold").touch()

    def lose_patience(message):
        if runs(tmp_path):
            monkeypatch.setattr(gsplat_build, "_STALL_SECONDS", 0)

    with pytest.raises(BuildError, match="printed nothing"):
        load_module(["86"], lose_patience)
    assert not psutil.pid_exists(int(*runs(tmp_path)))


def test_a_damaged_module_and_an_unusable_cache_are_named(tmp_path, monkeypatch):
    loaded("86")
    cached_module(["86"]).write_text("raise ImportError('file too short')")
    with pytest.raises(UserError, match=r"module\.py does not load.*delete it"):
        loaded("86")
    monkeypatch.setenv("VOLUCAP_GS_CACHE", str(tmp_path / "compiler.py"))
    with pytest.raises(UserError, match="VOLUCAP_GS_CACHE"):
        loaded("86")


def test_msvc_gets_none_of_gccs_flags():
    assert not set(compiler_flags(is_windows=True)[0]) & set(compiler_flags(is_windows=False)[0])


def test_msvc_gets_instantiations_that_match_their_declarations(tmp_path):
    folder = Path(gsplat.__file__).parent / "cuda" / "csrc"
    copies = [copy for source in sorted(folder.glob("*.cu")) if (copy := for_msvc(source, tmp_path)) != source]
    assert [copy.stem for copy in copies] == ["RasterizeToPixels2DGSBwd", "RasterizeToPixelsFromWorld3DGSFwd"]
    header = (folder / "Rasterization.h").read_text()
    for copy in copies:
        name, instance = re.search(r"(?s)template void (\w+)<CDIM>\((.*?)\)", copy.read_text()).groups()
        declaration = re.sub("//.*", "", header).partition(f"{name}(")[2].partition(");")[0]
        ours, declared = (re.findall(r"(const )?at::Tensor \w", text) for text in (instance, declaration))
        assert ours == declared != []


def test_the_toolkit_is_the_named_one_or_else_nvccs(tmp_path, monkeypatch):
    (tmp_path / "include").mkdir()
    (tmp_path / "include" / "cuda_runtime.h").touch()
    monkeypatch.setattr(gsplat_build.shutil, "which", lambda name: str(tmp_path / "bin" / name))
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "named"))
    assert cuda_home() == tmp_path / "named"
    for name in ("CUDA_HOME", "CUDA_PATH"):
        monkeypatch.delenv(name, raising=False)
    assert cuda_home() == tmp_path.resolve()
