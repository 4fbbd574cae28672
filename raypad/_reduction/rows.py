"""From a part's table to the rows that count: selected, labelled, on raypad's scale and sorted into cells."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from raypad._datasets.labels import UNKNOWN
from raypad._datasets.tables.columns import encode
from raypad._datasets.tables.where import Condition, Conditions, match_rows
from raypad._metrics.curve import Floats
from raypad._reduction.cell_labels import WrittenLabel, read_labels, species_label
from raypad._runtime.console import counted, some
from raypad._runtime.options import Higher
from raypad._runtime.text import tidy
from raypad.errors import InputError

# The score of a failed image: one tied rank above all others, so that every threshold rejects it.
FAILED = np.inf
MOST_CELLS = 50_000


class NoRowsError(InputError):
    """The input is empty, or `--where` has left nothing of it."""


class Cell(NamedTuple):
    """One label within one combination of the `--by` columns' values. Every slice is a union of cells."""

    label: str
    values: tuple[str, ...]


@dataclass(frozen=True)
class RowSelection:
    """Which rows of a table count, and how to read them."""

    by: tuple[str, ...]
    where: Conditions
    label_map: Mapping[str, str]
    higher: Higher
    excluded: pa.Array | None  # filenames to drop along with the model's own failures; None rejects failures instead
    place: str  # what messages call the input
    species: str | None = None  # the column that names each attack's species
    ingested: bool = False  # as in `Scores`


@dataclass(frozen=True)
class Rows:
    """The rows that `--where` has left. Each array has an entry for each row of `table`."""

    table: pa.Table
    scores: Floats  # on raypad's scale
    cell: NDArray[np.uint16]  # a position in `cells`
    cells: list[Cell]
    kept: NDArray[np.bool_] | None  # False where a row is excluded; None if there is no exclusion
    labels: Counter[WrittenLabel]
    found: list[Condition]  # the conditions whose value the table had

    @property
    def kept_rows(self) -> NDArray[np.bool_] | slice:
        """An index for the rows that are not excluded, which copies nothing if that is all of them."""
        return slice(None) if self.kept is None else self.kept

    def count_by_cell(self, chosen: NDArray[np.bool_] | NDArray[np.intp] | slice) -> Counter[Cell]:
        counts = np.bincount(self.cell[chosen], minlength=len(self.cells))
        return Counter(dict(zip(self.cells, counts.tolist(), strict=True)))


def no_rows(place: str, where: Conditions) -> NoRowsError:
    if not where:
        return NoRowsError(f"{place} has no rows.")
    conditions = []
    for column, of_column in where.items():
        if asked := [repr(condition.value) for condition in of_column if not condition.is_negated]:
            conditions.append(f"{column} = {' or '.join(asked)}")
        conditions += [f"{column} != {condition.value!r}" for condition in of_column if condition.is_negated]
    return NoRowsError(f"{place} has no rows with {' and '.join(conditions)}. Check the condition.")


def too_many_cells(by: tuple[str, ...]) -> InputError:
    return InputError(
        f"The labels and --by {', '.join(by)} make over {MOST_CELLS:,} combinations. Choose columns with fewer values."
    )


def select(table: pa.Table, selection: RowSelection) -> Rows:
    found: list[Condition] = []
    if selection.where:
        mask, found = match_rows(table, selection.where, selection.label_map)
        table = table.filter(mask)
    written_scores = table["score"].to_numpy()
    # Starting from 0.0 turns -0.0 into 0.0.
    scores = 0.0 + written_scores if selection.higher == "attack" else 0.0 - written_scores
    has_failed = ~np.isfinite(scores)
    scores[has_failed] = FAILED

    kept = None
    if selection.excluded is not None:
        kept = ~has_failed
        if len(selection.excluded):
            kept &= ~pc.is_in(table["filename"], selection.excluded).to_numpy()

    cell_numbers, cells, labels = _sort_into_cells(table, selection)
    rows = Rows(table=table, scores=scores, cell=cell_numbers, cells=cells, kept=kept, labels=labels, found=found)
    _require_labels(rows, selection.place)
    return rows


def _sort_into_cells(
    table: pa.Table, selection: RowSelection
) -> tuple[NDArray[np.uint16], list[Cell], Counter[WrittenLabel]]:
    """The number of each row's cell, the cells that have rows, and how many rows have each label."""
    codes, texts = _encode_column(table, "label", tidy)
    meanings = read_labels(texts, selection.label_map, selection.place, ingested=selection.ingested)
    written_cells = [Cell(text, ()) for text in texts]

    columns = [*selection.by, selection.species] if selection.species else selection.by
    for column in columns:
        value_codes, values = _encode_column(table, column, _value_meaning)
        if max(len(written_cells), len(values)) > MOST_CELLS:
            raise too_many_cells(selection.by)
        codes, written_cells = _cross(codes, written_cells, value_codes, values)
    if len(written_cells) > MOST_CELLS:
        raise too_many_cells(selection.by)

    # So far, two spellings of one label have two codes, and some codes have no rows.
    numbers: dict[Cell, int] = {}
    number_of_code = np.zeros(len(written_cells), np.uint16)
    labels: Counter[WrittenLabel] = Counter()
    counts = np.bincount(codes, minlength=1)
    for code in np.flatnonzero(counts):
        text, cell_values = written_cells[code]
        written = WrittenLabel(text, meanings[text], species=cell_values[-1] if selection.species else None)
        labels[written] += int(counts[code])
        cell = Cell(species_label(written, selection.place), cell_values[: len(selection.by)])
        number_of_code[code] = numbers.setdefault(cell, len(numbers))
    return number_of_code.take(codes), list(numbers), labels


def _cross(
    codes: NDArray[np.integer], cells: list[Cell], value_codes: NDArray[np.integer], values: list[str]
) -> tuple[NDArray[np.integer], list[Cell]]:
    """Divide cells by the values of one more column. Gives each row's new code, and the cell of each code."""
    crossed_codes = codes.astype(np.int64)
    crossed_codes *= len(values)
    crossed_codes += value_codes
    if len(cells) * len(values) <= MOST_CELLS:
        combinations = np.arange(len(cells) * len(values))
    else:
        # This sorts, so it is only worth it where most combinations must be empty.
        combinations, crossed_codes = np.unique(crossed_codes, return_inverse=True)

    crossed_cells = []
    for combination in combinations.tolist():
        cell_code, value_code = divmod(combination, len(values))
        cell = cells[cell_code]
        crossed_cells.append(Cell(cell.label, (*cell.values, values[value_code])))
    return crossed_codes, crossed_cells


def _encode_column(table: pa.Table, name: str, meaning: Callable[[str], str]) -> tuple[NDArray[np.integer], list[str]]:
    """A column that the table lacks is taken as empty."""
    if name in table.column_names:
        return encode(table[name], meaning)
    return np.zeros(len(table), np.int32), [meaning("")]


def _value_meaning(text: str) -> str:
    return tidy(text) or UNKNOWN


def _require_labels(rows: Rows, place: str) -> None:
    unlabelled_cells = [number for number, cell in enumerate(rows.cells) if not cell.label]
    if not unlabelled_cells:
        return
    unlabelled = rows.table.filter(np.isin(rows.cell, unlabelled_cells))
    examples = ""
    if "filename" in unlabelled.column_names:
        filenames = unlabelled["filename"][:5].fill_null("").to_pylist()
        examples = f": {some(filenames, len(unlabelled))}"
    raise InputError(
        f"{place} has {counted(len(unlabelled), 'row')} with no label{examples}. "
        "Give each one, or say what an empty label means, as with --label-map =bona_fide."
    )
