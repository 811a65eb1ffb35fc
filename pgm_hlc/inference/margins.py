"""The average of a model over its rows' covariates and clusters, as the joint distributions of a few nodes.

Given its covariates, a row follows a plain tree. The population is a mixture of those trees, and so is no tree itself.
Only the *core* needs the rows: the nodes whose tables differ from row to row, and their ancestors. Every other node
hangs from the core by a table that all rows of a group share.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from ..engine.observations import Observations
from ..engine.rows import with_ancestors
from ..engine.tree import FLOOR, NO_PARENT, Tree
from ..families.specification import Specification
from ..support.arrays import Floats, Ints, offsets
from .distribution import Distribution

# What a share counts in a multilevel model: every row alike, or every cluster alike however many rows it has.
Unit: TypeAlias = Literal["rows", "clusters"]
# By a sorted tuple of nodes, their joint distribution within each group, as (..., group, state, state, ...).
# A latent and then a numeric column have, in place of that column's states, the sums of 1, z and z² over its scores z.
Margins: TypeAlias = Mapping[tuple[int, ...], Floats]

MOST_JOINT_CELLS = 4096
_NUMBERS_PER_CHUNK = 1 << 21
_TINY = 1e-290


class CovariatePatterns(NamedTuple):
    """The distinct covariates of some rows, which are all that an average needs of them."""

    rows: Observations
    weights: Floats
    # (upper class, pattern): how much more often its rows are in that class than their covariates predict.
    upper_ratios: Floats | None = None

    @classmethod
    def of(cls, fitted: Distribution, rows: Observations, weights: Floats, unit: Unit = "rows") -> "CovariatePatterns":
        """Return those of a model's rows.

        The model does not say how large the clusters of an upper class are, so a share of rows takes that from the
        clusters' posteriors. It is then held, as the covariates are, while the parameters vary.
        """
        specification = fitted.specification
        numbers = None
        pattern_of_row = np.zeros(len(rows), dtype=np.int64) if rows.groups is None else rows.groups.astype(np.int64)
        if rows.numbers is not None:
            numbers = rows.numbers.copy()
            numbers[: specification.n_numeric] = 0
            for values in numbers[specification.n_numeric :]:
                distinct, places = np.unique(values, return_inverse=True)
                pattern_of_row = np.unique(pattern_of_row * len(distinct) + places, return_inverse=True)[1]
        _, examples, pattern_of_row = np.unique(pattern_of_row, return_index=True, return_inverse=True)
        patterns = Observations(rows.codes[:0], numbers, rows.groups).take(examples)

        if rows.clusters is not None and unit == "clusters":
            weights = weights / np.bincount(rows.clusters, weights)[rows.clusters]
        totals = np.bincount(pattern_of_row, weights).astype(np.float64)
        upper = specification.upper
        if upper is None or unit == "clusters":
            return cls(patterns, totals)
        posteriors = np.nan_to_num(fitted.posteriors(rows, [upper], weights))
        found = np.array([np.bincount(pattern_of_row, weights * own) for own in posteriors.T])
        [predicted] = _tables_by_row(specification, fitted.theta, 0, patterns, [upper])[upper]
        return cls(patterns, totals, found / (totals * np.maximum(predicted, FLOOR)))


def averaged_nodes(specification: Specification) -> list[int]:
    """Return the nodes whose tables differ from row to row, and the parents of numeric columns that do."""
    upper = [] if specification.upper is None else [specification.upper]
    parents = specification.tree.parent[list(specification.nodes_with_row_moments)].tolist()
    return sorted({*specification.nodes_with_row_tables, *upper, *parents})


def find_core(specification: Specification) -> list[int]:
    """Return the `averaged_nodes` and their ancestors, parents first."""
    return list(with_ancestors(specification.tree.single, averaged_nodes(specification)).tolist())


def edge_of(tree: Tree, node: int) -> tuple[int, ...]:
    """Return the nodes of the margin that gives a node's average table."""
    parent = int(tree.parent[node])
    return (node,) if parent == NO_PARENT else (parent, node)


