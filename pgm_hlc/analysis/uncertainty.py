"""The sampling covariance of any smooth function of a model's parameters."""

from collections.abc import Callable
from functools import cached_property
from typing import Literal, get_args

import numpy as np
from scipy import sparse
from scipy.linalg import cholesky, lapack

from ..core.quantities import DERIVED
from ..inference.information import count_eigenvalues_above
from ..inference.inverse import estimate_variances
from ..support.alerts import warn
from ..support.arguments import Seed, read_count, read_seed
from ..support.arrays import Bools, Floats
from ..support.blas import blas_threads_for
from ..support.limits import MAX_PAIRS_OF_ENTRIES, check_limit
from ..support.options import option
from ..support.wording import listing
from ..support.workers import Workers
from .curvature import Curvature, UncertaintyWarning, is_large, refuse_large
from .inputs import Inputs
from .rank import supports_errors
from .resampling import Replicates, bootstrap, jackknife
from .wald import interval, positive_interval, share_interval

Method = Literal["observed", "score_product", "sandwich", "bootstrap", "jackknife"]
Function = Callable[[Floats], Floats]  # from (model, parameter) to (model, quantity)

_SINGULAR = 1e-10  # as a share of the complete-data information
_STEP = 2e-4  # in the chart's coordinates
_CELLS_PER_BATCH = 1 << 22


