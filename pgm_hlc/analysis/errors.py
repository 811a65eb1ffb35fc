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
from .rates import find_rates, find_zero_rates
from .uncertainty import Method, Uncertainty
from .wald import read_confidence

_CERTAIN = 1 - 1e-6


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
    """Standard errors and intervals for all of a model's probabilities, means, variances, covariances and slopes.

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
        `boundary`, at 0 or 1, has NaN for its error and interval, as has an intercept that involves one, and a rate
        of 0. So has a fixed entry, and with an `UncertaintyWarning` all of a model that is not identified.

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
    table = quantities.tabulate(inputs.tables)
    kinds, is_count = _kinds(table), find_rates(inputs)
    found = uncertainty.intervals(
        quantities.values, confidence, kinds == "probability", is_count | (kinds == "variance")
    )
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


def _kinds(labels: pd.DataFrame) -> np.ndarray:
    return labels["kind"].to_numpy() if "kind" in labels else np.full(len(labels), "probability")


def _find_held(uncertainty: Uncertainty) -> tuple[Bools, Bools]:
    """Which quantities are on the boundary, and which are fixed. Marked entries show where each one comes from."""
    inputs, boundary = uncertainty.inputs, uncertainty.curvature.chart.boundary
    specification, quantities, declared = inputs.specification, inputs.fitted.quantities, inputs.schema.declarations
    tree, kinds = specification.tree, _kinds(quantities.labels)
    is_fixed = tree.entries_of(specification.fixed_nodes) & tree.is_probability
    marked = np.where(is_fixed, -1, inputs.tables)
    with_zeros, with_gaps = quantities.values(np.where(boundary, np.array([[0], [np.nan]]), marked))
    # The answer of a dependent item is a sum of entries, which is 1 if all others are on the boundary.
    summed = {node for members in (*declared.dependent, *declared.joint) for node in members}
    is_certain = np.array([node in summed for node in quantities.labels["node"]]) & (with_zeros > _CERTAIN)
    is_probability = kinds == "probability"
    is_at_an_end = (is_probability & ((with_zeros == 0) | is_certain)) | find_zero_rates(inputs)
    return is_at_an_end | ((kinds == "intercept") & np.isnan(with_gaps)), is_probability & (with_zeros < 0)
