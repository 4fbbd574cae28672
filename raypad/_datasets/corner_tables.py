"""The table that `raypad crops --corners` writes: a manifest with the finder's corners, for people to correct."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from raypad._datasets.tables.columns import as_text
from raypad._runtime.console import counted, say, some

CONFIDENCE = "confidence"
# It says why an image needs a look. Such a table is known by this column, wherever a spreadsheet has moved it.
NOTE = "crop_note"
COLUMNS = ("filename", "quad", CONFIDENCE, NOTE)

DOUBTFUL = "doubtful"


def quad_cell(numbers: Iterable[float]) -> str:
    """A space before a minus keeps a spreadsheet from taking the cell for a formula, and leaves it eight numbers."""
    text = " ".join(f"{number:.1f}" for number in numbers)
    return f" {text}" if text.startswith("-") else text


def as_manifest(table: pa.Table) -> pa.Table:
    """Such a table without the finder's remarks, or the apostrophes that kept its cells from being formulas."""
    columns = {}
    for name in table.column_names:
        if name not in (CONFIDENCE, NOTE):
            columns[name] = pc.replace_substring_regex(as_text(table[name]), r"^'('*[=+\-@\t\r])", r"\1")
    if "quad" in columns:
        _say_doubtful(columns["filename"], columns["quad"], as_text(table[NOTE]))
    return pa.table(columns)


def _say_doubtful(filenames: pa.Array, quads: pa.Array, notes: pa.Array) -> None:
    doubtful = filenames.filter(pc.and_(pc.equal(notes, DOUBTFUL), quads.is_valid())).to_pylist()
    if doubtful:
        say(
            f"The corners of {counted(len(doubtful), 'image')} are marked {DOUBTFUL}, and models will take them as "
            f"right: {some(doubtful, len(doubtful))}. Unless you have checked them, empty their quad and ingest into "
            "a new dataset."
        )
