"""The kinds of edit. Each operator proposes the few at one latent that look most worth screening."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, pairwise

import numpy as np

from ..conditions import state_limit
from ..families.drafts import merge_costs
from ..support.arrays import Floats
from .edits import Edit, Guess, edge
from .fit import FittedTree
from .messages import Messages
from .misfit import implied_scores
from .task import Task


@dataclass(frozen=True)
class EditContext:
    """The current model, and all else that an operator needs to propose edits to it."""

    fit: FittedTree
    messages: Messages
    task: Task
    rng: np.random.Generator
    new_names: Iterator[int]
    mark_tried: Callable[..., bool]  # It records the edit that its arguments describe, and returns whether that is new.
    _misfits: dict[int, Floats] = field(default_factory=dict)
    _pouches: dict[int, list[list[int]]] = field(default_factory=dict)

    @cached_property
    def latents(self) -> list[int]:
        return list(self.fit.cards)

    @cached_property
    def place(self) -> dict[int, int]:
        return {latent: place for place, latent in enumerate(self.latents)}

    @cached_property
    def _implied_scores(self) -> dict[int, Floats]:
        return implied_scores(self.fit)

    @cached_property
    def edge_gains(self) -> Floats:
        return self.messages.edge_gains(self.task.penalty)

    def narrow(self, *latents: int) -> set[int]:
        return {n for n in latents if self.fit.degree(n) <= self.task.tuning.most_neighbours_to_reopen}

    def key(self, node: int) -> int:
        """Return what must change about a node before an edit that failed there is worth another try."""
        if node >= 0:
            return node
        fit = self.fit
        if fit.degree(node) <= self.task.tuning.most_neighbours_to_reopen:
            return fit.signatures[node]
        return hash((node, fit.cards[node], fit.degree(node) // 4))

    def with_group(self, nodes: Sequence[int]) -> list[int]:
        """Return the nodes, and the columns that must stay with them."""
        return sorted({*nodes, *(column for node in nodes if node >= 0 for column in self.task.group_of[node])})

    def pouches(self, latent: int) -> list[list[int]]:
        """Return the sets of a latent's columns that have covariances."""
        if latent not in self._pouches:
            self._pouches[latent] = self.fit.joint_sets(latent)
        return self._pouches[latent]

    def most_states(self, neighbours: Sequence[int], *more_cards: int) -> int:
        if not self.fit.leaves.numeric.isdisjoint(neighbours):
            return self.task.max_states
        return min(self.task.max_states, state_limit([*map(self.fit.card, neighbours), *more_cards]))

    def misfit(self, latent: int) -> Floats:
        """(one of its columns, column): the dependence that the model leaves unexplained."""
        if latent not in self._misfits:
            fit = self.fit
            scores = self._implied_scores[latent]
            own = scores[:, fit.leaves.own_features_of(fit.columns[latent])[1:]]
            self._misfits[latent] = self.task.moments.misfit(fit.columns[latent], (own.T * fit.sizes[latent]) @ scores)
        return self._misfits[latent]

    def regrouped(self, latent: int, origin: int, card: int) -> Guess:
        """Return two random ways to make `card` states from those of `origin`, by merging some or by splitting some."""
        sizes = self.fit.sizes[origin]
        n_old = self.fit.cards[origin]
        maps = np.full((2, n_old, card), 0.1 / card)
        jitters = np.zeros((2, card))
        order = np.argsort(-np.sqrt(sizes) * self.rng.random(n_old)).tolist()
        for start in range(2):
            for link in range(max(n_old, card)):
                maps[start, order[(link + start) % n_old], link % card] += 1
        jitters[:, n_old if card > n_old else 0 :] = self.task.tuning.jitter * (1.5 if card > n_old else 1)
        return Guess(latent, origin, maps / maps.sum(axis=2, keepdims=True), jitters)


Operator = Callable[[EditContext, int], Iterator[Edit]]


def add_state(context: EditContext, latent: int) -> Iterator[Edit]:
    card = context.fit.cards[latent]
    if card < context.most_states(context.fit.neighbours(latent)) and context.mark_tried("grow", context.key(latent)):
        yield Edit("add state", {latent}, path=[latent], guess=_split(context, latent))


def delete_state(context: EditContext, latent: int) -> Iterator[Edit]:
    if context.fit.cards[latent] > 1 and context.mark_tried("shrink", context.key(latent)):
        yield Edit("delete state", {latent}, path=[latent], guess=Guess(latent, latent, _merges(context, latent)))


