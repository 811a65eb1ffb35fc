"""The covariance matrix of a set of standardised normal columns in each class, under each kind of constraint."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..engine.kernel.jit import compiled
from ..support.arrays import Bools, Floats, Ints
from .family import Parameter, Step, Units
from .matrices import as_stack, invert, outer
from .scoring import Score, Sharing

LOG_DEVIATIONS = (-14.0, 7.0)  # the least and the most that are computed with
_START_LOG_DEVIATION = -0.3
_LEAST_COUNT = 1e-8  # of a class that is not empty
_MOST_HALVINGS = 60
# A step may take a variance, in any direction, down to a fifth. One that overshot further would pass for a spike.
_REACH = 1.25


class Residuals(NamedTuple):
    """What the E-step found in each class, as weighted sums over its rows."""

    counts: Floats  # (..., class)
    scatter: Floats  # (..., class, column, column): the products of the residuals from the present means
    new_scatter: Floats  # the same from the means of the M-step


class Covariance(ABC):
    """Its coefficients are (..., class, coefficient)."""

    n_columns: int

    @property
    @abstractmethod
    def sharing(self) -> Sharing: ...

    @abstractmethod
    def start(self) -> tuple[Floats, Floats]:
        """The mean and the deviation of random starts."""

    @abstractmethod
    def matrices(self, coefficients: Floats) -> Floats: ...

    def at_rows(self, coefficients: Floats, basis: Floats) -> Floats:
        """Return the (..., row or 1, column, column) matrices, given the (row, wave, factor) powers of any times."""
        return self.matrices(coefficients)[..., None, :, :]

    def precisions(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """Return the inverses of the matrices, and the matrices' log-determinants."""
        return invert(self.matrices(coefficients))

    @abstractmethod
    def nearest(self, matrices: Floats) -> Floats:
        """Return the coefficients that give these matrices, or similar ones if they break the constraints."""

    def project(self, coefficients: Floats) -> Floats:
        return self.sharing.pooled(coefficients)

    @abstractmethod
    def step(self, coefficients: Floats, precisions: Floats, residuals: Residuals) -> Step: ...

    def metric_widths(self, n_classes: int) -> list[int]:
        return self.sharing.widths(n_classes)

    def find_zeros(self, coefficients: Floats) -> Bools:
        """Return which coefficients are at the end of their range, since a variance is 0."""
        return np.zeros(coefficients.shape, dtype=bool)

    def name_zeros(self, coefficients: Floats) -> list[Parameter]:
        return []

    # Natural parameters. By default they are the matrices' free entries.

    @property
    def pairs(self) -> Sequence[tuple[int, int]]:
        """The columns that have a covariance of their own."""
        return ()

    def parameters(self, n_classes: int) -> list[Parameter]:
        names = [Parameter("variance", (column,), link="log") for column in range(self.n_columns)]
        names += [Parameter("covariance", pair) for pair in self.pairs]
        return [name._replace(parent_state=state) for name in names for state in range(n_classes)]

    def natural(self, coefficients: Floats, units: Units) -> Floats:
        """Return the (..., class, parameter) values."""
        deviations = np.array([scale.deviation for scale in units.scales])
        return (self.matrices(coefficients) * outer(deviations, deviations))[..., *self.entries]

    def from_natural(self, values: Floats, units: Units) -> Floats:
        deviations = np.array([scale.deviation for scale in units.scales])
        return self.nearest(symmetric(values, self.entries, self.n_columns) / outer(deviations, deviations))

    @cached_property
    def entries(self) -> tuple[Ints, Ints]:
        """The row and the column of each variance and covariance."""
        firsts, seconds = np.array([*((column, column) for column in range(self.n_columns)), *self.pairs]).T.copy()
        return firsts, seconds


def choose_covariance(are_equal: Sequence[bool], pairs: Sequence[tuple[int, int]], is_by_class: bool) -> Covariance:
    """Return that of columns whose variances `are_equal` in all classes or not, and in which `pairs` may covary."""
    size = len(are_equal)
    is_shared = {*are_equal, *([not is_by_class] if pairs else [])}
    if len(pairs) == math.comb(size, 2) and len(is_shared) == 1:
        return Unconstrained(size, is_shared.pop())
    return Patterned(tuple(are_equal), tuple(pairs), is_by_class)


