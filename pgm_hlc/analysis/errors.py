"""How well the data determines a model's parameters: their errors, their covariance, and their identification."""

from __future__ import annotations

import numpy as np
import pandas as pd
from pgmpy.base import DAG

from ..data.weights import Weights, WeightType
from ..support.arguments import Seed
from ..support.arrays import Bools
from ..support.limits import MAX_DENSE_PARAMETERS, check_limit
from .rank import Identification
from .results import AnalysisData, Method, Results, read_results, working
from .wald import read_confidence


def standard_errors(
    model: DAG,
    data: AnalysisData,
    sample_weight: Weights = None,
    *,
    weight_type: WeightType = None,
    method: Method | None = None,
    confidence: float = 0.95,
    n_replicates: int = 500,
    seed: Seed = 0,
    n_jobs: int | None = -1,
    show_progress: bool = True,
) -> pd.DataFrame:
    """Standard errors and intervals for all of a model's parameters.

    Parameters
    ----------
    model
        A fitted `LatentTreeModel`, or any tree-shaped network.
    data, sample_weight, weight_type
        Those of the fit, as for `fit_statistics`. The data may be a `Sample`, with strata and clusters.
    method
        "observed" inverts the Hessian, and "score_product" the outer product of the rows' scores, as poLCA does. Both
        assume independent rows. "sandwich" combines the two, and holds under sampling weights, a design or a wrong
        model. "bootstrap" and "jackknife" refit the model to resampled rows, or clusters within strata. The default is
        "sandwich" for sampling weights or a design, and else "observed". All respect the fit's fixed tables and prior.
    confidence
        The level of the intervals. They are symmetric on the logit scale for probabilities, and on the log scale for
        variances and rates. A design or a multilevel model gets t quantiles, and otherwise the bootstrap percentiles.
    n_replicates, seed
        For the bootstrap.
    n_jobs, show_progress
        The number of threads, or -1 for one per core, and whether to show a progress bar.

    Returns
    -------
    DataFrame
        The rows and columns of `model.parameters()`, with `se`, `lower`, `upper` and `boundary`. A probability on the
        `boundary`, at 0 or 1, has NaN for its error and interval, as has any effect that involves one, and a rate
        of 0. So has a fixed parameter, and with an `UncertaintyWarning` all of a model that is not identified.

    Examples
    --------
    >>> from pgm_hlc import HLCModel, datasets
    >>> data = datasets.load("values")
    >>> model = HLCModel.latent_class(list("ABCD"), 2).fit(data)
    >>> standard_errors(model, data)[["estimate", "se"]].round(2).iloc[0].to_dict()
    {'estimate': 0.72, 'se': 0.06}
    """
    results = read_results(model, data, sample_weight, weight_type)
    confidence = read_confidence(confidence)
    quantities = results.fit.quantities
    is_share = quantities.links == "logit"
    is_positive = quantities.links == "log"
    with working(n_jobs, show_progress, "Standard errors", results):
        chosen = results.choose_method(method, n_replicates, seed)
        found = results.intervals(quantities.values, confidence, is_share, is_positive, chosen)
    boundary, is_fixed = _find_held(results)
    errors, lower, upper = np.where(boundary | is_fixed, np.nan, found)
    return results.fit.parameters().assign(se=errors, lower=lower, upper=upper, boundary=boundary)


def covariance_matrix(
    model: DAG,
    data: AnalysisData,
    sample_weight: Weights = None,
    *,
    weight_type: WeightType = None,
    method: Method | None = None,
    n_replicates: int = 500,
    seed: Seed = 0,
    n_jobs: int | None = -1,
    show_progress: bool = True,
) -> pd.DataFrame:
    """The sampling covariance of a model's estimates, for contrasts and tests of your own.

    Parameters
    ----------
    model, data, sample_weight, weight_type, method, n_replicates, seed, n_jobs, show_progress
        As for `standard_errors`.

    Returns
    -------
    DataFrame
        A row and a column for each row of `standard_errors`, in its order and indexed by its labels. It is NaN where
        the error is. Probabilities sum to 1, so the matrix is singular.

    Examples
    --------
    >>> from pgm_hlc import HLCModel, datasets
    >>> data = datasets.load("values")
    >>> covariance_matrix(HLCModel.latent_class(list("ABCD"), 2).fit(data), data).shape
    (18, 18)
    """
    results = read_results(model, data, sample_weight, weight_type)
    quantities = results.fit.quantities
    check_limit("The model", len(quantities.labels), "estimates", MAX_DENSE_PARAMETERS, "Use standard_errors.")
    with working(n_jobs, show_progress, "Covariance matrix", results):
        covariance = results.covariance(quantities.values, results.choose_method(method, n_replicates, seed))
    is_held = np.logical_or(*_find_held(results))
    covariance[is_held] = covariance[:, is_held] = np.nan
    labels = pd.MultiIndex.from_frame(quantities.labels)
    return pd.DataFrame(covariance, index=labels, columns=labels)


def identification(
    model: DAG,
    data: AnalysisData,
    sample_weight: Weights = None,
    *,
    weight_type: WeightType = None,
    n_jobs: int | None = -1,
    show_progress: bool = True,
) -> Identification:
    """Check that no other tables nearby fit as well, and that no class is empty or a copy of another.

    Having fewer parameters than cells is not enough, so this finds the rank of the model's Jacobian under the data's
    patterns of gaps, and then the curvature of the likelihood at the fit. Above 10,000 parameters it can only confirm
    that a model is identified, and raises a ValueError where it cannot.

    Parameters
    ----------
    model
        A fitted `LatentTreeModel`, or any tree-shaped network.
    data, sample_weight, weight_type
        Those of the fit, as for `fit_statistics`. The data may be a `Sample`.
    n_jobs, show_progress
        The number of threads, or -1 for one per core, and whether to show a progress bar.

    Returns
    -------
    Identification
        Whether the model is `identified`, and if not, why.

    Examples
    --------
    >>> from pgm_hlc import HLCModel, datasets
    >>> data = datasets.load("values")
    >>> model = HLCModel.latent_class(list("ABCD"), 2).fit(data)
    >>> print(identification(model, data))
    The model is identified, with 9 parameters.
    """
    results = read_results(model, data, sample_weight, weight_type)
    with working(n_jobs, show_progress, "Identification", results):
        return results.identification


def _find_held(results: Results) -> tuple[Bools, Bools]:
    """Return which quantities are on the boundary, and which are fixed."""
    fit = results.fit
    chart = results.chart
    is_fixed = fit.quantities.are_fixed(fit.specification.fixed_nodes)
    return fit.quantities.are_on_boundary(fit.theta, chart.boundary, chart.along_boundary()) & ~is_fixed, is_fixed
