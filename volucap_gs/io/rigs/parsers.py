"""Calibration files as trees: XML, JSON, and OpenCV's FileStorage in XML, YAML, JSON or TOML."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

import cv2
from lxml import etree

from volucap_gs.core.errors import UserError
from volucap_gs.io.rigs.validation import check_file_size

Element = etree._Element
YAML_SUFFIXES = (".yml", ".yaml")


class MalformedXml(UserError):
    """The file is damaged, or is not XML at all."""


def _read_bytes(path: Path) -> bytes:
    try:
        check_file_size(path)
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"{path} cannot be read ({error.strerror}): check the path and its permissions.") from error


def read_text(path: Path) -> str:
    try:
        return _read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text: save it again as UTF-8.") from None


def xml_parser(recover: bool = False) -> etree.XMLParser:
    """Decodes a file in the encoding that it declares, and opens no other file or address."""
    return etree.XMLParser(
        resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True, recover=recover
    )


def parse_xml(path: Path) -> Element:
    """The root element, with namespaces dropped from every tag."""
    try:
        root = etree.fromstring(_read_bytes(path), xml_parser())
    except etree.XMLSyntaxError as error:
        raise MalformedXml(f"{path} is not well-formed XML ({error.msg}): export the cameras again.") from error
    # The parser would expand entities in attributes, but not in text.
    dtd: Any = root.getroottree().docinfo.internalDTD
    if dtd is not None and dtd.entities():
        raise UserError(f"{path} declares XML entities, which are never expanded: write their values in their place.")
    for element in root.iter("{*}*"):
        element.tag = element.tag.rpartition("}")[2]
    return root


def parse_json(path: Path) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        table = dict(pairs)
        if repeated := [key for key, value in pairs if value is not table[key] and value != table[key]]:
            raise UserError(f"{path} sets {repeated[0]} twice in one place: remove one.")
        return table

    try:
        return json.loads(read_text(path), object_pairs_hook=unique)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON ({error}): fix it there, or export the cameras again.") from None


def parse_opencv_storage(path: Path) -> dict[str, Any]:
    suffix = path.suffix.lower()
    if suffix in YAML_SUFFIXES:
        tree = _parse_yaml(path)
    elif suffix == ".toml":
        try:
            tree = tomllib.loads(read_text(path))
        except (ValueError, RecursionError) as error:
            raise UserError(f"{path} is not valid TOML ({error}): fix it there, or export the cameras again.") from None
    else:
        # OpenCV's own XML parser neither reads UTF-16 nor refuses entities.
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
    lines = ["" if line.startswith("%YAML") else line for line in read_text(path).splitlines()]
    storage = cv2.FileStorage()
    try:
        storage.open("\n".join(["%YAML:1.0", *lines, ""]), cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        return _from_node(storage.root())
    except (cv2.error, RecursionError, UnicodeError) as error:
        raise UserError(
            f"{path} is not YAML as OpenCV writes it ({_reason(error)}): fix it or export it again."
        ) from None


def _reason(error: Exception) -> str:
    """OpenCV's line numbers include the directive that `_parse_yaml` adds."""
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
