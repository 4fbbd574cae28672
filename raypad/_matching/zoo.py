"""The biometric zoo: users whose scores stand out, in classes that the literature names after animals.

Here a likeness is a score on a scale where higher means more alike, whatever the matcher's own scale.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from raypad._matching.comparisons import distances_of, is_genuine
from raypad._matching.thresholds import MatchThreshold
from raypad._metrics.curve import Floats
from raypad._reduction.scores import Part, Scores, table_of
from raypad._runtime.workers import Workers
from raypad.matching_results import User, Zoo

_DODDINGTON_CLASSES = ("goats", "lambs", "wolves")
YAGER_DUNSTONE_CLASSES = ("doves", "chameleons", "phantoms", "worms")
_DODDINGTON_SHARE = 0.025
_QUARTILE = 0.25
_MAX_MEMBERS_NAMED = 100
_MAX_WORST_USERS = 10

# A user takes part in genuine comparisons, and in impostor comparisons as the probe or as the reference.
_ROLES = ("genuine", "probe", "reference")
_SUM_COLUMNS = [f"{role}_{quantity}" for role in _ROLES for quantity in ("comparisons", "likeness", "errors")]


@dataclass(frozen=True)
class ZooAnalysis:
    """`users` has a row for everyone: the fields of `User`, and a flag for each class."""

    zoo: Zoo
    users: pa.Table


@dataclass(frozen=True)
class _RoleSums:
    """For each user, sums over the comparisons in which they have one role."""

    comparisons: Floats
    likeness: Floats
    errors: Floats

    @classmethod
    def of(cls, sums: pa.Table, role: str) -> Self:
        return cls(
            comparisons=sums[f"{role}_comparisons"].to_numpy(),
            likeness=sums[f"{role}_likeness"].to_numpy(),
            errors=sums[f"{role}_errors"].to_numpy(),
        )

    def __add__(self, other: "_RoleSums") -> "_RoleSums":
        return _RoleSums(
            comparisons=self.comparisons + other.comparisons,
            likeness=self.likeness + other.likeness,
            errors=self.errors + other.errors,
        )

    def mean_likeness(self) -> Floats:
        """NaN for a user who never has this role."""
        with np.errstate(invalid="ignore"):
            return self.likeness / self.comparisons


def analyse_users(scores: Scores, threshold: MatchThreshold, workers: Workers) -> ZooAnalysis:
    """Each user's mean scores, their errors at `threshold`, and the classes that they are in."""
    sums = _sums_by_user(scores, threshold, workers)
    genuine = _RoleSums.of(sums, "genuine")
    as_probe = _RoleSums.of(sums, "probe")
    as_reference = _RoleSums.of(sums, "reference")
    impostor = as_probe + as_reference

    to_matcher_scale = 1 if threshold.higher == "bona_fide" else -1
    users = pa.table(
        {
            "subject": sums["subject"],
            "genuine_mean": pa.array(to_matcher_scale * genuine.mean_likeness(), from_pandas=True),
            "impostor_mean": pa.array(to_matcher_scale * impostor.mean_likeness(), from_pandas=True),
            "false_non_matches": genuine.errors.astype(int),
            "false_matches": impostor.errors.astype(int),
        }
    )
    classes = _doddington_classes(genuine, as_probe, as_reference) | _yager_dunstone_classes(genuine, impostor)
    zoo = _summarise(users, classes, errors=genuine.errors + impostor.errors)
    for name, is_member in classes.items():
        users = users.append_column(name, pa.array(is_member))
    return ZooAnalysis(zoo, users)


def _doddington_classes(genuine: _RoleSums, as_probe: _RoleSums, as_reference: _RoleSums) -> dict[str, np.ndarray]:
    """Goats match themselves badly, lambs are easy to imitate, and wolves imitate others well."""
    goats, _ = _tails(genuine.mean_likeness(), _DODDINGTON_SHARE)
    _, lambs = _tails(as_reference.mean_likeness(), _DODDINGTON_SHARE)
    _, wolves = _tails(as_probe.mean_likeness(), _DODDINGTON_SHARE)
    return {"goats": goats, "lambs": lambs, "wolves": wolves}


