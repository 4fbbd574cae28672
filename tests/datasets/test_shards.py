"""Other people's shards, evaluated where they lie."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from raypad._datasets.shards import list_shards
from raypad.errors import InputError
from tests.support.data import grey_rows, python_model, write_dataset, write_files, write_shard


def write_hugging_face(folder, rows):
    """Images are structs with no path, and labels are numbers whose names are in the schema."""
    label_names = ["print", "bonafide", "screen"]
    features = {"info": {"features": {"label": {"names": label_names, "_type": "ClassLabel"}}}}
    theirs = [
        {
            "image": {"bytes": row["image"], "path": None},
            "label": label_names.index(row["label"].replace("_", "")),
            "country": row["country"],
        }
        for row in rows
    ]
    folder.mkdir()
    pq.write_table(pa.Table.from_pylist(theirs, metadata={"huggingface": json.dumps(features)}), folder / "0.parquet")


def write_hive(folder, rows):
    """The country is a folder, the columns have other names, and one of them is called `score`."""
    for country in {row["country"] for row in rows}:
        theirs = [
            {"Path": row["filename"], "jpeg": row["image"], "kind": row["label"], "score": "theirs"}
            for row in rows
            if row["country"] == country
        ]
        write_shard(folder / f"country={country}" / "0.parquet", theirs)


@pytest.mark.slow
def test_hugging_face_and_hive_shards_give_the_plain_datasets_rates(cli, tmp_path):
    rows = grey_rows(36)
    write_dataset(tmp_path / "plain", rows)
    write_hugging_face(tmp_path / "hub", rows)
    write_hive(tmp_path / "hive", rows)

    datasets = ["--dataset", tmp_path / "plain", "--dataset", tmp_path / "hub", "--dataset", tmp_path / "hive"]
    renames = ["--column", "filename=Path", "--column", "image=jpeg", "--column", "label=kind"]
    places = ["--model", python_model(tmp_path / "m"), "--out", tmp_path / "store"]
    ran = cli("sweep", *datasets, *renames, *places, "--bootstrap", 0, "--no-tracking", "--json")

    assert ran.code == 0, ran.err
    plain, *others = [(result["overall"], result["by"]) for result in ran.json["results"]]
    assert others == [plain, plain]


def test_every_file_of_a_dataset_is_a_shard_or_counted_or_raypads_own(tmp_path, capsys):
    names = ["a.parquet", "b.PQ", "c.parquet.bak", ".d.parquet", "_raypad_erased.parquet", "_raypad.json"]
    write_files(tmp_path, dict.fromkeys(names, ""))
    assert list(list_shards(str(tmp_path))) == ["a.parquet", "b.PQ"]
    said = capsys.readouterr().err
    assert "Passing over 2 files" in said
    assert said.endswith(": 'c.parquet.bak', '.d.parquet'\n")


def test_a_shard_that_is_a_dangling_link_is_refused(tmp_path):
    (tmp_path / "a.parquet").symlink_to("gone")
    with pytest.raises(InputError, match=r"'a\.parquet' \(a link to nothing\)"):
        list_shards(str(tmp_path))
