"""What became of the images that were cropped for training."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from raypad.results import CropCounts


@dataclass(frozen=True)
class CropReport:
    """Of one example. `target` is the index of its class. `whole_frame` says that no card was surely found."""

    number: int
    target: int
    filename: str
    digest: str
    decoded: bool
    whole_frame: bool


class CropTally:
    """A task that is retried reports its examples again, which changes nothing."""

    def __init__(self) -> None:
        self._reports: dict[int, CropReport] = {}

    def __len__(self) -> int:
        return len(self._reports)

    def add(self, reports: Iterable[CropReport]) -> None:
        for report in reports:
            self._reports[report.number] = report

    def digests(self) -> list[str]:
        return [report.digest for report in self._reports.values()]

    def undecodable(self) -> list[str]:
        return sorted(report.filename for report in self._reports.values() if not report.decoded)

    def whole_frames(self) -> int:
        return sum(report.whole_frame for report in self._reports.values())

    def by_class(self, classes: Sequence[str]) -> dict[str, CropCounts]:
        """Doubtful cards count as not found."""
        decoded = [report for report in self._reports.values() if report.decoded]
        totals = Counter(classes[report.target] for report in decoded)
        whole = Counter(classes[report.target] for report in decoded if report.whole_frame)
        return {name: CropCounts(total=total, not_found=whole[name]) for name, total in totals.items()}
