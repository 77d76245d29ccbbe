"""Headless Chromium, driven by Playwright."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

CHROMIUM_PATH = shutil.which("chromium")


@contextmanager
def launch_browser() -> Iterator[Any]:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM_PATH, args=["--disable-gpu"])


def list_overflowing_elements(page: Any) -> list[str]:
    """Returns the HTML of the table cells, buttons and figures that end beyond the viewport."""
    elements: list[str] = page.locator("td, button, figure").evaluate_all(
        """elements => elements
            .filter(element => element.getBoundingClientRect().right > innerWidth)
            .map(element => element.outerHTML)"""
    )
    return elements
