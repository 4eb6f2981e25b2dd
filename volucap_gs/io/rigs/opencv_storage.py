"""OpenCV's FileStorage, in XML, YAML or JSON, as plain dictionaries, lists and values."""

import re
from pathlib import Path
from typing import Any

import cv2

from volucap_gs.core.errors import UserError
from volucap_gs.io.rigs.transforms_json import parse_json
from volucap_gs.io.rigs.validation import file_text
from volucap_gs.io.rigs.xml_values import Element, parse_xml

YAML_SUFFIXES = (".yml", ".yaml")


def is_opencv_xml(root: Element) -> bool:
    return root.tag.lower() == "opencv_storage"


def parse_storage(path: Path) -> dict[str, Any]:
    suffix = path.suffix.lower()
    if suffix in YAML_SUFFIXES:
        tree = _parse_yaml(path)
    else:
        # OpenCV's own XML parser knows neither UTF-16 nor our rule on entities.
        tree = parse_json(path) if suffix == ".json" else _from_element(parse_xml(path))
    return tree if isinstance(tree, dict) else {}


def _from_element(element: Element) -> Any:
    if not len(element):
        text = (element.text or "").strip()
        words = text.split()
        return text[1:-1] if text[:1] == '"' == text[-1:] and text.count('"') == 2 else words if words[1:] else text
    if all(child.tag == "_" for child in element):
        return [_from_element(child) for child in element]
    return {child.tag: _from_element(child) for child in element}


def _parse_yaml(path: Path) -> Any:
    # OpenCV wants its own directive on the first line, where other writers put none or the standard one.
    lines = ["" if line.startswith("%YAML") else line for line in file_text(path).splitlines()]
    storage = cv2.FileStorage()
    try:
        storage.open("\n".join(["%YAML:1.0", *lines, ""]), cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        return _from_node(storage.root())
    except (cv2.error, RecursionError, UnicodeError) as error:
        raise UserError(
            f"{path} is not YAML as OpenCV writes it ({_reason(error)}): fix it or export it again."
        ) from None


def _reason(error: Exception) -> str:
    """OpenCV counts the line that was put in front."""
    found = re.search(r"\((\d+)\): ([^\n]*?)'?\s*$", str(error))
    return f"line {int(found[1]) - 1}: {found[2]}" if found else "it cannot be parsed"


def _from_node(node: cv2.FileNode) -> Any:
    if node.isMap():
        return {key: _from_node(node.getNode(key)) for key in node.keys()}  # noqa: SIM118 (a node is not iterable)
    if node.isSeq():
        return [_from_node(node.at(index)) for index in range(node.size())]
    if node.isInt():
        return int(node.real())
    return node.real() if node.isReal() else node.string()
