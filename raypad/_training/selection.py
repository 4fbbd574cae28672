"""From a recipe to the rows that train and validate, each with its class. No image is read."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from raypad._datasets import shards
from raypad._datasets.labels import BONA_FIDE, doubtful_labels_warning, ingested_label_of, is_bona_fide
from raypad._datasets.packing import digest
from raypad._datasets.tables import require_columns
from raypad._datasets.tables.where import parse_conditions, row_mask
from raypad._runtime import files
from raypad._runtime.console import counted, say, some
from raypad._runtime.names import named
from raypad._runtime.options import pairs
from raypad._runtime.text import folded
from raypad._store.plan import Unit, plan_dataset
from raypad._training.options import LEARN_FINDER, Recipe, Schedule
from raypad._training.split import SPLITS_BY_NAME, SelectedRow, Split, validation_subjects
from raypad.errors import InputError

_ANY_LABEL = "*"

# What `--take` says of one dataset: for each label to take, its class, or "" to keep the label as the class.
_Take = Mapping[str, str]


class TrainingExample(NamedTuple):
    """`row` counts within its unit. `number` is its place among all examples, and `target` the index of its class."""

    row: int
    number: int
    target: int


@dataclass(frozen=True)
class Selection:
    """`train` and `validation` hold examples by the index of their unit. `counts` are of training images, by class."""

    units: Sequence[Unit]
    classes: Sequence[str]
    train: Mapping[int, list[TrainingExample]]
    validation: Mapping[int, list[TrainingExample]]
    counts: Mapping[str, int]

    @property
    def images(self) -> int:
        return sum(len(examples) for examples in [*self.train.values(), *self.validation.values()])

    @property
    def fingerprint(self) -> str:
        """Checkpoints are named by it. It counts the examples in the order of their rows, as it did in format 1."""
        rows = sorted(
            (index, example.row) for side in self._sides for index, examples in side.items() for example in examples
        )
        counts = {row: count for count, row in enumerate(rows)}
        sides = [
            {
                index: [example._replace(number=counts[index, example.row]) for example in examples]
                for index, examples in side.items()
            }
            for side in self._sides
        ]
        return files.fingerprint([unit.fingerprint for unit in self.units], self.classes, *sides)

    @property
    def validation_numbers(self) -> list[int]:
        return [example.number for examples in self.validation.values() for example in examples]

    def examples_in(self, unit_index: int) -> list[TrainingExample]:
        return sorted(example for side in self._sides for example in side.get(unit_index, ()))

    def by_unit(self, most: int | None = None) -> Iterator[tuple[Unit, list[TrainingExample]]]:
        """The examples of both sides. A unit with more than `most` comes several times."""
        for index, unit in enumerate(self.units):
            examples = self.examples_in(index)
            step = most or unit.rows
            for start in range(0, len(examples), step):
                yield unit, examples[start : start + step]

    @property
    def _sides(self) -> list[Mapping[int, list[TrainingExample]]]:
        return [self.train, self.validation]


@dataclass(frozen=True)
class TakenRows:
    """What a recipe takes, before it is split. `datasets` has the name of each unit's dataset."""

    units: Sequence[Unit]
    datasets: Sequence[str]
    rows: Sequence[SelectedRow]

    def columns_of(self, datasets: Collection[str]) -> list[str]:
        """Those that any shard of these datasets has."""
        units = [unit for unit, dataset in zip(self.units, self.datasets, strict=True) if dataset in datasets]
        return list(dict.fromkeys(column for unit in units for column in unit.columns))


class _Cells(NamedTuple):
    """What a row says, as text. A cell that is empty or missing is ""."""

    unit: int
    row: int
    filename: str
    label: str
    subject: str
    split: str


def select(recipe: Recipe, *, as_in_format1: bool = False) -> Selection:
    taken = take_rows(recipe, with_test_rows=False, as_in_format1=as_in_format1)
    return split_rows(taken.units, taken.rows, recipe)


def take_rows(recipe: Recipe, *, with_test_rows: bool, as_in_format1: bool = False) -> TakenRows:
    """The test rows are those whose `split` says so.

    A row is known by its dataset's position and its filename, which moving the dataset does not change. In format 1 it
    was known by the dataset's name.
    """
    locations = named(recipe.dataset)
    takes = _parse_takes(recipe.take, locations)
    units: list[Unit] = []
    datasets: list[str] = []
    rows: list[SelectedRow] = []
    for position, (dataset, uri) in enumerate(locations.items()):
        dataset_units = plan_dataset(dataset, [uri], recipe._renames(), None).units
        cells = _read_cells(dataset_units, recipe, first_unit=len(units))
        if not with_test_rows:
            cells = (row for row in cells if _split_of(row, dataset) is not Split.TEST)
        take = takes.get(dataset, {_ANY_LABEL: ""})
        rows += _take_from_dataset(dataset, cells, take, recipe, known_as=dataset if as_in_format1 else str(position))
        units += dataset_units
        datasets += [dataset] * len(dataset_units)
    return TakenRows(units, datasets, rows)


