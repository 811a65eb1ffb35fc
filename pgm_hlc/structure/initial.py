"""Trees to start from."""

from collections.abc import Iterator

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import squareform

from ..conditions import state_limit
from ..support.arrays import Floats
from .fit import FittedTree, blank_means
from .layout import TreeLayout
from .messages import Messages
from .screening import draw_jitter
from .task import Task


def independent(task: Task, latent: int) -> FittedTree:
    """Return the flat model with a single class."""
    leaves = task.leaves
    return FittedTree(
        leaves, {latent: list(range(len(leaves)))}, {latent: np.ones(1)}, {latent: {}}, leaves.means[None].copy()
    )


def group_columns(
    task: Task, columns: list[int], size: float, rng: np.random.Generator, noise: float
) -> list[list[int]]:
    """Return groups of about `size` columns that depend on each other, by average linkage on noisy similarities."""
    n_groups = max(round(len(columns) / size), 1)
    if n_groups == 1:
        return [columns]
    dependence = squareform(task.moments.dependence[np.ix_(columns, columns)], checks=False)
    similarity = np.sqrt(np.maximum(dependence, 0)) * np.exp(noise * rng.standard_normal(len(dependence), np.float32))
    clusters = fcluster(linkage(similarity.max() - similarity, "average"), n_groups, "maxclust")
    labels = dict(zip(columns, clusters.tolist() if n_groups < len(columns) else columns, strict=True))
    groups: dict[int, list[int]] = {}
    for column in columns:
        groups.setdefault(labels[task.group_of[column][0]], []).append(column)
    return list(groups.values())


def islands(
    task: Task, groups: list[list[int]], card: int, names: Iterator[int], rng: np.random.Generator
) -> tuple[FittedTree, float]:
    """Return a latent class model for each group, not yet joined, and the work that it took."""
    leaves = task.leaves
    tuning = task.tuning
    fit = FittedTree(leaves, {}, {}, {}, blank_means(leaves, card))
    work = 0.0
    for columns in groups:
        latent = next(names)
        own_card = min(card, task.max_states, state_limit([*leaves.cards[columns].tolist(), card]))
        layout = TreeLayout(leaves, {latent: own_card}, {latent: []}, {latent: columns}, {})
        place = layout.places[latent]
        start = np.concatenate([np.ones(own_card), np.tile(leaves.means[place.features], own_card)])
        starts = np.tile(start * leaves.total_weight / own_card, (2, 1))
        noise = rng.standard_normal(starts.size, np.float32)
        jitters = draw_jitter(layout, place, np.full((2, own_card), 2 * tuning.jitter), leaves, noise)
        found = layout.race(starts, tuning.screening._replace(max_passes=20), task.workers, jitters)
        fit.columns[latent] = columns
        fit.joints[latent] = {}
        work += found.work
        fit.take(layout, found.statistics)
    return fit, work


def link(forest: FittedTree, task: Task) -> FittedTree:
    """Join the trees of a forest by the edges that gain most (Chow and Liu 1968), as far as the posteriors tell."""
    apart = forest.copy()
    latents = list(forest.sizes)
    reached = set[int]()
    for latent in latents:
        if reached and latent not in reached:
            apart.join(latents[0], latent, np.outer(forest.sizes[latents[0]], forest.sizes[latent]))
        if latent not in reached:
            reached |= forest.rooted(latent).keys()
    messages = Messages(apart, task.workers)
    linked = forest.copy()
    gains = messages.edge_gains(task.penalty)
    place = {latent: place for place, latent in enumerate(latents)}
    most = gains.max() + 1
    for latent in latents:
        gains[place[latent], [place[other] for other in forest.joints[latent]]] = most
    for one, other in ((latents[first], latents[second]) for first, second in spanning_tree(gains)):
        if other not in linked.joints[one]:
            counts = messages.latent_counts[messages.states[one], messages.states[other]]
            linked.join(one, other, counts / counts.sum())
    return linked


def spanning_tree(gains: Floats) -> list[list[int]]:
    """Return the edges of the tree that gains most."""
    edges: list[list[int]] = np.transpose(minimum_spanning_tree(np.triu(gains.max() + 1 - gains, 1)).nonzero()).tolist()
    return edges
