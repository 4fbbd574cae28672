"""Stored fingerprints and seeded intervals depend on the hashes, so their values must never change."""

import numpy as np

from raypad._metrics import hashing

MASK = 2**64 - 1


def splitmix64(value):
    value = (value + 0x9E3779B97F4A7C15) & MASK
    value = ((value ^ (value >> 30)) * 0xBF58476D1CE4E5B9) & MASK
    value = ((value ^ (value >> 27)) * 0x94D049BB133111EB) & MASK
    return value ^ (value >> 31)


def hash_one(text):
    state = splitmix64(len(text))
    for start in range(0, len(text), 8):
        word = text[start : start + 8].rjust(8, b"\0")
        state = splitmix64(state ^ int.from_bytes(word, "little"))
    return state


def test_strings_of_any_length_hash_as_they_would_alone(monkeypatch):
    monkeypatch.setattr(hashing, "HASHES_AT_ONCE", 7)
    random = np.random.default_rng(0)
    lengths = [*range(40), *random.integers(0, 300, 40), *range(200, 220), *[0] * 15]
    texts = [random.bytes(length) for length in lengths]
    data = np.frombuffer(b"".join(texts), np.uint8)
    bounds = np.cumsum([0, *lengths])
    assert hashing.hash_strings(data, bounds).tolist() == [hash_one(text) for text in texts]
