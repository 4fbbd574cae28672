"""The comparisons that `rates()` is given: arrays, tensors, a DataFrame, an Arrow table or a dict."""

from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from raypad._datasets import tables
from raypad._matching import comparisons
from raypad._matching.labelling import Labelling
from raypad._matching.options import MatchOptions
from raypad._reduction.in_memory import as_arrow, as_scores, flat, written_columns
from raypad._reduction.request import Request
from raypad._reduction.scores import Scores
from raypad._runtime.workers import InProcess
from raypad.errors import InputError

_PLACE = "the table"


@dataclass(frozen=True)
class GivenScores:
    """One set of comparisons: a table, scores with their labels, or genuine and impostor scores."""

    scores: Any
    labels: Any
    genuine: Any
    impostor: Any

    @property
    def is_given(self) -> bool:
        return any(values is not None for values in (self.scores, self.labels, self.genuine, self.impostor))

    @property
    def columns(self) -> list[str]:
        """As the user's own table writes them."""
        return written_columns(self.scores) if self.scores is not None and self.labels is None else []

    def read(self, options: MatchOptions, request: Request) -> tuple[Scores, Labelling | None]:
        has_lists = self.genuine is not None and self.impostor is not None
        has_no_list = self.genuine is None and self.impostor is None
        if has_lists and self.scores is None and self.labels is None:
            return self._read_lists(options, request), None
        if has_no_list and self.scores is not None:
            return self._read_table(options, request)
        raise InputError("Give either a table, or scores with their labels, or both genuine= and impostor= scores.")

    def _read_lists(self, options: MatchOptions, request: Request) -> Scores:
        comparisons.require_plain(request)
        parts = []
        for name, values in (("genuine", self.genuine), ("impostor", self.impostor)):
            rows, _ = as_arrow({"score": _flat(values, f"{name} scores")}, options, ["score"])
            if not len(rows):
                raise InputError(f"There are no {name} scores.")
            parts.append(comparisons.label_alike(name == "genuine", rows))
        return _as_comparisons(pa.concat_tables(parts), options)

    def _read_table(self, options: MatchOptions, request: Request) -> tuple[Scores, Labelling]:
        given = self.scores
        if self.labels is not None:
            given = {"score": _flat(self.scores, "scores"), "label": _flat(self.labels, "labels")}
        try:
            rows, columns = as_arrow(given, options, comparisons.columns_read(request))
            labelling = comparisons.labelling_of(
                columns, lambda *names: tables.require_columns(names, columns, "The table"), _PLACE, options
            )
            request.require(columns, _PLACE)
            return comparisons.labelled(_as_comparisons(rows, options), labelling, request, InProcess()), labelling
        except InputError as error:
            if self.labels is None:
                raise
            raise InputError(f"{error} If these are two lists of scores, name them: genuine=, impostor=.") from None


def _flat(values: Any, name: str) -> Any:
    return flat(values, f"The {name} have the shape {{}}. Give one for each comparison, as .ravel() does of a matrix.")


def _as_comparisons(rows: pa.Table, options: MatchOptions) -> Scores:
    scores = as_scores(rows, options._higher_for_reduce())
    return replace(scores, model="matcher", dataset="comparisons", provenance={"scores": _PLACE})
