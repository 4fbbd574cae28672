"""Cutting a list into runs of neighbours that are small enough to handle together."""

from collections.abc import Sequence


def consecutive(sizes: Sequence[Sequence[int]], limits: Sequence[int]) -> list[range]:
    """Cut items into runs whose totals keep to `limits`. An oversized item stands alone.

    Each item has one size for each limit, such as its rows and its bytes.
    """
    runs = []
    start = 0
    totals = [0] * len(limits)
    for index, item_sizes in enumerate(sizes):
        totals = [total + size for total, size in zip(totals, item_sizes, strict=True)]
        is_over = any(total > limit for total, limit in zip(totals, limits, strict=True))
        if is_over and index > start:
            runs.append(range(start, index))
            start = index
            totals = list(item_sizes)
    if sizes:
        runs.append(range(start, len(sizes)))
    return runs
