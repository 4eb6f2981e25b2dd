"""Reading the product's pages."""

import base64

import cv2
import numpy as np
from lxml import html


def parsed(page):
    return html.fromstring(page.read_bytes())


def text_of(page):
    return " ".join(parsed(page).find(".//main").text_content().split())


def pixels_of(uri):
    return cv2.imdecode(np.frombuffer(base64.b64decode(uri.partition(",")[2]), np.uint8), cv2.IMREAD_COLOR_RGB)


def figure_in(pixels):
    """Which pixels differ from the plain backdrop."""
    return np.abs(pixels.astype(int) - pixels[0, 0]).max(2) > 30
