"""Measurements that are normal within each class, with the mean X β and the covariance Z Ψ Zᵀ + Θ.

One family serves a single column, a set that covaries, a regression and a growth curve. They differ only in its two
parts: a `Predictor` for the mean, and a `Covariance`. A class's coefficients are those of both, in that order.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy.special import ndtr

from ..engine import cost
from ..engine.observations import Observations
from ..engine.tree import Tree
from ..support.arguments import read_amount
from ..support.arrays import Bools, Floats, Ints
from .covariances import Covariance, Residuals, Unconstrained, choose_covariance
from .family import Axes, Block, Family, Parameter, Scale, Shape, Step, Term, Units
from .features import FeatureFamily
from .gaussian_search import GaussianFeatures
from .matrices import find_roots, invert, outer
from .moments import bind_moments, find_residuals, find_weights, n_moments
from .numeric import Described, NumericFamily
from .predictor import Predictor
from .random_effects import RandomEffects
from .scoring import Score, as_matrix
from .search_features import LEAST_SEARCH_DEVIATION, ColumnInRows, SearchFeatures
from .spikes import is_spike
from .timed import TimedTerm

_START_SPREAD = 0.8  # of the means, in the columns' deviations
_NUMBERS_PER_CHUNK = 1 << 21


class Normal(NumericFamily):
    """Its statistics are the moments of (1, covariates, columns) in each class, in which gaps have been filled."""

    name: ClassVar[str] = "gaussian"

    predictor: Predictor
    covariance: Covariance
    prior_rows: float

    @property
    def reads_rows(self) -> bool:
        return self.predictor.reads_rows

    @property
    def probes(self) -> Floats:
        return self.predictor.probes

    @property
    def has_prior(self) -> bool:
        return self.prior_rows > 0

    @property
    def is_shared(self) -> Sequence[bool]:
        return self.predictor.sharing.is_shared + self.covariance.sharing.is_shared

    def with_predictor(self, predictor: Predictor, effects: RandomEffects | None = None) -> Family | None:
        if predictor.has_times_by_row and effects is not None:
            return TimedNormal(predictor, effects, self.prior_rows)
        return ComposedNormal(predictor, effects or self.covariance, self.prior_rows)

    def find_faults(self, values: Floats) -> tuple[Bools, str]:
        return abs(values) > 1e150, "small enough to square"

    def split(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """Return those of the predictor, and those of the covariance."""
        first = len(self.predictor.sharing)
        return coefficients[..., :first], coefficients[..., first:]

    def layout(self, shape: Shape) -> Ints:
        of_means = self.predictor.sharing
        return np.hstack(
            [of_means.places(shape[0]), of_means.size(shape[0]) + self.covariance.sharing.places(shape[0])]
        )

    def start(self) -> tuple[Floats, Floats]:
        spreads = self.predictor.start(_START_SPREAD)
        centres_of_covariance, spreads_of_covariance = self.covariance.start()
        return np.append(0 * spreads, centres_of_covariance), np.append(spreads, spreads_of_covariance)

    def project(self, coefficients: Floats) -> Floats:
        of_means, of_covariance = self.split(coefficients)
        return _join(self.predictor.sharing.pooled(of_means), self.covariance.project(of_covariance))

    # The E-step and the M-step.

    def sums_shape(self, shape: Shape) -> tuple[int, ...]:
        return shape[0], n_moments(self.predictor)

    def bind(self, blocks: Sequence[Block], group: int, tree: Tree, rows: Observations) -> list[Term]:
        return bind_moments(self.predictor, self.quadratic_form, blocks, tree, rows)

    def quadratic_form(self, coefficients: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the (..., term, column) means, the precisions, and the covariances' log-determinants."""
        of_means, of_covariance = self.split(coefficients)
        return self.predictor.by_term(of_means), *self.covariance.precisions(of_covariance)

    def step(self, coefficients: Floats, statistics: Floats) -> Step:
        """Generalised least squares for the means, and then the covariance's own step."""
        predictor = self.predictor
        of_means, of_covariance = self.split(coefficients)
        precisions, _ = self.covariance.precisions(of_covariance)
        of_terms, with_terms, scatter = find_residuals(statistics, predictor.by_term(of_means))
        weighted = precisions if predictor.curve is None else precisions @ predictor.basis
        of_factors = weighted if predictor.curve is None else predictor.basis.T @ weighted
        information = of_terms[..., :, None, :, None] * of_factors[..., None, :, None, :]
        score = Score((with_terms @ weighted).reshape(of_means.shape), information.reshape(*of_means.shape, -1))
        means = predictor.sharing.step(of_means, score)

        _, _, new_scatter = find_residuals(statistics, predictor.by_term(means.target))
        residuals = Residuals(statistics[..., 0], scatter, new_scatter)
        if self.has_prior:
            residuals = Residuals(*map(np.add, residuals, self._prior_residuals(statistics.shape[-2])))
        return Step(*map(_join, means, self.covariance.step(of_covariance, precisions, residuals)))

    def metric_widths(self, shape: Shape) -> list[int]:
        return self.predictor.sharing.widths(shape[0]) + self.covariance.metric_widths(shape[0])

    def step_cost(self, shape: Shape) -> float:
        return cost.of_metric(self.metric_widths(shape))

    def metric_layout(self, shape: Shape) -> Ints:
        return np.arange(sum(width**2 for width in self.metric_widths(shape)))

    def log_prior(self, coefficients: Floats) -> Floats:
        precisions, log_determinants = self.covariance.precisions(self.split(coefficients)[1])
        counts, scatter, _ = self._prior_residuals(coefficients.shape[-2])
        return np.asarray(-0.5 * (counts * log_determinants + (precisions * scatter).sum(axis=(-2, -1))).sum(axis=-1))

    def _prior_residuals(self, n_classes: int) -> Residuals:
        """The prior's rows are as wide as a class would be if the classes divided each column evenly."""
        scatter = self.prior_rows / n_classes**2 * np.eye(self.predictor.n_columns)
        return Residuals(np.array(self.prior_rows), scatter, scatter)

    def find_spikes(self, target: Floats, statistics: Floats, resolutions: Floats) -> Bools:
        if self.has_prior:  # The objective is bounded.
            return super().find_spikes(target, statistics, resolutions)
        predictor = self.predictor
        precisions, _ = self.covariance.precisions(self.split(target)[1])
        counts = statistics[..., :1]
        if all(self.covariance.sharing.is_shared):
            counts = counts.sum(axis=-2, keepdims=True)
        counts = counts - (predictor.n_columns - 1 + predictor.n_covariates)
        deviations = np.fmax(precisions.diagonal(0, -2, -1) ** -0.5, 0)
        return np.asarray(is_spike(deviations, counts, resolutions[:, None]).any(axis=-2))

    def axes(self, coefficients: Floats, statistics: Floats, least_count: float) -> Axes:
        shape = len(coefficients), 1
        of_means, of_covariance = self.split(coefficients)
        is_held = np.zeros(self.size(shape), dtype=bool)
        is_held[self.layout(shape)[:, of_means.shape[1] :]] = self.covariance.find_zeros(of_covariance)
        metric = as_matrix(self.step(coefficients, statistics).metric, self.metric_widths(shape))
        identity = np.eye(len(metric))
        # The others move as they would with the held ones known.
        of_held = metric[:, is_held]
        metric = metric - of_held @ np.linalg.solve(of_held[is_held], of_held.T)
        free = identity[:, ~is_held] @ find_roots(metric[np.ix_(~is_held, ~is_held)])
        return Axes(free, identity[:, is_held], np.empty(0, dtype=bool))

    def name_zeros(
        self,
        coefficients: Floats,
    ) -> list[Parameter]:
        return self.covariance.name_zeros(self.split(coefficients)[1])

    # In the data's units.

    def parameters(self, shape: Shape, units: Units) -> list[Parameter]:
        names = self._unordered_parameters(shape[0], units)
        return [names[place] for place in _by_column(names)]

    def natural(self, coefficients: Floats, shape: Shape, units: Units) -> Floats:
        of_means, of_covariance = self.split(coefficients)
        means = self.predictor.natural(of_means, units, *_origins_and_units(units.scales))
        spreads = self.covariance.natural(of_covariance, units).mT
        values = _join(means, spreads.reshape(*means.shape[:-1], math.prod(spreads.shape[-2:])))
        return values[..., _by_column(self._unordered_parameters(shape[0], units))]

    def from_natural(self, values: Floats, shape: Shape, units: Units) -> Floats:
        values = values[np.argsort(_by_column(self._unordered_parameters(shape[0], units)))]
        first = self.predictor.sharing.size(shape[0])
        return _join(
            self.predictor.from_natural(values[:first], shape[0], units, *_origins_and_units(units.scales)),
            self.covariance.from_natural(values[first:].reshape(-1, shape[0]).T, units),
        )

    def _unordered_parameters(self, n_classes: int, units: Units) -> list[Parameter]:
        return self.predictor.parameters(n_classes, units) + self.covariance.parameters(n_classes)

    def moments(self, coefficients: Floats, scales: Sequence[Scale]) -> tuple[Floats, Floats]:
        of_means, of_covariance = self.split(coefficients)
        return _in_units(self.predictor.at_centre(of_means), self.covariance.matrices(of_covariance), scales)

    def row_moments(self, coefficients: Floats, scales: Sequence[Scale], inputs: Floats) -> tuple[Floats, Floats]:
        if not self.reads_rows:
            return super().row_moments(coefficients, scales, inputs)
        of_means, of_covariance = self.split(coefficients)
        rows = self.predictor.read(inputs)
        means = self.predictor.at_rows(of_means, rows)
        return _in_units(means, self.covariance.at_rows(of_covariance, rows.basis), scales)

    def from_moments(self, means: Floats, covariances: Floats, scales: Sequence[Scale]) -> Floats:
        origins, deviations = _origins_and_units(scales)
        return _join(
            self.predictor.nearest((means - origins) / deviations),
            self.covariance.nearest(covariances / outer(deviations, deviations)),
        )

    def cdf(self, coefficients: Floats, scales: Sequence[Scale], column: int, limits: Floats) -> Floats:
        return _cdf(*self.moments(coefficients, scales), column, limits)

    def row_cdf(
        self, coefficients: Floats, scales: Sequence[Scale], column: int, limits: Floats, inputs: Floats
    ) -> Floats:
        return _cdf(*self.row_moments(coefficients, scales, inputs), column, limits)

    def fill(
        self,
        coefficients: Floats,
        scales: Sequence[Scale],
        values: Floats,
        states: Ints,
        rng: np.random.Generator | None,
    ) -> Floats:
        size = len(scales)
        filled = values.copy()
        noise = np.zeros((values.shape[1], size)) if rng is None else rng.standard_normal((values.shape[1], size))
        for is_seen, rows in self._with_like_gaps(values, len(coefficients)):
            means, covariances = self._given_answers(coefficients, scales, values[:, rows], is_seen)
            own = states[rows], np.arange(len(rows))
            roots = np.linalg.cholesky(covariances)[own[0], own[1] % covariances.shape[1]]
            filled[np.ix_(~is_seen, rows)] = (means[own] + np.vecdot(roots, noise[rows][:, None, ~is_seen])).T
        return filled

    def conditional_moments(
        self, coefficients: Floats, scales: Sequence[Scale], values: Floats, column: int
    ) -> tuple[Floats, Floats]:
        given_means, given_variances = np.empty((2, values.shape[1], len(coefficients)))
        for is_seen, rows in self._with_like_gaps(values, len(coefficients)):
            means, covariances = self._given_answers(coefficients, scales, values[:, rows], is_seen)
            place = int((~is_seen[:column]).sum())
            given_means[rows] = means[..., place].T
            given_variances[rows] = covariances[..., place, place].T
        return given_means, given_variances

    def _with_like_gaps(self, values: Floats, n_classes: int) -> list[tuple[Bools, Ints]]:
        """Return the rows that have gaps, in chunks that have seen the same columns."""
        size = self.predictor.n_columns
        patterns, pattern_of_row, counts = np.unique(
            ~np.isnan(values[:size].T), axis=0, return_inverse=True, return_counts=True
        )
        by_pattern = np.split(np.argsort(pattern_of_row.ravel(), kind="stable"), counts.cumsum()[:-1])
        most = max(_NUMBERS_PER_CHUNK // (n_classes * size**2), 1)
        return [
            (is_seen, rows[first : first + most])
            for is_seen, rows in zip(patterns, by_pattern, strict=False)
            if not is_seen.all()
            for first in range(0, len(rows), most)
        ]

    def _given_answers(
        self, coefficients: Floats, scales: Sequence[Scale], values: Floats, is_seen: Bools
    ) -> tuple[Floats, Floats]:
        """Return the (class, row, gap) means of some rows' gaps, and their (class, row or 1, gap, gap) covariances."""
        size = len(scales)
        means, covariances = self.row_moments(coefficients, scales, values[size:])
        of_seen = covariances[..., is_seen, :]
        slopes = of_seen[..., ~is_seen].mT @ invert(of_seen[..., is_seen])[0]
        errors = values[:size][is_seen].T - means[..., is_seen]
        return (
            means[..., ~is_seen] + np.vecdot(slopes, errors[..., None, :]),
            covariances[..., ~is_seen, :][..., ~is_seen] - slopes @ of_seen[..., ~is_seen],
        )


@dataclass(frozen=True)
class Gaussian(Normal, FeatureFamily):
    """The family of a measurement: each class has a mean and a variance.

    Parameters
    ----------
    equal_variances : bool
        Whether the classes share one variance for each column.
    prior_rows : float
        A prior on the variances, under which no class can shrink to a spike. Each of K classes gets so many further
        rows, whose deviation from its mean is the column's over K.

    Examples
    --------
    >>> from pgm_hlc import LatentTreeModel
    >>> LatentTreeModel.latent_class(["height", "weight"], 2, families=Gaussian(equal_variances=True))
    <LatentTreeModel: 1 latent, 2 columns, not fitted>
    """

    equal_variances: bool = False
    prior_rows: float = 0.0

    n_coefficients: ClassVar[int] = 2
    n_features: ClassVar[int] = 3
    predictor: ClassVar[Predictor] = Predictor()  # type: ignore[misc]

    def __post_init__(self) -> None:
        if self.equal_variances not in (True, False):
            raise ValueError(f"equal_variances must be True or False, not {self.equal_variances!r}.")
        object.__setattr__(self, "equal_variances", bool(self.equal_variances))
        object.__setattr__(self, "prior_rows", float(read_amount("prior_rows", self.prior_rows)))

    @cached_property
    def covariance(self) -> Covariance:  # type: ignore[override]
        """That of one column."""
        return Unconstrained(1, self.equal_variances)

    @property
    def wording(self) -> str:
        """What each class has for such a column."""
        spread = (
            "a variance for each indicator that all classes shared"
            if self.equal_variances
            else "a variance for each class"
        )
        return f"a normal distribution with a mean for each class and {spread}"

    def with_equal_variances(self) -> Self:
        return replace(self, equal_variances=True)

    def with_predictor(self, predictor: Predictor, effects: RandomEffects | None = None) -> Family | None:
        # A regression or a growth curve knows nothing of what a subclass changes.
        return super().with_predictor(predictor, effects) if type(self) is Gaussian else None

    def joined(self, others: Sequence[Family], pairs: Sequence[tuple[int, int]], is_by_class: bool) -> Family | None:
        members = [each for each in (self, *others) if isinstance(each, Gaussian)]
        if len(members) <= len(others) or len({each.prior_rows for each in members}) > 1:
            return None
        covariance = choose_covariance([each.equal_variances for each in members], pairs, is_by_class)
        return ComposedNormal(Predictor(len(members)), covariance, self.prior_rows)

    # The tree search.

    def features(self, values: Floats, scale: Scale) -> tuple[Floats, Floats]:
        z = (values - scale.mean) / scale.deviation
        return np.array([np.ones_like(z), z, z * z]), np.full_like(z, -math.log(scale.deviation * math.tau**0.5))

    def weights(self, coefficients: Floats) -> Floats:
        return find_weights(*self.quadratic_form(coefficients))

    def describe(self, coefficients: Floats, scales: Sequence[Scale]) -> Described:
        means, variances = self.moments(coefficients, scales)
        return {("mean", (0,)): means[..., 0], ("variance", (0,)): variances[..., 0, 0]}

    def is_too_narrow(self, covariances: Floats, scales: Sequence[Scale]) -> bool:
        # Given the others, no column may be narrower than its rounding, or than the tree search can tell.
        _, deviations, resolutions = np.transpose(scales)
        own = np.linalg.inv(covariances).diagonal(0, 1, 2) ** -0.5 / deviations
        is_rounded_away = is_spike(own, np.array(np.inf), resolutions / deviations).any()
        return bool(is_rounded_away or own.min() < 2 * LEAST_SEARCH_DEVIATION)

    def search_features(self, column: ColumnInRows) -> SearchFeatures:
        if self.has_prior:
            raise ValueError(
                f"The tree search takes no prior_rows, which {column.name!r} has. Learn the tree without, and then "
                "fit it with them."
            )
        # The compiled half knows nothing of what a subclass changes.
        if type(self) is Gaussian:
            return GaussianFeatures(column, self.equal_variances)
        return super().search_features(column)


@dataclass(frozen=True)
class ComposedNormal(Normal):
    """What `Gaussian` columns become when they covary, or have covariates or a growth curve."""

    predictor: Predictor
    covariance: Covariance
    prior_rows: float = 0.0


@dataclass(frozen=True)
class TimedNormal(ComposedNormal):
    """A growth curve whose times differ by row, so that no moments suffice. Its statistics are a count and scores."""

    covariance: RandomEffects

    def sums_shape(self, shape: Shape) -> tuple[int, ...]:
        return shape[0], 1 + sum(map(Score.n_statistics, (len(self.predictor.sharing), self.covariance.n_entries)))

    def bind(self, blocks: Sequence[Block], group: int, tree: Tree, rows: Observations) -> list[Term]:
        assert rows.numbers is not None
        return [
            TimedTerm(self.predictor, self.covariance, block, int(tree.parent[members[0]]), rows.numbers[list(inputs)])
            for block in blocks
            for members, inputs in zip(block.members, block.inputs, strict=True)
        ]

    def step(self, coefficients: Floats, statistics: Floats) -> Step:
        covariance = self.covariance
        of_means, of_covariance = self.split(coefficients)
        first = 1 + Score.n_statistics(of_means.shape[-1])
        means = self.predictor.sharing.step(of_means, Score.unpack(statistics[..., 1:first], of_means.shape[-1]))
        score = Score.unpack(statistics[..., first:], covariance.n_entries)
        if self.has_prior:
            counts, scatter, _ = self._prior_residuals(statistics.shape[-2])
            score = Score(
                *map(np.add, score, covariance.score(covariance.precisions(of_covariance)[0], counts, scatter))
            )
        return Step(*map(_join, means, covariance.step_by(of_covariance, score)))


def _join(first: Floats, second: Floats) -> Floats:
    return np.concatenate([first, second], axis=-1)


def _by_column(names: Sequence[Parameter]) -> Ints:
    """Return the order in which growth factors come first, then each column's own parameters, and then the pairs."""
    ranks = [-1 if name.factors else name.columns[0] if len(name.columns) == 1 else math.inf for name in names]
    return np.argsort(ranks, kind="stable")


def _origins_and_units(scales: Sequence[Scale]) -> tuple[Floats, Floats]:
    means, deviations, _ = np.transpose(scales)
    return means, deviations


def _in_units(means: Floats, covariances: Floats, scales: Sequence[Scale]) -> tuple[Floats, Floats]:
    origins, deviations = _origins_and_units(scales)
    return origins + deviations * means, covariances * outer(deviations, deviations)


def _cdf(means: Floats, covariances: Floats, column: int, limits: Floats) -> Floats:
    return np.asarray(ndtr((limits - means[..., [column]]) / np.sqrt(covariances[..., column, [column]])))
