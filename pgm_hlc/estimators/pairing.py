"""Which class of one group or wave is which class of another, where the two share slopes or transitions but no item.

Renumbering one of them then changes the likelihood, though often by little. So the highest maximum may give one number
to unlike classes by chance, and every comparison of their sizes would be wrong.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from ..core.fit import Fit
from ..core.schema import Schema
from ..families.drafts import drafts_of
from ..families.specification import NOT_A_CLASS, Specification
from ..families.states import order_by_likeness
from ..optimize.climb import Estimate, climb
from ..support.alerts import SpecificationWarning, warn
from ..support.arrays import Floats
from ..support.workers import Workers
from .estimation import Estimation


def pair_by_profiles(estimation: Estimation, best: Estimate, workers: Workers) -> Estimate:
    """Return the maximum that pairs like classes, unless `best` beats it by BIC's price for each unlike pairing."""
    schema = estimation.schema
    specification = estimation.specification
    start, unlike = _renumber(schema, specification, best.theta)
    if not unlike:
        return best
    start = specification.with_fixed(start, best.theta)
    [paired] = climb(estimation.likelihood, estimation.rule, start[None], workers)
    price = len(unlike) * math.log(estimation.likelihood.source.total_weight) / 2
    is_as_good = paired.converged and paired.objective > best.objective - price
    return paired if is_as_good and not _renumber(schema, specification, paired.theta)[1] else best


def warn_of_unlike_classes(fit: Fit) -> None:
    for message in describe_unlike_classes(fit):
        warn(message, SpecificationWarning)


def describe_unlike_classes(fit: Fit) -> Iterator[str]:
    """Yield a sentence for each latent whose classes do not answer like their namesakes in another group or wave."""
    nodes = fit.schema.nodes
    _, unlike = _renumber(fit.schema, fit.specification, fit.theta)
    for latent, model in dict.fromkeys((own % len(nodes), other % len(nodes)) for own, other in unlike):
        where = "in another group" if latent == model else f"of {nodes[model]!r}"
        yield (
            f"The classes of {nodes[latent]!r} do not answer like those with the same numbers {where}: only shared "
            "slopes or transitions pair them. Do not compare their sizes, or let them share an item."
        )


def _renumber(schema: Schema, specification: Specification, theta: Floats) -> tuple[Floats, list[tuple[int, int]]]:
    """Return a start in which like classes have one number, and the tied pairs of latents that had to change for it."""
    if not schema.counterparts:
        return theta, []
    with_common_items = _join_by_items(specification)
    drafts = drafts_of(specification)
    draft = drafts.of(theta)
    unlike = []
    for latent, model in schema.counterparts:
        if with_common_items.connected(latent, model):
            continue
        order = order_by_likeness(drafts, draft, latent, model)
        if np.array_equal(order, np.sort(order)):
            continue
        moved = specification.tied_to(latent)
        if model in moved:
            moved = sorted(with_common_items.subset(latent))
            unlike.append((latent, model))
        for entries in drafts.by_state_of(moved):
            draft[entries] = draft[entries[order]]
    _forget_shared_transitions(specification, draft)
    return drafts.nearest(draft), unlike


def _join_by_items(specification: Specification) -> DisjointSet:
    """Return the sets of latents that share some item's distribution, which says what their classes mean."""
    tree = specification.tree
    sets = DisjointSet(range(len(tree)))
    for latent in np.flatnonzero(specification.first_tied != NOT_A_CLASS).tolist():
        for child in tree.children[latent]:
            if tree.shares is not None and specification.first_tied[child] == NOT_A_CLASS:
                sets.merge(latent, int(tree.parent[tree.shares[child]]))
    return sets


def _forget_shared_transitions(specification: Specification, draft: Floats) -> None:
    """Make them uniform, in place, since they would pull EM back to the earlier pairing."""
    tree = specification.tree
    for node, owner in enumerate(() if tree.shares is None else tree.shares.tolist()):
        if node != owner and specification.first_tied[node] != NOT_A_CLASS:
            tree.table(draft, node)[:] = 1 / tree.card[node]
