"""What to compute of a matcher's scores."""

from fractions import Fraction
from typing import Annotated, Literal

from pydantic import Field

from raypad._runtime.options import Higher, Location, Many, Share, SliceOptions, option


class MatchOptions(SliceOptions):
    higher: Literal["genuine", "impostor"] = option("genuine", "", "What a higher score means: impostor for distances.")
    fmr: Many[Annotated[Share, Field(gt=0)]] = option(
        (0.01, 0.001, 0.0001), "RATE", "Give FNMR where FMR is at most RATE."
    )
    attempts: int | None = option(None, "N", "A transaction uses its first N attempts, else all.", ge=1)
    policy: Literal["any", "mean"] = option("any", "", "Accept a transaction if any attempt matches, or by their mean.")
    enrolment: Location | None = option(None, "TABLE", "Columns subject and enrolled, for FTE, GFAR and GFRR.")
    impostors_enrol: bool = option(True, "", "Whether impostors must enrol too, for GFAR.")
    rank: Many[Annotated[int, Field(ge=1, le=100_000)]] = option(
        (1, 5, 10), "N", "Give FNIR at this rank.", min_length=1
    )
    pad: Location | None = option(None, "TABLE", "PAD scores of the same transactions: transaction, score, label.")
    pad_threshold: float | None = option(None, "X", "Of those scores, else their EER threshold.")
    pad_higher: Higher = option("attack", "", "What a higher PAD score means.")

    def _ap_by_fmr(self) -> dict[str, Fraction]:
        """For each FMR as results write it, largest first: one over it, which is how the reduce takes a limit."""
        rates = sorted(set(self.fmr), reverse=True)
        return {str(rate): 1 / Fraction(str(rate)) for rate in rates}

    def _higher_for_reduce(self) -> Higher:
        """What a higher score means, in the reduce's words."""
        return "bona_fide" if self.higher == "genuine" else "attack"
