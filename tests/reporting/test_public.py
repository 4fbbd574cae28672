import pytest

from raypad._runtime.failures import FailureKind
from tests.reporting.reports import stored_run, write_report
from tests.support.data import grey, grey_rows, python_model, random_scores, write_csv, write_dataset


def names_and_contents(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return "".join(f"{path}{path.read_text('latin-1')}" for path in files)


def test_a_public_report_has_no_filename_subject_or_location(tmp_path):
    rows = random_scores(80)
    for row in rows:
        row["filename"] = f"SECRET{row['filename']}"
        row["subject"] = f"SECRET{row['subject']}"
    rows[0] |= {"score": "nan", "failure": "cannot open SECRET0.jpg"}
    run = stored_run(
        tmp_path / "SECRET",
        {"a": rows},
        by=["country", "subject"],
        dev=write_csv(tmp_path / "SECRET.csv", rows),
        where={"subject": [f"SECRETs{number}" for number in range(15)]},
        max_failures=0,
        bootstrap=20,
    )

    private = names_and_contents(write_report(tmp_path / "out", run))
    assert "SECRET1.jpg" in private
    # The same folder, so what the private report left there must go too.
    public = names_and_contents(write_report(tmp_path / "out", run, public=True, figures=["svg"]))
    assert "MEX" in public
    assert "secret" not in public.lower()


def test_a_public_report_has_no_slice_that_is_one_clip(tmp_path):
    rows = [row | {"video": f"SECRET{number}"} for number, row in enumerate(random_scores(20))]
    run = stored_run(tmp_path, {"a": rows}, per="video", by=["video", "country"], bootstrap=0)
    assert "SECRET1" in (run / "report.html").read_text()
    assert "SECRET" not in names_and_contents(write_report(tmp_path / "out", run, public=True))


def test_a_public_report_still_warns_of_weights_fitted_on_its_images(tmp_path):
    models = {"a": random_scores(40), "b": [row | {"score": row["score"] ** 3} for row in random_scores(40)]}
    dev = {}
    for model, rows in models.items():
        others = [row | {"filename": f"other{row['filename']}", "score": row["score"] + 0.1} for row in rows[10:]]
        dev[model] = write_csv(tmp_path / f"dev-{model}.csv", rows[:10] + others)
    run = stored_run(tmp_path, models, dev=dev, fuse="both=a+b:fit", bootstrap=0)
    page = (write_report(tmp_path / "out", run, public=True) / "report.html").read_text()
    assert "fitted on 25% of this set, so its rates flatter it" in page


def test_raypads_own_kinds_of_failure_keep_their_names(tmp_path):
    rows = [row | {"failure": ""} for row in random_scores(80)]
    reasons = [kind.reason("with SECRET.jpg") for kind in FailureKind] + ["lost SECRET.jpg"]
    for row, reason in zip(rows, reasons, strict=False):
        row |= {"score": "nan", "failure": reason}
    run = stored_run(tmp_path, {"a": rows}, bootstrap=0)

    page = (write_report(tmp_path / "out", run, public=True) / "report.html").read_text()
    for kind in FailureKind:
        assert f"1 {kind}" in page
    assert "1 other" in page
    assert "SECRET" not in page


def test_a_public_report_cannot_have_thumbnails(cli, tmp_path):
    assert cli("report", tmp_path, "--out", tmp_path / "out", "--thumbnails", "--public").refused("--public")


def test_no_file_of_a_public_report_has_the_score_of_an_image(tmp_path):
    rows = random_scores(80)
    development = random_scores(80, seed=1)
    run = stored_run(
        tmp_path, {"a": rows}, dev=write_csv(tmp_path / "dev.csv", development), threshold=0.25, bootstrap=0
    )

    def scores_in(text):
        return [row["score"] for row in rows + development if repr(abs(row["score"]))[:9] in text]

    assert scores_in((run / "report.html").read_text())
    public = names_and_contents(write_report(tmp_path / "out", run, public=True))
    assert not scores_in(public)
    assert "score &gt;= 0.25 is attack" in public
    assert "a development set, rounded" in public


@pytest.mark.slow
def test_a_public_report_still_warns_that_the_files_give_labels_away(cli, scoring_here, tmp_path):
    rows = grey_rows(60)
    for row in rows:
        if row["label"] != "bona_fide":
            row["image"] = grey(row["level"], size=(32, 24), name=row["filename"])
    places = ("--dataset", write_dataset(tmp_path / "d", rows), "--model", python_model(tmp_path / "m"))
    assert cli("evaluate", *places, "--out", tmp_path / "store", "--no-tracking", "--bootstrap", 0).code == 0
    page = (write_report(tmp_path / "out", tmp_path / "store", public=True) / "report.html").read_text()
    assert "the image files give labels away" in page
