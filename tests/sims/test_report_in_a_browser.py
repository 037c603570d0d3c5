"""The study's page in headless Chromium, with no network."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

import toy_data
from cells import write_study
from praxis_vla import run_study

pytestmark = pytest.mark.sims

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
MARKUP = "<script>alert(1)</script> $\\frac{$ & more"


def test_it_opens_offline_with_no_error_and_fits_a_phone(tmp_path):
    changes = {
        "name": MARKUP,
        "vary": {"cell.objective": ["bar", "fm"]},
        "interpret": {"features": 16},
    }
    file = write_study(tmp_path / "study.yaml", toy_data.write(tmp_path / "data"), **changes)
    run_study(file, tmp_path / "out")
    problems = []
    chromium = shutil.which("chromium")
    assert chromium, "install Chromium"
    with sync_playwright() as playwright:
        options = {"args": QUIET, "chromium_sandbox": os.geteuid() != 0}
        browser = playwright.chromium.launch(executable_path=chromium, **options)
        page = browser.new_context(offline=True, viewport={"width": 390, "height": 800}).new_page()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda happened: problems.append(happened))
        page.on("request", lambda r: r.url.startswith(("file:", "data:")) or problems.append(r.url))
        page.goto((tmp_path / "out/report.html").as_uri())
        page.wait_for_function("[...document.querySelectorAll('video')].every(v => v.duration > 0)")
        assert page.inner_text("h1") == MARKUP
        assert page.locator("h2").first.inner_text() == "Verdicts"
        assert page.locator("video").count() == 4
        assert page.evaluate("[...document.images].filter(i => i.naturalWidth > 0).length") == 8
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        browser.close()
    assert not problems
    exported = {path.name for path in tmp_path.glob("out/exports/*/*")}
    assert {"verdicts.svg", "verdicts.csv", "verdicts.tex", "tasks.svg", "behavior.csv"} <= exported
