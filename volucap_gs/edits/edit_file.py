"""Edits as TOML, whose keys are the flags' names. The viewer saves one, or it is typed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from volucap_gs.config.settings import FILE_VERSION, read_toml, validate_values, with_plain_keys
from volucap_gs.core.errors import UserError
from volucap_gs.core.names import absolute
from volucap_gs.edits.options import NO_SKELETON, Edit, OtherTake, Pick, TakeEdit

_Edits = TypeVar("_Edits", bound=TakeEdit)


def _beside(edit: _Edits, file: Path) -> _Edits:
    """A path in the file starts from the file's folder."""
    return edit.model_copy(
        update={name: file.parent / value for name, value in edit if isinstance(value, Path) and value != NO_SKELETON}
    )


def read_edit(file: Path) -> Edit:
    if not file.is_file():
        raise UserError(f"--edit {file} is not a file: save one from the viewer, or type it as in docs/editing.md.")
    values, takes = read_toml(file, "edit file"), []
    tables = values.pop("take", [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise UserError(f"In {file}, start each further take with a line [[take]].")
    for number, table in enumerate(tables, 1):
        where = f"{file}, [[take]] {number}"
        if "source" not in (table := with_plain_keys(table, where)):
            raise UserError(f"{where} lacks a source: add a line like source = 'REC009.vgs'.")
        if "max_splats" in table:
            raise UserError(f"{where} has max_splats, which is for the whole scene: move it above the first [[take]].")
        takes.append(_beside(validate_values(OtherTake, table, where), file))
    return _beside(validate_values(Edit, values | {"take": takes}, str(file)), file)


def resolve_edit(base: Edit | Path | None, flags: Mapping[str, Any]) -> Edit:
    """Flags win over the file, and their boxes and objects are added to its. A flag of None was not given."""
    base = read_edit(base) if isinstance(base, Path) else base or Edit()
    given = {name: value for name, value in flags.items() if value is not None}
    parsed = dict(validate_values(Edit, given, "An edit", given))
    for name in given.keys() & {"crop", "remove", "keep_object", "remove_object", "take"}:
        parsed[name] = getattr(base, name) + parsed[name]
    return base.model_copy(update={name: parsed[name] for name in given})


def _plain(value: Any) -> Any:
    match value:
        case TakeEdit():
            return edit_values(value)
        case Path():
            return str(value if value == NO_SKELETON else absolute(value))
        case Pick() | str():
            return str(value)
        case tuple():
            return list(map(_plain, value))
    return value


def edit_values(edit: TakeEdit) -> dict[str, Any]:
    """Those that are not defaults, as TOML and JSON hold them."""
    return {name: _plain(value) for name, value in edit if value != type(edit).model_fields[name].default}


def edit_text(edit: Edit) -> str:
    import tomlkit  # only the viewer writes TOML

    heading = "# Edits for `volucap-gs export --edit`, `render` and `view`. Metres, Y up.\n"
    return heading + tomlkit.dumps({"version": FILE_VERSION, **edit_values(edit)})
