import json

import pyarrow.parquet as pq

from tests.reporting.reports import read_csv, stored_run, write_report
from tests.support.data import random_scores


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
    assert again["overall"]["at"]["class"] == original["overall"]["at"]["eer"]
