"""One independent search: race many starts, and then repair the leaders by local search until nothing more helps.

The *leaders* are the best few distinct maxima so far. To *repair* one is to apply a move to it and run EM again.

In a tree, a bad maximum is usually bad in one place, so a round of repairs works at several distant latents at once,
each the *centre* of a region. On a large tree it keeps each region of a candidate that helps on its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..engine.tree import NO_PARENT, Tree
from ..families.specification import Specification
from ..support.arrays import Floats, Ints
from .climb import Estimate
from .climber import Climber
from .moves import Move, recombine
from .racing import ranked, successive_halving, thetas_of
from .starts import Starts, random


@dataclass(frozen=True)
class Strategy:
    """What one search tries, and for how long."""

    starts: Sequence[Starts]
    moves: Sequence[Move]
    recombine: bool
    cool: bool
    n_leaders: int
    n_candidates: int  # per round of repairs
    patience: float  # failed candidates in a row that end a search, per leader and pair of states of each latent

    def failures_allowed(self, climber: Climber) -> float:
        """A latent with more states than there are distinct rows earns none: it has states to spare without a move."""
        cards = climber.tree.card[movable_latents(climber.specification)]
        cards = cards[cards <= climber.source.n_distinct_rows]
        return self.patience * self.n_leaders * float((cards**2).sum())

    def can_vary(self, n_leaders: int) -> bool:
        return bool(self.moves) or (self.recombine and n_leaders > 1)

    def picks_recombination(self, n_leaders: int, climber: Climber) -> bool:
        share = climber.tuning.recombination_share
        return self.recombine and n_leaders > 1 and (not self.moves or climber.rng.random() < share)


def race(climber: Climber, strategy: Strategy, first_start: Floats | None = None) -> list[Estimate]:
    """The first leaders. Kinds of start rise at different speeds, so each kind has a race of its own."""
    tuning = climber.tuning
    winners = [] if first_start is None else [first_start]
    n_each = max(strategy.n_leaders // len(strategy.starts), 1)
    climb_for = partial(climber.climb, tol=tuning.coarse_tol)
    for draw in strategy.starts:
        starts = draw(climber, tuning.starts_per_leader * n_each)
        winners.extend(successive_halving(starts, climb_for, tuning.race_passes, n_each))
    leaders = select(climber, strategy.n_leaders, [], climber.climb_candidates(np.array(winners), tuning.coarse_tol))
    if climber.n_failed:
        return _outlast_spikes(climber, strategy, leaders)
    if not climber.is_slow_near(leaders[0]) or len(leaders) == 1:
        return leaders
    refined = climber.climb_candidates(thetas_of(leaders[1:]), tuning.fine_tol)
    return select(climber, strategy.n_leaders, leaders[:1], refined)


def _outlast_spikes(climber: Climber, strategy: Strategy, leaders: list[Estimate]) -> list[Estimate]:
    """A race favours the runs that are bound for spikes, which rise fastest. So run further starts to their end."""
    tuning = climber.tuning
    n_proper = 0
    while n_proper < tuning.n_proper_starts and climber.can_go_on:
        runs = run_fresh_starts(climber)
        n_proper += len(runs)
        leaders = select(climber, strategy.n_leaders, leaders, runs)
    return leaders


def run_fresh_starts(climber: Climber) -> list[Estimate]:
    """Run a batch of random starts with the care that spikes call for, and return those that reach a maximum."""
    starts = random(climber, climber.tuning.starts_among_spikes)
    begun = [run for run in climber.climb_plainly(starts, climber.tuning.careful_passes) if not run.has_failed]
    runs = climber.climb_candidates(thetas_of(begun)) if begun else []
    return [run for run in runs if not run.has_failed]


def repair(climber: Climber, strategy: Strategy, leaders: list[Estimate]) -> list[Estimate]:
    """Move and recombine the leaders until patience runs out. Returns the best distinct maxima, highest first."""
    tree = climber.tree
    rng = climber.rng
    leaders = select(climber, strategy.n_leaders, leaders, [])
    movable = movable_latents(climber.specification)
    visits = np.zeros(len(tree))
    n_failures = 0
    patience = strategy.failures_allowed(climber)
    tol = climber.tol_near(leaders[0])
    while n_failures < patience and climber.can_go_on and strategy.can_vary(len(leaders)) and not leaders[0].has_failed:
        if strategy.picks_recombination(len(leaders), climber):
            candidates = _recombine_leaders(climber, strategy, leaders, tol)
            n_failures += strategy.n_candidates
        else:
            least_visited_first = movable[np.argsort(visits[movable] + rng.random(len(movable)))]
            centres, region_of_node = divide(tree, least_visited_first, climber.tuning.site_distance)
            visits[centres] += 1
            candidates = [_move_a_leader(climber, strategy, leaders, centres, region_of_node, tol)]
            n_failures += strategy.n_candidates * len(centres)
        best = leaders[0]
        leaders = select(climber, strategy.n_leaders, leaders, candidates)
        if climber.improves(leaders[0], best):
            n_failures = 0
    return leaders


def select(climber: Climber, n_leaders: int, leaders: list[Estimate], candidates: list[Estimate]) -> list[Estimate]:
    """The best with distinct objectives. Candidates that may beat the first leader are first run to convergence.

    The result has a failed run only if it has nothing else.
    """
    near = climber.tuning.same_maximum * climber.precision
    candidates = ranked(candidates)
    while candidates and (not leaders or candidates[0].objective > leaders[0].objective + climber.precision):
        finalists = candidates[: climber.tuning.n_finalists]
        n_near = sum(candidate.objective >= candidates[0].objective - near for candidate in finalists)
        finished = climber.converge(thetas_of(candidates[:n_near]))
        candidates = candidates[n_near:]
        leaders = ranked(leaders + finished)
        if not all(each.has_failed for each in finished):
            break
    selected: list[Estimate] = []
    for estimate in ranked(leaders + candidates):
        if not selected or (not estimate.has_failed and selected[-1].objective - estimate.objective > near):
            selected.append(estimate)
    return selected[:n_leaders]


def _recombine_leaders(climber: Climber, strategy: Strategy, leaders: list[Estimate], tol: float) -> list[Estimate]:
    pairs = (climber.rng.choice(len(leaders), 2, replace=False) for _ in range(strategy.n_candidates))
    starts = [recombine(climber, leaders[one].theta, leaders[other].theta) for one, other in pairs]
    return climber.climb_candidates(np.array(starts), tol)


def _move_a_leader(
    climber: Climber, strategy: Strategy, leaders: list[Estimate], centres: list[int], region_of_node: Ints, tol: float
) -> Estimate:
    """Only the best candidate, since a leader's many near copies would crowd out the other leaders."""
    is_large = len(centres) > climber.tuning.few_sites
    leader = leaders[0 if is_large else int(len(leaders) * climber.rng.random() ** 2)]  # the better ones more often
    candidates = climber.climb_candidates(_make_moves(climber, strategy, leader, centres), tol)
    if is_large:
        candidates += _combine_regions(climber, leader, thetas_of(candidates), region_of_node)
    return ranked(candidates)[0]


