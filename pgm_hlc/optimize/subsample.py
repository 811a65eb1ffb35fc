"""A search of many rows: it races and repairs on a subsample, and only its leaders meet all rows.

Each search draws its own subsample and is judged on all rows. So a subsample that misleads shows up as disagreement.
"""

import math
from dataclasses import replace

from ..inference.source import Source
from ..support.arrays import Floats
from .climb import Estimate
from .climber import Climber
from .racing import ranked, thetas_of
from .repair import Strategy, race, repair, select
from .tuning import SearchTuning


def share_to_search(source: Source, tuning: SearchTuning) -> float:
    """The share of the rows that each search should take, which is 1 unless a subsample saves most of the work."""
    n_needed = max(tuning.fewest_drawn_rows, tuning.drawn_rows_per_entry * source.specification.size)
    share = n_needed / source.n_distinct_rows
    return share if source.can_subsample and share <= tuning.largest_drawn_share else 1.0


def search_subsample(climber: Climber, strategy: Strategy, share: float, first_start: Floats | None) -> list[Estimate]:
    """The best distinct maxima on all rows, highest first. Passes count as the share of a full one that they cost."""
    tuning = climber.tuning
    drawn = climber.likelihood.subsample(climber.rng, share, climber.workers)
    relative_cost = drawn.cost / climber.likelihood.cost
    scout = replace(
        climber, likelihood=drawn, max_passes=tuning.drawn_budget_share * climber.max_passes / relative_cost
    )
    leaders = thetas_of(repair(scout, strategy, race(scout, strategy, first_start)))
    climber.n_failed += math.ceil(relative_cost * scout.n_failed)
    climber.n_passes += math.ceil(relative_cost * scout.n_passes)

    # An answer that the subsample lacks has the probability 0, so the starts are smoothed.
    briefly = ranked(climber.climb(climber.drafts.smoothed(leaders, tuning.drawn_smoothing), tuning.drawn_trial_passes))
    [best] = climber.converge(briefly[0].theta[None])
    if best.has_failed:
        return select(climber, strategy.n_leaders, [best], briefly[1:])
    return select(climber, strategy.n_leaders, [best, *briefly[1:]], [])
