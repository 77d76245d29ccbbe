"""Fixtures for the tests that run in Chromium."""

import pytest
from playwright.sync_api import expect

from harness.browser import CHROMIUM_PATH, launch_browser

LOCAL_URL_PREFIXES = ("http://127.0.0.1:", "https://127.0.0.1:", "file:", "blob:")

expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")
def browser():
    if not CHROMIUM_PATH:
        pytest.skip("chromium is not on PATH")
    with launch_browser() as chromium:
        yield chromium


@pytest.fixture
def page(browser):
    """A page that fails the test if a script throws, or if it requests a URL on another host."""
    violations = []

    def check_request(request):
        if not request.url.startswith(LOCAL_URL_PREFIXES):
            violations.append(request.url)

    with browser.new_context(ignore_https_errors=True) as context:
        context.on("weberror", lambda event: violations.append(event.error))
        context.on("request", check_request)
        yield context.new_page()
    assert not violations


@pytest.fixture
def server_flags():
    return ["--dashboard=127.0.0.1:0"]
