"""The two-way table of each pair of columns, in the data and under the model.

All tables are blocks of one matrix, whose sides list each column's cells. Results by pair follow `triu_indices`.
"""

import math
from collections import defaultdict
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.special import xlogy

from ..core.blocks import Joint
from ..core.fit import Fit
from ..engine.observations import Observations
from ..engine.pairs import block_sums, indicators, pair_counts, pair_probabilities
from ..engine.tree import NO_PARENT, Tree
from ..families.numeric_column import NumericColumn
from ..inference.distribution import Distribution, without_answers
from ..support.arrays import MISSING, Bools, Codes, Floats, offsets, quantile_places
from ..support.limits import check_n_column_states
from .results import Results

_QUARTILES = (0.25, 0.5, 0.75)
_CELLS_PER_CHUNK = 1 << 21
_MOST_RAKINGS = 500
_RAKED = 1e-9
_TINY = 1e-300


class Cells:
    """A column's states or, for a measurement or a count, the ranges between its quartiles in the data."""

    def __init__(self, results: Results) -> None:
        schema = results.schema
        numbers = results.rows.observations.numbers
        self.limits = {  # by node, in the order of the rows' numbers
            schema.number[name]: _find_limits(values, results.rows.weights)
            for name, values in zip(schema.declarations.numeric, () if numbers is None else numbers, strict=False)
        }
        card = schema.tree.card.copy()
        card[list(self.limits)] = [len(limits) + 1 for limits in self.limits.values()]
        self.tree = Tree(schema.tree.parent, card, schema.tree.observed) if self.limits else schema.tree
        self.nodes = np.flatnonzero(self.tree.observed)
        self.cards = card[self.tree.observed]
        check_n_column_states(self.cards.sum())
        self.pairs = np.triu_indices(len(self.cards), 1)
        self.is_numeric: Bools = np.isin(self.nodes, list(self.limits))
        self._starts = offsets(self.cards)

    def of(self, node: int) -> slice:
        """A column's place along the sides of the matrix."""
        return slice(*self._starts[self.tree.column[node] :][:2])

    def codes(self, rows: Observations) -> Codes:
        if rows.numbers is None:
            return rows.codes
        codes = rows.codes.copy()
        for (node, limits), values in zip(self.limits.items(), rows.numbers, strict=False):
            codes[self.tree.column[node]] = np.where(np.isnan(values), MISSING, np.searchsorted(limits, values))
        return codes

    def tables(self, fit: Fit, group: int) -> Floats:
        """One group's tables for `tree`, at the means of any covariates."""
        tables = fit.distribution.tables(group)
        tree = fit.schema.tree
        measures = _numeric_columns(fit, group)
        by_node = (
            measures[node].table(self.limits[node]) if node in measures else tree.table(tables, node)
            for node in range(len(tree))
        )
        return np.concatenate(list(by_node), axis=None) if measures else tables

    def by_pair(self, matrix: Floats) -> Floats:
        """The total of each pair's table."""
        return block_sums(matrix, self.cards, self.cards)[self.pairs]

    def to_cells(self, by_columns: Floats) -> Floats:
        """Repeat each value of a (column, column) matrix throughout the pair's table."""
        return by_columns.repeat(self.cards, axis=0).repeat(self.cards, axis=1)


class PairTables:
    """The data's table for each pair of columns, against the model's."""

    def __init__(self, cells: Cells, fit: Fit, rows: Observations, weights: Floats) -> None:
        self._cells = cells
        self._counts = pair_counts(cells.codes(rows), cells.cards, weights)
        self._ratios = _probabilities(cells, fit, rows, weights)
        if cells.is_numeric.any():
            _rake(cells, self._ratios, self._counts)
        with np.errstate(divide="ignore"):  # in place, since the matrices are large
            np.divide(self._counts, self._ratios, out=self._ratios, where=self._counts > 0)
        self.n = cells.by_pair(self._counts)

    def chi2(self) -> Floats:
        """Σ (O − nP)² / nP = Σ (O² / P) / n − n"""
        n = self.n
        sums = self._cells.by_pair(self._counts * self._ratios)
        return np.maximum(np.divide(sums, n, out=np.zeros_like(n), where=n > 0) - n, 0)

    def g2(self) -> Floats:
        terms = xlogy(self._counts, self._ratios).astype(np.float64, copy=False)
        return np.maximum(2 * (self._cells.by_pair(terms) - xlogy(self.n, self.n)), 0)


