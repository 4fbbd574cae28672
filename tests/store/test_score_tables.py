import pickle
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import feather

from raypad._datasets import tables
from raypad._models.protocol import Outcome
from raypad._runtime import files
from raypad._store.layout import Store, open_store
from raypad._store.plan import plan_dataset
from raypad._store.score_tables import DECODER_COLUMN, ScoreStore
from tests.support.data import grey_rows, write_shard

RELEASED_STORE = Path(__file__).parents[1] / "fixtures" / "format1" / "store"
RELEASED_MODEL = "6acaea8246d31fb95eafa8a8"

ROWS = [row | {"decoder": "the scanner's", "score": "high"} for row in grey_rows(2)]
COLUMNS = pa.Table.from_pylist(ROWS).drop_columns("image")
OUTCOMES = [
    Outcome(score=0.5, seconds=0.25, decision=1, whole_frame=False, decoder="pillow"),
    Outcome(failure="undecodable: it is empty"),
]
OTHER_OUTCOMES = [Outcome(score=1.0), Outcome(score=2.0)]


@pytest.fixture
def unit(tmp_path):
    write_shard(tmp_path / "data" / "a.parquet", ROWS)
    return plan_dataset("data", [str(tmp_path / "data")], {}, None).units[0]


@pytest.fixture
def score_store(tmp_path, unit):
    """It holds one table, of the model "m"."""
    score_store = ScoreStore(open_store(str(tmp_path / "store")))
    score_store.commit("m", unit, COLUMNS, OUTCOMES)
    return score_store


def only_table(score_store):
    (table,) = score_store.tables("m").values()
    return table


def test_a_committed_table_is_listed_by_its_unit_and_read_back(score_store, unit):
    assert list(score_store.tables("m")) == [unit.fingerprint]
    assert score_store.tables("another") == {}
    assert score_store.read(only_table(score_store)) == OUTCOMES


def test_the_first_table_stays_unless_it_is_replaced(score_store, unit):
    score_store.commit("m", unit, COLUMNS, OTHER_OUTCOMES)
    assert score_store.read(only_table(score_store)) == OUTCOMES
    score_store.commit("m", unit, COLUMNS, OTHER_OUTCOMES, replace=True)
    assert score_store.read(only_table(score_store)) == OTHER_OUTCOMES


def test_a_dataset_keeps_columns_that_are_named_like_the_tables_own(score_store, unit):
    piece = score_store.piece(only_table(score_store), unit)
    columns = tables.read([piece], ["decoder", DECODER_COLUMN, "score", "dataset_score"]).to_pydict()
    assert columns == {
        "decoder": ["the scanner's"] * 2,
        DECODER_COLUMN: ["pillow", None],
        "score": [0.5, None],
        "dataset_score": ["high"] * 2,
    }


def test_a_released_table_is_read_with_no_decoder():
    score_store = ScoreStore(Store(str(RELEASED_STORE), writable=False))
    table = next(iter(score_store.tables(RELEASED_MODEL).values()))
    outcomes = score_store.read(table)
    assert {outcome.decoder for outcome in outcomes} == {None}
    assert any(outcome.score is not None for outcome in outcomes)


def test_in_a_released_table_a_column_called_decoder_is_still_the_datasets(score_store, unit, tmp_path):
    (path,) = (tmp_path / "store").rglob("*.arrow")
    released_columns = feather.read_table(path, memory_map=False).drop_columns(DECODER_COLUMN)
    feather.write_feather(released_columns, path)
    piece = score_store.piece(only_table(score_store), unit)
    columns = tables.read([piece], ["decoder", DECODER_COLUMN]).to_pydict()
    assert columns == {"decoder": ["the scanner's"] * 2, DECODER_COLUMN: [None, None]}


def test_damage_is_told_apart_from_that_of_other_files(score_store, tmp_path):
    (path,) = (tmp_path / "store").rglob("*.arrow")
    path.write_bytes(b"half a table")
    assert score_store.read_if_intact(only_table(score_store)) is None
    with pytest.raises(files.DamagedError) as damage:
        score_store.read(only_table(score_store))
    assert score_store.is_table_damage(damage.value)
    assert not score_store.is_table_damage(files.DamagedError(str(tmp_path / "labels.arrow"), "cut short"))


def test_a_dry_run_drops_nothing(score_store):
    table = only_table(score_store)
    ScoreStore(Store(score_store.store.uri, writable=False)).drop(table)
    assert only_table(score_store) == table
    score_store.drop(table)
    assert score_store.tables("m") == {}


def test_the_inventory_gives_each_file_to_its_model_or_to_none(score_store, unit):
    score_store.record_model("m", {"name": "mine"})
    listing = files.list_files(score_store.store.uri)
    models, other_files = score_store.inventory(listing)
    assert list(other_files) == ["store.json"]
    assert models["m"].tables == score_store.tables("m")
    assert models["m"].file_count == 2
    assert models["m"].size + other_files["store.json"].size == sum(file.size for file in listing.values())


def test_a_worker_reads_a_table_without_heavy_imports(score_store):
    program = """
import pickle, sys
score_store, table = pickle.load(sys.stdin.buffer)
print(score_store.read(table)[0].score, *{"ray", "torch", "mlflow", "matplotlib", "scipy", "cv2"} & set(sys.modules))
"""
    message = pickle.dumps((score_store, only_table(score_store)))
    worker = subprocess.run([sys.executable, "-c", program], input=message, capture_output=True, check=True)
    assert worker.stdout.split() == [b"0.5"]
