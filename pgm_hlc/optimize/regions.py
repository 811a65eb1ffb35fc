"""Regions of a tree, whose centres are latents so far apart that a move at one hardly disturbs the others."""

import numpy as np

from ..engine.tree import NO_PARENT, Tree
from ..families.specification import Specification
from ..support.arrays import Ints


def movable_latents(specification: Specification) -> Ints:
    tree = specification.tree
    return np.array([each for each in specification.latents if tree.card[each] > 1 and tree.children[each]], int)


def divide(tree: Tree, latents: Ints, least_distance: int) -> tuple[list[int], Ints]:
    """Take as centres the `latents` that are far from all earlier centres, and divide the tables among them.

    Returns the centres, and for each node the *region* of its table: the place of the nearest centre.
    """
    centres: list[int] = []
    distance, nearest = [len(tree) + least_distance] * len(tree), [0] * len(tree)
    for latent in latents.tolist():
        if distance[latent] < least_distance:
            continue
        distance[latent], reached = 0, [latent]
        for node in reached:
            nearest[node] = len(centres)
            for other in tree.neighbours[node]:
                if distance[node] + 1 < distance[other]:
                    distance[other] = distance[node] + 1
                    reached.append(other)
        centres.append(latent)
    # A table joins a node to its parent, and belongs with the nearer of the two.
    parent_is_nearer = (tree.parent != NO_PARENT) & (np.take(distance, tree.parent) < distance)
    return centres, np.where(parent_is_nearer, np.take(nearest, tree.parent), nearest)
