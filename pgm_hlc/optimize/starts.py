"""Ways to draw a batch of starts."""

from collections.abc import Callable

import numpy as np

from ..support.arrays import Floats
from .climber import Climber
from .racing import thetas_of

Starts = Callable[[Climber, int], Floats]


def random(climber: Climber, n_starts: int) -> Floats:
    return climber.drafts.random_thetas(climber.rng, n_starts)


def anchored(climber: Climber, n_starts: int) -> Floats:
    """Each latent begins as a noisy copy of one of its children, and the data fills in the other tables.

    No two of its states can then mean the same, which is how random starts go wrong on a large tree.
    """
    tree = climber.tree
    drafts = climber.drafts
    rng = climber.rng
    starts = drafts.random(rng, n_starts)
    starts[:, : tree.n_entries] **= 0.1
    starts = drafts.normalize(starts)
    for latent in climber.specification.latents:
        children = tree.children[latent]
        if not children:
            continue
        for draft in starts:
            seen = 1
            for child in rng.permutation(children).tolist():  # as many as it takes to tell the states apart
                table = tree.table(draft, child)
                states = np.arange(len(table))
                answers = rng.permutation(table.shape[1])[states // seen % table.shape[1]]
                table[states, answers] += climber.tuning.anchor_weight
                seen *= table.shape[1]
                if seen >= len(table):
                    break
    return drafts.nearest(drafts.normalize(starts))


def annealed(climber: Climber, n_starts: int) -> Floats:
    """Deterministic annealing: random starts, taken through ever sharper posteriors."""
    powers = np.linspace(climber.tuning.annealing_power, 1, climber.tuning.annealing_steps, endpoint=False)
    return climber.anneal(random(climber, n_starts), powers)


def subsampled(climber: Climber, n_starts: int) -> Floats:
    """Random starts, each refined on its own subsample (after Fayyad, Reina and Bradley 1998)."""
    subsamples = climber.source.reweigh(climber.rng, n_starts, share=climber.tuning.subsample_share)
    refined = climber.climb(random(climber, n_starts), climber.tuning.subsample_passes, weights=subsamples)
    return climber.drafts.smoothed(thetas_of(refined), 0.01)


STARTS: dict[str, Starts] = {start.__name__: start for start in (random, anchored, annealed, subsampled)}
