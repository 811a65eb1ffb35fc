"""The E-step of normal columns, by the moments of w = (1, covariates, columns).

A log-density is linear in the products of w with itself, so one product of matrices serves all rows, classes and
models. A gap enters there as 0. Compiled code then moves it to its mean given the row's answers, which integrates it
out, at a cost that grows with the number of gaps and not with that of their patterns.

Moments are listed as the upper triangle of their matrix, row by row.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..engine.kernel.jit import compiled, inner
from ..engine.observations import Observations
from ..engine.tree import Tree
from ..support.arrays import Bools, Floats, Ints, offsets
from .family import Block, Collect, Logs, Term, add_logs, add_sums
from .features import FeatureMatrix
from .matrices import as_stack, dot, invert_corner
from .predictor import Predictor

# From coefficients: the (..., term, column) means, the precisions, and the covariances' log-determinants.
QuadraticForm = Callable[[Floats], tuple[Floats, Floats, Floats]]

# More products than this for each set would take far more memory than the data, and so are formed anew in each pass.
_MOST_KEPT_MOMENTS = 200
_HIGHEST_PRECISION = 1e11  # Beyond it the moments' rounding errors would pass for likelihood.
_NUMBERS_PER_CHUNK = 1 << 20


def n_moments(predictor: Predictor) -> int:
    return math.comb(predictor.n_terms + predictor.n_columns + 1, 2)


def find_weights(means: Floats, precisions: Floats, log_determinants: Floats) -> Floats:
    """Return the (..., moment) weights of the log-density."""
    weights = np.empty((*log_determinants.shape, math.comb(sum(means.shape[-2:]) + 1, 2)))
    _write_weights(as_stack(means, 2), as_stack(precisions, 2), as_stack(log_determinants, 0), as_stack(weights, 1))
    return weights


def find_residuals(moments: Floats, means: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the products of the terms with each other, with the residuals, and of the residuals with each other."""
    *batch, n_terms, n_columns = means.shape
    of_terms = np.empty((*batch, n_terms, n_terms))
    with_terms = np.empty(means.shape)
    scatter = np.empty((*batch, n_columns, n_columns))
    _write_residuals(
        as_stack(moments, 1), as_stack(means, 2), as_stack(of_terms, 2), as_stack(with_terms, 2), as_stack(scatter, 2)
    )
    return of_terms, with_terms, scatter


def bind_moments(
    predictor: Predictor, form_of: QuadraticForm, blocks: Sequence[Block], tree: Tree, rows: Observations
) -> list[Term]:
    """Return a term for each node that has some of the blocks' sets of columns below it."""
    assert rows.numbers is not None
    by_parent = defaultdict(list)
    for block in blocks:
        for members, inputs in zip(block.members, block.inputs, strict=True):
            by_parent[int(tree.parent[members[0]])].append((block, rows.numbers[list(inputs)]))
    return [_MomentTerm(predictor, form_of, parent, sets) for parent, sets in by_parent.items()]


class _Gaps(NamedTuple):
    """The rows that answer some of a set's columns and not all, sorted by their pattern of gaps."""

    rows: Ints
    values: Floats  # (row, term and column): w
    row_at: Ints  # where each pattern's rows start, and lastly where they end
    columns: Ints  # each pattern's gaps in turn
    column_at: Ints  # where those start, and lastly where they end

    @classmethod
    def of(cls, values: Floats, is_seen: Bools) -> "_Gaps":
        rows = np.flatnonzero(is_seen.any(axis=0) & ~is_seen.all(axis=0))
        patterns, pattern_of_row, counts = np.unique(
            ~is_seen[:, rows].T, axis=0, return_inverse=True, return_counts=True
        )
        rows = rows[np.argsort(pattern_of_row.ravel(), kind="stable")]
        columns = np.nonzero(patterns)[1].copy()
        return cls(rows, values[:, rows].T.copy(), offsets(counts), columns, offsets(patterns.sum(axis=1)))


