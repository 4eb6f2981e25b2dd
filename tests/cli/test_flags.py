"""From the command line to typed arguments."""

import pickle
from dataclasses import FrozenInstanceError, fields
from pathlib import Path

import pytest
import typer.main

from tests.support.commands import volucap
from volucap_gs.cli.app import app
from volucap_gs.config.arguments import TakeArguments
from volucap_gs.core.choices import Mode
from volucap_gs.core.errors import UserError


@pytest.fixture
def arguments_of(monkeypatch):
    def parse(*words):
        def capture(name, arguments, *job):
            captured.append(arguments)
            raise UserError("Captured.")

        captured = []
        monkeypatch.setattr("volucap_gs.pipeline.configure.configure_run", capture)
        monkeypatch.setattr("volucap_gs.pipeline.demo.ensure_demo_take", lambda *_: None)
        volucap(*words)
        return captured[0]

    for name in "VOLUCAP_GS_ROOT", "VOLUCAP_GS_OUT":
        monkeypatch.delenv(name, raising=False)
    return parse


def test_flags_arrive_typed_frozen_and_picklable(arguments_of):
    arguments = arguments_of("take", "A", "--mode", "4DGS", "--out", "run", "--no-ply", "--device", "CPU", "--seed", 3)
    assert arguments == TakeArguments(mode=Mode.FOUR_D, out=Path("run"), ply=False, device="cpu", seed=3)
    assert pickle.loads(pickle.dumps(arguments)) == arguments
    with pytest.raises(FrozenInstanceError):
        arguments.seed = 4


def test_take_has_a_flag_for_every_field():
    names = {each.name for each in typer.main.get_command(app).commands["take"].params}
    assert names >= {each.name for each in fields(TakeArguments)}


@pytest.mark.parametrize(("command", "checks"), [("take", True), ("bench", True), ("prepare", False), ("demo", False)])
def test_only_commands_with_the_flag_check_the_calibration(arguments_of, command, checks):
    assert arguments_of(command, "A").calib_check is checks
