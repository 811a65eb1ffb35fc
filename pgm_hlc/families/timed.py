"""The E-step of a normal growth curve whose times differ by row, so that each row has a covariance of its own.

The rows come in chunks, and are every array's last axis, so that the small matrices of a chunk are worked in vectors.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..engine.kernel.jit import compiled, inner, reordered
from ..support.arrays import Floats, Ints, plain_array
from .family import Block, Collect, Logs, add_logs, add_sums
from .matrices import dot
from .predictor import Predictor
from .random_effects import RandomEffects
from .scoring import Score

_ROWS_PER_CHUNK = 128
_PIVOTS_PER_LOGARITHM = 8
_LEAST_PIVOT = 1e-35  # so that the product of so many cannot underflow
_NO_MASS = np.empty((0, 0, 0, 0))


class _Rows(NamedTuple):
    """Each is 0 at a gap."""

    is_seen: Floats  # (chunk, wave, row)
    values: Floats  # (chunk, wave, row): standardised
    terms: Floats  # (chunk, term, row)
    basis: Floats  # (chunk, wave, factor, row)


class _Models(NamedTuple):
    means: Floats  # (model, class, term, factor)
    of_factors: Floats  # (model, class or 1, random factor, random factor): Ψ
    variances: Floats  # (model, class or 1, wave)
    # The effects of each entry of the covariance. The *effects* are the waves' residuals, and then all growth factors.
    firsts: Ints
    seconds: Ints


class _Results(NamedTuple):
    logs: Floats  # (model, class, chunk, row)
    of_means: Score
    of_entries: Score


class TimedTerm:
    """One set of waves, bound to some rows. Its `numbers` are their values, the covariates and the times."""

    def __init__(
        self, predictor: Predictor, covariance: RandomEffects, block: Block, parent: int, numbers: Floats
    ) -> None:
        self.nodes = [parent]
        self._predictor = predictor
        self._covariance = covariance
        self._block = block
        answers, inputs = np.split(numbers, [predictor.n_columns])
        scale = block.units.scales[0]
        is_seen = ~np.isnan(answers)
        values = np.where(is_seen, (answers - scale.mean) / scale.deviation, 0)
        terms, basis = predictor.read(inputs)
        basis = np.where(is_seen[:, None], np.moveaxis(basis, 0, -1), 0)
        chunks = (np.moveaxis(_in_chunks(each), -2, 0) for each in (is_seen, values, terms.T, basis))
        self._rows = _Rows(*(plain_array(each, np.float64) for each in chunks))
        self._is_answered = is_seen.any(axis=0).astype(np.float64)
        self._base = -math.log(scale.deviation * math.tau**0.5) * is_seen.sum(axis=0)
        effects = np.append(predictor.n_columns + np.arange(covariance.n_random), np.arange(predictor.n_columns))
        self._effects = [effects[each] for each in covariance.entries]

    def add_logs(self, theta: Floats, logs: Logs) -> Collect:
        predictor = self._predictor
        of_means, of_covariance = np.split(theta[:, self._block.coefficients], [len(predictor.sharing)], axis=-1)
        batch = of_means.shape[:2]
        is_shared = all(self._covariance.sharing.is_shared)
        roots, deviations = self._covariance.split(of_covariance[:, :1] if is_shared else of_covariance)
        means = of_means.reshape(*batch, predictor.n_terms, predictor.n_factors)
        models = _Models(means.copy(), roots @ roots.mT, deviations**2, *self._effects)
        scores = (
            Score(np.zeros((*batch, size)), np.zeros((*batch, size, size)))
            for size in (of_means.shape[-1], self._covariance.n_entries)
        )
        found = _Results(np.empty((*batch, len(self._rows.values), _ROWS_PER_CHUNK)), *scores)
        _visit_rows(self._rows, models, _NO_MASS, found)
        densities = found.logs.reshape(*batch, -1)[..., : len(self._base)] + self._base
        densities[np.isnan(densities).any(axis=(1, 2))] = np.nan  # so that the model is rejected, and not one class
        add_logs(logs, self.nodes[0], densities)

        def collect(mass: Mapping[int, Floats], statistics: Floats) -> None:
            own = mass[self.nodes[0]]
            _visit_rows(self._rows, models, _in_chunks(own), found)
            sums = (own @ self._is_answered)[..., None], found.of_means.pack(), found.of_entries.pack()
            add_sums(statistics, self._block.sums, np.concatenate(sums, axis=-1))

        return collect


def _in_chunks(values: Floats) -> Floats:
    """Split the last axis into (chunk, row), and fill the last chunk with zeros."""
    *leading, n_rows = values.shape
    n_chunks = math.ceil(n_rows / _ROWS_PER_CHUNK)
    padded = np.zeros((*leading, n_chunks * _ROWS_PER_CHUNK))
    padded[..., :n_rows] = values
    return padded.reshape(*leading, n_chunks, _ROWS_PER_CHUNK)


@compiled
def _visit_rows(rows: _Rows, models: _Models, mass: Floats, found: _Results) -> None:
    """Write the log-densities or, given the mass, add to the scores. Classes that share a covariance invert it once."""
    n_models, n_classes, _, n_factors = models.means.shape
    n_chunks, n_waves, n_rows = rows.values.shape
    n_effects = n_waves + n_factors
    is_shared = models.variances.shape[1] == 1
    precision = np.empty((n_effects, n_effects, n_rows))  # of the waves, and through their loadings of the factors
    slopes = np.empty((n_effects, n_rows))  # of the log-density by the effects
    residuals = np.empty((n_waves, n_rows))
    log_determinants = np.empty(n_rows)
    total = np.empty(n_rows)  # the mass of the classes that have one covariance
    work = np.empty((2, n_rows))
    for model in range(n_models):
        for chunk in range(n_chunks):
            basis = rows.basis[chunk]
            is_seen = rows.is_seen[chunk]
            terms = rows.terms[chunk]
            for state in range(n_classes):
                if state == 0 or not is_shared:
                    _covary(basis, is_seen, models.of_factors[model, state], models.variances[model, state], precision)
                    _invert(is_seen, precision, log_determinants, work)
                    if len(mass):
                        _extend_to_factors(basis, precision)
                        _clear(total)
                _find_residuals(rows.values[chunk], terms, basis, models.means[model, state], residuals, work[0])
                _find_slopes(basis, precision, residuals, slopes)
                if not len(mass):
                    _write_logs(log_determinants, residuals, slopes, found.logs[model, state, chunk])
                    continue
                own = mass[model, state, chunk]
                _add_to_means(terms, n_waves, slopes, precision, own, found.of_means, model, state, work[0])
                _add_entries_gradient(models, slopes, precision, own, found.of_entries.gradient[model, state])
                _add_scaled(total, 1.0, own)
                if state == n_classes - 1 or not is_shared:  # Of shared entries, only the classes' sum counts.
                    _add_entries_information(models, precision, total, found.of_entries.information[model, state])


@inner
def _covary(basis: Floats, is_seen: Floats, of_factors: Floats, variances: Floats, matrix: Floats) -> None:
    """Write the waves' covariance in the lower triangle. A gap has a variance of 1, and is apart from all others."""
    for one in range(len(variances)):
        for other in range(one + 1):
            _clear(matrix[one, other])
            for first in range(len(of_factors)):
                for second in range(len(of_factors)):
                    _add_product(matrix[one, other], of_factors[first, second], basis[one, first], basis[other, second])
        for row in range(is_seen.shape[1]):
            matrix[one, one, row] += variances[one] if is_seen[one, row] else 1.0


