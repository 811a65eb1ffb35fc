"""Which class of one group or wave is which class of another, where what they share says little about that.

Shared slopes, transitions or an item that one group never answered tie the two, but renumbering one of them hardly
changes the likelihood. So the highest maximum may give one number to unlike classes by chance, and every comparison of
their sizes would be wrong.
"""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ..core.fit import Fit
from ..core.likeness import Likeness, is_renumbering
from ..core.schema import Schema
from ..families.drafts import drafts_of
from ..families.states import reorder_states
from ..optimize.climb import Estimate, climb
from ..support.alerts import SpecificationWarning, warn
from ..support.arrays import Floats, Ints
from ..support.workers import Workers
from .estimation import Estimation


def pair_by_profiles(estimation: Estimation, best: Estimate, workers: Workers) -> Estimate:
    """Return the maximum that pairs like classes, unless `best` beats it by BIC's price for each unlike pairing."""
    schema = estimation.schema
    if not schema.counterparts or not best.converged:
        return best
    start, n_unlike = _renumber(schema, best.theta)
    if not n_unlike:
        return best
    start = estimation.specification.with_fixed(start, best.theta)
    [paired] = climb(estimation.likelihood, estimation.rule, start[None], workers)
    is_as_good = paired.converged and paired.objective > best.objective - n_unlike * _price(estimation)
    return paired if is_as_good and not _renumber(schema, paired.theta)[1] else best


def warn_of_unlike_classes(fit: Fit) -> None:
    for message in describe_unlike_classes(fit):
        warn(message, SpecificationWarning)


def describe_unlike_classes(fit: Fit) -> Iterator[str]:
    """Yield a sentence for each latent whose classes do not answer like their namesakes in another group or wave."""
    schema = fit.schema
    likeness = Likeness(schema, fit.theta)
    unlike = [
        (schema.nodes[latent % len(schema.nodes)], schema.nodes[model % len(schema.nodes)])
        for latent, model in _pairs(schema)
        if model in schema.specification.tied_to(latent)
        and likeness.unshared(latent, model)
        and is_renumbering(likeness.order(latent, model, with_shared=True))
    ]
    for name, other in dict.fromkeys(unlike):
        where = "in another group" if name == other else f"of {other!r}"
        yield (
            f"The classes of {name!r} do not answer like those with the same numbers {where}, although shared "
            "parameters pair them. Compare their profiles before you compare their sizes."
        )
    for earlier, later in pairwise(schema.declarations.waves):
        before, wave = schema.number[earlier], schema.number[later]
        if schema.states[later] != schema.states[earlier] or likeness.is_certain(wave, before):
            continue
        if is_renumbering(likeness.staying_order(wave, before)):
            yield (
                f"Few rows keep their class from {earlier!r} to {later!r}, and the columns' names do not show that "
                "these waves ask the same questions. Compare their profiles before you compare their classes."
            )


def _price(estimation: Estimation) -> float:
    """Return what BIC charges for a parameter, in the objective's units. The scale of untyped weights cancels."""
    tally = estimation.tally
    n_rows = tally.n_rows if tally.weighting == "unstated" else tally.n
    return math.log(n_rows) / 2 * estimation.likelihood.source.total_weight / n_rows


def _pairs(schema: Schema) -> list[tuple[int, int]]:
    """Return the counterparts, after the waves that are tied to each other within a later group."""
    steps = [
        (wave, before)
        for earlier, later in pairwise(schema.declarations.waves)
        for before, wave in zip(schema.copies_of(earlier)[1:], schema.copies_of(later)[1:], strict=True)
    ]
    return [*(step for step in steps if step[1] in schema.specification.tied_to(step[0])), *schema.counterparts]


def _renumber(schema: Schema, theta: Floats) -> tuple[Floats, int]:
    """Return a start in which like classes have one number, and how many tied latents had to change for it."""
    likeness = Likeness(schema, theta)
    n_unlike = 0
    for latent, model in _pairs(schema):
        order = likeness.order(latent, model)
        if not is_renumbering(order):
            continue
        if model in schema.specification.tied_to(latent):
            theta = _move_apart(likeness, latent, model, order)
            n_unlike += 1
        else:
            theta = reorder_states(schema.specification, theta, {latent: order})
        likeness = Likeness(schema, theta)
    return theta, n_unlike


def _move_apart(likeness: Likeness, latent: int, model: int, order: Ints) -> Floats:
    """Return a start with a latent renumbered, and with it those that share its own items, but not `model`."""
    specification = likeness.schema.specification
    tree = specification.tree
    own_tables = [tree.table_at[own.holder] for own, _ in likeness.unshared(latent, model)]
    moved = {latent, *tree.parent[np.isin(tree.table_at[:-1], own_tables)].tolist()} - {model}
    staying = [each for each in specification.tied_to(latent) if each not in moved]

    drafts = drafts_of(specification)
    draft = drafts.of(likeness.theta)
    of_staying = np.hstack(drafts.by_state_of(staying))
    for entries in drafts.by_state_of(sorted(moved)):
        draft[entries] = draft[entries[order]]
        # What they share would pull EM back to the earlier pairing, so it starts alike in all classes.
        shared = entries[:, np.isin(entries[0], of_staying)]
        draft[shared] = draft[shared].mean(axis=0)
    return drafts.nearest(drafts.normalize(draft))
