"""A browser for the served page and the review pages, and what must hold of both."""

import shutil
from contextlib import contextmanager
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

PATIENCE_SECONDS = 60
LAPTOP = {"viewport": {"width": 1366, "height": 768}}
TABLET = {"viewport": {"width": 768, "height": 1024}, "has_touch": True, "color_scheme": "dark"}
screens = pytest.mark.parametrize("screen", [LAPTOP, TABLET], ids=["laptop", "dark tablet"])
expect.set_options(timeout=1000 * PATIENCE_SECONDS)


@contextmanager
def launched():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@contextmanager
def opened(browser, address, home, **options):
    """A tab whose scripts must not fail or break its policy, and which must ask for nothing outside `home`."""
    faults, requested = [], []
    with browser.new_context(**LAPTOP | options) as context:
        page = context.new_page()
        page.set_default_timeout(1000 * PATIENCE_SECONDS)
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.on("request", lambda request: requested.append(request.url))
        page.goto(address)
        yield page
    assert faults == [] and [url for url in requested if not url.startswith((home, "data:", "blob:"))] == []


def seen_across(locator):
    """The greys that the screen shows along its middle."""
    box = locator.bounding_box()
    line = locator.page.screenshot(clip=box | {"y": box["y"] + box["height"] // 2, "height": 1})
    return np.asarray(Image.open(BytesIO(line)).convert("L"), float)[0]


def check_layout(page, screen, targets):
    """Nothing is cut off at the side, the theme is the screen's, and a finger or pointer can hit all `targets`."""
    cut = "all => all.filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.outerHTML.slice(0, 80))"
    assert page.locator("html, section, .scrolling").evaluate_all(cut) == []
    grounds = "all => all.map(each => Number(getComputedStyle(each).backgroundColor.match(/\\d+/)) < 60)"
    assert set(page.locator("body, section").evaluate_all(grounds)) == {screen is TABLET}
    sides = "all => all.map(each => Math.min(each.offsetWidth, each.offsetHeight)).filter(Boolean)"
    assert min(page.locator(targets).evaluate_all(sides)) >= (40 if screen is TABLET else 24)


def tab_to(page, locator):
    """By the Tab key alone. Each stop on the way is in sight and has a ring, on itself or on the box around it."""
    target = locator.element_handle()
    check = """target => {
      const stop = document.activeElement, box = stop.closest(".editor, .file:has(input:focus)") ?? stop;
      const { outlineStyle, outlineWidth } = getComputedStyle(box);
      const { x, y, width, height } = box.getBoundingClientRect();
      const ringed = outlineStyle !== "none" && parseFloat(outlineWidth) >= 2;
      const inSight = box.contains(document.elementFromPoint(x + width / 2, y + height / 2));
      return [stop === target, (ringed && inSight) || stop.outerHTML.slice(0, 200)];
    }"""
    for _ in range(80):
        page.keyboard.press("Tab")
        arrived, shown = page.evaluate(check, target)
        assert shown is True
        if arrived:
            return
    pytest.fail("The Tab key does not lead there.")
