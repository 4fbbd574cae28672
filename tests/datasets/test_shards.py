"""Other people's shards, evaluated where they lie."""

import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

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


_READ = """
import sys, pyarrow
from raypad._datasets import shards
shard = shards.inspect(*shards.list_shards(sys.argv[1]).popitem())
print(sum(map(len, shards.read_rows(shard, [0]))), pyarrow.default_memory_pool().max_memory())
"""


@pytest.mark.slow
def test_a_giant_row_group_is_read_in_bounded_memory(tmp_path):
    random = np.random.default_rng(0)
    table = pa.table({"filename": list(map(str, range(600))), "image": [random.bytes(10**6) for _ in range(600)]})
    pq.write_table(table, tmp_path / "0.parquet", compression="none", write_batch_size=4, use_dictionary=False)
    rows, peak = map(int, subprocess.check_output([sys.executable, "-c", _READ, tmp_path]).split())
    assert (rows, peak < 150e6) == (600, True), peak
