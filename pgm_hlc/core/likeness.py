"""Which classes of one group or wave resemble which classes of another."""

from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from ..families.states import closest_order, reorder_states
from ..support.arrays import Floats, Ints
from .questions import pair_by_name
from .schema import Schema

_LEAST_COMMON_SHARE = 0.2  # of the answers. With less, two items may share only a label such as "refused".


class Indicator(NamedTuple):
    """A child of a latent in one group."""

    name: Hashable
    group: int
    holder: int  # the node of the specification's tree that has its parameters: its joint node, or else itself


class Likeness:
    """Compares the latents of one model, which go by their numbers in the specification's tree."""

    def __init__(self, schema: Schema, theta: Floats) -> None:
        self.schema = schema
        self.theta = theta
        self._tree = schema.specification.tree

    def order(self, latent: int, model: int, with_shared: bool = False) -> Ints:
        """Return the places of a latent's classes, in the order of the classes of `model` that they resemble.

        An item that the two share is alike by construction, so by default it has no say.
        """
        tree = self._tree
        pairs = self._corresponding(latent, model) if with_shared else self.unshared(latent, model)
        if tree.card[latent] != tree.card[model]:
            return np.arange(tree.card[latent])
        if profiles := [both for pair in pairs for both in self._comparable(*pair)]:
            own, targets = map(np.hstack, zip(*profiles, strict=True))
            return closest_order(targets, own)
        if tree.parent[latent] == model and pairs == self._corresponding(latent, model):
            return self.staying_order(latent)
        return np.arange(tree.card[latent])

    def staying_order(self, latent: int) -> Ints:
        """Return the order of a latent's classes in which the most rows stay in the class that its parent has."""
        joint = self._tree.edge_joints(self._tables)[latent]
        return np.asarray(linear_sum_assignment(joint, maximize=True)[1])

    def is_by_place(self, latent: int, model: int) -> bool:
        """Return whether only their order says which of two latents' items correspond."""
        pairs = self._corresponding(latent, model)
        is_named = pair_by_name([own.name for own, _ in pairs], [other.name for _, other in pairs])
        return bool(pairs) and not is_named and pairs == self.unshared(latent, model)

    def unshared(self, latent: int, model: int) -> list[tuple[Indicator, Indicator]]:
        """Return the corresponding indicators of two latents that have parameters of their own."""
        table_at = self._tree.table_at
        pairs = self._corresponding(latent, model)
        return [(own, other) for own, other in pairs if table_at[own.holder] != table_at[other.holder]]

    def _corresponding(self, latent: int, model: int) -> list[tuple[Indicator, Indicator]]:
        own = {each.name: each for each in self._indicators(latent)}
        others = {each.name: each for each in self._indicators(model)}
        by_place = dict(zip(others, own, strict=True)) if len(own) == len(others) else {}
        by_name = pair_by_name(list(own), list(others))
        pairs = by_place if by_name.items() <= by_place.items() else by_name
        return [(own[name], others[other]) for other, name in pairs.items()]

    def _indicators(self, latent: int) -> list[Indicator]:
        """Return its items in their declared order or, if it has none, the latents below it."""
        schema = self.schema
        group, number = divmod(latent, len(schema.nodes))
        children = schema.tree.children
        numbers = [
            each
            for child in children[number]
            for each in (children[child] if child in schema.specification.hidden_joints else [child])
        ]
        names = [schema.nodes[each] for each in sorted(numbers)]
        items = [name for name in names if name not in schema.latents]
        return [Indicator(name, group, schema.copies_of(schema.table_owner(name))[group]) for name in items or names]

    def _comparable(self, own: Indicator, other: Indicator) -> Iterator[tuple[Floats, Floats]]:
        """Yield their profiles with the same columns, if there are such: by label, and for other labels by place."""
        schema = self.schema
        if schema.column_of[own.name].is_numeric != schema.column_of[other.name].is_numeric:
            return
        labels, others = list(schema.states[own.name]), list(schema.states[other.name])
        profile, target = self._profile(own), self._profile(other)
        is_categorical = own.name not in schema.latents and not schema.column_of[own.name].is_numeric
        if is_categorical and not _are_shifted(labels, others):
            common = [label for label in labels if label in others]
            by_label = (
                profile[:, [labels.index(label) for label in common]],
                target[:, [others.index(label) for label in common]],
            )
            if all(np.square(each).sum(axis=1).mean() >= _LEAST_COMMON_SHARE for each in by_label):
                yield by_label
                return
        if len(labels) == len(others):
            yield profile, target

    def _profile(self, indicator: Indicator) -> Floats:
        """Return a row for each class, on a scale where distance means difference."""
        schema = self.schema
        number = schema.number[indicator.name]
        if schema.column_of[indicator.name].is_numeric:
            columns = schema.specification.numeric_columns(self.theta, indicator.group)
            column = next(each for each in columns if each.node == number)
            means, variances = column.moments()
            deviation = column.block.units.scales[column.place].deviation
            return np.asarray(np.column_stack([means, np.sqrt(variances)]) / (2 * deviation))
        table = self._tree.table(self._tables, indicator.holder)
        if schema.table_owner(indicator.name) != indicator.name:
            table = table @ schema.specification.constants[number]
        return np.sqrt(table)

    @cached_property
    def _tables(self) -> Floats:
        return self.schema.specification.tables(self.theta)


def align_states(schema: Schema, theta: Floats, pairs: Iterable[tuple[int, int]]) -> Floats:
    """Number the classes of the first latent of each pair like those of the second, unless the two are tied."""
    specification = schema.specification
    likeness = Likeness(schema, theta)
    for latent, model in pairs:
        if model not in specification.tied_to(latent):
            order = likeness.order(latent, model)
            if is_renumbering(order):
                likeness = Likeness(schema, reorder_states(specification, likeness.theta, {latent: order}))
    return likeness.theta


def is_renumbering(order: Ints) -> bool:
    return not np.array_equal(order, np.arange(len(order)))


def _are_shifted(labels: list[Any], others: list[Any]) -> bool:
    """Whether they are one scale in two codings, such as 0/1 and 1/2."""
    if len(labels) != len(others) or not all(isinstance(label, Real) for label in (*labels, *others)):
        return False
    return len({label - other for label, other in zip(labels, others, strict=True)}) == 1
