"""Opens pages in headless Chromium."""

import contextlib
import re
import shutil

from playwright.sync_api import sync_playwright

UNITS = {"ns": 1, "\u00b5s": 1e3, "ms": 1e6, "s": 1e9, "h": 3.6e12}
UNITS |= {"B": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}


@contextlib.contextmanager
def chromium():
    """The system's own, since Playwright's would have to be downloaded."""
    path = shutil.which("chromium") or shutil.which("google-chrome")
    assert path, "Chromium is not installed"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@contextlib.contextmanager
def opened(browser, path, width=1280, **options):
    """Afterwards, checks that the page logged nothing and asked for nothing."""
    context = browser.new_context(viewport={"width": width, "height": 800}, **options)
    page = context.new_page()
    page.set_default_timeout(20_000)
    events = []
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(error.stack))
    page.on("dialog", lambda dialog: events.append(dialog.message))
    page.on("request", lambda request: events.append(request.url))
    page.goto(path.as_uri())
    with contextlib.closing(context):
        yield page
    assert events == [path.as_uri()]


def rows_of(page, selector):
    """The rows of the tables there, each as a dict of texts by heading."""
    return page.locator(f"{selector} tbody tr").evaluate_all(
        """rows => rows.map(row => Object.fromEntries([...row.cells].map((cell, i) =>
               [row.closest('table').tHead.rows[0].cells[i].textContent, cell.textContent])))"""
    )


def quantity(text):
    """Of `1.23 ms` or `4 MiB`, in nanoseconds or bytes. None for a dash."""
    if text == "\u2013":
        return None
    number, unit = re.fullmatch(r"(\S+) (\S+)", text.replace("\u2212", "-")).groups()
    return float(number) * UNITS[unit]
