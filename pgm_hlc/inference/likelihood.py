"""A source together with its families' M-steps: all that a fit, or an analysis of curvature, may know of either."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ..engine import cost
from ..engine.observations import Observations
from ..engine.planned import Expectation
from ..families.specification import Batch, Specification
from ..support.arrays import Bools, Floats, Ints, offsets
from ..support.workers import Workers
from .source import LocalSource, Source

# From a model's theta and its free tables' counts, the counts for which the M-step lands where another update does.
Steer = Callable[[Floats, Floats], Floats]


class Ascent(NamedTuple):
    """The way up from each of a batch of models."""

    log_likelihoods: Floats  # (model,)
    counts: Floats  # (model, probability): the free tables' expected counts, to which the update adds their prior
    log_priors: Floats  # (model,): those of the other blocks
    target: Floats  # (model, coefficient): where EM goes
    gradient: Floats  # (model, coefficient): of the log-likelihood plus the log prior
    metric: Floats  # (model, entry): the square matrices that `Likelihood.metric_at` lays out
    spikes: Bools  # (model, node): the columns that are on their way to a spike


@dataclass(frozen=True, eq=False)
class Likelihood:
    source: Source
    steer: Steer | None = None

    @classmethod
    def of(cls, specification: Specification, rows: Observations, weights: Floats, workers: Workers) -> Self:
        """For distinct rows, sorted by group or cluster."""
        return cls(LocalSource(specification, rows, weights, workers))

    @property
    def specification(self) -> Specification:
        return self.source.specification

    @property
    def cost(self) -> float:
        """That of one pass, in the units of `engine.cost`."""
        return self.source.cost + (cost.NUMPY_PER_PASS + self.step_cost if self.specification.parametric else 0)

    @cached_property
    def step_cost(self) -> float:
        """The part of that which large M-steps take."""
        return sum(len(batch.places) * batch.family.step_cost(batch.shape) for batch, _ in self._estimated_batches)

    def subsample(self, rng: np.random.Generator, share: float, workers: Workers) -> Self:
        return replace(self, source=self.source.subsample(rng, share, workers))

    @cached_property
    def metric_at(self) -> Ints:
        """The places in theta at which the metric's square matrices start, and lastly the end of theta."""
        specification = self.specification
        widths = [width for block in specification.parametric for width in block.family.metric_widths(block.shape)]
        return specification.n_probabilities + offsets(np.array(widths, dtype=np.int64))

    def step(
        self, theta: Floats, workers: Workers, weights: Floats | None = None, power: float = 1, temperature: float = 0
    ) -> Ascent:
        """An E-step and the M-steps. `temperature` is the noise of stochastic EM, on the roots of the counts."""
        # A quasi-Newton trial can be wild. It then scores -inf or NaN, and is rejected.
        with np.errstate(all="ignore"):
            return self.ascent(theta, self.source.expect(theta, workers, weights, power), temperature)

    def ascent(self, theta: Floats, expectation: Expectation, temperature: float = 0) -> Ascent:
        """The M-steps, given the E-step at `theta`."""
        specification = self.specification
        statistics, log_likelihoods = expectation
        counts = statistics.take(specification.table_entries, axis=1)
        is_scored = np.isfinite(log_likelihoods)
        if self.steer is not None:
            for model in np.flatnonzero(is_scored):
                counts[model] = self.steer(theta[model], counts[model])
        spikes = np.zeros((len(theta), len(specification.nodes)), dtype=bool)
        if not specification.batches:
            none = theta[:, :0]
            return Ascent(log_likelihoods, counts, np.zeros(len(theta)), none, none, none, spikes)

        if not is_scored.all():  # Their results do not count, but must not make a decomposition fail.
            theta = np.where(is_scored[:, None], theta, specification.uniform)
            statistics = np.where(is_scored[:, None], statistics, 0)
        statistics = self._with_noise(self._with_prior(statistics), log_likelihoods, temperature)
        target = theta.copy()
        gradient = np.zeros(theta.shape)
        metric = np.zeros((len(theta), self._metric_starts[-1]))
        for batch, metric_places in self._estimated_batches:
            own = statistics.take(batch.statistics, axis=1)
            step = batch.family.step(theta.take(batch.coefficients, axis=1), own)
            target[:, batch.coefficients] = step.target
            gradient[:, batch.coefficients] = step.gradient
            if isinstance(metric_places, slice):
                metric[:, metric_places] = step.metric.reshape(len(theta), -1)
            else:
                metric[:, metric_places] = step.metric
            found = batch.family.find_spikes(step.target, own, batch.resolutions)
            if found.any():
                models, blocks, columns = np.nonzero(found & is_scored[:, None, None])
                spikes[models, batch.columns[blocks, columns]] = True

        first = specification.n_probabilities
        gradient = gradient[:, first:] * self._n_copies
        metric /= self._metric_copies
        return Ascent(log_likelihoods, counts, self.log_priors(theta), target[:, first:], gradient, metric, spikes)

    def gradient(self, theta: Floats, statistics: Floats) -> Floats:
        """`ascent(...).gradient` alone."""
        specification = self.specification
        statistics = self._with_prior(statistics)
        gradient = np.zeros(theta.shape)
        for batch, _ in self._estimated_batches:
            own = statistics[:, batch.statistics]
            gradient[:, batch.coefficients] = batch.family.gradient(theta[:, batch.coefficients], own)
        return gradient[:, specification.n_probabilities :] * self._n_copies

    def _with_prior(self, statistics: Floats) -> Floats:
        if not len(self._entries_with_prior):
            return statistics
        prior = self.specification.prior
        return statistics + np.pad(prior, (0, statistics.shape[1] - len(prior)))

    def _with_noise(self, statistics: Floats, log_likelihoods: Floats, temperature: float) -> Floats:
        """Each model's score seeds its noise, so that a run needs no generator. The update adds the free tables'."""
        entries = self._derived_entries
        if not temperature or not len(entries):
            return statistics
        noise = [np.random.default_rng(seed).standard_normal(len(entries)) for seed in log_likelihoods.view(np.uint64)]
        statistics = statistics.copy()
        statistics[:, entries] = (np.sqrt(statistics[:, entries]) + temperature * np.array(noise)) ** 2
        return statistics

    def log_priors(self, theta: Floats) -> Floats:
        """Those of the blocks that have coefficients."""
        total = self.log_priors_of_families(theta)
        entries = self._entries_with_prior
        if not len(entries):
            return total
        logs = np.log(self.specification.tables(theta, floor=np.finfo(float).tiny)[:, entries])
        return np.asarray(total + np.vecdot(logs, self.specification.prior[entries]))

    def log_priors_of_families(self, theta: Floats) -> Floats:
        """Those that are no pseudo-counts of a table."""
        total = np.zeros(len(theta))
        for batch, _ in self._estimated_batches:
            if batch.family.has_prior:
                total += batch.family.log_prior(theta[:, batch.coefficients]).sum(axis=1)
        return total

    @cached_property
    def _derived_entries(self) -> Ints:
        """The entries of the tables that coefficients give."""
        specification = self.specification
        return np.flatnonzero(specification.tree.entries_of(specification.has_table & ~specification.free_tables))

    @cached_property
    def _entries_with_prior(self) -> Ints:
        return self._derived_entries[self.specification.prior[self._derived_entries] > 0]

    @cached_property
    def _estimated_batches(self) -> list[tuple[Batch, Ints | slice]]:
        """The batches without their fixed blocks, each with the places of the metric that its family gives."""
        is_estimated = np.array([not block.is_fixed for block in self.specification.parametric], dtype=bool)
        found: list[tuple[Batch, Ints | slice]] = []
        for whole in self.specification.batches:
            batch = whole.take(is_estimated[whole.places])
            if len(batch.places):
                within = batch.family.metric_layout(batch.shape)
                firsts = batch.coefficients.reshape(len(batch.places), -1).min(axis=1)
                places = np.add.outer(self._metric_starts[np.searchsorted(self.metric_at, firsts)], within)
                is_one_run = (np.diff(places.ravel()) == 1).all()  # which is far faster to write
                found.append((batch, slice(places.min(), places.max() + 1) if is_one_run and places.size else places))
        return found

    @cached_property
    def _n_copies(self) -> Floats:
        """Of each coefficient. A shared one's gradient is the sum over its equal copies."""
        specification = self.specification
        n_copies = _count_places([batch.coefficients for batch in specification.batches], specification.size)
        return n_copies[specification.n_probabilities :]

    @cached_property
    def _metric_copies(self) -> Floats:
        """The same for the metric's entries, since the information is such a sum too."""
        scattered = [places for _, places in self._estimated_batches if not isinstance(places, slice)]
        return np.maximum(_count_places(scattered, self._metric_starts[-1]), 1)

    @cached_property
    def _metric_starts(self) -> Ints:
        return offsets(np.diff(self.metric_at) ** 2)


def _count_places(places: list[Ints], size: int) -> Floats:
    flat = np.concatenate([np.empty(0, dtype=np.int64), *(each.ravel() for each in places)])
    return np.bincount(flat, minlength=size).astype(np.float64)
