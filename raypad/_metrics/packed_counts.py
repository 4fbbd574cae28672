"""Counts that only rise, stored as their steps. A small slice's counts mostly stand still, so it takes little room.

Each number is the rise from one count to the next, but -n stands for n counts that do not rise. The page's script
unpacks them as `unpack` does.
"""

from collections.abc import Iterable


def pack(counts: Iterable[int]) -> list[int]:
    packed: list[int] = []
    previous = 0
    for count in counts:
        if count > previous:
            packed.append(count - previous)
        elif packed and packed[-1] < 0:
            packed[-1] -= 1
        else:
            packed.append(-1)
        previous = count
    return packed


def unpack(packed: Iterable[int]) -> list[int]:
    counts = []
    count = 0
    for step in packed:
        if step < 0:
            counts += [count] * -step
        else:
            count += step
            counts.append(count)
    return counts
