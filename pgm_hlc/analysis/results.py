"""A fitted model with its rows, and all that its errors rest on, each computed once and only when it is needed."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar, get_args

import numpy as np
from pgmpy.base import DAG
from scipy import sparse
from scipy.linalg import cholesky, lapack

from ..core.entries import refuse_gap_codes
from ..core.fit import Fit
from ..core.pgmpy_io import read_fit
from ..core.provenance import read_record
from ..core.record import reconcile
from ..core.schema import Schema, ordinal_columns
from ..data.formulas import columns_among
from ..data.impossible import warn_of_impossible
from ..data.rows import Rows
from ..data.sample import LocalData, Sample, as_lasting_sample, as_sample, with_frame
from ..data.weights import Weights, WeightType
from ..engine.observations import Observations
from ..families.specification import Specification
from ..inference.chart import Chart
from ..inference.criteria import criteria
from ..inference.information import Information, count_eigenvalues_above
from ..inference.inverse import estimate_variances
from ..inference.likelihood import Likelihood
from ..inference.preconditioner import approximate_root
from ..support.alerts import warn
from ..support.arguments import Seed, read_count, read_seed
from ..support.arrays import Bools, Floats, Ints
from ..support.blas import blas_threads_for
from ..support.limits import MAX_DENSE_PARAMETERS, MAX_PAIRS_OF_ENTRIES, check_limit
from ..support.options import option
from ..support.progress import start_workers
from ..support.wording import listing
from ..support.workers import Workers
from .derivatives import Function, jacobian
from .rank import Identification, identify
from .resampling import Replicates, bootstrap, jackknife
from .wald import interval, is_constant, positive_interval, share_interval

Method = Literal["observed", "score_product", "sandwich", "bootstrap", "jackknife"]
Value = TypeVar("Value")

# The log-likelihood that one EM step may still gain. Twice this moves the estimates by a standard error.
_NEGLIGIBLE_GAIN = 0.25
_SINGULAR = 1e-10  # as a share of the complete-data information


class UncertaintyWarning(UserWarning):
    """Standard errors or p-values are withheld, or cannot be trusted."""


class ErrorMethod(NamedTuple):
    """How errors are found, as `Results.choose_method` has checked it. Only the bootstrap needs more than a name."""

    name: Method
    n_replicates: int = 0
    seed: Seed = None


class DistinctRows(NamedTuple):
    """Rows of which the equal ones are merged."""

    observations: Observations
    weights: Floats
    place_of_row: Ints

    def merge(self, values: Floats) -> Floats:
        """Sum a value for each row into a value for each distinct row."""
        return np.bincount(self.place_of_row, values).astype(np.float64)


class Results:
    """A fitted model with its data. Analyses that are given it as their `data` share the costly work.

    It keeps the encoded rows, the Hessian and its inverse, the covariance of the scores, the check of identification
    and any replicates. Each is computed when it is first needed. With another model, or with this one once it has
    changed, it stands for its `sample`.

    Parameters
    ----------
    model
        A fitted `LatentTreeModel`, or any tree-shaped network.
    data, sample_weight, weight_type
        Those of the fit, as for `fit_statistics`. The data may be a `Sample`, with strata and clusters.

    Attributes
    ----------
    model, sample
        The model, and the data as a `Sample`.
    fit, rows
        The model's arrays as they were then, and the rows that count for it.

    Examples
    --------
    >>> from pgm_hlc import HLCModel, analysis, datasets
    >>> data = datasets.load("values")
    >>> model = HLCModel.latent_class(list("ABCD"), 2).fit(data)
    >>> results = Results(model, data)
    >>> errors = analysis.standard_errors(model, results)
    >>> analysis.identification(model, results).identified  # with the same Hessian
    True
    """

    def __init__(
        self, model: DAG, data: LocalData, sample_weight: Weights = None, *, weight_type: WeightType = None
    ) -> None:
        fit = read_fit(model)
        sample = as_lasting_sample(data, sample_weight, weight_type)
        self._keep(model, sample, fit, _read_rows(model, fit, sample, needs_n=True, needs_the_fit=True))

    def _keep(self, model: DAG, sample: Sample, fit: Fit, rows: Rows) -> None:
        self.model = model
        self.sample = sample
        self.fit = fit
        self.rows = rows
        self._workers: Workers | None = None
        self._replicates: dict[ErrorMethod, Replicates] = {}
        self._remembered: dict[Hashable, Any] = {}

    @classmethod
    def _of_rows(cls, model: DAG, sample: Sample, fit: Fit, rows: Rows) -> Results:
        results = cls.__new__(cls)
        results._keep(model, sample, fit, rows)
        return results

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave behind the threads, and the matrices that can be computed again."""
        return self._of_rows, (self.model, self.sample, self.fit, self.rows)

    def __repr__(self) -> str:
        return f"<Results: {self.specification.n_parameters:,} parameters, {len(self.rows):,} rows>"

    def snapshot(self) -> Results:
        """Return these results for a copy of the model, which later changes to the model do not reach.

        Returns
        -------
        Results
            They share the Hessian, and all that has been computed so far.
        """
        snapshot = Results.__new__(Results)
        vars(snapshot).update(vars(self), _information=self._information, model=deepcopy(self.model))
        return snapshot

    def describes(self, model: DAG) -> bool:
        """Return whether these are the results of a model as it is now.

        Parameters
        ----------
        model
            Any fitted model.

        Returns
        -------
        bool
            False for another model, and for this one if it has been refitted, renamed or edited.
        """
        return model is self.model and self._has_fit(read_fit(model))

    def _has_fit(self, now: Fit) -> bool:
        then = self.fit
        return now is then or (
            list(now.schema.parents.items()) == list(then.schema.parents.items())
            and now.schema.states == then.schema.states
            and now.schema.latents == then.schema.latents
            and now.schema.declarations.meaning == then.schema.declarations.meaning
            and np.array_equal(now.theta, then.theta)
            and np.array_equal(now.specification.free, then.specification.free)
            and np.array_equal(now.specification.prior, then.specification.prior)
        )

    # The model and its rows

    @property
    def schema(self) -> Schema:
        """The model's nodes, their states, and what it declares."""
        return self.fit.schema

    @property
    def specification(self) -> Specification:
        """The model's blocks of parameters, with what the fit held fixed and its prior."""
        return self.fit.specification

    @property
    def theta(self) -> Floats:
        """The model's parameters as one vector."""
        return self.fit.theta

    @cached_property
    def distinct(self) -> DistinctRows:
        """The rows, with the equal ones merged."""
        examples, place_of_row = self.rows.observations.distinct(self.schema.tree)
        weights = np.bincount(place_of_row, self.rows.weights).astype(np.float64)
        return DistinctRows(self.rows.observations.take(examples), weights, place_of_row)

    @cached_property
    def row_log_likelihoods(self) -> Floats:
        """The log-likelihood of each row that counts."""
        return self.fit.distribution.log_likelihoods(self.rows.observations, self.rows.weights)

    @property
    def log_likelihood(self) -> float:
        """The weighted sum of the rows' log-likelihoods."""
        return float(self.rows.weights @ self.row_log_likelihoods)

    @property
    def criteria(self) -> dict[str, float]:
        """The values of `fit_statistics` that need no saturated model."""
        warn_of_impossible(self.rows.frame, np.isneginf(self.row_log_likelihoods), "The log-likelihood is -inf.")
        log_likelihood = self.log_likelihood
        n_parameters = self.specification.n_parameters
        n_clusters = self.rows.n_clusters
        found = {"log_likelihood": log_likelihood, "n_parameters": n_parameters, "n": self.rows.n}
        found |= criteria(log_likelihood, n_parameters, self.rows.n)
        if n_clusters is not None:
            of_clusters = criteria(log_likelihood, n_parameters, n_clusters)
            found["n_clusters"] = n_clusters
            found |= {f"{name}_clusters": of_clusters[name] for name in ("bic", "sabic", "caic")}
        return found

    def posterior(self, latent: int) -> Floats:
        """Return the probabilities of a latent's classes in the rows that count.

        Parameters
        ----------
        latent
            Its number in the `schema`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            Given each row's answers.
        """
        return self.fit.distribution.posteriors(self.rows.observations, [latent], self.rows.weights)

    # The information

    @property
    def workers(self) -> Workers:
        """The threads of the analysis that is running, or else one."""
        return self._workers or Workers()

    @property
    def information(self) -> Information:
        """The slope and the curvature of the likelihood at the fit. It computes its Hessian once."""
        self._information.workers = self.workers
        return self._information

    def information_for(self, model: DAG, workers: Workers) -> Information:
        """Return `information` or, if `model` is another or has changed, its own on the same sample.

        Parameters
        ----------
        model
            Any fitted model.
        workers
            The threads that it may use.

        Returns
        -------
        Information
            The slope and the curvature of its likelihood.
        """
        results = read_results(model, self, None, None)
        with lending(workers, results):
            return results.information

    @cached_property
    def _information(self) -> Information:
        rows, weights, _ = self.distinct
        return Information(Likelihood.of(self.specification, rows, weights, self.workers), self.theta, self.workers)

    @property
    def chart(self) -> Chart:
        """The coordinates of the information, which hold what is fixed or on the boundary."""
        return self._information.chart

    @property
    def is_large(self) -> bool:
        """Whether a matrix over all pairs of parameters is out of reach."""
        return self.specification.n_parameters > MAX_DENSE_PARAMETERS

    def refuse_large(self, remedy: str = "Use fewer states or columns.") -> None:
        """Raise a ValueError if the model `is_large`.

        Parameters
        ----------
        remedy
            The end of the message.
        """
        reason = f"This result needs a matrix over all pairs of them. {remedy}"
        check_limit("The model", self.specification.n_parameters, "parameters", MAX_DENSE_PARAMETERS, reason)

    @cached_property
    def identification(self) -> Identification:
        """The result of `identification`."""
        return identify(self)

    @cached_property
    def root(self) -> Floats:
        """The inverse of an identified model's information is `root @ root.T`."""
        return _inverse_root(self.information.observed)

    @cached_property
    def _rough_root(self) -> sparse.csr_array:
        """The sparse stand-in for `root` in a large model."""
        return approximate_root(self.information)

    @cached_property
    def score_covariance(self) -> Floats:
        """How the total score varies from sample to sample, under the weights and the design."""
        rows = self.rows
        units = rows.units
        if units is None or not rows.has_design:
            # The weights are squared before merging: two equal rows are two draws, not one of twice the weight.
            return self.chart.score_product(self.distinct.observations, self.distinct.merge(rows.variance_weights))
        totals = self.chart.unit_scores(rows.observations, rows.weights, units.unit_of_row)
        deviations = units.deviations(np.pad(totals, ((0, units.n_units - len(totals)), (0, 0))))
        return deviations.T @ deviations

    @cached_property
    def _score_product_root(self) -> Floats | None:
        """The same as `root` for the outer product of the scores, or None if that is singular."""
        chart = self.chart
        with blas_threads_for(len(chart)):
            product = chart.score_product(self.distinct.observations, self.distinct.weights)
            if self.specification.prior.any():
                product += self.information.of_prior
            is_regular = count_eigenvalues_above(chart.whiten(product), _SINGULAR) == len(chart)
        return _inverse_root(product) if is_regular else None

    # Errors of any smooth function of theta

    def choose_method(self, method: Method | None = None, n_replicates: int = 500, seed: Seed = 0) -> ErrorMethod:
        """Check that a method suits the rows and the model. If its errors are withheld, a warning says why.

        Parameters
        ----------
        method, n_replicates, seed
            As for `standard_errors`.

        Returns
        -------
        ErrorMethod
            What `covariance`, `errors` and `intervals` take.
        """
        rows = self.rows
        if method is None:
            method = "sandwich" if rows.is_sampling or rows.has_design else "observed"
        if method not in get_args(Method):
            raise ValueError(f"method must be one of {listing(get_args(Method))}, not {method!r}.")
        _ = rows.units  # which refuses a design that has no variance, before any work
        if method in ("observed", "score_product"):
            rows.require_independent(option("method", method), f"Use {option('method', 'sandwich')}.")
        if method in ("score_product", "sandwich"):
            self.refuse_large(_use_bootstrap())
        n_replicates = read_count("n_replicates", n_replicates, least=2)
        read_seed(seed)
        if supports_errors(self) and method == "score_product" and self._score_product_root is None:
            n_clusters = rows.n_clusters
            n_distinct = len(self.distinct.weights)
            units = f"{n_distinct:,} distinct rows" if n_clusters is None else f"{n_clusters:,} clusters"
            warn(
                f"Standard errors are withheld: the scores of {units} do not span {len(self.chart):,} parameters. "
                f"Use {option('method', 'observed')}.",
                UncertaintyWarning,
            )
        return ErrorMethod(method, n_replicates, seed) if method == "bootstrap" else ErrorMethod(method)

    def covariance(self, function: Function, method: ErrorMethod | None = None) -> Floats:
        """Return the sampling covariance of some quantities, by the delta method or by replicates.

        Parameters
        ----------
        function
            Turns a matrix with a `theta` in each row into one with the quantities in each row.
        method
            From `choose_method`, and by default its default. The delta method holds what is fixed or on the boundary.

        Returns
        -------
        ndarray of shape (n_quantities, n_quantities)
            It is NaN where errors are withheld.
        """
        method = method or self.choose_method()
        if method.name == "observed":
            self.refuse_large(_use_bootstrap())
        left, right = self._factors(function, method)
        product = left @ right.T
        return (product + product.T) / 2

    def errors(self, function: Function, method: ErrorMethod | None = None) -> Floats:
        """Return the standard errors of some quantities.

        Parameters
        ----------
        function, method
            As for `covariance`.

        Returns
        -------
        ndarray of shape (n_quantities,)
            They are NaN where errors are withheld.
        """
        method = method or self.choose_method()
        if method.name == "observed" and self.is_large:
            return self._errors_without_matrix(function)
        return np.asarray(np.sqrt(np.maximum(np.vecdot(*self._factors(function, method)), 0)))

    def intervals(
        self,
        function: Function,
        confidence: float,
        is_share: Bools | bool = False,
        is_positive: Bools | bool = False,
        method: ErrorMethod | None = None,
    ) -> tuple[Floats, Floats, Floats]:
        """Return the standard errors of some quantities, and their intervals.

        Parameters
        ----------
        function
            As for `covariance`.
        confidence
            The level of the intervals.
        is_share, is_positive
            Which intervals are symmetric on the logit scale, and which on the log scale.
        method
            As for `covariance`.

        Returns
        -------
        tuple of ndarray
            The errors, the lower ends and the upper ends. All are NaN for a quantity that no free parameter moves.
        """
        method = method or self.choose_method()
        [estimates] = function(self.theta[None])
        errors = self.errors(function, method)
        is_held = is_constant(estimates, errors)
        errors[is_held] = np.nan
        df = self.rows.design_df
        if method.name == "bootstrap" and self.identification.identified and df == np.inf:
            tails = [(1 - confidence) / 2, (1 + confidence) / 2]
            ends = np.quantile(function(self._replicate(method).thetas), tails, axis=0)
            lower, upper = np.where(is_held, np.nan, ends)
            return errors, lower, upper
        shares, positives, others = (
            each(estimates, errors, confidence, df) for each in (share_interval, positive_interval, interval)
        )
        lower, upper = np.where(is_share, shares, np.where(is_positive, positives, others))
        return errors, lower, upper

    def _replicate(self, method: ErrorMethod) -> Replicates:
        if method not in self._replicates:
            if method.name == "jackknife":
                self._replicates[method] = jackknife(self)
            else:
                self._replicates[method] = bootstrap(self, method.n_replicates, read_seed(method.seed))
        return self._replicates[method]

    def _factors(self, function: Function, method: ErrorMethod) -> tuple[Floats, Floats]:
        """Return two matrices with a row for each quantity. The covariance is `left @ right.T`."""
        if not self.identification.identified:
            root = None
        elif method.name in ("bootstrap", "jackknife"):
            thetas, scales, centre = self._replicate(method)
            values = function(thetas)
            deviations = (values - (values.mean(axis=0) if centre is None else function(centre[None]))).T
            return deviations * scales, deviations
        else:
            root = self._score_product_root if method.name == "score_product" else self.root
        if root is None or not len(root):
            constant = np.full((function(self.theta[None]).shape[1], 1), np.nan if root is None else 0.0)
            return constant, constant
        with blas_threads_for(len(root)):
            responses = jacobian(function, self.fit.quantities, self.chart, self.workers) @ root
            if method.name != "sandwich":
                return responses, responses
            responses = responses @ root.T
            return responses @ self.score_covariance, responses

    def _errors_without_matrix(self, function: Function) -> Floats:
        n_pairs = int(np.square(np.diff(self.chart.tree.distribution_at)).sum())
        check_limit(
            "The model", n_pairs, "pairs of entries in one distribution", MAX_PAIRS_OF_ENTRIES, _use_bootstrap()
        )
        slopes = jacobian(function, self.fit.quantities, self.chart, self.workers)
        variances = estimate_variances(self.information, slopes, self._rough_root)
        if variances is None:
            reason = "Without one, the classes are too uncertain for errors that are accurate to 1%."
            self.refuse_large(f"{reason} {_use_bootstrap()}")
        assert variances is not None
        return np.sqrt(variances)


