"""The three kinds of page in Chromium: on a phone, in the dark, on paper, under the pointer and saved in parts."""

import csv
import io
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from raypad._audit.outputs import render_report
from raypad.audit_results import AuditRun
from raypad.matching import MatchingConfig, matching
from tests.matching.comparisons import random_comparisons
from tests.reporting.reports import stored_run
from tests.support.data import random_scores, write_csv

CHECKS = Path(__file__).with_name("page_checks.js").read_text().strip()
KINDS = ["pad", "matching", "audit"]
AWKWARD = '=1+1 <i>"EER", &'
SCORES = random_scores(480, countries=["CHL", "MEX"])


def pad_report(folder):
    """Its 40 cameras make tables that are longer than a sheet of paper. They have attacks only, and so no curves."""
    models = {}
    for model, rows in {AWKWARD: SCORES, "poor": random_scores(480, 1, 0.3, countries=["CHL", "MEX"])}.items():
        cameras = ["own" if row["label"] == "bona_fide" else f"cam{number // 12}" for number, row in enumerate(rows)]
        models[model] = [row | {"camera": camera} for row, camera in zip(rows, cameras, strict=True)]
    return stored_run(folder, models, bootstrap=20, by=["country", "camera"]) / "report.html"


def matching_report(folder):
    scores = [write_csv(folder / f"matcher{seed}.csv", random_comparisons(seed)) for seed in range(2)]
    run = matching(MatchingConfig(scores=scores, out=folder / "store", tracking=False, bootstrap=20))
    return folder / "store" / "runs" / run.run / "report.html"


def audit_report(folder):
    image = {"dataset": "cards", "label": "print", "split": "test", "subject": "someone", "group": 1}
    details = [image | {"filename": f"a/long/way/down/photo_{number}.jpg"} for number in range(2)]
    cue = {"species": None, "may_be_evidence": False, "auc": 0.95, "beats_chance": True, "images": 9, "subjects": 9}
    cues = [cue | {"name": name} for name in ("dimensions", "bytes", "format", "jpeg_quality", "exif")]
    counts = {"images": 9, "bona_fide": 4, "attacks": 5, "subjects": 9, "unreadable": 0}
    findings = [
        {"check": "shortcut", "severity": "error", "message": "The size tells (AUC 0.95)."},
        {"check": "duplicate", "kind": "near", "severity": "warning", "message": "Two are alike.", "details": details},
    ]
    run = AuditRun(
        run="20260301-093000-000-abcd",
        status="check_failed",
        findings=[finding | {"datasets": ["cards"]} for finding in findings],
        datasets=[{"name": "cards", "location": "", "cues": cues, **counts}],
        measured=9,
        created="2026-03-01",
        versions={"raypad": "1"},
        config={},
    )
    (folder / run.run).mkdir()
    (folder / run.run / "report.html").write_bytes(render_report(run))
    return folder / run.run / "report.html"


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    makers = {"pad": pad_report, "matching": matching_report, "audit": audit_report}
    return {kind: make(tmp_path_factory.mktemp(kind)) for kind, make in makers.items()}


@pytest.fixture(scope="module")
def pages(browser, reports):
    """At a phone's width, with everything unfolded."""
    errors = []
    with browser.new_context(viewport={"width": 390, "height": 800}) as context:
        context.on("weberror", lambda error: errors.append(error.error))
        opened = {}
        for kind, report in reports.items():
            opened[kind] = context.new_page()
            opened[kind].goto(report.as_uri())
            opened[kind].evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
        yield opened
    assert errors == []


def faults(page, check):
    return page.evaluate(f"() => {CHECKS}.{check}()")


def saved(page, button):
    with page.expect_download() as download:
        button.dispatch_event("click")
    return Path(download.value.path()).read_text("utf-8-sig")


@pytest.mark.parametrize("kind", KINDS)
def test_row_names_stay_readable_on_a_phone(pages, kind):
    page = pages[kind]
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.locator("tbody tr:not(:has(th))").count() == 0
    assert faults(page, "hiddenRowNames") == []
    assert page.evaluate("[...document.querySelectorAll('.scroll')].some(box => box.scrollLeft > 0)")


@pytest.mark.parametrize("kind", KINDS)
def test_both_themes_have_enough_contrast(pages, kind):
    page = pages[kind]
    every_shade = "".join(f'<p class="heat{step}">shade</p>' for step in range(10))
    page.evaluate("html => document.body.insertAdjacentHTML('beforeend', html)", every_shade)
    for theme, is_dark in [("dark", True), ("light", False)]:
        page.emulate_media(color_scheme=theme)
        paper = page.evaluate("getComputedStyle(document.body).backgroundColor")
        assert (max(map(int, re.findall(r"\d+", paper))) < 64) == is_dark
        assert faults(page, "lowContrast") == []


@pytest.mark.parametrize("kind", KINDS)
def test_the_title_names_the_run_and_terms_and_pictures_are_explained(pages, reports, kind):
    page = pages[kind]
    assert reports[kind].parent.name in page.title()
    assert {"pad": "poor on scores", "matching": "matcher1", "audit": "cards"}[kind] in page.title()
    assert page.evaluate("[...document.links].every(link => document.querySelector(link.hash))")
    assert faults(page, "unexplainedTerms") == []
    assert faults(page, "withoutAltText") == []


