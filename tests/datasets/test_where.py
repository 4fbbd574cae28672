import pyarrow as pa
import pytest

from raypad._datasets.tables.where import filter_rows, parse_conditions

_TABLE = pa.table(
    {
        "filename": ["a", "b", "c", "d"],
        "label": ["Genuine", "bona fide", "paper", "screen"],
        "country": ["Chile", " chile ", None, "Peru"],
        "year": [2024, 2025, 2025, None],
    }
)


@pytest.mark.parametrize(
    ("where", "filenames"),
    [
        ([], "abcd"),
        (["Country=CHILE"], "ab"),
        (["country=chile", "country=peru"], "abd"),
        (["country=chile", "year=2025"], "b"),
        (["country=unknown"], "c"),
        (["country="], "c"),
        (["label=real"], "ab"),
        (["label=print"], "c"),
        (["label=paper"], "c"),
        (["country!=chile"], "cd"),
        (["country != chile", "country!="], "d"),
        (["country=chile", "country=peru", "country!=peru"], "ab"),
        (["label!=live", "year=2025"], "c"),
        (["device=unknown"], "abcd"),
        (["device=phone"], ""),
    ],
)
def test_a_row_needs_one_of_the_values_of_every_column(where, filenames):
    kept = filter_rows(_TABLE, parse_conditions(where), label_map={"Paper": "print"})
    assert kept["filename"].to_pylist() == list(filenames)
