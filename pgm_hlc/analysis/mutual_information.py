"""How much the nodes of a model say about each other, in bits."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from pgmpy.base import DAG
from scipy.special import entr, softmax

from ..data.codes import plain_index
from ..data.sample import Table
from ..data.weights import Weights, WeightType
from ..engine.observations import Observations
from ..engine.pairs import mutual_information
from ..engine.rows import joined_posteriors, row_log_likelihoods, with_ancestors
from ..engine.tree import NO_PARENT, Tree
from ..model.edge_strength import population_bits, shared_bits
from ..model.population import Population
from ..support.arguments import Seed, read_count, read_seed
from ..support.arrays import Codes, Floats
from .curvature import read_described
from .inputs import choose_latent

# Less information than this is rounding error.
_NOTHING = 1e-12


def edge_information(
    model: DAG,
    data: Table | None = None,
    sample_weight: Weights = None,
    *,
    weight_type: WeightType = None,
) -> pd.Series[float]:
    """The mutual information between the two ends of each edge.

    Parameters
    ----------
    model
        A fitted tree-shaped network.
    data, sample_weight, weight_type
        Optional, since the result follows from the model alone. A warning says if the model is not a fit to them.

    Returns
    -------
    Series
        Bits, indexed by (parent, child), in the population of all groups and covariates.
    """
    population = Population(read_described(model, data, sample_weight, weight_type))
    plain, bits = population.fitted.overview[0], population_bits(population)
    information = bits[plain.tree.parent != NO_PARENT]
    names = [(parent, child) for child, parent in plain.parents.items() if parent is not None]
    index = pd.MultiIndex.from_tuples(names, names=["parent", "child"])
    return pd.Series(information, index=index, dtype=float, name="mutual_information")


def information_curve(
    model: DAG,
    data: Table | None = None,
    sample_weight: Weights = None,
    latent: Hashable | None = None,
    *,
    weight_type: WeightType = None,
    n_columns: int = 20,
    n_samples: int = 10_000,
    seed: Seed = 0,
) -> pd.DataFrame:
    """Which columns define a latent: those that say most about it, the best first.

    Parameters
    ----------
    model
        A fitted tree-shaped network.
    data, sample_weight, weight_type
        Optional, since the result follows from the model alone. A warning says if the model is not a fit to them.
    latent
        Which latent, if the model has several.
    n_columns
        The most columns to list.
    n_samples, seed
        A set of columns with a measurement, a count or more than `n_samples` patterns is judged on that many rows,
        simulated from `seed`.

    Returns
    -------
    DataFrame
        A row per column. `pairwise` is its mutual information with the latent in bits, `cumulative` that of the column
        together with those above it, and `coverage` the latter's share of what all the model's columns say. The
        row's group, covariates and fellow members of its cluster count as unknown.
    """
    n_columns, n_samples = read_count("n_columns", n_columns), read_count("n_samples", n_samples)
    population = Population(read_described(model, data, sample_weight, weight_type))
    schema, node = population.schema, choose_latent(population.schema, latent)
    columns, shares = np.flatnonzero(schema.tree.observed), population.shares(node)
    pairwise = _information(shares, population.given_class(node, columns.tolist()))
    for name in schema.declarations.numeric:
        column = schema.number[name]
        pairwise[schema.tree.column[column]] = shared_bits(population.fine_joint(node, column)) * math.log(2)
    order = np.argsort(-pairwise, kind="stable")[:n_columns]
    best = columns[order].tolist()

    draws = population.draw(n_samples, read_seed(seed))
    known_sets = [best[:count] for count in range(1, len(best) + 1)] + [columns.tolist()]
    remaining = np.array([_conditional_entropy(population, node, known, *draws) for known in known_sets])
    # A further column never lowers the information, although simulation error can make it seem to.
    *cumulative, total = np.maximum.accumulate(np.maximum(entr(shares).sum() - remaining, 0))
    index = plain_index(*(schema.nodes[column] for column in best)).rename("column")
    curve = pd.DataFrame({"pairwise": pairwise[order], "cumulative": cumulative}, index=index)
    return (curve / math.log(2)).assign(coverage=curve["cumulative"] / total if total > _NOTHING else math.nan)


def _information(shares: Floats, conditionals: Sequence[Floats]) -> Floats:
    """Between one variable and each of several others, from its distribution and theirs given it."""
    joints = shares[:, None] * np.nan_to_num(np.hstack(conditionals))
    cards = np.array([conditional.shape[1] for conditional in conditionals])
    information: Floats = np.maximum(mutual_information(joints, np.array([len(shares)]), cards)[0], 0)
    return information


def _conditional_entropy(
    population: Population, latent: int, known: Sequence[int], states: Codes, numbers: Floats | None
) -> float:
    """The entropy of `latent` given the `known` nodes: over their patterns if those are fewer, else over the draws."""
    schema, tree = population.schema, population.tree
    # Nodes with nothing known below them sum out, which keeps a few columns cheap in a large tree.
    kept = with_ancestors(tree, [latent, *known])
    parent = np.where(tree.parent[kept] == NO_PARENT, NO_PARENT, np.searchsorted(kept, tree.parent[kept]))
    part = Tree(parent, tree.card[kept], np.isin(kept, known))
    entries, cards = tree.entries_of(np.isin(np.arange(len(tree)), kept)), part.card[part.observed].tolist()
    is_known = np.isin([schema.number[name] for name in schema.declarations.numeric], known)
    values, codes = None, states[kept[part.observed]]
    if numbers is not None and is_known.any():
        values = numbers.copy()
        values[np.flatnonzero(~is_known)] = np.nan
    if is_exact := values is None and (n_patterns := math.prod(cards)) <= states.shape[1]:
        strides = np.cumprod([1, *cards[:-1]])
        codes = (np.arange(n_patterns) // strides[:, None] % np.array(cards)[:, None]).astype(np.int16)

    place, logs, by_group = {node: place for place, node in enumerate(kept.tolist())}, [], []
    for group, share in population.group_shares.items():
        tables, potentials = population.tables[group][entries], {}
        if values is not None:
            rows = Observations(states[:0], values)
            found = population.distribution.potentials(schema.specification.row_terms, group, rows)
            potentials = {place[node]: each for node, each in found.items() if node in place}
        by_group.append(np.nan_to_num(joined_posteriors(part, tables, codes, [place[latent]], potentials)))
        needs_likelihood = is_exact or len(population.group_shares) > 1
        own = row_log_likelihoods(part, tables, codes, potentials) if needs_likelihood else np.zeros(codes.shape[1])
        logs.append(math.log(share) + own)
    of_group = softmax(np.maximum(logs, np.finfo(float).min), axis=0)
    entropies = entr(np.einsum("gr,grk->rk", of_group, by_group)).sum(axis=1)
    return float(np.average(entropies, weights=np.exp(logs).sum(axis=0) if is_exact else None))
