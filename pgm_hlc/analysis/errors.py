"""Standard errors, intervals and the covariance matrix of a model's parameters."""

from __future__ import annotations

import numpy as np
import pandas as pd
from pgmpy.base import DAG

from ..data.sample import Table
from ..data.weights import Weights, WeightType
from ..support.arguments import Seed
from ..support.arrays import Bools
from ..support.limits import MAX_DENSE_PARAMETERS, check_limit
from ..support.progress import start_workers
from .inputs import read_inputs
from .uncertainty import Method, Uncertainty
from .wald import read_confidence


def standard_errors(
    model: DAG,
    data: Table,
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
    inputs, confidence = read_inputs(model, data, sample_weight, weight_type), read_confidence(confidence)
    with start_workers(n_jobs, show_progress, "Standard errors") as workers:
        return tabulate_errors(Uncertainty(inputs, workers, method, n_replicates, seed), confidence)


def tabulate_errors(uncertainty: Uncertainty, confidence: float) -> pd.DataFrame:
    """The result of `standard_errors`."""
    inputs, quantities = uncertainty.inputs, uncertainty.inputs.fitted.quantities
    table = inputs.fitted.parameters()
    found = uncertainty.intervals(quantities.values, confidence, quantities.links == "logit", quantities.links == "log")
    boundary, is_fixed = _find_held(uncertainty)
    errors, lower, upper = np.where(boundary | is_fixed, np.nan, found)
    return table.assign(se=errors, lower=lower, upper=upper, boundary=boundary)


def covariance_matrix(
    model: DAG,
    data: Table,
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
    inputs = read_inputs(model, data, sample_weight, weight_type)
    quantities = inputs.fitted.quantities
    check_limit("The model", len(quantities.labels), "estimates", MAX_DENSE_PARAMETERS, "Use standard_errors.")
    with start_workers(n_jobs, show_progress, "Covariance matrix") as workers:
        uncertainty = Uncertainty(inputs, workers, method, n_replicates, seed)
        covariance = uncertainty.covariance(quantities.values)
    is_held = np.logical_or(*_find_held(uncertainty))
    covariance[is_held], covariance[:, is_held] = np.nan, np.nan
    labels = pd.MultiIndex.from_frame(quantities.labels)
    return pd.DataFrame(covariance, index=labels, columns=labels)


def _find_held(uncertainty: Uncertainty) -> tuple[Bools, Bools]:
    """Which quantities are on the boundary, and which are fixed."""
    fit, chart = uncertainty.inputs.fitted, uncertainty.curvature.chart
    is_fixed = fit.quantities.are_fixed(fit.specification.fixed_nodes)
    return fit.quantities.are_on_boundary(fit.theta, chart.boundary, chart.along_boundary()) & ~is_fixed, is_fixed
