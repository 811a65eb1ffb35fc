"""Counts that are Poisson within each class."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import gammaln, xlogy

from ..engine.kernel.jit import inner
from ..engine.tree import FLOOR
from ..support.arrays import Bools, Floats, Ints
from .family import Family, Scale, Step
from .features import FeatureFamily
from .numeric import Described
from .poisson_regression import PoissonRegression, find_non_counts, poisson_cdf
from .predictor import Predictor
from .random_effects import RandomEffects
from .search_features import ColumnInRows, SearchFeatures

_ORDINARY_VARIATION = 0.2  # a column's deviation over its mean
# For the tree search: the least mean of a column, and the least ratio of a state's rate to that.
_LEAST_MEAN = 1e-9
_LEAST_RATIO = 1e-6


@dataclass(frozen=True)
class Poisson(FeatureFamily):
    """A state's coefficient is the square root of its rate over the column's mean, so 0 is an ordinary maximum."""

    name: ClassVar[str] = "poisson"
    is_whole: ClassVar[bool] = True
    n_coefficients: ClassVar[int] = 1
    n_features: ClassVar[int] = 2

    @property
    def unit(self) -> float:
        """What a coefficient's step of 1 adds to that root."""
        return 1.0

    def _roots(self, coefficients: Floats) -> Floats:
        return self.unit * coefficients + (1 - self.unit)

    def _from_roots(self, roots: Floats) -> Floats:
        return (roots - (1 - self.unit)) / self.unit

    @property
    def wording(self) -> str:
        return "a Poisson rate in each class"

    def find_faults(self, values: Floats) -> tuple[Bools, str]:
        return find_non_counts(values)

    def with_scale(self, scale: Scale) -> Family:
        """Large counts may differ by far less than their mean, and random starts must not stray further than that."""
        n_quarterings = math.floor(math.log(_ORDINARY_VARIATION * scale.mean / scale.deviation, 4)) + 1
        return _NarrowPoisson(0.25**n_quarterings) if type(self) is Poisson and n_quarterings > 0 else self

    def with_predictor(self, predictor: Predictor, effects: RandomEffects | None = None) -> Family | None:
        """Return its regression or its growth curve, which know nothing of what a subclass changes."""
        is_own = type(self) in (Poisson, _NarrowPoisson) and not (effects and effects.n_random)
        return PoissonRegression(predictor, self.unit) if is_own else None

    def features(self, values: Floats, scale: Scale) -> tuple[Floats, Floats]:
        return np.array([np.full_like(values, scale.mean), values]), xlogy(values, scale.mean) - gammaln(values + 1)

    def weights(self, coefficients: Floats) -> Floats:
        ratios = self._roots(coefficients) ** 2 + FLOOR
        return np.concatenate([-ratios, np.log(ratios)], axis=-1)

    def start(self) -> tuple[Floats, Floats]:
        return np.array([1.0]), np.array([0.3])

    def project(self, coefficients: Floats) -> Floats:
        return np.maximum(coefficients, self._from_roots(-self._roots(coefficients)))

    def step(self, coefficients: Floats, statistics: Floats) -> Step:
        expected = statistics[..., :1] + FLOOR
        total = statistics[..., 1:]
        roots = self._roots(coefficients)
        gradient = 2 * self.unit * roots * (total / (roots**2 + FLOOR) - expected)
        return Step(self._from_roots(np.sqrt(total / expected + FLOOR)), gradient, 0.25 / self.unit**2 / expected)

    def is_on_boundary(self, coefficients: Floats, statistics: Floats, least_count: float) -> Bools:
        """A rate is 0 if it explains next to no event among the rows of its class."""
        return statistics[..., :1] * self._roots(coefficients) ** 2 < least_count

    def search_features(self, column: ColumnInRows) -> SearchFeatures:
        """Return the compiled half, which knows nothing of what a subclass changes."""
        return PoissonFeatures(column) if type(self) is Poisson else super().search_features(column)

    def moments(self, coefficients: Floats, scales: Sequence[Scale]) -> tuple[Floats, Floats]:
        rates = scales[0].mean * (self._roots(coefficients) ** 2 + FLOOR)
        return rates, rates[..., None]

    def from_moments(self, means: Floats, covariances: Floats, scales: Sequence[Scale]) -> Floats:
        return self._from_roots(np.sqrt(np.maximum(means / scales[0].mean - FLOOR, FLOOR)))

    def describe(self, coefficients: Floats, scales: Sequence[Scale]) -> Described:
        return {("mean", (0,)): self.moments(coefficients, scales)[0][..., 0]}

    def cdf(self, coefficients: Floats, scales: Sequence[Scale], column: int, limits: Floats) -> Floats:
        return poisson_cdf(limits, self.moments(coefficients, scales)[0])

    def fill(
        self,
        coefficients: Floats,
        scales: Sequence[Scale],
        values: Floats,
        states: Ints,
        rng: np.random.Generator | None,
    ) -> Floats:
        rates = self.moments(coefficients, scales)[0][states, 0]
        return np.where(np.isnan(values), rates if rng is None else rng.poisson(rates), values)


@dataclass(frozen=True)
class _NarrowPoisson(Poisson):
    """Its unit is a power of 4, so that like columns are still fitted together."""

    own_unit: float

    @property
    def unit(self) -> float:
        return self.own_unit


class PoissonFeatures(SearchFeatures):
    """A count in the tree search. Its densities are relative to that of the column's mean rate."""

    record_type = np.dtype([("mean", float), ("deviation", float)])

    def records(self) -> list[tuple[Any, ...]]:
        return [(max(self.standard.mean, _LEAST_MEAN), self.standard.deviation)]

    def base_log_likelihood(self) -> float:
        rate = self.standard.mean
        return float((xlogy(self.answers, rate) - rate - gammaln(self.answers + 1)) @ self.answer_weights)

    def gains(self, counts: Floats, sums: Floats, state_at: Ints) -> Floats:
        mean, deviation, _ = self.standard
        ratios = np.maximum(1 + sums[:, 0] / counts * deviation / (mean or 1), 0)
        return np.add.reduceat(counts * mean * (xlogy(ratios, ratios) - ratios + 1), state_at)

    def moments(self, counts: Floats, sums: Floats) -> tuple[Floats, Floats]:
        rates = self.standard.mean + self.standard.deviation * (sums / counts[:, None])
        return rates, rates[..., None]


@inner
def fit_rates(column: Any, means: Floats, weights: Floats) -> None:
    """The compiled M-step, for a record of `PoissonFeatures`."""
    for state in range(len(means)):
        ratio = max(1 + means[state, 0] * column["deviation"] / column["mean"], _LEAST_RATIO)
        weights[state, 0] = column["mean"] * (math.log(ratio) - ratio + 1)
        weights[state, 1] = column["deviation"] * math.log(ratio)