def sum_margins(
    specification: Specification, theta: Floats, patterns: CovariatePatterns, edges_only: bool = False
) -> Margins:
    """Return the expected weight in each cell of the margins that a fit keeps. Those of several parts add up.

    They are the edges above the `averaged_nodes` and, if those are several, the joint distribution of the core. Where
    that has too many cells, it is that of the core's first nodes, and every pair that has a latent in it is added.
    A numeric column that differs from row to row has its moments with each latent of the core.
    """
    tree = specification.tree.single
    averaged = averaged_nodes(specification)
    core = find_core(specification)
    joined = [] if edges_only or len(averaged) < 2 else _first_nodes(tree, core)
    needs_pairs = 0 < len(joined) < len(core)
    n_states = int(tree.card[core].sum())
    numbers_per_row = max(
        int(tree.card[core] @ tree.parent_card[core]),
        math.prod(tree.card[joined].tolist()),
        int(tree.card.max()) * len(specification.nodes_with_row_moments) ** 2,
        (needs_pairs or bool(specification.nodes_with_row_moments))
        * n_states
        * sum(int(tree.card[node]) for node in core if _is_inner(tree, node)),
    )
    sums: dict[tuple[int, ...], Floats] = {}
    for group, places in _chunks(patterns.rows, max(_NUMBERS_PER_CHUNK // numbers_per_row, 1)):
        weights = patterns.weights[places]
        rows = patterns.rows.take(places)
        tables = _tables_by_row(specification, theta, group, rows, core)
        if patterns.upper_ratios is not None and specification.upper is not None:
            tables[specification.upper] = tables[specification.upper] * patterns.upper_ratios[:, places]
        found = _sum_pairs(tree, tables, weights) if needs_pairs else {}
        found |= _sum_edges(tree, tables, weights, averaged)
        if joined:
            found[tuple(joined)] = _sum_joint(tree, tables, weights, joined)
        if specification.nodes_with_row_moments:
            found |= _sum_moments(tree, tables, weights, _powers_by_row(specification, theta, group, rows), edges_only)
        for nodes, cells in found.items():
            if nodes not in sums:
                sums[nodes] = np.zeros((specification.tree.n_groups, *cells.shape))
            sums[nodes][group] += cells
    return sums


def as_shares(specification: Specification, parts: Sequence[Margins]) -> Margins:
    """Return the distributions that the `sum_margins` of all parts of the data come to."""
    margins = {}
    parts = [part for part in parts if part]
    for nodes in parts[0] if parts else ():
        cells = np.sum([part[nodes] for part in parts], axis=0) + _TINY
        weights = cells[..., :1] if nodes[-1] in specification.nodes_with_row_moments else cells
        margins[nodes] = cells / weights.sum(axis=tuple(range(1, cells.ndim)), keepdims=True)
    return margins


def average_edges(specification: Specification, thetas: Floats, patterns: CovariatePatterns) -> Margins:
    """Return the margins of the edges for a batch of models. They are smooth in theta."""
    by_model = [
        as_shares(specification, [sum_margins(specification, theta, patterns, edges_only=True)]) for theta in thetas
    ]
    return {nodes: np.array([margins[nodes] for margins in by_model]) for nodes in by_model[0]}


def average_tables(specification: Specification, theta: Floats, margins: Margins) -> Floats:
    """Return the (..., group, entry) tables of the plain trees that have the population's margin on every edge."""
    whole = specification.tree
    tree = specification.tree.single
    tables = specification.tables(theta)
    tables = tables[..., None, :] if whole is tree else tables[..., whole.entries_by_group]
    if not margins:
        return tables
    tables = tables.copy()
    for node in averaged_nodes(specification):
        joint = margins.get(edge_of(tree, node))
        if joint is not None:
            table = tree.table(tables, node)
            cells = joint.reshape(table.shape) + _TINY * table  # A class that nobody is in keeps its own table.
            table[:] = cells / cells.sum(axis=-1, keepdims=True)
    return tables


def reorder_margins(specification: Specification, margins: Margins, orders: Mapping[int, Ints]) -> Margins:
    """Return the margins after `reorder_states` with the same `orders`."""
    order_of = {copy: order for latent, order in orders.items() for copy in specification.tied_to(latent)}
    moved = {nodes: cells.copy() for nodes, cells in margins.items()}
    for nodes, cells in moved.items():
        for axis, node in enumerate(nodes):
            for group, copy in enumerate(specification.copies_of(node)):
                if copy in order_of:
                    cells[group] = cells[group].take(order_of[copy], axis=axis)
    return moved


def _is_inner(tree: Tree, node: int) -> bool:
    return bool(tree.children[node]) or not tree.observed[node] or tree.parent[node] == NO_PARENT


def _first_nodes(tree: Tree, core: list[int]) -> list[int]:
    """Return as many nodes as a joint distribution has room for, and at least one."""
    # A node of one state counts as two, since an array has a limited number of axes.
    has_room = np.log2(np.maximum(tree.card[core], 2)).cumsum() <= math.log2(MOST_JOINT_CELLS)
    return core[: max(int(has_room.sum()), 1)]


def _chunks(rows: Observations, size: int) -> Iterator[tuple[int, Ints]]:
    for group, own in rows.by_group():
        places = np.arange(len(rows))[own]
        for first in range(0, len(places), size):
            yield group, places[first : first + size]


def _tables_by_row(
    specification: Specification, theta: Floats, group: int, rows: Observations, nodes: Sequence[int]
) -> dict[int, Floats]:
    """Return each node's (parent state, state, row) tables."""
    tree = specification.tree.single
    shared = Distribution(specification, theta).tables(group)
    by_row = specification.row_tables(theta, group, rows.numbers, nodes)
    return {
        node: np.broadcast_to(
            by_row.get(node, tree.table(shared, node)[..., None]), (tree.parent_card[node], tree.card[node], len(rows))
        )
        for node in nodes
    }


def _sum_edges(
    tree: Tree, tables: dict[int, Floats], weights: Floats, nodes: list[int]
) -> dict[tuple[int, ...], Floats]:
    masses = {NO_PARENT: weights[None]}  # (state, row)
    sums = {}
    for node, table in tables.items():
        above = masses[int(tree.parent[node])]
        if tree.children[node]:
            masses[node] = np.einsum("jr,jkr->kr", above, table)
        if node in nodes:
            edge = edge_of(tree, node)
            sums[edge] = np.einsum("jr,jkr->jk", above, table).reshape(tree.card[list(edge)])
    return sums


def _sum_joint(tree: Tree, tables: dict[int, Floats], weights: Floats, nodes: list[int]) -> Floats:
    """Return the cells of nodes that include all their ancestors."""
    cells = weights[None]  # (combination of the nodes so far, row)
    for place, node in enumerate(nodes):
        parent = int(tree.parent[node])
        n_before = 1 if parent == NO_PARENT else math.prod(tree.card[nodes[: nodes.index(parent)]].tolist())
        by_parent = cells.reshape(n_before, tree.parent_card[node], -1, len(weights))
        if place == len(nodes) - 1:  # A product of matrices sums over the rows, without the largest array.
            cells = by_parent @ tables[node].mT
        else:
            cells = by_parent[..., None, :] * tables[node][:, None]
    return cells.reshape(tree.card[nodes])


def _powers_by_row(specification: Specification, theta: Floats, group: int, rows: Observations) -> dict[int, Floats]:
    """Return the (parent state, power, row) means of 1, z and z², for the numeric columns that differ by row."""
    assert rows.numbers is not None
    powers = {}
    for column in specification.numeric_columns(theta, group):
        if column.node in specification.nodes_with_row_moments and column.place == 0:
            means, covariances = column.moments_of_set(rows.numbers)
            members = next(members for members in column.block.members if column.node in members)
            for place, (node, scale) in enumerate(zip(members, column.block.units.scales, strict=True)):
                scores = (means[..., place] - scale.mean) / scale.deviation
                squares = scores**2 + covariances[..., place, place] / scale.deviation**2
                powers[node] = np.stack([np.ones_like(scores), scores, squares], axis=1)
    return powers


def _sum_moments(
    tree: Tree, tables: dict[int, Floats], weights: Floats, powers: dict[int, Floats], edges_only: bool
) -> dict[tuple[int, ...], Floats]:
    joints, states = _joints_by_row(tree, tables, len(weights))
    sums: dict[tuple[int, ...], Floats] = {}
    for column, own in powers.items():
        parent = int(tree.parent[column])
        totals = np.tensordot(joints[:, :, states[parent]], own * weights, ((0, 2), (2, 0)))
        for latent in [parent] if edges_only else sorted(states.keys() - {NO_PARENT}):
            sums[latent, column] = totals[states[latent]]
    return sums


def _joints_by_row(tree: Tree, tables: dict[int, Floats], n_rows: int) -> tuple[Floats, dict[int, slice]]:
    """Return each row's (state, state) cells of all pairs of inner nodes, and where each node's states are in them.

    Given its parent, a node is free of earlier ones.
    """
    inner = [node for node in tables if _is_inner(tree, node)]
    starts = offsets(np.append(1, tree.card[inner])).tolist()
    states = {node: slice(*starts[place : place + 2]) for place, node in enumerate([NO_PARENT, *inner])}
    joints = np.ones((n_rows, starts[-1], starts[-1]))
    for node in inner:
        own = states[node]
        earlier = slice(states[node].start)
        table = np.moveaxis(tables[node], -1, 0)
        joints[:, earlier, own] = joints[:, earlier, states[int(tree.parent[node])]] @ table
        joints[:, own, earlier] = joints[:, earlier, own].mT
        joints[:, own, own] = joints[:, own, :1] * np.eye(tree.card[node])
    return joints, states


def _sum_pairs(tree: Tree, tables: dict[int, Floats], weights: Floats) -> dict[tuple[int, ...], Floats]:
    """Return the cells of each inner node with every other node."""
    joints, states = _joints_by_row(tree, tables, len(weights))
    inner = [node for node in states if node != NO_PARENT]
    totals = np.tensordot(weights, joints, 1)
    sums: dict[tuple[int, ...], Floats] = {
        (one, other): totals[states[one], states[other]] for one, other in combinations(inner, 2)
    }
    for leaf in (node for node in tables if node not in states):
        above = joints[:, :, states[int(tree.parent[leaf])]]
        totals = np.tensordot(above, tables[leaf] * weights, ((0, 2), (2, 0)))
        for node in inner:
            sums[min(node, leaf), max(node, leaf)] = totals[states[node]] if node < leaf else totals[states[node]].T
    return sums