def test_a_name_with_a_term_in_it_stays_as_it_is(pages):
    assert pages["pad"].inner_text(".headline").startswith(f"{AWKWARD} is the better of the 2 detectors")


def test_a_slices_leaderboard_says_that_it_refits_its_thresholds(pages):
    overall, chile, _ = pages["pad"].locator(".table:has(.ranking)").all_inner_texts()
    assert "thresholds of its own" in chile
    assert "thresholds of its own" not in overall


def test_on_paper_no_heading_is_stranded_and_tables_keep_their_heads(pages):
    if not shutil.which("pdftotext"):
        pytest.skip("needs pdftotext on PATH")
    page = pages["pad"]
    page.emulate_media(color_scheme="dark")
    printed = subprocess.run(["pdftotext", "-layout", "-", "-"], input=page.pdf(), capture_output=True, check=True)
    page.emulate_media(color_scheme="light")
    headings = {"".join(text.split()) for text in page.locator("h2, h3, h4, h5, caption, summary").all_inner_texts()}

    sheets = printed.stdout.decode().split("\f")[:-1]
    continued = 0
    for sheet in sheets:
        *lines, _page_number = filter(str.strip, sheet.splitlines())
        assert "".join(lines[-1].split()) not in headings
        first_row = next((number for number, line in enumerate(lines) if re.match(r"\s*(camera: )?cam\d", line)), 99)
        if first_row < 6:
            continued += 1
            assert re.search(r"Slice|camera\s", " ".join(lines[:first_row]))
            assert re.search(r"Errors|Images|Genuine cards|Attacks let|AV_rank by", " ".join(lines[:first_row]))
    assert continued
    assert "Save as" not in printed.stdout.decode()


@pytest.mark.parametrize("kind", KINDS)
def test_on_paper_every_table_fits_in_light_colours(pages, kind):
    page = pages[kind]
    page.set_viewport_size({"width": 700, "height": 800})
    page.emulate_media(media="print", color_scheme="dark")
    width = page.evaluate("document.documentElement.scrollWidth")
    paper = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(media="null", color_scheme="light")
    page.set_viewport_size({"width": 390, "height": 800})
    assert (width, paper) == (700, "rgb(255, 255, 255)")


def test_a_curve_gives_its_exact_counts_on_hover(pages):
    page = pages["pad"]
    page.locator("figure .pen circle").nth(2).hover(force=True)  # The ring of BPCER20.
    threshold = sorted(row["score"] for row in SCORES if row["label"] != "bona_fide")[240 // 20]
    rejected = sum(row["score"] >= threshold for row in SCORES if row["label"] == "bona_fide")
    lines = [AWKWARD, "APCER 5.00% (12 of 240)", f"BPCER {rejected / 240:.2%} ({rejected} of 240)"]
    assert page.inner_text(".reading").splitlines() == lines


def test_the_curve_of_ranks_gives_its_values_on_hover(pages):
    page = pages["matching"]
    page.locator("figure", has_text="CMC").locator("circle").first.hover(force=True)
    assert re.fullmatch(r"matcher\d\n[\d.]+% within rank 1", page.inner_text(".reading"))


def test_a_saved_table_stands_alone_and_runs_no_formula(pages, reports):
    text = saved(pages["pad"], pages["pad"].locator(".table:has(.ranking) > .save").first)
    header, first, *_ = csv.reader(io.StringIO(text))
    row = dict(zip(header, first, strict=True))
    assert row["Model"] == f"'{AWKWARD}"
    assert row["AV_rank"] == pages["pad"].locator(".ranking .strong").first.inner_text().split()[0]
    assert " to " in row["BPCER20: detail"]
    for words in ("scores: All images: error rates in %", "BPCER20 is not 20%", reports["pad"].parent.name):
        assert words in text


def test_with_one_rival_that_is_a_baseline_no_lead_is_saved_and_the_picker_opens_on_the_best(open_report, tmp_path):
    models = {"entry": random_scores(40, shift=0.3), "old": random_scores(40, shift=4)}
    page = open_report(stored_run(tmp_path, models, baseline="old", bootstrap=0))
    assert page.inner_text(".picker-rates").startswith("old then accepts")
    header = saved(page, page.locator(".table:has(.ranking) > .save").first).splitlines()[0]
    assert "Worst species" in header
    assert "Lead over next" not in header


def test_a_saved_figure_stands_alone_in_light_colours(pages, reports):
    page = pages["pad"]
    page.emulate_media(color_scheme="dark")
    text = saved(page, page.locator("figure .save").first)
    page.emulate_media(color_scheme="light")
    svg = ElementTree.fromstring(text)
    words = "".join(element.text for element in svg.iter("{http://www.w3.org/2000/svg}text"))
    for expected in ("scores, DET curves: All images", "APCER (%)", AWKWARD, "poor", reports["pad"].parent.name):
        assert expected in words
    assert 'stroke="rgb(0, 114, 178)"' in text
    assert "var(" not in text


def test_the_page_is_complete_without_its_script(browser, pages, reports):
    with browser.new_page(java_script_enabled=False) as plain:
        plain.goto(reports["pad"].as_uri())
        for part in ("#answer", "table.ranking", "figcaption", "caption"):
            assert plain.locator(part).count() == pages["pad"].locator(part).count()
        assert plain.inner_text("#answer") == pages["pad"].inner_text("#answer")
        assert plain.locator("button:visible").count() == 0
