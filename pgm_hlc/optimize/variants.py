"""The surrogate of a tree, and how updates other than the M-step drive the engine."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ..engine.tree import FLOOR
from ..families.specification import Specification
from ..inference.likelihood import Likelihood
from ..support.arrays import Floats
from .surrogate import Update

_TINY = 1e-150


class EntryChart:
    """Whitened logits around `centre`, given the expected counts there, so that the complete-data information is 1.

    There is a coordinate for each entry, and each distribution has one direction that changes nothing. That is cheap
    enough to build anew at every step. A `basis` of orthonormal rows keeps only the directions that it lists.
    """

    def __init__(
        self, specification: Specification, centre: Floats, counts: Floats, basis: sparse.csr_array | None = None
    ) -> None:
        centre = np.maximum(centre, FLOOR)
        self.totals = specification.totals
        self._log_centre = np.log(centre)
        self._scale = np.sqrt(self.totals(counts) * centre) + _TINY
        self._basis = basis
        self._transposed = None if basis is None else basis.T

    def log_tables(self, theta: Floats) -> Floats:
        by_entry = theta if self._transposed is None else self._transposed @ theta
        logs = self._log_centre + by_entry / self._scale
        normalized: Floats = logs - self.totals(logs, np.logaddexp)
        return normalized

    def coordinates(self, tables: Floats) -> Floats:
        return self._project((np.log(np.maximum(tables, FLOOR)) - self._log_centre) * self._scale)

    def gradient(self, slopes: Floats) -> Floats:
        """Turn derivatives by the logits into derivatives by the coordinates."""
        return self._project(slopes / self._scale)

    def _project(self, by_entry: Floats) -> Floats:
        return by_entry if self._basis is None else np.asarray(self._basis @ by_entry)


class TreeSurrogate:
    """The expected counts times the logarithms of the entries."""

    def __init__(self, chart: EntryChart, counts: Floats) -> None:
        self._chart = chart
        self._counts = counts
        self.totals = chart.totals(counts)

    def value(self, theta: Floats) -> float:
        return float(self._counts @ self._chart.log_tables(theta))

    def gradient(self, theta: Floats) -> Floats:
        return self._chart.gradient(self._counts - self.totals * np.exp(self._chart.log_tables(theta)))

    def maximizer(self) -> Floats:
        counts = self._counts + _TINY
        return self._chart.coordinates(counts / self._chart.totals(counts))


def steered(likelihood: Likelihood, update: Update) -> Likelihood:
    """The likelihood of a tree of free tables, with counts for which the M-step lands where `update` does.

    Both have the same fixed points, so the drivers, the acceleration and the stopping rules serve any update.
    The optimum is unknown during a fit, so each step whitens the logits at its own start.
    """
    specification = likelihood.specification
    prior = specification.prior[specification.table_entries]

    def steer(tables: Floats, counts: Floats) -> Floats:
        counts = (counts + prior) * specification.free
        chart = EntryChart(specification, tables, counts)
        surrogate = TreeSurrogate(chart, counts)
        target = np.exp(chart.log_tables(update(surrogate, np.zeros_like(tables))))
        return np.asarray(surrogate.totals * target - prior)  # which the M-step adds again

    return replace(likelihood, steer=steer)
