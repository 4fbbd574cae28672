"""From attempts to transactions, each with the one score that the policy decides by."""

import numpy as np
import pyarrow as pa

from raypad._matching.comparisons import costs_of
from raypad._matching.grouping import key_of, starts_of
from raypad._runtime.options import Higher


def transactions(table: pa.Table, higher: Higher, attempts: int | None, policy: str) -> pa.Table:
    """An attempt that was not acquired uses up a try. A transaction of only such attempts has no score."""
    if not len(table):
        return table
    key = key_of(table, "transaction", "probe_subject", "reference_subject")
    order = np.lexsort([table["attempt"].to_numpy(), key] if "attempt" in table.column_names else [key])
    starts, costs = starts_of(key[order]), costs_of(table, higher)[order]
    number = np.arange(len(order)) - starts.repeat(np.diff(starts, append=len(order)))
    counts = np.isfinite(costs) & (number < (attempts or len(order)))
    if policy == "any":
        decided = np.minimum.reduceat(np.where(counts, costs, np.inf), starts)
    else:
        with np.errstate(invalid="ignore"):
            decided = np.add.reduceat(np.where(counts, costs, 0), starts) / np.add.reduceat(counts, starts)
    firsts = table.take(order[starts]).drop_columns("score")
    return firsts.append_column("score", pa.array(decided if higher == "attack" else -decided))
