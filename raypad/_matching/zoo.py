"""Each user's mean scores and errors, and the animals that they make of them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from raypad._matching.comparisons import Cut, costs_of, is_genuine
from raypad._reduction.scores import Scores, Stored, table_of
from raypad._runtime.workers import Workers
from raypad.matching_results import User, Zoo

_SUMS = [f"{role}_{what}" for role in ("genuine", "probe", "reference") for what in ("count", "sum", "errors")]
_TAIL = 0.025
_MOST_NAMED, _MOST_WORST = 100, 10


@dataclass(frozen=True)
class Users:
    """`table` has a row for everyone: the fields of `User`, and a flag for each class."""

    zoo: Zoo
    table: pa.Table


def _summed(table: pa.Table) -> pa.Table:
    found = table.group_by("subject", use_threads=False).aggregate([(name, "sum") for name in _SUMS])
    return pa.table({"subject": found["subject"]} | {name: found[f"{name}_sum"] for name in _SUMS})


def _of_part(part: Stored | pa.Table, cut: Cut) -> pa.Table:
    table = table_of(part)
    costs, genuine = costs_of(table, cut.higher), is_genuine(table)
    scored, errors, roles = np.isfinite(costs), cut.matches(costs) != genuine, []
    for role, column in (("genuine", "probe_subject"), ("probe", "probe_subject"), ("reference", "reference_subject")):
        chosen = scored & (genuine if role == "genuine" else ~genuine)
        rows = pa.table({"subject": table[column].filter(chosen), "sum": -costs[chosen], "errors": errors[chosen]})
        found = rows.group_by("subject", use_threads=False).aggregate(
            [("sum", "count"), ("sum", "sum"), ("errors", "sum")]
        )
        own = {
            f"{role}_count": found["sum_count"],
            f"{role}_sum": found["sum_sum"],
            f"{role}_errors": found["errors_sum"],
        }
        roles.append(
            pa.table(
                {"subject": found["subject"]}
                | {name: own[name].cast(pa.float64()) if name in own else np.zeros(len(found)) for name in _SUMS}
            )
        )
    return _summed(pa.concat_tables(roles))


def _beyond(values: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
    """Who is in the lowest and in the highest `share`. Where all are equal, no one is."""
    known = values[~np.isnan(values)]
    low, high = np.quantile(known, [share, 1 - share]) if len(known) else (np.nan, np.nan)
    # Sums in another order differ in their last bits, which must make no animal.
    slack = 1e-9 * np.abs(known).max(initial=0)
    return values < low - slack, values > high + slack


def users_of(scores: Scores, cut: Cut, workers: Workers) -> Users:
    handles = [workers.submit(_of_part, part, cut) for part in scores.parts]
    total = workers.get(handles.pop())
    while handles:
        total = _summed(pa.concat_tables([total, workers.get(handles.pop())]))
    total = total.sort_by("subject")
    sums = {name: total[name].to_numpy() for name in _SUMS}
    sums |= {
        f"impostor_{what}": sums[f"probe_{what}"] + sums[f"reference_{what}"] for what in ("count", "sum", "errors")
    }
    with np.errstate(invalid="ignore"):  # Higher is more alike here, whatever the matcher's scale.
        means = {
            role: sums[f"{role}_sum"] / sums[f"{role}_count"] for role in ("genuine", "probe", "reference", "impostor")
        }

    (weak, strong), (distinct, common) = _beyond(means["genuine"], 0.25), _beyond(means["impostor"], 0.25)
    doddington = {
        "goats": _beyond(means["genuine"], _TAIL)[0],
        "lambs": _beyond(means["reference"], _TAIL)[1],
        "wolves": _beyond(means["probe"], _TAIL)[1],
    }
    animals = doddington | {
        "doves": strong & distinct,
        "chameleons": strong & common,
        "phantoms": weak & distinct,
        "worms": weak & common,
    }
    sheep, sign = ~np.any([*doddington.values()], axis=0), 1 if cut.higher == "bona_fide" else -1
    table = pa.table(
        {
            "subject": total["subject"],
            "genuine_mean": pa.array(sign * means["genuine"], from_pandas=True),
            "impostor_mean": pa.array(sign * means["impostor"], from_pandas=True),
            "false_non_matches": sums["genuine_errors"].astype(int),
            "false_matches": sums["impostor_errors"].astype(int),
        }
    )
    errors = sums["genuine_errors"] + sums["impostor_errors"]
    worst = np.argsort(-errors, kind="stable")[: min(_MOST_WORST, np.count_nonzero(errors))]
    zoo = Zoo(
        users=len(table),
        counts={name: int(chosen.sum()) for name, chosen in ({"sheep": sheep} | animals).items()},
        members={name: table["subject"].filter(chosen)[:_MOST_NAMED].to_pylist() for name, chosen in animals.items()},
        worst=[User(**row) for row in table.take(worst).to_pylist()],
    )
    for name, chosen in animals.items():
        table = table.append_column(name, pa.array(chosen))
    return Users(zoo, table)
