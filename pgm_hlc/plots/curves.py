"""The numbers that a plot of trajectories draws: a growth curve's rows, and each class's fitted and observed means."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ..analysis.results import Results
from ..core.assumptions import Assumptions
from ..core.growth import Growth
from ..core.population import PopulationView
from ..families.family import Block
from ..families.gaussian import ComposedNormal
from ..families.ordinal_curve import OrdinalCurve
from ..families.poisson_regression import PoissonRegression
from ..families.predictor import Curve
from ..support.arrays import MISSING, Floats, Ints

_FEWEST_BINS = 6
_ROWS_PER_CHUNK = 2_000


class Trajectories:
    """The rows of a population's groups, along one growth curve. A row counts in each class by its posterior."""

    def __init__(self, results: Results, population: PopulationView, growth: Growth) -> None:
        self.growth = growth
        self._results = results
        self._timing = results.schema.timing_of(growth)
        first = population.schema.number[growth.waves[0]]
        self.latent = int(population.tree.parent[first])
        self.answers = [] if population.is_numeric(first) else population.states(first)
        self._scores = np.array([0.0, 1.0]) if len(self.answers) == 2 else population.scores(first)

        observations = results.rows.observations
        groups = np.zeros(len(observations), dtype=np.int64) if observations.groups is None else observations.groups
        self._places = np.flatnonzero(np.isin(groups, list(population.group_shares)))
        self._groups = groups[self._places]
        self.weights = results.rows.weights[self._places]
        self.posteriors = np.nan_to_num(results.posterior(population.in_fit[self.latent])[self._places])

    @cached_property
    def values(self) -> Floats:
        """(row, wave), with NaN for a gap. An answer counts as its score, and a binary one as 0 or 1."""
        schema = self._results.schema
        observations = self._results.rows.observations
        if self.answers:
            assert self._scores is not None
            codes = observations.codes[[schema.columns.index(wave) for wave in self.growth.waves]]
            return np.where(codes == MISSING, np.nan, self._scores[codes]).T[self._places]
        assert observations.numbers is not None
        rows = [schema.declarations.numeric.index(wave) for wave in self.growth.waves]
        return observations.numbers[rows].T[self._places]

    @cached_property
    def times(self) -> Floats:
        """(row, wave), in the data's units."""
        timing = self._timing
        if not timing.columns:
            return np.broadcast_to(timing.means, self.values.shape)
        return timing.clock.centre + timing.spread * timing.read(self._results.rows.frame).T[self._places]

    def observed_means(self) -> tuple[Floats, Floats]:
        """Return the (class, bin) mean times and mean values, which are NaN where a class has under half a row."""
        rows, waves = np.nonzero(~np.isnan(self.values))
        times = self.times[rows, waves]
        values = self.values[rows, waves]
        bins = self._find_bins(times, self.weights[rows])
        totals, of_times, of_values = np.swapaxes(
            [
                [np.bincount(bins, mass[rows] * each) for each in (1, times, values)]
                for mass in self.posteriors.T * self.weights
            ],
            0,
            1,
        )
        totals[totals < min(self.weights.min(), 1) / 2] = np.nan
        return of_times / totals, of_values / totals

    def _find_bins(self, times: Floats, weights: Floats) -> Ints:
        """Each time is a bin or, if there are many, each range that holds a like share of the answers."""
        n_bins = max(len(self.growth.waves), _FEWEST_BINS)
        ends = np.unique(times)
        if len(ends) > n_bins:
            ends = np.quantile(times, np.arange(1, n_bins) / n_bins, weights=weights, method="inverted_cdf")
        return np.searchsorted(np.unique(ends), times)

    def fitted_means(self, times: Floats) -> Floats:
        """Return the (class, time) means, each averaged over the covariates and the groups of the class's rows."""
        results = self._results
        wave = self.growth.waves[0]
        mass = self.posteriors * self.weights[:, None]
        numbers = results.rows.observations.numbers
        inputs = np.array(results.schema.inputs.covariates.get(wave, ()), dtype=np.int64)
        sums = np.zeros((mass.shape[1], len(times)))
        for block in Assumptions(results.fit).blocks_of[wave]:
            rows = np.flatnonzero(self._groups == block.group) if block.group is not None else np.arange(len(mass))
            if numbers is None or not len(inputs):
                sums += mass[rows].sum(axis=0)[:, None] * self._means_given(block, times, np.empty((0, 1)))[:, 0]
                continue
            for first in range(0, len(rows), _ROWS_PER_CHUNK):
                chunk = rows[first : first + _ROWS_PER_CHUNK]
                means = self._means_given(block, times, numbers[np.ix_(inputs, self._places[chunk])])
                sums += np.einsum("rk,krt->kt", mass[chunk], means)
        sizes = mass.sum(axis=0)[:, None]
        return np.asarray(sums / np.where(sizes > 0, sizes, np.nan))

    def _means_given(self, block: Block, times: Floats, covariates: Floats) -> Floats:
        """Return the (class, row, time) means, as those of a curve that has a wave at each of the times."""
        family = block.family
        assert isinstance(family, ComposedNormal | PoissonRegression | OrdinalCurve)
        curve = Curve(tuple(self._timing.standardised(times).tolist()), self.growth.n_factors)
        predictor = replace(family.predictor, n_columns=len(times), curve=curve)
        rows = predictor.read(covariates)
        coefficients = self._results.theta[block.coefficients]
        if isinstance(family, OrdinalCurve):
            assert self._scores is not None
            return np.exp(replace(family, predictor=predictor).log_tables(coefficients, rows)) @ self._scores
        scale = block.units.scales[0]
        if isinstance(family, PoissonRegression):
            return scale.mean * np.exp(replace(family, predictor=predictor).log_ratios(coefficients, rows))
        return scale.mean + scale.deviation * predictor.at_rows(family.split(coefficients)[0], rows)
