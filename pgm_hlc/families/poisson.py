"""Counts that are Poisson within each class."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import gammaln, pdtr, xlogy

from ..engine.tree import FLOOR
from ..support.arrays import Bools, Floats, Ints
from .family import Scale, Step
from .features import FeatureFamily
from .numeric import Described


@dataclass(frozen=True)
class Poisson(FeatureFamily):
    """A state's coefficient is the square root of its rate over the column's mean, so 0 is an ordinary maximum."""

    name: ClassVar[str] = "poisson"
    is_whole: ClassVar[bool] = True
    n_coefficients: ClassVar[int] = 1
    n_features: ClassVar[int] = 2

    @property
    def wording(self) -> str:
        return "a Poisson rate in each class"

    def find_faults(self, values: Floats) -> tuple[Bools, str]:
        return (values < 0) | (values % 1 != 0) | (values > 2**53), "a whole number of at least 0"

    def features(self, values: Floats, scale: Scale) -> tuple[Floats, Floats]:
        return np.array([np.full_like(values, scale.mean), values]), xlogy(values, scale.mean) - gammaln(values + 1)

    def weights(self, coefficients: Floats) -> Floats:
        ratios = coefficients**2 + FLOOR
        return np.concatenate([-ratios, np.log(ratios)], axis=-1)

    def start(self) -> tuple[Floats, Floats]:
        return np.array([1.0]), np.array([0.3])

    def project(self, coefficients: Floats) -> Floats:
        return abs(coefficients)

    def step(self, coefficients: Floats, statistics: Floats) -> Step:
        expected = statistics[..., :1] + FLOOR
        total = statistics[..., 1:]
        gradient = 2 * coefficients * (total / (coefficients**2 + FLOOR) - expected)
        return Step(np.sqrt(total / expected + FLOOR), gradient, 0.25 / expected)

    def is_on_boundary(self, coefficients: Floats, statistics: Floats, least_count: float) -> Bools:
        """A rate is 0 if it explains next to no event among the rows of its class."""
        return statistics[..., :1] * coefficients**2 < least_count

    def moments(self, coefficients: Floats, scales: Sequence[Scale]) -> tuple[Floats, Floats]:
        rates = scales[0].mean * (coefficients**2 + FLOOR)
        return rates, rates[..., None]

    def from_moments(self, means: Floats, covariances: Floats, scales: Sequence[Scale]) -> Floats:
        return np.sqrt(np.maximum(means / scales[0].mean - FLOOR, FLOOR))

    def describe(self, coefficients: Floats, scales: Sequence[Scale]) -> Described:
        return {("mean", (0,)): self.moments(coefficients, scales)[0][..., 0]}

    def cdf(self, coefficients: Floats, scales: Sequence[Scale], column: int, limits: Floats) -> Floats:
        return np.where(limits < 0, 0, pdtr(np.floor(limits).clip(0), self.moments(coefficients, scales)[0]))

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