def _make_moves(climber: Climber, strategy: Strategy, current: Estimate, centres: list[int]) -> Floats:
    moves = [strategy.moves[place] for place in climber.rng.permutation(len(strategy.moves))[:2]]
    n_each = strategy.n_candidates // len(moves)
    starts = np.concatenate([move(climber, current.theta, n_each, centres) for move in moves])
    return climber.rng.permutation(starts)  # mixed, to keep threads equally busy


def _combine_regions(climber: Climber, current: Estimate, candidates: Floats, region_of_node: Ints) -> list[Estimate]:
    """The current fit with each region taken from the candidate that does most for it, or nothing if none helps."""
    region_of_entry = region_of_node[climber.specification.node_of_parameter]
    combined = current.theta.copy()
    for region in range(region_of_node.max() + 1):
        inside = region_of_entry == region
        change = abs(candidates[:, inside] - current.theta[inside]).max(axis=1)
        changed = candidates[change > climber.tuning.least_change]
        if len(changed):
            objectives = [trial.objective for trial in climber.climb(np.where(inside, changed, current.theta), 2)]
            if max(objectives) > current.objective + climber.precision:
                combined[inside] = changed[np.argmax(objectives), inside]
    return [] if np.array_equal(combined, current.theta) else climber.climb_candidates(combined[None])


def movable_latents(specification: Specification) -> Ints:
    tree = specification.tree
    return np.array([each for each in specification.latents if tree.card[each] > 1 and tree.children[each]], int)


def divide(tree: Tree, latents: Ints, least_distance: int) -> tuple[list[int], Ints]:
    """Take as centres the `latents` that are far from all earlier centres, and divide the tables among them.

    Returns the centres, and for each node the *region* of its table: the place of the nearest centre.
    """
    centres: list[int] = []
    distance = [len(tree) + least_distance] * len(tree)
    nearest = [0] * len(tree)
    for latent in latents.tolist():
        if distance[latent] < least_distance:
            continue
        distance[latent] = 0
        reached = [latent]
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
