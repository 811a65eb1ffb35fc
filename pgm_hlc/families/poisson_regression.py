"""Counts whose log rate follows covariates or a growth curve."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import gammaln, pdtr

from ..engine.observations import Observations
from ..engine.tree import Tree
from ..support.arrays import Bools, Floats, Ints
from .family import (
    Block,
    Collect,
    Logs,
    Parameter,
    Scale,
    Shape,
    Term,
    Units,
    add_logs,
    add_sums,
)
from .numeric import NumericFamily
from .predictor import Predictor, Regressors, score_of_rows
from .regressions import RegressionFamily
from .scoring import Score, Sharing

_HIGHEST_LOG = 200.0  # of a rate over the column's mean, so that sums of rates stay finite
_LEAST_RATIO = 1e-3  # of a rate that a start is taken from, to the column's mean


@dataclass(frozen=True)
class PoissonRegression(RegressionFamily, NumericFamily):
    """The logarithm of a rate over the columns' mean is `unit` times the predictor. Its statistics are its score."""

    predictor: Predictor
    unit: float = 1.0

    name: ClassVar[str] = "poisson"
    is_whole: ClassVar[bool] = True

    @property
    def sharing(self) -> Sharing:
        return self.predictor.sharing

    @property
    def is_shared(self) -> Sequence[bool]:
        return self.sharing.is_shared

    def find_faults(self, values: Floats) -> tuple[Bools, str]:
        return find_non_counts(values)

    def start(self) -> tuple[Floats, Floats]:
        spreads = self.predictor.start(0.7)
        return 0 * spreads, spreads

    def sums_shape(self, shape: Shape) -> tuple[int, ...]:
        return shape[0], Score.n_statistics(len(self.sharing))

    def bind(self, blocks: Sequence[Block], group: int, tree: Tree, rows: Observations) -> list[Term]:
        assert rows.numbers is not None
        return [
            _CountTerm(self, block, int(tree.parent[members[0]]), rows.numbers[list(inputs)])
            for block in blocks
            for members, inputs in zip(block.members, block.inputs, strict=True)
        ]

    def score(self, coefficients: Floats, statistics: Floats) -> Score:
        return Score.unpack(statistics, len(self.sharing))

    def log_ratios(self, coefficients: Floats, rows: Regressors) -> Floats:
        """Return the (..., row, column) logarithms of the rates over the columns' mean."""
        return np.minimum(self.unit * self.predictor.at_rows(coefficients, rows), _HIGHEST_LOG)

    def parameters(self, shape: Shape, units: Units) -> list[Parameter]:
        return self.predictor.parameters(shape[0], units)

    def natural(self, coefficients: Floats, shape: Shape, units: Units) -> Floats:
        return self.predictor.natural(coefficients, units, *self._origins_and_units(units.scales))

    def from_natural(self, values: Floats, shape: Shape, units: Units) -> Floats:
        return self.predictor.from_natural(values, shape[0], units, *self._origins_and_units(units.scales))

    def _origins_and_units(self, scales: Sequence[Scale]) -> tuple[Floats, Floats]:
        return np.log([scale.mean for scale in scales]), np.full(len(scales), self.unit)

    def moments(self, coefficients: Floats, scales: Sequence[Scale]) -> tuple[Floats, Floats]:
        rates = scales[0].mean * np.exp(self.log_ratios(coefficients, self.predictor.centre))[..., 0, :]
        return rates, rates[..., None] * np.eye(len(scales))

    def row_moments(self, coefficients: Floats, scales: Sequence[Scale], inputs: Floats) -> tuple[Floats, Floats]:
        rates = self._rates(coefficients, scales, inputs)
        return rates, rates[..., None] * np.eye(len(scales))

    def from_moments(self, means: Floats, covariances: Floats, scales: Sequence[Scale]) -> Floats:
        return self.predictor.nearest(np.log(np.maximum(means / scales[0].mean, _LEAST_RATIO)) / self.unit)

    def cdf(self, coefficients: Floats, scales: Sequence[Scale], column: int, limits: Floats) -> Floats:
        return poisson_cdf(limits, self.moments(coefficients, scales)[0][..., [column]])

    def row_cdf(
        self, coefficients: Floats, scales: Sequence[Scale], column: int, limits: Floats, inputs: Floats
    ) -> Floats:
        return poisson_cdf(limits, self._rates(coefficients, scales, inputs)[..., [column]])

    def fill(
        self,
        coefficients: Floats,
        scales: Sequence[Scale],
        values: Floats,
        states: Ints,
        rng: np.random.Generator | None,
    ) -> Floats:
        counts, inputs = np.split(values, [len(scales)])
        rates = self._rates(coefficients, scales, inputs)[states, np.arange(len(states))].T
        return np.vstack([np.where(np.isnan(counts), rates if rng is None else rng.poisson(rates), counts), inputs])

    def conditional_moments(
        self, coefficients: Floats, scales: Sequence[Scale], values: Floats, column: int
    ) -> tuple[Floats, Floats]:
        rates = self._rates(coefficients, scales, values[len(scales) :])[..., column].T
        return rates, rates

    def _rates(self, coefficients: Floats, scales: Sequence[Scale], inputs: Floats) -> Floats:
        return scales[0].mean * np.exp(self.log_ratios(coefficients, self.predictor.read(inputs)))


def find_non_counts(values: Floats) -> tuple[Bools, str]:
    return (values < 0) | (values % 1 != 0) | (values > 2**53), "a whole number of at least 0"


def poisson_cdf(limits: Floats, rates: Floats) -> Floats:
    return np.where(limits < 0, 0, pdtr(np.floor(limits).clip(0), rates))


class _CountTerm:
    """One set of counts, bound to some rows. If the predictor reads nothing of them, one row of it serves all."""

    def __init__(self, family: PoissonRegression, block: Block, parent: int, numbers: Floats) -> None:
        self.nodes = [parent]
        self._family = family
        self._block = block
        predictor = family.predictor
        counts, inputs = np.split(numbers, [predictor.n_columns])
        mean = block.units.scales[0].mean
        self._rows = predictor.read(inputs) if predictor.reads_rows else predictor.centre
        self._design = family.unit * self._rows.design().reshape(-1, len(predictor.sharing))
        self._counts = np.nan_to_num(counts.T)  # (row, column)
        self._means = mean * ~np.isnan(counts.T)
        self._base = (self._counts * math.log(mean) - gammaln(self._counts + 1)).sum(axis=1)

    def add_logs(self, theta: Floats, logs: Logs) -> Collect:
        log_ratios = self._family.log_ratios(theta[:, self._block.coefficients], self._rows)
        ratios = np.exp(log_ratios)
        densities = self._by_row(log_ratios, self._counts) - self._by_row(ratios, self._means)
        add_logs(logs, self.nodes[0], densities + self._base)

        def collect(mass: Mapping[int, Floats], statistics: Floats) -> None:
            own = mass[self.nodes[0]]
            expected = self._by_cell(own, self._means) * ratios.reshape(*own.shape[:2], -1)
            score = score_of_rows(self._design, self._by_cell(own, self._counts) - expected, expected)
            add_sums(statistics, self._block.sums, score.pack())

        return collect

    def _by_row(self, weights: Floats, cells: Floats) -> Floats:
        if self._family.reads_rows:
            return np.asarray(np.einsum("mkrc,rc->mkr", weights, cells))
        return weights[:, :, 0] @ cells.T

    def _by_cell(self, mass: Floats, cells: Floats) -> Floats:
        return (mass[..., None] * cells).reshape(*mass.shape[:2], -1) if self._family.reads_rows else mass @ cells
