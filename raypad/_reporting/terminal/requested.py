"""Tables of what the user asked for by name, which are printed even without `--verbose`."""

from collections import defaultdict
from dataclasses import dataclass
from fractions import Fraction

from raypad._metrics.keys import AV_RANK, EER, OVERALL, RateKey, SliceKey, ThresholdKey, ThresholdKind
from raypad._metrics.thresholds import threshold_value
from raypad._reporting.formatting import label_name, percent, rate_name, threshold_name
from raypad._reporting.leaderboard import Entry, Leaderboard, slice_title
from raypad._reporting.report_table import Field, ReportTable
from raypad.results import Result, Run, Slice

_MOST_SLICE_ROWS = 30


def _requested_rates(run: Run) -> list[str]:
    """The keys of the rates that --ap and --bpcer name. The threshold of each has the same key."""
    keys = [RateKey.bpcer_at(ap) for ap in run.config.get("ap", ())]
    keys += [RateKey.apcer_at(Fraction(str(limit))) for limit in run.config.get("bpcer", ())]
    return [str(key) for key in dict.fromkeys(keys)]


def _requested_thresholds(entry: Entry) -> list[str]:
    rates = _requested_rates(entry.run)
    wanted = [name for name in entry.result.thresholds if ThresholdKey.parse(name).kind is ThresholdKind.GIVEN]
    if entry.run.config.get("dev"):
        wanted += [str(ThresholdKey.development(rate)) for rate in (*rates, EER)]
    wanted += rates
    return [name for name in wanted if name in entry.result.thresholds]


def thresholds(leaderboard: Leaderboard) -> list[ReportTable]:
    """The errors at each threshold of --threshold, --dev, --ap and --bpcer: a table for each direction of scores."""
    rows_by_direction = defaultdict(list)
    for standing in leaderboard.standings(OVERALL):
        result = standing.entry.result
        for name in _requested_thresholds(standing.entry):
            rows_by_direction[result.higher].append(_threshold_row(result, name))

    tables = []
    title = f"{leaderboard.title}: at the thresholds that you asked for (%)"
    for higher, rows in rows_by_direction.items():
        headers = ["Model", "Threshold", f"{label_name(higher).capitalize()} if", "APCER", "BPCER"]
        tables.append(ReportTable(title, headers, rows, text_columns=3))
    return tables


def _threshold_row(result: Result, name: str) -> list[Field]:
    errors = result.overall.at[name]
    return [
        Field(result.model),
        Field(threshold_name(name, short=True)),
        Field(f"score >= {threshold_value(result, name)!r}"),
        Field(percent(errors.apcer)),
        Field(percent(errors.bpcer)),
    ]


@dataclass(frozen=True)
class _ModelOnSlice:
    entry: Entry
    key: SliceKey
    slice: Slice
    threshold: str | None

    def weakness(self) -> float:
        """The higher of its two error rates at the threshold that all slices share."""
        if self.threshold is None:
            return 0
        errors = self.slice.at[self.threshold]
        return max(errors.apcer or 0, errors.bpcer or 0)


def slices(leaderboard: Leaderboard) -> ReportTable:
    """The rates of each slice of --by and --group. Of many slices, only the weakest are listed."""
    thresholds_used = {entry.name: _threshold_for_slices(entry) for entry in leaderboard.scored}
    listed = []
    for key in leaderboard.slices:
        for entry in leaderboard.scored:
            if slice_ := entry.slice(key):
                listed.append(_ModelOnSlice(entry, key, slice_, thresholds_used[entry.name]))

    footnotes = []
    names = dict.fromkeys(threshold_name(name, short=True) for name in thresholds_used.values() if name)
    if names:
        footnotes.append(f"APCER and BPCER are at the {' or '.join(names)} threshold, which all slices share.")
    footnotes.append("The other rates choose thresholds on each slice alone, so its errors in use can be far higher.")
    if len(listed) > _MOST_SLICE_ROWS:
        footnotes.append(f"These are the weakest {_MOST_SLICE_ROWS} rows of {len(listed):,}.")
        listed = sorted(listed, key=_ModelOnSlice.weakness, reverse=True)[:_MOST_SLICE_ROWS]

    rates = list(dict.fromkeys([AV_RANK, EER, *_requested_rates(leaderboard.entries[0].run)]))
    names_models = len(leaderboard.entries) > 1
    text_headers = ["Slice", "Model"] if names_models else ["Slice"]
    headers = [*text_headers, "Bona fide", "Attacks", *map(rate_name, rates), "APCER", "BPCER"]
    rows = [_slice_row(model_on_slice, rates, names_model=names_models) for model_on_slice in listed]
    title = f"{leaderboard.title}: by slice (%, lower is better)"
    return ReportTable(title, headers, rows, text_columns=len(text_headers), note=" ".join(footnotes))


def _threshold_for_slices(entry: Entry) -> str | None:
    return next(iter(_requested_thresholds(entry)), entry.threshold)


def _slice_row(row: _ModelOnSlice, rates: list[str], *, names_model: bool) -> list[Field]:
    pooled = row.slice.pooled.values() if row.slice.pooled else {}
    errors = row.slice.at[row.threshold] if row.threshold else None
    texts = [slice_title(row.key)]
    if names_model:
        texts.append(row.entry.name)
    texts += [f"{row.slice.bona_fide:,}", f"{row.slice.attacks:,}"]
    texts += [percent(pooled.get(rate)) for rate in rates]
    texts += [percent(errors.apcer), percent(errors.bpcer)] if errors else ["-", "-"]
    return list(map(Field, texts))