def symmetric(values: Floats, entries: tuple[Ints, Ints], size: int) -> Floats:
    """Return the matrices that have these values at some entries and at their mirror images, and 0 elsewhere."""
    firsts, seconds = entries
    matrices = np.zeros((*values.shape[:-1], size, size))
    matrices[..., firsts, seconds] = values
    matrices[..., seconds, firsts] = values
    return matrices


def gradient_of_entries(by_matrix: Floats, entries: tuple[Ints, Ints]) -> Floats:
    """Return the gradient by some entries of a covariance, given P (scatter − count · covariance) P for precision P."""
    firsts, seconds = entries
    return by_matrix[..., firsts, seconds] * np.where(firsts == seconds, 0.5, 1)


def information_of_entries(precisions: Floats, counts: Floats, entries: tuple[Ints, Ints]) -> Floats:
    """Return the Fisher information of so many rows about some entries of their covariance."""
    information = np.zeros((*precisions.shape[:-2], len(entries[0]), len(entries[0])))
    counts = np.broadcast_to(counts, precisions.shape[:-2])
    _add_information(*entries, as_stack(precisions, 2), as_stack(counts, 0), as_stack(information, 2))
    return information


@compiled
def _add_information(firsts: Ints, seconds: Ints, precisions: Floats, counts: Floats, information: Floats) -> None:
    for number in range(len(counts)):
        for entry in range(len(firsts)):
            of_first = precisions[number, firsts[entry]]
            of_second = precisions[number, seconds[entry]]
            weight = counts[number] / 2 if firsts[entry] == seconds[entry] else counts[number]
            for other in range(len(firsts)):
                first = np.uint64(firsts[other])
                second = np.uint64(seconds[other])
                product = of_first[first] * of_second[second] + of_first[second] * of_second[first]
                information[number, entry, other] += weight * (product / 2 if first == second else product)


@dataclass(frozen=True)
class Unconstrained(Covariance):
    """Any matrix, for each class or for all. Its M-step is exact.

    Each column in turn has its slopes on the earlier ones, and then the logarithm of its deviation around that
    regression (Pourahmadi 1999). Any values give a valid matrix, and those of different columns are orthogonal.
    """

    n_columns: int
    is_shared: bool

    @cached_property
    def sharing(self) -> Sharing:
        return Sharing((self.is_shared,) * len(self._is_deviation))

    @cached_property
    def _is_deviation(self) -> Bools:
        return np.asarray(np.equal(*np.tril_indices(self.n_columns)))

    @property
    def pairs(self) -> Sequence[tuple[int, int]]:
        return list(combinations(range(self.n_columns), 2))

    def start(self) -> tuple[Floats, Floats]:
        return np.where(self._is_deviation, _START_LOG_DEVIATION, 0), np.where(self._is_deviation, 0.1, 0)

    def matrices(self, coefficients: Floats) -> Floats:
        triangle = np.zeros((*coefficients.shape[:-1], self.n_columns, self.n_columns))
        triangle[..., *np.tril_indices(self.n_columns)] = coefficients
        deviations = np.exp(triangle.diagonal(0, -2, -1))
        roots = np.linalg.inv(np.eye(self.n_columns) - np.tril(triangle, -1)) * deviations[..., None, :]
        return np.asarray(roots @ roots.mT)

    def precisions(self, coefficients: Floats) -> tuple[Floats, Floats]:
        precisions = np.zeros((*coefficients.shape[:-1], self.n_columns, self.n_columns))
        log_determinants = np.zeros(coefficients.shape[:-1])
        _add_precisions(as_stack(coefficients, 1), as_stack(precisions, 2), log_determinants.reshape(-1))
        return precisions, log_determinants

    def nearest(self, matrices: Floats) -> Floats:
        start = np.zeros((*matrices.shape[:-2], len(self.sharing)))
        return self.step(start, matrices, Residuals(np.ones(matrices.shape[:-2]), matrices, matrices)).target

    def project(self, coefficients: Floats) -> Floats:
        return self.sharing.pooled(np.where(self._is_deviation, coefficients.clip(*LOG_DEVIATIONS), coefficients))

    def step(self, coefficients: Floats, precisions: Floats, residuals: Residuals) -> Step:
        counts, scatter, new_scatter = residuals
        n_classes = counts.shape[-1]
        if self.is_shared:
            coefficients = coefficients[..., :1, :]
            counts = counts.sum(axis=-1, keepdims=True)
            scatter = scatter.sum(axis=-3, keepdims=True)
            new_scatter = new_scatter.sum(axis=-3, keepdims=True)
        target, gradient = np.empty((2, *coefficients.shape))
        metric = np.zeros((*counts.shape, sum(column**2 + 1 for column in range(self.n_columns))))
        _regress(as_stack(coefficients, 1), as_stack(counts, 0), as_stack(new_scatter, 2), as_stack(target, 1))
        _differentiate(
            *(as_stack(coefficients, 1), as_stack(counts, 0), as_stack(scatter, 2)),
            *(as_stack(gradient, 1), as_stack(metric, 1)),
        )
        if self.is_shared:
            target = target.repeat(n_classes, axis=-2)
            gradient = gradient.repeat(n_classes, axis=-2) / n_classes
        return Step(target, gradient, metric.reshape(*counts.shape[:-1], -1))

    def metric_widths(self, n_classes: int) -> list[int]:
        of_class = [width for column in range(self.n_columns) for width in (column, 1) if width]
        return of_class * (1 if self.is_shared else n_classes)


