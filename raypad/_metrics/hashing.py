"""Vectorised hashes. Seeded intervals and stored fingerprints depend on their values, so those never change."""

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]

_WORD_BYTES = 8
# Hashing is many cheap passes over an array, so it goes in blocks that stay in the processor's cache.
HASHES_AT_ONCE = 32_768
_MOST_WORDS_AT_ONCE = 16


def mix(values: Hashes) -> Hashes:
    """SplitMix64's output function."""
    mixed = np.array(values, order="C")
    flat = mixed.reshape(-1)
    for start in range(0, len(flat), HASHES_AT_ONCE):
        _mix_in_place(flat[start : start + HASHES_AT_ONCE])
    return mixed


def _mix_in_place(values: Hashes) -> None:
    values += np.uint64(0x9E3779B97F4A7C15)
    values ^= values >> np.uint64(30)
    values *= np.uint64(0xBF58476D1CE4E5B9)
    values ^= values >> np.uint64(27)
    values *= np.uint64(0x94D049BB133111EB)
    values ^= values >> np.uint64(31)


def hash_strings(data: NDArray[np.uint8], bounds: NDArray[np.int64]) -> Hashes:
    """Hash each `data[bounds[i]:bounds[i + 1]]`: its length first, then its bytes, a word of eight at a time."""
    hashes = np.empty(len(bounds) - 1, np.uint64)
    for start in range(0, len(hashes), HASHES_AT_ONCE):
        block_bounds = bounds[start : start + HASHES_AT_ONCE + 1]
        block_data = data[block_bounds[0] : block_bounds[-1]]
        hashes[start : start + HASHES_AT_ONCE] = _hash_block(block_data, block_bounds - block_bounds[0])
    return hashes


def _hash_block(data: NDArray[np.uint8], bounds: NDArray[np.int64]) -> Hashes:
    # A string's last word may reach past the end of the data.
    padded = np.concatenate([data, np.zeros(_WORD_BYTES, np.uint8)])
    lengths = np.diff(bounds)
    hashes = mix(lengths.astype(np.uint64))

    # Each round takes as many words as all unfinished strings have. Filenames are much alike, so rounds are few.
    rows = np.flatnonzero(lengths)
    bytes_done = 0
    while len(rows):
        bytes_left = lengths[rows] - bytes_done
        word_count = min(_MOST_WORDS_AT_ONCE, (int(bytes_left.min()) + _WORD_BYTES - 1) // _WORD_BYTES)
        round_bytes = word_count * _WORD_BYTES
        words = _words_at(padded, bounds[rows] + bytes_done, word_count)
        # Shifting drops the bytes of the last word that belong to the next string.
        foreign_bytes = np.maximum(round_bytes - bytes_left, 0)
        words[:, -1] <<= (8 * foreign_bytes).view(np.uint64)

        state = hashes[rows]
        for word in words.T:
            state ^= word
            _mix_in_place(state)
        hashes[rows] = state
        rows = rows[bytes_left > round_bytes]
        bytes_done += round_bytes
    return hashes


def _words_at(data: NDArray[np.uint8], starts: NDArray[np.int64], word_count: int) -> Hashes:
    """A row of `word_count` words for each start, copied in one piece from a view with a record at every byte."""
    size = word_count * _WORD_BYTES
    records: NDArray[np.void] = np.ndarray(len(data) - size + 1, f"V{size}", data, strides=(1,))
    return records[starts].view("<u8").reshape(len(starts), word_count)
