"""Vectorised hashes. Seeded intervals and stored fingerprints depend on them, so they never change."""

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]


def mix(values: Hashes) -> Hashes:
    """SplitMix64's output function."""
    mixed = values + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    mixed ^= mixed >> np.uint64(31)
    return mixed


def hash_strings(data: NDArray[np.uint8], bounds: NDArray[np.int64]) -> Hashes:
    """Hash each `data[bounds[i]:bounds[i + 1]]`, eight bytes at a time."""
    padded = np.concatenate([data, np.zeros(8, np.uint8)])
    word_at = np.ndarray(len(data) + 1, "<u8", padded, strides=(1,))
    starts, lengths = bounds[:-1], np.diff(bounds)
    hashed = mix(lengths.astype(np.uint64))
    rows, done = np.flatnonzero(lengths), 0
    while len(rows):
        left = lengths[rows] - done
        beyond_the_end = (8 * np.maximum(8 - left, 0)).astype(np.uint64)
        hashed[rows] = mix(hashed[rows] ^ (word_at[starts[rows] + done] << beyond_the_end))
        rows, done = rows[left > 8], done + 8
    return hashed
