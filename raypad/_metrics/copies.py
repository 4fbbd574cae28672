"""Finding which pictures are copies of each other from their signatures, without comparing all pairs.

Each round halves the pictures again and again along random directions, and compares only those that end up together.
The cuts are at medians, so the work is the same however alike the pictures are. Buckets of hash bits would overflow.
"""

import numpy as np
from numpy.typing import NDArray

Signatures = NDArray[np.int8]
Indices = NDArray[np.int64]
Sketches = NDArray[np.float32]

# In no cell do two copies differ by more than this, nor by more than a third of their strongest cell.
_MOST_DIFFERENCE = 6
_DETAIL_PER_DIFFERENCE = 3
# A picture with no cell as strong as this is blank, and cannot be told from another blank one.
_LEAST_DETAIL = 6

_ROUNDS = 12
_SKETCH_SIZE = 48
_SKETCH_SAMPLE = 5000
_LEAF_SIZE = 64
# A small set can afford leaves that make this many pairs, and up to 2,048 pictures are then one leaf.
_CHEAP_PAIRS = 1 << 22
_ROWS_AT_ONCE = 4096


def copy_groups(signatures: Signatures) -> Indices:
    """For each row, the first row of its group of copies. The search is seeded, and may miss a pair in a large set."""
    groups = np.arange(len(signatures))
    if len(signatures) < 2:
        return groups
    detail = np.maximum(signatures.max(axis=1), -signatures.min(axis=1))
    rows = np.flatnonzero(detail >= _LEAST_DETAIL)
    if len(rows) < 2:
        return groups
    random = np.random.default_rng(0)
    sketches = _sketches(signatures, random)
    tolerances = np.minimum(detail // _DETAIL_PER_DIFFERENCE, _MOST_DIFFERENCE)
    for _ in range(_ROUNDS):
        leaves = _leaves(rows, sketches, random)
        first, second = _nearest_outside_group(leaves, sketches, groups)
        are_copies = _differences(signatures, first, second) <= np.minimum(tolerances[first], tolerances[second])
        if are_copies.any():
            groups = _joined(groups, first[are_copies], second[are_copies])
        elif len(leaves) == 1:  # Another round would compare the same pairs.
            break
    return groups


def _sketches(signatures: Signatures, random: np.random.Generator) -> Sketches:
    """The principal components, which are what these very pictures differ in. What they share drops out."""
    sample_size = min(len(signatures), _SKETCH_SAMPLE)
    sample = signatures[random.choice(len(signatures), sample_size, replace=False)].astype(np.float32)
    mean = sample.mean(axis=0)
    _, _, components = np.linalg.svd(sample - mean, full_matrices=False)
    axes = components[:_SKETCH_SIZE].T
    starts = range(0, len(signatures), _ROWS_AT_ONCE)
    return np.concatenate([(signatures[start : start + _ROWS_AT_ONCE] - mean) @ axes for start in starts])


def _leaves(rows: Indices, sketches: Sketches, random: np.random.Generator) -> Indices:
    """Leaves of equal size, one in each row of the result. A few pictures come twice, to fill them."""
    largest_leaf = max(_LEAF_SIZE, _CHEAP_PAIRS // len(rows))
    depth = max(0, int(np.ceil(np.log2(len(rows) / largest_leaf))))
    leaf_size = -(-len(rows) // 2**depth)
    nodes = np.resize(rows, (1, leaf_size * 2**depth))
    directions = random.standard_normal((depth, sketches.shape[1]), np.float32)
    for heights in directions @ sketches.T:
        half = nodes.shape[1] // 2
        order = heights[nodes].argpartition(half, axis=1)
        nodes = np.take_along_axis(nodes, order, axis=1).reshape(-1, half)
    return nodes


def _nearest_outside_group(leaves: Indices, sketches: Sketches, groups: Indices) -> tuple[Indices, Indices]:
    """Each picture, and the nearest in its leaf that is not yet known as its copy. So rounds join groups to groups."""
    leaves_at_once = max(1, _ROWS_AT_ONCE // leaves.shape[1])
    nearest = []
    for start in range(0, len(leaves), leaves_at_once):
        block = leaves[start : start + leaves_at_once]
        points = sketches[block]
        # The larger this is, the smaller the distance.
        closeness = points @ points.transpose(0, 2, 1).copy()
        closeness -= np.square(points).sum(axis=2)[:, None, :] / 2
        block_groups = groups[block]
        closeness[block_groups[:, :, None] == block_groups[:, None, :]] = -np.inf
        nearest.append(np.take_along_axis(block, closeness.argmax(axis=2), axis=1))
    first = leaves.ravel()
    second = np.concatenate(nearest).ravel()
    is_new = groups[first] != groups[second]
    return first[is_new], second[is_new]


def _differences(signatures: Signatures, first: Indices, second: Indices) -> NDArray[np.uint8]:
    """The largest difference in any cell, for each pair."""
    differences = np.empty(len(first), np.uint8)
    for start in range(0, len(first), _ROWS_AT_ONCE):
        block = slice(start, start + _ROWS_AT_ONCE)
        one = signatures[first[block]]
        other = signatures[second[block]]
        # A difference over 127 wraps around, and is right again when it is read without a sign.
        differences[block] = (np.maximum(one, other) - np.minimum(one, other)).view(np.uint8).max(axis=1)
    return differences


def _joined(groups: Indices, first: Indices, second: Indices) -> Indices:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(first), bool), (groups[first], groups[second])), shape=(len(groups), len(groups)))
    _, components = connected_components(links, directed=False)
    _, first_rows = np.unique(components, return_index=True)
    return np.asarray(first_rows[components[groups]])
