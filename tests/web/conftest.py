import pytest

from tests.support.browser import browser_page


@pytest.fixture(scope="module")
def shared_page():
    with browser_page(320, 400) as page:
        yield page


@pytest.fixture
def page(shared_page):
    """The test fails if the page's scripts threw."""
    thrown = []
    shared_page.on("pageerror", note := lambda error: thrown.append(error))
    yield shared_page
    shared_page.remove_listener("pageerror", note)
    shared_page.goto("about:blank")
    assert not thrown
