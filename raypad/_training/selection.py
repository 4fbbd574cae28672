"""From a recipe to the rows that train and validate, each with its class. No image is read."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

from raypad._datasets import shards
from raypad._datasets.labels import BONA_FIDE, UNKNOWN, is_bona_fide, label_of
from raypad._datasets.tables import require_columns
from raypad._reduction.request import conditions
from raypad._runtime import files
from raypad._runtime.console import counted, say, some
from raypad._runtime.names import named
from raypad._runtime.options import pairs
from raypad._runtime.text import folded
from raypad._store.plan import Unit, plan_dataset
from raypad._training.options import Recipe
from raypad.errors import InputError

_SPLITS = {"train": False, "training": False, "val": True, "valid": True, "validation": True, "dev": True, "": None}


class _Row(NamedTuple):
    unit: int
    row: int
    name: str
    subject: str
    validates: bool | None


class TrainingExample(NamedTuple):
    """A row of a unit, its number among all examples, and its class's."""

    row: int
    number: int
    target: int


@dataclass(frozen=True)
class Selection:
    """`train` and `validation` hold the examples of each of `units`. `counts` are of training images."""

    units: Sequence[Unit]
    classes: Sequence[str]
    train: Mapping[int, list[TrainingExample]]
    validation: Mapping[int, list[TrainingExample]]
    counts: Mapping[str, int]

    @property
    def fingerprint(self) -> str:
        return files.fingerprint([unit.fingerprint for unit in self.units], self.classes, self.train, self.validation)


def select(recipe: Recipe) -> Selection:
    locations, taken = named(recipe.dataset), defaultdict[str, dict[str, str]](dict)
    for name, text in pairs(recipe.take):
        if name not in locations:
            raise InputError(f"--take names {name!r}, which is not one of the datasets: {', '.join(locations)}.")
        label, _, target = (BONA_FIDE if is_bona_fide(part) else folded(part) for part in text.partition(":"))
        taken[name][label] = target
    units: list[Unit] = []
    rows: list[_Row] = []
    for name, uri in locations.items():
        own = plan_dataset(name, [uri], recipe._renames(), None).units
        rows += _rows(name, own, len(units), taken.get(name, {"*": ""}), recipe)
        units += own

    validating = _validating_subjects(rows, recipe)
    classes = sorted({row.name for row in rows}, key=lambda name: (name != BONA_FIDE, name))
    sides: list[dict[int, list[TrainingExample]]] = [defaultdict(list), defaultdict(list)]
    counts: list[Counter[str]] = [Counter(), Counter()]
    for number, row in enumerate(rows):
        sides[row.subject in validating][row.unit].append(TrainingExample(row.row, number, classes.index(row.name)))
        counts[row.subject in validating][row.name] += 1
    for side, of in zip(("training", "validation"), counts, strict=True):
        say(f"{side.capitalize()}: {', '.join(f'{of[name]:,} {name}' for name in classes) or 'nothing'}")
        if not 0 < of[BONA_FIDE] < of.total():
            raise InputError(f"The {side} images need both bona fide and attacks. Check --take, --where and the split.")
    if untrained := [name for name in classes if not counts[0][name]]:
        raise InputError(f"Only validation subjects have {some(untrained, len(untrained))}. Leave it out with --take.")
    return Selection(units, classes, dict(sides[0]), dict(sides[1]), {name: counts[0][name] for name in classes})


def _described(unit: Unit) -> list[dict[str, str]]:
    columns = {name: written for name, written in unit.columns.items() if name != "image"}
    return [
        {name: "" if row[written] is None else str(row[written]) for name, written in columns.items()}
        for table in shards.read_rows(unit.shard, unit.groups, unit.columns["image"])
        for row in table.to_pylist()
    ]


def _rows(name: str, units: Sequence[Unit], first: int, taken: Mapping[str, str], recipe: Recipe) -> Iterator[_Row]:
    meaning = cache(partial(label_of, label_map=dict(pairs(recipe.label_map))))
    where = {column: set(map(folded, values)) for column, values in conditions(recipe.where).items()}
    seen, nameless = set(), 0
    for number, (unit, described) in enumerate(zip(units, files.in_threads(_described, units), strict=True), first):
        require_columns(["label", *where], unit.columns, files.redacted(unit.shard.file.uri))
        for at, row in enumerate(described):
            split = folded(row.get("split", ""))
            if split == "test" or any(
                (folded(row[column]) or UNKNOWN) not in values for column, values in where.items()
            ):
                continue
            if split not in _SPLITS or not row["label"].strip():
                fault = "no label" if split in _SPLITS else f"the split {split!r}, which is not train, val or test"
                raise InputError(
                    f"{row['filename']!r} in {name} has {fault}. Correct it, or leave it out with --where."
                )
            seen.add(label := meaning(row["label"]))
            if (target := taken.get(label, taken.get("*"))) is not None:
                subject = folded(row.get("subject", ""))
                nameless += not subject
                yield _Row(number, at, target or label, subject or f"{name}/{row['filename']}", _SPLITS[split])
    if absent := sorted(taken.keys() - seen - {"*"}):
        say(f"{name} has no images labelled {some(absent, len(absent))}, which --take names.")
    if nameless:
        say(f"{name} has {counted(nameless, 'image')} with no subject. Photos of one card may land on both sides.")


def _validating_subjects(rows: Sequence[_Row], recipe: Recipe) -> set[str]:
    told = {side: {row.subject for row in rows if row.validates is side} for side in (False, True)}
    if both := sorted(told[False] & told[True]):
        raise InputError(
            f"The split puts {counted(len(both), 'subject')} on both sides: {some(both, len(both))}. Correct it."
        )
    # Where the split names no validation rows, they are drawn from those that it calls training.
    settled = told[False] | told[True] if told[True] else set()
    classes: defaultdict[str, set[str]] = defaultdict(set)
    for row in rows:
        if row.subject not in settled:
            classes[row.subject].add(row.name)
    strata = defaultdict(list)
    for subject in sorted(classes, key=lambda subject: files.fingerprint(recipe.seed, subject)):
        strata[frozenset(classes[subject])].append(subject)
    return told[True].union(
        *(alike[: min(math.ceil(len(alike) * recipe.validation - 1e-9), len(alike) - 1)] for alike in strata.values())
    )
