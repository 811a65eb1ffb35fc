"""Independent searches, repeated until they agree or the work runs out."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ..engine import cost
from ..inference.likelihood import Likelihood
from ..support.arrays import Floats
from ..support.workers import Workers
from .climb import Estimate
from .climber import Climber
from .explore import explore
from .moves import MOVES
from .pool import pool
from .repair import Strategy, race, repair
from .starts import STARTS
from .subsample import search_subsample, share_to_search
from .tuning import SearchTuning
from .update import PRECISION, Rule

DEFAULT_STARTS = ("anchored", "annealed")
ALL_MOVES = (*MOVES, "recombine", "cool")

# Under a loose `tol` runs stop short of their maximum, but two that end further apart than this may be at two maxima.
_WIDEST_AGREEMENT = 0.1


class Found(NamedTuple):
    """The result of one search."""

    leaders: list[Estimate]  # its best distinct maxima, highest first
    n_passes: int
    pooled: bool  # whether it went on from the leaders of other searches
    n_failed: int = 0  # those of its passes that were made by runs that ended in a spike


@dataclass(frozen=True, eq=False)
class GlobalSearch:
    """The search for the highest maximum. docs/methods.md describes it."""

    likelihood: Likelihood
    rule: Rule
    given: Floats  # a theta that holds the values of what is fixed
    workers: Workers
    effort: float = 1.0
    starts: Sequence[str] = DEFAULT_STARTS
    moves: Sequence[str] = ALL_MOVES
    max_passes: int | None = None  # for all searches together, in place of the limit that `effort` sets
    tuning: SearchTuning = field(default_factory=SearchTuning)

    def run(self, rng: np.random.Generator, first_start: Floats | None = None) -> list[Found]:
        """The independent searches in order and, if they disagree, the pooled one."""
        has_few_numbers = self.likelihood.specification.n_numeric and self.likelihood.cost < cost.SMALL_PASS
        search = replace(self, tuning=self.tuning.for_few_numbers()) if has_few_numbers else self
        return search._run(rng, first_start)

    def _run(self, rng: np.random.Generator, first_start: Floats | None) -> list[Found]:
        tuning = self.tuning
        row_share = share_to_search(self.likelihood.source, self.tuning)
        budget = self.max_passes or self.effort * self._usual_budget(row_share)
        share = 1 - tuning.pooled_share if self.moves else 1
        agreement = _Agreement(self, share * budget)
        seed = int(rng.integers(2**63))
        numbers = iter(range(tuning.most_searches))  # Each thread takes the next.

        def keep_searching(_thread: int) -> None:
            for number in numbers:
                if agreement.is_closed:
                    return
                climber = self._climber([seed, number], tuning.search_share * agreement.budget)
                climber.is_needed = lambda: not agreement.is_closed
                n_leaders = tuning.n_leaders[min(number, len(tuning.n_leaders) - 1)]
                strategy = self._strategy(n_leaders, tuning.n_candidates, tuning.patience)
                start = None if number else first_start
                if row_share < 1:
                    leaders = search_subsample(climber, strategy, row_share, start)
                else:
                    leaders = repair(climber, strategy, race(climber, strategy, start))
                agreement.enter(number, Found(leaders, climber.n_passes, False, climber.n_failed))

        self.workers.map(keep_searching, range(self.workers.n_threads))
        has_maximum = not all(found.leaders[0].has_failed for found in agreement.found)
        is_rugged = self._is_rugged(agreement.found)
        is_unanimous = self.count_agreeing(agreement.found) == len(agreement.found)
        if not (self.moves and (has_maximum or tuning.explores)) or (is_unanimous and not is_rugged):
            return agreement.found
        charged = min(agreement.n_passes, agreement.budget) if agreement.is_cheap else agreement.n_passes
        left = max(budget - charged, tuning.least_pooled_share * budget)
        if not (agreement.is_spent or is_rugged):
            # The best is replicated, so the problem is not worth all that is left.
            left = min(left, agreement.n_passes * tuning.pooled_share / share)
        climber = self._climber([seed, tuning.most_searches], left)
        strategy = self._strategy(tuning.pooled_leaders, tuning.pooled_candidates, tuning.pooled_patience)
        searches = [found.leaders for found in agreement.found]
        if tuning.explores:
            leaders = explore(climber, strategy, searches, is_rugged)
        else:
            leaders = pool(climber, strategy, searches)
        return [*agreement.found, Found(leaders, climber.n_passes, pooled=True)]

    def count_agreeing(self, found: Sequence[Found]) -> int:
        """How many independent searches reached the best value. The pooled one counts only if it alone did.

        Among spikes, a few agree for lack of other survivors. They then count as one.
        """
        objectives = np.array([search.leaders[0].objective for search in found])
        margin = max(2 * (self.rule.precision or PRECISION), min(100 * self.rule.tol, _WIDEST_AGREEMENT))
        at_best = np.isfinite(objectives) & (objectives >= objectives.max() - margin)
        count = sum(bool(hit) for hit, search in zip(at_best, found, strict=True) if not search.pooled)
        return 1 if count < self.tuning.n_unanimous and self._is_rugged(found) else max(count, 1)

    def _is_rugged(self, found: Sequence[Found]) -> bool:
        n_failed, n_passes = np.sum([(each.n_failed, each.n_passes) for each in found if not each.pooled], axis=0)
        return bool(n_failed > self.tuning.rugged_share * n_passes)

    def _usual_budget(self, row_share: float) -> float:
        """In passes over all rows: as many as a fixed amount of work buys, or else the fewest that a search needs."""
        tuning = self.tuning
        n_latents = len(self.likelihood.specification.latents)
        fewest: float = tuning.fewest_passes + tuning.passes_per_latent * n_latents
        if row_share < 1:
            fewest = row_share * fewest / tuning.drawn_budget_share + tuning.finishing_passes
        affordable = cost.GLOBAL_SEARCH_BUDGET / (self.likelihood.cost + cost.MOVES_PER_PASS)
        slowdown = 1 + self.likelihood.step_cost / cost.LEAST_PASS_WITH_NUMBERS
        return max(min(affordable, tuning.most_passes_per_latent * n_latents / slowdown), fewest)

    def _climber(self, seed: list[int], max_passes: float) -> Climber:
        rng = np.random.default_rng(seed)
        return Climber(self.likelihood, self.rule, self.given, rng, self.workers, max_passes, self.tuning)

    def _strategy(self, n_leaders: int, n_candidates: int, patience: float) -> Strategy:
        moves = [MOVES[name] for name in self.moves if name in MOVES]
        starts = [STARTS[name] for name in self.starts]
        return Strategy(
            starts, moves, "recombine" in self.moves, "cool" in self.moves, n_leaders, n_candidates, patience
        )


@dataclass
class _Agreement:
    """Counts searches in the order of their numbers, so that the threads' timing cannot change when it closes."""

    search: GlobalSearch
    budget: float
    found: list[Found] = field(default_factory=list)
    n_passes: int = 0
    is_cheap: bool = False  # whether the searches may get overtime
    is_spent: bool = False  # whether one more search of average length would pass the budget
    is_closed: bool = False  # whether the budget is spent or enough searches agree
    _early: dict[int, Found] = field(default_factory=dict)  # those that ended before a lower number did
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def enter(self, number: int, found: Found) -> None:
        with self._lock:
            self._early[number] = found
            while not self.is_closed and len(self.found) in self._early:
                self._count(self._early.pop(len(self.found)))

    def _count(self, found: Found) -> None:
        self.found.append(found)
        self.n_passes += found.n_passes
        n_agreeing = self.search.count_agreeing(self.found)
        n_searches = len(self.found)
        tuning = self.search.tuning
        needed = self.search.effort * (tuning.n_unanimous if n_agreeing == n_searches else tuning.n_replicated)
        is_early = self.n_passes < tuning.crowded_share * self.budget
        is_settled = n_agreeing >= max(needed, 2) and not (is_early and self._is_crowded())

        mean_passes = self.n_passes / n_searches
        self.is_cheap = not self.search.max_passes and tuning.cheap_searches * mean_passes <= self.budget
        has_overtime = self.is_cheap and n_agreeing < tuning.overtime_agreeing and n_searches < tuning.overtime_searches
        limit = self.budget * (tuning.overtime if has_overtime else 1)
        self.is_spent = n_searches >= 2 and self.n_passes + mean_passes > limit
        self.is_closed = is_settled or self.is_spent

    def _is_crowded(self) -> bool:
        tuning = self.search.tuning
        precision = self.search.rule.precision or PRECISION
        objectives = np.sort(
            [leader.objective for found in self.found for leader in found.leaders if not leader.has_failed]
        )
        highest = objectives[objectives > objectives[-1] - tuning.crowd_depth * precision]
        return 1 + int((np.diff(highest) > tuning.same_maximum * precision).sum()) >= tuning.crowd_size