def split_rows(units: Sequence[Unit], rows: Sequence[SelectedRow], recipe: Recipe) -> Selection:
    """Into those that train and those that validate."""
    validating = validation_subjects(rows, share=recipe.validation, seed=recipe.seed)
    # Bona fide comes first.
    classes = sorted({row.class_name for row in rows}, key=lambda name: (name != BONA_FIDE, name))
    training_counts = Counter(row.class_name for row in rows if row.subject not in validating)
    validation_counts = Counter(row.class_name for row in rows if row.subject in validating)
    _announce_and_check("training", training_counts, classes)
    _announce_and_check("validation", validation_counts, classes)
    if untrained := [name for name in classes if not training_counts[name]]:
        raise InputError(f"Only validation subjects have {some(untrained, len(untrained))}. Leave it out with --take.")

    train = defaultdict(list)
    validation = defaultdict(list)
    for number, row in zip(_numbers(rows), rows, strict=True):
        example = TrainingExample(row=row.row, number=number, target=classes.index(row.class_name))
        if row.subject in validating:
            validation[row.unit].append(example)
        else:
            train[row.unit].append(example)
    return Selection(
        units=units,
        classes=classes,
        train=dict(train),
        validation=dict(validation),
        counts={name: training_counts[name] for name in classes},
    )


def _numbers(rows: Sequence[SelectedRow]) -> list[int]:
    """A place for each, in an order that looks random and does not depend on how the rows lie in shards."""
    shuffled = sorted(range(len(rows)), key=lambda index: digest(rows[index].name.encode()))
    return list(np.argsort(shuffled).tolist())


def require_corners(selection: Selection, schedule: Schedule) -> None:
    """If a card finder is to be learnt."""
    has_corners = any("quad" in selection.units[index].columns for index in selection.train)
    if schedule.finder == LEARN_FINDER and not has_corners:
        raise InputError("--finder learn needs the cards' corners, and no dataset has a quad column. Add one.")


def _parse_takes(take: Sequence[str], datasets: Collection[str]) -> dict[str, _Take]:
    """From texts of the form DATASET=LABEL or DATASET=LABEL:CLASS."""
    takes: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for dataset, text in pairs(take):
        if dataset not in datasets:
            raise InputError(f"--take names {dataset!r}, which is not one of the datasets: {', '.join(datasets)}.")
        label, _, class_name = text.partition(":")
        takes[dataset][_plain_label(label)] = _plain_label(class_name)
    return dict(takes)


def _plain_label(text: str) -> str:
    return BONA_FIDE if is_bona_fide(text) else folded(text)


def _announce_and_check(side: str, counts: Counter[str], classes: Sequence[str]) -> None:
    listed = ", ".join(f"{counts[name]:,} {name}" for name in classes)
    say(f"{side.capitalize()}: {listed or 'nothing'}")
    if not 0 < counts[BONA_FIDE] < counts.total():
        raise InputError(f"The {side} images need both bona fide and attacks. Check --take, --where and the split.")


def _read_cells(units: Sequence[Unit], recipe: Recipe, *, first_unit: int) -> Iterator[_Cells]:
    """Of the rows that `--where` keeps."""
    conditions = parse_conditions(recipe.where)
    label_map = dict(pairs(recipe.label_map))
    for unit in units:
        require_columns(["label", *conditions], unit.columns, files.redacted(unit.shard.file.uri))

    for unit_index, table in enumerate(files.in_threads(_without_images, units), start=first_unit):
        is_kept = row_mask(table, conditions, label_map)
        columns = [_texts(table, name) for name in ("filename", "label", "subject", "split")]
        for row, texts in enumerate(zip(*columns, strict=True)):
            if is_kept[row]:
                yield _Cells(unit_index, row, *texts)


def _without_images(unit: Unit) -> pa.Table:
    """The unit's other columns, by raypad's names for them."""
    table = pa.concat_tables(shards.read_rows(unit.shard, unit.groups, unit.columns["image"]))
    return pa.table({name: table[written] for name, written in unit.columns.items() if name != "image"})


def _texts(table: pa.Table, column: str) -> list[str]:
    if column not in table.column_names:
        return [""] * len(table)
    return ["" if value is None else str(value) for value in table[column].to_pylist()]


def _take_from_dataset(
    dataset: str, rows: Iterator[_Cells], take: _Take, recipe: Recipe, *, known_as: str
) -> list[SelectedRow]:
    label_map = dict(pairs(recipe.label_map))
    label_for = cache(partial(ingested_label_of, label_map=label_map))
    selected = []
    written_labels = set()
    for cells in rows:
        split = _split_of(cells, dataset)
        if not cells.label.strip() and "" not in label_map:
            raise _bad_row(cells, dataset, "no label")
        label = label_for(cells.label)
        written_labels.add(cells.label)
        class_name = take.get(label, take.get(_ANY_LABEL))
        if class_name is None:
            continue
        name = f"{known_as}/{cells.filename}"
        subject = folded(cells.subject)
        row = SelectedRow(
            unit=cells.unit,
            row=cells.row,
            class_name=class_name or label,
            name=name,
            subject=subject or name,
            split=split,
            has_subject=bool(subject),
        )
        selected.append(row)

    if warning := doubtful_labels_warning(written_labels, label_map):
        say(f"{dataset}: {warning}")
    if absent := sorted(take.keys() - set(map(label_for, written_labels)) - {_ANY_LABEL}):
        say(f"{dataset} has no images labelled {some(absent, len(absent))}, which --take names.")
    if without_subject := sum(not row.has_subject for row in selected):
        images = counted(without_subject, "image")
        say(f"{dataset} has {images} with no subject. Photos of one card may land on both sides.")
    return selected


def _split_of(cells: _Cells, dataset: str) -> Split:
    name = folded(cells.split)
    if name not in SPLITS_BY_NAME:
        raise _bad_row(cells, dataset, f"the split {name!r}, which is not train, val or test")
    return SPLITS_BY_NAME[name]


def _bad_row(cells: _Cells, dataset: str, fault: str) -> InputError:
    return InputError(f"{cells.filename!r} in {dataset} has {fault}. Correct it, or leave it out with --where.")
