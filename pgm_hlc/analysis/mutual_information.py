"""How much the nodes of a model say about each other, in bits."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from pgmpy.base import DAG
from scipy.special import entr, softmax

from ..core.population import PopulationView
from ..data.columns import plain_index
from ..data.weights import Weights, WeightType
from ..engine.observations import Observations
from ..engine.pairs import shared_bits
from ..engine.rows import joined_posteriors, row_log_likelihoods, with_ancestors
from ..engine.tree import NO_PARENT, Tree
from ..support.arguments import Seed, read_count, read_seed
from ..support.arrays import Codes, Floats
from .latents import choose_latent
from .results import AnalysisData, read_described

# Less information than this is rounding error.
_NOTHING = 1e-12


def edge_information(
    model: DAG,
    data: AnalysisData | None = None,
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
    population = PopulationView(read_described(model, data, sample_weight, weight_type))
    information = population.bits[population.tree.parent != NO_PARENT]
    names = [(parent, child) for child, parent in population.schema.parents.items() if parent is not None]
    index = pd.MultiIndex.from_tuples(names, names=["parent", "child"])
    return pd.Series(information, index=index, dtype=float, name="mutual_information")


def information_curve(
    model: DAG,
    data: AnalysisData | None = None,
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
    n_columns = read_count("n_columns", n_columns)
    n_samples = read_count("n_samples", n_samples)
    population = PopulationView(read_described(model, data, sample_weight, weight_type))
    node = choose_latent(population.schema, latent)
    columns = np.flatnonzero(population.tree.observed)
    pairwise = np.array([shared_bits(joint) for joint in population.joints(node, columns.tolist())])
    order = np.argsort(-pairwise, kind="stable")[:n_columns]
    best = columns[order].tolist()

    draws = population.draw(n_samples, read_seed(seed))
    known_sets = [best[:count] for count in range(1, len(best) + 1)] + [columns.tolist()]
    remaining = np.array([_conditional_entropy(population, node, known, *draws) for known in known_sets])
    gained = np.maximum(entr(population.margin(node)).sum() - remaining, 0) / math.log(2)
    # A further column never lowers the information, although simulation error can make it seem to.
    *cumulative, total = np.maximum.accumulate(gained)
    index = plain_index(*(population.names[column] for column in best)).rename("column")
    curve = pd.DataFrame({"pairwise": pairwise[order], "cumulative": cumulative}, index=index)
    return curve.assign(coverage=curve["cumulative"] / total if total > _NOTHING else math.nan)


def _conditional_entropy(
    population: PopulationView, latent: int, known: Sequence[int], states: Codes, numbers: Floats
) -> float:
    """Return the entropy of `latent` given the `known` nodes: over their patterns if those are fewer than the draws."""
    tree, tables_by_group, group_shares, n_added = population.mixture
    target, *given = (population.in_fit[node] + n_added for node in (latent, *known))
    # Nodes with nothing known below them sum out, which keeps a few columns cheap in a large tree.
    kept = with_ancestors(tree, [target, *given])
    parent = np.where(tree.parent[kept] == NO_PARENT, NO_PARENT, np.searchsorted(kept, tree.parent[kept]))
    part = Tree(parent, tree.card[kept], np.isin(kept, given))
    entries = tree.entries_of(np.isin(np.arange(len(tree)), kept))
    place = {node: place for place, node in enumerate(kept.tolist())}

    schema = population.fit.schema
    is_known = np.isin([population.schema.number[name] for name in schema.declarations.numeric], known)
    cards = part.card[part.observed].tolist()
    is_exact = not is_known.any() and math.prod(cards) <= states.shape[1]
    codes = states[kept[part.observed] - n_added]
    if is_exact:
        strides = np.cumprod([1, *cards[:-1]])
        codes = (np.arange(math.prod(cards)) // strides[:, None] % np.array(cards)[:, None]).astype(np.int16)
    densities = [block for block in schema.specification.terms if block.family.is_numeric and is_known.any()]
    rows = Observations(
        states[:0], np.where(np.pad(~is_known, (0, len(numbers) - len(is_known)))[:, None], np.nan, numbers)
    )

    logs = []
    by_group = []
    for group, share in group_shares.items():
        tables = tables_by_group[group][entries]
        found = population.fit.distribution.potentials(densities, group, rows)
        potentials = {place[node + n_added]: each for node, each in found.items() if node + n_added in place}
        by_group.append(np.nan_to_num(joined_posteriors(part, tables, codes, [place[target]], potentials)))
        needs_likelihood = is_exact or len(group_shares) > 1
        own = row_log_likelihoods(part, tables, codes, potentials) if needs_likelihood else np.zeros(codes.shape[1])
        logs.append(math.log(share) + own)
    of_group = softmax(np.maximum(logs, np.finfo(float).min), axis=0)
    entropies = entr(np.einsum("gr,grk->rk", of_group, by_group)).sum(axis=1)
    return float(np.average(entropies, weights=np.exp(logs).sum(axis=0) if is_exact else None))
