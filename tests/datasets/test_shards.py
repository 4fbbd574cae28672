"""Other people's shards, evaluated where they lie."""

import json

import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.data import grey_rows, python_model, write_dataset, write_shard


def test_hugging_face_and_hive_shards_give_the_plain_datasets_rates(cli, cluster, tmp_path):
    rows, names = grey_rows(36), ["print", "bonafide", "screen"]
    write_dataset(tmp_path / "plain", rows)
    features = {"info": {"features": {"label": {"names": names, "_type": "ClassLabel"}}}}
    hub = [
        {
            "image": {"bytes": row["image"], "path": None},
            "label": names.index(row["label"].replace("_", "")),
            "country": row["country"],
        }
        for row in rows
    ]
    (tmp_path / "hub").mkdir()
    pq.write_table(
        pa.Table.from_pylist(hub, metadata={"huggingface": json.dumps(features)}), tmp_path / "hub" / "0.parquet"
    )
    for country in {row["country"] for row in rows}:
        theirs = [
            {"Path": r["filename"], "jpeg": r["image"], "kind": r["label"], "score": "theirs"}
            for r in rows
            if r["country"] == country
        ]
        write_shard(tmp_path / "hive" / f"country={country}" / "0.parquet", theirs)
    flags = [word for name in ("plain", "hub", "hive") for word in ("--dataset", tmp_path / name)]
    flags += ["--column", "filename=Path", "--column", "image=jpeg", "--column", "label=kind", "--bootstrap", 0]
    ran = cli(
        "sweep", *flags, "--model", python_model(tmp_path / "m"), "--out", tmp_path / "store", "--no-tracking", "--json"
    )
    plain, *others = ((each["overall"], each["by"]) for each in ran.json["results"])
    assert (ran.code, others) == (0, [plain, plain])
