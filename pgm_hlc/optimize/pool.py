"""The last search, which goes on from the leaders of independent searches that disagree."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from ..support.arrays import Floats
from .climb import Estimate
from .climber import Climber
from .moves import recombine
from .racing import continue_chosen, ranked
from .repair import Strategy, divide, movable_latents, race, repair, select


def pool(climber: Climber, strategy: Strategy, searches: list[list[Estimate]]) -> list[Estimate]:
    """The best distinct maxima, highest first, from the leaders of `searches`. Each may have some part right."""
    tuning = climber.tuning
    budget = climber.max_passes
    leaders = [each for search in searches for each in search if not each.has_failed]
    objectives = [search[0].objective for search in searches]
    if strategy.cool and max(objectives) - float(np.median(objectives)) < tuning.widest_gap_to_cool * climber.precision:
        leaders += cool(climber, tuning.cooling_share * budget)
    climber.max_passes = (1 - tuning.nearby_share) * budget
    if len(climber.specification.latents) > tuning.most_latents_to_evolve:
        leaders = repair(climber, strategy, leaders)
    else:
        n_newcomers = min(int(budget / tuning.passes_per_newcomer), tuning.most_newcomers)
        newcomers = race(climber, replace(strategy, n_leaders=n_newcomers)) if n_newcomers else []
        leaders = _evolve(climber, strategy, select(climber, tuning.most_kept, [], leaders) + newcomers)
    climber.max_passes = climber.n_passes + tuning.nearby_share * budget
    return [_search_nearby(climber, leaders[0]), *leaders[1:]]


def cool(climber: Climber, n_passes: float) -> list[Estimate]:
    """Simulated annealing from random starts. It finds maxima whose basin is too narrow for a start to land in."""
    tuning = climber.tuning
    shortest, longest = tuning.chain_passes
    n_chains = tuning.chains_at_once * math.ceil(n_passes / (tuning.chains_at_once * longest))
    if n_passes < n_chains * shortest:
        return []
    theta = climber.drafts.random_thetas(climber.rng, n_chains)
    for temperature in tuning.temperatures:
        theta = climber.stochastic_em(theta, int(n_passes / n_chains / len(tuning.temperatures)), temperature)
    return climber.climb_candidates(theta, tuning.fine_tol)


def _evolve(climber: Climber, strategy: Strategy, members: list[Estimate]) -> list[Estimate]:
    """Improve all members of a population side by side, and drop the worst as the work runs out.

    An offspring can replace only its own parent. Otherwise the maximum with the widest basin would take every place.
    """
    tuning = climber.tuning
    began = climber.n_passes
    n_first = len(members)
    n_failures = 0
    patience = strategy.failures_allowed(climber)
    tol = climber.tol_near(members[0])
    near = tuning.same_maximum * climber.precision
    while n_failures < patience and climber.can_go_on and strategy.can_vary(len(members)):
        progress = (climber.n_passes - began) / (climber.max_passes - began)
        members = ranked(members)[: math.ceil(n_first * (tuning.last_members / n_first) ** progress)]
        n_failures += tuning.n_offspring * len(members)
        for place, offspring in _promising_offspring(climber, strategy, members, tol):
            gain = offspring.objective - members[place].objective
            others = members[:place] + members[place + 1 :]
            if gain > 0 and all(abs(offspring.objective - other.objective) > near / 2 for other in others):
                members[place] = offspring
                if gain > near:
                    n_failures = 0
    return select(climber, strategy.n_leaders, [], members)


def _promising_offspring(
    climber: Climber, strategy: Strategy, members: list[Estimate], tol: float
) -> list[tuple[int, Estimate]]:
    """The offspring that were rising fast enough to pass their parent, each with that parent's place."""
    tuning = climber.tuning

    def promising(offspring: list[Estimate]) -> list[int]:
        return [
            number
            for number, each in enumerate(offspring)
            if each.objective + tuning.trial_horizon * _recent_gain(each)
            > members[number // tuning.n_offspring].objective
        ]

    starts = np.concatenate([_breed(climber, strategy, members, place) for place in range(len(members))])
    briefly = partial(climber.climb, n_passes=tuning.trial_passes, tol=tol)
    offspring, numbers = continue_chosen(starts, briefly, promising, partial(climber.climb_affordably, tol=tol))
    return [(number // tuning.n_offspring, offspring[number]) for number in numbers]


def _recent_gain(estimate: Estimate) -> float:
    """That of the last three passes."""
    return float(np.ptp(estimate.history[-4:])) if len(estimate.history) and not estimate.has_failed else 0.0


def _breed(climber: Climber, strategy: Strategy, members: list[Estimate], place: int) -> Floats:
    """Starts for the offspring of one member, by recombination with others or by a move."""
    rng = climber.rng
    parent = members[place].theta
    n_offspring = climber.tuning.n_offspring
    if strategy.picks_recombination(len(members), climber):
        mates = (place + rng.integers(1, len(members), n_offspring)) % len(members)
        return np.array([recombine(climber, parent, members[mate].theta) for mate in mates])
    latents, _ = divide(
        climber.tree, rng.permutation(movable_latents(climber.specification)), climber.tuning.site_distance
    )
    move = strategy.moves[int(rng.integers(len(strategy.moves)))]
    return move(climber, parent, n_offspring, latents)


def _search_nearby(climber: Climber, best: Estimate) -> Estimate:
    """Try the maxima right beside the best, which differ in the class of a few rows. The moves go too far for them."""
    tuning = climber.tuning
    n_failures = 0
    sizes = np.geomspace(*tuning.nearby_noise, tuning.nearby_starts)[:, None]
    while n_failures < tuning.nearby_failures and climber.can_go_on:
        nudged = climber.drafts.nudged(np.tile(best.theta, (len(sizes), 1)), sizes, climber.rng)
        top = ranked(climber.climb_affordably(nudged, tuning.fine_tol))[0]
        n_failures += 1
        if climber.improves(top, best):
            [top] = climber.converge(top.theta[None])
            if not top.has_failed:
                best = top
                n_failures = 0
    return best
