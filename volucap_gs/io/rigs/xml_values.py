"""Checked numbers from XML elements."""

from pathlib import Path

import numpy as np
from lxml import etree
from numpy.typing import NDArray

from volucap_gs.core.errors import UserError
from volucap_gs.io.rigs.validation import BadValue, file_bytes, nearest_rotation

Element = etree._Element


class BadElement(Exception):
    """What is wrong and on which line; the reader adds the file and the remedy."""

    def __init__(self, element: Element, fault: str) -> None:
        super().__init__(f"line {element.sourceline}: <{element.tag}> {fault}")


def parse_xml(path: Path) -> Element:
    """The root element, with namespaces dropped from every tag."""
    data = file_bytes(path)
    # The parser expands entities inside attributes whatever it is asked. Zeros pad ASCII in UTF-16 and UTF-32.
    if b"<!ENTITY" in data.replace(b"\0", b""):
        raise UserError(f"{path} declares XML entities, which are never expanded: write their values in their place.")
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True)
    try:
        root = etree.fromstring(data, parser)
    except etree.XMLSyntaxError as error:
        raise UserError(f"{path} is not well-formed XML ({error.msg}): export the cameras again.") from error
    for element in root.iter("{*}*"):
        element.tag = element.tag.rpartition("}")[2]
    return root


def is_enabled(element: Element) -> bool:
    return element.get("enabled", "true").strip().lower() not in ("false", "0")


def numbers(element: Element, count: int) -> NDArray:
    words = "".join(map(str, element.itertext())).split()
    if len(words) != count:
        raise BadElement(element, f"holds {len(words)} values instead of {count}")
    return np.array([_finite(element, word) for word in words])


def child_number(parent: Element, tag: str, default: float = 0.0) -> float:
    child = parent.find(tag)
    return default if child is None else float(numbers(child, 1)[0])


def child_vector(parent: Element, tag: str) -> NDArray:
    child = parent.find(tag)
    return np.zeros(3) if child is None else numbers(child, 3)


def child_rotation(parent: Element, tag: str) -> NDArray:
    child = parent.find(tag)
    return np.eye(3) if child is None else exact_rotation(child, numbers(child, 9).reshape(3, 3))


def exact_rotation(element: Element, matrix: NDArray) -> NDArray:
    try:
        return nearest_rotation(matrix)
    except BadValue as fault:
        raise BadElement(element, str(fault)) from None


def _finite(element: Element, word: str) -> float:
    try:
        value = float(word)
    except ValueError:
        raise BadElement(element, f"holds '{word}', which is not a number") from None
    if not np.isfinite(value):
        raise BadElement(element, f"holds '{word}', which is not a finite number")
    return value
