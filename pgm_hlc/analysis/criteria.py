"""Information criteria, and the fit to the table of all answer patterns."""

from __future__ import annotations

import numpy as np
import pandas as pd
from pgmpy.base import DAG

from ..data.impossible import warn_of_impossible
from ..data.sample import Table
from ..data.weights import Weights, WeightType
from ..inference.criteria import criteria
from .inputs import Inputs, read_inputs
from .saturated import fit_to_table


def fit_statistics(
    model: DAG, data: Table, sample_weight: Weights = None, *, weight_type: WeightType = None
) -> pd.Series[float]:
    """How well a fitted model explains `data`.

    Parameters
    ----------
    model
        A fitted tree-shaped network.
    data
        A DataFrame or a `Sample`. The rows of the fit are refused without the weights of the fit.
    sample_weight
        A column name, or a weight per row.
    weight_type
        "frequency" or "sampling". Weights need it, unless they are those of the fit and had a type there, or the data
        is evidently a frequency table: see `Sample`.

    Returns
    -------
    Series
        `log_likelihood`, `n_parameters`, `n`, and the criteria `aic`, `bic`, `sabic` and `caic`, of which lower is
        better. A multilevel model adds `n_clusters`, and `bic_clusters`, `sabic_clusters` and `caic_clusters` with
        that as N. `g2`, `chi2` and `df` compare the model with the saturated one, within each group. They are NaN for
        numeric columns, covariates, clusters or strata, and for gaps in a table of more than 10,000 cells.

    Examples
    --------
    >>> from pgm_hlc import HLCModel, datasets
    >>> data = datasets.load("values")
    >>> model = HLCModel.latent_class(list("ABCD"), 2).fit(data)
    >>> fit_statistics(model, data)[["n_parameters", "bic", "df"]].round(1).to_dict()
    {'n_parameters': 9.0, 'bic': 1057.3, 'df': 6.0}
    """
    inputs = read_inputs(model, data, sample_weight, weight_type)
    return pd.Series(information_criteria(inputs) | fit_to_table(inputs)._asdict(), dtype=float, name="fit_statistics")


def information_criteria(inputs: Inputs) -> dict[str, float]:
    """Those of `fit_statistics` that need no saturated model."""
    rows, n_parameters = inputs.rows, inputs.specification.n_parameters
    scores = inputs.log_likelihoods()
    warn_of_impossible(rows.frame, np.isneginf(scores), "The log-likelihood is -inf.")
    log_likelihood = float(rows.weights @ scores)
    basics = {"log_likelihood": log_likelihood, "n_parameters": n_parameters, "n": rows.n}
    basics |= criteria(log_likelihood, n_parameters, rows.n)
    if (n_clusters := rows.n_clusters) is None:
        return basics
    of_clusters = criteria(log_likelihood, n_parameters, n_clusters)
    return (
        basics
        | {"n_clusters": n_clusters}
        | {f"{name}_clusters": of_clusters[name] for name in ("bic", "sabic", "caic")}
    )
