import json

import pyarrow.parquet as pq

from tests.reporting.reports import read_csv, stored_run, write_report
from tests.support.data import random_scores, write_csv


def test_exported_scores_give_the_same_rates_and_decisions(cli, tmp_path):
    rows = [row | {"score": -row["score"]} for row in random_scores(200)]
    rows[3]["score"] = ""
    run = stored_run(tmp_path, {"a": rows}, higher="bona_fide")
    scores = write_report(tmp_path / "out", run) / "scores"
    columns = pq.read_schema(scores / "a.parquet").names
    assert {"filename", "label", "country", "subject", "score", "failure"} <= set(columns)
    assert list(read_csv(scores / "a.csv")[0]) == ["filename", "score", "class"]

    (original,) = json.loads((run / "results.json").read_text())["results"]
    again = cli("metrics", scores / "a.csv", "--labels", scores / "a.parquet", "--json").result
    assert again["overall"]["pooled"]["av_rank"] == original["overall"]["pooled"]["av_rank"]
    for rate in ("apcer", "bpcer", "species"):
        assert again["overall"]["at"]["class"][rate] == original["overall"]["at"]["eer"][rate]

    about = json.loads((scores / "a.json").read_text())
    _, comparison, threshold = about["rule"].split()
    assert (about["threshold"], comparison) == ("eer", ">")
    for row in read_csv(scores / "a.csv"):
        assert row["class"] == str(int(not row["score"] or float(row["score"]) > float(threshold)))


def test_an_infinite_threshold_keeps_its_sign(tmp_path):
    # The development set's EER threshold accepts nothing, since its scores are equal.
    development = [{"label": label, "score": 0.5} for label in ("bona_fide", "print")]
    dev = write_csv(tmp_path / "dev.csv", development)
    # The threshold of BPCER1 accepts everything, since a bona fide image has no score.
    rows = random_scores(40)
    rows[0]["score"] = "nan"
    run = stored_run(tmp_path, {"a": rows}, higher="bona_fide", dev=dev, ap=1, bootstrap=0)

    out = write_report(tmp_path / "out", run)
    page = (out / "report.html").read_text()
    assert "<code>score &gt;= inf is bona fide</code>" in page
    assert "<td>score &gt;= -inf is bona fide</td>" in page
    assert {row["class"] for row in read_csv(out / "scores" / "a.csv")} == {"1"}
