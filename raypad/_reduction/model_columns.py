"""Which of the `--column` options are meant for one model's file."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from raypad._runtime.names import require_models
from raypad._runtime.options import TableReading, pairs
from raypad._runtime.text import column_name


def renames_for(model: str, models: Sequence[str], column_options: Sequence[str]) -> dict[str, str]:
    """For each column of the model's file that `--column` names, the role that it is read in.

    `MODEL:ROLE=COLUMN` is for that model alone, and wins. Of several columns for one role, a model takes its namesake.
    """
    shared = []
    own = []
    for target, column in pairs(column_options):
        owner, _, role = target.rpartition(":")
        if not owner:
            shared.append((column_name(role), column_name(column)))
        elif owner == model:
            own.append((column_name(role), column_name(column)))
        else:
            require_models([owner], models, "--column")

    choices = Counter(role for role, _ in shared)
    namesakes = [(role, column) for role, column in shared if choices[role] > 1 and column == column_name(model)]
    renames: dict[str, str] = {}
    for mappings in (own, namesakes, shared):
        settled_roles = set(renames.values())
        for role, column in mappings:
            if role not in settled_roles:
                renames.setdefault(column, role)
    return renames


def without_models(reading: TableReading) -> TableReading:
    """For a table of labels, which may be the very table that holds the models' scores."""
    renames = {column: role for column, role in reading.renames.items() if role != "score" and ":" not in role}
    return replace(reading, renames=renames)