@compiled
def _add_precisions(coefficients: Floats, precisions: Floats, log_determinants: Floats) -> None:
    """Each column's regression adds the square of its residual, over its variance."""
    for number in range(len(coefficients)):
        own = coefficients[number]
        for column in range(precisions.shape[1]):
            first = column * (column + 1) // 2
            log_determinants[number] += 2 * own[first + column]
            weight = math.exp(-2 * own[first + column])
            for one in range(column + 1):
                factor = weight if one == column else -weight * own[first + one]
                precisions[number, one, column] += factor
                for other in range(column):
                    precisions[number, one, other] -= factor * own[first + other]


@compiled
def _regress(coefficients: Floats, counts: Floats, scatter: Floats, target: Floats) -> None:
    """Sweeping the earlier columns out of a covariance leaves the next one's slopes and its residual variance."""
    size = scatter.shape[1]
    swept = np.empty((size, size))
    for number in range(len(counts)):
        if not counts[number] > _LEAST_COUNT:
            for place in range(target.shape[1]):
                target[number, place] = coefficients[number, place]
            continue
        for row in range(size):
            for column in range(size):
                swept[row, column] = scatter[number, row, column] / counts[number]
        for pivot in range(size):
            first = pivot * (pivot + 1) // 2
            variance = max(swept[pivot, pivot], math.exp(2 * LOG_DEVIATIONS[0]))
            for earlier in range(pivot):
                target[number, first + earlier] = swept[earlier, pivot]
            target[number, first + pivot] = 0.5 * math.log(variance)
            for column in range(pivot + 1, size):
                slope = swept[pivot, column] / variance
                for row in range(size):
                    swept[row, column] -= slope * swept[row, pivot]
                swept[pivot, column] = slope


@compiled
def _differentiate(coefficients: Floats, counts: Floats, scatter: Floats, gradient: Floats, metric: Floats) -> None:
    """The metric of a column's slopes is its variance times the precision of the earlier columns, over the count."""
    size = scatter.shape[1]
    precision = np.empty((size, size))
    for number in range(len(counts)):
        own = coefficients[number]
        count = max(counts[number], _LEAST_COUNT)
        entry = 0
        for column in range(size):
            first = column * (column + 1) // 2
            weight = math.exp(-2 * own[first + column])
            squares = 0.0
            for one in range(column + 1):
                product = scatter[number, one, column]  # with the residual of this column's regression
                for other in range(column):
                    product -= own[first + other] * scatter[number, one, other]
                gradient[number, first + one] = weight * product
                squares += product if one == column else -own[first + one] * product
            gradient[number, first + column] = weight * squares - counts[number]
            for one in range(column):
                for other in range(column):
                    metric[number, entry] = precision[one, other] / (weight * count)
                    precision[one, other] += weight * own[first + one] * own[first + other]
                    entry += 1
                precision[one, column] = -weight * own[first + one]
                precision[column, one] = -weight * own[first + one]
            precision[column, column] = weight
            metric[number, entry] = 0.5 / count
            entry += 1


