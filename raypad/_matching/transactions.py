"""Transactions: a person may try several times, and a policy makes one decision of those attempts."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from raypad._matching.comparisons import distances_of, is_genuine
from raypad._matching.grouping import group_keys, group_sizes, group_starts
from raypad._matching.labelling import SUBJECT_COLUMNS
from raypad._matching.options import MatchOptions
from raypad._reduction.scores import Scores
from raypad._runtime.options import Higher
from raypad._runtime.workers import Workers


def as_transactions(attempts: Scores, options: MatchOptions, workers: Workers) -> Scores:
    """One row for each transaction, with the score that decides it. `attempts` are partitioned by person."""
    parts = [
        workers.submit(_combine_attempts, part, attempts.higher, options.attempts, options.policy)
        for part in attempts.parts
    ]
    return replace(attempts, parts=parts)


def describe_policy(options: MatchOptions) -> str:
    """Words that complete "A transaction is"."""
    rule = "any" if options.policy == "any" else "the mean"
    how_many = f"up to {options.attempts}" if options.attempts else "all"
    return f"{rule} of {how_many} attempts"


def _combine_attempts(table: pa.Table, higher: Higher, max_attempts: int | None, policy: str) -> pa.Table:
    """The row of each transaction's first attempt, with the transaction's score in place of its own.

    An attempt with no score uses up a try. A transaction of only such attempts has no score.
    """
    if not len(table):
        return table
    subject_columns = [name for name in SUBJECT_COLUMNS if name in table.column_names]
    keys = group_keys(table, "transaction", *subject_columns)
    # Where the subjects do not already part them, genuine attempts and an impostor's are still not one transaction.
    keys ^= is_genuine(table).astype(np.uint64)
    if "attempt" in table.column_names:
        order = np.lexsort([table["attempt"].to_numpy(), keys])
    else:
        order = np.argsort(keys, kind="stable")
    starts = group_starts(keys[order])
    distances = distances_of(table, higher)[order]

    is_used = np.isfinite(distances)
    if max_attempts:
        start_of_own_transaction = starts.repeat(group_sizes(starts, len(table)))
        earlier_attempts = np.arange(len(table)) - start_of_own_transaction
        is_used &= earlier_attempts < max_attempts

    if policy == "any":
        combined = np.minimum.reduceat(np.where(is_used, distances, np.inf), starts)
    else:
        sums = np.add.reduceat(np.where(is_used, distances, 0), starts)
        with np.errstate(invalid="ignore"):  # The mean of no attempts is NaN.
            combined = sums / np.add.reduceat(is_used, starts)

    scores = combined if higher == "attack" else -combined
    first_attempts = table.take(order[starts])
    return first_attempts.drop_columns("score").append_column("score", pa.array(scores))
