"""Ways to save work on many starts: run them all briefly, and continue only those that look best."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from ..inference.likelihood import Likelihood
from ..support.arrays import Floats
from ..support.workers import Workers
from .climb import Estimate, climb
from .update import Rule

Climb = Callable[[Floats], list[Estimate]]  # runs EM from each of some starts


def continue_chosen(
    starts: Floats, briefly: Climb, choose: Callable[[list[Estimate]], list[int]], fully: Climb | None
) -> tuple[list[Estimate], list[int]]:
    """Run all starts `briefly`, and then `fully` those whose places `choose` gives.

    Returns where each start ended, with the history of both stages, and the chosen places.
    """
    estimates = briefly(starts)
    places = choose(estimates)
    if places and fully:
        for place, end in zip(places, fully(thetas_of(estimates[place] for place in places)), strict=True):
            estimates[place] = end._replace(history=np.concatenate([estimates[place].history, end.history]))
    return estimates, places


def continue_best(likelihood: Likelihood, brief_rule: Rule, rule: Rule, starts: Floats, workers: Workers) -> Estimate:
    """Run all starts under `brief_rule`, and the best of them on under `rule`, or all if that ends in a spike."""
    best, *others = ranked(climb(likelihood, brief_rule, starts, workers))
    [finished] = climb(likelihood, rule, best.theta[None], workers)
    others = [each for each in others if not each.has_failed]
    return (
        ranked(climb(likelihood, rule, thetas_of(others), workers))[0] if finished.has_failed and others else finished
    )


def restart(
    likelihood: Likelihood, rule: Rule, starts: Floats, initial_steps: int | None, workers: Workers
) -> list[tuple[list[Estimate], int]]:
    """Multiple restart EM (Wang and Zhang 2006), for several searches at once. `starts` is (search, start, parameter).

    Each start takes `initial_steps` plain steps, or runs to convergence if that is None. Returns, for each search,
    where its starts ended and which of them won.
    """
    n_searches, n_starts, size = starts.shape
    firsts = range(0, n_searches * n_starts, n_starts)

    def winners(estimates: list[Estimate]) -> list[int]:
        return [first + place_of_best(estimates[first : first + n_starts]) for first in firsts]

    briefly = partial(
        climb, likelihood, rule if initial_steps is None else rule.plain_steps(initial_steps), workers=workers
    )
    fully = None if initial_steps is None else partial(climb, likelihood, rule, workers=workers)
    estimates, places = continue_chosen(starts.reshape(n_searches * n_starts, size), briefly, winners, fully)
    return [(estimates[first : first + n_starts], place - first) for first, place in zip(firsts, places, strict=True)]


def successive_halving(
    starts: Floats, climb_for: Callable[[Floats, int], list[Estimate]], n_passes: int, n_kept: int
) -> Floats:
    """Run all for `n_passes`, drop the worse half and double the passes, until at most `n_kept` models are left."""
    while len(starts) > n_kept:
        starts = thetas_of(ranked(climb_for(starts, n_passes))[: len(starts) // 2])
        n_passes *= 2
    return starts


def place_of_best(estimates: list[Estimate]) -> int:
    return int(np.argmax([estimate.objective for estimate in estimates]))


def ranked(estimates: list[Estimate]) -> list[Estimate]:
    return sorted(estimates, key=lambda estimate: -estimate.objective)


def thetas_of(estimates: Iterable[Estimate]) -> Floats:
    return np.array([estimate.theta for estimate in estimates])
