"""Refits of a model under other weights: the bootstrap and the jackknife, over rows or over a design's units."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..data.design import SurveyDesign
from ..engine.observations import Observations
from ..families.specification import Specification
from ..families.states import match_states
from ..inference.likelihood import Likelihood
from ..optimize.climb import Estimate, climb
from ..optimize.update import make_rule
from ..support.alerts import warn
from ..support.arrays import Floats
from ..support.limits import MAX_JACKKNIFE_UNITS, check_limit
from ..support.options import option
from ..support.workers import Workers
from .replicates import spread

if TYPE_CHECKING:
    from .results import Results

_WEIGHTS_PER_BATCH = 1 << 23
_REPLICATES_PER_THREAD = 16  # in a batch: enough to fill the lanes, and few enough to share among a cluster
# A bootstrap refit starts this far towards uniform tables, since EM is slow to leave a zero.
_LIFT = 0.01
# Of a log-likelihood. Leaving out one unit of thousands moves the maximum very little.
_JACKKNIFE_PRECISION = 1e-9


class Replicates(NamedTuple):
    """A variance is the sum of `scales` times the squared distances from `centre`, or else from the mean."""

    thetas: Floats  # (replicate, parameter), with the classes in the model's order
    scales: Floats
    centre: Floats | None = None


def bootstrap(results: Results, n_replicates: int, rng: np.random.Generator) -> Replicates:
    specification = results.specification
    theta = results.theta
    tree = specification.tree
    lifted = (1 - _LIFT) * specification.tables(theta) + _LIFT * tree.normalize(np.ones(tree.n_entries))
    start = specification.with_fixed(specification.with_tables(theta, lifted), theta)
    resamples = (_resample(results, rng) for _ in range(n_replicates))
    return Replicates(_refit_all(results, start, resamples, None), np.full(n_replicates, 1 / (n_replicates - 1)))


def jackknife(results: Results) -> Replicates:
    """Leave out each unit in turn, and let the others of its stratum make up for it."""
    rows = results.rows
    units = rows.units
    if units is None and not rows.is_sampling:  # Equal rows give equal replicates.
        counts = results.distinct.weights
        steps = np.minimum(counts, 1)
        scales = counts / steps**2 * (1 - 1 / rows.n)
        weights = (counts - steps * (np.arange(len(counts)) == place) for place in range(len(counts)))
        whole = counts
    else:
        units = units or SurveyDesign.of_clusters(np.arange(len(rows)))
        sizes = units.sizes[units.stratum_of_unit]
        scales = np.maximum(sizes - 1, 1) / sizes
        weights = (_reweigh(results, units, factors) for factors in _leave_each_out(units))
        whole = _reweigh(results, units, np.ones(units.n_units))
    remedy = f"Use {option('method', 'bootstrap')}."
    check_limit("The jackknife", len(scales), "units to leave out", MAX_JACKKNIFE_UNITS, remedy)
    start = results.theta
    refits = _refit_all(results, start, chain([whole], weights), _JACKKNIFE_PRECISION)
    return Replicates(refits[1:], scales, refits[0])


def _leave_each_out(units: SurveyDesign) -> Iterator[Floats]:
    for unit, stratum in enumerate(units.stratum_of_unit):
        size = units.sizes[stratum]
        factors = np.where(units.stratum_of_unit == stratum, size / max(size - 1, 1), 1)
        factors[unit] = 0
        yield factors


def _resample(results: Results, rng: np.random.Generator) -> Floats:
    """A row takes its sampling weight along, whereas a frequency is many rows."""
    rows = results.rows
    if rows.units is not None:
        return _reweigh(results, rows.units, _draw_units(rows.units, rng))
    if rows.is_sampling:
        n_draws = np.bincount(rng.integers(len(rows), size=len(rows)), minlength=len(rows))
        return results.distinct.merge(rows.weights * n_draws)
    n_rows = rows.weights.sum()
    return rng.multinomial(max(round(n_rows), 1), results.distinct.weights / n_rows).astype(np.float64)


def _draw_units(units: SurveyDesign, rng: np.random.Generator) -> Floats:
    """Rao and Wu (1988): n - 1 draws from a stratum's n units, scaled up. A lone unit counts twice or not at all."""
    sizes = units.sizes
    strata = units.stratum_of_unit
    by_stratum = np.argsort(strata, kind="stable")
    firsts = np.cumsum(sizes) - sizes
    drawn = by_stratum[firsts.repeat(sizes - 1) + rng.integers(sizes.repeat(sizes - 1))]
    factors: Floats = np.bincount(drawn, minlength=len(strata)) * (sizes / np.maximum(sizes - 1, 1))[strata]
    is_alone = sizes[strata] == 1
    factors[is_alone] = 2 * rng.integers(2, size=is_alone.sum())
    return factors


def _reweigh(results: Results, units: SurveyDesign, factors: Floats) -> Floats:
    """The weights that `climb` takes, given a factor for each unit."""
    rows = results.rows
    of_rows = factors[units.unit_of_row]
    clusters = rows.observations.clusters
    if clusters is None:
        return results.distinct.merge(rows.weights * of_rows)
    return of_rows[np.unique(clusters, return_index=True)[1]]


def _refit_all(results: Results, start: Floats, weights: Iterable[Floats], precision: float | None) -> Floats:
    specification = results.specification
    workers = results.workers
    remaining = iter(weights)
    size = min(max(_WEIGHTS_PER_BATCH // len(results.distinct.weights), 1), _REPLICATES_PER_THREAD * workers.n_threads)
    batches = (np.array(batch) for batch in iter(lambda: list(islice(remaining, size)), []))
    refit = partial(_refit, specification, results.distinct.observations, results.distinct.weights, start, precision)
    estimates = [estimate for batch in spread(refit, batches, workers, at_once=1) for estimate in batch]
    if n_unfinished := sum(not estimate.converged for estimate in estimates):
        warn(
            f"{n_unfinished:,} of {len(estimates):,} refits did not converge, so the errors may be too small. "
            "Use fewer classes.",
            ConvergenceWarning,
        )
    latents = specification.exchangeable_latents
    return np.array([match_states(specification, estimate.theta, latents, results.theta) for estimate in estimates])


def _refit(
    specification: Specification,
    rows: Observations,
    weights: Floats,
    start: Floats,
    precision: float | None,
    resamples: Floats,
    workers: Workers,
) -> list[Estimate]:
    likelihood = Likelihood.of(specification, rows, weights, workers)
    rule = make_rule(likelihood) if precision is None else make_rule(likelihood)._replace(precision=precision)
    return climb(likelihood, rule, np.tile(start, (len(resamples), 1)), workers, resamples)
