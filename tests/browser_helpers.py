"""Checks on a page that is open in Chromium."""

import shutil
import subprocess

import pytest
from axe_playwright_python.sync_playwright import Axe

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
BROWSER_MARKS = [
    pytest.mark.slow,
    pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH"),
    pytest.mark.xdist_group("finished"),
]
PHONE = {"viewport": {"width": 390, "height": 700}, "has_touch": True, "is_mobile": True}


def print_to_text(page, directory):
    """Return the text of each printed A4 page."""
    if not shutil.which("pdftotext"):
        pytest.skip("needs pdftotext on PATH")
    page.pdf(path=directory / "print.pdf", prefer_css_page_size=True)
    argv = ["pdftotext", "-layout", directory / "print.pdf", "-"]
    return subprocess.run(argv, capture_output=True, text=True, check=True).stdout.split("\f")[:-1]


def list_serious_violations(page):
    """Return the ID and first element of each serious or critical axe-core violation."""
    return [
        (violation["id"], violation["nodes"][0]["html"][:200])
        for violation in Axe().run(page).response["violations"]
        if violation["impact"] in ("serious", "critical")
    ]
