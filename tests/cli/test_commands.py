"""The command as an operator runs it: a real process."""

import io
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
from contextlib import chdir, redirect_stderr
from pathlib import Path
from unittest.mock import patch

import pytest

from tests.support.marks import for_acceptance
from tests.support.takes import contents, copy_of
from volucap_gs.cli.app import main

CHECKOUT = Path(__file__).parents[2]
COMMAND = sys.executable, "-m", "volucap_gs"
QUICK = "--steps", "20", "--device", "cpu"


def run(*arguments, cwd, command=COMMAND, **environment):
    variables = os.environ | {"PYTHONIOENCODING": "utf-8"} | {name: str(value) for name, value in environment.items()}
    return subprocess.run(
        [*command, *map(str, arguments)], cwd=cwd, env=variables, capture_output=True, encoding="utf-8"
    )


@pytest.mark.parametrize("command", [[], ["take"], ["demo"]])
def test_help_loads_nothing_heavy(tmp_path, command):
    result = run(*command, "--help", cwd=tmp_path, PYTHONPROFILEIMPORTTIME=1)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "Usage" in result.stdout
    assert "typer" in loaded
    assert not loaded & {"torch", "numba", "cv2", "numpy"}


def test_take_finds_a_take_by_its_short_name(small_take, tmp_path):
    arguments = "take", "REC001", "--res", "4k", "--max-splats", "3000k", "--frames", "1", *QUICK
    result = run(*arguments, cwd=tmp_path, VOLUCAP_GS_ROOT=small_take.parent)
    assert (result.returncode, result.stderr) == (0, "")
    assert "splats, at most 3,000,000" in result.stdout
    assert "on training cameras" in result.stdout
    assert len(list(tmp_path.glob(f"volucap-out/{small_take.name}/*/ply/{small_take.name}_000001.ply"))) == 1


def in_this_process(*arguments, cwd):
    """Like `run`, without the seconds that a new process takes to import torch."""
    errors = io.StringIO()
    argv = ["volucap-gs", *map(str, arguments)]
    with chdir(cwd), patch.object(sys, "argv", argv), redirect_stderr(errors), pytest.raises(SystemExit) as ending:
        main()
    if isinstance(code := ending.value.code, str):  # Python prints it, and exits with 1
        print(code, file=errors)
        code = 1
    return subprocess.CompletedProcess(argv, code, stderr=errors.getvalue())


BAD_INPUT = [
    (["take", "{take}", "--frames", "99"], "1-3"),
    (["take", "nowhere"], "nowhere"),
    (["take", "{take}", "--profile", "best"], "production"),
    (["prepare", "{take}", "--out", "{take}/out"], "input"),
    (["prepare", "{take}", "--out", "a-file/out"], "a-file"),
    (["train", "{take}"], "sparse"),
    (["demo", "{take}"], "did not make"),
]


@pytest.mark.parametrize(
    ("arguments", "named", "how"),
    [
        *((*case, in_this_process) for case in BAD_INPUT),
        (*BAD_INPUT[0], run),
        *(for_acceptance(*case, run) for case in BAD_INPUT[1:]),
    ],
)
def test_bad_input_gets_one_line(small_take, tmp_path, arguments, named, how):
    (tmp_path / "a-file").touch()
    result = how(*(each.format(take=small_take) for each in arguments), cwd=tmp_path)
    assert result.returncode == 1
    assert len(result.stderr.splitlines()) == 1
    assert named in result.stderr


def test_a_failed_frame_gives_a_failing_exit_and_names_stay_text(small_take, tmp_path):
    take = copy_of(small_take, tmp_path).rename(tmp_path / "[red]Mäntel 1")
    for path in take.glob("frames/*/000002.jpg"):
        path.write_bytes(b"")
    result = run("take", take, "--out", "out", *QUICK, cwd=tmp_path, PYTHONIOENCODING="ascii")
    assert result.returncode == 1
    assert "Frame 2 failed" in result.stderr
    assert "[red]M" in result.stdout
    assert len(contents(tmp_path / "out" / "ply")) == 2


@pytest.mark.parametrize("how", ["kill", "terminate", "interrupt"])
def test_a_stopped_run_resumes(small_take, tmp_path, how):
    if how == "interrupt" and os.name == "nt":
        pytest.skip("Windows sends Ctrl-C to a whole console")
    arguments = "take", str(small_take), "--out", "out", "--steps", "100", "--device", "cpu", "--no-calib-check"
    with subprocess.Popen(
        [*COMMAND, *arguments], cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        next(line for line in process.stdout if line.startswith("Frame 1 finished"))
        process.send_signal(signal.SIGINT) if how == "interrupt" else getattr(process, how)()
        assert "trace" not in process.stdout.read().lower()
    assert process.returncode != 0
    before = contents(tmp_path / "out" / "ply")
    assert in_this_process(*arguments, cwd=tmp_path).returncode == 0
    after = contents(tmp_path / "out" / "ply")
    assert (len(before), len(after)) == (1, 3)
    assert before.items() <= after.items()


def test_demo_runs_without_pycolmap_and_keeps_its_take(tmp_path):
    blocked = (
        sys.executable,
        "-c",
        "import sys; sys.modules['pycolmap'] = None; import volucap_gs.cli.app as a; a.main()",
    )
    demo = "demo", "--size", "96", "--cameras", "8", "--length", "1", *QUICK
    assert "pip install pycolmap" in run(*demo, cwd=tmp_path, command=blocked).stderr
    take = contents(tmp_path / "volucap-demo")
    assert run(*demo, "--no-colmap", cwd=tmp_path, command=blocked).returncode == 0
    assert len(list(tmp_path.glob("volucap-out/volucap-demo/*/ply/*.ply"))) == 1
    assert "--overwrite" in run("demo", "--size", "64", cwd=tmp_path).stderr
    assert contents(tmp_path / "volucap-demo") == take


def test_the_wheel_runs_outside_the_checkout_with_its_profiles(small_take, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for name in ("volucap_gs", "profiles", "player"):  # with the player's node_modules, so that it needs no network
        ignored = shutil.ignore_patterns("__pycache__", "static", "@biomejs", "@typescript", "@types", "*.map")
        shutil.copytree(CHECKOUT / name, source / name, ignore=ignored, symlinks=True)
    for name in ("pyproject.toml", "setup.py", "README.md"):
        shutil.copy(CHECKOUT / name, source)
    pip = sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--no-index", "--no-compile"
    assert run("--target", site, source, cwd=tmp_path, command=pip).returncode == 0
    assert set(contents(site / "volucap_gs")) >= set(contents(source / "volucap_gs"))
    assert {path.name for path in site.glob("volucap_gs/web/static/*")} == {"page.js.gz", "studio.js.gz"}
    # -S skips the editable install's hook, so nothing can come from the checkout.
    path = os.pathsep.join([str(site), sysconfig.get_path("purelib")])
    alone = sys.executable, "-S", "-m", "volucap_gs"
    result = run(
        "prepare", small_take, "--profile", "preview", "--frames", 1, cwd=tmp_path, command=alone, PYTHONPATH=path
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert "prepared_1k" in result.stdout
