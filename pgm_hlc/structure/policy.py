"""The whole search for the best penalised likelihood: on a sample, on larger ones, and a last fit to all rows."""

import math
import threading
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..core.fit import specify
from ..engine import cost
from ..optimize.climb import climb
from ..optimize.update import make_rule
from ..support.workers import Workers
from .agreement import Searches
from .answers import Answers
from .ascent import TreeAscent, score_of
from .fit import FittedTree, Tabled
from .initial import independent
from .task import Goal

_FIRST_CLASSES = 6  # of the flat model that a search has to show at once
_LAST_PASSES = (30, 3000)  # the fewest and the most


class Learned(NamedTuple):
    model: Tabled
    score: float
    log_likelihood: float  # of all rows
    n_searches: int | None = None
    n_agreeing: int | None = None


class StructureSearch:
    """`run` can be stopped at any time, and `conclude` then gives the best model so far."""

    def __init__(self, answers: Answers, goal: Goal, effort: float, rng: np.random.Generator) -> None:
        self._answers = answers
        self._goal = goal
        self._effort = effort
        self._rng = rng
        self._budget = effort * cost.tree_search_budget(len(goal.cards))
        self._lock = threading.Lock()
        self._learned: Learned | None = None
        is_large = answers.n_distinct > 2 * goal.tuning.first_sample
        self._share = answers.share_for(goal.tuning.first_sample) if is_large else 1.0
        self._part = answers.draw(self._share, rng)
        self._task = goal.on(self._part.rows, self._part.weights)
        self._best = independent(self._task, -1)

    def run(self, start: Tabled | None) -> None:
        task = self._task
        flat = TreeAscent(task, self._rng, self._offer).flat(_FIRST_CLASSES)
        budget = max(self._budget * (1 if self._share == 1 else 0.5), cost.LEAST_TREE_SEARCH_BUDGET)
        first = start and FittedTree.from_tables(task.leaves, start)
        best, n_searches, n_agreeing = Searches(task, budget, self._rng, self._offer).run(first, self._effort)
        best = max(best, flat, key=score_of) if flat.score > best.score + task.least_gain else best
        grown = self._grow(self._recut(best))
        self._learned = fit_to_all(grown.tabled().regular(), self._answers, self._goal)._replace(
            n_searches=n_searches, n_agreeing=n_agreeing if grown.shape == best.shape else 1
        )

    def sketch(self) -> Tabled:
        """In place of `run`, return the best of a few plain ascents, with no last fit."""
        ascents = (TreeAscent(self._task, rng, self._offer) for rng in self._rng.spawn(math.ceil(2 * self._effort)))
        fits = (ascent.search(3 * number) for number, ascent in enumerate(ascents))
        return self._grow(self._recut(max(fits, key=score_of))).tabled().regular()

    def conclude(self, start: Tabled | None, workers: Workers) -> Learned:
        learned = self._learned or scored(self._best.tabled().regular(), self._answers, self._goal, workers)
        if start:
            given = scored(start, self._answers, self._goal, workers)
            if given.score > learned.score:
                return learned._replace(model=start, score=given.score, log_likelihood=given.log_likelihood)
        return learned

    def _recut(self, fit: FittedTree) -> FittedTree:
        """Climb again with cliques that follow the tree: first its siblings, and then its pouches.

        The first cliques were guessed. They can part the columns of a pouch, or lose its rows to others' gaps.
        """
        joinable = [each for each in fit.leaves.scored.values() if each.can_covary]
        has_gaps = any(each.has_gaps for each in joinable)
        if len(joinable) < 2 or (not has_gaps and len(fit.leaves.cliques[0]) == len(joinable)):
            return fit
        for by_pouch in (False, True)[: 1 + has_gaps]:
            model = fit.tabled()
            joined = (each.columns for each in model.pouches if by_pouch and len(each.columns) > 1)
            goal = replace(self._goal, part_of=fit.parent_of | {column: own[0] for own in joined for column in own})
            task = goal.on(self._part.rows, self._part.weights)
            ascent = TreeAscent(task, self._rng, self._offer)
            found = ascent.settle(ascent.refit(FittedTree.from_tables(task.leaves, model)), self._budget / 4)
            if found.score > fit.score - task.least_gain:
                fit = found
                self._goal = goal
        return fit

    def _grow(self, fit: FittedTree) -> FittedTree:
        """Climb on ever larger samples, until the rows, the memory or the work run out."""
        tuning = self._goal.tuning
        work_left = self._effort * cost.SAMPLE_GROWTH_BUDGET
        while self._share < 1:
            n_rows = fit.leaves.features.shape[1]
            affordable = tuning.most_sample_cells / (len(fit.leaves.features) + 8 * sum(fit.cards.values()))
            wanted = min(tuning.sample_growth * n_rows, affordable)
            if self._answers.n_distinct < min(1.5 * wanted, affordable):
                wanted = self._answers.n_distinct
            elif wanted < 1.5 * n_rows:
                break
            self._share = self._answers.share_for(int(wanted))
            model = fit.tabled()
            part = self._answers.draw(self._share, self._rng)
            task = self._goal.on(part.rows, part.weights)
            self._best = fit = FittedTree.from_tables(task.leaves, model)
            ascent = TreeAscent(task, self._rng, self._offer)
            fit = ascent.settle(ascent.refit(fit), work_left)
            work_left -= ascent.work
            if work_left < ascent.work:  # the next sample would cost several times as much
                break
        return fit

    def _offer(self, fit: FittedTree) -> None:
        with self._lock:
            self._best = max(self._best, fit, key=score_of)


def fit_to_all(model: Tabled, answers: Answers, goal: Goal) -> Learned:
    """Run EM on all rows, in double precision. If that ends in a spike, the model stays as it is."""
    schema = goal.columns.schema(model.tree, model.names, model.pouches)
    specification = specify(schema, model.provenances(schema))
    likelihood = answers.likelihood(specification, model.columns, goal.workers)
    start = goal.columns.theta(schema, model.tables, model.pouches)
    n_passes = int(np.clip(math.ceil(cost.LAST_FIT_BUDGET / likelihood.cost), *_LAST_PASSES))
    [estimate] = climb(
        likelihood, make_rule(likelihood)._replace(max_passes=n_passes, tol=1e-5), start[None], goal.workers
    )
    if not math.isfinite(estimate.objective):
        return scored(model, answers, goal, goal.workers)
    model = model._replace(
        tables=specification.tables(estimate.theta), pouches=goal.columns.pouches(schema, estimate.theta)
    )
    return Learned(model, estimate.log_likelihood - goal.penalty * specification.n_parameters, estimate.log_likelihood)


def scored(model: Tabled, answers: Answers, goal: Goal, workers: Workers) -> Learned:
    schema = goal.columns.schema(model.tree, model.names, model.pouches)
    data = answers.likelihood(schema.specification, model.columns, workers).source
    theta = goal.columns.theta(schema, model.tables, model.pouches)
    log_likelihood = float(data.expect(theta[None], workers).log_likelihoods[0])
    return Learned(model, log_likelihood - goal.penalty * schema.specification.n_parameters, log_likelihood)
