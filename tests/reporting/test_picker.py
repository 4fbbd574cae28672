"""Choosing a threshold on the page, in Chromium."""

import json
import re
import shutil

import pytest

from raypad._reporting.formatting import percent
from raypad.metrics import MetricsConfig, metrics
from tests.reporting.reports import stored_run, write_report
from tests.support.data import random_scores

HOSTILE = "</script><img src=x>"
COUNTRIES = ("CHL", HOSTILE)


def bona_fide_is_higher(count, seed):
    """With ties and failures. Each slice has 32 bona fide images, whose rates can end in an exact half."""
    rows = random_scores(count, seed=seed, shift=-1.5, countries=COUNTRIES)
    for index, row in enumerate(rows):
        if index % 25 == 0:
            row["score"] = float("nan")
        elif index % 3 == 0:
            row["score"] = float(round(row["score"]))
    return rows


ROWS = {"a": bona_fide_is_higher(128, seed=0), "b": bona_fide_is_higher(128, seed=1)}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return stored_run(tmp_path_factory.mktemp("picker"), ROWS, higher="bona_fide", bootstrap=0)


READ_EVERY_POSITION = """slider => Array.from({length: Number(slider.max) + 1}, (_, position) => {
  slider.value = position;
  slider.dispatchEvent(new Event("input"));
  const rows = document.querySelector(".picker-tables > :not([hidden]) tbody").rows;
  const cells = [...rows].map(row => [...row.cells].map(cell => [...cell.childNodes].map(node => node.textContent)));
  return [document.querySelector(".picker-rule").textContent, cells];
})"""


def expected_table(rows, rule):
    threshold = float(re.fullmatch(r"score >= (\S+) is bona fide", rule)[1])
    table = {}
    for title in ("All images", *COUNTRIES):
        inside = [row for row in rows if title in ("All images", row["country"])]
        table[title] = []
        for labels in (["bona_fide"], ["print", "screen"], ["print"], ["screen"]):
            accepted = [row["score"] >= threshold for row in inside if row["label"] in labels]
            errors = accepted.count(labels != ["bona_fide"])
            table[title].append([percent(errors / len(accepted)), f"{errors} of {len(accepted)}"])
    return table


def check_every_position(page, model):
    """Gives the rules."""
    page.locator("[name=model]").select_option(model)
    positions = page.locator("[name=position]").evaluate(READ_EVERY_POSITION)
    for rule, rows in positions:
        assert {title: cells for (title,), *cells in rows} == expected_table(ROWS[model], rule)
    return [rule for rule, _ in positions]


def test_applying_any_shown_threshold_gives_the_shown_errors(run, open_report):
    page = open_report(run, 390)
    for model in ROWS:
        assert len(check_every_position(page, model)) > 60
    assert page.locator("img").count() == 0


def test_a_public_page_has_round_thresholds_that_are_no_images_score(run, open_report, tmp_path):
    folder = write_report(tmp_path, run, public=True)
    rules = check_every_position(open_report(folder), "a")
    thresholds = {float(rule.split()[2]) for rule in rules}
    assert len(thresholds) > 60
    assert all(round(threshold, 4) == threshold for threshold in thresholds)
    assert thresholds.isdisjoint(row["score"] for row in ROWS["a"])


def test_an_older_run_offers_its_named_thresholds(run, open_report, tmp_path):
    older = shutil.copytree(run, tmp_path / "older")
    details = json.loads((older / "details.json").read_text())
    for detail in details["results"]:
        del detail["ladder"], detail["stand_ins"], detail["overall"]["accepted"]
        for slice_detail in detail["by"]["country"].values():
            del slice_detail["accepted"]
    (older / "details.json").write_text(json.dumps(details))

    assert len(check_every_position(open_report(write_report(tmp_path / "out", older)), "a")) == 4
    public = (write_report(tmp_path / "public", older, public=True) / "report.html").read_text()
    assert "score &gt;=" not in public
    assert "withheld, since it is an image" in public


def test_keyboard_mouse_and_touch_move_along_the_curve(run, browser):
    page = browser.new_page(viewport={"width": 390, "height": 800}, has_touch=True)
    page.goto((run / "report.html").as_uri())
    slider = page.locator("[name=position]")
    start = int(slider.input_value())
    rule = page.inner_text(".picker-rule")
    slider.press("ArrowRight")
    assert int(slider.input_value()) == start + 1
    assert page.inner_text(".picker-rule") != rule

    page.locator("[name=named]").select_option(label="BPCER10")
    rule = page.inner_text(".picker-rule")
    page.locator(".picker-point").scroll_into_view_if_needed()
    box = page.locator(".picker-point").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 90, y + 60)
    assert int(slider.input_value()) > start
    page.mouse.up()
    page.touchscreen.tap(round(x), round(y))
    assert page.inner_text(".picker-rule") == rule
    assert rule in page.locator(".picker figcaption").first.text_content()  # It titles a saved figure.

    page.fill("[name=limit]", "five")
    assert "Give the target as a number" in page.inner_text(".picker-answer")
    page.select_option("[name=limited]", "BPCER")
    page.fill("[name=limit]", "0,5 %")  # More than that have failed.
    assert re.search("None of .* has BPCER at most 0.5%", page.inner_text(".picker-answer"))
    page.close()


def test_without_the_script_each_named_threshold_has_a_table(run, browser):
    page = browser.new_page(java_script_enabled=False)
    page.goto((run / "report.html").as_uri())
    assert page.locator(".picker form").is_hidden()
    page.get_by_text("a at its other named thresholds").click()
    assert page.locator(".picker table:visible").count() == 3
    page.close()


def test_many_slices_can_be_ordered_and_all_shown(open_report, tmp_path):
    attacks = [row for row in random_scores(280, countries=range(70)) if row["label"] != "bona_fide"]
    attacks[-1]["score"] = attacks[-2]["score"] = -9
    bona_fide = [row for row in random_scores(80, countries=["home"]) if row["label"] == "bona_fide"]
    page = open_report(stored_run(tmp_path, {"a": attacks + bona_fide}, threshold=-8, bootstrap=0))
    rows = page.locator(".picker-tables tbody tr")
    assert rows.count() == 1 + 60
    page.select_option("[name=order]", "by APCER")
    assert rows.nth(1).inner_text().split()[:6] == ["69", "-", "100.00", "2", "of", "2"]
    page.get_by_text("Show all 71 slices").click()
    assert rows.count() == 1 + 71


def test_at_an_apcer_of_5_percent_trufor_passes_22_percent_of_one_phones_attacks(shared, open_report, tmp_path):
    data = shared / "data" / "fantasyid"
    options = {"higher": "bona_fide", "by": "device", "bootstrap": 0, "out": tmp_path, "tracking": False}
    run = metrics(MetricsConfig(scores=data / "trufor-test.csv", labels=data / "labels-test.csv", **options))
    page = open_report(tmp_path / "runs" / run.run)
    page.fill("[name=limit]", "5")
    assert "accepts 54 of 1,085 attacks (APCER 4.98%)" in page.inner_text(".picker-answer")
    phone = page.locator(".picker-tables tr", has=page.get_by_text("device: iphone15", exact=True))
    assert phone.locator("td").nth(1).inner_text().split() == ["22.00", "22", "of", "100"]
