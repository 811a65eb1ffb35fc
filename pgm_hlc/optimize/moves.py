"""Ways to take a fit out of its local maximum.

A move takes the theta of a fit, a number of starts to make from it, and the latents to work at. It edits drafts.
"""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from ..engine.tree import NO_PARENT
from ..families.states import class_sizes, match_states
from ..support.arrays import Floats, Ints
from .climber import Climber
from .racing import thetas_of

Move = Callable[[Climber, Floats, int, Sequence[int]], Floats]


def redraw(climber: Climber, theta: Floats, n_starts: int, latents: Sequence[int]) -> Floats:
    """Draw the distributions around each latent afresh: for all of its classes or, more often, for one."""
    drafts = climber.drafts
    rng = climber.rng
    copies = np.tile(drafts.of(theta), (n_starts, 1))
    for (draft, fresh), latent in product(zip(copies, drafts.random(rng, n_starts), strict=True), latents):
        own, below = drafts.by_state(latent)
        if len(climber.specification.latents) > 1 and rng.random() < climber.tuning.redraw_all_share:
            draft[own] = fresh[own]
            draft[below] = fresh[below]
        else:
            state = rng.integers(len(own))
            draft[own[state]] = fresh[own[state]]
            drawn = fresh[below[state]]
            near_average = 2 * drawn * draft[below].mean(axis=0)  # or the class would attract no rows
            draft[below[state]] = np.where(drafts.is_probability[below[0]], near_average, drawn)
    return drafts.nearest(copies + climber.tuning.smoothing)


def split_merge(climber: Climber, theta: Floats, n_starts: int, latents: Sequence[int]) -> Floats:
    """Merge two similar classes of each latent, and split a large one, perhaps that very one (Ueda et al. 2000)."""
    drafts = climber.drafts
    rng = climber.rng
    copies = np.tile(drafts.of(theta), (n_starts, 1))
    marginals = climber.tree.marginals(copies[0])
    for latent in latents:
        sizes = class_sizes(climber.specification, marginals, latent)
        similarity = 1 / (drafts.merge_costs(copies[0], latent, sizes) + 1e-9).ravel()
        pairs = rng.choice(len(similarity), size=n_starts, p=similarity / similarity.sum())
        for draft, emptied, kept in zip(copies, *np.divmod(pairs, len(sizes)), strict=True):
            drafts.merge_state(draft, latent, emptied, kept, sizes)
            split_odds = np.sqrt(sizes + 1e-9) * (np.arange(len(sizes)) != emptied)
            splits_merged = rng.random() < climber.tuning.split_merged_share
            halved = kept if splits_merged else rng.choice(len(sizes), p=split_odds / split_odds.sum())
            drafts.split_state(draft, latent, halved, emptied, rng)
    return drafts.nearest(copies + climber.tuning.smoothing * rng.random((n_starts, 1)) * 5)


def reheat(climber: Climber, theta: Floats, n_starts: int, _: Sequence[int]) -> Floats:
    """Add noise to all parameters, and then anneal briefly."""
    drafts = climber.drafts
    rng = climber.rng
    sizes = rng.uniform(*climber.tuning.reheat_noise, (n_starts, 1))
    noisy = drafts.nudge(np.tile(drafts.of(theta), (n_starts, 1)), sizes, rng)
    powers = np.linspace(rng.uniform(0.5, 1), 1, 3, endpoint=False)
    return climber.anneal(drafts.nearest(drafts.normalize(noisy + 0.02)), powers)


def perturb(climber: Climber, theta: Floats, n_starts: int, _: Sequence[int]) -> Floats:
    """Take some steps on randomly reweighted rows (Elidan et al. 2002)."""
    drafts = climber.drafts
    smoothing = climber.tuning.smoothing
    weights = climber.source.reweigh(climber.rng, n_starts, share=10 ** climber.rng.uniform(-1, 0))
    starts = np.tile(drafts.smoothed(theta, 5 * smoothing), (n_starts, 1))
    return drafts.smoothed(thetas_of(climber.climb(starts, climber.tuning.perturb_passes, weights=weights)), smoothing)


def recombine(climber: Climber, one: Floats, other: Floats) -> Floats:
    """A start with some subtrees from each of two fits or, under a single latent, some classes."""
    specification = climber.specification
    drafts = climber.drafts
    latents = specification.latents
    inner = latents[climber.tree.parent[latents] != NO_PARENT]
    if len(inner):
        mixed = _mix_subtrees(climber, drafts.of(one), drafts.of(other), inner)
    else:
        mixed = _mix_classes(climber, drafts.of(one), drafts.of(match_states(specification, other, latents, one)))
    return drafts.nearest(mixed + climber.tuning.smoothing)


def _mix_classes(climber: Climber, draft: Floats, other: Floats) -> Floats:
    for latent in climber.specification.latents:
        taken = climber.rng.random(climber.tree.card[latent]) < 0.5
        for entries in climber.drafts.by_state(latent):
            draft[entries[taken]] = other[entries[taken]]
    return draft


def _mix_subtrees(climber: Climber, draft: Floats, other: Floats, inner: Ints) -> Floats:
    tree = climber.tree
    rng = climber.rng
    cuts = set(rng.choice(inner, size=rng.integers(1, climber.tuning.most_cuts + 1)).tolist())
    from_other = [False] * len(tree)
    for node, parent in enumerate(tree.parent.tolist()):
        from_other[node] = (parent != NO_PARENT and from_other[parent]) != (node in cuts)
    mixed = np.where(np.array(from_other)[climber.drafts.node_of_entry], other, draft)
    for latent in cuts:  # The two fits number their classes differently, so EM must find these tables again.
        table = tree.table(mixed, latent)
        table[:] = table.mean(axis=0) + 0.05
    return mixed


MOVES: dict[str, Move] = {move.__name__: move for move in (redraw, split_merge, reheat, perturb)}
