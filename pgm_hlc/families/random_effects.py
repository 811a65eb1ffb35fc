"""The covariance of a growth curve's waves: Z Ψ Zᵀ + Θ, where Z holds the powers of time of the random effects."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from ..support.arrays import Bools, Floats, Ints
from .covariances import Covariance, Residuals, gradient_of_entries, information_of_entries, symmetric
from .family import Parameter, Step, Units
from .matrices import find_roots
from .predictor import Curve, in_own_time, name_factor
from .scoring import Score, Sharing

_ZERO = 1e-4  # a variance, as a share of the one that the waves could show
_LEAST_START = 1e-3  # of a coefficient, since a fit could not leave an exact 0


@dataclass(frozen=True)
class RandomEffects(Covariance):
    """The coefficients are the lower triangle of a root of Ψ, and then the residual deviations.

    Their signs do not matter, so a variance of 0 is an ordinary maximum. The *entries* are those of Ψ and Θ's diagonal.
    """

    curve: Curve
    n_random: int  # how many of the first growth factors vary within a class
    is_by_class: bool  # whether each class has its own Ψ
    has_residuals_by_class: bool
    has_equal_residuals: bool  # in all waves

    @property
    def n_columns(self) -> int:  # type: ignore[override]
        return len(self.curve.times)

    @cached_property
    def sharing(self) -> Sharing:
        of_factors = (not self.is_by_class,) * self._n_of_factors
        return Sharing(of_factors + (not self.has_residuals_by_class,) * self._to_waves.shape[1])

    @cached_property
    def basis(self) -> Floats:
        """(wave, factor), at the waves' mean times."""
        return self.curve.basis_at(np.array(self.curve.times))

    @cached_property
    def _loadings(self) -> Floats:
        """(wave, effect): the weights of the random effects, and then of the residuals."""
        return np.hstack([self.basis[:, : self.n_random], np.eye(self.n_columns)])

    @cached_property
    def _triangle(self) -> tuple[Ints, Ints]:
        rows, columns = np.tril_indices(self.n_random)
        return rows, columns

    @property
    def _n_of_factors(self) -> int:
        return len(self._triangle[0])

    @cached_property
    def _to_waves(self) -> Floats:
        """(wave, residual variance)."""
        return np.ones((self.n_columns, 1)) if self.has_equal_residuals else np.eye(self.n_columns)

    @cached_property
    def entries(self) -> tuple[Ints, Ints]:
        """Their places in the covariance of the random effects and the residuals together."""
        of_waves = self.n_random + np.arange(self.n_columns)
        return np.append(self._triangle[0], of_waves), np.append(self._triangle[1], of_waves)

    @property
    def n_entries(self) -> int:
        return len(self.entries[0])

    def start(self) -> tuple[Floats, Floats]:
        rows, columns = self._triangle
        centres = np.append((rows == columns) * 0.4 ** (1 + rows), np.full(self._to_waves.shape[1], 0.6))
        return centres, 0.1 * centres

    def matrices(self, coefficients: Floats) -> Floats:
        return self.at_rows(coefficients, self.basis[None])[..., 0, :, :]

    def at_rows(self, coefficients: Floats, basis: Floats) -> Floats:
        roots, deviations = self.split(coefficients)
        loadings = basis[..., : self.n_random] @ roots[..., None, :, :]
        matrices: Floats = loadings @ loadings.mT
        np.einsum("...ii->...i", matrices)[:] += deviations[..., None, :] ** 2
        return matrices

    def nearest(self, matrices: Floats) -> Floats:
        """The covariances between waves give Ψ, as far as they can, and the residuals take what is left."""
        variances = matrices.diagonal(0, -2, -1)
        to_factors = np.linalg.pinv(self.basis[:, : self.n_random], rtol=1e-3)
        of_factors = to_factors @ (matrices - 0.5 * variances[..., None] * np.eye(self.n_columns)) @ to_factors.T
        roots = find_roots(of_factors)
        explained = np.square(self.basis[:, : self.n_random] @ roots).sum(axis=-1)
        coefficients = self._join(roots, np.maximum(variances - explained, 0.1 * variances))
        return self.project(np.where(abs(coefficients) < _LEAST_START, _LEAST_START, coefficients))

    def project(self, coefficients: Floats) -> Floats:
        roots, deviations = self.split(coefficients)
        signs = np.where(roots.diagonal(0, -2, -1) < 0, -1, 1)
        return self.sharing.pooled(self._join(roots * signs[..., None, :], deviations**2))

    def step(self, coefficients: Floats, precisions: Floats, residuals: Residuals) -> Step:
        return self.step_by(coefficients, self.score(precisions, residuals.counts, residuals.scatter))

    def score(self, precisions: Floats, counts: Floats, scatter: Floats) -> Score:
        """Return the score of the entries, for rows at the waves' mean times."""
        weighted = self._loadings.T @ precisions
        of_effects = weighted @ self._loadings
        return Score(
            gradient_of_entries(weighted @ scatter @ weighted.mT - counts[..., None, None] * of_effects, self.entries),
            information_of_entries(of_effects, counts, self.entries),
        )

    def step_by(self, coefficients: Floats, of_entries: Score) -> Step:
        """Newton's step, with the curvature of the squares taken as a cost whichever its sign.

        That is exact where a variance ends at 0, and elsewhere keeps a deviation from more than doubling.
        """
        slopes = self._entries_by_coefficients(coefficients)
        gradient = (of_entries.gradient[..., None, :] @ slopes)[..., 0, :]
        information = slopes.mT @ of_entries.information @ slopes

        first = self._n_of_factors
        rows, columns = self._triangle
        by_residual = of_entries.gradient[..., first:] @ self._to_waves
        pulls = self.sharing.pooled(np.concatenate([of_entries.gradient[..., :first], by_residual], axis=-1))
        pulls = np.nan_to_num(pulls, posinf=0, neginf=0)
        np.einsum("...ii->...i", information)[..., first:] += 2 * abs(pulls[..., first:])
        if first:
            twice = symmetric(pulls[..., :first] * (1 + (rows == columns)), self._triangle, self.n_random)
            sizes, directions = np.linalg.eigh(twice)
            costs = (directions * abs(sizes)[..., None, :]) @ directions.mT
            information[..., :first, :first] += costs[..., rows[:, None], rows] * (columns[:, None] == columns)
        return self.sharing.step(coefficients, Score(gradient, information))

    def _entries_by_coefficients(self, coefficients: Floats) -> Floats:
        """Return the (..., entry, coefficient) derivatives."""
        roots, deviations = self.split(coefficients)
        first = self._n_of_factors
        rows, columns = self._triangle
        slopes = np.zeros((*coefficients.shape[:-1], self.n_entries, coefficients.shape[-1]))
        slopes[..., :first, :first] = (rows[:, None] == rows) * roots[..., columns[:, None], columns]
        slopes[..., :first, :first] += (columns[:, None] == rows) * roots[..., rows[:, None], columns]
        slopes[..., first:, first:] = 2 * deviations[..., None] * self._to_waves
        return slopes

    def design_information(self, basis: Floats, is_seen: Bools) -> Floats:
        """Return what some rows' times and (row, wave) gaps allow to be learnt about the distinct entries."""
        total = np.zeros((self.n_entries,) * 2)
        loadings = self._loadings.copy()
        for own, seen in zip(np.broadcast_to(basis, (len(is_seen), *basis.shape[1:])), is_seen, strict=True):
            loadings[:, : self.n_random] = own[:, : self.n_random]
            total += information_of_entries(loadings[seen].T @ loadings[seen], np.ones(()), self.entries)
        to_entries = block_diag(np.eye(self._n_of_factors), self._to_waves)
        return np.asarray(to_entries.T @ total @ to_entries)

    def find_zeros(self, coefficients: Floats) -> Bools:
        """A factor with no variance beyond the earlier ones' takes its whole column of the root with it."""
        roots, deviations = self.split(coefficients)
        precisions = (self._loadings.T @ self.precisions(coefficients)[0] @ self._loadings).diagonal(0, -2, -1)
        shares = np.concatenate([roots.diagonal(0, -2, -1), deviations], axis=-1) ** 2 * precisions
        by_residual = shares[..., self.n_random :] @ self._to_waves
        shares = np.concatenate([shares[..., self._triangle[1]], by_residual], axis=-1)
        return self.sharing.pooled(shares) < _ZERO

    def name_zeros(self, coefficients: Floats) -> list[Parameter]:
        """A factor's variance is named if it is 0, and its covariance if the earlier factors determine it."""
        is_zero = self.find_zeros(coefficients)
        roots, _ = self.split(np.where(is_zero, 0, coefficients))
        waves = tuple(range(self.n_columns))
        names = []
        for state, place in np.argwhere(is_zero).tolist():
            if self.sharing.is_shared[place] and state:
                continue
            owner = None if self.sharing.is_shared[place] else state
            if place >= self._n_of_factors:
                columns = np.flatnonzero(self._to_waves[:, place - self._n_of_factors])
                names.append(Parameter("variance", tuple(columns.tolist()), owner))
            elif (factor := self._triangle[0][place]) == self._triangle[1][place]:
                is_determined = roots[state, factor].any()
                factors = tuple(map(name_factor, range(factor + 1) if is_determined else [factor]))
                names.append(Parameter("covariance" if is_determined else "variance", waves, owner, factors=factors))
        return names

    def parameters(self, n_classes: int) -> list[Parameter]:
        waves = tuple(range(self.n_columns))
        names = [
            Parameter("variance", waves, link="log", factors=(name_factor(row),))
            if row == column
            else Parameter("covariance", waves, factors=(name_factor(column), name_factor(row)))
            for row, column in zip(*self._triangle, strict=True)
        ]
        names += [Parameter("variance", (wave,), link="log") for wave in waves]
        return [name._replace(parent_state=state) for name in names for state in range(n_classes)]

    def natural(self, coefficients: Floats, units: Units) -> Floats:
        roots, deviations = self.split(coefficients * units.scales[0].deviation)
        roots = self._to_own_time(units) @ roots
        return np.concatenate([(roots @ roots.mT)[..., *self._triangle], deviations**2], axis=-1)

    def from_natural(self, values: Floats, units: Units) -> Floats:
        values = values / units.scales[0].deviation ** 2
        back = np.linalg.inv(self._to_own_time(units))
        of_factors = back @ symmetric(values[..., : self._n_of_factors], self._triangle, self.n_random) @ back.T
        return self.project(self._join(find_roots(of_factors), values[..., self._n_of_factors :]))

    def _to_own_time(self, units: Units) -> Floats:
        assert units.clock is not None
        return in_own_time(units.clock, self.n_random)

    def split(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """Return the roots of Ψ, and each wave's residual deviation."""
        roots = np.zeros((*coefficients.shape[:-1], self.n_random, self.n_random))
        roots[..., *self._triangle] = coefficients[..., : self._n_of_factors]
        return roots, coefficients[..., self._n_of_factors :] @ self._to_waves.T

    def _join(self, roots: Floats, variances: Floats) -> Floats:
        """Return the coefficients, given each wave's residual variance."""
        deviations = np.sqrt(variances @ (self._to_waves / self._to_waves.sum(axis=0)))
        return np.concatenate([roots[..., *self._triangle], deviations], axis=-1)
