"""A run's `results.json` and `details.json` without the traces of erased images. No aggregate rate changes."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from raypad._datasets.tables.where import listed, parse_conditions
from raypad._erasure.run_folders import Record
from raypad._erasure.traces import ERASED, Traces

_AUDITED_BREAKDOWN = re.compile(r", by (.+?), [\d,]+ of ")
_AUDITED_SLICE = re.compile(r"(?<=[:,] )[^:]+?(?= \([\d,]+\))")
_SHARD_LISTS = ("shards_added", "shards_replaced", "shards_removed")
_SUBJECT_COLUMNS = ("subject", "probe_subject", "reference_subject")


@dataclass(frozen=True)
class Redactor:
    """Each dataset of a run has its own traces. `of_run` serves what is about them all."""

    by_dataset: Mapping[str, Traces]
    of_run: Traces
    is_gone: Callable[[str], bool]  # of a shard's location

    def traces(self, dataset: object) -> Traces:
        return self.by_dataset.get(str(dataset), self.of_run)

    def record(self, record: Record) -> Record:
        parts: dict[str, Callable[[Record], Record]] = {
            "results": self._result,
            "changes": self._change,
            "gates": self._gate,
            "findings": self._finding,
        }
        redacted = dict(record)
        for key, redact in parts.items():
            if key in record:
                redacted[key] = [redact(part) for part in record[key]]
        if "config" in record:
            redacted["config"] = redacted_config(record["config"], self.of_run)
        return self._with_folds_renamed(redacted) if record.get("crossval") else redacted

    def details(self, details: Record, record: Record) -> Record:
        redacted = []
        for detail, result in zip(details["results"], record["results"], strict=True):
            traces = self.traces(result["dataset"])
            examples = [example for example in detail["worst"] if example["filename"] not in traces.filenames]
            worst = _outside_erased_slices(examples, traces)
            redacted.append(detail | {"by": _slices(detail["by"], traces), "worst": worst})
        return details | {"results": redacted}

    def _result(self, result: Record) -> Record:
        traces = self.traces(result["dataset"])
        redacted = result | {"by": _slices(result["by"], traces)}
        for key in result.keys() & {"notes", "execution", "overall", "unranked"}:
            redacted[key] = traces.out_of(result[key])
        # The options were the same for every dataset.
        for key in ("signature", "thresholds"):
            redacted[key] = self.of_run.out_of(result[key])
        if "notes" in result:
            redacted["notes"] = Traces(values=self.of_run.values).out_of(redacted["notes"])
        if result.get("weak_spots"):
            redacted["weak_spots"] = _outside_erased_slices(result["weak_spots"], traces)
        if zoo := result.get("zoo"):
            members = {kind: _others(subjects, traces) for kind, subjects in zoo["members"].items()}
            worst = [user for user in zoo["worst"] if not traces.has("subject", user["subject"])]
            redacted["zoo"] = zoo | {"members": members, "worst": worst}
        return redacted

    def _gate(self, gate: Record) -> Record:
        traces = self.traces(gate["dataset"])
        return gate | {key: traces.out_of(gate[key]) for key in ("name", "message")}

    def _change(self, change: Record) -> Record:
        traces = self.traces(change["dataset"])
        movements = []
        for movement in change["movements"]:
            breakdown, _, name = movement["slice"].partition("=")
            if not traces.has_slice(breakdown, name):
                movements.append(movement)
        shards = {key: [shard for shard in change[key] if not self.is_gone(shard)] for key in _SHARD_LISTS}
        return change | shards | {"movements": movements}

    def _finding(self, finding: Record) -> Record:
        details = []
        for image in finding["details"]:
            traces = self.traces(image["dataset"])
            if not traces.has("filename", image["filename"]) and not traces.has("subject", image["subject"] or ""):
                details.append(image)
        message = _without_slices(finding["message"], Traces.joined(map(self.traces, finding["datasets"])))
        return finding | {"message": message, "images": [image["filename"] for image in details], "details": details}

    def _with_folds_renamed(self, record: Record) -> Record:
        """A fold counts in the summary, so it stays, under its number."""
        crossval = record["crossval"]
        aliases = {}
        for number, fold in enumerate(crossval["folds"], start=1):
            if self.of_run.has(crossval["hold_out"], fold["held_out"]):
                aliases[fold["held_out"]] = f"{ERASED} {number}"

        def renamed(parts: list[Record], key: str) -> list[Record]:
            return [part | {key: aliases.get(part[key], part[key])} for part in parts]

        return record | {
            "results": renamed(record["results"], "dataset"),
            "gates": renamed(record["gates"], "dataset"),
            "crossval": crossval | {"folds": renamed(crossval["folds"], "held_out")},
        }


def _outside_erased_slices(parts: list[Record], traces: Traces) -> list[Record]:
    """Of weak spots or of examples. Those of older runs name no slice."""
    return [part for part in parts if not traces.has_slice(part.get("breakdown", ""), part.get("value", ""))]


def with_subject_columns(traces: Traces) -> Traces:
    """Comparisons name a subject in either of two columns."""
    return Traces(traces.filenames, {**traces.values, **dict.fromkeys(_SUBJECT_COLUMNS, traces.subjects)})


def redacted_config(config: Record, traces: Traces) -> Record:
    """A condition that left the erased images out goes whole, so that the run compares with later ones that lack it."""
    redacted: dict[str, Any] = dict(config)
    for option in config.keys() & {"where", "dev_where"}:
        redacted[option] = [text for text in config[option] if not _only_leaves_out(text, traces)]
    if "fold" in config:
        redacted["fold"] = [ERASED if traces.has(config["hold_out"], fold) else fold for fold in config["fold"]]
    return dict(traces.out_of(redacted))


def _only_leaves_out(text: str, traces: Traces) -> bool:
    (condition,) = listed(parse_conditions([text]))
    return condition.is_negated and traces.has(condition.column, condition.value)


def _slices(by: Mapping[str, Record], traces: Traces) -> dict[str, Record]:
    kept = {}
    for breakdown, slices in by.items():
        if others := {name: rates for name, rates in slices.items() if not traces.has_slice(breakdown, name)}:
            kept[breakdown] = others
        elif not slices:
            kept[breakdown] = slices
    return kept


def _without_slices(message: str, traces: Traces) -> str:
    """An audit lists small slices as in `In test, by subject, 2 of 9 slices have too few: ann (3), bob (4).`"""
    breakdown = _AUDITED_BREAKDOWN.search(message)
    if breakdown is None:
        return message
    return _AUDITED_SLICE.sub(lambda name: ERASED if traces.has_slice(breakdown[1], name[0]) else name[0], message)


def _others(subjects: list[str], traces: Traces) -> list[str]:
    return [subject for subject in subjects if not traces.has("subject", subject)]