AnalysisData: TypeAlias = LocalData | Results


def read_results(
    model: DAG,
    data: AnalysisData,
    sample_weight: Weights,
    weight_type: WeightType,
    *,
    needs_n: bool = True,
    needs_the_fit: bool = True,
) -> Results:
    """Return the results that an analysis's first arguments describe.

    If the analysis `needs_n`, the type of the weights must be known. If it `needs_the_fit`, they must be the fit's.
    """
    fit = read_fit(model)
    for misplaced in (data, sample_weight):
        if isinstance(misplaced, str) and misplaced in fit.schema.latents:
            raise TypeError(f"{misplaced!r} stands in the place of data or sample_weight. Pass latent={misplaced!r}.")
    sample = read_sample(data, sample_weight, weight_type)
    if isinstance(data, Results) and sample is data.sample and model is data.model and data._has_fit(fit):
        return data
    return Results._of_rows(model, sample, fit, _read_rows(model, fit, sample, needs_n, needs_the_fit))


def read_sample(data: AnalysisData, sample_weight: Weights = None, weight_type: WeightType = None) -> Sample:
    """Return the sample alone, for an analysis that fits other models to it."""
    return as_sample(data.sample if isinstance(data, Results) else data, sample_weight, weight_type)


def sample_as_fitted(results: Results) -> Sample:
    """Return the sample without the categoricals by which a refit would code a covariate or a scale anew."""
    schema = results.schema
    frame = results.sample.frame
    covariates = [name for design in schema.designs.values() for name in columns_among(design.formula, frame.columns)]
    coded = [name for name in {*covariates, *ordinal_columns(schema.declarations)} if frame[name].dtype == "category"]
    return with_frame(results.sample, frame.astype(dict.fromkeys(coded, object))) if coded else results.sample


