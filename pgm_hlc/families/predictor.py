"""The linear predictor of a set of columns in each class: basis · (intercepts + slopes · covariates).

Each column has an intercept of its own, and then the basis is the identity. In a growth curve it is a polynomial in
time instead, and the intercepts are the means of the *growth factors*. Covariates and times are standardised.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..support.arrays import Floats, Ints
from .family import Clock, Parameter, Units
from .matrices import outer
from .scoring import Score, Sharing

_FACTOR_NAMES = ("intercept", "linear", "quadratic", "cubic")
_NUMBERS_PER_CHUNK = 1 << 20


def name_factor(power: int) -> str:
    return _FACTOR_NAMES[power] if power < len(_FACTOR_NAMES) else f"degree {power}"


class Curve(NamedTuple):
    """A polynomial over some waves."""

    times: tuple[float, ...]  # standardised. If they differ by row, these are each wave's mean.
    n_factors: int  # its degree plus one
    is_by_row: bool = False

    def basis_at(self, times: Floats) -> Floats:
        """Return the (..., factor) powers of some standardised times."""
        return np.asarray(times[..., None] ** np.arange(self.n_factors))


class Regressors(NamedTuple):
    """What a predictor reads of some rows."""

    terms: Floats  # (row, term): 1, and then the covariates
    basis: Floats  # (row or 1, column, factor)

    def design(self) -> Floats:
        """Return the (row, column, coefficient) matrix that multiplies a class's coefficients."""
        products = self.terms[:, None, :, None] * self.basis[:, :, None, :]
        return products.reshape(*products.shape[:2], -1)