def design_effects(cells: Cells, results: Results) -> Floats:
    """For each pair, how many times the design multiplies the variance of what the model leaves unexplained.

    That is the product of the two answers' departures from what the row's class predicts. Clusters that differ only
    in their class sizes hardly move it, just as they hardly move a residual.
    """
    rows = results.rows
    tree = cells.tree
    units = rows.units
    assert units is not None
    codes = cells.codes(rows.observations)
    weights = rows.weights
    column = np.arange(len(cells.cards)).repeat(cells.cards)  # of each cell
    departures = indicators(codes, cells.cards).T
    is_answered = (codes != MISSING).T.astype(np.float64)
    deviations = np.sqrt(weights @ departures + _TINY)
    by_group = [
        (places, cells.tables(results.fit, group), _numeric_columns(results.fit, group))
        for group, places in rows.observations.by_group()
    ]
    above: dict[int, Floats] = {NO_PARENT: np.ones((len(rows), 1))}
    for node in cells.nodes.tolist():
        is_dependent = isinstance(results.schema.parents[results.schema.nodes[node]], Joint)
        below = int(tree.parent[node]) if is_dependent else node
        parent = int(tree.parent[below])
        if parent not in above:
            above[parent] = np.nan_to_num(results.posterior(parent))
        for places, tables, measures in by_group:
            if node in measures and rows.observations.numbers is not None:
                by_row = measures[node].row_tables(cells.limits[node], rows.observations.numbers[:, places])
                departures[places, cells.of(node)] -= _mixed(above[parent][places], by_row)
                continue
            table = tree.table(tables, below) @ tree.table(tables, node) if is_dependent else tree.table(tables, node)
            departures[places, cells.of(node)] -= above[parent][places] @ table
    departures = np.ascontiguousarray(
        departures * is_answered[:, column] / np.maximum(deviations, weights.min() ** 0.5)
    )

    n = cells.to_cells((is_answered.T * weights) @ is_answered)
    means = (departures.T * weights) @ departures / np.maximum(n, _TINY)
    independent = (departures.T**2 * weights) @ departures**2 - n * means**2
    designed = np.empty_like(means)
    for cell, own in enumerate(column):
        counts = units.totals(is_answered, weights * is_answered[:, own])[:, column]
        totals = units.totals(departures, weights * departures[:, cell]) - counts * means[cell]
        designed[cell] = np.square(units.deviations(totals)).sum(axis=0)
    return cells.by_pair(designed) / np.maximum(cells.by_pair(independent), _TINY)


def _find_limits(values: Floats, weights: Floats) -> Floats:
    """Each lies halfway between two values, so that rounding does not move a row across it."""
    is_answered = ~np.isnan(values)
    distinct, places = np.unique(values[is_answered], return_inverse=True)
    if len(distinct) < 2:
        return np.empty(0)
    totals = np.bincount(places, weights[is_answered]).astype(np.float64)
    lasts = np.unique(quantile_places(totals, _QUARTILES).clip(max=len(distinct) - 2))
    return np.asarray((distinct[lasts] + distinct[lasts + 1]) / 2)


