"""Which classes of one group or wave resemble which classes of another."""

from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property
from itertools import starmap
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from ..engine.rows import with_ancestors
from ..engine.tree import FLOOR
from ..families.numeric_column import NumericColumn
from ..families.states import closest_order, reorder_states
from ..support.arrays import Floats, Ints
from .questions import pair_by_name
from .schema import Schema

_LEAST_COMMON_SHARE = 0.2  # of the answers. With less, two items may share only a label such as "refused".


class Indicator(NamedTuple):
    """A node below a latent in one group."""

    name: Hashable
    group: int
    latent: int
    holder: int  # the node of the specification's tree that has its parameters: its joint node, or else itself


Pair = tuple[Indicator, Indicator]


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
        if pairs == self._corresponding(latent, model):
            return self.staying_order(latent, model)
        return np.arange(tree.card[latent])

    def staying_order(self, latent: int, model: int) -> Ints:
        """Return the order of a latent's classes in which the most rows have the same class as in `model`."""
        common = np.intersect1d(with_ancestors(self._tree, [latent]), with_ancestors(self._tree, [model]))
        if not common.size:  # They are in different groups, or in different trees.
            return np.arange(self._tree.card[latent])
        top = int(common[-1])  # Parents come first, so this is the nearest.
        joint = self._given(top, model).T * self._marginals[top] @ self._given(top, latent)
        return np.asarray(linear_sum_assignment(joint, maximize=True)[1])

    def is_certain(self, latent: int, model: int) -> bool:
        """Return whether ties join two latents, or names show that one asks all the questions of the other."""
        return model in self.schema.specification.tied_to(latent) or any(
            0 < len(_by_name(own, others)) == min(len(own), len(others))
            for own, others in self._candidates(latent, model)
        )

    def unshared(self, latent: int, model: int) -> list[Pair]:
        """Return the corresponding indicators of two latents that have parameters of their own."""
        return [pair for pair in self._corresponding(latent, model) if not self._is_shared(*pair)]

    def _is_shared(self, own: Indicator, other: Indicator) -> bool:
        tree = self._tree
        are_children = all(tree.parent[each.holder] == each.latent for each in (own, other))
        return are_children and tree.table_at[own.holder] == tree.table_at[other.holder]

    def _corresponding(self, latent: int, model: int) -> list[Pair]:
        """Pair their indicators by name or else, if both have equally many, by place."""
        candidates = self._candidates(latent, model)
        by_name = max(starmap(_by_name, candidates), key=len)
        by_place = (list(zip(own, others, strict=True)) for own, others in candidates if 0 < len(own) == len(others))
        return by_name or next(by_place, [])

    def _candidates(self, latent: int, model: int) -> list[tuple[list[Indicator], list[Indicator]]]:
        """Return the lists of indicators by which two latents can be compared, the most direct first."""
        schema = self.schema
        if latent % len(schema.nodes) == model % len(schema.nodes) or model in schema.specification.tied_to(latent):
            # The latents below these are numbered alike first, so they can stand in for items.
            return [(self._items(latent) or self._below(latent), self._items(model) or self._below(model))]
        return [(self._items(latent), self._items(model)), (self._columns(latent), self._columns(model))]

    def _items(self, latent: int) -> list[Indicator]:
        return [each for each in self._below(latent) if each.name not in self.schema.latents]

    def _columns(self, latent: int) -> list[Indicator]:
        """Return the columns at any depth below a latent, but for those of other waves."""
        schema = self.schema
        found = self._below(latent)
        for each in found:
            if each.name in schema.latents and each.name not in schema.declarations.waves:
                found += self._below(each.holder)
        return [each._replace(latent=latent) for each in found if each.name not in schema.latents]

    def _below(self, latent: int) -> list[Indicator]:
        """Return its children in their declared order."""
        schema = self.schema
        group, number = divmod(latent, len(schema.nodes))
        children = schema.tree.children
        numbers = [
            each
            for child in children[number]
            for each in (children[child] if child in schema.specification.hidden_joints else [child])
        ]
        names = [schema.nodes[each] for each in sorted(numbers)]
        return [Indicator(name, group, latent, schema.copies_of(schema.table_owner(name))[group]) for name in names]

    def _given(self, ancestor: int, node: int) -> Floats:
        """Return a node's distribution in each state of an ancestor, or of itself."""
        table = np.eye(self._tree.card[node])
        while node != ancestor:
            table = self._tree.table(self._tables, node) @ table
            node = int(self._tree.parent[node])
        return table

    def _comparable(self, own: Indicator, other: Indicator) -> Iterator[tuple[Floats, Floats]]:
        """Yield their profiles with the same columns, if there are such: by label, and for other labels by place."""
        schema = self.schema
        if schema.column_of[own.name].is_numeric != schema.column_of[other.name].is_numeric:
            return
        labels, others = list(schema.states[own.name]), list(schema.states[other.name])
        profile, target = self._profile(own), self._profile(other)
        if labels == others:
            relations = zip(self._relations(own), self._relations(other), strict=False)
            yield from (both for both in relations if both[0].shape == both[1].shape)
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
        parents = self._given(indicator.latent, int(self._tree.parent[indicator.holder]))
        if schema.column_of[indicator.name].is_numeric:
            column = self._numeric_column(indicator)
            means, variances = column.moments()
            return np.asarray(parents @ np.column_stack([means, np.sqrt(variances)]) / (2 * column.scale.deviation))
        table = parents @ self._tree.table(self._tables, indicator.holder)
        if schema.table_owner(indicator.name) != indicator.name:
            table = table @ schema.specification.constants[number]
        return np.sqrt(table)

    def _relations(self, indicator: Indicator) -> list[Floats]:
        """Return the same for how it goes with covariates, time and other columns. Classes may differ only in that."""
        parents = self._given(indicator.latent, int(self._tree.parent[indicator.holder]))
        is_numeric = self.schema.column_of[indicator.name].is_numeric
        found = self._relations_of_number(indicator) if is_numeric else self._relations_of_answer(indicator)
        return [parents @ each for each in found]

    def _relations_of_number(self, indicator: Indicator) -> list[Floats]:
        column = self._numeric_column(indicator)
        family = column.family
        means, covariances = family.row_moments(column.coefficients, column.block.units.scales, family.probes)
        changes = means[:, 1:, column.place] - means[:, :1, column.place]
        deviations = np.sqrt(np.maximum(covariances[:, 0].diagonal(0, 1, 2), FLOOR))
        correlations = covariances[:, 0, column.place] / (deviations * deviations[:, [column.place]])
        return [changes / (2 * column.scale.deviation), np.delete(correlations, column.place, axis=1) / 4]

    def _relations_of_answer(self, indicator: Indicator) -> list[Floats]:
        schema = self.schema
        if schema.table_owner(indicator.name) != indicator.name:
            return [np.sqrt(self._tree.table(self._tables, indicator.holder))]
        number = schema.number[indicator.name]
        for block in schema.specification.terms:
            family = block.family
            if block.serves(indicator.group) and number in block.members[0] and family.probes.size:
                place = block.members[0].index(number)
                tables = family.row_tables(self.theta[block.coefficients], block.shape, place, family.probes)
                assert tables is not None
                return [np.sqrt(tables[..., 1:]).reshape(len(tables), -1)]
        return []

    def _numeric_column(self, indicator: Indicator) -> NumericColumn:
        columns = self.schema.specification.numeric_columns(self.theta, indicator.group)
        return next(each for each in columns if each.node == self.schema.number[indicator.name])

    @cached_property
    def _tables(self) -> Floats:
        return self.schema.specification.tables(self.theta)

    @cached_property
    def _marginals(self) -> list[Floats]:
        return self._tree.marginals(self._tables)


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


def _by_name(own: list[Indicator], others: list[Indicator]) -> list[Pair]:
    named = {each.name: each for each in own}
    pairs = pair_by_name(list(named), [each.name for each in others])
    return [(named[pairs[other.name]], other) for other in others if other.name in pairs]


def _are_shifted(labels: list[Any], others: list[Any]) -> bool:
    """Whether they are one scale in two codings, such as 0/1 and 1/2."""
    if len(labels) != len(others) or not all(isinstance(label, Real) for label in (*labels, *others)):
        return False
    return len({label - other for label, other in zip(labels, others, strict=True)}) == 1