def _read_rows(model: DAG, fit: Fit, sample: Sample, needs_n: bool, needs_the_fit: bool) -> Rows:
    refuse_gap_codes(model, sample)
    rows = reconcile(sample.rows(fit.schema.reader), read_record(model), needs_the_fit)
    return (rows.with_known_type() if needs_n else rows).announced()


def remember(results: Results, compute: Callable[[Results], Value]) -> Value:
    """Return `compute(results)`, which is called only the first time. The caller must not change the value."""
    if compute not in results._remembered:
        results._remembered[compute] = compute(results)
    value: Value = results._remembered[compute]
    return value


def read_described(model: DAG, data: AnalysisData | None, sample_weight: Weights, weight_type: WeightType) -> Fit:
    """Return the fit, for an analysis of the model alone. That describes `data` only if the model is a fit to it."""
    if data is None:
        if sample_weight is not None:
            raise ValueError("sample_weight needs data. To describe the model alone, leave out both.")
        return read_fit(model)
    results = read_results(model, data, sample_weight, weight_type, needs_n=False, needs_the_fit=False)
    if results.rows.weight_type is None:  # The fit is a maximum at any scale of the weights, and this is the mildest.
        results = Results._of_rows(model, results.sample, results.fit, results.rows.typed("sampling"))
    with working(1, False, "", results):
        if results.information.step_gain > _NEGLIGIBLE_GAIN:
            warn(
                "This result describes the model, which is not at a maximum of this data's likelihood. To describe "
                "these rows and weights, refit it to them. To describe the model as it is, leave out data.",
                UserWarning,
            )
    return results.fit


