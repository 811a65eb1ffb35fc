"""The paper's generative models."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from ..core.schema import Schema
from ..model.hlc import HLCModel
from ..support.arguments import Seed, read_amount, read_count, read_seed
from ..support.arrays import Floats

LEVELS = (1, 2, 3, 4, 5)

_MOST_ENTRIES = 10_000_000
# Of the root's Dirichlet distribution. At 1, many models would have a class too rare to appear in a sample.
_ROOT_CONCENTRATION = 5.0


def strong_dependence_model(
    level: int, height: int = 3, branching: int = 3, card: int = 3, zero_fraction: float = 0.0, seed: Seed = None
) -> HLCModel:
    """A complete tree with random tables at a dependence level from 1 to 5. Latents are X1, X2, ... and leaves Y1, ...

    Each major component is uniform on the level's interval, from [0.5, 0.6) to [0.9, 1), and those of one table lie
    in different columns. The rest of each distribution is split uniformly at random, except that `zero_fraction` of
    those other components are 0. The root's marginal is drawn from a symmetric Dirichlet(5).

    Parameters
    ----------
    level
        From 1, the weakest dependence, to 5.
    height
        The number of edges from the root to a leaf.
    branching
        The number of children of each latent.
    card
        The number of states of each node.
    zero_fraction
        The share of the minor components that are 0.
    seed
        An integer or a NumPy generator, which fixes the result.

    Returns
    -------
    HLCModel
        The model, with its tables.

    Examples
    --------
    >>> model = strong_dependence_model(level=3, seed=0)
    >>> len(model.latents), model.simulate(100, seed=0).shape
    (13, (100, 27))
    """
    if isinstance(level, bool) or level not in LEVELS:
        raise ValueError(f"level must be a whole number from 1 to 5, not {level!r}.")
    height = read_count("height", height)
    branching = read_count("branching", branching, 2)
    card = read_count("card", card, 2)
    if read_amount("zero_fraction", zero_fraction) > 1:
        raise ValueError(f"zero_fraction must be from 0 to 1, not {zero_fraction!r}.")
    if branching ** min(height, 64) * card**2 > _MOST_ENTRIES:
        raise ValueError(f"The tables would have over {_MOST_ENTRIES:,} entries. Lower height, branching or card.")
    rng = read_seed(seed)
    latents = [f"X{number + 1}" for number in range((branching**height - 1) // (branching - 1))]
    nodes = latents + [f"Y{number + 1}" for number in range(branching**height)]
    parents: dict[Hashable, Hashable | None] = {nodes[0]: None}
    parents |= {node: nodes[place // branching] for place, node in enumerate(nodes[1:])}
    root = rng.dirichlet(np.full(card, _ROOT_CONCENTRATION))
    tables = _conditional_tables(len(nodes) - 1, card, level, zero_fraction, rng)
    schema = Schema.of_states(parents, dict.fromkeys(nodes, range(card)), set(latents))
    return HLCModel.from_tables(schema, np.concatenate([root, tables.ravel()]))


def _conditional_tables(n_tables: int, card: int, level: int, zero_fraction: float, rng: np.random.Generator) -> Floats:
    major = rng.uniform(0.4 + 0.1 * level, 0.5 + 0.1 * level, (n_tables * card, 1))
    minor = rng.standard_exponential((n_tables * card, card - 1))
    # One minor component in each row goes last, because without any the major one would leave its interval.
    turn = rng.random(minor.shape) + (np.arange(card - 1) == rng.integers(card - 1, size=major.shape))
    minor.flat[np.argsort(turn, axis=None)[: round(zero_fraction * minor.size)]] = 0
    totals = minor.sum(axis=1, keepdims=True)
    minor *= np.divide(1 - major, totals, out=np.zeros_like(major), where=totals > 0)

    columns = rng.permuted(np.tile(np.arange(card), (n_tables, 1)), axis=1)
    is_major = columns.reshape(-1, 1) == np.arange(card)
    rows = np.empty(is_major.shape)
    rows[is_major] = 1 - minor.sum(axis=1)
    rows[~is_major] = minor.ravel()
    return rows