def _yager_dunstone_classes(genuine: _RoleSums, impostor: _RoleSums) -> dict[str, np.ndarray]:
    unlike_self, like_self = _tails(genuine.mean_likeness(), _QUARTILE)
    unlike_others, like_others = _tails(impostor.mean_likeness(), _QUARTILE)
    return {
        "doves": like_self & unlike_others,
        "chameleons": like_self & like_others,
        "phantoms": unlike_self & unlike_others,
        "worms": unlike_self & like_others,
    }


def _tails(values: Floats, share: float) -> tuple[np.ndarray, np.ndarray]:
    """Who is in the lowest `share` of the values, and who in the highest. Where all are equal, no one is."""
    known = values[~np.isnan(values)]
    if not len(known):
        nobody = np.zeros(len(values), bool)
        return nobody, nobody
    low, high = np.quantile(known, [share, 1 - share])
    # Sums in another order differ in their last bits, which must put nobody in a class.
    tolerance = 1e-9 * np.abs(known).max()
    return values < low - tolerance, values > high + tolerance


def _summarise(users: pa.Table, classes: dict[str, np.ndarray], errors: Floats) -> Zoo:
    is_sheep = ~np.any([classes[name] for name in _DODDINGTON_CLASSES], axis=0)
    counts = {"sheep": int(is_sheep.sum())}
    members = {}
    for name, is_member in classes.items():
        counts[name] = int(is_member.sum())
        members[name] = users["subject"].filter(is_member)[:_MAX_MEMBERS_NAMED].to_pylist()

    most_errors_first = np.argsort(-errors, kind="stable")
    worst_count = min(_MAX_WORST_USERS, np.count_nonzero(errors))
    worst_users = users.take(most_errors_first[:worst_count])
    worst = [User(**row) for row in worst_users.to_pylist()]
    return Zoo(users=len(users), counts=counts, members=members, worst=worst)


def _sums_by_user(scores: Scores, threshold: MatchThreshold, workers: Workers) -> pa.Table:
    """A row for each user, in the order of their names, with `subject` and `_SUM_COLUMNS`."""
    handles = [workers.submit(_sums_in_part, part, threshold) for part in scores.parts]
    # Each handle is dropped once it is used, so that Ray can free its table.
    sums = workers.get(handles.pop())
    while handles:
        sums = _add_up([sums, workers.get(handles.pop())])
    return sums.sort_by("subject")


def _sums_in_part(part: Part, threshold: MatchThreshold) -> pa.Table:
    table = table_of(part)
    distances = distances_of(table, threshold.higher)
    genuine = is_genuine(table)
    has_score = np.isfinite(distances)
    is_error = threshold.accepts(distances) != genuine

    def sums_for(role: str, subject_column: str, chosen: np.ndarray) -> pa.Table:
        subjects = table[subject_column].filter(chosen)
        return _sums_for_role(role, subjects, likeness=-distances[chosen], is_error=is_error[chosen])

    return _add_up(
        [
            sums_for("genuine", "probe_subject", has_score & genuine),
            sums_for("probe", "probe_subject", has_score & ~genuine),
            sums_for("reference", "reference_subject", has_score & ~genuine),
        ]
    )


def _sums_for_role(role: str, subjects: pa.ChunkedArray, likeness: Floats, is_error: np.ndarray) -> pa.Table:
    """A row for each subject, with zeros in the columns of the other roles."""
    comparisons = pa.table({"subject": subjects, "likeness": likeness, "error": is_error})
    aggregates = [("likeness", "count"), ("likeness", "sum"), ("error", "sum")]
    grouped = comparisons.group_by("subject", use_threads=False).aggregate(aggregates)
    columns = {name: np.zeros(len(grouped)) for name in _SUM_COLUMNS}
    columns[f"{role}_comparisons"] = grouped["likeness_count"].cast(pa.float64())
    columns[f"{role}_likeness"] = grouped["likeness_sum"].cast(pa.float64())
    columns[f"{role}_errors"] = grouped["error_sum"].cast(pa.float64())
    return pa.table({"subject": grouped["subject"], **columns})


def _add_up(sums: list[pa.Table]) -> pa.Table:
    """One table of sums from several, in which a subject may occur more than once."""
    aggregates = [(name, "sum") for name in _SUM_COLUMNS]
    grouped = pa.concat_tables(sums).group_by("subject", use_threads=False).aggregate(aggregates)
    columns = {name: grouped[f"{name}_sum"] for name in _SUM_COLUMNS}
    return pa.table({"subject": grouped["subject"], **columns})
