"""The pooled search of a small table of numbers: a walk over all the maxima that have been seen.

Among spikes the highest maxima are often dead ends, and the way to the best leads through lower ones. So each maximum
gets its turn, and a better one gets more of them.
"""

from collections import Counter

import numpy as np

from ..support.arrays import Floats
from .climb import Estimate
from .climber import Climber
from .repair import Strategy, movable_latents, run_fresh_starts, select


def explore(climber: Climber, strategy: Strategy, searches: list[list[Estimate]], is_rugged: bool) -> list[Estimate]:
    """Return the best distinct maxima, highest first. Among spikes it adds fresh starts, and uses all its passes."""
    tuning = climber.tuning
    maxima = select(climber, tuning.most_explored, [each for search in searches for each in search], [])
    visits: Counter[float] = Counter()
    n_failures = 0

    def key(maximum: Estimate) -> float:
        return float(np.round(maximum.objective / (tuning.same_maximum * climber.precision)))

    while climber.can_go_on and strategy.moves and (is_rugged or n_failures < tuning.exploring_patience):
        turns = [rank + visits[key(each)] for rank, each in enumerate(maxima)]  # A visit costs one place in the queue.
        parents = [maxima[rank] for rank in np.argsort(turns, kind="stable")[: tuning.explored_at_once]]
        visits.update(map(key, parents))
        starts = [_move(climber, strategy, parent) for parent in parents if not parent.has_failed]
        found = climber.climb_candidates(np.concatenate(starts)) if starts else []
        if not starts or (is_rugged and visits[key(parents[0])] > 1):
            found += run_fresh_starts(climber)
        best = maxima[0]
        maxima = select(climber, tuning.most_explored, maxima, found)
        n_failures = 0 if climber.improves(maxima[0], best) else n_failures + 1
    return maxima


def _move(climber: Climber, strategy: Strategy, parent: Estimate) -> Floats:
    latent = climber.rng.choice(movable_latents(climber.specification))
    n_each = climber.tuning.moves_per_visit // len(strategy.moves)
    return np.concatenate([move(climber, parent.theta, n_each, [latent]) for move in strategy.moves])
