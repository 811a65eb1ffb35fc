"""Measurements that are normal within each class: one by one, or jointly with their gaps integrated out."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, ClassVar

import numpy as np
from scipy.special import ndtr

from ..engine.kernel.jit import inner
from ..engine.observations import Observations
from ..engine.tree import Tree
from ..support.arrays import Bools, Floats, Ints
from .family import Block, Collect, Family, Logs, Scale, Shape, Step, Term, add_logs, add_sums
from .features import FeatureFamily
from .numeric import Described, NumericFamily
from .search_features import LEAST_SEARCH_DEVIATION, ColumnInRows, SearchFeatures

# The deviations here are shares of the column's own.
LOG_DEVIATIONS = (-14.0, 7.0)  # the least and the most that are computed with
_LEAST_DEVIATION = 1e-5
# A few close values make a peak of the likelihood too. A class of n rows must spread over _FEW_ROWS / n², or this.
_FEW_ROWS = 1.25
_CLEAR_DEVIATION = 0.1
TINY_COUNT = 1e-10
_RIDGE = 1e-12  # keeps a covariance positive through rounding


@dataclass(frozen=True)
class Gaussian(FeatureFamily):
    """The family of a measurement: each class has a mean and a variance.

    Parameters
    ----------
    equal_variances : bool
        Whether the classes share one variance for each column.

    Examples
    --------
    >>> from pgm_hlc import LatentTreeModel
    >>> LatentTreeModel.latent_class(["height", "weight"], 2, families=Gaussian(equal_variances=True))
    <LatentTreeModel: 1 latent, 2 columns, not fitted>
    """

    equal_variances: bool = False

    # Per state, the mean and the logarithm of the deviation, both of the standardised column.
    name: ClassVar[str] = "gaussian"
    n_coefficients: ClassVar[int] = 2
    n_features: ClassVar[int] = 3

    @property
    def wording(self) -> str:
        """What each class has for such a column."""
        spread = "one variance for all classes" if self.equal_variances else "a variance for each class"
        return f"a normal distribution with a mean for each class and {spread}"

    @property
    def is_shared(self) -> Sequence[bool]:
        """Whether the classes share their mean, and their deviation."""
        return False, self.equal_variances

    def with_equal_variances(self) -> Family:
        return replace(self, equal_variances=True)

    def joined(self, others: Sequence[Family], is_shared: bool) -> Family | None:
        are_normal = all(isinstance(other, Gaussian) for other in others)
        return Correlated(len(others) + 1, equal_covariances=is_shared) if are_normal else None

    def find_faults(self, values: Floats) -> tuple[Bools, str]:
        return abs(values) > 1e150, "small enough to square"

    def features(self, values: Floats, scale: Scale) -> tuple[Floats, Floats]:
        z = (values - scale.mean) / scale.deviation
        return np.array([np.ones_like(z), z, z * z]), np.full_like(z, -math.log(scale.deviation * math.tau**0.5))

    def weights(self, coefficients: Floats) -> Floats:
        mean = coefficients[..., 0]
        log_deviation = coefficients[..., 1]
        weights = np.empty((*mean.shape, 3))
        precision = np.exp(-2 * log_deviation)
        weights[..., 1] = mean * precision
        weights[..., 2] = -0.5 * precision
        weights[..., 0] = -0.5 * mean * weights[..., 1] - log_deviation
        return weights

    def start(self) -> tuple[Floats, Floats]:
        return np.array([0, -0.3]), np.array([0.8, 0.1])

    def project(self, coefficients: Floats) -> Floats:
        projected = coefficients.copy()
        least, most = LOG_DEVIATIONS
        projected[..., 1] = self._pooled(np.minimum(np.maximum(coefficients[..., 1], least), most))
        return projected

    def step(self, coefficients: Floats, statistics: Floats) -> Step:
        mean = coefficients[..., 0]
        variance = np.exp(2 * coefficients[..., 1])
        count = statistics[..., 0] + TINY_COUNT
        total = statistics[..., 1]
        target, gradient, metric = np.empty((3, *coefficients.shape))

        shift = total - statistics[..., 0] * mean
        target[..., 0] = mean + shift / count
        gradient[..., 0] = shift / variance
        metric[..., 0] = variance / count

        scatter = statistics[..., 2] - mean * (total + shift) + TINY_COUNT * variance  # about the present mean
        pooled_count = self._pooled(count)
        best_variance = self._pooled(scatter - shift * shift / count) / pooled_count
        target[..., 1] = 0.5 * np.log(np.maximum(best_variance, math.exp(2 * LOG_DEVIATIONS[0])))
        gradient[..., 1] = self._pooled(scatter / variance - count)
        metric[..., 1] = 0.5 / pooled_count
        return Step(target, gradient, metric)

    def is_collapsed(self, target: Floats, statistics: Floats, resolutions: Floats) -> Bools:
        counts = statistics[..., 0].sum(axis=-1, keepdims=True) if self.equal_variances else statistics[..., 0]
        return np.asarray(is_spike(np.exp(target[..., 1]), counts, resolutions).any(axis=-1))

    def is_too_narrow(self, covariances: Floats, scales: Sequence[Scale]) -> bool:
        # Given the others, no column may be narrower than its rounding, or than the tree search can tell.
        _, deviations, resolutions = np.transpose(scales)
        own = np.linalg.inv(covariances).diagonal(0, 1, 2) ** -0.5 / deviations
        is_rounded_away = is_spike(own, np.array(np.inf), resolutions / deviations).any()
        return bool(is_rounded_away or own.min() < 2 * LEAST_SEARCH_DEVIATION)

    def search_features(self, column: ColumnInRows) -> SearchFeatures:
        # The compiled half knows nothing of what a subclass changes.
        if type(self) is Gaussian:
            return GaussianFeatures(column, self.equal_variances)
        return super().search_features(column)

    def moments(self, coefficients: Floats, scales: Sequence[Scale]) -> tuple[Floats, Floats]:
        [scale] = scales
        deviations = scale.deviation * np.exp(coefficients[..., 1:])
        return scale.mean + scale.deviation * coefficients[..., :1], deviations[..., None] ** 2

    def from_moments(self, means: Floats, covariances: Floats, scales: Sequence[Scale]) -> Floats:
        [scale] = scales
        log_deviations = 0.5 * np.log(covariances[..., 0] / scale.deviation**2)
        return self.project(np.concatenate([(means - scale.mean) / scale.deviation, log_deviations], axis=-1))

    def describe(self, coefficients: Floats, scales: Sequence[Scale]) -> Described:
        means, variances = self.moments(coefficients, scales)
        return {("mean", (0,)): means[..., 0], ("variance", (0,)): variances[..., 0, 0]}

    def cdf(self, coefficients: Floats, scales: Sequence[Scale], column: int, limits: Floats) -> Floats:
        means, variances = self.moments(coefficients, scales)
        return np.asarray(ndtr((limits - means) / np.sqrt(variances[..., 0])))

    def fill(
        self,
        coefficients: Floats,
        scales: Sequence[Scale],
        values: Floats,
        states: Ints,
        rng: np.random.Generator | None,
    ) -> Floats:
        means, variances = (each.ravel()[states] for each in self.moments(coefficients, scales))
        return np.where(np.isnan(values), means if rng is None else rng.normal(means, np.sqrt(variances)), values)

    def _pooled(self, by_state: Floats) -> Floats:
        """Give each state an equal part of the statistics of a shared variance."""
        return by_state.sum(axis=-1, keepdims=True) / by_state.shape[-1] if self.equal_variances else by_state


def is_spike(deviations: Floats, counts: Floats, resolutions: Floats) -> Bools:
    """Whether a class is narrower than the rounding of its values, or rests on a few close ones. In deviations."""
    by_chance = np.minimum(_FEW_ROWS / np.maximum(counts, 1) ** 2, _CLEAR_DEVIATION)
    is_narrow: Bools = deviations < np.maximum(np.maximum(resolutions / math.sqrt(12), by_chance), _LEAST_DEVIATION)
    return is_narrow


is_one_spike: Callable[[float, float, float], bool] = inner(is_spike)  # type: ignore[assignment]


class GaussianFeatures(SearchFeatures):
    """A measurement in the tree search: its standard score, and the square of that."""

    # The resolution is in deviations.
    record_type = np.dtype([("resolution", float), ("most_tied", float), ("equal_variances", bool)], align=True)
    n_features = 2

    def __init__(self, column: ColumnInRows, equal_variances: bool) -> None:
        super().__init__(column)
        self._equal_variances = equal_variances
        self.n_shared_parameters = int(equal_variances)
        self.n_parameters = 2 - self.n_shared_parameters
        self.can_covary = not equal_variances

    def features(self) -> Sequence[Floats]:
        scores = self.standard_scores()
        return [scores, scores**2]

    def records(self) -> list[tuple[Any, ...]]:
        return [(self.standard.resolution / self.standard.deviation, self.most_tied, self._equal_variances)]

    def base_log_likelihood(self) -> float:
        return -self.total_weight * math.log(self.standard.deviation * math.tau**0.5)

    def gains(self, counts: Floats, sums: Floats, state_at: Ints) -> Floats:
        if self._equal_variances:
            return super().gains(counts, sums, state_at)
        means, squares = sums.T / counts
        return np.add.reduceat(-0.5 * counts * np.log(np.maximum(squares - means**2, 1e-3)), state_at)

    def moments(self, counts: Floats, sums: Floats) -> tuple[Floats, Floats]:
        means, squares = sums.T / counts
        variances = np.maximum(squares - means**2, LEAST_SEARCH_DEVIATION**2)
        if self._equal_variances:
            variances[:] = np.average(variances, weights=counts)
        centre, deviation, _ = self.standard
        return centre + deviation * means[:, None], deviation**2 * variances[:, None, None]


@inner
def fit_normals(column: Any, counts: Floats, means: Floats, weights: Floats) -> bool:
    """The compiled M-step, for a record of `GaussianFeatures`. It returns whether a state is a spike.

    A state that is too narrow to tell counts as one if ties could fill it.
    """
    total = 0.0
    scatter = 0.0
    for state in range(len(counts)):
        total += counts[state]
        scatter += counts[state] * (means[state, 1] - means[state, 0] ** 2)
    has_spike = False
    for state in range(len(counts)):
        mean = means[state, 0]
        count = total if column["equal_variances"] else counts[state]
        variance = scatter / total if column["equal_variances"] else means[state, 1] - mean**2
        if variance < LEAST_SEARCH_DEVIATION**2:
            variance = LEAST_SEARCH_DEVIATION**2
            has_spike = has_spike or counts[state] < 2 * column["most_tied"]
        has_spike = has_spike or is_one_spike(math.sqrt(variance), count, column["resolution"])
        weights[state, 0] = -0.5 * (mean**2 / variance + math.log(variance))
        weights[state, 1] = mean / variance
        weights[state, 2] = -0.5 / variance
    return has_spike


@dataclass(frozen=True)
class Correlated(NumericFamily):
    """Some measurements that are jointly normal.

    A state's coefficients are the standardised means, and then the lower triangle of the covariance's Cholesky
    factor, whose diagonal is in logarithms. Its statistics are the moments of (1, y), as a square matrix.
    """

    n_columns: int
    equal_covariances: bool

    name: ClassVar[str] = "correlated"

    @property
    def wording(self) -> str:
        spread = (
            "one covariance matrix for all classes" if self.equal_covariances else "a covariance matrix in each class"
        )
        return f"a multivariate normal distribution with means for each class and {spread}"

    @property
    def is_shared(self) -> Sequence[bool]:
        return [False] * self.n_columns + [self.equal_covariances] * math.comb(self.n_columns + 1, 2)

    def with_equal_variances(self) -> Family:
        return replace(self, equal_covariances=True)

    def sums_shape(self, shape: Shape) -> tuple[int, ...]:
        return shape[0], self.n_columns + 1, self.n_columns + 1

    def start(self) -> tuple[Floats, Floats]:
        ones = np.ones(self.n_columns)
        diagonal = np.eye(self.n_columns)
        return self._join(0 * ones, -0.3 * diagonal), self._join(0.8 * ones, 0.1 * diagonal)

    def bind(self, blocks: Sequence[Block], group: int, tree: Tree, rows: Observations) -> list[Term]:
        assert rows.numbers is not None
        return [
            _CorrelatedTerm(self, int(tree.parent[members[0]]), block, rows.numbers[list(inputs)])
            for block in blocks
            for members, inputs in zip(block.members, block.inputs, strict=True)
        ]

    def find_faults(self, values: Floats) -> tuple[Bools, str]:
        return Gaussian().find_faults(values)

    def project(self, coefficients: Floats) -> Floats:
        means, triangle = np.split(coefficients, [self.n_columns], axis=-1)
        return np.concatenate(
            [means, np.broadcast_to(self._pooled(triangle.clip(*LOG_DEVIATIONS), -2), triangle.shape)], axis=-1
        )

    def step(self, coefficients: Floats, statistics: Floats) -> Step:
        means, factor = self.split(coefficients)
        identity = np.eye(self.n_columns)
        covariance = factor @ factor.mT + _RIDGE * identity
        count = statistics[..., :1, :1]
        total = statistics[..., 1:, :1]
        precision = np.linalg.inv(covariance)
        shift = total - count * means[..., None]
        scatter = statistics[..., 1:, 1:] - means[..., None] * total.mT - shift * means[..., None, :]
        count = count + TINY_COUNT
        scatter = scatter + TINY_COUNT * covariance  # about the present means
        pooled_count = self._pooled(count, -3)

        best = self._pooled(scatter - shift * shift.mT / count, -3) / pooled_count
        # Rounding grows with a state's own moments. Those of a wild trial in the same batch must not count.
        size = self._pooled(abs(statistics[..., 1:, 1:]).max(axis=(-2, -1), keepdims=True), -3) / pooled_count
        root = np.linalg.cholesky(best + _RIDGE * identity * (1 + size))
        best_factor = np.where(identity, np.log(np.where(identity, root, 1)), root)
        by_factor = precision @ self._pooled(scatter - count * covariance, -3) @ precision @ factor
        curvature = precision.diagonal(0, -2, -1)[..., None]
        return Step(
            self._join(means + (shift / count)[..., 0], best_factor),
            self._join((precision @ shift)[..., 0], by_factor * np.where(identity, factor, 1)),
            self._join(
                1 / (count * curvature)[..., 0],
                1 / (pooled_count * np.where(identity, 1 + curvature * factor**2, curvature)),
            ),
        )

    def is_collapsed(self, target: Floats, statistics: Floats, resolutions: Floats) -> Bools:
        counts = statistics[..., 0, :1]
        if self.equal_covariances:
            counts = counts.sum(axis=-2, keepdims=True)
        # Each column's deviation given the others, which a regression on them has used up rows to find.
        deviations = np.square(np.linalg.inv(self.split(target)[1])).sum(axis=-2) ** -0.5
        return np.asarray(is_spike(deviations, counts - self.n_columns + 1, resolutions[:, None]).any(axis=(-2, -1)))

    def moments(self, coefficients: Floats, scales: Sequence[Scale]) -> tuple[Floats, Floats]:
        means, factor = self.split(coefficients)
        centres, deviations, _ = np.transpose(scales)
        return centres + deviations * means, factor @ factor.mT * np.outer(deviations, deviations)

    def from_moments(self, means: Floats, covariances: Floats, scales: Sequence[Scale]) -> Floats:
        centres, deviations, _ = np.transpose(scales)
        factor = np.linalg.cholesky(self._pooled(covariances, -3) / np.outer(deviations, deviations))
        diagonal = np.arange(len(scales))
        factor[..., diagonal, diagonal] = np.log(factor[..., diagonal, diagonal])
        return self._join((means - centres) / deviations, factor)

    def describe(self, coefficients: Floats, scales: Sequence[Scale]) -> Described:
        means, covariance = self.moments(coefficients, scales)
        described: Described = {}
        for column in range(self.n_columns):
            described |= {
                ("mean", (column,)): means[..., column],
                ("variance", (column,)): covariance[..., column, column],
            }
        pairs = combinations(range(self.n_columns), 2)
        return described | {("covariance", (one, other)): covariance[..., one, other] for one, other in pairs}

    def cdf(self, coefficients: Floats, scales: Sequence[Scale], column: int, limits: Floats) -> Floats:
        means, covariance = self.moments(coefficients, scales)
        return np.asarray(ndtr((limits - means[:, [column]]) / np.sqrt(covariance[:, column, [column]])))

    def fill(
        self,
        coefficients: Floats,
        scales: Sequence[Scale],
        values: Floats,
        states: Ints,
        rng: np.random.Generator | None,
    ) -> Floats:
        means, covariance = self.moments(coefficients, scales)
        filled = values.copy()
        # A free draw, corrected by the regression on what it got wrong, is a draw given the answers.
        drawn = means[states]
        if rng is not None:
            factor = self.split(coefficients)[1] * np.array([[scale.deviation] for scale in scales])
            drawn = drawn + np.einsum("rij,rj->ri", factor[states], rng.standard_normal(drawn.shape))
        for seen, rows in _gap_patterns(values):
            errors = (values.T - drawn)[np.ix_(rows, seen)]
            corrections = np.einsum("rij,rj->ri", _regression(covariance, seen)[states[rows]], errors)
            filled[:, rows] = (drawn[rows] + corrections).T
        return np.where(np.isnan(values), filled, values)

    def conditional_moments(
        self, coefficients: Floats, scales: Sequence[Scale], values: Floats, column: int
    ) -> tuple[Floats, Floats]:
        means, covariance = self.moments(coefficients, scales)
        given_means, given_variances = np.empty((2, values.shape[1], len(means)))
        for seen, rows in _gap_patterns(values):
            slopes = _regression(covariance, seen)[:, column]
            errors = values.T[np.ix_(rows, seen)][:, None] - means[:, seen]
            given_means[rows] = means[:, column] + (slopes * errors).sum(axis=-1)
            given_variances[rows] = covariance[:, column, column] - (slopes * covariance[:, column, seen]).sum(axis=-1)
        return given_means, given_variances

    def split(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """The means and the Cholesky factors."""
        size = self.n_columns
        factor = np.zeros((*coefficients.shape[:-1], size, size))
        diagonal = np.arange(size)
        factor[..., *np.tril_indices(size)] = coefficients[..., size:].clip(*LOG_DEVIATIONS)
        factor[..., diagonal, diagonal] = np.exp(factor[..., diagonal, diagonal])
        return coefficients[..., :size], factor

    def _join(self, means: Floats, factor: Floats) -> Floats:
        triangle = factor[..., *np.tril_indices(self.n_columns)]
        return np.concatenate([means, np.broadcast_to(triangle, (*means.shape[:-1], triangle.shape[-1]))], axis=-1)

    def _pooled(self, by_state: Floats, axis: int) -> Floats:
        """Give each state an equal part of the statistics of a shared covariance."""
        return by_state.mean(axis=axis, keepdims=True) if self.equal_covariances else by_state


class _CorrelatedTerm:
    def __init__(self, family: Correlated, parent: int, block: Block, numbers: Floats) -> None:
        self.nodes = [parent]
        self._family = family
        self._block = block
        self._n_rows = numbers.shape[1]
        centres, deviations, _ = np.transpose(block.units.scales)
        values = (numbers - centres[:, None]) / deviations[:, None]
        self._patterns = []  # the columns seen, the rows, their products of (1, y) with itself, and the base measure
        for seen, own in _gap_patterns(values):
            if len(seen):
                extended = np.vstack([np.ones(len(own)), values[np.ix_(seen, own)]])
                products = (extended[:, None] * extended).reshape(-1, len(own))
                self._patterns.append((seen, own, products, -np.log(deviations[seen] * math.tau**0.5).sum()))

    def add_logs(self, theta: Floats, logs: Logs) -> Collect:
        means, factor = self._family.split(theta[:, self._block.coefficients])
        covariance = factor @ factor.mT + _RIDGE * np.eye(means.shape[-1])
        densities = np.zeros((*means.shape[:2], self._n_rows))
        for seen, rows, products, base in self._patterns:
            own = covariance[..., seen[:, None], seen]
            centring = np.concatenate([-means[..., seen, None], np.broadcast_to(np.eye(len(seen)), own.shape)], axis=-1)
            weights = -0.5 * centring.mT @ np.linalg.solve(own, centring)
            weights[..., 0, 0] += base - 0.5 * np.linalg.slogdet(own)[1]
            densities[..., rows] = weights.reshape(*means.shape[:2], -1) @ products
        add_logs(logs, self.nodes[0], densities)

        def collect(mass: Mapping[int, Floats], statistics: Floats) -> None:
            moments = np.zeros((len(theta), *self._block.sums.shape))
            for seen, rows, products, _ in self._patterns:
                found = (mass[self.nodes[0]][..., rows] @ products.T).reshape(*means.shape[:2], len(seen) + 1, -1)
                # Each gap counts as its regression on the answers, and adds the variance that is left.
                regression = _regression(covariance, seen)
                completion = np.zeros((*moments.shape[:-1], len(seen) + 1))
                completion[..., 0, 0] = 1
                completion[..., 1:, 1:] = regression
                completion[..., 1:, 0] = means - (regression @ means[..., seen, None])[..., 0]
                moments += completion @ found @ completion.mT
                moments[..., 1:, 1:] += found[..., :1, :1] * (covariance - regression @ covariance[..., seen, :])
            add_sums(statistics, self._block.sums, moments)

        return collect


def _gap_patterns(values: Floats) -> list[tuple[Ints, Ints]]:
    """For each pattern of gaps in (column, row) values, the columns that are seen and the rows that have it."""
    is_seen = ~np.isnan(values)
    if is_seen.all():
        return [(np.arange(len(values)), np.arange(values.shape[1]))]
    patterns, pattern_of_row, counts = np.unique(is_seen.T, axis=0, return_inverse=True, return_counts=True)
    rows = np.split(np.argsort(pattern_of_row.ravel(), kind="stable"), np.cumsum(counts)[:-1])
    return [(np.flatnonzero(pattern), own) for pattern, own in zip(patterns, rows, strict=True)]


def _regression(covariance: Floats, seen: Ints) -> Floats:
    """(..., column, seen column): the slopes of every column on the seen ones."""
    return np.asarray(np.linalg.solve(covariance[..., seen[:, None], seen], covariance[..., seen, :]).mT)
