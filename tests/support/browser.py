"""Headless Chromium at a node's console. `python -m tests.support.browser FILE` pictures it."""

import os
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from axe_playwright_python.sync_playwright import Axe
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from ecorad_node.demo.run import HOST, write_patient
from tests.support.servers import Archive, Node
from tests.support.tools import ecorad, tool

QUIET = ["--disable-gpu", "--disable-quic"]  # Playwright turns off background networking itself
DESKTOP, TABLET = {"width": 1280, "height": 1010}, {"width": 768, "height": 1024}
PATIENCE_MS = 120_000


@contextmanager
def browser_page(viewport, **options):
    with sync_playwright() as playwright:
        program = tool("chromium-headless-shell")  # it has no window to draw
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        # Without a GPU, a spinner that turns takes much of a core.
        page = browser.new_context(viewport=viewport, reduced_motion="reduce", **options).new_page()
        page.set_default_timeout(PATIENCE_MS)
        expect.set_options(timeout=PATIENCE_MS)
        yield page
        browser.close()


def tab_to(page, target):
    """A page that has updated itself on the way has new elements, so it is looked up again."""
    element = target.element_handle()
    for _ in range(60):
        if element.evaluate("x => x === document.activeElement || !x.isConnected"):
            if target.evaluate("x => x === document.activeElement"):
                return
            element = target.element_handle()
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab does not reach {target}")


def press(page, role, name):
    """Use a link or a button by the keyboard alone."""
    tab_to(page, page.get_by_role(role, name=name).first)
    page.keyboard.press("Enter")


def complaints_of(page):
    """It fills with the page's errors, and with what its content security policy has blocked."""
    found = []
    page.on("pageerror", lambda error: found.append(str(error)))
    page.on("console", lambda x: "Failed to load" in x.text or found.append(x.text))
    return found


def give_password(page, name, password):
    for label, text in {"User name": name, "Password": password}.items():
        tab_to(page, page.get_by_label(label))
        page.keyboard.type(text)
    page.keyboard.press("Enter")


def log_in(page, node):
    page.goto(f"http://{HOST}:{node.console_port}/")
    give_password(page, "admin", (node.data / "admin-password").read_text().strip())
    expect(page.get_by_role("heading", name="Work list")).to_be_visible()


def inspect(page, name):
    """No fault that axe knows, and no sideways scrolling. ECORAD_SCREENSHOTS keeps a picture."""
    page.wait_for_load_state()
    if folder := os.environ.get("ECORAD_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)
    found = Axe().run(page).response["violations"]
    faults = [(x["id"], x["impact"], [y["html"][:200] for y in x["nodes"]]) for x in found]
    assert not faults, (name, faults)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), name


def main(target):
    with tempfile.TemporaryDirectory() as scratch, Archive(Path(scratch)) as archive:
        images = write_patient(Path(scratch, "patient"))
        with Node(Path(scratch), [archive.address]) as node, browser_page(DESKTOP) as page:
            ecorad("clinical", "import", Path(scratch, "patient/clinical.csv"), "--data", node.data)
            node.send(*images)
            node.settle()
            log_in(page, node)
            press(page, "link", "SYNTHETIC")
            page.wait_for_url("**/cases/1", wait_until="networkidle")
            page.screenshot(path=target)
    Image.open(target).quantize(dither=Image.Dither.NONE).save(target, optimize=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
