"""A forest as arrays, and the layout of its tables.

Nodes are numbered parents first. The *tables* of a model are one flat vector: node after node, each a
(parent state, state) matrix whose rows are *distributions*. A root has one row. A batch of models adds a first axis.
Tied nodes share one table.

*Codes* hold the data as an (observed node, row) matrix of state numbers, with `MISSING` for a gap.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from ..support.arrays import Bools, Floats, Ints, offsets

Entries = TypeVar("Entries", Floats, Ints, Bools)
Scalar = TypeVar("Scalar", bound=np.generic)

NO_PARENT = -1
# The least probability that is ever estimated, so that no new row is impossible.
FLOOR = 1e-12
# Thresholds on counts and log-likelihoods shrink in proportion for weights that sum to less than this.
SMALL_SAMPLE = 100.0

_FEW_SIBLINGS = 12


@dataclass(frozen=True, eq=False)
class Tree:
    """By default a plain forest, in which every node has a table of its own."""

    parent: Ints  # (node,), or `NO_PARENT`
    card: Ints  # (node,): the number of states
    observed: Bools  # (node,)
    shares: Ints | None = None  # (node,): the first node that has the same table
    n_groups: int = 1  # The nodes are so many copies of one forest, and a row of data belongs to one copy.

    def __len__(self) -> int:
        return len(self.parent)

    @cached_property
    def parent_card(self) -> Ints:
        return np.where(self.parent == NO_PARENT, 1, self.card[self.parent])

    @cached_property
    def children(self) -> list[list[int]]:
        children: list[list[int]] = [[] for _ in self.parent]
        for node, parent in enumerate(self.parent.tolist()):
            if parent != NO_PARENT:
                children[parent].append(node)
        return children

    @cached_property
    def neighbours(self) -> list[list[int]]:
        parents = ([] if parent == NO_PARENT else [parent] for parent in self.parent.tolist())
        return [parent + children for parent, children in zip(parents, self.children, strict=True)]

    @cached_property
    def latents(self) -> Ints:
        return np.flatnonzero(~self.observed)

    @cached_property
    def single(self) -> "Tree":
        """One group's copy as a plain forest, whose tables `entries_by_group` picks out."""
        if self.shares is None:
            return self
        n_nodes = len(self) // self.n_groups
        return Tree(self.parent[:n_nodes], self.card[:n_nodes], self.observed[:n_nodes])

    @cached_property
    def entries_by_group(self) -> Ints:
        """(group, entry of `single`): its place among this tree's entries."""
        sizes = self.parent_card * self.card
        within = np.arange(sizes.sum()) - offsets(sizes)[:-1].repeat(sizes)
        entries: Ints = self.table_at[:-1].repeat(sizes) + within
        return entries.reshape(self.n_groups, -1)

    @cached_property
    def owns_table(self) -> Bools:
        """Whether each node is the first to use its table."""
        return np.ones(len(self), dtype=bool) if self.shares is None else self.shares == np.arange(len(self))

    @cached_property
    def node_of_entry(self) -> Ints:
        """The first node whose table each entry belongs to."""
        sizes = self.parent_card * self.card * self.owns_table
        return np.arange(len(self)).repeat(sizes)

    def for_sharers(self, starts: Ints) -> Ints:
        """Places that were worked out for the owners of tables, handed on to the nodes that share them."""
        return starts if self.shares is None else np.append(starts[self.shares], starts[len(self) :])

    @cached_property
    def is_leaf(self) -> Bools:
        """Whether each node is observed, and has a parent but no children."""
        is_childless = np.bincount(self.parent + 1, minlength=len(self) + 1)[1:] == 0
        is_leaf: Bools = self.observed & is_childless & (self.parent != NO_PARENT)
        return is_leaf

    @cached_property
    def column(self) -> Ints:
        """Each node's place in the codes, or -1 for a latent."""
        return np.where(self.observed, np.cumsum(self.observed) - 1, -1)

    @cached_property
    def table_at(self) -> Ints:
        """Where each node's table starts, and lastly where the tables end."""
        return self.for_sharers(offsets(self.parent_card * self.card * self.owns_table))

    @cached_property
    def distribution_at(self) -> Ints:
        """Where each distribution starts, and lastly where the tables end."""
        return offsets(np.repeat(self.card, self.parent_card * self.owns_table))

    @property
    def n_entries(self) -> int:
        return int(self.table_at[-1])

    @property
    def n_parameters(self) -> int:
        """The number of parameters if all tables are free."""
        return int((self.parent_card * self.owns_table) @ (self.card - 1))

    def table(self, tables: Entries, node: int) -> Entries:
        """A writable view of one node's table, shaped (..., parent state, state)."""
        entries, shape = self._table_places[node]
        return tables[..., entries].reshape(tables.shape[:-1] + shape)

    @cached_property
    def entries(self) -> Ints:
        """The number of each entry. `table` picks a node's places out of it."""
        return np.arange(self.n_entries)

    @cached_property
    def _table_places(self) -> list[tuple[slice, tuple[int, int]]]:
        shapes = zip(self.parent_card.tolist(), self.card.tolist(), strict=True)
        starts = self.table_at[:-1].tolist()
        return [(slice(at, at + shape[0] * shape[1]), shape) for at, shape in zip(starts, shapes, strict=True)]

    def entries_of(self, values: NDArray[Scalar]) -> NDArray[Scalar]:
        """Repeat each node's value, such as whether it is in a mask, for the entries of its table."""
        return values[self.node_of_entry]

    @cached_property
    def state_of_entry(self) -> Ints:
        return self.entries - self.distribution_at[:-1].repeat(self._distribution_sizes)

    def totals(self, values: Floats) -> Floats:
        """For each entry, the sum of `values` over its distribution."""
        sums: Floats = np.add.reduceat(values, self.distribution_at[:-1], axis=-1)
        return sums.repeat(self._distribution_sizes, axis=-1)

    @cached_property
    def _distribution_sizes(self) -> Ints:
        return np.diff(self.distribution_at)

    def normalize(self, tables: Floats) -> Floats:
        return tables / self.totals(tables)

    def random_tables(self, rng: np.random.Generator, n_models: int) -> Floats:
        """Draw every distribution uniformly from its simplex, or nearer its centre for a node with many siblings.

        Together, many random tables would put each row firmly in a random class, and EM would never move it.
        """
        return self.normalize(
            rng.standard_exponential((n_models, self.n_entries)) ** self.entries_of(self.start_spread)
        )

    @cached_property
    def start_spread(self) -> Floats:
        """For each node, how far its random starts may stray, from 0 to 1."""
        n_siblings = np.bincount(self.parent + 1)[self.parent + 1]
        n_siblings[self.parent == NO_PARENT] //= self.n_groups
        return np.minimum(_FEW_SIBLINGS / n_siblings, 1)

    def marginals(self, tables: Floats) -> list[Floats]:
        """Each node's distribution before any evidence."""
        marginals: list[Floats] = []
        for node, parent in enumerate(self.parent):
            table = self.table(tables, node)
            marginals.append(table[0] if parent == NO_PARENT else marginals[parent] @ table)
        return marginals

    def edge_joints(self, tables: Floats) -> list[Floats]:
        """Per node, (parent state, state): its joint distribution with its parent. A root's is its table."""
        marginals = [*self.marginals(tables), np.ones(1)]  # `NO_PARENT` indexes the last
        return [marginals[parent][:, None] * self.table(tables, node) for node, parent in enumerate(self.parent)]
