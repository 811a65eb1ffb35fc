"""The classes of a latent: their sizes, what they look like, and how surely rows fall into them."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pgmpy.base import DAG

from ..core.pgmpy_io import check_nodes
from ..data.codes import plain_index
from ..data.impossible import warn_of_impossible
from ..data.sample import Table
from ..data.weights import Weights, WeightType
from ..model.population import Population
from ..support.arrays import Floats, Ints
from ..support.options import option
from .curvature import read_described
from .inputs import Inputs, choose_latent, classes_of, read_inputs


def class_sizes(
    model: DAG,
    data: Table | None = None,
    sample_weight: Weights = None,
    latent: Hashable | None = None,
    *,
    weight_type: WeightType = None,
    by_group: bool = False,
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

    Returns
    -------
    DataFrame
        A row per class, with its `share` of the population according to the model. Given `data`, `expected` sums the
        rows' probabilities of the class, and `assigned` counts the rows for which it is the most probable. For
        the upper latent of a multilevel model, all three are of clusters.

    Examples
    --------
    >>> from pgm_hlc import HLCModel, datasets
    >>> data = datasets.load("values")
    >>> model = HLCModel.latent_class(list("ABCD"), 2).fit(data)
    >>> class_sizes(model)["share"].round(2).tolist()
    [0.72, 0.28]
    """
    inputs = None if data is None else read_inputs(model, data, sample_weight, weight_type, needs_the_fit=False)
    fitted = read_described(model, None, sample_weight, weight_type) if inputs is None else inputs.fitted
    schema, node = fitted.schema, choose_latent(fitted.schema, latent)
    if by_group and not schema.context.groups:
        raise ValueError(f"The model has no groups, so leave out by_group, or fit it with {option('group')}.")
    groups, classes = schema.context.groups if by_group else [None], classes_of(schema, node)
    index = pd.MultiIndex.from_product([plain_index(*groups).rename("group"), classes]) if by_group else classes
    sizes = pd.DataFrame({"share": np.concatenate([Population(fitted, each).shares(node) for each in groups])}, index)
    if inputs is None:
        return sizes
    units = classify_units(inputs, node)
    counts = np.array([units.counts(group) for group in range(len(groups))] if by_group else [units.counts()])
    return sizes.assign(expected=counts.sum(axis=2).ravel(), assigned=counts.sum(axis=1).ravel())


def class_profiles(
    model: DAG,
    data: Table | None = None,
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
        Under direct effects, the probabilities are averages over the fitted rows of each class.

    Examples
    --------
    >>> from pgm_hlc import HLCModel, datasets
    >>> data = datasets.load("values")
    >>> model = HLCModel.latent_class(list("ABCD"), 2).fit(data)
    >>> class_profiles(model).loc["A"].round(2).to_numpy().tolist()
    [[0.29, 0.01], [0.71, 0.99]]
    """
    population = Population(read_described(model, data, sample_weight, weight_type), group)
    schema, node = population.schema, choose_latent(population.schema, latent)
    own, name = population.fitted.parents, schema.nodes[node]
    if columns is None:
        neighbours = [other for other, parent in own.items() if parent == name or other == own[name]]
        names = [other for other in neighbours if other not in schema.latents] or neighbours
    else:
        names = [columns] if isinstance(columns, str) else list(columns)
        check_nodes(own, names, "columns")
    if not names:
        raise ValueError(f"There is nothing to profile {name!r} by. Name some nodes in columns=.")
    nodes, answers = [schema.number[other] for other in names], []
    profiles = population.given_class(node, nodes)
    for place, (column, other) in enumerate(zip(names, nodes, strict=True)):
        if is_numeric := population.is_numeric(other):
            profiles[place] = population.moments(node, other)
        answers += [(column, state) for state in (("mean", "sd") if is_numeric else schema.states[column])]
    index = pd.MultiIndex.from_frame(pd.DataFrame(answers, columns=["column", "state"], dtype=object))
    return pd.DataFrame(np.hstack(profiles).T, index, classes_of(schema, node))


def relative_entropy(
    model: DAG,
    data: Table,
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
    inputs = read_inputs(model, data, sample_weight, weight_type, needs_n=False, needs_the_fit=False)
    return classify_units(inputs, choose_latent(inputs.schema, latent)).relative_entropy()


def classification_table(
    model: DAG,
    data: Table,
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
    inputs = read_inputs(model, data, sample_weight, weight_type, needs_the_fit=False)
    node = choose_latent(inputs.schema, latent)
    classes = classes_of(inputs.schema, node)
    return pd.DataFrame(classify_units(inputs, node).counts(), classes.rename("true"), classes.rename("assigned"))


def average_posteriors(
    model: DAG,
    data: Table,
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
        if (n_classes := self.posterior.shape[1]) == 1:
            return math.nan
        logs = np.log(np.maximum(self.posterior, np.finfo(float).tiny))  # several times as fast as scipy's `entr`
        return float(1 + (self.weights @ (self.posterior * logs)).sum() / self.weights.sum() / math.log(n_classes))


def classify_units(inputs: Inputs, latent: int) -> _Classified:
    posterior, rows = inputs.posterior(latent), inputs.rows.observations
    impossible = np.isnan(posterior[:, 0])
    if impossible.all():
        raise ValueError("Zeros in the model's tables give every row probability 0. Correct the data or the tables.")
    warn_of_impossible(inputs.rows.frame, impossible, "They are left out.")
    kept = np.flatnonzero(~impossible)
    if rows.clusters is not None and latent == inputs.specification.upper:
        examples = kept[np.unique(rows.clusters[kept], return_index=True)[1]]
        return _Classified(posterior[examples], np.ones(len(examples)), None)
    return _Classified(
        posterior.take(kept, axis=0), inputs.rows.weights[kept], None if rows.groups is None else rows.groups[kept]
    )
