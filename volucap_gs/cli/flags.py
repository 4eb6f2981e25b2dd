"""Turns the fields of argument dataclasses into Typer options, and the parsed values back into dataclasses."""

import functools
import inspect
import re
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from inspect import Parameter
from typing import Annotated, Any

import typer

from volucap_gs.config import arguments
from volucap_gs.config.arguments import TakeArguments

Command = Callable[..., None]

DEVICE_PATTERN = r"auto|cpu|cuda(:\d+)?"
OPENING = arguments.SourceArguments, arguments.ViewArguments
TRAINING_A_FRAME = arguments.RunArguments, arguments.TrainingArguments
TRAINING_A_TAKE = arguments.ModeArguments, *TRAINING_A_FRAME
_SHARED = {field.name: field for field in fields(TakeArguments)}


def option(panel: str, text: str, metavar: str | None = None, name: str | None = None, **more: Any) -> Any:
    names, settings = [name] if name else [], {"show_default": False, "case_sensitive": False, **more}
    return typer.Option(*names, help=text, rich_help_panel=panel, metavar=metavar, **settings)


def _parse_device(text: str) -> str:
    if not re.fullmatch(DEVICE_PATTERN, text.lower()):
        raise typer.BadParameter("choose auto, cpu, cuda or cuda:N")
    return text.lower()


def _option_of(field: Any) -> Any:
    return option(**field.metadata, callback=_parse_device if field is _SHARED["device"] else None)


def with_flags(*shared: type | str) -> Callable[[Command], Command]:
    """Gives a command one flag for each field of its dataclass parameters, and calls it with those dataclasses.

    Of `TakeArguments` it gets only the `shared` groups and fields, less those that it declares as its own parameters.
    """
    names = [name for each in shared for name in ([each] if isinstance(each, str) else [f.name for f in fields(each)])]

    def decorate(command: Command) -> Command:
        declared, parameters, groups = inspect.signature(command).parameters, [], {}
        for parameter in declared.values():
            if not is_dataclass(kind := parameter.annotation):
                parameters.append(parameter.replace(kind=Parameter.KEYWORD_ONLY))
                continue
            members = (
                [_SHARED[name] for name in names if name not in declared] if kind is TakeArguments else fields(kind)
            )
            groups[parameter.name] = [field.name for field in members]
            for field in members:
                hint = Annotated[field.type, _option_of(field)]  # type: ignore[name-defined]
                parameters.append(Parameter(field.name, Parameter.KEYWORD_ONLY, default=field.default, annotation=hint))

        @functools.wraps(command)
        def call(**values: Any) -> None:
            for group, members in groups.items():
                values[group] = declared[group].annotation(**{name: values.pop(name) for name in members})
            command(**values)

        vars(call)["__signature__"] = inspect.Signature(parameters)
        return call

    return decorate


TakeName = Annotated[str, typer.Argument(metavar="TAKE", help="A take's folder, or its name under --root.")]
# For the commands that work on a finished sequence.
Fps = Annotated[str | None, _option_of(_SHARED["fps"])]
Device = Annotated[str, _option_of(_SHARED["device"])]
PadSh = Annotated[bool | None, _option_of(_SHARED["pad_sh"])]
Quality = Annotated[float | None, _option_of(_SHARED["quality"])]
