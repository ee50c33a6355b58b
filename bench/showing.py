"""Pages and exports of a large job."""

from __future__ import annotations

import shutil
import statistics
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

import make_large_job
from measure import STEPWATCH, WORK, run_once, show_cost, show_figure

UNTIL_PAINTED = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


def large_job(ranks: int, steps: int) -> Path:
    """Generate the job, unless an earlier run has."""
    folder = WORK / f"large-{ranks}x{steps}"
    if not folder.exists():
        shutil.rmtree(WORK / "partial", ignore_errors=True)
        make_large_job.write_job(WORK / "partial", ranks, steps).rename(folder)
    return folder


def seconds_to_open(*paths: Path) -> list[float]:
    """Return for each page the median time until it has been painted, in a new tab."""
    times: list[list[float]] = [[] for _ in paths]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(5):
            for path, taken in zip(paths, times, strict=True):
                page = browser.new_page()
                start = time.perf_counter()
                page.goto(path.as_uri())
                page.evaluate(UNTIL_PAINTED)
                taken.append(time.perf_counter() - start)
                page.close()
    return [statistics.median(taken) for taken in times]


def bench_page() -> None:
    """the page and the timeline of 1,024 ranks x 1,000 steps"""
    job = large_job(1024, 1000)
    page, blank, timeline = WORK / "large.html", WORK / "blank.html", WORK / "timeline.json"
    blank.write_text("<!DOCTYPE html><p>")
    text = run_once([STEPWATCH, "summary", job])
    html = run_once([STEPWATCH, "summary", job, "-o", page])
    export = run_once([STEPWATCH, "export", job, "-o", timeline])
    opening, floor = seconds_to_open(page, blank)
    show_cost("summary as text", text)
    show_cost("summary as a page", html)
    show_cost("export", export)
    show_figure("the page's CPU over the text's", html.cpu_s / text.cpu_s, "x")
    show_figure("the export's CPU over the text's", export.cpu_s / text.cpu_s, "x")
    show_figure("size of the timeline", timeline.stat().st_size / 1e6, " MB")
    show_figure("size of the page", page.stat().st_size / 1e6, " MB", at_most=10)
    show_figure("opening it in Chromium", opening, " s", at_most=2)
    show_figure("opening a blank page", floor, " s")
    timeline.unlink()
