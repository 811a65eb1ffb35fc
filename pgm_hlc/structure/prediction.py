"""The search for the model that best predicts held-out rows: a small tree that BIC chooses, or a wide one."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..engine import cost
from ..support.arrays import Floats
from ..support.limits import MAX_ENTRIES
from ..support.options import option
from ..support.workers import Workers
from . import wide
from .agreement import Searches
from .answers import Answers
from .ascent import TreeAscent
from .cliques import MOST_FEATURES
from .fit import FittedTree, Tabled
from .initial import independent
from .leaves import Leaves
from .policy import Learned, fit_to_all, scored
from .task import Goal

_HELD_OUT_SHARE = 0.2
_WEAK_PRIOR = 0.25  # for the small tree
_SMALL_TREE_SHARE = 0.1  # of the budget
_PRIOR_STEP = 3.0


class Setting(NamedTuple):
    shape: int
    width: int  # the states of every latent
    prior_power: int  # of `_PRIOR_STEP`, as a factor of the first prior


class PredictiveSearch:
    """`run` can be stopped at any time, and `conclude` then gives the best model so far."""

    def __init__(self, answers: Answers, goal: Goal, effort: float, rng: np.random.Generator) -> None:
        self._answers = answers
        self._goal = goal
        self._effort = effort
        self._rng = rng
        self._budget = effort * cost.WIDE_SEARCH_BUDGET
        self._work = 0.0
        n_features = goal.cards.sum() + MOST_FEATURES * len(goal.columns.numeric)
        n_rows = min(goal.tuning.most_sample_cells / 2 / n_features, goal.tuning.most_wide_rows)
        self._part = part = answers.draw(answers.share_for(int(n_rows)), rng)
        held = part.thinned(_HELD_OUT_SHARE, rng)
        if not 0 < held.sum() < part.weights.sum():
            raise ValueError(f"There are too few rows to hold some out. Use {option('criterion', 'bic')}.")
        self._training = part.with_weights(part.weights - held)
        self._held_out = part.with_weights(held)
        self._task = goal.on(*self._training)
        self._small = independent(self._task, -1)
        self._shapes: list[wide.WideShape] = []
        self._trained: dict[Setting, wide.Trained] = {}
        self._final: tuple[Tabled, float] | None = None

    def run(self, start: Tabled | None) -> None:
        goal = self._goal
        rng = self._rng
        part = self._part
        limit = _SMALL_TREE_SHARE * self._budget
        budget = max(min(limit, self._effort * cost.tree_search_budget(len(goal.cards))), cost.LEAST_TREE_SEARCH_BUDGET)
        first = start and FittedTree.from_tables(self._task.leaves, start)
        self._small = Searches(self._task, budget, rng, self._offer).run(first, self._effort, max(limit, budget)).best

        everything = wide.shuffled(goal, part.rows, part.weights, rng)
        self._widen(wide.shuffled(goal, *self._training, rng, everything), everything)

        _, score, trained = self._choose()
        if trained:
            model = wide.go_on(goal.with_leaves(everything), trained, rng).tabled(trained.prior).regular()
            model = trained.fit.tabled(trained.prior) if goal.columns.has_spike(model.pouches) else model
        else:
            task = goal.on(part.rows, part.weights)
            ascent = TreeAscent(task, rng, lambda _: None)
            small = ascent.settle(ascent.refit(FittedTree.from_tables(task.leaves, self._small.tabled())), budget)
            model = small.tabled(_WEAK_PRIOR).regular()
            model = fit_to_all(model, self._answers, goal).model
        self._final = model, score

    def conclude(self, start: Tabled | None, workers: Workers) -> Learned:
        model, score = self._final or self._choose()[:2]
        if start and not self._final:
            start_score = float(self._by_row(start) @ self._held_out[1])
            if start_score > score:
                model = start
                score = start_score
        return Learned(model, score, scored(model, self._answers, self._goal, workers).log_likelihood)

    def _widen(self, training: Leaves, like: Leaves) -> None:
        """Try each shape, and then vary the prior and double the width of the best while that helps."""
        goal = self._goal
        tuning = self._goal.tuning
        task = goal.with_leaves(training)
        held_out = goal.leaves_of(*self._held_out, like)
        shapes = [wide.grouped(self._task, size, self._rng) for size in tuning.wide_group_sizes]
        shapes.append(
            wide.WideShape(self._small.columns, {n: list(others) for n, others in self._small.joints.items()})
        )
        self._shapes = [shape for place, shape in enumerate(shapes) if shape not in shapes[:place]]

        def train(job: tuple[Setting, np.random.Generator]) -> wide.Trained:
            (shape, width, power), rng = job
            return wide.train(task, held_out, self._shapes[shape], width, tuning.first_prior * _PRIOR_STEP**power, rng)

        def attempt(settings: Iterable[Setting]) -> bool:
            fresh = [setting for setting in settings if setting not in self._trained and self._is_allowed(setting)]
            trained = goal.workers.map(train, zip(fresh, self._rng.spawn(len(fresh)), strict=True))
            self._trained |= zip(fresh, trained, strict=True)
            self._work += sum(each.work for each in trained)
            return bool(fresh)

        width = min(tuning.first_width, goal.max_states)
        attempt(Setting(shape, width, 0) for shape in range(len(self._shapes)))
        for shape in [setting.shape for setting in self._ranked()[:2]]:
            while True:
                best = next(setting for setting in self._ranked() if setting.shape == shape)
                left = self._budget - self._work
                work = self._trained[best].work
                priors = [best._replace(prior_power=best.prior_power + step) for step in (-1, 1)]
                wider = best._replace(width=min(2 * best.width, goal.max_states))
                # Width gains most, so the prior is varied only with work that doubling could not use.
                if not (
                    ((left > 30 * work or 2 * work < left < 4 * work) and attempt(priors))
                    or (left > 4 * work and attempt([wider]))
                    or (left > 2 * work and attempt(priors))
                    or (left > work and attempt([best._replace(width=best.width // 2)]))
                ):
                    break

    def _is_allowed(self, setting: Setting) -> bool:
        n_latents = len(self._shapes[setting.shape].columns)
        width = setting.width
        n_entries = width * (width * (n_latents - 1) + self._goal.cards.sum())
        return (
            1 < width <= self._goal.tuning.most_width and n_entries < MAX_ENTRIES / 2 and abs(setting.prior_power) < 5
        )

    def _ranked(self) -> list[Setting]:
        return sorted(self._trained, key=lambda setting: -self._trained[setting].fit.score)

    def _choose(self) -> tuple[Tabled, float, wide.Trained | None]:
        """Return a model and its held-out log-likelihood. The best wide one must win by more than chance."""
        weights = self._held_out[1]
        small = self._small.tabled(_WEAK_PRIOR).regular()
        of_small = self._by_row(small)
        if self._trained:
            trained = self._trained[self._ranked()[0]]
            model = trained.fit.tabled(trained.prior).regular()
            gains = self._by_row(model) - of_small
            variance = (weights if self._part.are_counts else weights**2) @ (
                gains - np.average(gains, weights=weights)
            ) ** 2
            is_clear = weights @ gains > self._goal.tuning.n_standard_errors * np.sqrt(variance)
            columns = self._goal.columns
            is_saturated = not columns.numeric and np.log(model.tree.n_parameters + 1) > np.log(columns.cards).sum()
            if is_clear and not is_saturated and not columns.has_spike(model.pouches):
                return model, float(weights @ (of_small + gains)), trained
        return small, float(weights @ of_small), None

    def _by_row(self, model: Tabled) -> Floats:
        columns = self._goal.columns
        return model.distribution(columns).log_likelihoods(columns.in_order(model.columns, self._held_out[0]))

    def _offer(self, fit: FittedTree) -> None:
        self._small = fit if fit.score > self._small.score else self._small
