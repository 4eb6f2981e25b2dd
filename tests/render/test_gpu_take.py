"""The timed take of `make gpu-check`, in an uninstalled checkout and without what the kit leaves out."""

import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

LEFT_OUT = "av", "flask", "loky", "pycolmap"


def test_doctor_and_the_timed_take_need_only_the_kit(small_take, tmp_path):
    for name in LEFT_OUT:
        (tmp_path / f"{name}.py").write_text(f"raise ModuleNotFoundError('{name} is not in the kit')")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), sysconfig.get_path("purelib")])}

    def output(*arguments):
        command = [sys.executable, "-S", *arguments]  # -S skips the editable install's hook
        return subprocess.check_output(command, cwd=Path(__file__).parents[2], env=environment, text=True)

    output("-c", "import volucap_gs.cli.app, volucap_gs.cli.display, volucap_gs.render.doctor")
    flags = "--device", "cpu", "--take", small_take, "--profile", "preview", "--steps", "100", "--least-psnr", "15"
    printed = output("-m", "benchmarks.gpu_take", *flags)
    assert re.search(r"(?s)Frame 1, from scratch.*training steps.*Frame 3, tracked.*CPU.*Peak memory: \d", printed)
