"""Changes to an HLC model that leave the distribution of its leaves as it is."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from pgmpy.base import DAG
from scipy.linalg import block_diag

from ..conditions import Cardinalities, all_cardinalities, check_hlc, is_redundant, state_limit
from ..core.declarations import read_declarations
from ..core.entries import copy_entries
from ..core.pgmpy_io import read_cardinalities, read_cpds, read_network, read_parents
from ..core.provenance import Provenances, read_provenances
from ..core.schema import Schema
from ..engine.tree import NO_PARENT, Tree
from ..support.arrays import Floats
from ..support.wording import listing, suggestion
from .hlc import HLCModel


class Edited(NamedTuple):
    """A tree and its tables after a change. `origin` holds the number that each node had before."""

    tree: Tree
    tables: Floats
    origin: list[int]


def regularize(model: DAG, cardinalities: Cardinalities | None = None) -> HLCModel:
    """The marginally equivalent regular model (Zhang 2004).

    Latents that add nothing are removed, and those with too many states get fewer, numbered from 0. An unfitted model
    gives an unfitted one.

    Parameters
    ----------
    model
        An HLC model, fitted or not. It is left as it is.
    cardinalities
        The numbers of states that an unfitted model lacks, such as `data.nunique()`.

    Returns
    -------
    HLCModel
        A regular model that gives the columns the same distribution.

    Examples
    --------
    >>> model = HLCModel.latent_class(["A", "B", "C"], n_classes=5)
    >>> regularize(model, {"A": 2, "B": 2, "C": 2}).latent_card
    {'Class': 4}
    """
    check_hlc(model)
    cards = all_cardinalities(model, cardinalities)
    return copy_entries(model, _apply(model, cards, lambda schema, tables: regularize_tree(schema.tree, tables)))


def reroot(model: DAG, node: Hashable) -> HLCModel:
    """The same model with the latent `node` as its root, as a new `HLCModel`.

    An old root with a single child would be left as a latent leaf, so it is removed.

    Parameters
    ----------
    model
        An HLC model, fitted or not. It is left as it is.
    node
        The latent that becomes the root.

    Returns
    -------
    HLCModel
        A model that gives the columns the same distribution.

    Examples
    --------
    >>> model = HLCModel([("G", "a"), ("G", "b"), ("G", "H"), ("H", "c"), ("H", "d")])
    >>> list(reroot(model, "H").predecessors("G"))
    ['H']
    """
    check_hlc(model)
    if node not in model.latents:
        raise ValueError(f"The new root must be a latent, and {node!r} is not.{suggestion(node, model.latents)}")
    cards = read_cardinalities(model)
    rerooted = _apply(model, cards, lambda schema, tables: reroot_tree(schema.tree, tables, schema.number[node]))
    return copy_entries(model, rerooted)


def regularize_tree(tree: Tree, tables: Floats) -> Edited:
    """`regularize` on arrays."""
    editor = TreeEditor(tree, tables)
    unchecked = set(tree.latents.tolist())
    while unchecked:
        latent = unchecked.pop()
        neighbours = editor.neighbours(latent)
        cards = [editor.card(neighbour) for neighbour in neighbours]
        latent_neighbours = [neighbour for neighbour in neighbours if not tree.observed[neighbour]]
        is_oversized = editor.card(latent) > state_limit(cards)
        is_dead_end = (is_oversized or not editor.children[latent]) and len(neighbours) == len(latent_neighbours) == 1
        if is_dead_end or is_redundant(editor.card(latent), cards, bool(latent_neighbours)):
            if editor.parent[latent] == NO_PARENT:
                editor.move_root(latent_neighbours[0])
            editor.remove(latent)
        elif is_oversized:
            editor.shrink(latent)
        else:
            continue
        unchecked.update(latent_neighbours)
    return editor.result()


def reroot_tree(tree: Tree, tables: Floats, root: int) -> Edited:
    """`reroot` on arrays."""
    editor = TreeEditor(tree, tables)
    for node in editor.move_root(root):
        if not (tree.observed[node] or editor.children[node]):
            editor.remove(node)
    return editor.result()


class TreeEditor:
    """A working copy of a tree and its tables, in which an edit costs only as much as the tables that it touches."""

    def __init__(self, tree: Tree, tables: Floats) -> None:
        self.observed = tree.observed
        self.parent: dict[int, int] = dict(enumerate(tree.parent.tolist()))
        self.children = [list(children) for children in tree.children]
        self.table = [tree.table(tables, node) for node in range(len(tree))]

    def card(self, node: int) -> int:
        return int(self.table[node].shape[1])

    def neighbours(self, node: int) -> list[int]:
        return [other for other in (self.parent[node], *self.children[node]) if other != NO_PARENT]

    def move_root(self, node: int) -> list[int]:
        """Reverse the edges from the root to `node` by Bayes' rule. Returns its former ancestors, old root first."""
        path = [node]
        while self.parent[path[-1]] != NO_PARENT:
            path.append(self.parent[path[-1]])
        path.reverse()
        for root, child in pairwise(path):
            joint = self.table[root].T * self.table[child]
            self._hang(child, NO_PARENT, joint.sum(axis=0, keepdims=True))
            self._hang(root, child, _conditional(joint.T))
        return path[:-1]

    def remove(self, latent: int) -> None:
        """Sum out a latent that has at most one child."""
        for child in list(self.children[latent]):
            self._hang(child, self.parent[latent], self.table[latent] @ self.table[child])
        self._detach(latent)

    def shrink(self, latent: int) -> None:
        """Give a latent one state per combination of its neighbours' states, leaving out the largest neighbour."""
        largest = max(self.neighbours(latent), key=self.card)
        copied = [child for child in self.children[latent] if child != largest]
        combinations = np.ones((self.card(latent), 1))  # P(the copied children's states | old state)
        for child in copied:
            combinations = (combinations[:, :, None] * self.table[child][:, None, :]).reshape(len(combinations), -1)

        old_table = self.table[latent]
        self.table[latent] = old_table @ combinations
        if largest != self.parent[latent]:
            # The new states spell out the parent's state as well.
            joint = np.einsum("px,xc,xl->pcl", old_table, combinations, self.table[largest], optimize=True)
            self.table[largest] = _conditional(joint.reshape(-1, self.card(largest)))
            self.table[latent] = block_diag(*self.table[latent])

        # Each copied child reads its own digit off the new state.
        digits = np.arange(self.card(latent))
        for child in reversed(copied):
            digits, digit = np.divmod(digits, self.card(child))
            self.table[child] = np.eye(self.card(child))[digit]

    def result(self) -> Edited:
        order = [node for node, parent in self.parent.items() if parent == NO_PARENT]
        for node in order:
            order.extend(self.children[node])
        number = {node: place for place, node in enumerate(order)}
        tree = Tree(
            parent=np.array([number.get(self.parent[node], NO_PARENT) for node in order]),
            card=np.array([self.card(node) for node in order]),
            observed=self.observed[order],
        )
        return Edited(tree, np.concatenate([self.table[node].ravel() for node in order]), order)

    def _detach(self, node: int) -> None:
        parent = self.parent.pop(node)
        if parent != NO_PARENT:
            self.children[parent].remove(node)

    def _hang(self, node: int, parent: int, table: Floats) -> None:
        self._detach(node)
        self.parent[node] = parent
        self.table[node] = table
        if parent != NO_PARENT:
            self.children[parent].append(node)


