"""The E-step of a normal growth curve whose times differ by row, so that each row has a covariance of its own."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..engine.kernel.jit import compiled, inner
from ..support.arrays import Floats, Ints, plain_array
from .covariances import add_information
from .family import Block, Collect, Logs, add_logs, add_sums
from .matrices import invert_corner
from .predictor import Predictor
from .random_effects import RandomEffects
from .scoring import Score

_NO_MASS = np.empty((0, 0, 0))


class _Rows(NamedTuple):
    values: Floats  # (row, wave): standardised, with NaN for a gap
    terms: Floats  # (row, term)
    basis: Floats  # (row, wave, factor)


class _Models(NamedTuple):
    means: Floats  # (model, class, term, factor)
    of_factors: Floats  # (model, class or 1, random factor, random factor): Ψ
    variances: Floats  # (model, class or 1, wave)
    # The effects of each entry of the covariance. The *effects* are all growth factors, and then the waves' residuals.
    firsts: Ints
    seconds: Ints


class _Results(NamedTuple):
    """Their first axes are the model and the class."""

    logs: Floats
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
        values = (answers.T - scale.mean) / scale.deviation
        self._rows = _Rows(*(plain_array(each, np.float64) for each in (values, *predictor.read(inputs))))
        self._is_answered = (~np.isnan(values)).any(axis=1).astype(np.float64)
        self._base = -math.log(scale.deviation * math.tau**0.5) * (~np.isnan(values)).sum(axis=1)
        n_fixed = predictor.n_factors - covariance.n_random
        self._effects = [each + n_fixed * (each >= covariance.n_random) for each in covariance.entries]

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
        found = _Results(np.zeros((*batch, len(self._base))), *scores)
        _visit_rows(self._rows, models, _NO_MASS, found)
        densities = found.logs + self._base
        densities[np.isnan(densities).any(axis=(1, 2))] = np.nan  # so that the model is rejected, and not one class
        add_logs(logs, self.nodes[0], densities)

        def collect(mass: Mapping[int, Floats], statistics: Floats) -> None:
            own = plain_array(mass[self.nodes[0]], np.float64)
            _visit_rows(self._rows, models, own, found)
            sums = (own @ self._is_answered)[..., None], found.of_means.pack(), found.of_entries.pack()
            add_sums(statistics, self._block.sums, np.concatenate(sums, axis=-1))

        return collect


@compiled
def _visit_rows(rows: _Rows, models: _Models, mass: Floats, found: _Results) -> None:
    """Write the log-densities or, given the mass, add to the scores. Classes that share a covariance invert it once."""
    n_models, n_classes, _, n_factors = models.means.shape
    n_waves = rows.values.shape[1]
    n_effects = n_factors + n_waves
    is_shared = models.variances.shape[1] == 1
    seen = np.empty(n_waves, dtype=np.int64)
    precision = np.empty((n_waves, n_waves))  # of the seen waves
    of_effects = np.empty((n_effects, n_effects))  # the same for the effects, through their loadings
    factors = np.empty(n_factors)
    residuals = np.empty(n_waves)
    slopes = np.empty(n_effects)  # of the log-density by the effects
    for model in range(n_models):
        for row in range(len(rows.values)):
            n_seen = 0
            for wave in range(n_waves):
                seen[n_seen] = wave
                n_seen += not math.isnan(rows.values[row, wave])
            waves = seen[:n_seen]
            basis = rows.basis[row]
            log_determinant = 0.0
            total = 0.0
            for state in range(n_classes):
                if state == 0 or not is_shared:
                    of_factors = models.of_factors[model, state]
                    log_determinant = _invert(basis, waves, of_factors, models.variances[model, state], precision)
                    if len(mass):
                        _through_loadings(basis, waves, precision, of_effects)
                _find_residuals(rows, row, waves, models.means[model, state], factors, residuals)
                squares = _find_slopes(basis, waves, precision, residuals, slopes)
                if not len(mass):
                    found.logs[model, state, row] = -0.5 * (log_determinant + squares)
                    continue
                own = mass[model, state, row]
                _add_to_means(rows.terms[row], n_factors, slopes, of_effects, own, found.of_means, model, state)
                for entry in range(len(models.firsts)):
                    first = models.firsts[entry]
                    second = models.seconds[entry]
                    excess = slopes[first] * slopes[second] - of_effects[first, second]
                    found.of_entries.gradient[model, state, entry] += own * (excess / 2 if first == second else excess)
                total = total + own if is_shared else own
                if state == n_classes - 1 or not is_shared:  # Of shared entries, only the classes' sum counts.
                    add_information(
                        models.firsts, models.seconds, of_effects, total, found.of_entries.information[model, state]
                    )


@inner
def _invert(basis: Floats, waves: Ints, of_factors: Floats, variances: Floats, precision: Floats) -> float:
    for one in range(len(waves)):
        for other in range(one + 1):
            covariance = variances[waves[one]] if one == other else 0.0
            for first in range(len(of_factors)):
                for second in range(len(of_factors)):
                    covariance += basis[waves[one], first] * of_factors[first, second] * basis[waves[other], second]
            precision[one, other] = covariance
            precision[other, one] = covariance
    return invert_corner(precision, len(waves))


@inner
def _through_loadings(basis: Floats, waves: Ints, precision: Floats, of_effects: Floats) -> None:
    n_factors = basis.shape[1]
    for one in range(len(of_effects)):
        for other in range(len(of_effects)):
            of_effects[one, other] = 0.0
    for one in range(len(waves)):
        effect = n_factors + waves[one]
        for other in range(len(waves)):
            of_effects[effect, n_factors + waves[other]] = precision[one, other]
        for factor in range(n_factors):
            total = 0.0
            for other in range(len(waves)):
                total += precision[one, other] * basis[waves[other], factor]
            of_effects[effect, factor] = total
            of_effects[factor, effect] = total
            for other in range(n_factors):
                of_effects[factor, other] += total * basis[waves[one], other]


@inner
def _find_residuals(rows: _Rows, row: int, waves: Ints, means: Floats, factors: Floats, residuals: Floats) -> None:
    for factor in range(len(factors)):
        total = 0.0
        for term in range(len(means)):
            total += rows.terms[row, term] * means[term, factor]
        factors[factor] = total
    for one in range(len(waves)):
        residual = rows.values[row, waves[one]]
        for factor in range(len(factors)):
            residual -= rows.basis[row, waves[one], factor] * factors[factor]
        residuals[one] = residual


@inner
def _find_slopes(basis: Floats, waves: Ints, precision: Floats, residuals: Floats, slopes: Floats) -> float:
    """Also return the squared distance of the residuals."""
    n_factors = basis.shape[1]
    for effect in range(len(slopes)):
        slopes[effect] = 0.0
    squares = 0.0
    for one in range(len(waves)):
        slope = 0.0
        for other in range(len(waves)):
            slope += precision[one, other] * residuals[other]
        squares += slope * residuals[one]
        slopes[n_factors + waves[one]] = slope
        for factor in range(n_factors):
            slopes[factor] += slope * basis[waves[one], factor]
    return squares


@inner
def _add_to_means(
    terms: Floats, n_factors: int, slopes: Floats, of_effects: Floats, mass: float, score: Score, model: int, state: int
) -> None:
    for term in range(len(terms)):
        weight = mass * terms[term]
        for factor in range(n_factors):
            place = term * n_factors + factor
            score.gradient[model, state, place] += weight * slopes[factor]
            for other_term in range(len(terms)):
                for other in range(n_factors):
                    product = weight * terms[other_term] * of_effects[factor, other]
                    score.information[model, state, place, other_term * n_factors + other] += product
