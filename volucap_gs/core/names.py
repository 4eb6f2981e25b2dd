"""File names and paths: listing folders, and matching camera labels as people and other systems spell them."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import natural_order

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".exr"})

Normalizer = Callable[[str], str]
_PACKAGE = Path(__file__).resolve().parents[1]


def folded(name: str) -> str:
    """Case-folded and NFC-normalized: macOS stores accented letters decomposed."""
    return unicodedata.normalize("NFC", name).casefold()


def without_image_suffix(name: str) -> str:
    """`A.JPG` loses its suffix; `cam.01` has none."""
    stem, dot, suffix = name.rpartition(".")
    return stem if stem and dot + suffix.lower() in IMAGE_SUFFIXES else name


def unique_stems(names: Collection[str]) -> dict[str, str]:
    """Each name without its image suffix; or every name unchanged, if two would then be equal."""
    stems = {name: without_image_suffix(name) for name in names}
    return stems if len(set(stems.values())) == len(stems) else {name: name for name in names}


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")


def absolute(path: Path) -> Path:
    """Absolute and normalized, without resolving symbolic links or mapped drives."""
    return Path(os.path.normpath(path.absolute()))


def children(folder: Path) -> list[Path]:
    """In natural order, without hidden files such as the `._` files of macOS."""
    try:
        found = [child for child in folder.iterdir() if not child.name.startswith(".")]
    except OSError as error:
        raise UserError(f"{folder} cannot be listed ({error.strerror}): check the path and its permissions.") from error
    return sorted(found, key=lambda child: natural_order(child.name))


def child_named(folder: Path, name: str) -> Path | None:
    """In any letter case; the exact spelling wins."""
    found = [child for child in children(folder) if folded(child.name) == folded(name)]
    return min(found, key=lambda child: child.name != name, default=None)


def children_named(folder: Path, names: Iterable[str]) -> list[Path]:
    return [child for name in names if (child := child_named(folder, name))]


def match_names(labels: Collection[str], folders: Collection[str]) -> dict[str, str]:
    """Each label's folder, by the strictest normalization that matches exactly one label to one folder."""
    normalizers: list[tuple[Normalizer, Normalizer]] = [
        (str, str),
        (folded, folded),
        (_file_part, _file_part),
        (_folder_part, _file_part),
        (lambda label: _unpadded(_file_part(label)), lambda folder: _unpadded(_file_part(folder))),
        (lambda label: _unpadded(_folder_part(label)), lambda folder: _unpadded(_file_part(folder))),
    ]
    matches: dict[str, str] = {}
    for label_key, folder_key in normalizers:
        folder_by_key = _unambiguous(folders, folder_key)
        free = set(folders) - set(matches.values())
        for key, label in _unambiguous(labels, label_key).items():
            if label not in matches and folder_by_key.get(key) in free:
                matches[label] = folder_by_key[key]
    return matches


def _unambiguous(names: Collection[str], normalize: Normalizer) -> dict[str, str]:
    groups = defaultdict(list)
    for name in names:
        groups[normalize(name)].append(name)
    return {key: group[0] for key, group in groups.items() if key and len(group) == 1}


def _path_parts(label: str) -> list[str]:
    return re.split(r"[\\/]+", folded(label).strip().rstrip("\\/"))


def _file_part(label: str) -> str:
    return without_image_suffix(_path_parts(label)[-1])


def _folder_part(label: str) -> str:
    """CAM01, for a camera labelled by its photo's path: `frames/CAM01/000001.jpg`."""
    return ["", *_path_parts(label)][-2]


def _unpadded(name: str) -> str:
    return re.sub(r"[0-9]+", lambda digits: str(int(digits[0])), name)


def safe_file_name(name: str) -> str:
    """Sanitizes a name from a file's header: no path separators, and no characters that Windows refuses."""
    return re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", name).lstrip(". ") or "frame"


def profile_folder() -> Path:
    """In the package once it is installed, and beside it in a checkout."""
    inside = _PACKAGE / "profiles"
    return inside if inside.is_dir() else _PACKAGE.parent / "profiles"


def printable(text: str) -> str:
    """Without control characters, bidirectional overrides, and surrogates from file names that were not Unicode."""
    return re.sub(
        "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]", "\N{REPLACEMENT CHARACTER}", text
    )