class Uncertainty:
    """By the delta method or by replicates. Where errors are withheld, one warning says why, and all results are NaN.

    Entries that are fixed or on the boundary are held in the delta method.
    """

    def __init__(
        self, inputs: Inputs, workers: Workers, method: Method | None = None, n_replicates: int = 500, seed: Seed = 0
    ) -> None:
        rows = inputs.rows
        self.method = ("sandwich" if rows.is_sampling or rows.has_design else "observed") if method is None else method
        if self.method not in get_args(Method):
            raise ValueError(f"method must be one of {listing(get_args(Method))}, not {method!r}.")
        self.df = rows.design_df  # of the t distribution that intervals use
        if self.method in ("observed", "score_product"):
            rows.require_independent(option("method", self.method), f"Use {option('method', 'sandwich')}.")
        if self.method in ("score_product", "sandwich"):
            refuse_large(inputs, _use_bootstrap())
        self._n_replicates, self._rng = read_count("n_replicates", n_replicates, least=2), read_seed(seed)
        self.inputs, self._workers = inputs, workers
        self.curvature = Curvature(inputs, workers)
        self._is_sound = supports_errors(self.curvature, workers)

    def estimates(self, function: Function) -> Floats:
        return np.asarray(function(self.inputs.theta[None])[0])

    def covariance(self, function: Function) -> Floats:
        if self.method == "observed":
            refuse_large(self.inputs, _use_bootstrap())
        left, right = self._factors(function)
        product = left @ right.T
        return (product + product.T) / 2

    def errors(self, function: Function) -> Floats:
        if self.method == "observed" and is_large(self.inputs):
            return self._errors_without_matrix(function)
        return np.asarray(np.sqrt(np.maximum(np.vecdot(*self._factors(function)), 0)))

    def intervals(
        self, function: Function, confidence: float, is_share: Bools | bool = False, is_positive: Bools | bool = False
    ) -> tuple[Floats, Floats, Floats]:
        """The errors, and the lower and upper ends: on the logit scale for shares, and the log scale if positive."""
        estimates, errors = self.estimates(function), self.errors(function)
        if self.method == "bootstrap" and self._is_sound and self.df == np.inf:
            tails = [(1 - confidence) / 2, (1 + confidence) / 2]
            lower, upper = np.quantile(function(self._replicates.thetas), tails, axis=0)
        else:
            shares, positives, others = (
                each(estimates, errors, confidence, self.df) for each in (share_interval, positive_interval, interval)
            )
            lower, upper = np.where(is_share, shares, np.where(is_positive, positives, others))
        return errors, lower, upper

    def _errors_without_matrix(self, function: Function) -> Floats:
        n_pairs = int(np.square(np.diff(self.curvature.chart.tree.distribution_at)).sum())
        check_limit(
            "The model", n_pairs, "pairs of entries in one distribution", MAX_PAIRS_OF_ENTRIES, _use_bootstrap()
        )
        variances = estimate_variances(self.curvature.information, self._jacobian(function))
        if variances is None:
            reason = "Without one, the classes are too uncertain for errors that are accurate to 1%."
            refuse_large(self.inputs, f"{reason} {_use_bootstrap()}")
        assert variances is not None
        return np.sqrt(variances)

    def _factors(self, function: Function) -> tuple[Floats, Floats]:
        """Two matrices with a row for each quantity. The covariance is left @ right.T."""
        if self._is_sound and self.method in ("bootstrap", "jackknife"):
            thetas, scales, centre = self._replicates
            values = function(thetas)
            deviations = (values - (values.mean(axis=0) if centre is None else function(centre[None]))).T
            return deviations * scales, deviations
        root = self._root if self._is_sound else None
        if root is None or not len(root):
            constant = np.full((len(self.estimates(function)), 1), np.nan if root is None else 0.0)
            return constant, constant
        with blas_threads_for(len(self.curvature.chart)):
            responses = self._jacobian(function) @ root
            if self.method != "sandwich":
                return responses, responses
            responses = responses @ root.T
            return responses @ self.curvature.score_covariance, responses

    def _jacobian(self, function: Function) -> sparse.csr_array:
        """(quantity, coordinate), in general by central differences. Most quantities depend on few coordinates."""
        chart, quantities = self.curvature.chart, self.inputs.fitted.quantities
        if function != quantities.values:
            return self._by_differences(function)
        is_derived = quantities.entries == DERIVED
        if not is_derived.any():
            return sparse.csr_array(chart.jacobian[quantities.entries])
        stacked = sparse.csr_array(sparse.vstack([chart.jacobian, self._by_differences(quantities.derived_values)]))
        places = np.where(is_derived, chart.tree.n_entries + is_derived.cumsum() - 1, quantities.entries)
        return sparse.csr_array(stacked[places])

    def _by_differences(self, function: Function) -> sparse.csr_array:
        chart = self.curvature.chart
        columns = []
        size = max(_CELLS_PER_BATCH // max(len(chart.tables), len(chart.theta)), 1)
        for first in range(0, len(chart), size):
            self._workers.report()
            steps = _STEP * np.eye(min(size, len(chart) - first), len(chart), first)
            columns.append(sparse.csr_array(function(chart.moved(steps)) - function(chart.moved(-steps))))
        return sparse.csr_array(sparse.vstack(columns).T / (2 * _STEP))

    @cached_property
    def _root(self) -> Floats | None:
        """The inverse of the information is root @ root.T."""
        curvature, chart = self.curvature, self.curvature.chart
        if not len(chart):
            return np.empty((0, 0))
        with blas_threads_for(len(chart)):
            information = self._score_product() if self.method == "score_product" else curvature.information.observed
            return None if information is None else np.asarray(lapack.dtrtri(cholesky(information))[0])

    def _score_product(self) -> Floats | None:
        curvature, chart = self.curvature, self.curvature.chart
        information = chart.score_product(curvature.rows, curvature.weights)
        if self.inputs.specification.prior.any():
            information += curvature.information.of_prior
        if count_eigenvalues_above(chart.whiten(information), _SINGULAR) == len(chart):
            return information
        n_clusters = self.inputs.rows.n_clusters
        units = f"{len(curvature.weights):,} distinct rows" if n_clusters is None else f"{n_clusters:,} clusters"
        warn(
            f"Standard errors are withheld: the scores of {units} do not span {len(chart):,} parameters. "
            f"Use {option('method', 'observed')}.",
            UncertaintyWarning,
        )
        return None

    @cached_property
    def _replicates(self) -> Replicates:
        if self.method == "jackknife":
            return jackknife(self.curvature, self._workers)
        return bootstrap(self.curvature, self._n_replicates, self._rng, self._workers)


def _use_bootstrap() -> str:
    return f"Use {option('method', 'bootstrap')}."
