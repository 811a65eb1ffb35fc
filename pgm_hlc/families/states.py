"""The order of a latent's classes, which the likelihood leaves open. The functions here only renumber a model."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from ..support.arrays import Bools, Floats, Ints
from .drafts import drafts_of
from .specification import Specification

_STRAYED = 2  # a ratio of squared distances


def class_sizes(
    specification: Specification, marginals: list[Floats], latent: int, group_shares: Sequence[float] | None = None
) -> Floats:
    """A latent's marginal, averaged over the latents that are tied to it. By default the groups count equally."""
    tied = specification.tied_to(latent)
    if len(tied) == 1:
        return marginals[latent]
    weights = None if group_shares is None else [group_shares[node // len(specification.nodes)] for node in tied]
    return np.asarray(np.average([marginals[node] for node in tied], axis=0, weights=weights))


def reorder_states(specification: Specification, theta: Floats, orders: Mapping[int, Ints]) -> Floats:
    """`orders` lists the present places of some latents' classes in their new order. Tied latents follow."""
    theta = theta.copy()
    for latent, order in orders.items():
        _reorder(specification, theta, latent, order)
    return theta


def sort_states(specification: Specification, theta: Floats, sizes: Mapping[int, Floats]) -> Floats:
    """Put the classes of some latents, which have these `sizes`, from the largest to the smallest."""
    orders = {latent: np.argsort(-own, kind="stable") for latent, own in sizes.items()}
    return reorder_states(specification, theta, orders)


def match_states(
    specification: Specification, theta: Floats, latents: Iterable[int], reference: Floats, known: Bools | None = None
) -> Floats:
    """Number the classes of `latents` as the `reference` theta does, judged by its `known` nodes or else by all."""
    drafts = drafts_of(specification)
    theta = theta.copy()
    draft = drafts.of(theta)
    reference = drafts.of(reference)
    is_known = np.ones(len(draft), dtype=bool) if known is None else known[drafts.node_of_entry]
    firsts = {int(specification.first_tied[latent]) for latent in latents}
    # A later group's nodes come after the first's, to which their children may be tied.
    lowest = {first: max(each % len(specification.nodes) for each in specification.tied_to(first)) for first in firsts}
    latents = sorted(firsts, key=lambda first: (lowest[first], first), reverse=True)
    # The table of a latent child compares only once that child is in order. In a chain of tied latents it never is.
    is_open = np.zeros(len(specification.tree), dtype=bool)
    for latent in latents:
        is_open[specification.tied_to(latent)] = True
    for latent in latents:  # children first
        own, below = drafts.by_state(latent)
        nodes = drafts.node_of_entry[below[0]]
        telling = below[:, is_known[below[0]] & ~is_open[nodes]]
        entries = telling if telling.size else own
        order = closest_order(drafts.positions(reference, entries), drafts.positions(draft, entries))
        _reorder(specification, theta, latent, order)
        for each in own, below:
            draft[each] = draft[each[order]]
        is_open[specification.tied_to(latent)] = False
    return theta


def find_strayed(specification: Specification, theta: Floats, latent: int, reference: Floats, known: Bools) -> Ints:
    """Return the classes whose profiles, in the `known` nodes, are far nearer to another class of the `reference`."""
    drafts = drafts_of(specification)
    _, below = drafts.by_state(latent)
    entries = below[:, known[drafts.node_of_entry[below[0]]]]
    profiles, earlier = (drafts.positions(drafts.of(each), entries) for each in (theta, reference))
    distances = cdist(profiles, earlier, "sqeuclidean")
    return np.flatnonzero(distances.diagonal() > _STRAYED * distances.min(axis=1))


def closest_order(targets: Floats, profiles: Floats) -> Ints:
    """Return the order of the rows of `profiles` that brings them nearest to the rows of `targets`."""
    order: Ints = linear_sum_assignment(cdist(targets, profiles, "sqeuclidean"))[1]
    return order


def _reorder(specification: Specification, theta: Floats, latent: int, order: Ints) -> None:
    if order.tolist() == list(range(len(order))):
        return
    for places in drafts_of(specification).theta_by_state(latent):
        theta[places] = theta[places[order]]