def delete_latent(context: EditContext, latent: int) -> Iterator[Edit]:
    """Hand its neighbours to one of them."""
    fit = context.fit
    for absorber in fit.joints[latent]:
        if _is_larger(fit, absorber, latent) and context.mark_tried(
            "absorb", context.key(latent), context.key(absorber)
        ):
            yield _absorbed(context, latent, absorber)
        elif _is_larger(fit, latent, absorber) and context.mark_tried(
            "absorb", context.key(absorber), context.key(latent)
        ):
            yield _absorbed(context, absorber, latent)


def merge_latents(context: EditContext, latent: int) -> Iterator[Edit]:
    """Hand its neighbours to one of them, which gets another state to serve them all."""
    fit = context.fit
    for other in fit.joints[latent]:
        gone, absorber = (latent, other) if _is_larger(fit, other, latent) else (other, latent)
        can_grow = fit.cards[gone] > 1 and fit.cards[absorber] < context.task.max_states and fit.degree(absorber) <= 12
        if can_grow and context.mark_tried("merge", context.key(gone), context.key(absorber)):
            edit = _absorbed(context, gone, absorber)
            edit.opened = {absorber}
            edit.guess = _split(context, absorber)
            yield edit


def move_node(context: EditContext, latent: int) -> Iterator[Edit]:
    """Hang one of its neighbours, column or subtree, from another latent."""
    return islice(_moves(context, latent, context.task.tuning.likely_dependence), context.task.tuning.n_moves)


def move_node_far(context: EditContext, latent: int) -> Iterator[Edit]:
    """Hang a neighbour from one of the next few targets, on which it seems to depend less."""
    return islice(
        _moves(context, latent, context.task.tuning.least_dependence),
        context.task.tuning.n_far_moves + context.fit.degree(latent) // 4,
    )


def reconnect(context: EditContext, latent: int) -> Iterator[Edit]:
    """Join it to a distant latent, and cut the weakest edge between the two. This moves a subtree and reroots it."""
    fit = context.fit
    place = context.place
    gains = context.edge_gains
    for rank in np.argsort(-gains[place[latent]])[: len(fit.joints[latent]) + 5].tolist():
        gain = gains[place[latent], rank]
        other = context.latents[rank]
        path = fit.path(latent, other)
        if gain > 0 and len(path) > 3:
            weakest = min(pairwise(path[1:-1]), key=lambda ends: gains[place[ends[0]], place[ends[1]]])
            is_likely = gain > context.task.tuning.likely_dependence * gains[place[weakest[0]], place[weakest[1]]]
            if is_likely and context.mark_tried("reconnect", *sorted(map(context.key, (latent, other, *weakest)))):
                opened = context.narrow(latent, other)
                yield Edit("move node", opened, cut=[edge(*weakest)], joined=[edge(latent, other)], path=path)


