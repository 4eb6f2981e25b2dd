"""`--json`: a command's result as one object on standard output. docs/scripting.md gives the shapes."""

import functools
import inspect
import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Annotated, Any

import typer

from volucap_gs.cli.flags import Command, option
from volucap_gs.config.arguments import OUTPUT
from volucap_gs.core.errors import error_text
from volucap_gs.core.exit_codes import ExitCode

VERSION = 1
_Flag = Annotated[
    bool, option(OUTPUT, "Print the result for a script; the rest goes to standard error.", name="--json")
]

_result: dict[str, Any] = {}  # of the command that is running


def add_result(**fields: Any) -> None:
    _result.update(fields)


def add_warning(text: str) -> None:
    if text not in (warnings := _result.setdefault("warnings", [])):
        warnings.append(text)


def _print_result(name: str, run: Callable[[], None]) -> None:
    head: dict[str, Any] = {"version": VERSION, "command": name, "exit_code": ExitCode.DONE, "error": None}
    try:
        with redirect_stdout(sys.stderr):
            run()
    except typer.Exit as end:
        head["exit_code"] = end.exit_code
        raise
    except KeyboardInterrupt:
        head["exit_code"] = ExitCode.INTERRUPTED
        raise
    except Exception as error:
        head |= {"exit_code": ExitCode.FAILED, "error": error_text(error) or repr(error)}
        raise
    finally:
        print(json.dumps(head | {"warnings": []} | _result | head, indent=1, default=str))


def with_json(name: str) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def call(as_json: bool, **values: Any) -> None:
            _result.clear()
            run = functools.partial(command, **values)
            _print_result(name, run) if as_json else run()

        parameters = inspect.signature(command).parameters.values()
        flag = inspect.Parameter("as_json", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=_Flag)
        vars(call)["__signature__"] = inspect.Signature([*parameters, flag])
        return call

    return decorate