@inner
def _invert(is_seen: Floats, matrix: Floats, log_determinants: Floats, work: Floats) -> None:
    """Sweep the waves' lower triangle (Goodnight 1979), which gives minus its inverse. A gap's precision is 0."""
    n_waves, n_rows = is_seen.shape
    product = work[0]
    factor = work[1]
    _clear(log_determinants)
    for pivot in range(n_waves):
        diagonal = matrix[pivot, pivot]
        is_first = pivot % _PIVOTS_PER_LOGARITHM == 0
        for row in range(n_rows):
            value = diagonal[row] if diagonal[row] > _LEAST_PIVOT else math.nan
            product[row] = value if is_first else product[row] * value
            diagonal[row] = -1 / value
        if pivot == n_waves - 1 or (pivot + 1) % _PIVOTS_PER_LOGARITHM == 0:
            for row in range(n_rows):
                log_determinants[row] += math.log(product[row])
        for one in range(n_waves - 1, -1, -1):  # downwards, since each needs the lower ones' entries unscaled
            if one == pivot:
                continue
            of_one = matrix[max(one, pivot), min(one, pivot)]
            _clear(factor)
            _add_product(factor, -1.0, of_one, diagonal)
            for other in range(one + 1):
                if other != pivot:
                    _add_product(matrix[one, other], -1.0, factor, matrix[max(other, pivot), min(other, pivot)])
            _copy(of_one, factor)
    for one in range(n_waves):
        for other in range(one + 1):
            for row in range(n_rows):
                matrix[one, other, row] *= -is_seen[one, row]
        _mirror(matrix, one)