def _conditional(joint: Floats) -> Floats:
    """Scale each row to sum to 1. The row of a state that never occurs is free, and becomes uniform."""
    totals = joint.sum(axis=1, keepdims=True)
    conditional = np.full(joint.shape, 1 / joint.shape[1])
    np.divide(joint, totals, out=conditional, where=totals > 0)
    return conditional


def _apply(model: DAG, cards: Cardinalities, edit: Callable[[Schema, Floats], Edited]) -> HLCModel:
    if keywords := read_declarations(model).keywords:
        raise ValueError(
            f"Turning an edge or merging states would change what {listing(keywords)} means in this model. Edit the "
            "tree before you declare that, or edit model.to_network(), which declares nothing."
        )
    if len(read_cpds(model)) == len(model):
        schema, tables = read_network(model)
        edited = edit(schema, tables)
        named = _name(edited, schema)
        return HLCModel.from_tables(
            named, edited.tables, _carry_over(read_provenances(model), schema, tables, named, edited.tables)
        )

    # An edit's shape does not depend on the numbers, so placeholders can stand in for what is not known.
    schema = Schema.of_states(read_parents(model), {node: range(cards.get(node, 1)) for node in model}, model.latents)
    shape = _name(edit(schema, schema.tree.normalize(np.ones(schema.tree.n_entries))), schema)
    edges = [(parent, node) for node, parent in shape.parents.items() if parent is not None]
    return HLCModel(edges, latent_card={node: len(shape.states[node]) for node in shape.latents if node in cards})


def _carry_over(provenances: Provenances, before: Schema, old: Floats, after: Schema, new: Floats) -> Provenances:
    """The fit's record and prior stay. A fixed table, or pseudo-counts for each entry, suit only the same table."""
    for node, each in provenances.items():
        if each.suits_one_shape:
            is_kept = node in after.number and after.parents[node] == before.parents[node]
            table = before.tree.table(old, before.number[node])
            if not (is_kept and np.array_equal(table, after.tree.table(new, after.number[node]))):
                raise ValueError(
                    f"This would rewrite the table of {node!r}, which the fit held fixed or gave a table of "
                    "pseudo-counts. Change the tree before the fit."
                )
    return provenances


def _name(edited: Edited, before: Schema) -> Schema:
    nodes = [before.nodes[number] for number in edited.origin]
    parents = [None if parent == NO_PARENT else nodes[parent] for parent in edited.tree.parent]
    states = {
        node: before.states[node] if card == len(before.states[node]) else range(card)
        for node, card in zip(nodes, edited.tree.card, strict=True)
    }
    return Schema.of_states(dict(zip(nodes, parents, strict=True)), states, set(nodes).intersection(before.latents))