@dataclass(frozen=True)
class Patterned(Covariance):
    """Only some pairs covary, or the classes share only some entries. Its M-step is Anderson's (1973) scoring.

    The coefficients are the logarithms of the deviations, and then the covariances. Not all values give a valid matrix.
    """

    are_equal: tuple[bool, ...]  # for each column, whether the classes share its variance
    covarying: tuple[tuple[int, int], ...]
    is_by_class: bool  # whether each class has its own covariances

    @property
    def n_columns(self) -> int:  # type: ignore[override]
        return len(self.are_equal)

    @property
    def pairs(self) -> Sequence[tuple[int, int]]:
        return self.covarying

    @cached_property
    def sharing(self) -> Sharing:
        return Sharing(self.are_equal + (not self.is_by_class,) * len(self.pairs))

    @cached_property
    def _is_deviation(self) -> Bools:
        return np.arange(len(self.sharing)) < self.n_columns

    def start(self) -> tuple[Floats, Floats]:
        centres = np.where(self._is_deviation, _START_LOG_DEVIATION, 0)
        return centres, np.where(self._is_deviation | self.is_by_class, 0.1, 0)

    def matrices(self, coefficients: Floats) -> Floats:
        return symmetric(self._as_entries(coefficients), self.entries, self.n_columns)

    def nearest(self, matrices: Floats) -> Floats:
        return self.project(self._from_entries(self.sharing.pooled(matrices[..., *self.entries])))

    def project(self, coefficients: Floats) -> Floats:
        """Where some class has no valid matrix, all covariances shrink until each is well clear of singular."""
        coefficients = self.sharing.pooled(
            np.where(self._is_deviation, coefficients.clip(*LOG_DEVIATIONS), coefficients)
        )
        is_invalid = self._is_invalid(self._as_entries(coefficients))
        for _ in range(_MOST_HALVINGS):
            if not is_invalid.any():
                break
            is_invalid_still = self._is_invalid(self._as_entries(coefficients))
            coefficients = np.where(is_invalid & ~self._is_deviation, 0.7 * coefficients, coefficients)
            is_invalid = is_invalid_still
        return coefficients

    def step(self, coefficients: Floats, precisions: Floats, residuals: Residuals) -> Step:
        counts = residuals.counts[..., None, None]
        entries = self._as_entries(coefficients)
        slopes = np.where(self._is_deviation, 2 * entries, 1)  # of the entries by the coefficients
        by_matrix = precisions @ residuals.scatter @ precisions - counts * precisions
        gradient = slopes * gradient_of_entries(by_matrix, self.entries)
        information = outer(slopes, slopes) * information_of_entries(precisions, residuals.counts, self.entries)
        step = self.sharing.step(coefficients, Score(gradient, information))

        change = slopes * (step.target - coefficients)
        for _ in range(_MOST_HALVINGS):
            is_too_long = self._is_invalid(entries + _REACH * change) & np.isfinite(change)
            if not is_too_long.any():
                break
            change = np.where(is_too_long, change / 2, change)
        return step._replace(target=self._from_entries(entries + change))

    def _is_invalid(self, entries: Floats) -> Bools:
        """Return (..., 1, 1): whether any class's matrix is not positive definite."""
        _, log_determinants = invert(symmetric(entries, self.entries, self.n_columns))
        return np.asarray(np.isnan(log_determinants.sum(axis=-1)))[..., None, None]

    def _as_entries(self, coefficients: Floats) -> Floats:
        entries = coefficients.copy()
        entries[..., : self.n_columns] = np.exp(2 * coefficients[..., : self.n_columns])
        return entries

    def _from_entries(self, entries: Floats) -> Floats:
        coefficients = entries.copy()
        coefficients[..., : self.n_columns] = 0.5 * np.log(entries[..., : self.n_columns])
        return coefficients
