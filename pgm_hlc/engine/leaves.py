"""Work on a whole column of rows at once: the part of exact inference that needs no message passing."""

from collections.abc import Collection
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..support.arrays import MISSING, UNSEEN, Codes, Floats, Ints, offsets
from .kernel import vectors as v
from .kernel.jit import compiled
from .kernel.vectors import PACK, WIDTH
from .tree import Tree

Bits = NDArray[np.uint32]

_ONE_MODEL = (0,)
_LARGEST_BUNDLE = 768  # in numbers. Each call fills every bundle, however few its rows.


class LeafLayout(NamedTuple):
    """Where each observed leaf finds its log message, and where it adds it to its parent's log beliefs.

    The message is a column of the leaf's table, so it needs no arithmetic. All other nodes are *inner* here. A row's
    log beliefs are one array, with a *slot* for each state of each inner node, padded per node to whole vectors.
    Neighbouring siblings form a *bundle*, whose summed messages a row finds with one look-up.
    """

    slot_at: Ints  # (node + 1,): its first slot, and lastly that of the imagined parent of the roots
    inner_nodes: Ints  # parents first
    leaves: Ints  # (leaf, 3): its column, its start in `terms`, and its number of codes with that of a gap
    bundles: Ints  # (bundle, 5): its first and end leaf, its start in `log_messages`, its parent's first slot and size
    n_joined: int  # the length of `log_messages`
    terms: Ints  # per leaf, (gap and then each state, parent's slot): its place among the inputs of `log_messages`

    @classmethod
    def of(cls, tree: Tree, as_inner: Collection[int]) -> Self:
        """The leaves in `as_inner` get slots like inner nodes, so that their posteriors can be found."""
        is_leaf = tree.is_leaf & ~np.isin(np.arange(len(tree)), list(as_inner))
        n_slots = np.where(is_leaf, 0, -(-tree.card // WIDTH) * WIDTH)
        slot_at = offsets(n_slots)
        leaves = np.flatnonzero(is_leaf)
        parents = tree.parent[leaves]
        terms_at = offsets((tree.card[leaves] + 1) * n_slots[parents])
        leaf = np.repeat(leaves, np.diff(terms_at))
        place = np.arange(len(leaf)) - np.repeat(terms_at[:-1], np.diff(terms_at))
        code, parent_state = np.divmod(place, n_slots[tree.parent[leaf]])
        entry = tree.table_at[leaf] + parent_state * tree.card[leaf] + code - 1
        gap = tree.n_entries + offsets(tree.parent_card)[leaf] + parent_state
        terms = np.where(parent_state >= tree.parent_card[leaf], -1, np.where(code == 0, gap, entry))
        records = np.column_stack([tree.column[leaves], terms_at[:-1], tree.card[leaves] + 1])
        bundles = _bundle(records[:, 2].tolist(), slot_at[parents].tolist(), n_slots[parents].tolist())
        return cls(slot_at, np.flatnonzero(~is_leaf), records, *bundles, terms)

    def log_messages(self, log_tables: Floats, for_gaps: Floats) -> Floats:
        """Every bundle's (pattern, parent's slot) log messages, given that of a gap for each distribution."""
        joined = np.zeros(self.n_joined)
        _join(self.leaves, self.bundles, np.concatenate([log_tables, for_gaps, [0.0]]).take(self.terms), joined)
        return joined


def _bundle(n_codes: list[int], slots_at: list[int], sizes: list[int]) -> tuple[Ints, int]:
    """`LeafLayout.bundles` and `n_joined`, given each leaf's number of codes and its parent's slots."""
    bundles = list[list[int]]()
    start = 0
    end = 0
    for leaf, (n_own, slot_at, size) in enumerate(zip(n_codes, slots_at, sizes, strict=True)):
        if leaf and slot_at == slots_at[leaf - 1] and (end - start) * n_own <= _LARGEST_BUNDLE:
            bundles[-1][1] = leaf + 1
            end = start + (end - start) * n_own
        else:
            start = end
            end = end + size * n_own
            bundles.append([leaf, leaf + 1, start, slot_at, size])
    return np.array(bundles, dtype=np.int64).reshape(-1, 5), end


@compiled
def _join(leaves: Ints, bundles: Ints, of_leaves: Floats, joined: Floats) -> None:
    """Sum the leaves' log messages for each pattern of their codes, in which the first leaf's varies fastest."""
    for bundle in range(len(bundles)):
        start = bundles[bundle, 2]
        size = bundles[bundle, 4]
        length = size  # of the patterns of the leaves so far
        for leaf in range(bundles[bundle, 0], bundles[bundle, 1]):
            for code in range(leaves[leaf, 2] - 1, -1, -1):  # The sums for code 0 overwrite those so far.
                for offset in range(0, size, WIDTH):
                    term = v.repeat(of_leaves, leaves[leaf, 1] + code * size + offset, _ONE_MODEL)
                    for at in range(start + offset, start + length, size):
                        v.store_strided(joined, at + code * length, 0, v.repeat(joined, at, _ONE_MODEL) + term)
            length *= leaves[leaf, 2]


@compiled
def add_leaves(
    leaves: Ints,
    bundles: Ints,
    log_messages: Floats,
    codes: Codes,
    first: int,
    beliefs: Floats,
    places: NDArray[np.int32],
) -> None:
    """Add the bundles' log messages to the (row, slot) `beliefs` of the rows from `first` on.

    `places` is scratch memory with a number per row. Both it and `beliefs` are padded to whole packs of rows.
    """
    n_slots = beliefs.shape[1]
    for bundle in range(len(bundles)):
        start = bundles[bundle, 2]
        slot_at = bundles[bundle, 3]
        size = bundles[bundle, 4]
        for row in range(len(places)):
            places[row] = 0
        stride = size
        for leaf in range(bundles[bundle, 0], bundles[bundle, 1]):
            own = codes[leaves[leaf, 0]][first : first + len(beliefs)]
            for row in range(len(own)):
                places[row] += (own[row] - MISSING) * stride
            stride *= leaves[leaf, 2]
        for offset in range(0, size, WIDTH):
            for row in range(0, len(beliefs), PACK):
                at = row * n_slots + slot_at + offset
                term = v.gather(log_messages, start + offset, places, row, _ONE_MODEL)
                v.store_strided(beliefs, at, n_slots, v.load_strided(beliefs, at, n_slots, _ONE_MODEL) + term)


@compiled
def draw_gaps(
    nodes: Ints, parent: Ints, card: Ints, parent_card: Ints, table_at: Ints, tables: Floats, bits: Bits, states: Codes
) -> None:
    """Fill the gaps of `nodes` in the (node, row) `states`, each with a draw that 31 of the (node, row) `bits` decide.

    Parents must come first, and the last line of `states` is the roots' parent.
    """
    drawn = np.empty(states.shape[1], dtype=np.int16)
    for place in range(len(nodes)):
        node = nodes[place]
        own = states[node]
        above = states[parent[node]]
        own_bits = bits[place]
        bounds = _bounds(tables[table_at[node] :], card[node], parent_card[node])
        for row in range(len(own)):
            drawn[row] = 0
        # The draw is the number of cumulative probabilities that the random number exceeds. Counting them all is faster
        # than stopping at the first miss, which is a branch that the processor cannot predict.
        for state in range(card[node] - 1):
            of_state = bounds[state]
            for row in range(len(own)):
                drawn[row] += (own_bits[row] >> 1) >= of_state[np.uint64(max(above[row], 0))]
        for row in range(len(own)):
            own[row] = drawn[row] if own[row] == MISSING else own[row]


@compiled
def _bounds(table: Floats, card: int, parent_card: int) -> Bits:
    """(state, parent state): the cumulative probabilities of a flat table, as shares of 2**31."""
    bounds = np.empty((card, parent_card), dtype=np.uint32)
    for parent_state in range(parent_card):
        total = so_far = 0.0
        for state in range(card):
            total += table[parent_state * card + state]
        for state in range(card):
            so_far += table[parent_state * card + state]
            bounds[state, parent_state] = round(so_far / total * 2**31)
    return bounds


@compiled
def match_numbers(values: Floats, picked: Ints, labels: Floats, label_at: Ints, codes: Codes, first: int) -> bool:
    """Encode numeric columns, and return whether every value was a gap or a label.

    `picked` chooses the columns among the (column, row) `values`. Each one's `labels` start at its `label_at`.
    Their codes go into the (picked column, row) `codes`, from row `first` on.
    """
    n_unknown = 0
    for column in range(len(picked)):
        own = values[picked[column]]
        found = codes[column][first:]
        for row in range(len(own)):
            found[row] = MISSING if np.isnan(own[row]) else UNSEEN
        for state, label in enumerate(labels[label_at[column] : label_at[column + 1]]):
            for row in range(len(own)):
                found[row] += (state - UNSEEN) * (own[row] == label)  # a masked store would be slower
        for row in range(len(own)):
            n_unknown += found[row] == UNSEEN
    return n_unknown == 0
