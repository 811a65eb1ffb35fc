"""What a model's classes meant before a refit, so that their names and their order keep that meaning."""

from collections.abc import Collection, Hashable
from typing import Any

import numpy as np
from pgmpy.base import DAG

from ..core.entries import ORDERED
from ..core.fit import Fitted, find_fitted
from ..core.pgmpy_io import read_cpds, read_states
from ..core.schema import Schema
from ..families.specification import Block
from ..support.arrays import Floats


def recall_classes(network: DAG, schema: Schema, given: Floats, skipped: Collection[Hashable]) -> list[Hashable]:
    """Write into `given` the model's parameters at and below the latents whose classes have names or a chosen order.

    Returns the nodes that it found. The new data may have other answers and other groups, so they go by label.
    """
    below: dict[Hashable, None] = {}
    for node, parent in schema.parents.items():
        is_kept = node in schema.latents and (schema.has_named_states(node) or network.nodes[node].get(ORDERED))
        if is_kept or parent in below:
            below[node] = None
    nodes = [node for node in below if not any(tied in skipped for tied in schema.declarations.tie_of(node))]
    if (earlier := find_fitted(network)) is not None:
        return recall_fit(earlier, schema, given, nodes)
    cpds, found = read_cpds(network), []
    for node in nodes:
        if node in cpds and list(cpds[node].variables[1:]) == list(network.predecessors(node)):
            table = np.asarray(cpds[node].get_values()).T
            if _copy_table(table, read_states(cpds[node]), schema, node, schema.number[node], given):
                found.append(node)
    return found


def recall_fit(earlier: Fitted, schema: Schema, given: Floats, nodes: list[Hashable]) -> list[Hashable]:
    before, groups = earlier.schema, list(earlier.schema.context.groups)
    # A new group is compared with the first of the old ones.
    old_group = [groups.index(group) if group in groups else 0 for group in schema.context.groups] or [0]
    nodes = [node for node in nodes if node in before.parents and before.parents[node] == schema.parents[node]]
    for node in nodes:
        if schema.number[node] not in schema.specification.placeholders:
            for group, copy in zip(old_group, schema.copies_of(node), strict=True):
                table = before.specification.tree.table(earlier.parameters, before.copies_of(node)[group])
                _copy_table(table, before.states, schema, node, copy, given)
    terms: dict[Any, Block] = {(block.nodes, block.group): block for block in before.specification.terms}
    for block in schema.specification.terms:
        old = terms.get((block.nodes, None if block.group is None else old_group[block.group]))
        if old is not None and old.fixed.shape == block.fixed.shape:
            given[block.entries] = earlier.parameters[old.entries]
    return nodes


def _copy_table(table: Floats, states: Any, schema: Schema, node: Hashable, number: int, given: Floats) -> bool:
    """Whether the parent still has the same states. An answer that is new gets the probability 0."""
    if (parent := schema.parents[node]) is not None:
        if set(states[parent]) != set(schema.states[parent]):
            return False
        table = table[[list(states[parent]).index(state) for state in schema.states[parent]]]
    place = {state: number for number, state in enumerate(states[node])}
    padded = np.pad(table, [(0, 0), (0, 1)])
    schema.specification.tree.table(given, number)[:] = padded[:, [place.get(each, -1) for each in schema.states[node]]]
    return True
