"""Which parameters a model has, where they are in theta, which of them are fixed, and their prior."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self, cast

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from ..engine.tree import FLOOR, NO_PARENT, Tree
from ..support.arrays import Bools, Floats, Ints, offsets
from ..support.wording import counted
from .categorical import Categorical
from .family import NO_STATE, Block, Family, Shape
from .numeric import NumericFamily
from .numeric_column import NumericColumn

NOT_A_CLASS = -1


class Batch(NamedTuple):
    """Blocks of one family and shape, which NumPy treats together. The first axis of each array is the block."""

    family: Family
    shape: Shape
    places: Ints  # in `Specification.parametric`
    coefficients: Ints
    tables: Ints
    statistics: Ints
    resolutions: Floats  # (block, column), in deviations
    columns: Ints  # (block, column): the numeric columns that first have each block

    def take(self, is_kept: Bools) -> Batch:
        return self._replace(
            places=self.places[is_kept],
            coefficients=self.coefficients[is_kept],
            tables=self.tables[is_kept],
            statistics=self.statistics[is_kept],
            resolutions=self.resolutions[is_kept],
            columns=self.columns[is_kept],
        )


@dataclass(frozen=True, eq=False, repr=False)
class Specification:
    """What a fit estimates, as `model.specification` gives it.

    Counts of parameters, criteria, standard errors, bootstraps, the convergence report and refits all read it. It lays
    the parameters out in one vector, theta: the free tables, and then the coefficients of the `parametric` blocks.

    Parameters
    ----------
    tree : Tree
        The shape of the model, as arrays. It has a copy of the nodes for each group.
    nodes : list
        The names of one group's nodes.
    prior : ndarray of shape (n_entries,)
        The pseudo-count that the fit adds to each table entry's expected count.
    fixed_nodes : ndarray of shape (n_nodes,)
        Whether each node of `tree` has a distribution that was given, and not estimated.
    free_tables : ndarray of shape (n_nodes,)
        Whether each node of `tree` has a table that is a part of theta.
    parametric : list of Block
        The blocks that have coefficients.
    constants : dict
        By node, the tables that copy a dependent item's answer from its joint node. They are in theta, and held.
    varying : set of int
        The nodes whose distribution differs by group.
    hidden_joints : set of int
        The nodes whose states are the combinations of their children's answers.
    upper : int, optional
        In a multilevel model, the root whose state all rows of a cluster share.

    Examples
    --------
    >>> from pgm_hlc import HLCModel, datasets
    >>> model = HLCModel.latent_class(list("ABCD"), 2).fit(datasets.load("values"))
    >>> model.specification
    <Specification: 5 blocks, 9 parameters>
    >>> [(block.nodes, block.family.name, block.n_parameters) for block in model.specification.blocks[:2]]
    [(('Class',), 'categorical', 1), (('A',), 'categorical', 2)]
    """

    tree: Tree
    nodes: Sequence[Hashable]
    prior: Floats
    fixed_nodes: Bools
    free_tables: Bools
    parametric: Sequence[Block] = ()
    constants: Mapping[int, Floats] = field(default_factory=dict)
    varying: Collection[int] = ()
    hidden_joints: Collection[int] = ()
    upper: int | None = None

    @classmethod
    def of(
        cls,
        tree: Tree,
        nodes: Sequence[Hashable] | None = None,
        blocks: Sequence[Block] = (),
        joints: Collection[int] = (),
        n_groups: int = 1,
        upper: int | None = None,
    ) -> Self:
        """The specification in which all is estimated, with no prior.

        Parameters
        ----------
        tree
            One group's nodes.
        nodes
            Their names, by default their numbers.
        blocks
            What the nodes are declared to be. A node in no block has a free table that all groups share.
        joints
            The nodes whose states are the combinations of their children's answers.
        n_groups, upper
            The number of groups, and the root of a multilevel model.

        Returns
        -------
        Specification
            With a place in theta for every block.
        """
        free_tables = np.ones(len(tree), dtype=bool)
        constants = {member: table for joint in joints for member, table in _copying_tables(tree, joint)}
        parametric = [block for block in blocks if not isinstance(block.family, Categorical)]
        free_tables[[node for block in parametric for each in block.members for node in each]] = False
        varying = {node for block in blocks if block.varies for each in block.members for node in each}

        whole = _with_shared_tables(tree, blocks, n_groups) if blocks else tree
        unplaced = cls(
            whole,
            range(len(tree)) if nodes is None else nodes,
            prior=np.zeros(whole.n_entries),
            fixed_nodes=np.zeros(len(whole), dtype=bool),
            free_tables=np.tile(free_tables, n_groups),
            constants=constants,
            varying=varying,
            hidden_joints=joints,
            upper=upper,
        )
        return replace(unplaced, parametric=list(unplaced._place(parametric))) if parametric else unplaced

    def _place(self, blocks: Sequence[Block]) -> Iterator[Block]:
        """Give the blocks their places. One that varies becomes a block for each group, unless it has all tables."""
        tree = self.tree
        first_coefficient = self.n_probabilities
        first_sum = tree.n_entries
        for block in blocks:
            family = block.family
            shape = block.shape
            n_coefficients = family.size(shape)
            sums_shape = family.sums_shape(shape)
            for group in range(tree.n_groups) if block.varies and family.n_tables <= 1 else [None]:
                copies = [
                    copy for node in block.members[0] for copy in self.copies_of(node)[group or 0 :][: family.n_tables]
                ]
                yield replace(
                    block,
                    group=group,
                    entries=slice(first_coefficient, first_coefficient + n_coefficients),
                    coefficients=first_coefficient + family.layout(shape),
                    tables=np.array([tree.table(tree.entries, copy) for copy in copies], np.int64).reshape(-1, *shape),
                    sums=first_sum + np.arange(math.prod(sums_shape)).reshape(sums_shape),
                )
                first_coefficient += n_coefficients
                first_sum += math.prod(sums_shape)

    def constrained(self, fixed_nodes: Bools, prior: Floats) -> Self:
        """The same layout, with some distributions fixed and a prior on the others.

        Parameters
        ----------
        fixed_nodes : ndarray of shape (n_nodes,)
            The nodes of `tree` to fix. Those that share their parameters are then fixed too.
        prior : ndarray of shape (n_entries,)
            The pseudo-counts.

        Returns
        -------
        Specification
            A new one.
        """
        tree = self.tree
        fixed_nodes = np.isin(tree.table_at[:-1], tree.table_at[:-1][fixed_nodes])
        parametric = [replace(block, is_fixed=bool(fixed_nodes[block.members[0][0]])) for block in self.parametric]
        prior = np.where(tree.entries_of(fixed_nodes | ~self.has_table), 0, prior)
        return replace(self, fixed_nodes=fixed_nodes, parametric=parametric, prior=prior)

    # The layout of theta

    @cached_property
    def table_entries(self) -> Ints:
        """The place among the tree's entries of each probability in theta."""
        return np.flatnonzero(self.tree.entries_of(self.free_tables))

    @property
    def n_probabilities(self) -> int:
        """The length of the free tables, with which theta starts."""
        return len(self.table_entries)

    @property
    def size(self) -> int:
        """The length of theta."""
        return self.parametric[-1].entries.stop if self.parametric else self.n_probabilities

    @cached_property
    def n_statistics(self) -> int:
        """The length of an E-step's result: the tables' expected counts, and then the terms' sums."""
        return self.tree.n_entries + sum(block.sums.size for block in self.parametric)

    @cached_property
    def distribution_at(self) -> Ints:
        """Where each distribution of the free tables starts in theta, and lastly where they end."""
        tree = self.tree
        return offsets(np.repeat(tree.card, tree.parent_card * (tree.owns_table & self.free_tables)))

    def totals(self, values: Floats, add: np.ufunc = np.add) -> Floats:
        """The sums over the distributions of the free tables.

        Parameters
        ----------
        values : ndarray of shape (..., n_probabilities)
            A number for each of their entries.
        add
            What sums them.

        Returns
        -------
        ndarray
            For each entry, the sum over its distribution.
        """
        sums: Floats = add.reduceat(values, self.distribution_at[:-1], axis=-1)
        return sums.repeat(self._distribution_sizes, axis=-1)

    @cached_property
    def _distribution_sizes(self) -> Ints:
        return np.diff(self.distribution_at)

    @cached_property
    def node_of_parameter(self) -> Ints:
        """The first node of `tree` that each place in theta belongs to."""
        owners = [self.copies_of(block.members[0][0])[block.group or 0] for block in self.parametric]
        sizes = [block.entries.stop - block.entries.start for block in self.parametric]
        return np.concatenate([self.tree.node_of_entry[self.table_entries], np.array(owners, np.int64).repeat(sizes)])

    @cached_property
    def free(self) -> Bools:
        """Whether each place in theta is estimated."""
        return np.asarray(~(self.fixed_nodes | self._is_constant)[self.node_of_parameter])

    @cached_property
    def _is_constant(self) -> Bools:
        return self.marking(self.constants)

    def marking(self, nodes: Collection[int]) -> Bools:
        """A mask of some nodes in all groups.

        Parameters
        ----------
        nodes
            Their places in `nodes`.

        Returns
        -------
        ndarray of shape (n_nodes,)
            Whether each node of `tree` is a copy of one of them.
        """
        is_marked = np.zeros((self.tree.n_groups, len(self.nodes)), dtype=bool)
        is_marked[:, list(nodes)] = True
        return is_marked.ravel()

    @cached_property
    def has_table(self) -> Bools:
        """Whether each node of `tree` has a table with parameters. The others' are constant."""
        derived = [node for block in self.parametric if len(block.tables) for each in block.members for node in each]
        return (self.free_tables | self.marking(derived)) & ~self._is_constant

    @cached_property
    def batches(self) -> list[Batch]:
        """The parametric blocks, by family and shape."""
        alike: dict[tuple[Family, Shape], dict[int, Block]] = defaultdict(dict)
        for place, block in enumerate(self.parametric):
            alike[block.family, block.shape][place] = block
        return [
            Batch(
                family,
                shape,
                places=np.array(list(blocks)),
                coefficients=np.array([block.coefficients for block in blocks.values()]),
                tables=np.array([block.tables for block in blocks.values()]),
                statistics=np.array([block.statistics for block in blocks.values()]),
                resolutions=np.array(
                    [[each.resolution / (each.deviation or 1) for each in b.units.scales] for b in blocks.values()]
                ),
                columns=np.array([b.members[0][: len(b.units.scales)] for b in blocks.values()], dtype=np.int64),
            )
            for (family, shape), blocks in alike.items()
        ]

    # Between theta and tables

    def tables(self, theta: Floats, floor: float = FLOOR) -> Floats:
        """The tables of all nodes of `tree`. Under covariates they are those at their centre.

        Parameters
        ----------
        theta : ndarray of shape (..., size)
            One model, or a batch.
        floor
            The least entry of a table that coefficients give.

        Returns
        -------
        ndarray of shape (..., n_entries)
            It may be `theta` itself.
        """
        if self.n_probabilities == self.tree.n_entries:
            return theta
        tables = np.ones((*theta.shape[:-1], self.tree.n_entries))  # A numeric column has one state.
        tables[..., self.table_entries] = theta[..., : self.n_probabilities]
        for batch in self.batches:
            if batch.tables.size:
                found = batch.family.table(theta[..., batch.coefficients], batch.shape)
                tables[..., batch.tables] = np.maximum(found, floor)
        return tables

    def with_tables(self, theta: Floats, tables: Floats) -> Floats:
        """The models whose tables are nearest to `tables`.

        Parameters
        ----------
        theta : ndarray of shape (..., size)
            It gives the coefficients that no table determines.
        tables : ndarray of shape (..., n_entries)
            Their distributions need not sum to 1, and the free tables are copied as they are.

        Returns
        -------
        ndarray of shape (..., size)
            A new theta.
        """
        theta = theta.copy()
        tables = tables.copy()
        for node, table in self.constants.items():
            self.tree.table(tables, node)[:] = table
        theta[..., : self.n_probabilities] = tables[..., self.table_entries]
        for batch in self.batches:
            coefficients = theta[..., batch.coefficients]
            if batch.tables.size:
                own = tables[..., batch.tables] + np.finfo(float).tiny
                coefficients = batch.family.from_table(coefficients, own / own.sum(axis=-1, keepdims=True))
            theta[..., batch.coefficients] = batch.family.project(coefficients)
        return theta

    def with_fixed(self, theta: Floats, fitted: Floats) -> Floats:
        """Starting values that respect what is fixed.

        Parameters
        ----------
        theta : ndarray of shape (..., size)
            Any models.
        fitted : ndarray of shape (size,)
            A model that holds the fixed values.

        Returns
        -------
        ndarray
            `theta`, with the fixed blocks of `fitted`.
        """
        return np.where(self.free, theta, fitted)

    @cached_property
    def uniform(self) -> Floats:
        """The theta whose tables are uniform, and whose other coefficients are in the middle of their starts."""
        theta = np.empty(self.size)
        for batch in self.batches:
            theta[batch.coefficients] = batch.family.start()[0]
        return self.with_tables(theta, self.tree.normalize(np.ones(self.tree.n_entries)))

    # Blocks and nodes

    @cached_property
    def blocks(self) -> list[Block]:
        """All blocks. Each has its `family`, the `nodes` that share it, a `fixed` mask and `n_parameters`."""
        tree = self.tree
        sharers: dict[int, dict[int, None]] = defaultdict(dict)
        for copy, owner in enumerate(range(len(tree)) if tree.shares is None else tree.shares.tolist()):
            if self.free_tables[owner] and self.has_table[owner]:
                sharers[owner][copy % len(self.nodes)] = None
        blocks = []
        for owner, numbers in sharers.items():
            group, node = divmod(owner, len(self.nodes))
            table = tree.table(tree.entries, owner)
            first = int(np.searchsorted(self.table_entries, table[0, 0]))
            blocks.append(
                Block(
                    Categorical(),
                    nodes=tuple(self.nodes[number] for number in numbers),
                    members=tuple((number,) for number in numbers),
                    shape=(len(table), table.shape[1]),
                    varies=node in self.varying,
                    group=group if node in self.varying else None,
                    entries=slice(first, first + table.size),
                    coefficients=first + table - table[0, 0],
                    tables=table[None],
                    is_fixed=bool(self.fixed_nodes[owner]),
                )
            )
        return [*blocks, *self.parametric]

    @cached_property
    def n_parameters(self) -> int:
        """How many parameters are estimated, as information criteria count them."""
        tree = self.tree
        is_counted = tree.owns_table & self.free_tables & self.has_table & ~self.fixed_nodes
        in_tables = int((tree.parent_card * is_counted) @ (tree.card - 1))
        return in_tables + sum(block.n_parameters for block in self.parametric)

    def copies_of(self, node: int) -> range:
        """A node's numbers in `tree`.

        Parameters
        ----------
        node
            Its place in `nodes`.

        Returns
        -------
        range
            One number for each group.
        """
        return range(node, len(self.tree), len(self.nodes))

    @cached_property
    def terms(self) -> list[Block]:
        """The blocks that read numbers from each row, and put a factor on its likelihood."""
        return [block for block in self.parametric if block.sums.size]

    @cached_property
    def cluster_terms(self) -> list[Block]:
        """Those of a multilevel model's upper latent, which act once for each cluster."""
        return [block for block in self.terms if (self.upper,) in block.members]

    @cached_property
    def row_terms(self) -> list[Block]:
        """All other terms."""
        return [block for block in self.terms if (self.upper,) not in block.members]

    @cached_property
    def of_single_rows(self) -> Specification:
        """The same parameters for rows that are taken one by one, each as if it were a cluster of its own."""
        return self if self.upper is None else replace(self, upper=None)

    @cached_property
    def n_numeric(self) -> int:
        """How many measurements and counts there are. They come first among a row's numbers."""
        return len(self.numeric_columns(self.uniform, group=0)) if self.terms else 0

    def numeric_columns(self, theta: Floats, group: int) -> list[NumericColumn]:
        """The measurements and counts of one model.

        Parameters
        ----------
        theta : ndarray of shape (size,)
            The model.
        group
            The group's number, which is 0 in a model without groups.

        Returns
        -------
        list of NumericColumn
            In the order of a row's numbers.
        """
        columns = [
            NumericColumn(cast(NumericFamily, block.family), block, theta[block.coefficients], node, inputs, place)
            for block in self.terms
            if block.family.is_numeric and block.serves(group)
            for members, inputs in zip(block.members, block.inputs, strict=True)
            for place, node in enumerate(members)
        ]
        return sorted(columns, key=lambda column: column.inputs[column.place])

    def row_tables(
        self, theta: Floats, group: int, numbers: Floats | None, nodes: Collection[int] | None = None
    ) -> dict[int, Floats]:
        """The tables that differ from row to row, as under covariates.

        Parameters
        ----------
        theta : ndarray of shape (size,)
            The model.
        group, numbers
            The rows' group, and their (input, row) numbers.
        nodes
            Those of interest, by default all.

        Returns
        -------
        dict
            For each node that has such tables, a (parent state, state, row) array.
        """
        found = {}
        for block in (block for block in self.terms if len(block.tables)):
            for members, inputs in zip(block.members, block.inputs, strict=True):
                for place, node in enumerate(members):
                    if numbers is not None and block.serves(group) and (nodes is None or node in nodes):
                        table = block.table_of(group, place)
                        own = numbers[list(inputs)]
                        found[node] = block.family.row_tables(theta[block.coefficients], block.shape, table, own)
        return {node: tables for node, tables in found.items() if tables is not None}

    @cached_property
    def nodes_with_row_tables(self) -> set[int]:
        """The nodes that `row_tables` has."""
        return {node for block in self.terms if len(block.tables) for each in block.members for node in each}

    @cached_property
    def nodes_with_row_moments(self) -> set[int]:
        """The measurements and counts whose distribution differs from row to row."""
        blocks = (block for block in self.terms if block.family.is_numeric and block.family.reads_rows)
        return {node for block in blocks for each in block.members for node in each}

    @cached_property
    def has_prior(self) -> bool:
        """Whether the fit maximises more than the likelihood."""
        return bool(self.prior.any()) or any(b.family.has_prior and not b.is_fixed for b in self.parametric)

    # Latents whose classes are numbered alike

    @cached_property
    def first_tied(self) -> Ints:
        """For each node of `tree`, the first latent that shared parameters tie it to, or `NOT_A_CLASS`."""
        tree = self.tree
        is_class = ~tree.observed & ~self.marking(self.hidden_joints)
        if tree.shares is None:
            return np.where(is_class, np.arange(len(tree)), NOT_A_CLASS)
        sets = DisjointSet(range(NO_PARENT, len(tree)))
        for node, owner in enumerate(tree.shares.tolist()):
            sets.merge(node, owner)
            sets.merge(int(tree.parent[node]), int(tree.parent[owner]))
        for block in self.parametric:
            if block.has_table_per_group:  # The groups have their own tables, and share the other coefficients.
                node = block.members[0][0]
                is_shared = ~block.family.in_table(block.shape)
                for described, states in zip(
                    (tree.parent[node], node), block.family.by_state(block.shape), strict=True
                ):
                    for copy in self.copies_of(described) if (states[is_shared] != NO_STATE).any() else ():
                        sets.merge(int(described), copy)
        first = {node: min(subset) for subset in sets.subsets() for node in subset}
        return np.where(is_class, [first[node] for node in range(len(tree))], NOT_A_CLASS)

    @cached_property
    def latents(self) -> Ints:
        """The latents of `tree`, with one for all that are tied."""
        return np.flatnonzero(self.first_tied == np.arange(len(self.tree)))

    def tied_to(self, latent: int) -> list[int]:
        """The latents that must number their classes like one.

        Parameters
        ----------
        latent
            A node of `tree`.

        Returns
        -------
        list of int
            In order, and with itself.
        """
        if self.tree.shares is None:
            return [latent]
        return list(np.flatnonzero(self.first_tied == self.first_tied[latent]).tolist())

    def latents_in(self, is_marked: Bools) -> Bools:
        """The latents whose classes appear in the distributions of some nodes.

        Parameters
        ----------
        is_marked : ndarray of shape (n_nodes,)
            Those nodes of `tree`.

        Returns
        -------
        ndarray of shape (n_nodes,)
            The marked latents, the latent parents of marked nodes, and all that are tied to either.
        """
        parent = self.tree.parent
        appears = is_marked.copy()
        appears[parent[is_marked & (parent != NO_PARENT)]] = True
        has_appeared = np.zeros(len(parent) + 1, dtype=bool)  # by first tied latent
        has_appeared[self.first_tied[appears]] = True
        has_appeared[NOT_A_CLASS] = False
        return np.asarray(has_appeared[self.first_tied])

    @cached_property
    def exchangeable_latents(self) -> Ints:
        """The latents whose classes could be renumbered: no fixed block and no uneven prior tells them apart."""
        tree = self.tree
        is_telling = self.fixed_nodes.copy()
        is_uneven = self.prior != tree.entries_of(self.prior[tree.table_at[:-1]])
        is_telling[tree.node_of_entry[is_uneven]] = True
        return self.latents[~self.latents_in(is_telling)[self.latents]]

    def __repr__(self) -> str:
        parts = [counted(len(self.blocks), "block"), counted(self.n_parameters, "parameter")]
        if fixed := [block for block in self.blocks if block.is_fixed]:
            parts.append(counted(len(fixed), "fixed table" if all(len(b.tables) for b in fixed) else "fixed block"))
        return f"<Specification: {', '.join(parts)}{', with a prior' if self.has_prior else ''}>"


def _with_shared_tables(tree: Tree, blocks: Sequence[Block], n_groups: int) -> Tree:
    """A copy of the nodes for each group. All nodes of a block have one table, or one in each group."""
    owner = np.arange(len(tree))
    varies = np.zeros(len(tree), dtype=bool)
    for block in blocks:
        for sharers in map(list, zip(*block.members, strict=True)):
            owner[sharers] = min(sharers)
            varies[sharers] = block.varies
    firsts = len(tree) * np.arange(n_groups)[:, None]
    return Tree(
        parent=np.where(tree.parent == NO_PARENT, NO_PARENT, tree.parent + firsts).ravel(),
        card=np.tile(tree.card, n_groups),
        observed=np.tile(tree.observed, n_groups),
        shares=np.where(varies, owner + firsts, owner).ravel(),
        n_groups=n_groups,
    )


def _copying_tables(tree: Tree, joint: int) -> Iterator[tuple[int, Floats]]:
    """Each item under a joint node, and the table that reads its answer off the joint state."""
    members = tree.children[joint]
    combinations = np.indices(tree.card[members].tolist()).reshape(len(members), -1)
    for member, answers in zip(members, combinations, strict=True):
        yield member, np.eye(tree.card[member])[answers]
