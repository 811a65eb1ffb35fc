"""What a fit says of its population as a whole. Every summary, table and figure of classes reads it here."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from pgmpy.base import DAG

from ..engine.observations import Observations
from ..engine.pairs import shared_bits
from ..engine.rows import posteriors, sample
from ..engine.tree import NO_PARENT, Tree
from ..families.numeric_column import NumericColumn
from ..inference.margins import (
    CovariatePatterns,
    Margins,
    Unit,
    average_edges,
    average_tables,
    averaged_nodes,
    find_core,
)
from ..support.arrays import Codes, Floats, Ints
from ..support.options import option
from ..support.wording import listing, suggestion
from .entries import ORDERED, wording_of
from .fit import Fit
from .pgmpy_io import read_fit
from .schema import Schema

# In standard deviations from each state's mean. Cells this fine lose about 1e-5 bits.
_FINE_GRID = np.linspace(-6, 6, 601)
_TINY = np.finfo(float).tiny


class Moments(NamedTuple):
    """Those of a column in each class."""

    means: Floats
    deviations: Floats

    def pooled(self, sizes: Floats) -> tuple[float, float]:
        """Return the mean and the standard deviation of all classes together."""
        mean = float(sizes @ self.means)
        return mean, math.sqrt(sizes @ (self.deviations**2 + (self.means - mean) ** 2))


class TreeMixture(NamedTuple):
    """A population as a plain tree for each group, for questions about many nodes at once."""

    tree: Tree  # It has no observed nodes. The fit's nodes are its last ones.
    tables: dict[int, Floats]  # by group
    shares: dict[int, float]
    n_added: int  # how many nodes come before the fit's


class PopulationView:
    """A fit's population over all covariates: that of all groups, or of the `group` with this label.

    Nodes have the numbers of `schema`, which holds only the model's own. In a multilevel model the `unit` says whether
    all rows count alike or all clusters do. A `model` supplies the columns' wording and order.
    """

    def __init__(self, fit: Fit, group: Any = None, unit: Unit = "rows", model: DAG | None = None) -> None:
        self.fit = fit
        self.group = group
        self.unit = fit.known_unit(unit)
        self._model = model
        shares = dict(enumerate(fit.schema.groups.shares))
        self.group_shares = shares if group is None else {_find_group(fit.schema, group): 1.0}

        self.names = list(fit.parents)
        self.schema = Schema(fit.parents, {name: fit.schema.column_of[name] for name in self.names}, fit.schema.latents)
        self.tree = self.schema.tree
        # Each node's number in the fit's own tree, which also has a joint node above each set of dependent items.
        self.in_fit = [fit.schema.number[name] for name in self.names]
        self._take(fit.theta, fit.margins_in(unit))

    @classmethod
    def of(cls, model: DAG, group: Any = None) -> Self:
        return cls(read_fit(model), group, model=model)

    def _take(self, theta: Floats, margins: Margins) -> None:
        self._theta = theta
        self._kept = margins
        self._tables = average_tables(self.fit.schema.specification, theta, margins)  # (..., group, entry)
        self._within_groups = {NO_PARENT: np.ones((*self._tables.shape[:-1], 1))}

    def within(self, group: Any) -> PopulationView:
        """Return the view of one group, or for None that of all."""
        return self if group == self.group else PopulationView(self.fit, group, self.unit, self._model)

    def average(self, rows: Observations, weights: Floats) -> Callable[[Floats], PopulationView]:
        """Return the view as a smooth function of a batch of thetas, given the fit's rows. Intervals come from this.

        In its results `margin`, `margins_by_group`, `table`, `tables_by_group` and `moments` have a first axis for the
        batch, and nothing else may be asked.
        """
        specification = self.fit.schema.specification
        patterns = None
        if averaged_nodes(specification):
            patterns = CovariatePatterns.of(self.fit.distribution, rows, weights, self.unit)

        def view_at(thetas: Floats) -> PopulationView:
            view = copy(self)
            view._take(thetas, {} if patterns is None else average_edges(specification, thetas, patterns))
            return view

        return view_at

    # Nodes and edges

    def margins_by_group(self, node: int) -> Floats:
        """Return a node's (group, state) distribution within each of the model's groups."""
        tree = self.fit.schema.tree
        known = self._within_groups
        path = [self.in_fit[node]]
        while path[-1] not in known:
            path.append(int(tree.parent[path[-1]]))
        above = known[path.pop()]
        for each in reversed(path):
            above = known[each] = (above[..., None, :] @ tree.table(self._tables, each))[..., 0, :]
        return above

    def margin(self, node: int) -> Floats:
        """Return the share of the population in each state of a node."""
        return self._group_weights @ self.margins_by_group(node)

    @cached_property
    def margins(self) -> list[Floats]:
        """The `margin` of every node."""
        return [self.margin(node) for node in range(len(self.tree))]

    def unit_of(self, node: int) -> Unit:
        """Return what a node's `sizes` count. The classes of an upper latent are classes of clusters."""
        return "clusters" if self.in_fit[node] == self.fit.schema.specification.upper else self.unit

    def unit_in_words(self, node: int) -> str:
        """Return what follows a node's sizes in a text. It is empty in a model that has only one level."""
        return "" if self.fit.schema.specification.upper is None else f" of {self.unit_of(node)}"

    @cached_property
    def sizes(self) -> list[Floats]:
        """The `margins` as they are reported, each in the `unit_of` its node."""
        sizes = list(self.margins)
        upper = self.fit.schema.specification.upper
        if upper is not None:
            sizes[upper] = PopulationView(self.fit, self.group, "clusters").margin(upper)
        return sizes

    def tables_by_group(self, node: int) -> Floats:
        """Return a node's (group, parent state, state) table within each of the model's groups."""
        tree = self.fit.schema.tree
        number = self.in_fit[node]
        tables = tree.table(self._tables, number)
        above = int(tree.parent[number])
        if above in self.fit.schema.specification.hidden_joints:
            return tree.table(self._tables, above) @ tables
        return tables

    def table(self, node: int) -> Floats:
        """Return a node's (parent state, state) distribution."""
        tables = self.tables_by_group(node)
        if len(self.group_shares) == 1:
            return tables[..., next(iter(self.group_shares)), :, :]
        return np.asarray((self._groups_given(int(self.tree.parent[node]))[..., None] * tables).sum(axis=-3))

    def moments(self, node: int) -> Moments | None:
        """Return a node's moments given each state of its parent, if it has an order."""
        if self.is_numeric(node):
            means, variances = self._moments_by_group(node)
            weights = self._groups_given(int(self.tree.parent[node]))
            return _mix(*(each.swapaxes(-1, -2) for each in (weights, means, variances)))
        scores = self.scores(node)
        return None if scores is None else _mix(self.table(node), scores, np.zeros(len(scores)))

    @cached_property
    def bits(self) -> Floats:
        """The information that each node shares with its parent, over all groups. A root has 0."""
        if self.group is not None:
            return self.within(None).bits
        bits = np.zeros(len(self.tree))
        for node, parent in enumerate(self.tree.parent.tolist()):
            if self.is_numeric(node):
                bits[node] = shared_bits(self.joints(parent, [node])[0])
            elif parent != NO_PARENT:
                bits[node] = shared_bits(self.margin(parent)[:, None] * self.table(node))
        return bits

    @cached_property
    def _group_weights(self) -> Floats:
        return np.array([self.group_shares.get(group, 0.0) for group in range(len(self.fit.schema.groups.shares))])

    def _groups_given(self, node: int) -> Floats:
        """Return the (group, state) share of each group among those who are in a state."""
        margins = self._within_groups[NO_PARENT] if node == NO_PARENT else self.margins_by_group(node)
        joint = self._group_weights[:, None] * (margins + _TINY)
        return np.asarray(joint / joint.sum(axis=-2, keepdims=True))

    @cached_property
    def _numeric_columns(self) -> list[dict[int, NumericColumn]]:
        """For each group, by the number in the fit."""
        specification = self.fit.schema.specification
        return [
            {column.node: column for column in specification.numeric_columns(self.fit.theta, group)}
            for group in range(specification.tree.n_groups)
        ]

    def _moments_by_group(self, node: int) -> tuple[Floats, Floats]:
        """Return the (group, parent state) means and variances of a measurement or a count."""
        number = self.in_fit[node]
        if number in self.fit.schema.specification.nodes_with_row_moments:
            return self._averaged_moments(int(self.fit.schema.tree.parent[number]), number)
        return self._moments_at_centre(node)

    def _averaged_moments(self, given: int, column: int) -> tuple[Floats, Floats]:
        """Return a column's moments over the rows, given each state of a node of the core. Both are the fit's."""
        scale = self._numeric_columns[0][column].scale
        shares, scores, squares = np.moveaxis(self._kept[given, column], -1, 0)
        means = scores / shares
        return scale.mean + scale.deviation * means, scale.deviation**2 * np.maximum(squares / shares - means**2, 0)

    def _moments_at_centre(self, node: int) -> tuple[Floats, Floats]:
        means = []
        variances = []
        for columns in self._numeric_columns:
            column = columns[self.in_fit[node]]
            coefficients = self._theta[..., column.block.coefficients]
            of_set, covariances = column.family.moments(coefficients, column.block.units.scales)
            means.append(of_set[..., column.place])
            variances.append(covariances[..., column.place, column.place])
        return np.stack(means, axis=-2), np.stack(variances, axis=-2)

    # Nodes that need not be neighbours

    def joints(self, latent: int, nodes: Sequence[int]) -> list[Floats]:
        """Return the (class, state) joint distribution with each node.

        A number is cut finely enough for integrals, and is taken at the centre of its own covariates and times.
        """
        discrete = [int(self.tree.parent[node]) if self.is_numeric(node) else node for node in nodes]
        joints = []
        for node, by_group in zip(nodes, self._joints_by_group(latent, discrete), strict=True):
            if self.is_numeric(node):
                means, variances = self._moments_at_centre(node)
                limits = np.unique(means + np.sqrt(variances) * _FINE_GRID[:, None, None])
                by_group = by_group @ [columns[self.in_fit[node]].table(limits) for columns in self._numeric_columns]
            joints.append(by_group.sum(axis=0))
        return joints

    def profiles(self, latent: int, nodes: Sequence[int]) -> list[Floats]:
        """Return each node's (class, state) distribution, or a number's mean and deviation. An empty class has NaN."""
        discrete = [self._separator(latent, node) for node in nodes]
        sizes = self.margin(latent)
        profiles = []
        for node, given, joints in zip(nodes, discrete, self._joints_by_group(latent, discrete), strict=True):
            by_class = joints.swapaxes(0, 1) / np.where(sizes > 0, sizes, np.nan)[:, None, None]
            if self.is_numeric(node):
                if given == self.tree.parent[node]:
                    means, variances = self._moments_by_group(node)
                else:
                    means, variances = self._averaged_moments(self.in_fit[given], self.in_fit[node])
                profiles.append(
                    np.column_stack(_mix(by_class.reshape(len(sizes), -1), means.ravel(), variances.ravel()))
                )
            else:
                profiles.append(by_class.sum(axis=1))
        return profiles

    def _separator(self, latent: int, node: int) -> int:
        """Return a discrete node itself, and for a number the node given which it is independent of the latent."""
        if not self.is_numeric(node):
            return node
        anchor = self._anchors.get(self.in_fit[latent])
        if anchor is not None and self.in_fit[node] in self.fit.schema.specification.nodes_with_row_moments:
            return self.in_fit.index(anchor)
        return int(self.tree.parent[node])

    def _joints_by_group(self, latent: int, nodes: Sequence[int]) -> list[Floats]:
        """Return the (group, class, state) shares of the population for each of some discrete nodes."""
        schema = self.fit.schema
        numbers = [self.in_fit[node] for node in nodes]
        anchor = self._anchors.get(self.in_fit[latent], self.in_fit[latent])
        given_latent = schema.observing([self.names[latent]]).tree
        classes = np.arange(self.tree.card[latent], dtype=np.int16)[None]
        sizes = self._group_weights[:, None] * self.margins_by_group(latent)
        joints = [np.zeros((*sizes.shape, self.tree.card[node])) for node in nodes]
        for group in self.group_shares:
            *by_tree, of_anchor = posteriors(given_latent, self._tables[group], classes, [*numbers, anchor])
            for joint, number, conditional in zip(joints, numbers, by_tree, strict=True):
                across = self._across_core(anchor, number, group)
                joint[group] = sizes[group, :, None] * (conditional if across is None else of_anchor @ across)
        return [np.nan_to_num(joint, copy=False) for joint in joints]

    @cached_property
    def _anchors(self) -> dict[int, int]:
        """In the fit's numbers, the nearest node of the core at or above each node that has one."""
        anchors = {node: node for node in find_core(self.fit.schema.specification)}
        for node, parent in enumerate(self.fit.schema.tree.parent.tolist() if anchors else ()):
            if parent in anchors:
                anchors.setdefault(node, anchors[parent])
        return anchors

    @cached_property
    def _joined(self) -> tuple[int, ...]:
        """The first nodes of the core, as many as the fit keeps the joint distribution of."""
        core = tuple(find_core(self.fit.schema.specification))
        return max((nodes for nodes in self._kept if nodes == core[: len(nodes)]), key=len, default=())

    def _across_core(self, anchor: int, node: int, group: int) -> Floats | None:
        """Return a node's table given a node of the core, or None if the average tables have all that is known."""
        other = self._anchors.get(node, anchor)
        pair = min(anchor, other), max(anchor, other)
        nodes = pair if pair in self._kept else self._joined
        if anchor == other or not set(pair) <= set(nodes):
            return None
        joint = np.einsum(self._kept[nodes][group], range(len(nodes)), [nodes.index(anchor), nodes.index(other)])
        tree = self.fit.schema.tree
        below = np.eye(tree.card[node])
        while node != other:
            below = tree.table(self._tables[group], node) @ below
            node = int(tree.parent[node])
        return np.asarray(joint / np.maximum(joint.sum(axis=1, keepdims=True), _TINY) @ below)

    @cached_property
    def mixture(self) -> TreeMixture:
        """The joint distribution of all nodes. The core hangs from an added root, whose states are its cells."""
        tree = self.fit.schema.tree
        joined = self._joined
        if len(joined) < 2:
            hidden = Tree(tree.parent, tree.card, np.zeros(len(tree), dtype=bool))
            return TreeMixture(
                hidden, {group: self._tables[group] for group in self.group_shares}, self.group_shares, 0
            )
        cards = tree.card[list(joined)]
        states: Ints = np.indices(cards.tolist()).reshape(len(joined), -1)
        copying = {node: np.eye(card)[own] for node, card, own in zip(joined, cards, states, strict=True)}
        parent = np.where(tree.parent == NO_PARENT, NO_PARENT, tree.parent + 1)
        parent[list(joined)] = 0
        extended = Tree(np.append(NO_PARENT, parent), np.append(cards.prod(), tree.card), np.zeros(len(tree) + 1, bool))
        tables = {}
        for group in self.group_shares:
            by_node = [copying.get(node, tree.table(self._tables[group], node)) for node in range(len(tree))]
            tables[group] = np.concatenate([self._kept[joined][group], *by_node], axis=None)
        return TreeMixture(extended, tables, self.group_shares, 1)

    def draw(self, n_rows: int, rng: np.random.Generator) -> tuple[Codes, Floats]:
        """Return the states of the fit's nodes, and the numbers, of rows that share no cluster.

        A measurement or a count is drawn at the centre of its own covariates and times.
        """
        mixture = self.mixture
        schema = self.fit.schema
        groups = np.zeros(n_rows, dtype=np.int64)
        if schema.groups.labels:
            groups = rng.choice(list(mixture.shares), n_rows, p=list(mixture.shares.values()))
        states = np.empty((len(schema.nodes), n_rows), dtype=np.int16)
        numbers = schema.inputs.at_centre[:, None].repeat(n_rows, axis=1)
        for group in np.unique(groups).tolist():
            places = np.flatnonzero(groups == group)
            no_codes = np.empty((0, len(places)), dtype=np.int16)
            drawn = sample(mixture.tree, mixture.tables[group], no_codes, rng)[mixture.n_added :]
            states[:, places] = drawn
            numbers[:, places] = self.fit.distribution.fill_numbers(group, numbers[:, places], drawn, rng)
        return states, numbers

    # The columns, as summaries and figures show them

    def states(self, node: int) -> list[Any]:
        return list(self.schema.states[self.names[node]])

    def wording(self, node: int) -> str:
        return str(self.names[node]) if self._model is None else wording_of(self._model, self.names[node])

    def indicators(self, latent: int) -> list[int]:
        """Return the columns under a latent or, if it has none, the latents."""
        children = self.tree.children[latent]
        return [child for child in children if self.tree.observed[child]] or children

    def leading(self, latent: int, most: int) -> list[int]:
        """Return a latent's most informative indicators, the best first."""
        return sorted(self.indicators(latent), key=lambda child: -self.bits[child])[:most]

    def is_numeric(self, node: int) -> bool:
        return self.schema.column_of[self.names[node]].is_numeric

    def has_numbers_as_answers(self, node: int) -> bool:
        are_numbers = (isinstance(each, Real) and math.isfinite(each) for each in self.states(node))
        return bool(self.tree.observed[node]) and all(are_numbers)

    def scores(self, node: int) -> Floats | None:
        """Return the values of a node's states or, if they are only in an order, their places from 1."""
        name = self.names[node]
        if self.has_numbers_as_answers(node):
            return np.array(self.states(node), dtype=np.float64)
        column = self.schema.column_of[name]
        was_ordered = self._model is not None and self._model.nodes[name].get(ORDERED)
        return 1.0 + np.array(column.scores or range(len(column.states))) if column.is_ordered or was_ordered else None


def most_informative(nodes: Sequence[int], bits: Floats, most: int) -> list[int]:
    """Return the `most` nodes with the highest `bits`, in the tree's order."""
    return sorted(sorted(nodes, key=lambda node: -bits[node])[:most])


def _mix(weights: Floats, means: Floats, variances: Floats) -> Moments:
    """Return the moments of mixtures, whose parts lie along the last axis."""
    mean = (weights * means).sum(axis=-1)
    return Moments(mean, np.sqrt((weights * (variances + (means - mean[..., None]) ** 2)).sum(axis=-1)))


def _find_group(schema: Schema, label: Any) -> int:
    groups = list(schema.groups.labels)
    if not groups:
        raise ValueError(f"The model has no groups, so leave out {option('group')}.")
    if label not in groups:
        raise ValueError(
            f"{option('group')} must be one of {listing(groups)}, not {label!r}.{suggestion(label, groups)}"
        )
    return groups.index(label)