@inner
def _extend_to_factors(basis: Floats, precision: Floats) -> None:
    n_waves = len(basis)
    for effect in range(n_waves, len(precision)):
        for other in range(effect + 1):
            of_waves = precision[other] if other < n_waves else precision[effect]
            factor = (effect if other < n_waves else other) - n_waves
            _clear(precision[effect, other])
            for wave in range(n_waves):
                _add_product(precision[effect, other], 1.0, of_waves[wave], basis[wave, factor])
        _mirror(precision, effect)


@inner
def _find_residuals(
    values: Floats, terms: Floats, basis: Floats, means: Floats, residuals: Floats, of_factor: Floats
) -> None:
    for wave in range(len(values)):
        _copy(residuals[wave], values[wave])
    for factor in range(means.shape[1]):
        _clear(of_factor)
        for term in range(len(terms)):
            _add_scaled(of_factor, means[term, factor], terms[term])
        for wave in range(len(values)):
            _add_product(residuals[wave], -1.0, basis[wave, factor], of_factor)


@inner
def _find_slopes(basis: Floats, precision: Floats, residuals: Floats, slopes: Floats) -> None:
    n_waves = len(residuals)
    for effect in range(len(slopes)):
        _clear(slopes[effect])
        for wave in range(n_waves):
            if effect < n_waves:
                _add_product(slopes[effect], 1.0, precision[effect, wave], residuals[wave])
            else:
                _add_product(slopes[effect], 1.0, basis[wave, effect - n_waves], slopes[wave])


@inner
def _write_logs(log_determinants: Floats, residuals: Floats, slopes: Floats, logs: Floats) -> None:
    _clear(logs)
    _add_scaled(logs, -0.5, log_determinants)
    for wave in range(len(residuals)):
        _add_product(logs, -0.5, residuals[wave], slopes[wave])


@inner
def _add_to_means(
    terms: Floats,
    n_waves: int,
    slopes: Floats,
    precision: Floats,
    mass: Floats,
    score: Score,
    model: int,
    state: int,
    weights: Floats,
) -> None:
    n_factors = len(slopes) - n_waves
    for term in range(len(terms)):
        _clear(weights)
        _add_product(weights, 1.0, mass, terms[term])
        for factor in range(n_factors):
            place = term * n_factors + factor
            score.gradient[model, state, place] += dot(weights, slopes[n_waves + factor])
            for other_term in range(len(terms)):
                for other in range(n_factors):
                    product = _dot_of_three(weights, terms[other_term], precision[n_waves + factor, n_waves + other])
                    score.information[model, state, place, other_term * n_factors + other] += product


@inner
def _add_entries_gradient(models: _Models, slopes: Floats, precision: Floats, mass: Floats, gradient: Floats) -> None:
    for entry in range(len(gradient)):
        first = models.firsts[entry]
        second = models.seconds[entry]
        excess = _dot_of_three(mass, slopes[first], slopes[second]) - dot(mass, precision[first, second])
        gradient[entry] += excess / 2 if first == second else excess


@inner
def _add_entries_information(models: _Models, precision: Floats, mass: Floats, information: Floats) -> None:
    for entry in range(len(information)):
        of_first = precision[models.firsts[entry]]
        of_second = precision[models.seconds[entry]]
        weight = 0.5 if models.firsts[entry] == models.seconds[entry] else 1.0
        for other in range(entry + 1):
            first = models.firsts[other]
            second = models.seconds[other]
            product = _dot_of_three(mass, of_first[first], of_second[second])
            if first != second:
                product += _dot_of_three(mass, of_first[second], of_second[first])
            information[entry, other] += weight * product
            information[other, entry] = information[entry, other]


@inner
def _mirror(matrix: Floats, one: int) -> None:
    """Copy a line of the lower triangle to the upper one."""
    for other in range(one):
        _copy(matrix[other, one], matrix[one, other])


@inner
def _clear(target: Floats) -> None:
    for row in range(len(target)):
        target[row] = 0.0


@inner
def _copy(target: Floats, values: Floats) -> None:
    for row in range(len(target)):
        target[row] = values[row]


@inner
def _add_scaled(target: Floats, scale: float, values: Floats) -> None:
    for row in range(len(target)):
        target[row] += scale * values[row]


@inner
def _add_product(target: Floats, scale: float, left: Floats, right: Floats) -> None:
    for row in range(len(target)):
        target[row] += scale * left[row] * right[row]


@reordered
def _dot_of_three(first: Floats, second: Floats, third: Floats) -> float:
    total = 0.0
    for row in range(len(first)):
        total += first[row] * second[row] * third[row]
    return total
