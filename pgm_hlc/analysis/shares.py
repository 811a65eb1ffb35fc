"""The sizes of every latent's classes, overall and in each group, with their intervals."""

from functools import partial

import numpy as np
import pandas as pd

from ..engine.tree import NO_PARENT
from ..inference.distribution import Distribution, without_answers
from ..model.population import Population
from ..support.arrays import Floats
from .inputs import Inputs
from .uncertainty import Function, Uncertainty
from .wald import share_interval


def tabulate_shares(inputs: Inputs, uncertainty: Uncertainty | None, confidence: float) -> pd.DataFrame:
    """A row per `group`, `latent` and `class`. All groups together come first, as None.

    The intervals take the rows' groups and covariates as given, as the likelihood does.
    """
    schema = inputs.schema
    latents = [schema.number[node] for node in schema.nodes if node in schema.latents]
    labels, estimates = [], []
    for group in [None, *schema.context.groups]:
        population = Population(inputs.fitted, group)
        for latent in latents:
            labels += [(group, schema.nodes[latent], state) for state in schema.states[schema.nodes[latent]]]
            estimates += population.shares(latent).tolist()
    table = pd.DataFrame(labels, columns=["group", "latent", "class"], dtype=object).assign(estimate=estimates)
    if uncertainty is None or not latents:
        return table
    by_group = _over_rows(inputs, latents) if schema.declarations.covariates else partial(_marginals, inputs, latents)
    errors = uncertainty.errors(partial(_with_pooled, inputs, by_group))
    lower, upper = share_interval(np.array(estimates), np.where(errors > 0, errors, np.nan), confidence, uncertainty.df)
    return table.assign(lower=lower, upper=upper)


def _with_pooled(inputs: Inputs, by_group: Function, models: Floats) -> Floats:
    context, shares = inputs.schema.context, by_group(models)
    if not context.groups:
        return shares[:, 0]
    return np.hstack([np.array(context.group_shares) @ shares, shares.reshape(len(models), -1)])


def _marginals(inputs: Inputs, latents: list[int], models: Floats) -> Floats:
    """(model, group, latent and class)"""
    tree, found = inputs.specification.tree, []
    models = inputs.specification.tables(models)
    for group in range(len(inputs.schema.context.group_shares)):
        marginals = {NO_PARENT: np.ones((len(models), 1, 1))}
        for node, name in enumerate(inputs.schema.nodes[: max(latents) + 1]):
            table = tree.table(models, inputs.schema.copies_of(name)[group])
            marginals[node] = marginals[inputs.schema.tree.parent[node]] @ table
        found.append(np.concatenate([marginals[latent] for latent in latents], axis=2))
    return np.concatenate(found, axis=1)


def _over_rows(inputs: Inputs, latents: list[int]) -> Function:
    """Like `_marginals`, as the mean of what each row's covariates predict before any answer is seen."""
    blank = without_answers(inputs.specification, inputs.rows.observations)
    blank, weights = blank.merged(inputs.schema.tree, inputs.rows.weights)
    # In a multilevel model the sizes are those of the average cluster.
    masses = weights if blank.clusters is None else weights / np.bincount(blank.clusters, weights)[blank.clusters]
    groups = np.arange(len(inputs.schema.context.group_shares))[:, None]
    averaging = masses * (groups == (0 if blank.groups is None else blank.groups))
    averaging /= np.maximum(averaging.sum(axis=1, keepdims=True), np.finfo(float).tiny)

    def shares(models: Floats) -> Floats:
        distributions = (Distribution(inputs.schema.specification, model) for model in models)
        return np.array([averaging @ each.posteriors(blank, latents, weights) for each in distributions])

    return shares
