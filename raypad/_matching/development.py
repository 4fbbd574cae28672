"""Choosing a matcher's thresholds on a development set, as they would be chosen before the system is used."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from raypad._matching import input_notes
from raypad._matching.comparisons import NO_NAMES, changed, without_attacks
from raypad._matching.labelling import Labelling
from raypad._matching.options import MatchOptions
from raypad._matching.survey import survey_rows
from raypad._matching.verification import threshold_keys, too_few_impostors
from raypad._metrics.keys import ThresholdKey
from raypad._metrics.thresholds import threshold_value
from raypad._reduction.reduce import Extras, FixedThreshold, reduce_scores
from raypad._reduction.request import Request
from raypad._reduction.scores import Scores
from raypad._runtime.workers import Workers
from raypad.errors import InputError


@dataclass(frozen=True)
class Development:
    """`thresholds` are by their names in a result, such as `dev_eer` and `dev_fmr0.01`."""

    thresholds: Mapping[str, FixedThreshold] = field(default_factory=dict)
    notes: Sequence[str] = ()


def develop(
    rows: Scores, labelling: Labelling | None, options: MatchOptions, request: Request, workers: Workers
) -> Development:
    """`request` is that of `compare.for_development`. Its conditions were applied in reading the rows."""
    survey = survey_rows(rows, workers)
    lacking = InputError(
        f"{rows.provenance['scores']} gives no thresholds. "
        "A development set needs both genuine and impostor comparisons that have a score."
    )
    if not survey.comparisons:
        raise lacking
    scores = changed(rows, without_attacks, workers) if survey.species else rows
    request = replace(request, where={})
    result = reduce_scores(scores, request, workers, extras=Extras(), carried={}, excluded=NO_NAMES).result
    counts = result.overall
    if counts.pooled is None:
        raise lacking

    source = f"a development set of {counts.bona_fide:,} genuine and {counts.attacks:,} impostor comparisons"
    thresholds = {}
    for name, key in threshold_keys(result, options).items():
        thresholds[str(ThresholdKey.development(name))] = FixedThreshold(threshold_value(result, key), source)
    notes = [*input_notes.of_input(survey, labelling), *too_few_impostors(counts.attacks, options)]
    return Development(thresholds, [f"Development set: {note}" for note in notes])