def add_latent(context: EditContext, latent: int) -> Iterator[Edit]:
    """Put a new latent over some of its neighbours that depend on each other more than through this one."""
    fit = context.fit
    key = context.key(latent)
    columns = context.fit.columns[latent]
    if fit.degree(latent) < 4:
        return
    found = list(_clusters(context, latent)) if context.mark_tried("divide", key) else []
    found += context.pouches(latent)
    if len(columns) > 1:
        misfit = context.misfit(latent)[:, columns]
        for one, other in _largest(
            np.triu(misfit), context.task.tuning.n_pairs + len(columns) // 4, context.task.penalty / 2
        ):
            pair = [columns[one], columns[other]]
            is_close = np.minimum(misfit[one], misfit[other]) > max(misfit[one, other] / 6, 2)
            found += [pair, [*pair, *np.compress(is_close, columns).tolist()]]
    beside = list(fit.joints[latent])
    if len(beside) > 1 and context.mark_tried("latent pairs", key):
        gains = np.triu(context.messages.gains_given(latent), 1)
        found += [[beside[one], beside[other]] for one, other in _largest(gains, 1 + len(beside) // 4, 0.1)]
    for nodes in found:
        members = context.with_group(nodes)
        if context.mark_tried("new", key, *members):
            yield from _new_latents(context, latent, members)


def pair_columns(context: EditContext, latent: int) -> Iterator[Edit]:
    """Put a new latent over one of its columns and one from elsewhere, or over two neighbours picked at random."""
    fit = context.fit
    task = context.task
    key = context.key(latent)
    columns = context.fit.columns[latent]
    if columns:
        misfit = context.misfit(latent).copy()
        misfit[:, columns] = 0
        for one, other in _largest(misfit, task.tuning.n_pairs + len(columns) // 4, task.penalty):
            members = context.with_group([columns[one], other])
            if context.mark_tried("new", key, *members):
                yield from _new_latents(context, latent, members)
    if fit.degree(latent) > 3 and context.mark_tried("any pair", key):
        members = context.with_group(context.rng.choice(fit.neighbours(latent), 2, replace=False).tolist())
        yield from _new_latents(context, latent, members)


def isolate_column(context: EditContext, latent: int) -> Iterator[Edit]:
    """Put a latent with one state over a column that is not worth its table, which makes it independent of the rest."""
    fit = context.fit
    card = context.fit.cards[latent]
    for column in fit.columns[latent]:
        cost = context.task.penalty * fit.leaves.n_parameters[column] * (card - 1)
        is_weak = cost and context.messages.column_gains[context.place[latent], column] < 1.5 * cost
        if (
            is_weak
            and len(context.task.group_of[column]) == 1
            and context.mark_tried("isolate", column, context.key(latent))
        ):
            new = next(context.new_names)
            guess = Guess(new, latent, np.ones((1, card, 1)))
            yield Edit("add latent", {new}, {column: new}, joined=[edge(latent, new)], path=[latent], guess=guess)


# The unlikely edits seldom help, so they are screened only when the others have nothing left to offer.
LIKELY: tuple[Operator, ...] = (
    add_state,
    delete_state,
    delete_latent,
    move_node,
    reconnect,
    add_latent,
    isolate_column,
)
UNLIKELY: tuple[Operator, ...] = (merge_latents, move_node_far, pair_columns)
OPERATORS = LIKELY + UNLIKELY


def _is_larger(fit: FittedTree, one: int, other: int) -> bool:
    return (fit.cards[one], fit.degree(one), one) > (fit.cards[other], fit.degree(other), other)


def _absorbed(context: EditContext, latent: int, absorber: int) -> Edit:
    edit = Edit("delete latent", context.narrow(absorber), removed=[latent], path=[latent, absorber])
    edit.hang(context.fit.neighbours(latent), latent, absorber)
    return edit


def _largest(matrix: Floats, n_places: int, least: float) -> list[tuple[int, int]]:
    """Return the places of a matrix's largest entries above `least`."""
    flat = matrix.ravel()
    above = np.flatnonzero(flat > least)
    return [divmod(place, matrix.shape[1]) for place in above[np.argsort(-flat[above])[:n_places]].tolist()]


def _new_latents(context: EditContext, latent: int, members: list[int]) -> Iterator[Edit]:
    """Propose a new neighbour of `latent` over the members, with each likely number of states."""
    fit = context.fit
    neighbours = context.fit.neighbours(latent)
    others = [node for node in members if node not in neighbours]
    n_own = len(members) - len(others)
    limit = context.most_states([latent, *members])
    if len(neighbours) - n_own < (1 if others else 2):
        return
    runner_up = sorted(map(fit.card, members))[-2]
    wanted = (2, runner_up) if others else (2, runner_up, min(fit.cards[latent], runner_up + n_own - 2))
    for card in {min(each, limit) for each in wanted} - {0, 1}:
        new = next(context.new_names)
        guess = context.regrouped(new, latent, card)
        edit = Edit(
            "add latent", {new, *context.narrow(latent)}, joined=[edge(latent, new)], path=[latent], guess=guess
        )
        edit.hang(members, latent, new)
        if others:
            edit.path = fit.path(fit.parent_of[others[0]], latent)
            _detach(context, edit, edit.path, others)
        yield edit


def _moves(context: EditContext, latent: int, least_worth: float) -> Iterator[Edit]:
    """Propose moves, first those whose node depends most on its target, compared with its present neighbour."""
    fit = context.fit
    messages = context.messages
    here = context.place[latent]
    columns = fit.columns[latent]
    beside = list(fit.joints[latent])
    nodes = fit.neighbours(latent)
    gains = np.hstack([messages.column_gains[:, columns], messages.latent_gains[:, [context.place[n] for n in beside]]])
    n_free = [fit.leaves.n_parameters[column] for column in columns] + [fit.cards[n] - 1 for n in beside]
    costs = context.task.penalty * np.outer(np.diff(messages.state_at) - fit.cards[latent], n_free)
    worth = (gains - costs) / (np.abs(gains[here]) + 1)
    worth[here] = -np.inf
    n_tried = dict.fromkeys(nodes, 0)
    for place, which in _largest(worth, 8 * len(nodes) + 20, least_worth):
        node = nodes[which]
        target = context.latents[place]
        if n_tried[node] >= 2:
            continue
        path = fit.path(latent, target)
        if path[1] == node:  # The target lies beyond the node itself.
            continue
        n_tried[node] += 1
        for moved in map(context.with_group, [[node], *(each for each in context.pouches(latent) if node in each)]):
            if moved[0] == node and context.mark_tried("move", len(moved), *map(context.key, (node, latent, target))):
                edit = Edit("move node", context.narrow(target), path=path)
                edit.hang(moved, latent, target)
                _detach(context, edit, path, moved)
                yield edit


def _detach(context: EditContext, edit: Edit, path: Sequence[int], moved: list[int]) -> None:
    """The path's first latent loses some nodes. If that leaves it no use, the next one absorbs it."""
    fit = context.fit
    latent, absorber, *_ = path
    kept = [node for node in fit.neighbours(latent) if node not in moved]
    if len(kept) == 1 or (len(kept) == 2 and fit.cards[latent] >= min(map(fit.card, kept))):
        edit.hang(kept, latent, absorber)
        edit.removed.append(latent)
    else:
        edit.opened |= context.narrow(latent)


def _clusters(context: EditContext, latent: int) -> Iterator[list[int]]:
    """Yield sets of its neighbours that depend on each other more than through this latent."""
    fit = context.fit
    messages = context.messages
    columns = fit.columns[latent]
    beside = [context.place[n] for n in fit.joints[latent]]
    nodes = fit.neighbours(latent)
    across = messages.column_gains[beside][:, columns]
    among = context.task.moments.dependence[columns][:, columns]
    gains = np.vstack([np.hstack([among, across.T]), np.hstack([across, messages.latent_gains[beside][:, beside]])])
    strength = np.sqrt(np.maximum(gains, 0))
    np.fill_diagonal(strength, 0)
    totals = strength.sum(axis=1) + 1e-9
    excess = strength - np.outer(totals, totals) / totals.sum()  # as in Newman's modularity
    np.fill_diagonal(excess, 0)
    excess /= np.sqrt(np.outer(totals, totals))
    side = np.linalg.eigh(excess)[1][:, -1] > 0
    half = np.compress(side if 2 * side.sum() <= len(side) else ~side, nodes).tolist()
    if len(half) > 1:
        yield half
    if beside:
        excess[: len(columns), : len(columns)] = -np.inf
        np.fill_diagonal(excess, -np.inf)
        pair = [nodes[place] for place in divmod(int(excess.argmax()), len(nodes))]
        if sorted(pair) != sorted(half):
            yield pair


def _split(context: EditContext, latent: int) -> Guess:
    """Return some ways to halve one state."""
    sizes = context.fit.sizes[latent]
    tuning = context.task.tuning
    card = len(sizes)
    starts = range(tuning.n_starts)
    order = np.argsort(-np.sqrt(sizes) * context.rng.random(card))
    maps = np.empty((len(starts), card, card + 1))
    jitters = np.zeros((len(starts), card + 1))
    maps[:] = np.eye(card, card + 1)
    for start in starts:
        maps[start, order[start % card], order[start % card]] = maps[start, order[start % card], card] = 0.5
    jitters[:, card] = 2 * tuning.jitter
    return Guess(latent, latent, maps, jitters)


def _merges(context: EditContext, latent: int) -> Floats:
    """Return maps that merge the most similar pairs of states."""
    fit = context.fit
    sizes = fit.sizes[latent]
    card = fit.cards[latent]
    if card == 2:
        return np.ones((1, 2, 1))
    own = fit.leaves.profiles(fit.columns[latent], fit.means[:card])
    costs = merge_costs(np.hstack([own, *(fit.conditional(latent, n) for n in fit.joints[latent])]), sizes)
    pairs = [divmod(place, card) for place in np.argsort(costs, axis=None).tolist()]
    pairs = [(one, other) for one, other in pairs if one < other][: context.task.tuning.n_starts - 1]
    maps = np.zeros((len(pairs), card, card - 1))
    for start, (one, other) in enumerate(pairs):
        maps[start, range(card), [one if state == other else state - (state > other) for state in range(card)]] = 1
    return maps
