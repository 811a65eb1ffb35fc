"""The classes of a latent: their sizes, what they look like, and how surely rows fall into them."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple, get_args

import numpy as np
import pandas as pd
from pgmpy.base import DAG

from ..core.fit import Fit
from ..core.pgmpy_io import check_nodes
from ..core.population import PopulationView
from ..data.columns import plain_index
from ..data.impossible import warn_of_impossible
from ..data.weights import Weights, WeightType
from ..inference.margins import Unit
from ..support.arrays import Floats, Ints
from ..support.options import option
from ..support.wording import listing
from .latents import choose_latent, classes_of
from .results import AnalysisData, Results, read_described, read_results


def class_sizes(
    model: DAG,
    data: AnalysisData | None = None,
    sample_weight: Weights = None,
    latent: Hashable | None = None,
    *,
    weight_type: WeightType = None,
    by_group: bool = False,
    unit: Unit | None = None,
) -> pd.DataFrame:
    """How large each class of a latent is.

    Parameters
    ----------
    model
        A fitted tree-shaped network.
    data, sample_weight, weight_type
        Optionally, rows to count, as for `fit_statistics`.
    latent
        Which latent, if the model has several.
    by_group
        Whether to give the sizes within each of the model's groups, with a row per (group, class).
    unit : {"rows", "clusters"}, optional
        In a multilevel model, whether every row counts alike, or every cluster however many rows it has. By default
        the rows' classes count rows, and the upper latent's count clusters.

    Returns
    -------
    DataFrame
        A row per class, with its `share` of the population according to the model. Given `data`, `expected` sums the
        rows' probabilities of the class, and `assigned` counts the rows for which it is the most probable. In a
        multilevel model all three are in the `unit`, which `columns.name` states.

    Examples
    --------
    >>> from pgm_hlc import HLCModel, datasets
    >>> data = datasets.load("values")
    >>> model = HLCModel.latent_class(list("ABCD"), 2).fit(data)
    >>> class_sizes(model)["share"].round(2).tolist()
    [0.72, 0.28]
    """
    if data is None:
        results = None
        fit = read_described(model, None, sample_weight, weight_type)
    else:
        results = read_results(model, data, sample_weight, weight_type, needs_the_fit=False)
        fit = results.fit
    node = choose_latent(fit.schema, latent)
    groups = fit.schema.groups.labels
    if by_group and not groups:
        raise ValueError(f"The model has no groups, so leave out by_group, or fit it with {option('group')}.")
    population = PopulationView(fit, unit=_read_unit(fit, node, unit))
    own = population.in_fit.index(node)
    classes = classes_of(fit.schema, node)
    if by_group:
        index = pd.MultiIndex.from_product([plain_index(*groups).rename("group"), classes])
        sizes = pd.DataFrame({"share": population.margins_by_group(own).ravel()}, index)
    else:
        sizes = pd.DataFrame({"share": population.margin(own)}, classes)
    if results is not None:
        units = classify_units(results, node, unit)
        counts = np.array([units.counts(group) for group in range(len(groups))] if by_group else [units.counts()])
        sizes = sizes.assign(expected=counts.sum(axis=2).ravel(), assigned=counts.sum(axis=1).ravel())
    if fit.specification.upper is not None:
        counted = unit or ("clusters" if node == fit.specification.upper else "rows")
        is_alike = results is None or counted == population.unit
        sizes.columns.name = f"of {population.unit}" if is_alike else "shares of clusters, and counts of rows"
    return sizes


def _read_unit(fit: Fit, latent: int, unit: Unit | None) -> Unit:
    upper = fit.specification.upper
    if unit is None:
        return "clusters" if latent == upper else "rows"
    if unit not in get_args(Unit):
        raise ValueError(f"unit must be one of {listing(get_args(Unit))}, not {unit!r}.")
    if fit.known_unit(unit) != unit:
        raise ValueError(
            f"The model has no clusters, so leave out unit, or fit it with {option('nested_in')}."
            if upper is None
            else "The model comes from a file of version 2, which does not hold its shares of rows. Refit it."
        )
    return unit


def class_profiles(
    model: DAG,
    data: AnalysisData | None = None,
    sample_weight: Weights = None,
    latent: Hashable | None = None,
    *,
    weight_type: WeightType = None,
    columns: Iterable[Hashable] | None = None,
    group: Any = None,
) -> pd.DataFrame:
    """What each class of a latent looks like: the probability of each answer, and the mean of each number.

    Parameters
    ----------
    model
        A fitted tree-shaped network.
    data, sample_weight, weight_type
        Optional, since the result follows from the model alone. A warning says if the model is not a fit to them.
    latent
        Which latent, if the model has several.
    columns
        Any nodes. By default the columns next to the latent or, if it has none, the latents next to it.
    group
        One of the model's groups. By default each class is pooled over its groups.

    Returns
    -------
    DataFrame
        A row per (column, state), and a column per class. A measurement or a count has the states "mean" and "sd".
        Under covariates, the values are averages over the fitted rows of each class.

    Examples
    --------
    >>> from pgm_hlc import HLCModel, datasets
    >>> data = datasets.load("values")
    >>> model = HLCModel.latent_class(list("ABCD"), 2).fit(data)
    >>> class_profiles(model).loc["A"].round(2).to_numpy().tolist()
    [[0.29, 0.01], [0.71, 0.99]]
    """
    population = PopulationView(read_described(model, data, sample_weight, weight_type), group)
    schema = population.schema
    node = choose_latent(schema, latent)
    if columns is None:
        neighbours = [schema.nodes[other] for other in population.tree.neighbours[node]]
        names = [other for other in neighbours if other not in schema.latents] or neighbours
    else:
        names = [columns] if isinstance(columns, str) else list(columns)
        check_nodes(schema.number, names, "columns")
    if not names:
        raise ValueError(f"There is nothing to profile {schema.nodes[node]!r} by. Name some nodes in columns=.")
    nodes = [schema.number[name] for name in names]
    answers = [
        (name, state)
        for name, other in zip(names, nodes, strict=True)
        for state in (("mean", "sd") if population.is_numeric(other) else schema.states[name])
    ]
    index = pd.MultiIndex.from_frame(pd.DataFrame(answers, columns=["column", "state"], dtype=object))
    return pd.DataFrame(np.hstack(population.profiles(node, nodes)).T, index, classes_of(schema, node))


def relative_entropy(
    model: DAG,
    data: AnalysisData,
    sample_weight: Weights = None,
    latent: Hashable | None = None,
    *,
    weight_type: WeightType = None,
) -> float:
    """1 − (the mean entropy of the rows' posteriors) / log(the number of classes), as Mplus defines its "entropy".

    Parameters
    ----------
    model
        A fitted tree-shaped network.
    data, sample_weight, weight_type
        As for `fit_statistics`, but the type of the weights is not needed.
    latent
        Which latent, if the model has several.

    Returns
    -------
    float
        1 if every row's class is certain, 0 if all classes are always equally likely, and NaN for one class.
    """
    results = read_results(model, data, sample_weight, weight_type, needs_n=False, needs_the_fit=False)
    return classify_units(results, choose_latent(results.schema, latent)).relative_entropy()


def classification_table(
    model: DAG,
    data: AnalysisData,
    sample_weight: Weights = None,
    latent: Hashable | None = None,
    *,
    weight_type: WeightType = None,
) -> pd.DataFrame:
    """The expected number of rows by true class and by most probable class.

    Parameters
    ----------
    model
        A fitted tree-shaped network.
    data, sample_weight, weight_type
        A DataFrame or a `Sample`, its weights, and their type, as for `fit_statistics`.
    latent
        Which latent, if the model has several.

    Returns
    -------
    DataFrame
        A row per true class, and a column per assigned class. What lies off the diagonal is misclassified. For the
        upper latent of a multilevel model, it counts clusters.
    """
    results = read_results(model, data, sample_weight, weight_type, needs_the_fit=False)
    node = choose_latent(results.schema, latent)
    classes = classes_of(results.schema, node)
    return pd.DataFrame(classify_units(results, node).counts(), classes.rename("true"), classes.rename("assigned"))


def average_posteriors(
    model: DAG,
    data: AnalysisData,
    sample_weight: Weights = None,
    latent: Hashable | None = None,
    *,
    weight_type: WeightType = None,
) -> pd.DataFrame:
    """The average posterior probability of each class, among the rows that are assigned to each class.

    Parameters
    ----------
    model, data, sample_weight, latent, weight_type
        As for `classification_table`.

    Returns
    -------
    DataFrame
        A row per assigned class, which sums to 1, as Mplus prints it. It is NaN if no row is assigned to the class.
    """
    table = classification_table(model, data, sample_weight, latent, weight_type=weight_type)
    return (table / table.sum()).T


class _Classified(NamedTuple):
    """The rows that the model allows or, for the upper latent of a multilevel model, the clusters."""

    posterior: Floats  # (unit, class)
    weights: Floats
    groups: Ints | None

    def counts(self, group: int | None = None) -> Floats:
        """(true class, assigned class)"""
        is_assigned = self.posterior.argmax(axis=1)[:, None] == np.arange(self.posterior.shape[1])
        weights = self.weights if group is None else self.weights * (self.groups == group)
        counts: Floats = (self.posterior.T * weights) @ is_assigned
        return counts

    def relative_entropy(self) -> float:
        n_classes = self.posterior.shape[1]
        if n_classes == 1:
            return math.nan
        logs = np.log(np.maximum(self.posterior, np.finfo(float).tiny))  # several times as fast as scipy's `entr`
        return float(1 + (self.weights @ (self.posterior * logs)).sum() / self.weights.sum() / math.log(n_classes))


def classify_units(results: Results, latent: int, unit: Unit | None = None) -> _Classified:
    """Return the rows with their posteriors. By default, the upper latent of a multilevel model has its clusters."""
    posterior = results.posterior(latent)
    rows = results.rows.observations
    impossible = np.isnan(posterior[:, 0])
    if impossible.all():
        raise ValueError("Zeros in the model's tables give every row probability 0. Correct the data or the tables.")
    warn_of_impossible(results.rows.frame, impossible, "They are left out.")
    kept = np.flatnonzero(~impossible)
    weights = results.rows.weights[kept]
    if rows.clusters is not None:
        clusters = rows.clusters[kept]
        if latent == results.specification.upper and unit != "rows":
            examples = kept[np.unique(clusters, return_index=True)[1]]
            return _Classified(posterior[examples], np.ones(len(examples)), None)
        if unit == "clusters":
            weights = weights / np.bincount(clusters, weights)[clusters]
    return _Classified(posterior.take(kept, axis=0), weights, None if rows.groups is None else rows.groups[kept])