def _probabilities(cells: Cells, fit: Fit, rows: Observations, weights: Floats) -> Floats:
    """Return the model's tables, averaged over the groups, covariates and clusters of the rows that answer both."""
    if rows.numbers is None and rows.groups is None and rows.clusters is None:  # All rows have the same tables.
        return pair_probabilities(cells.tree, cells.tables(fit, 0))
    gaps = replace(without_answers(fit.specification, rows), codes=np.minimum(rows.codes, 0), clusters=None)
    examples, pattern_of_row = gaps.distinct(fit.schema.tree)
    gaps = gaps.take(examples)
    # As in the class sizes, a cluster's rows are in the upper classes by its posterior.
    upper = fit.specification.upper
    weights_given = {MISSING: weights}
    if upper is not None:
        weights_given = dict(enumerate(np.nan_to_num(fit.distribution.posteriors(rows, [upper], weights).T) * weights))
    expected = np.zeros((cells.cards.sum(),) * 2)
    size = max(_CELLS_PER_CHUNK // cells.cards.sum(), 1)
    for upper_state, of_rows in weights_given.items():
        totals = np.bincount(pattern_of_row, of_rows).astype(np.float64)
        for group, places in gaps.by_group():
            every = np.arange(len(gaps))[places]
            for chunk in np.array_split(every, -(-len(every) // size)):
                expected += _expected_counts(cells, fit, group, upper_state, gaps.take(chunk), totals[chunk])
    return expected / cells.to_cells(block_sums(expected, cells.cards, cells.cards) + _TINY)


def _expected_counts(
    cells: Cells, fit: Fit, group: int, upper_state: int, rows: Observations, weights: Floats
) -> Floats:
    """Return those of rows of one group and, in a multilevel model, of one upper class.

    A leaf is independent of all else given its parent, and so is any column given itself.
    """
    schema = fit.schema
    tree = schema.tree
    measures = _numeric_columns(fit, group)
    separated = defaultdict(list)
    for node in cells.nodes.tolist():
        is_alone = tree.is_leaf[node] and not isinstance(schema.parents[schema.nodes[node]], Joint)
        separated[int(tree.parent[node]) if is_alone else node].append(node)
    asked = [int(tree.parent[node]) if node in measures else node for node in cells.nodes.tolist()]
    numbers = np.empty((0, len(rows))) if rows.numbers is None else rows.numbers
    tables = {node: measure.row_tables(cells.limits[node], numbers) for node, measure in measures.items()}
    is_answered = rows.codes != MISSING
    expected = np.zeros((cells.cards.sum(),) * 2)
    for separator, own in separated.items():
        is_known = np.arange(len(tree)) == separator
        known = np.full((len(tree), len(rows)), MISSING, dtype=np.int16)
        upper = schema.specification.upper
        if upper is not None:
            is_known[upper] = True
            known[upper] = upper_state
        observing = Tree(tree.parent, tree.card, is_known)
        distribution = Distribution(schema.specification.of_single_rows, fit.theta, observing)
        shares = np.nan_to_num(distribution.posteriors(replace(rows, codes=known[is_known]), [separator]))
        shares *= weights[:, None]
        places = np.r_[tuple(map(cells.of, own))]
        for state in range(tree.card[separator]):
            known[separator] = state
            found = np.nan_to_num(distribution.posteriors(replace(rows, codes=known[is_known]), asked))
            by_node = zip(cells.nodes.tolist(), np.split(found, np.cumsum(tree.card[asked])[:-1], axis=1), strict=True)
            given = np.hstack([_mixed(each, tables[node]) if node in tables else each for node, each in by_node])
            given *= is_answered.repeat(cells.cards, axis=0).T
            expected[places] += (given[:, places].T * shares[:, state]) @ given
        for one, other in combinations([node for node in own if node in measures], 2):
            if measures[one].inputs == measures[other].inputs:
                sizes = shares.T * is_answered[tree.column[[one, other]]].all(axis=0)
                total = _correlated_excess(cells, measures[one], measures[other], numbers, sizes)
                expected[cells.of(one), cells.of(other)] += total
                expected[cells.of(other), cells.of(one)] += total.T
    return np.maximum(expected, 0)


def _numeric_columns(fit: Fit, group: int) -> dict[int, NumericColumn]:
    return {column.node: column for column in fit.schema.specification.numeric_columns(fit.theta, group)}


def _mixed(shares: Floats, tables: Floats) -> Floats:
    """Return each row's mixture of (state, row or 1, cell) tables."""
    return np.asarray(np.einsum("rk,krc->rc", shares, tables))


def _correlated_excess(
    cells: Cells, one: NumericColumn, other: NumericColumn, numbers: Floats, sizes: Floats
) -> Floats:
    """Return what their correlation adds to the table of two normal columns, by Plackett's integral.

    `sizes` are the (state, row) weights.
    """
    means, covariances = one.moments_of_set(numbers)
    if means.shape[1] == 1:
        sizes = sizes.sum(axis=1, keepdims=True)
    deviations = np.sqrt(covariances.diagonal(0, -2, -1))
    h = ((cells.limits[one.node] - means[..., [one.place]]) / deviations[..., [one.place]])[..., :, None]
    k = ((cells.limits[other.node] - means[..., [other.place]]) / deviations[..., [other.place]])[..., None, :]
    correlations = covariances[..., one.place, other.place] / deviations[..., [one.place, other.place]].prod(axis=-1)
    below = np.zeros((h.shape[-2], k.shape[-1]))
    ends = np.arcsin(correlations)
    for point, share in zip(*np.polynomial.legendre.leggauss(48), strict=True) if ends.any() else ():
        angles = ends[..., None, None] * (point + 1) / 2
        heights = np.exp((2 * h * k * np.sin(angles) - h**2 - k**2) / (2 * np.cos(angles) ** 2))
        below += np.tensordot(sizes * ends * share / (2 * math.tau), heights, 2)
    return np.diff(np.diff(np.pad(below, 1), axis=0), axis=1)


def _rake(cells: Cells, probabilities: Floats, counts: Floats) -> None:
    """Scale the tables of numeric columns to the data's margins, or a column's odd shape would pass for dependence."""
    starts = offsets(cells.cards)[:-1]
    is_raked = (cells.is_numeric[:, None] | cells.is_numeric).repeat(cells.cards, axis=0)
    wanted = np.add.reduceat(counts, starts, axis=1)  # (cell, other column)
    wanted /= np.add.reduceat(wanted, starts).repeat(cells.cards, axis=0) + _TINY
    for _ in range(_MOST_RAKINGS):
        for side in (probabilities, probabilities.T):
            margins = np.add.reduceat(side, starts, axis=1)
            side *= np.where(is_raked, wanted / (margins + _TINY), 1).repeat(cells.cards, axis=1)
        if abs(margins - wanted)[is_raked].max() < _RAKED:
            break