@dataclass(frozen=True)
class Predictor:
    """A class's coefficients are a (term, factor) matrix, in one row: the intercepts, and then the slopes."""

    n_columns: int = 1
    n_covariates: int = 0
    has_slopes_by_class: bool = False
    curve: Curve | None = None

    @property
    def n_terms(self) -> int:
        return 1 + self.n_covariates

    @property
    def n_factors(self) -> int:
        return self.n_columns if self.curve is None else self.curve.n_factors

    @property
    def has_times_by_row(self) -> bool:
        return self.curve is not None and self.curve.is_by_row

    @property
    def reads_rows(self) -> bool:
        """Whether it differs from row to row."""
        return bool(self.n_covariates) or self.has_times_by_row

    @cached_property
    def sharing(self) -> Sharing:
        n_slopes = self.n_covariates * self.n_factors
        return Sharing((False,) * self.n_factors + (not self.has_slopes_by_class,) * n_slopes)

    @cached_property
    def basis(self) -> Floats:
        """(column, factor), at the waves' mean times."""
        return np.eye(self.n_columns) if self.curve is None else self.curve.basis_at(np.array(self.curve.times))

    @cached_property
    def centre(self) -> Regressors:
        """One row, at the covariates' centre and the waves' mean times."""
        return Regressors(np.eye(1, self.n_terms), self.basis[None])

    @cached_property
    def probes(self) -> Floats:
        """The (input, row) numbers of the centre, and of rows a deviation from it in a covariate, the time or both."""
        covariates = np.eye(self.n_covariates, self.n_terms, 1)
        if self.curve is None or not self.curve.is_by_row:
            return covariates
        times = np.array(self.curve.times)[:, None] + [0, -1, 1]
        return np.vstack([np.tile(covariates, 3), times.repeat(self.n_terms, axis=1)])

    def read(self, inputs: Floats) -> Regressors:
        """Return the rows that have these (input, row) numbers: the covariates, and then any times."""
        terms = np.vstack([np.ones(inputs.shape[1]), inputs[: self.n_covariates]]).T
        if self.curve is None or not self.curve.is_by_row:
            return Regressors(terms, self.basis[None])
        return Regressors(terms, self.curve.basis_at(inputs[self.n_covariates :].T))

    def by_term(self, coefficients: Floats) -> Floats:
        """Return the (..., term, column) matrices, for the waves' mean times."""
        matrices = coefficients.reshape(*coefficients.shape[:-1], self.n_terms, self.n_factors)
        return matrices if self.curve is None else matrices @ self.basis.T

    def at_centre(self, coefficients: Floats) -> Floats:
        """Return the (..., column) values."""
        return self.by_term(coefficients)[..., 0, :]

    def at_rows(self, coefficients: Floats, rows: Regressors) -> Floats:
        """Return the (..., row, column) values."""
        if not self.has_times_by_row:
            return rows.terms @ self.by_term(coefficients)
        return np.tensordot(coefficients, rows.design(), (-1, -1))

    def nearest(self, at_centre: Floats) -> Floats:
        """Return the coefficients with no slopes that come nearest to some (..., column) values."""
        intercepts = at_centre if self.curve is None else at_centre @ np.linalg.pinv(self.basis, rtol=1e-3).T
        slopes = np.zeros((*intercepts.shape[:-1], self.n_covariates * self.n_factors))
        return np.concatenate([intercepts, slopes], axis=-1)

    def start(self, spread: float) -> Floats:
        """Return the deviations of random starts, given that of an intercept."""
        of_factors = np.array([1.0 if self.curve is None else 0.5**power for power in range(self.n_factors)])
        of_slope = 0.7 * self.has_slopes_by_class / math.sqrt(self.n_terms)
        of_terms = np.array([1.0] + [of_slope] * self.n_covariates)
        return np.asarray(spread * outer(of_terms, of_factors).ravel())

    # Natural parameters. A column's value is its origin plus its unit times the predictor, and waves share both.

    def parameters(self, n_classes: int, units: Units) -> list[Parameter]:
        """For each column or growth factor, the classes' intercepts and then the slopes."""
        terms = () if units.whitening is None else units.whitening.names
        names = []
        for factor in range(self.n_factors):
            name = Parameter("intercept" if terms else "mean", (factor,))
            if self.curve is not None:
                name = name._replace(columns=tuple(range(self.n_columns)), factors=(name_factor(factor),))
            names += [name._replace(parent_state=state) for state in range(n_classes)]
            owners = range(n_classes) if self.has_slopes_by_class else [None]
            names += [name._replace(kind="slope", parent_state=owner, term=term) for term in terms for owner in owners]
        return names

    def natural(self, coefficients: Floats, units: Units, origins: Floats, steps: Floats) -> Floats:
        """Return the (..., parameter) values, given each column's origin and unit."""
        matrices = coefficients.reshape(*coefficients.shape[:-1], self.n_terms, self.n_factors)
        values = self._from_terms(units) @ matrices @ self._from_factors(units, steps).T
        values[..., 0, :] += self._shifts(origins)
        classes, terms, factors = self._order(*values.shape[-3:-1])
        return values[..., classes, terms, factors]

    def from_natural(self, values: Floats, n_classes: int, units: Units, origins: Floats, steps: Floats) -> Floats:
        matrices = np.empty((n_classes, self.n_terms, self.n_factors))
        matrices[self._order(n_classes, self.n_terms)] = values
        if not self.has_slopes_by_class:
            matrices[:, 1:] = matrices[0, 1:]
        matrices[:, 0] -= self._shifts(origins)
        by_factor = np.linalg.solve(self._from_terms(units), matrices).mT
        return np.asarray(np.linalg.solve(self._from_factors(units, steps), by_factor).mT.reshape(n_classes, -1))

    def _order(self, n_classes: int, n_terms: int) -> tuple[Ints, ...]:
        """The class, the term and the factor of each natural parameter."""
        factors, terms, classes = np.indices((self.n_factors, n_terms, n_classes)).reshape(3, -1)
        is_listed = (terms == 0) | (classes == 0) | self.has_slopes_by_class
        return classes[is_listed], terms[is_listed], factors[is_listed]

    def _shifts(self, origins: Floats) -> Floats:
        return origins if self.curve is None else origins[0] * np.eye(self.n_factors)[0]

    def _from_terms(self, units: Units) -> Floats:
        if units.whitening is None:
            return np.eye(1)
        _, matrix, offset = units.whitening
        return np.block([[np.ones((1, 1)), offset[None]], [np.zeros((matrix.shape[1], 1)), matrix.T]])

    def _from_factors(self, units: Units, steps: Floats) -> Floats:
        return np.diag(steps) if units.clock is None else steps[0] * in_own_time(units.clock, self.n_factors)


def in_own_time(clock: Clock, n_factors: int) -> Floats:
    """Return the matrix that turns a polynomial in standardised time into one in the data's own."""
    matrix = np.zeros((n_factors, n_factors))
    for power in range(n_factors):
        for lower in range(power + 1):
            matrix[lower, power] = math.comb(power, lower) * (-clock.centre) ** (power - lower) / clock.spread**power
    return matrix


def score_of_rows(design: Floats, residuals: Floats, curvatures: Floats) -> Score:
    """Return the score of a (cell, coefficient) design, given the (..., cell) derivatives by each cell's predictor."""
    size = design.shape[1]
    step = max(_NUMBERS_PER_CHUNK // size**2, 1)
    flat = curvatures.reshape(-1, len(design))
    information = np.zeros((len(flat), size**2))
    for cells in (slice(first, first + step) for first in range(0, len(design), step)):
        information += flat[:, cells] @ outer(design[cells], design[cells]).reshape(-1, size**2)
    return Score(residuals @ design, information.reshape(*residuals.shape[:-1], size, size))
