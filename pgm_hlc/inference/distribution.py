"""Exact inference for each row, under any specification. For a plain tree it comes down to `engine.rows`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..engine import rows as engine
from ..engine.observations import Observations
from ..engine.tree import FLOOR, NO_PARENT, Tree
from ..families.family import Block
from ..families.specification import Specification
from ..support.arrays import MISSING, Bools, Codes, Floats, Ints, Scalar
from .clusters import first_rows, solve_upper_level
from .source import bind_terms

_ROWS_PER_CHUNK = 1 << 16  # bounds the memory for features


class Chunk(NamedTuple):
    """Some rows of one group, for which the model is a plain tree with potentials."""

    group: int
    places: Ints | slice  # among all rows
    rows: Observations
    tables: Floats
    potentials: dict[int, Floats]  # by node, (state, row), in logarithms
    # In a multilevel model, each row's share of its cluster, and of what the cluster adds to its rows' log-likelihood.
    shares: Floats | None = None
    offsets: Floats | float = 0.0
    weights: Floats | None = None  # how often each row counts in its cluster
    cluster_logs: Floats | None = None  # (upper state, cluster): the logarithms of the posteriors


@dataclass(frozen=True, eq=False)
class Distribution:
    """In a multilevel model each row's result depends on its whole cluster, in which `weights` count the rows."""

    specification: Specification
    theta: Floats
    observing: Tree | None = None  # one group's tree, if the codes are for other nodes than its columns

    @cached_property
    def tree(self) -> Tree:
        return self.specification.tree.single if self.observing is None else self.observing

    def tables(self, group: int = 0) -> Floats:
        """Return one group's tables, at the centre of any covariates."""
        tree = self.specification.tree
        return self._all_tables if tree.shares is None else self._all_tables[tree.entries_by_group[group]]

    @cached_property
    def _all_tables(self) -> Floats:
        return self.specification.tables(self.theta)

    def log_likelihoods(self, rows: Observations, weights: Floats | None = None) -> Floats:
        """Return each row's log-likelihood, or -inf. In a multilevel model only a cluster's total has a meaning."""
        return self._joined(
            rows,
            weights,
            lambda chunk: (
                engine.row_log_likelihoods(self.tree, chunk.tables, chunk.rows.codes, chunk.potentials) + chunk.offsets
            ),
        )

    def posteriors(self, rows: Observations, nodes: Sequence[int], weights: Floats | None = None) -> Floats:
        """Return the (row, state) posteriors of all `nodes`, side by side. An impossible row holds NaN."""

        def of_chunk(chunk: Chunk) -> Floats:
            by_row = {node: tables for node, tables in self._item_tables(chunk).items() if node in nodes}
            asked = [int(self.tree.parent[node]) if node in by_row else node for node in nodes]
            joined = engine.joined_posteriors(self.tree, chunk.tables, chunk.rows.codes, asked, chunk.potentials).T
            if not by_row:
                return joined
            found = zip(nodes, np.split(joined, np.cumsum(self.tree.card[asked])[:-1]), strict=True)
            return np.vstack(
                [np.einsum("jr,jkr->kr", own, by_row[node]) if node in by_row else own for node, own in found]
            )

        return self._joined(rows, weights, of_chunk).T

    def complete(
        self, rows: Observations, rng: np.random.Generator | None, weights: Floats | None = None
    ) -> tuple[Codes, Floats | None]:
        """Return the rows' (node, row) states and their numbers, with all gaps filled by a joint draw.

        With no `rng`, the states are the joint maximum of all classes and all gaps in labels, over a whole cluster in a
        multilevel model. A density has no probability to maximise, so a numeric gap is summed out, and gets its mean.
        """
        numbers = None if rows.numbers is None else rows.numbers.copy()

        def of_chunk(chunk: Chunk) -> Codes:
            states = self._best_states(chunk) if rng is None else self._draw_states(chunk, rng)
            self._fill_items(chunk, states, rng)
            if numbers is not None:
                numbers[:, chunk.places] = self.fill_numbers(chunk.group, numbers[:, chunk.places], states, rng)
            return states

        return self._joined(rows, weights, of_chunk), numbers

    def chunks(self, rows: Observations, weights: Floats | None = None) -> Iterator[Chunk]:
        """Yield every row once, among rows that follow the same plain tree."""
        terms = self.specification.row_terms
        if rows.clusters is not None:
            yield self._multilevel_chunk(rows, np.ones(len(rows)) if weights is None else weights)
            return
        for group, places in rows.by_group():
            pieces = [places]
            if terms and len(every := np.arange(len(rows))[places]) > _ROWS_PER_CHUNK:
                pieces = list(np.array_split(every, -(-len(every) // _ROWS_PER_CHUNK)))
            for piece in pieces:
                own = rows if isinstance(piece, slice) else rows.take(piece)
                yield Chunk(group, piece, own, self.tables(group), self.potentials(terms, group, own))

    def potentials(self, blocks: Sequence[Block], group: int, rows: Observations) -> dict[int, Floats]:
        """Return the (state, row) logarithms of the blocks' factors on each node."""
        logs: dict[int, Floats] = {}
        for term in bind_terms(blocks, group, self.tree, rows) if blocks else ():
            term.add_logs(self.theta[None], logs)
        return {node: values[0] for node, values in logs.items()}

    def _multilevel_chunk(self, rows: Observations, weights: Floats) -> Chunk:
        specification = self.specification
        upper = specification.upper
        assert rows.clusters is not None and upper is not None
        order = np.argsort(rows.clusters, kind="stable")
        starts = first_rows(rows.clusters[order])
        rows = rows.take(order)
        weights = weights[order]
        tables = self.tables()
        potentials = self.potentials(specification.row_terms, 0, rows)
        log_table = np.log(np.maximum(self.tree.table(tables, upper), FLOOR)).T
        log_priors = log_table + self.potentials(specification.cluster_terms, 0, rows.take(starts)).get(upper, 0)
        potentials[upper] = potentials.get(upper, np.zeros((len(log_table), len(rows)))) - log_table
        alone = np.nan_to_num(engine.joined_posteriors(self.tree, tables, rows.codes, [upper], potentials).T, nan=1.0)
        level = solve_upper_level(alone, log_priors, weights, starts)
        potentials[upper] += level.corrections
        sizes = np.diff(starts, append=len(rows))
        shares = (1 / np.maximum(np.add.reduceat(weights, starts), FLOOR)).repeat(sizes)
        offsets = shares * level.log_ratios.repeat(sizes)
        return Chunk(0, order, rows, tables, potentials, shares, offsets, weights, level.log_posteriors)

    def _joined(
        self, rows: Observations, weights: Floats | None, function: Callable[[Chunk], NDArray[Scalar]]
    ) -> NDArray[Scalar]:
        """Return the chunks' results, whose last axis is the row, in the order of the rows."""
        joined = None
        for chunk in self.chunks(rows, weights):
            result = function(chunk)
            if isinstance(chunk.places, slice):
                return result
            joined = np.empty((*result.shape[:-1], len(rows)), result.dtype) if joined is None else joined
            joined[..., chunk.places] = result
        assert joined is not None
        return joined

    def _draw_states(self, chunk: Chunk, rng: np.random.Generator) -> Codes:
        potentials = chunk.potentials
        if chunk.cluster_logs is not None:
            potentials = self._given_upper(chunk, potentials, _choose(np.exp(chunk.cluster_logs), rng))
        return engine.sample(self.tree, chunk.tables, chunk.rows.codes, rng, potentials)

    def _best_states(self, chunk: Chunk) -> Codes:
        potentials = self._with_best_answers(chunk)
        if chunk.cluster_logs is not None:
            potentials = self._given_upper(chunk, potentials, self._best_upper_states(chunk, potentials))
        return engine.most_probable(self.tree, chunk.tables, chunk.rows.codes, potentials)

    def _best_upper_states(self, chunk: Chunk, with_best_answers: dict[int, Floats]) -> Ints:
        """Return each cluster's state in the joint maximum.

        That is its posterior times, for each of its rows, the posterior of the row's best states given it.
        """
        assert chunk.cluster_logs is not None and chunk.weights is not None and chunk.rows.clusters is not None
        starts = first_rows(chunk.rows.clusters)
        arguments = self.tree, chunk.tables, chunk.rows.codes
        logs = chunk.cluster_logs.copy()
        for state, own in enumerate(logs):
            states = np.full(len(starts), state)
            best = engine.best_log_joints(*arguments, self._given_upper(chunk, with_best_answers, states))
            total = engine.row_log_likelihoods(*arguments, self._given_upper(chunk, chunk.potentials, states))
            of_rows = np.subtract(best, total, out=np.zeros(len(best)), where=np.isfinite(total))
            own += np.add.reduceat(chunk.weights * of_rows, starts)
        return np.asarray(logs.argmax(axis=0))

    def _given_upper(self, chunk: Chunk, potentials: dict[int, Floats], states: Ints) -> dict[int, Floats]:
        """Return the potentials that rule out all but one upper state in the rows of each cluster."""
        upper = self.specification.upper
        assert upper is not None and chunk.rows.clusters is not None
        of_rows = states.repeat(np.diff(first_rows(chunk.rows.clusters), append=len(chunk.rows)))
        is_chosen = of_rows == np.arange(self.tree.card[upper])[:, None]
        return {**potentials, upper: np.where(is_chosen, potentials[upper], -np.inf)}

    def _item_tables(self, chunk: Chunk) -> dict[int, Floats]:
        """Return the (parent state, state, row) tables of each item with direct effects."""
        items = [node for node in self.specification.nodes_with_row_tables if not self.tree.children[node]]
        return self.specification.row_tables(self.theta, chunk.group, chunk.rows.numbers, items) if items else {}

    def _find_gaps(self, chunk: Chunk, node: int) -> Bools:
        if not self.tree.observed[node]:
            return np.ones(len(chunk.rows), dtype=bool)
        return np.asarray(chunk.rows.codes[self.tree.column[node]] == MISSING)

    def _with_best_answers(self, chunk: Chunk) -> dict[int, Floats]:
        """Return the potentials under which a gap counts with the best answer of its row's own table.

        The engine knows an item with direct effects only by its table at the covariates' centre.
        """
        potentials = dict(chunk.potentials)
        for node, tables in self._item_tables(chunk).items():
            parent = int(self.tree.parent[node])
            if parent != NO_PARENT:
                at_centre = self.tree.table(chunk.tables, node).max(axis=1, keepdims=True)
                logs = np.log(tables.max(axis=1) / at_centre) * self._find_gaps(chunk, node)
                potentials[parent] = potentials.get(parent, 0) + logs
        return potentials

    def _fill_items(self, chunk: Chunk, states: Codes, rng: np.random.Generator | None) -> None:
        for node, tables in self._item_tables(chunk).items():
            above = states[self.tree.parent[node]]
            chosen = _choose(tables[above, :, np.arange(len(above))].T, rng)
            states[node] = np.where(self._find_gaps(chunk, node) & (above != MISSING), chosen, states[node])

    def fill_numbers(self, group: int, numbers: Floats, states: Codes, rng: np.random.Generator | None) -> Floats:
        """Return one group's numbers, with each gap drawn given its row's states or, with no `rng`, at its mean."""
        numbers = numbers.copy()
        for column in self.specification.numeric_columns(self.theta, group):
            if column.place == 0:  # A set of columns is filled as a whole.
                inputs = list(column.inputs)
                above = states[self.tree.parent[column.node]].astype(np.int64)
                filled = column.family.fill(column.coefficients, column.block.units.scales, numbers[inputs], above, rng)
                numbers[inputs] = np.where(above == MISSING, numbers[inputs], filled)
        return numbers

    def redraw(self, rows: Observations, rng: np.random.Generator) -> Observations:
        """Return new answers for the rows, which keep their gaps, groups, clusters and covariates."""
        states, numbers = self.complete(without_answers(self.specification, rows), rng)
        codes = states[self.tree.observed]
        codes[rows.codes == MISSING] = MISSING
        if numbers is not None and rows.numbers is not None:
            numbers[np.isnan(rows.numbers)] = np.nan
        return replace(rows, codes=codes, numbers=numbers)


def without_answers(specification: Specification, rows: Observations) -> Observations:
    """Return the rows with only their groups, clusters and covariates."""
    numbers = None if rows.numbers is None else rows.numbers.copy()
    if numbers is not None:
        numbers[: specification.n_numeric] = np.nan
    return replace(rows, codes=np.full_like(rows.codes, MISSING), numbers=numbers)


def _choose(probabilities: Floats, rng: np.random.Generator | None) -> Ints:
    """Return a state for each column of a (state, row) matrix: a draw, or else the most probable."""
    if rng is None:
        return np.asarray(probabilities.argmax(axis=0))
    return np.asarray((rng.random(probabilities.shape[1]) >= probabilities.cumsum(axis=0)[:-1]).sum(axis=0))
