import pyarrow as pa

from raypad._store.image_index import IMAGE, QUAD
from raypad._store.score_tables import CONFIDENCE_COLUMN, SCHEMA, merge_scores


def test_a_table_from_before_there_was_a_confidence_merges_with_newer_ones():
    old = pa.Table.from_pylist([{IMAGE: "a", QUAD: "", "score": 1.0}], SCHEMA).drop_columns(CONFIDENCE_COLUMN)
    new = pa.Table.from_pylist([{IMAGE: "b", QUAD: "", "score": 2.0, CONFIDENCE_COLUMN: 0.25}], SCHEMA)
    merged = merge_scores([new, old])
    assert merged["score"].to_pylist() == [2, 1]
    assert merged[CONFIDENCE_COLUMN].to_pylist() == [0.25, None]
