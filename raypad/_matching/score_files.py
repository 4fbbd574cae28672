"""The files that hold one matcher's comparisons: a table, or a list of genuine and one of impostor scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from raypad._datasets import tables
from raypad._matching import comparisons
from raypad._matching.labelling import Labelling
from raypad._matching.options import MatchOptions
from raypad._reduction.request import Request
from raypad._reduction.scores import Scores
from raypad._runtime.options import Higher
from raypad._runtime.workers import Workers


@dataclass(frozen=True)
class ScoreFiles:
    """They have been looked at, but not yet read. Lists have no `labelling`."""

    sources: Sequence[tables.Source]
    labelling: Labelling | None
    higher: Higher

    @classmethod
    def of_table(cls, location: str, options: MatchOptions) -> Self:
        source = tables.open_source(location, options._reading())
        labelling = comparisons.labelling_of(source.columns, source.require, source.location, options)
        return cls([source], labelling, options._higher_for_reduce())

    @classmethod
    def of_lists(cls, genuine: str, impostor: str, options: MatchOptions) -> Self:
        sources = [comparisons.open_list(location, options._reading()) for location in (genuine, impostor)]
        return cls(sources, None, options._higher_for_reduce())

    def read(self, model: str, dataset: str, request: Request, workers: Workers) -> Scores:
        if self.labelling:
            (source,) = self.sources
            return comparisons.from_table(
                source,
                self.labelling,
                model=model,
                dataset=dataset,
                higher=self.higher,
                request=request,
                workers=workers,
            )
        genuine, impostor = self.sources
        return comparisons.from_lists(
            genuine, impostor, model=model, dataset=dataset, higher=self.higher, request=request, workers=workers
        )
