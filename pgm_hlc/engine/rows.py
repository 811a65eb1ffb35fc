"""Exact inference for each row.

Given a row's evidence, a tree is still a tree. The upward pass finds its new tables, the *conditionals*
P(node | parent, evidence), and each question is then a walk down from the roots.

Evidence is gathered in logarithms, so a state that falls behind by any factor can still catch up. The leaves are
dealt with a column at a time, in `leaves`, and the inner nodes here, a row at a time.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..support.arrays import MISSING, Bools, Codes, Floats, Ints, offsets, plain_array
from .kernel.jit import compiled, inlined
from .kernel.vectors import PACK, part_of
from .leaves import LeafLayout, add_leaves, draw_gaps
from .tree import NO_PARENT, Tree

# A chunk's beliefs stay in the cache. Between chunks, Python can react to Ctrl-C.
_SLOTS_PER_CHUNK = 1 << 14
_FEWEST_PACKS = 16

# Terms that underflowed are far too small to matter to a sum above this.
_SAFE_SUM = 1e-200

# For some inner nodes, (state, row): the logarithm of a further factor in each row's likelihood.
Potentials = Mapping[int, Floats] | None

_NO_NODES = np.empty(0, dtype=np.int64)
_NO_NUMBERS = np.empty((0, 0))


def row_log_likelihoods(tree: Tree, tables: Floats, codes: Codes, potentials: Potentials = None) -> Floats:
    """The log-probability of each row's evidence, which is -inf for an impossible row."""
    return _Pass(tree, tables, codes, potentials).marginalize(_NO_NODES, _NO_NODES)[0]


def posteriors(tree: Tree, tables: Floats, codes: Codes, nodes: Sequence[int]) -> list[Floats]:
    """A (row, state) matrix of probabilities for each of `nodes`. An impossible row holds NaN."""
    probabilities = joined_posteriors(tree, tables, codes, nodes)
    ends = offsets(tree.card[list(nodes)]).tolist()
    return [probabilities[:, start:end] for start, end in pairwise(ends)]


def joined_posteriors(
    tree: Tree, tables: Floats, codes: Codes, nodes: Sequence[int], potentials: Potentials = None
) -> Floats:
    """The matrices of `posteriors`, side by side."""
    upward = _Pass(tree, tables, codes, potentials, as_inner=tuple(nodes))
    return upward.marginalize(*_path_and_slots(tree, tuple(nodes)))[1]


def best_log_joints(tree: Tree, tables: Floats, codes: Codes, potentials: Potentials = None) -> Floats:
    """The log-probability of each row together with its `most_probable` states."""
    return _Pass(tree, tables, codes, potentials, maximize=True).marginalize(_NO_NODES, _NO_NODES)[0]


def most_probable(tree: Tree, tables: Floats, codes: Codes, potentials: Potentials = None) -> Codes:
    """Each row's jointly most probable states, as a (node, row) matrix. An impossible row keeps its gaps."""
    return _complete(tree, tables, codes, potentials, rng=None)


def sample(tree: Tree, tables: Floats, codes: Codes, rng: np.random.Generator, potentials: Potentials = None) -> Codes:
    """A joint draw given each row's evidence, as a (node, row) matrix. An impossible row keeps its gaps."""
    return _complete(tree, tables, codes, potentials, rng)


def conditioned(tree: Tree, tables: Floats, row: Codes) -> Floats | None:
    """The tables of the distribution given one row of codes, or None if that row is impossible."""
    upward = _Pass(tree, tables, row[:, None])
    if upward.marginalize(_NO_NODES, _NO_NODES)[0][0] == -np.inf:
        return None
    known = np.full(len(tree), MISSING)
    known[tree.observed] = row
    conditionals = np.where(tree.entries_of(upward.work.has_evidence), upward.work.conditionals, tables)
    return np.where(tree.entries_of(known != MISSING), tree.state_of_entry == tree.entries_of(known), conditionals)


def with_ancestors(tree: Tree, nodes: Sequence[int]) -> Ints:
    """`nodes` and all that lie above them, parents first."""
    found: set[int] = set()
    for node in nodes:
        while node != NO_PARENT and node not in found:
            found.add(node)
            node = int(tree.parent[node])
    return np.array(sorted(found), dtype=np.int64)


