"""One line of search: hill climbing over structures, and perturbations, after which it climbs again."""

import itertools
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from ..engine import cost
from .edits import Edit, Screened, apply, compatible, prune
from .fit import AcceptedEdit, FittedTree
from .initial import group_columns, independent, islands, link
from .messages import Messages
from .operators import LIKELY, UNLIKELY, EditContext, Operator, add_state
from .screening import screen
from .task import Task

Option = TypeVar("Option")

_UNDOES = {
    "add state": "delete state",
    "delete state": "add state",
    "add latent": "delete latent",
    "delete latent": "add latent",
    "move node": "move node",
}
_NOISE_SIZE = 1 << 14  # Normal numbers are drawn once, and each edit reads them from a random place.
# The noise on the logarithms of the similarities by which columns are grouped.
_START_NOISE = 0.1
_REGROUP_NOISE = 0.3


class TreeAscent:
    """A line of search, which has its own random numbers, counts its own work, and remembers the edits that failed."""

    def __init__(self, task: Task, rng: np.random.Generator, offer: Callable[[FittedTree], object]) -> None:
        """`offer` gets every model that is fitted, so that a search can be stopped at any time."""
        self._task = task
        self._tuning = task.tuning
        self._rng = rng
        self._offer = offer
        self.work = 0.0
        self._names = itertools.count(-int(rng.integers(1, 2**30)) << 24, -1)
        self._noise = rng.standard_normal(2 * _NOISE_SIZE, np.float32)
        self.tried: set[int] = set()
        self._last_key = 0  # in `tried`, of the edit that was proposed last
        self._keys: dict[Edit, int] = {}  # likewise, of each that was screened last
        self._context: EditContext | None = None

    def search(self, number: int, start: FittedTree | None = None, until: float = np.inf) -> FittedTree:
        """Climb from `start`, or else from the kind of tree whose turn it is. `until` bounds the work."""
        size = self._tuning.group_sizes[number % len(self._tuning.group_sizes)]
        if start:
            return self.settle(self.refit(start), until)
        return self.settle(
            self._grouped(size, _START_NOISE if number else 0.0) if size else self.flat(until=until), until
        )

    def _grouped(self, group_size: float, noise: float) -> FittedTree:
        """Return a tree in which each group of columns has a latent."""
        task = self._task
        groups = group_columns(task, list(range(len(task.leaves))), group_size, self._rng, noise)
        return self.refit(link(self._islands(groups), task))

    def flat(self, most_classes: float = np.inf, until: float = np.inf) -> FittedTree:
        """Add classes while they pay."""
        fit = best = self.refit(independent(self._task, next(self._names)))
        while max(fit.cards.values()) < min(most_classes, max(best.cards.values()) + 2) and self.work < until:
            grown = self._screen(fit, fit.cards, [add_state])
            if not grown:
                break
            fit = self._apply(fit, grown)
            best = max(best, fit, key=score_of)
        return best

    def climb(
        self,
        fit: FittedTree,
        latents: Collection[int] | None = None,
        banned: str = "",
        incumbent: FittedTree | None = None,
        until: float = np.inf,
    ) -> FittedTree:
        """Apply edits, first at the given latents and then near the changes, until none helps.

        `banned` is a kind of edit that may not come first. After a perturbation, the climb also ends when it is back at
        the `incumbent`, or is unlikely to catch up with that.
        """
        pending = set(fit.cards if latents is None else latents)
        touched = pending.copy()
        task = self._task
        while touched and self.work < until:
            if incumbent is not None:
                is_back = fit.shape == incumbent.shape and fit.score < incumbent.score + 1
                is_far_behind = fit.score < incumbent.score - self._tuning.most_lag * task.penalty
                if is_back or (is_far_behind and not pending):
                    break
            screened = self._screen(fit, pending, LIKELY) if pending else self._screen(fit, touched, UNLIKELY)
            touched = touched if pending else set()
            helpful = [each for each in screened if each.gain > task.least_gain]
            chosen = compatible([each for each in helpful if each.edit.kind != banned])
            # Each edit was screened alone, so together they can disappoint.
            while chosen:
                edited = self._apply(fit, chosen)
                if edited.score >= fit.score + task.least_gain:
                    break
                chosen = chosen[: len(chosen) // 2]
            pending = set()
            banned = ""
            if chosen:
                self.tried -= {self._keys[each.edit] for each in helpful}
                pending = _changed(fit, edited) | {each.edit.path[0] for each in helpful}
                fit = edited
                touched = touched | pending
        return fit

    def settle(self, fit: FittedTree, until: float = np.inf) -> FittedTree:
        """Screening is random, so look everywhere again until that finds next to nothing."""
        while True:
            self.tried.clear()
            before = fit
            fit = self.climb(fit, until=until)
            if fit.score <= before.score + self._task.penalty or self.work > until:
                return fit

    def perturb(self, fit: FittedTree, donors: Sequence[FittedTree], until: float = np.inf) -> FittedTree:
        """Change the tree in a random place and climb again. Return the better of the two trees."""
        graft_share = self._tuning.graft_share
        donor = self._pick(donors)
        draw = self._rng.random()
        banned = ""
        known = set(fit.signatures.values())
        foreign = [latent for latent, signature in donor.signatures.items() if signature not in known]
        if draw < graft_share and foreign:
            perturbed = self._graft(fit, donor, self._part_around(donor, self._pick(foreign)))
        elif draw < graft_share + self._tuning.regroup_share:
            region = self._region(fit, self._pick([*fit.parent_of.values()]), int(self._rng.integers(1, 4)))
            columns = [column for latent in region for column in fit.columns[latent]]
            groups = group_columns(
                self._task, columns, self._pick(self._tuning.regroup_sizes), self._rng, _REGROUP_NOISE
            )
            forest = self._islands(groups, int(self._rng.integers(3)))
            perturbed = self._graft(fit, forest, list(forest.cards))
        else:
            tried = self.tried
            self.tried = set()
            near_misses = self._screen(fit, [self._pick([*fit.cards])])[: self._tuning.n_near_misses]
            self.tried = tried
            if not near_misses:
                return fit
            forced = self._pick(near_misses)
            perturbed = self._apply(fit, [forced])
            banned = _UNDOES[forced.edit.kind]
        found = self.climb(perturbed, _changed(fit, perturbed), banned, incumbent=fit, until=until)
        return found if found.score > fit.score + self._task.least_gain else fit

    def refit(self, fit: FittedTree, moves: Sequence[AcceptedEdit] = ()) -> FittedTree:
        task = self._task
        refitted = fit.copy()
        pace = self._tuning.refitting._replace(tol=self._tuning.refitting.tol * max(len(fit.cards) / 8, 1))
        found = fit.layout.race(fit.statistics()[None], pace, task.workers)
        refitted.take(fit.layout, found.statistics)
        score = found.log_likelihood - task.penalty * fit.n_parameters + task.leaves.fixed_score
        refitted = replace(refitted, score=score, trace=(*fit.trace, *(move._replace(score=score) for move in moves)))
        self.work += found.work + cost.PER_LATENT * len(fit.cards)
        self._offer(refitted)
        return refitted

    def _islands(self, groups: list[list[int]], n_more_states: int = 0) -> FittedTree:
        card = int(np.clip(np.median(self._task.leaves.cards), 2, 4)) + n_more_states
        forest, work = islands(self._task, groups, card, self._names, self._rng)
        self.work += work + cost.PER_EDIT * len(groups)
        return forest

    def _pick(self, options: Sequence[Option]) -> Option:
        return options[int(self._rng.integers(len(options)))]

    def _part_around(self, fit: FittedTree, centre: int) -> list[int]:
        """Return a few latents near one, or else the smaller side of one of its edges."""
        if self._rng.random() < 0.5 or not fit.joints[centre]:
            return self._region(fit, centre, int(self._rng.integers(1, min(len(fit.cards) // 3, 8) + 2)))
        far_side = {self._pick([*fit.joints[centre]])}
        for latent, parent in fit.rooted(centre).items():
            if parent in far_side:
                far_side.add(latent)
        is_smaller = 2 * len(far_side) < len(fit.cards)
        return [latent for latent in fit.cards if (latent in far_side) == is_smaller]

    def _region(self, fit: FittedTree, centre: int, size: int) -> list[int]:
        """Return some connected latents around one."""
        region = [centre]
        border = list(fit.joints[centre])
        while border and len(region) < size:
            region.append(border.pop(self._rng.integers(len(border))))
            border += [other for other in fit.joints[region[-1]] if other not in region]
        return region

    def _graft(self, fit: FittedTree, donor: FittedTree, region: list[int]) -> FittedTree:
        """Copy some latents of another model, with their columns, in place of those that had them."""
        forest = fit.copy(len(donor.means))
        names = {latent: next(self._names) for latent in region}
        taken = {column for latent in region for column in donor.columns[latent]}
        for latent, columns in fit.columns.items():
            forest.columns[latent] = [column for column in columns if column not in taken]
            if (columns or fit.cards[latent] == 1) and not forest.columns[latent]:
                forest.remove(latent)
        for latent, name in names.items():
            forest.columns[name] = donor.columns[latent].copy()
            forest.sizes[name] = donor.sizes[latent]
            forest.joints[name] = {names[n]: joint for n, joint in donor.joints[latent].items() if n in names}
        features = fit.leaves.features_of(taken)
        forest.means[: len(donor.means), features] = donor.means[:, features]
        prune(forest)
        linked = link(forest, self._task)
        self.work += self._cost_of_messages(linked)
        return self.refit(linked, [AcceptedEdit("regroup", sorted(taken), np.nan, np.nan)])

    def _screen(
        self, fit: FittedTree, latents: Collection[int], operators: Sequence[Operator] = LIKELY
    ) -> list[Screened]:
        """Screen the edits at some latents, best first."""
        task = self._task
        if self._context is None or self._context.fit is not fit:
            self._context = None  # to free its memory first
            self._context = EditContext(
                fit, Messages(fit, task.workers), task, self._rng, self._names, self._mark_tried
            )
            self.work += self._cost_of_messages(fit)
        context = self._context
        self._keys = {}
        for latent in fit.cards:
            if latent in latents:
                task.workers.report()
                self.work += cost.PER_EDIT
                for operator in operators:
                    for edit in operator(context, latent):
                        self._keys[edit] = self._last_key
        context.messages.statistics  # noqa: B018  (computed once, before the threads need it)
        jobs = zip(self._keys, self._rng.integers(_NOISE_SIZE, size=len(self._keys)).tolist(), strict=True)
        screened = task.workers.map(
            lambda job: screen(job[0], fit, context.messages, task, self._noise[job[1] :]), jobs
        )
        self.work += sum(each.work for each in screened)
        # As in EAST, growth that helps is ranked by its gain per added parameter.
        return sorted(screened, key=lambda each: -min(each.gain, each.gain / max(each.n_added, 1)))

    def _mark_tried(self, *description: object) -> bool:
        """Record an edit as tried, and return whether it is new."""
        self._last_key = key = hash(description)
        is_fresh = key not in self.tried
        self.tried.add(key)
        return is_fresh

    def _apply(self, fit: FittedTree, chosen: Sequence[Screened]) -> FittedTree:
        moves = [AcceptedEdit(each.edit.kind, each.edit.columns(fit), each.gain, np.nan) for each in chosen]
        return self.refit(apply(fit, chosen), moves)

    def _cost_of_messages(self, fit: FittedTree) -> float:
        n_features, n_rows = fit.leaves.features.shape
        return cost.of_messages(n_rows, n_features, sum(fit.cards.values()), len(fit.cards))


def score_of(fit: FittedTree) -> float:
    return fit.score


def _changed(before: FittedTree, after: FittedTree) -> set[int]:
    """Return the latents that are new, or differ in their states, columns or neighbours."""
    return {
        latent
        for latent, card in after.cards.items()
        if card != before.cards.get(latent) or set(after.neighbours(latent)) != set(before.neighbours(latent))
    }
