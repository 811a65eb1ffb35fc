"""Independent searches on the rows at hand, repeated until they agree, and then pooled."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from .ascent import TreeAscent, score_of
from .fit import FittedTree
from .task import Task

Result = TypeVar("Result")


class Verdict(NamedTuple):
    best: FittedTree
    n_searches: int
    n_agreeing: int  # how many of them reached the best score. The pooled one counts only if it alone did.


class Searches:
    """The work is shared out before each stage begins, so the threads cannot change the result."""

    def __init__(
        self, task: Task, budget: float, rng: np.random.Generator, offer: Callable[[FittedTree], object]
    ) -> None:
        self._task = task
        self._tuning = task.tuning
        self._budget = budget
        self._rng = rng
        self._offer = offer
        self._found: list[FittedTree] = []
        self._failed: set[int] = set()  # the edits that need no second try
        self._work = 0.0

    def run(self, start: FittedTree | None, effort: float, first_limit: float = math.inf) -> Verdict:
        """The first search begins at `start`, if there is one. Only `first_limit` bounds its work, not the budget."""
        tuning = self._tuning
        n_needed = max(round(self._tuning.n_agreeing * effort), 2)
        self._search(1, first_limit, start)
        share = tuning.independent_share * self._budget
        if 2 * self._work < self._budget:
            self._search(2, self._budget / 2)
        while self._count_agreeing() < n_needed * (1 if self._mostly_agree() else 2):
            n_affordable = int((share / self._work - 1) * len(self._found)) // 2 * 2
            if n_affordable <= 0:
                break
            self._search(min(n_affordable, len(self._found) // 2 * 2 + 2), share / 2)
        best = self._pool(effort, is_settled=self._mostly_agree())
        return Verdict(best, len(self._found), max(self._count_agreeing(best), 1))

    def _search(self, n_searches: int, limit: float, start: FittedTree | None = None) -> None:
        numbers = range(len(self._found), len(self._found) + n_searches)
        self._found += self._side_by_side(
            [partial(TreeAscent.search, number=n, start=start, until=limit) for n in numbers]
        )

    def _pool(self, effort: float, is_settled: bool) -> FittedTree:
        """Perturb the best trees, also with parts of each other, and drop the worst as the work runs out."""
        tuning = self._tuning
        members = self._distinct(self._found)
        began = self._work
        patience = effort * len(members[0].cards) * (tuning.patience_if_settled if is_settled else tuning.patience)
        donors = members[: 2 * tuning.n_kept]
        n_failures = 0
        allowance = (self._budget - began) / tuning.n_rounds

        def perturb(member: FittedTree, limit: float, most_tries: float, ascent: TreeAscent) -> tuple[FittedTree, int]:
            n_tries = 0
            ascent.tried = self._failed.copy()
            while ascent.work < limit and n_tries < most_tries:
                member = ascent.perturb(member, donors, 2 * limit)
                n_tries += 1
            return member, n_tries

        while self._work + allowance / 2 < self._budget and allowance > 0 and n_failures < patience:
            progress = (self._work - began) / (self._budget - began)
            n_lines = 2 if is_settled else 2 * math.ceil(tuning.n_kept / 2 * (1 - progress) ** 2)
            chosen = [members[line % len(members)] for line in range(n_lines)]
            most_tries = (patience - n_failures) / min(n_lines, 2)
            perturbed = self._side_by_side(
                [partial(perturb, member, allowance / n_lines, most_tries) for member in chosen]
            )
            before = members[0]
            members = self._distinct([*(fit for fit, _ in perturbed), members[0]])
            donors = self._distinct([*members, *donors])[: 2 * tuning.n_kept]
            is_better = members[0].score > before.score + tuning.same_score
            n_failures = 0 if is_better else n_failures + sum(n_tries for _, n_tries in perturbed[:2])
            is_settled &= not is_better
        if members[0].score > max(map(score_of, self._found)):
            return self._side_by_side([partial(TreeAscent.settle, fit=members[0], until=allowance)])[0]
        return members[0]

    def _side_by_side(self, jobs: list[Callable[[TreeAscent], Result]]) -> list[Result]:
        rngs = self._rng.spawn(len(jobs))

        def run(number: int) -> tuple[Result, float, set[int]]:
            ascent = TreeAscent(self._task, rngs[number], self._offer)
            return jobs[number](ascent), ascent.work, ascent.tried

        results, work, tried = zip(*self._task.workers.map(run, range(len(jobs))), strict=True)
        self._work += sum(work)
        self._failed.update(*tried)
        return list(results)

    def _distinct(self, fits: list[FittedTree]) -> list[FittedTree]:
        """Return the fits, best first. Of those with about the same score, the earliest stands for all."""
        kept: list[FittedTree] = []
        for fit in fits:
            if all(abs(fit.score - other.score) > self._task.least_gain for other in kept):
                kept.append(fit)
        return sorted(kept, key=score_of, reverse=True)

    def _mostly_agree(self) -> bool:
        return self._count_agreeing() >= max(2 / 3 * len(self._found), 2)

    def _count_agreeing(self, best: FittedTree | None = None) -> int:
        least = (best or max(self._found, key=score_of)).score - self._tuning.same_score - self._task.least_gain
        return sum(fit.score > least for fit in self._found)
