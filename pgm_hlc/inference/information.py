"""How sharply data determines a model: the observed information, in the coordinates of a `Chart`."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.special import xlogy

from ..engine.tree import FLOOR, SMALL_SAMPLE
from ..support.arrays import Bools, Floats
from ..support.blas import blas_threads_for
from ..support.workers import Workers
from .chart import Chart
from .likelihood import Likelihood

# EM only approaches a zero, so an entry is on the boundary when it explains less than this much of a row.
BOUNDARY_COUNT = 0.01

# On the logits. Truncation then costs about 1e-9 of a derivative, and rounding less.
_STEP = 1e-4
_DIRECTIONS_PER_BATCH = 32


class Information:
    """The slope and the curvature at `theta` of what the fit maximised: the log-likelihood, plus any log prior.

    Attributes
    ----------
    objective
        The value there.
    statistics
        The expected statistics, with the prior's.
    counts
        For each entry of the tree's tables, the expected count plus the pseudo-count.
    interior
        Whether each of those counts is clear of 0.
    chart, score
        The coordinates, and the gradient in them.
    workers
        The threads for further passes. An owner that outlives them puts others here.
    """

    def __init__(
        self, likelihood: Likelihood, theta: Floats, workers: Workers, boundary_count: float = BOUNDARY_COUNT
    ) -> None:
        self.specification = specification = likelihood.specification
        self.likelihood = likelihood
        self.workers = workers
        end = specification.n_probabilities
        probabilities = np.maximum(theta[:end], FLOOR)
        theta = np.append(probabilities / specification.totals(probabilities), theta[end:])

        statistics, [log_likelihood] = likelihood.source.expect(theta[None], workers)
        with_prior = statistics[0] + np.pad(specification.prior, (0, statistics.shape[1] - len(specification.prior)))
        tables = specification.tables(theta)
        self.objective = float(log_likelihood + xlogy(specification.prior, tables).sum())
        self.objective += float(likelihood.log_priors_of_families(theta[None])[0])
        self.statistics: Floats = with_prior
        self.counts: Floats = with_prior[: len(tables)]

        n_rows = likelihood.source.total_weight
        least_count = boundary_count * min(n_rows / SMALL_SAMPLE, 1)
        self.interior: Bools = self.counts >= least_count
        free_counts = self.counts[specification.table_entries]
        totals = np.maximum(np.add.reduceat(free_counts, specification.distribution_at[:-1]), FLOOR)
        axes = [
            block.family.axes(theta[block.coefficients], with_prior[block.statistics], least_count)
            for block in specification.parametric
        ]
        self.chart = Chart(specification, theta, totals, free_counts >= least_count, axes, n_rows)
        self.score: Floats = self._scores(theta[None], statistics)[0]

    def _scores(self, theta: Floats, statistics: Floats) -> Floats:
        entries = self.specification.table_entries
        counts = statistics.take(entries, axis=1) + self.specification.prior[entries]
        return self.chart.scores(theta, counts, self.likelihood.gradient(theta, statistics))

    @cached_property
    def step_gain(self) -> float:
        """About what one EM step adds to the log-likelihood, off the boundary."""
        return float(np.square(self.chart.whitening_times(self.score)).sum() / 2)

    @cached_property
    def observed(self) -> Floats:
        """Minus the Hessian. Whitened, its eigenvalues at a maximum are 1 minus EM's rates of convergence."""
        matrix = self.observed_times(np.eye(len(self.chart)))
        return (matrix + matrix.T) / 2

    @property
    def has_matrix(self) -> bool:
        """Whether `observed` has been computed, so that it costs no further pass."""
        return "observed" in vars(self)

    @cached_property
    def of_prior(self) -> Floats:
        """The prior's part of `observed`: that of complete data with the pseudo-counts as counts."""
        chart = self.chart
        jacobian = chart.jacobian
        totals = chart.tree.totals(self.specification.prior)
        scaled = sparse.diags_array(totals / np.maximum(chart.tables, FLOOR)) @ jacobian
        return np.asarray((jacobian.T @ scaled).toarray())

    def whitened_times(self, columns: Floats) -> Floats:
        """`chart.whiten(observed) @ columns`, without the matrix."""
        return self.chart.whitening_times(self.observed_times(self.chart.steps_of(columns).T.copy()).T.copy())

    def observed_times(self, directions: Floats) -> Floats:
        """`directions @ observed`, without the matrix: central differences of the score, at two passes each."""
        products = np.empty(directions.shape)

        def multiply(start: int) -> None:
            batch = slice(start, start + _DIRECTIONS_PER_BATCH)
            reach = np.abs(directions[batch]).max(axis=1, keepdims=True)
            steps = _STEP * directions[batch] / np.where(reach > 0, reach, 1)
            theta = self.chart.moved(np.concatenate([-steps, steps]))
            statistics = self.likelihood.source.expect(theta, self.workers).statistics
            behind, ahead = np.split(self._scores(theta, statistics), 2)
            products[batch] = (behind - ahead) * reach / (2 * _STEP)
            self.workers.report(len(theta))

        self.workers.map(multiply, range(0, len(directions), _DIRECTIONS_PER_BATCH))
        return products


def count_eigenvalues_above(matrix: Floats, threshold: float) -> int:
    """By Sylvester's law of inertia, from a factorisation that costs a fraction of finding them."""
    if not len(matrix):
        return 0
    shifted = matrix.copy()
    shifted[np.diag_indices_from(shifted)] -= threshold
    work_size, _ = lapack.dsytrf_lwork(len(matrix), lower=True)
    with blas_threads_for(len(matrix)):
        factors, pivots, _ = lapack.dsytrf(shifted.T, lower=True, lwork=int(work_size), overwrite_a=True)
    # Negative pivots mark the blocks of two, which have an eigenvalue of each sign.
    return int((np.diag(factors)[pivots > 0] > 0).sum() + (pivots < 0).sum() // 2)
