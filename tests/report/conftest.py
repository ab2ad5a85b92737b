"""Fixtures that open the pages in Chromium, offline."""

import pytest
from playwright.sync_api import expect, sync_playwright

from browser_helpers import CHROMIUM
from gliomorph.cohort.scan import encode_file_stem
from gliomorph.core.files import write_text
from gliomorph.report.page import render_report
from gliomorph.report.patient import PatientPageRenderer


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)  # A report with images loads slowly on a busy machine.
    with sync_playwright() as playwright:
        yield (chromium := playwright.chromium.launch(executable_path=CHROMIUM))
        chromium.close()


@pytest.fixture
def open_page(browser, tmp_path):
    """A function that opens a file, or a study's report with the pages of `patients` beside it.

    Any script error or network request fails the test.
    """
    problems, contexts = [], []

    def open_target(target, patients=(), **options):
        if hasattr(target, "tables"):
            write_text(tmp_path / "report/index.html", render_report(target, {}))
            renderer, rows = PatientPageRenderer(target), target.group_rows("subjects", "patient")
            for patient in patients:
                path = tmp_path / f"patients/{encode_file_stem(patient)}.html"
                write_text(path, renderer.render_page(patient, rows[patient]))
            target = tmp_path / "report/index.html"
        contexts.append(browser.new_context(offline=True, **options))
        page = contexts[-1].new_page()
        page.on(
            "console", lambda message: message.type == "error" and problems.append(message.text)
        )
        page.on("pageerror", lambda error: problems.append(error))
        page.on(
            "request",
            lambda request: request.url.startswith("http") and problems.append(request.url),
        )
        page.goto(target.as_uri())
        return page

    yield open_target
    for context in contexts:
        context.close()
    assert not problems
