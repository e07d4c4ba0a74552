"""Chromium, and the checks that hold for every page that it opens."""

import contextlib
from urllib.parse import urlsplit

import pytest
from playwright.async_api import async_playwright, expect

from tests.harness.browser_programs import NO_PACKAGES, NODE_MODULES, chromium_program

WIDE = {"width": 1280, "height": 800}
NARROW = {"width": 360, "height": 740}
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
REPORT_VIOLATIONS = """
document.addEventListener("securitypolicyviolation", (event) => console.error(`Against ${event.violatedDirective}`))
"""
SERIOUS_VIOLATIONS = """async () => (await axe.run({resultTypes: ["violations"]})).violations
  .filter((violation) => ["serious", "critical"].includes(violation.impact))
  .flatMap((violation) => violation.nodes.map((node) => `${violation.id}: ${node.html} ${node.failureSummary}`))
"""

expect.set_options(timeout=30_000)


@contextlib.asynccontextmanager
async def running_chromium():
    async with async_playwright() as playwright:
        yield (browser := await playwright.chromium.launch(executable_path=chromium_program(), args=FLAGS))
        await browser.close()


@contextlib.asynccontextmanager
async def checked_page(browser, link="about:blank", *, may_be_refused=False):
    """At its end it must have logged no error, asked no other origin, and fit a narrow screen.

    Chromium logs an error for each answer that is no success. `may_be_refused` allows those.
    """
    errors = []
    requested = set()

    def note_message(message):
        if message.type == "error" and not (may_be_refused and "Failed to load resource" in message.text):
            errors.append(f"{message.text} {message.location['url']}")

    async with await browser.new_context(viewport=WIDE, reduced_motion="reduce") as context:
        await context.add_init_script(REPORT_VIOLATIONS)
        page = await context.new_page()
        page.on("console", note_message)
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("request", lambda request: requested.add(urlsplit(request.url).netloc))
        await page.goto(link)
        try:
            yield page
        except Exception:
            print(errors, *[await frame.locator("body").inner_text() for frame in page.frames], sep="\n")
            raise
        await page.set_viewport_size(NARROW)
        for frame in page.frames:
            await assert_no_sideways_scroll(frame)
        assert errors == []
        assert requested <= {urlsplit(link).netloc}


async def next_frames(frame):
    """A chart learns its width in one frame, and is drawn in the next."""
    for _ in range(3):
        await frame.evaluate("new Promise(requestAnimationFrame)")


async def assert_no_sideways_scroll(frame):
    await next_frames(frame)
    assert await frame.evaluate("document.documentElement.scrollWidth - document.documentElement.clientWidth") == 0


def npm_file(path):
    if not NODE_MODULES.exists():
        pytest.skip(NO_PACKAGES)
    return NODE_MODULES / path


async def serious_violations(frame):
    """Of accessibility, by axe-core."""
    if not await frame.evaluate("'axe' in window"):
        await frame.evaluate(npm_file("axe-core/axe.min.js").read_text() + ";null")
    await next_frames(frame)
    return await frame.evaluate(SERIOUS_VIOLATIONS)


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def figure(part, label):
    """What stands beside this label in a list of figures."""
    return part.locator(f"dt:text-is('{label}') + dd")


def position(page, symbol):
    """Its row in the table of positions."""
    return region(page, "Positions").get_by_role("row").filter(has_text=symbol)