class _MomentTerm:
    """The sets of columns of one family under one node. Each comes as its block and its numbers."""

    def __init__(
        self, predictor: Predictor, form_of: QuadraticForm, parent: int, sets: Sequence[tuple[Block, Floats]]
    ) -> None:
        self.nodes = [parent]
        self._form_of = form_of
        self._coefficients = np.stack([block.coefficients for block, _ in sets], axis=1)  # (class, set, coefficient)
        self._sums = np.stack([block.sums for block, _ in sets], axis=1)

        n_rows = sets[0][1].shape[1]
        n_terms = predictor.n_terms
        self._values = np.ones((len(sets), n_terms + predictor.n_columns, n_rows))
        self._base = np.zeros(n_rows)
        self._gaps: dict[int, _Gaps] = {}
        for place, ((block, numbers), values) in enumerate(zip(sets, self._values, strict=True)):
            answers, covariates = np.split(numbers, [predictor.n_columns])
            centres, deviations, _ = np.transpose(block.units.scales)
            is_seen = ~np.isnan(answers)
            values[1:n_terms] = covariates
            values[n_terms:] = np.where(is_seen, (answers - centres[:, None]) / deviations[:, None], 0)
            values *= is_seen.any(axis=0)
            self._base -= np.log(deviations * math.tau**0.5) @ is_seen
            if (is_seen != is_seen[0]).any():
                self._gaps[place] = _Gaps.of(values, is_seen)

        size = n_moments(predictor)
        self._kept = self._features(slice(None)) if size <= _MOST_KEPT_MOMENTS else None
        step = max(_NUMBERS_PER_CHUNK // (size * len(sets)), 1)
        self._chunks = [slice(first, first + step) for first in range(0, n_rows, step)]

    def _features(self, rows: slice) -> FeatureMatrix:
        values = self._values[..., rows]
        firsts, seconds = np.triu_indices(values.shape[1])
        return FeatureMatrix((values[:, firsts] * values[:, seconds]).reshape(-1, values.shape[2]), self._base[rows])

    def add_logs(self, theta: Floats, logs: Logs) -> Collect:
        means, precisions, log_determinants = self._form_of(theta[:, self._coefficients])
        weights = find_weights(means, precisions, log_determinants).reshape(*means.shape[:2], -1)
        # The kernel would take one class without a density for one that rules all rows out, and not reject the model.
        weights[~(abs(precisions).max(axis=(1, 2, 3, 4)) < _HIGHEST_PRECISION)] = np.nan
        if self._kept is None:
            densities = np.concatenate([self._features(rows).logs(weights) for rows in self._chunks], axis=-1)
        else:
            densities = self._kept.logs(weights)
        filled = {
            place: _fill_gaps(
                gaps, as_stack(means[:, :, place], 2), as_stack(precisions[:, :, place], 2), as_stack(densities, 1)
            )
            for place, gaps in self._gaps.items()
        }
        add_logs(logs, self.nodes[0], densities)

        def collect(mass: Mapping[int, Floats], statistics: Floats) -> None:
            own = mass[self.nodes[0]]
            if self._kept is None:
                sums = np.sum([self._features(rows).sums(own[..., rows]) for rows in self._chunks], axis=0)
            else:
                sums = self._kept.sums(own)
            by_set = sums.reshape(-1, *self._sums.shape[1:])
            for place, (fills, spreads) in filled.items():
                _add_filled_gaps(self._gaps[place], fills, spreads, means.shape[-2], as_stack(own, 1), by_set, place)
            add_sums(statistics, self._sums, by_set)

        return collect


@inner
def _place(one: int, other: int, size: int) -> int:
    """That of a matrix's entry among the moments."""
    row = min(one, other)
    return row * size - row * (row + 1) // 2 + max(one, other)


@compiled
def _write_weights(means: Floats, precisions: Floats, log_determinants: Floats, weights: Floats) -> None:
    _, n_terms, n_columns = means.shape
    size = n_terms + n_columns
    for number in range(len(means)):
        for term in range(n_terms):
            for column in range(n_columns):
                total = 0.0
                for other in range(n_columns):
                    total += means[number, term, other] * precisions[number, column, other]
                weights[number, _place(term, n_terms + column, size)] = total
            for later in range(term, n_terms):
                total = 0.0
                for column in range(n_columns):
                    total += weights[number, _place(term, n_terms + column, size)] * means[number, later, column]
                weights[number, _place(term, later, size)] = -0.5 * total if later == term else -total
        for column in range(n_columns):
            for other in range(column, n_columns):
                precision = precisions[number, column, other]
                place = _place(n_terms + column, n_terms + other, size)
                weights[number, place] = -0.5 * precision if other == column else -precision
        weights[number, 0] -= 0.5 * log_determinants[number]


@compiled
def _write_residuals(moments: Floats, means: Floats, of_terms: Floats, with_terms: Floats, scatter: Floats) -> None:
    _, n_terms, n_columns = means.shape
    size = n_terms + n_columns
    for number in range(len(means)):
        for term in range(n_terms):
            for other in range(n_terms):
                of_terms[number, term, other] = moments[number, _place(term, other, size)]
            for column in range(n_columns):
                total = moments[number, _place(term, n_terms + column, size)]
                for other in range(n_terms):
                    total -= of_terms[number, term, other] * means[number, other, column]
                with_terms[number, term, column] = total
        for column in range(n_columns):
            for other in range(column + 1):
                total = moments[number, _place(n_terms + other, n_terms + column, size)]
                for term in range(n_terms):
                    total -= means[number, term, column] * moments[number, _place(term, n_terms + other, size)]
                    total -= means[number, term, other] * with_terms[number, term, column]
                scatter[number, column, other] = total
                scatter[number, other, column] = total


@compiled
def _fill_gaps(gaps: _Gaps, means: Floats, precisions: Floats, logs: Floats) -> tuple[Floats, Floats]:
    """Correct the (class, row) logarithms. Return each gap's mean given its row, and each pattern's covariances.

    The classes of all models lie along the first axis. Given the answers, the gaps' precision is their part of P.
    """
    n_classes, n_terms, n_columns = means.shape
    n_fills = 0
    n_spreads = 0
    for pattern in range(len(gaps.row_at) - 1):
        n_gaps = gaps.column_at[pattern + 1] - gaps.column_at[pattern]
        n_fills += n_gaps * (gaps.row_at[pattern + 1] - gaps.row_at[pattern])
        n_spreads += n_gaps * n_gaps
    fills = np.empty((n_classes, n_fills))
    spreads = np.empty((n_classes, n_spreads))
    pulls = np.empty((n_columns, n_terms + n_columns))  # Its product with w is the slope of the log-density.
    slopes = np.empty(n_columns)
    spread = np.empty((n_columns, n_columns))
    for number in range(n_classes):
        for column in range(n_columns):
            for term in range(n_terms):
                pulls[column, term] = dot(means[number, term], precisions[number, column])
            for other in range(n_columns):
                pulls[column, n_terms + other] = -precisions[number, column, other]
        n_fills = 0
        n_spreads = 0
        for pattern in range(len(gaps.row_at) - 1):
            columns = gaps.columns[gaps.column_at[pattern] : gaps.column_at[pattern + 1]]
            for one in range(len(columns)):
                for other in range(len(columns)):
                    spread[one, other] = precisions[number, columns[one], columns[other]]
            log_determinant = invert_corner(spread, len(columns))
            for one in range(len(columns)):
                for other in range(len(columns)):
                    spreads[number, n_spreads] = spread[one, other]
                    n_spreads += 1
            for row in range(gaps.row_at[pattern], gaps.row_at[pattern + 1]):
                for one in range(len(columns)):
                    slopes[one] = dot(pulls[columns[one]], gaps.values[row])
                gain = -log_determinant
                for one in range(len(columns)):
                    fill = 0.0
                    for other in range(len(columns)):
                        fill += spread[one, other] * slopes[other]
                    gain += fill * slopes[one]
                    fills[number, n_fills] = fill
                    n_fills += 1
                logs[number, gaps.rows[row]] += 0.5 * gain
    return fills, spreads


@compiled
def _add_filled_gaps(
    gaps: _Gaps, fills: Floats, spreads: Floats, n_terms: int, mass: Floats, moments: Floats, place: int
) -> None:
    """Add to one set's (class, set, moment) moments what the gaps would have brought."""
    size = gaps.values.shape[1]
    added = np.empty((size, size))  # The moments gain it and its transpose.
    for number in range(len(mass)):
        for one in range(size):
            for other in range(size):
                added[one, other] = 0.0
        n_fills = 0
        n_spreads = 0
        for pattern in range(len(gaps.row_at) - 1):
            columns = gaps.columns[gaps.column_at[pattern] : gaps.column_at[pattern + 1]]
            total = 0.0
            for row in range(gaps.row_at[pattern], gaps.row_at[pattern + 1]):
                own = mass[number, gaps.rows[row]]
                total += own
                for one in range(len(columns)):
                    target = n_terms + columns[one]
                    weight = own * fills[number, n_fills + one]
                    for other in range(size):
                        added[target, other] += weight * gaps.values[row, other]
                    for other in range(len(columns)):
                        added[target, n_terms + columns[other]] += 0.5 * weight * fills[number, n_fills + other]
                n_fills += len(columns)
            for one in range(len(columns)):
                for other in range(len(columns)):
                    added[n_terms + columns[one], n_terms + columns[other]] += 0.5 * total * spreads[number, n_spreads]
                    n_spreads += 1
        for one in range(size):
            for other in range(one, size):
                moments[number, place, _place(one, other, size)] += added[one, other] + added[other, one]