@contextmanager
def working(n_jobs: int | None, show_progress: bool, title: str, *all_results: Results) -> Iterator[Workers]:
    """Start threads and a progress bar, on which these results compute whatever the block asks of them."""
    with start_workers(n_jobs, show_progress, title) as workers, lending(workers, *all_results):
        yield workers


@contextmanager
def lending(workers: Workers, *all_results: Results) -> Iterator[None]:
    """Do the same with threads that are already running."""
    before = [results._workers for results in all_results]
    for results in all_results:
        results._workers = workers
    try:
        yield
    finally:
        for results, own in zip(all_results, before, strict=True):
            results._workers = own


def supports_errors(results: Results) -> bool:
    """Return whether the fit has standard errors. If not, a warning says why."""
    warn_unless_stationary(results)
    found = results.identification
    if not found.identified:
        warn(f"Standard errors are withheld. {' '.join(found.messages)}", UncertaintyWarning)
    return found.identified


def warn_unless_stationary(results: Results) -> None:
    gain = results.information.step_gain
    if gain > _NEGLIGIBLE_GAIN:
        warn(
            f"The model is not at a maximum of this data's likelihood: one EM step gains about {gain:.2g}. The "
            "errors assume that it is. Pass the data and the weights of the fit, and fit to convergence.",
            UncertaintyWarning,
        )


def _inverse_root(information: Floats) -> Floats:
    if not len(information):
        return np.empty((0, 0))
    with blas_threads_for(len(information)):
        return np.asarray(lapack.dtrtri(cholesky(information))[0])


def _use_bootstrap() -> str:
    return f"Use {option('method', 'bootstrap')}."