def _complete(
    tree: Tree, tables: Floats, codes: Codes, potentials: Potentials, rng: np.random.Generator | None
) -> Codes:
    """The inner nodes' states come from their conditionals, and then the leaves' from their own tables."""
    states = np.full((len(tree) + 1, codes.shape[1]), MISSING, dtype=np.int16)
    states[-1] = 0
    impossible = _NO_NODES
    if rng is None or potentials or (codes != MISSING).any():
        states[:-1][tree.observed] = codes
        impossible = np.flatnonzero(
            _Pass(tree, tables, codes, potentials, maximize=rng is None).complete(states, rng) == -np.inf
        )
    kept = states[:, impossible]
    nodes = np.flatnonzero(states.min(axis=1, initial=0) == MISSING)
    if rng is None:
        for node in nodes.tolist():
            best = tree.table(tables, node).argmax(axis=1)
            np.copyto(states[node], best.take(states[tree.parent[node]]), where=states[node] == MISSING)
    else:
        _draw_all(tree, plain_array(tables, np.float64), nodes, rng, states)
    states[:, impossible] = kept
    return states[:-1]


def _draw_all(tree: Tree, tables: Floats, nodes: Ints, rng: np.random.Generator, states: Codes) -> None:
    source = np.random.SFC64(rng.integers(2**63))  # Its raw bits come four times as fast as `rng`'s floats.
    n_words = states.shape[1] // 2 + 1
    n_at_once = max(_SLOTS_PER_CHUNK // n_words, 1)
    for first in range(0, len(nodes), n_at_once):
        some = nodes[first : first + n_at_once]
        bits = source.random_raw((len(some), n_words)).view(np.uint32)
        draw_gaps(some, tree.parent, tree.card, tree.parent_card, tree.table_at, tables, bits, states)


class _Workspace(NamedTuple):
    """A model, and what the upward pass has learnt from one row.

    The roots hang from an imagined node with one state. It comes last, which is where `NO_PARENT` points as an index.
    """

    inner_nodes: Ints  # as in `LeafLayout`
    parent: Ints  # (node,), as in `Tree`
    card: Ints  # (node,), as in `Tree`
    column: Ints  # (node,), as in `Tree`
    slot_at: Ints  # (node + 1,), as in `LeafLayout`
    table_at: Ints  # (node + 1,), as in `Tree`
    tables: Floats  # (entry,)
    log_tables: Floats  # (entry,)
    conditionals: Floats  # (entry,): P(state | parent's state, the row), for the nodes that have evidence
    has_evidence: Bools  # (node,): whether the row says anything below it. If not, its conditionals are its table.
    likelihoods: Floats  # (state,): one node's beliefs, out of logarithms and divided by the largest
    maximize: bool  # whether to take the best way to fill the gaps, in place of the sum over all


_leaf_layout = lru_cache(maxsize=8)(LeafLayout.of)


@lru_cache(maxsize=8)
def _path_and_slots(tree: Tree, nodes: tuple[int, ...]) -> tuple[Ints, Ints]:
    """What `_Pass.marginalize` needs for the posteriors of `nodes`."""
    starts = _leaf_layout(tree, tuple(node for node in nodes if tree.is_leaf[node])).slot_at
    slots = [slot for node in nodes for slot in range(starts[node], starts[node] + tree.card[node])]
    return with_ancestors(tree, nodes), np.array(slots, dtype=np.int64)


class _Pass:
    """The upward pass over some rows."""

    def __init__(
        self,
        tree: Tree,
        tables: Floats,
        codes: Codes,
        potentials: Potentials = None,
        as_inner: tuple[int, ...] = (),
        maximize: bool = False,
    ) -> None:
        self._potentials = potentials or {}
        # One dtype and layout each, so that each kernel compiles once.
        tables = np.array(tables, dtype=np.float64)
        self._codes = plain_array(codes, np.int16)
        self._layout = layout = _leaf_layout(tree, tuple(node for node in as_inner if tree.is_leaf[node]))
        with np.errstate(divide="ignore"):
            logs = np.log(tables)
        starts = tree.distribution_at[:-1]
        for_gaps = np.maximum.reduceat(logs, starts) if maximize else np.zeros(len(starts))
        self._log_messages = layout.log_messages(logs, for_gaps)
        scratch = np.empty_like(tables), np.zeros(len(tree), dtype=np.bool_), np.empty(layout.slot_at[-1])
        shape = layout.inner_nodes, tree.parent, tree.card, tree.column, layout.slot_at, tree.table_at
        self.work = _Workspace(*shape, tables, logs, *scratch, maximize)

    def marginalize(self, path: Ints, slots: Ints) -> tuple[Floats, Floats]:
        """Each row's log-likelihood, and its posteriors for `slots`, whose nodes and ancestors are on `path`."""
        log_likelihoods = np.empty(self._codes.shape[1])
        probabilities = np.empty((self._codes.shape[1], len(slots)))
        for rows, beliefs in self._chunks():
            _marginalize_rows(
                self.work, self._codes, rows.start, beliefs, path, slots, log_likelihoods[rows], probabilities[rows]
            )
        return log_likelihoods, probabilities

    def complete(self, states: Codes, rng: np.random.Generator | None) -> Floats:
        """Fill the inner nodes' gaps in `states`, and return what `_upward` does for each row."""
        log_totals = np.empty(self._codes.shape[1])
        for rows, beliefs in self._chunks():
            # Drawn row by row, so that the size of a chunk does not change the result.
            uniforms = _NO_NUMBERS if rng is None else rng.random((len(log_totals[rows]), len(self.work.inner_nodes)))
            _complete_rows(self.work, self._codes, rows.start, beliefs, uniforms, log_totals[rows], states)
        return log_totals

    def _chunks(self) -> Iterator[tuple[slice, Floats]]:
        """Runs of rows, each with its beliefs: log P(the leaves of a node | its state), as a (row, slot) matrix."""
        n_slots = self._layout.slot_at[-1] + 1
        n_packs = -(-self._codes.shape[1] // PACK)
        most = max(_SLOTS_PER_CHUNK // (PACK * n_slots), _FEWEST_PACKS)
        for pack in range(0, n_packs, most):
            beliefs = np.zeros((PACK * min(most, n_packs - pack), n_slots))
            places = np.empty(len(beliefs), dtype=np.int32)
            add_leaves(
                self._layout.leaves, self._layout.bundles, self._log_messages, self._codes, PACK * pack, beliefs, places
            )
            rows = slice(PACK * pack, PACK * (pack + most))
            for node, logs in self._potentials.items():
                own = logs[:, rows].T
                start = self._layout.slot_at[node]
                beliefs[: len(own), start : start + len(logs)] += own
            yield rows, beliefs


@compiled
def _marginalize_rows(
    work: _Workspace,
    codes: Codes,
    first: int,
    beliefs: Floats,
    path: Ints,
    slots: Ints,
    log_likelihoods: Floats,
    probabilities: Floats,
) -> None:
    for row in range(len(log_likelihoods)):
        log_likelihoods[row] = _upward(work, codes[:, first + row], beliefs[row])
        _downward(work, codes[:, first + row], beliefs[row], path)
        for place in range(len(slots)):
            probabilities[row, place] = beliefs[row, slots[place]] if log_likelihoods[row] > -np.inf else np.nan


@compiled
def _complete_rows(
    work: _Workspace,
    codes: Codes,
    first: int,
    beliefs: Floats,
    uniforms: Floats,
    log_totals: Floats,
    states: Codes,
) -> None:
    for row in range(len(log_totals)):
        log_totals[row] = _upward(work, codes[:, first + row], beliefs[row])
        if log_totals[row] == -np.inf:
            continue
        own = states[:, first + row]
        for place, node in enumerate(work.inner_nodes):
            if own[node] == MISSING:
                tables = work.conditionals if work.has_evidence[node] else work.tables
                probabilities = part_of(tables, _distribution(work, node, np.int64(own[work.parent[node]])))
                own[node] = _largest(probabilities) if work.maximize else _draw(probabilities, uniforms[row, place])


@inlined
def _upward(work: _Workspace, codes: Codes, beliefs: Floats) -> float:
    """Find the conditionals. Returns the log of the sum, or of the maximum, over all ways to fill the gaps."""
    for place in range(len(work.inner_nodes) - 1, -1, -1):
        node = work.inner_nodes[place]
        below = part_of(beliefs, _slots(work, node))
        above = part_of(beliefs, _slots(work, work.parent[node]))
        state = _known_state(work, codes, node)
        if state != MISSING:
            for parent_state in range(len(above)):
                entry = _distribution(work, node, parent_state).start + state
                above[parent_state] += below[state] + work.log_tables[entry]
            continue
        # Without evidence a subtree sums to 1, but its maximum still depends on the parent.
        has_evidence = work.maximize
        for belief in below:
            has_evidence |= belief != 0
        work.has_evidence[node] = has_evidence
        if has_evidence:
            _send_hidden(work, node, below, above)
    return float(beliefs[-1])


@inlined
def _send_hidden(work: _Workspace, node: int, below: Floats, above: Floats) -> None:
    """Add the log message of a node whose state is unknown to its parent's log beliefs, and keep its conditionals."""
    shared_scale = _exponentiate(below, work.likelihoods)
    for parent_state in range(len(above)):
        table = part_of(work.tables, _distribution(work, node, parent_state))
        terms = part_of(work.conditionals, _distribution(work, node, parent_state))
        for state in range(len(terms)):
            terms[state] = table[state] * work.likelihoods[state]
        scale = shared_scale
        total = _normalize(terms, work.maximize)
        if total < _SAFE_SUM:  # This parent state all but rules out the likely states, so it needs its own scale.
            log_table = part_of(work.log_tables, _distribution(work, node, parent_state))
            for state in range(len(terms)):
                terms[state] = log_table[state] + below[state]
            scale = _exponentiate(terms, terms)
            total = _normalize(terms, work.maximize)
        above[parent_state] += scale + np.log(total)


@inlined
def _downward(work: _Workspace, codes: Codes, beliefs: Floats, path: Ints) -> None:
    """Replace the log beliefs of the nodes on `path` with their posterior probabilities."""
    beliefs[-1] = 1.0
    for node in path:
        own = part_of(beliefs, _slots(work, node))
        above = part_of(beliefs, _slots(work, work.parent[node]))
        known = _known_state(work, codes, node)
        for state in range(len(own)):
            own[state] = state == known
        if known == MISSING:
            tables = work.conditionals if work.has_evidence[node] else work.tables
            for parent_state in range(len(above)):
                probabilities = part_of(tables, _distribution(work, node, parent_state))
                for state in range(len(own)):
                    own[state] += above[parent_state] * probabilities[state]


@inlined
def _known_state(work: _Workspace, codes: Codes, node: int) -> int:
    return MISSING if work.column[node] < 0 else int(codes[work.column[node]])


@inlined
def _slots(work: _Workspace, node: int) -> slice:
    start = work.slot_at[node]
    return slice(start, start + (1 if node == NO_PARENT else work.card[node]))


@inlined
def _distribution(work: _Workspace, node: int, parent_state: int | np.int64) -> slice:
    start = work.table_at[node] + parent_state * work.card[node]
    return slice(start, start + work.card[node])


@inlined
def _exponentiate(logs: Floats, values: Floats) -> float:
    """Write exp(logs) over its largest entry to `values`, and return the log of that entry."""
    peak = -np.inf
    for log in logs:
        peak = log if log > peak else peak  # Finding its place instead would take a branch that cannot be predicted.
    for state in range(len(logs)):
        values[state] = np.exp(logs[state] - peak) if peak > -np.inf else 0.0
    return peak


@inlined
def _normalize(terms: Floats, maximize: bool) -> float:
    """Divide by the sum or by the maximum, and return it."""
    total = 0.0
    for term in terms:
        total = max(total, term) if maximize else total + term
    if total > 0:
        for state in range(len(terms)):
            terms[state] /= total
    return total


@inlined
def _largest(values: Floats) -> int:
    best = 0
    for state in range(1, len(values)):
        if values[state] > values[best]:
            best = state
    return best


@inlined
def _draw(probabilities: Floats, uniform: float) -> int:
    for state in range(len(probabilities)):
        uniform -= probabilities[state]
        if uniform < 0:
            return state
    return _largest(probabilities)  # Rounding left the probabilities just short of 1.
