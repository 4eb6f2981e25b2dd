"""The player's page: alone with its take inside, or as a site's index, or for the viewer."""

from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Literal

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from volucap_gs.core.checksums import file_checksum
from volucap_gs.core.errors import UserError
from volucap_gs.core.names import printable

SITE_PAGE, SITE_VGS, SITE_SOUND = "index.html", "take.vgs", "take.mp3"
MAX_EMBEDDED_BYTES = 300_000_000  # a browser holds the whole page in memory
_PIECE_BYTES = 3 << 18
_STATIC = Path(__file__).with_name("static")

Script = Literal["page", "studio"]


def script_path(script: Script) -> Path:
    if not (path := _STATIC / f"{script}.js.gz").is_file():
        raise UserError("The web player is not built: install volucap-gs with pip, which builds it.")
    return path


@cache
def _template() -> Template:
    loader = PackageLoader("volucap_gs.web")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters["base64"] = lambda data: Markup(b64encode(data).decode())
    return environment.get_template("player.html")


def page_parts(
    script: Script,
    title: str,
    attributes: Mapping[str, str | None],
    pieces: Iterable[bytes] = (),
    sound: bytes = b"",
    skeleton: bytes = b"",
) -> Iterator[str]:
    """`attributes` are the player element's, and None leaves one out. `skeleton` is gzipped JSON."""
    code = script_path(script).read_bytes()
    return _template().generate(
        script=code, title=printable(title), attributes=attributes, pieces=pieces, sound=sound, skeleton=skeleton
    )


def _write(path: Path, parts: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(parts)


def write_single_page(path: Path, name: str, vgs: Path, mp3: bytes = b"", skeleton: bytes = b"") -> None:
    attributes = {"follows-link": "", "data-has-sound": "" if mp3 else None}
    with vgs.open("rb") as file:
        _write(path, page_parts("page", name, attributes, iter(partial(file.read, _PIECE_BYTES), b""), mp3, skeleton))


def write_site_page(path: Path, name: str, vgs: Path, mp3: Path | None, skeleton: bytes) -> None:
    """Each URL holds its file's checksum, so that no cache mixes two exports."""
    urls = [f"{each.name}?{file_checksum(each)}" if each else "" for each in (vgs, mp3)]
    _write(path, page_parts("page", name, {"follows-link": "", "src": urls[0], "sound": urls[1]}, skeleton=skeleton))


def empty_page_bytes(name: str, skeleton: bytes) -> int:
    return sum(len(part.encode()) for part in page_parts("page", name, {}, skeleton=skeleton))
