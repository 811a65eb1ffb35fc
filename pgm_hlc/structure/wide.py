"""Models with many states and a fixed shape, which a prior and early stopping keep from overfitting."""

from typing import NamedTuple

import numpy as np

from ..engine.kernel.tiles import TILE
from ..engine.observations import Observations
from ..support.arrays import Floats
from .fit import FittedTree, blank_means
from .initial import group_columns, spanning_tree
from .layout import TreeLayout
from .leaves import Leaves
from .task import Goal, Task

_ANCHOR_SHARE = 0.3  # how far each state starts out from the mean, towards a random row
_MIXING = 0.1  # how often a state starts out differing from its neighbour's
_FEWEST_PIECES = 20_000
_IDLE_GAIN = 1e-4  # as a share of the held-out log-likelihood


class WideShape(NamedTuple):
    columns: dict[int, list[int]]  # of each latent
    neighbours: dict[int, list[int]]


class Trained(NamedTuple):
    fit: FittedTree  # its score is the held-out log-likelihood
    prior: float
    n_epochs: int
    work: float


def shuffled(
    goal: Goal, rows: Observations, weights: Floats, rng: np.random.Generator, like: Leaves | None = None
) -> Leaves:
    """Return rows in random order, the heavy ones in pieces, so that any run of them is a fair sample."""
    n_pieces = np.ceil(weights / max(np.median(weights), weights.sum() / max(_FEWEST_PIECES, len(weights)))).astype(int)
    order = rng.permutation(np.repeat(np.arange(len(weights)), n_pieces))
    return goal.leaves_of(rows.take(order), (weights / n_pieces)[order], like)


def grouped(task: Task, size: float, rng: np.random.Generator) -> WideShape:
    """Join groups of columns where they depend most on each other. A size of 1 gives the Chow-Liu tree."""
    groups = group_columns(task, list(range(len(task.leaves))), size, rng, 0.0)
    order = np.concatenate(groups)
    sizes = np.array([len(group) for group in groups])
    starts = np.cumsum(sizes) - sizes
    dependence = np.maximum(task.moments.dependence[np.ix_(order, order)], 0)
    gains = np.add.reduceat(np.add.reduceat(dependence, starts), starts, axis=1) / np.sqrt(np.outer(sizes, sizes))
    shape = WideShape({-1 - n: group for n, group in enumerate(groups)}, {-1 - n: [] for n in range(len(groups))})
    for one, other in spanning_tree(gains):
        shape.neighbours[-1 - one].append(-1 - other)
        shape.neighbours[-1 - other].append(-1 - one)
    return shape


def train(
    task: Task, held_out: Leaves, shape: WideShape, width: int, prior: float, rng: np.random.Generator
) -> Trained:
    """Fit until the held-out rows gain next to nothing."""
    leaves = task.leaves
    cards = dict.fromkeys(shape.columns, width)
    tuning = task.tuning
    layout, test = (TreeLayout(rows, cards, shape.neighbours, shape.columns, {}) for rows in (leaves, held_out))
    statistics = _start(layout, leaves, width, rng)
    best = statistics
    scores = [-np.inf]
    work = 0.0
    for _ in range(tuning.most_epochs):
        average, epoch_work = _epoch(task, layout, statistics, prior, rng)
        score = test.expect(layout.parameters(average, prior), task.workers)[1]
        if score > max(scores):
            best = average
        work = work + epoch_work + test.pass_cost
        scores.append(max(score, scores[-1]))
        if len(scores) > tuning.idle_epochs + 1 and scores[-1] - scores[-1 - tuning.idle_epochs] < -_IDLE_GAIN * score:
            break
    fit = FittedTree(
        leaves, shape.columns, {}, {latent: {} for latent in cards}, blank_means(leaves, width), scores[-1]
    )
    fit.take(layout, best)
    return Trained(fit, prior, int(np.argmax(scores)), work)


def go_on(task: Task, trained: Trained, rng: np.random.Generator) -> FittedTree:
    """Train half as long again, on the task's rows."""
    old = trained.fit
    fit = FittedTree(task.leaves, old.columns, old.sizes, old.joints, old.means)
    statistics = fit.statistics()
    refitted = fit.copy()
    averages = [_epoch(task, fit.layout, statistics, trained.prior, rng)[0] for _ in range(trained.n_epochs // 2 + 2)]
    refitted.take(fit.layout, (averages[-1] + averages[-2]) / 2)
    return refitted


def _epoch(
    task: Task, layout: TreeLayout, statistics: Floats, prior: float, rng: np.random.Generator
) -> tuple[Floats, float]:
    """Stepwise EM (Cappé and Moulines 2009), in place. Returns the statistics of all its batches, and the work.

    Long steps on small batches are noisy, which both speeds up learning and curbs overfitting.
    """
    leaves = task.leaves
    tuning = task.tuning
    total = np.zeros_like(statistics)
    n_batches = min(int(np.clip(leaves.n_tiles // tuning.batch_tiles, *tuning.n_batches)), leaves.n_tiles)
    for batch in rng.permutation(n_batches).tolist():
        tiles = range(leaves.n_tiles * batch // n_batches, leaves.n_tiles * (batch + 1) // n_batches)
        found, _ = layout.expect(layout.parameters(statistics, prior), task.workers, tiles)
        total += found
        found *= (
            tuning.step_size * leaves.total_weight / leaves.weights[0, tiles.start * TILE : tiles.stop * TILE].sum()
        )
        statistics *= 1 - tuning.step_size
        statistics += found
    return total, layout.pass_cost + n_batches * (1e6 + 60 * layout.n_entries)


def _start(layout: TreeLayout, leaves: Leaves, width: int, rng: np.random.Generator) -> Floats:
    """Return a nearly flat model: each latent copies its neighbour, and a state leans towards one row in all."""
    statistics = np.empty(layout.n_entries)
    rows = rng.choice(np.flatnonzero(leaves.weights[0]), width)
    means = _ANCHOR_SHARE * leaves.features[:, rows].T + (1 - _ANCHOR_SHARE) * leaves.means
    for place in layout.places.values():
        table = (1 - _MIXING) * np.eye(width) + _MIXING * rng.dirichlet(np.ones(width), width)
        statistics[place.table] = 1 if place.parent is None else table.ravel()
        statistics[place.leaves] = means[:, place.features].ravel()
    return statistics * leaves.total_weight / width
