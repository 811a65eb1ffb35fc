"""Two-way tables of many variables at once, as blocks of one matrix whose sides list each variable's states."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from ..support.arrays import Bools, Codes, Floats, Ints, offsets
from .tree import NO_PARENT, Tree

_CELLS_PER_CHUNK = 1 << 23


def indicators(codes: Codes, cards: Ints) -> Floats:
    """(state, row): 1 where the row has the state. A gap has none."""
    return _has_state(codes, cards).astype(np.float64)


def pair_counts(codes: Codes, cards: Ints, weights: Floats) -> Floats:
    """The table of every pair of columns, over the rows that answer both."""
    counts = np.zeros((cards.sum(), cards.sum()))
    size = max(_CELLS_PER_CHUNK // len(counts), 1)
    for start in range(0, len(weights), size):
        states = _has_state(codes[:, start : start + size], cards)
        own = weights[start : start + size]
        # Most rows count once, and single precision counts a chunk of those exactly.
        single = states.compress(own == 1, axis=1).astype(np.float32)
        counts += single @ single.T
        is_weighted = own != 1
        if is_weighted.any():
            others = states.compress(is_weighted, axis=1).astype(np.float64)
            counts += (others * own[is_weighted]) @ others.T
    return counts


def pair_probabilities(tree: Tree, tables: Floats) -> Floats:
    """The model's joint distribution of every pair of columns, laid out like `pair_counts`."""
    state_at = offsets(tree.card)
    marginals = np.concatenate(tree.marginals(tables))
    joints = np.diag(marginals)
    # Given its parent, a node is independent of all earlier nodes.
    for node, parent in enumerate(tree.parent.tolist()):
        own = slice(*state_at[node : node + 2])
        earlier = slice(state_at[node])
        above = marginals[None] if parent == NO_PARENT else joints[state_at[parent] : state_at[parent + 1]]
        joints[own, earlier] = tree.table(tables, node).T @ above[:, earlier]
        joints[earlier, own] = joints[own, earlier].T
    is_observed = np.repeat(tree.observed, tree.card)
    return joints[np.ix_(is_observed, is_observed)]


def block_sums(matrix: NDArray[np.floating], row_cards: Ints, column_cards: Ints) -> Floats:
    """(row variable, column variable): the total of each two-way table."""
    by_row = np.add.reduceat(matrix, offsets(row_cards)[:-1], axis=0, dtype=np.float64)
    return np.add.reduceat(by_row, offsets(column_cards)[:-1], axis=1)


def mutual_information(counts: Floats, row_cards: Ints, column_cards: Ints) -> Floats:
    """Per table, the mutual information times the table's total."""
    counts, each_row, each_column = counts.astype(np.float64), *(np.ones(size, dtype=np.int64) for size in counts.shape)
    by_row = block_sums(counts, each_row, column_cards)
    by_column = block_sums(counts, row_cards, each_column)
    totals = block_sums(by_row, row_cards, np.ones_like(column_cards))
    information: Floats = xlogy(totals, totals) + block_sums(xlogy(counts, counts), row_cards, column_cards)
    information -= np.add.reduceat(xlogy(by_row, by_row), offsets(row_cards)[:-1], axis=0)
    information -= np.add.reduceat(xlogy(by_column, by_column), offsets(column_cards)[:-1], axis=1)
    return information


def shared_bits(joint: Floats) -> float:
    """Return the mutual information between the rows and the columns of a table of probabilities."""
    nats = mutual_information(joint, np.array(joint.shape[:1]), np.array(joint.shape[1:])).item()
    return max(0.0, nats / float(np.log(2)))  # Rounding can leave it just below 0.


def _has_state(codes: Codes, cards: Ints) -> Bools:
    states = np.arange(cards.sum()) - np.repeat(offsets(cards)[:-1], cards)
    return np.equal(np.repeat(codes, cards, axis=0), states.astype(codes.dtype)[:, None])
