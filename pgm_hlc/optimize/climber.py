"""EM for one independent search, which has its own random numbers and counts its own work."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..engine.tree import Tree
from ..families.drafts import Drafts, drafts_of
from ..families.specification import Specification
from ..inference.likelihood import Likelihood
from ..inference.source import Source
from ..support.arrays import Floats
from ..support.workers import Workers
from .climb import Estimate, climb
from .racing import thetas_of
from .tuning import SearchTuning
from .update import PRECISION, Rule

_ANNEALING_COUNT = 1e-3  # added to each count, so that no answer is ruled out early


@dataclass(eq=False)
class Climber:
    likelihood: Likelihood
    rule: Rule
    given: Floats  # a theta that holds the values of what is fixed
    rng: np.random.Generator
    workers: Workers
    max_passes: float  # the search's budget
    tuning: SearchTuning
    is_needed: Callable[[], bool] = lambda: True  # false once other searches have settled the matter
    n_passes: int = 0  # made so far
    n_failed: int = 0  # those of them that were made by runs that ended in a spike

    @property
    def tree(self) -> Tree:
        return self.likelihood.specification.tree

    @property
    def specification(self) -> Specification:
        return self.likelihood.specification

    @property
    def source(self) -> Source:
        return self.likelihood.source

    @cached_property
    def drafts(self) -> Drafts:
        return drafts_of(self.specification)

    @property
    def precision(self) -> float:
        """The unit of the tuning's amounts of log-likelihood. A smaller gain counts as none."""
        return self.rule.precision or PRECISION

    @property
    def can_go_on(self) -> bool:
        return self.n_passes < self.max_passes and self.is_needed()

    def improves(self, candidate: Estimate, best: Estimate) -> bool:
        return candidate.objective > best.objective + self.tuning.least_gain * self.precision

    def is_slow_near(self, converged: Estimate) -> bool:
        return len(converged.history) > self.tuning.slow_passes

    def tol_near(self, converged: Estimate) -> float:
        """The `tol` for its rivals. Where EM is slow, a coarse one stops them too far from a maximum to be judged."""
        return self.tuning.fine_tol if self.is_slow_near(converged) else self.tuning.coarse_tol

    def climb(self, starts: Floats, n_passes: int, tol: float = 0.0, weights: Floats | None = None) -> list[Estimate]:
        """Take up to `n_passes` from each start, or until a step gains less than `tol` times the precision."""
        tol = max(tol * self.precision, self.rule.tol)
        rule = self.rule._replace(max_passes=min(n_passes, self.rule.max_passes), tol=tol)
        return self._run(rule, starts, weights)

    def climb_candidates(self, starts: Floats, tol: float = 0.0) -> list[Estimate]:
        """Run each start far enough to tell which maximum it is bound for.

        A run on its way to a spike can rise as slowly as one that is nearly done. So once one has failed, all go on.
        """
        return self.climb(starts, self.tuning.candidate_passes, 0.0 if self.n_failed else tol)

    def climb_affordably(self, starts: Floats, tol: float) -> list[Estimate]:
        """Like `climb_candidates`, for a batch that could overspend the budget many times."""
        fewest = self.tuning.fewest_candidate_passes
        most = self.tuning.candidate_passes
        return self.climb(starts, int(np.clip((self.max_passes - self.n_passes) / len(starts), fewest, most)), tol)

    def climb_plainly(self, starts: Floats, n_passes: int) -> list[Estimate]:
        return self._run(self.rule.plain_steps(min(n_passes, self.rule.max_passes)), starts)

    def converge(self, starts: Floats) -> list[Estimate]:
        return self.climb(starts, self.rule.max_passes)

    def stochastic_em(self, starts: Floats, n_passes: int, temperature: float) -> Floats:
        """After Celeux and Diebolt (1985). At a temperature of 0.5 it roughly samples the tables' posterior."""
        temperature *= math.sqrt(self.precision / PRECISION)  # The precision is smaller for weights with a small sum.
        return thetas_of(self._run(self.rule.plain_steps(n_passes)._replace(temperature=temperature), starts))

    def anneal(self, theta: Floats, powers: Floats) -> Floats:
        """An EM step for each of `powers`, with the posteriors raised to that power (Ueda and Nakano 1998)."""
        for power in powers:
            ascent = self.likelihood.step(self._with_fixed(theta), self.workers, power=power)
            counts = ascent.counts + _ANNEALING_COUNT
            theta = np.hstack([counts / self.specification.totals(counts), ascent.target])
        self.n_passes += len(powers) * len(theta)
        return theta

    def _run(self, rule: Rule, starts: Floats, weights: Floats | None = None) -> list[Estimate]:
        estimates = climb(self.likelihood, rule, self._with_fixed(starts), self.workers, weights)
        self.n_passes += sum(len(estimate.history) + 1 for estimate in estimates)
        self.n_failed += sum(len(estimate.history) + 1 for estimate in estimates if estimate.has_failed)
        return estimates

    def _with_fixed(self, theta: Floats) -> Floats:
        return np.where(self.rule.free, theta, self.given)
