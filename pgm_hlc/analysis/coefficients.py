"""The parameters of growth curves and of regressions, as a paper reports them."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from typing import Any

import numpy as np
import pandas as pd
from pgmpy.base import DAG

from ..core.declarations import read_declarations
from ..data.weights import Weights
from .errors import standard_errors
from .results import AnalysisData, read_results
from .wald import two_sided_p

_NAMES = ["node", "group", "state", "kind", "term"]


def growth_parameters(model: DAG, data: AnalysisData, sample_weight: Weights = None, **settings: Any) -> pd.DataFrame:
    """The means, slopes and variances of a model's growth curves, with their errors.

    Parameters
    ----------
    model, data
        A fitted model with a growth curve, and the data of its fit.
    sample_weight, **settings
        As for `standard_errors`, whose other settings include `method` and `confidence`.

    Returns
    -------
    DataFrame
        Those rows of `standard_errors`, with the `p_value` of the test that each is 0, except for a variance. `state`
        names the growth factor, and is None for a wave's residual variance. What all classes share has one row, whose
        `parent_state` is None.

    Examples
    --------
    >>> from pgm_hlc import LatentTreeModel, datasets
    >>> use = datasets.load("marijuana")
    >>> model = LatentTreeModel.latent_growth(list(use), 2, families="poisson").fit(use)
    >>> growth_parameters(model, use)["state"].tolist()
    ['intercept', 'intercept', 'linear', 'linear']
    """
    declared = read_declarations(model)
    if not declared.growth:
        raise ValueError("The model has no growth curve. Build one with LatentTreeModel.latent_growth.")
    nodes = {*declared.growth_of, *(each.waves for each in declared.growth)}
    return _tabulate(model, data, sample_weight, nodes, settings)


def regression_coefficients(
    model: DAG, data: AnalysisData, sample_weight: Weights = None, **settings: Any
) -> pd.DataFrame:
    """The regressions of the measurements and counts that have direct effects, with their errors.

    Parameters
    ----------
    model, data
        A fitted model with such columns, and the data of its fit.
    sample_weight, **settings
        As for `standard_errors`, whose other settings include `method` and `confidence`.

    Returns
    -------
    DataFrame
        As from `growth_parameters`. A count's intercepts and slopes are on the logarithm of its rate.

    Examples
    --------
    >>> from pgm_hlc import LatentTreeModel, datasets
    >>> penguins = datasets.load("penguins")
    >>> effects = {"bill_depth_mm": "bill_length_mm"}
    >>> model = LatentTreeModel.latent_class(effects, 2, families="gaussian", direct_effects=effects).fit(penguins)
    >>> regression_coefficients(model, penguins)["kind"].tolist()
    ['intercept', 'intercept', 'slope', 'variance', 'variance']
    """
    declared = read_declarations(model)
    columns = {name for name in declared.numeric if name in declared.formulas and name not in declared.growth_of}
    if not columns:
        raise ValueError(
            "No measurement or count of the model has direct effects. For those on other columns, see "
            "covariate_effects, and for a growth curve, growth_parameters."
        )
    return _tabulate(model, data, sample_weight, columns, settings)


def _tabulate(
    model: DAG, data: AnalysisData, sample_weight: Weights, nodes: Collection[Hashable], settings: dict[str, Any]
) -> pd.DataFrame:
    results = read_results(model, data, sample_weight, settings.pop("weight_type", None))
    table = standard_errors(model, results, **settings)
    table = table.loc[[node in nodes for node in table["node"]]].query("kind != 'probability'")

    by_name: dict[Hashable, list[int]] = {}
    for place, name in enumerate(table.filter(_NAMES).itertuples(index=False)):
        by_name.setdefault(name, []).append(place)
    estimates = table["estimate"].to_numpy()
    classes = table["parent_state"].to_numpy(copy=True)
    is_kept = np.ones(len(table), dtype=bool)
    for first, *others in by_name.values():
        if others and (estimates[others] == estimates[first]).all():
            classes[first] = None
            is_kept[others] = False

    p_values = two_sided_p(estimates, table["se"].to_numpy(), results.rows.design_df)
    table = table.assign(parent_state=pd.Series(classes, table.index, dtype=object))
    table.insert(table.shape[1] - 1, "p_value", np.where(table["kind"] == "variance", np.nan, p_values))
    return table[is_kept].reset_index(drop=True)
