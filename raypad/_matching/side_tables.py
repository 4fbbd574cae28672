"""The tables of `--enrolment` and `--pad`, which hold for every matcher."""

from dataclasses import dataclass
from typing import Self

from raypad._datasets import tables
from raypad._matching.enrolment import ENROLMENT_COLUMNS, failure_to_enrol
from raypad._matching.options import MatchOptions
from raypad._matching.whole_system import PadDecisions, read_pad_decisions


@dataclass(frozen=True)
class SideTables:
    """They have been looked at, but not yet read."""

    enrolment: tables.Source | None
    cards: tables.Source | None

    @classmethod
    def open(cls, options: MatchOptions) -> Self:
        reading = options._labels_reading()
        return cls(
            enrolment=tables.open_source(options.enrolment, reading) if options.enrolment else None,
            cards=tables.open_source(options.pad, reading) if options.pad else None,
        )

    @property
    def sources(self) -> list[tables.Source | None]:
        return [self.enrolment, self.cards]

    @property
    def roles(self) -> list[str]:
        """The columns that are read here, and not of the comparisons."""
        return list(ENROLMENT_COLUMNS) if self.enrolment else []

    def failure_to_enrol(self) -> float | None:
        return failure_to_enrol(self.enrolment) if self.enrolment else None

    def pad_decisions(self, options: MatchOptions) -> PadDecisions | None:
        return read_pad_decisions(self.cards, options) if self.cards else None
