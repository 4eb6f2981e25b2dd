"""Headless Chromium, which may ask nothing of any other machine."""

from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright

from tests.support.find_browser import find_browser

TIMEOUT_MS = 120_000  # WebGL is drawn on the CPU, perhaps beside other tests
_FLAGS = [
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


def is_local(url):
    parts = urlsplit(url)
    return parts.scheme in ("file", "blob", "data", "about") or parts.hostname in ("127.0.0.1", "localhost", "::1")


@contextmanager
def browser_page(width, height):
    """Yields a Playwright page. The test fails if it asked for anything but loopback, file:, blob: or data:."""
    asked = []
    with sync_playwright() as playwright:
        if (executable := find_browser(playwright)) is None:
            pytest.fail("This test needs a browser: `python -m tests.support.find_browser` installs one.")
        with playwright.chromium.launch(executable_path=executable, args=_FLAGS) as browser:
            context = browser.new_context(viewport={"width": width, "height": height})
            context.set_default_timeout(TIMEOUT_MS)
            context.on("request", lambda request: asked.append(request.url))
            context.on("page", lambda page: page.on("websocket", lambda socket: asked.append(socket.url)))
            yield context.new_page()
    assert [url for url in asked if not is_local(url)] == []
