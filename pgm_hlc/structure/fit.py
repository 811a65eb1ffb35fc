"""A latent tree with its parameters, seen without a root. A node is a column's number, or negative for a latent."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise
from typing import NamedTuple, Self

import numpy as np

from ..core.provenance import Prior, Provenance, Provenances
from ..core.record import FitRecord
from ..core.schema import Schema
from ..engine.tree import FLOOR, NO_PARENT, Tree
from ..inference.distribution import Distribution
from ..model.transform import regularize_tree
from ..support.arrays import Floats
from .columns import Pouch, SearchColumns
from .layout import TreeLayout
from .leaves import TINY_PRIOR, Leaves

_TINY = 1e-30


class AcceptedEdit(NamedTuple):
    """An accepted step of the search."""

    kind: str
    columns: list[int]  # those that it moved, or else those at the latents that it changed
    gain: float  # as screened
    score: float  # after it, and any others that were applied along with it


class Tabled(NamedTuple):
    """A model as the engine knows it, which does not depend on the rows at hand."""

    tree: Tree
    tables: Floats
    names: list[int]  # of each node: its column, or a negative number
    trace: tuple[AcceptedEdit, ...] = ()
    prior: float = 0.0  # the pseudo-count of each entry of a column's table, and of each distribution of a latent
    pouches: tuple[Pouch, ...] = ()  # of the numeric columns, which have one state in `tree`
    has_free_tables: bool = True  # whether all columns are categorical

    @property
    def columns(self) -> list[int]:
        return [name for name in self.names if name >= 0]

    def provenances(self, schema: Schema, record: FitRecord | None = None) -> Provenances:
        priors = (self.prior / np.where(self.tree.observed, 1, self.tree.card)).tolist()
        return {
            node: Provenance(prior=Prior(prior) if prior else None, record=record)
            for node, prior in zip(schema.nodes, priors, strict=True)
        }

    def distribution(self, columns: SearchColumns) -> Distribution:
        schema = columns.schema(self.tree, self.names, self.pouches)
        return Distribution(schema.specification, columns.theta(schema, self.tables, self.pouches))

    def regular(self) -> "Tabled":
        """Return the regular model. Only free tables allow that, since no other family holds its own mixtures."""
        if not self.has_free_tables:
            return self
        tree, tables, origin = regularize_tree(self.tree, self.tables)
        return self._replace(tree=tree, tables=tree.normalize(tables + FLOOR), names=[self.names[n] for n in origin])


@dataclass(frozen=True, eq=False)
class FittedTree:
    leaves: Leaves
    columns: dict[int, list[int]]  # of each latent
    sizes: dict[int, Floats]  # each latent's distribution
    joints: dict[int, dict[int, Floats]]  # of each latent with each latent next to it
    means: Floats  # (state, feature): in each state of the feature's latent. There may be spare lines.
    score: float = -np.inf
    trace: tuple[AcceptedEdit, ...] = ()

    @classmethod
    def from_tables(cls, leaves: Leaves, model: Tabled) -> Self:
        tree = model.tree
        names = model.names
        sizes = tree.marginals(model.tables)
        with_parent = tree.edge_joints(model.tables)
        latents = {names[node]: sizes[node] for node in tree.latents}
        means = blank_means(leaves, int(tree.card[tree.latents].max()))
        fit = cls(leaves, {n: [] for n in latents}, latents, {n: {} for n in latents}, means, trace=model.trace)
        for node, parent in enumerate(tree.parent.tolist()[1:], start=1):
            if tree.observed[node]:
                fit.columns[names[parent]].append(names[node])
                leaves.set_means(names[node], tree.table(model.tables, node), means)
            else:
                fit.join(names[parent], names[node], with_parent[node])
        if model.pouches:
            fit._expect_numeric(model)
        return fit

    def _expect_numeric(self, model: Tabled) -> None:
        """Set the means of the numeric columns' features by an E-step, since a family need not know them."""
        leaves = self.leaves
        nodes = [node for node in model.tree.latents.tolist() if leaves.numeric & {*self.columns[model.names[node]]}]
        rows = leaves.columns.in_order(model.columns, leaves.rows)
        mass = model.distribution(leaves.columns).posteriors(rows, nodes).T * leaves.weights[0, : len(rows)]
        for node, own_mass in zip(nodes, np.split(mass, np.cumsum(model.tree.card[nodes])[:-1]), strict=True):
            features = leaves.features_of(leaves.numeric.intersection(self.columns[model.names[node]]))
            sums = own_mass @ leaves.features[features, : len(rows)].T + TINY_PRIOR * leaves.means[features]
            self.means[: len(sums), features] = sums / sums[:, :1]

    def tabled(self, prior: float = 0.0) -> Tabled:
        """Return the engine's form, smoothed by `prior` as in the M-step. The widest latent is the cheapest root."""
        parents = self.rooted(max(self.columns, key=self.degree))
        total = self.leaves.total_weight
        joints = (self.sizes[n][None] if above is None else self.joints[above][n] for n, above in parents.items())
        tables = [total * joint + prior / joint.shape[1] for joint in joints]
        for column, latent in sorted(self.parent_of.items()):
            parents[column] = latent
            table = self.leaves.table(column, self.means[: self.cards[latent]], self.sizes[latent], prior or TINY_PRIOR)
            is_smoothed = column in self.leaves.scored
            tables.append(table if is_smoothed else total * self.sizes[latent][:, None] * table + prior)
        number = {name: node for node, name in enumerate(parents)}
        tree = Tree(
            np.array([NO_PARENT if above is None else number[above] for above in parents.values()]),
            np.array([table.shape[1] for table in tables]),
            np.array(list(parents)) >= 0,
        )
        flat = np.concatenate([table.ravel() for table in tables])
        flat = tree.normalize(tree.normalize(flat) + FLOOR)
        pouches = chain(*(self.pouches(n, prior) for n in self.columns))
        return Tabled(tree, flat, list(parents), self.trace, prior, tuple(pouches), not self.leaves.scored)

    def pouches(self, latent: int, prior: float = 0.0) -> list[Pouch]:
        if self.leaves.numeric.isdisjoint(self.columns[latent]):
            return []
        return self.leaves.pouches(self.columns[latent], self._column_statistics(latent, prior))

    def joint_sets(self, latent: int) -> list[list[int]]:
        """Return the sets of a latent's columns that have covariances."""
        if not self.leaves.cliques:
            return []
        pouches = self.leaves.joint_pouches(self.columns[latent], self._column_statistics(latent, 0.0))
        return [pouch.columns for pouch in pouches]

    def _column_statistics(self, latent: int, prior: float) -> Floats:
        statistics = self.leaves.total_weight * self.sizes[latent][:, None] * self.means[: self.cards[latent]]
        return statistics + (prior or TINY_PRIOR) * self.leaves.means

    def copy(self, n_states: int = 0) -> Self:
        """Return a copy to change in place, before any property is read. Its means have room for `n_states`."""
        means = blank_means(self.leaves, max(n_states, *map(len, self.sizes.values())))
        means[: len(self.means)] = self.means[: len(means)]
        columns, joints = ({n: own.copy() for n, own in each.items()} for each in (self.columns, self.joints))
        return replace(self, columns=columns, sizes=self.sizes.copy(), joints=joints, means=means)  # type: ignore[arg-type]

    def join(self, one: int, other: int, joint: Floats) -> None:
        self.joints[one][other] = joint
        self.joints[other][one] = joint.T

    def remove(self, latent: int) -> None:
        for other in self.joints.pop(latent):
            del self.joints[other][latent]
        del self.columns[latent], self.sizes[latent]

    def take(self, layout: TreeLayout, statistics: Floats) -> None:
        """Set the parameters of a layout's part of the tree."""
        for latent, place, counts, own in layout.tables(statistics):
            joint = counts / counts.sum() + _TINY
            self.sizes[latent] = joint.sum(axis=0)
            if place.parent is not None:
                self.join(place.parent, latent, joint)
            if place.features:
                self.means[: place.card, place.features[1:]] = own[:, 1:] / (own[:, :1] + _TINY)

    @cached_property
    def cards(self) -> dict[int, int]:
        return {latent: len(sizes) for latent, sizes in self.sizes.items()}

    @cached_property
    def parent_of(self) -> dict[int, int]:
        return {column: latent for latent, columns in self.columns.items() for column in columns}

    @cached_property
    def layout(self) -> TreeLayout:
        return TreeLayout(self.leaves, self.cards, self.joints, self.columns, {})

    def statistics(self) -> Floats:
        """Return the statistics of which these parameters are the estimate, as `layout` orders them."""
        parts = []
        for latent, place in self.layout.places.items():
            parts.append((self.sizes[latent] if place.parent is None else self.joints[place.parent][latent]).ravel())
            parts.append((self.sizes[latent][:, None] * self.means[: place.card, place.features]).ravel())
        return np.concatenate(parts) * self.leaves.total_weight

    @cached_property
    def n_parameters(self) -> int:
        edges = [(one, other) for one, others in self.joints.items() for other in others if one < other]
        return count_parameters(self.leaves, self.cards, edges, self.columns)

    @cached_property
    def signatures(self) -> dict[int, int]:
        """For each latent, a hash of its states, columns and neighbours that does not depend on any latent's name."""
        own = {latent: hash((self.cards[latent], *sorted(columns))) for latent, columns in self.columns.items()}
        return {n: hash((own[n], *sorted(own[other] for other in others))) for n, others in self.joints.items()}

    @cached_property
    def shape(self) -> int:
        return hash(tuple(sorted(self.signatures.values())))

    def neighbours(self, latent: int) -> list[int]:
        return [*self.columns[latent], *self.joints[latent]]

    def degree(self, latent: int) -> int:
        return len(self.columns[latent]) + len(self.joints[latent])

    def card(self, node: int) -> int:
        return self.cards[node] if node < 0 else int(self.leaves.cards[node])

    def conditional(self, given: int, neighbour: int) -> Floats:
        joint = self.joints[given][neighbour]
        conditional: Floats = joint / joint.sum(axis=1, keepdims=True)
        return conditional

    def joint(self, one: int, other: int) -> Floats:
        """Return the joint distribution of any two latents."""
        if other in self.joints[one]:
            return self.joints[one][other]
        joint = np.diag(self.sizes[one])
        for edge in pairwise(self.path(one, other)):
            joint = joint @ self.conditional(*edge)
        return joint

    def rooted(self, root: int) -> dict[int, int | None]:
        """Return each latent's parent, breadth first."""
        parents: dict[int, int | None] = {root: None}
        order = [root]
        for latent in order:
            children = [other for other in self.joints[latent] if other not in parents]
            parents |= dict.fromkeys(children, latent)
            order += children
        return parents

    def path(self, start: int, end: int) -> list[int]:
        up = [start]
        down = [end]
        ranks = self._ranks
        while up[-1] != down[-1]:
            deeper = up if ranks[up[-1]] > ranks[down[-1]] else down
            deeper.append(self.layout.places[deeper[-1]].parent)  # type: ignore[arg-type]
        return up + down[-2::-1]

    @cached_property
    def _ranks(self) -> dict[int, int]:
        return {latent: rank for rank, latent in enumerate(self.layout.places)}


def blank_means(leaves: Leaves, n_states: int) -> Floats:
    means = np.zeros((n_states, len(leaves.means)))
    means[:, 0] = 1
    return means


def count_parameters(
    leaves: Leaves, cards: dict[int, int], edges: Iterable[tuple[int, int]], columns: dict[int, list[int]]
) -> int:
    """Count the parameters of a tree, or of a part of it. The count is the same for every root."""
    of_latents = sum(cards.values()) - len(cards) + sum((cards[one] - 1) * (cards[other] - 1) for one, other in edges)
    return of_latents + sum(cards[n] * leaves.n_parameters[column] for n, own in columns.items() for column in own)
