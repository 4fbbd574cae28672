import pyarrow as pa

from raypad._datasets import tables
from raypad._reduction.compare import of_table
from raypad._store.score_tables import DECODER_COLUMN


def test_images_are_counted_by_decoder_across_parts(monkeypatch):
    monkeypatch.setattr(tables, "PART_ROWS", 2)
    table = pa.table(
        {
            "score": [0.0, 1.0, 2.0, 3.0, 4.0],
            "label": ["real", "real", "print", "print", "print"],
            DECODER_COLUMN: ["pillow", "nvimgcodec", None, None, "pillow"],
        }
    )
    assert of_table(table).execution.decoders == {"nvimgcodec": 1, "pillow": 2}


def test_a_species_too_small_for_the_strictest_rate_is_named():
    labels = ["real"] * 5 + ["print"] * 100 + ["screen"] * 99
    result = of_table(pa.table({"score": range(len(labels)), "label": labels}))
    (note,) = result.overall.notes
    assert "99 screen" in note
