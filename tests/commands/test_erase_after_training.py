"""What `raypad erase` says of the copies that training has made outside the store."""

import json

from raypad._datasets.packing import digest
from raypad._models import training_record
from raypad._store.layout import open_store
from tests.support.data import grey_rows, write_dataset, write_files


def test_it_names_the_other_store_that_has_a_folds_features(cli, tmp_path):
    rows = grey_rows(4)
    store = open_store(str(tmp_path / "store")).uri
    record = {
        "best": {"epoch": 1, "loss": 1, "images_per_second": 1, "rates": {}, "thresholds": {}},
        "history": [],
        "mlflow_run": None,
        "config": {},
        "versions": {},
        "seen": training_record.packed([digest(row["image"]) for row in rows]),
        "features": f"{tmp_path}/other/features/0123",
    }
    write_files(store, {"crossval/fold/training.json": json.dumps(record)})

    places = ("--dataset", write_dataset(tmp_path / "d", rows), "--out", store)
    ran = cli("erase", "--filename", rows[0]["filename"], *places, "--yes", "--no-tracking", "--json")
    assert f"Run this again with --out {tmp_path}/other." in " ".join(ran.json["out_of_reach"])
