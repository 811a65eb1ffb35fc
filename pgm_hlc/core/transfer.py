"""The distributions of one model as a fit of another, for warm starts, fixed nodes and the meaning of classes.

The other model may have other rows, and so other answers, groups, scales and covariates. It may declare more or less.
So tables go by label, and all other parameters by name in the data's own units.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

from ..families.family import Block, Whitening
from ..support.arrays import Floats
from .blocks import Joint
from .fit import Fit
from .pgmpy_io import Cpd, NodeDistribution, read_states
from .quantities import QuantityName, name_parameters
from .schema import Schema

_SAME = 1e-7  # relative for a natural parameter, and absolute for a probability
_ROUNDING = 1e-14  # of a distribution's sum
_NEGLIGIBLE = 1e-5  # of a row's probability

Cpds = Mapping[Hashable, Cpd]


class Transferred(NamedTuple):
    fit: Fit  # whose other nodes are uniform
    found: list[Hashable]  # the nodes whose CPD suits their place in the tree
    changed: list[Hashable]  # those of them that the schema could give only a similar distribution


def transfer(
    cpds: Cpds,
    schema: Schema,
    frame: pd.DataFrame | None,
    kept: Collection[Hashable] = (),
    as_profiles: Collection[Hashable] = (),
) -> Transferred:
    """Return the fit of `schema` that is nearest to the CPDs.

    Under covariates, `frame` has some of the rows. An ordinal column that is `kept` may have any table. The nodes
    in `as_profiles` keep the tables at the centre of their own rows, since slopes may not reach as far as the new ones.
    """
    specification = schema.specification
    cpds = {node: cpd for node, cpd in cpds.items() if _suits(cpd, schema)}
    given = _given_tables(cpds, schema)
    tables = _combine(given, schema)
    theta = specification.with_tables(specification.uniform, tables)

    changed = {node for node, cpd in cpds.items() if not _has_same_scope(cpd, schema, frame)}
    with_slopes = {node: cpd for node, cpd in cpds.items() if node not in as_profiles or node not in schema.designs}
    for block in specification.terms:  # The other blocks are whole with their tables.
        changed |= _copy_parameters(with_slopes, schema, frame, block, theta)
        changed.update(_find_floored(schema, frame, block, theta, kept))

    fit = Fit(schema, theta)
    as_tables = {
        node
        for node in _find_changed_tables(given, fit)
        if node in kept and schema.has_own_table(node) and schema.declarations.family_of(node).is_ordered
    }
    fit = fit.with_free_tables(as_tables, tables) if as_tables else fit
    # Under covariates a table is that at their centre, which moves with the rows.
    changed |= {node for node in _find_changed_tables(given, fit) if node not in schema.designs}
    return Transferred(fit, list(cpds), [node for node in cpds if {node, schema.table_owner(node)} & changed])


def _suits(cpd: Cpd, schema: Schema) -> bool:
    """Return whether it has the node's parent, with the same classes, and values that compare with the node's."""
    node, *above = cpd.variables
    parent = schema.parents[schema.table_owner(node)]
    if above != ([] if parent is None else [parent]):
        return False
    earlier = read_states(cpd)
    with_classes = cpd.variables if node in schema.latents else above
    if any(set(earlier[each]) != set(schema.states[each]) for each in with_classes):
        return False
    labels = [] if _is_numeric(cpd) else earlier[node]
    wanted = [] if schema.column_of[node].is_numeric else schema.states[node]
    if labels and wanted:  # Answers that were coded anew share a label only by chance.
        return 2 * len(set(labels) & set(wanted)) > min(len(labels), len(wanted))
    return all(isinstance(label, Real) and math.isfinite(label) for label in (*labels, *wanted))


def _is_numeric(cpd: Cpd) -> bool:
    return isinstance(cpd, NodeDistribution) and cpd.fit.schema.column_of[cpd.variable].is_numeric


def _read_means(cpd: Cpd, schema: Schema) -> Floats:
    """Return the mean of a column of numbers in each class, for the first group."""
    node, parent = cpd.variables
    if isinstance(cpd, NodeDistribution) and _is_numeric(cpd):
        rows = cpd.to_dataframe().query("kind == 'mean'").drop_duplicates("parent_state")
        mean_of = dict(zip(rows["parent_state"], rows["estimate"], strict=True))
        return np.array([mean_of[state] for state in schema.states[parent]])
    labels = read_states(cpd)[node]
    [table, *_] = _read_tables(cpd, node, schema.with_states({node: labels}))
    return np.asarray(table @ np.array(labels, dtype=np.float64))


def _has_same_scope(cpd: Cpd, schema: Schema, frame: pd.DataFrame | None) -> bool:
    """Return whether the node has the same answers, family, companions and covariates, and no group that it lacked."""
    node = cpd.variable
    if set(read_states(cpd)[node]) != set(schema.states[node]):
        return False
    owner = schema.table_owner(node)
    design = schema.designs.get(node)
    if not isinstance(cpd, NodeDistribution):
        return owner == node and design is None
    before = cpd.fit.schema
    family = schema.declarations.family_of(node)
    earlier_family = before.declarations.family_of(node)
    earlier_owner = before.table_owner(node)
    if not {*_members(earlier_owner)} <= {*_members(owner)}:
        return False
    if family.is_numeric and family.name != earlier_family.name:
        return False
    if before.number[earlier_owner] in before.specification.varying and not (
        schema.number[owner] in schema.specification.varying
        and before.declarations.group == schema.declarations.group
        and set(schema.groups.labels) <= set(before.groups.labels)
    ):
        return False
    earlier_design = before.designs.get(node)
    if design is None or earlier_design is None:
        return design is earlier_design
    known = earlier_design.categories
    has_known_labels = all(set(labels) <= set(known.get(name, ())) for name, labels in design.categories.items())
    return has_known_labels and frame is not None and design.can_express(earlier_design, frame)


def _members(owner: Hashable) -> Sequence[Hashable]:
    return owner.members if isinstance(owner, Joint) else [owner]


def _given_tables(cpds: Cpds, schema: Schema) -> dict[Hashable, Floats]:
    """Return the (group, parent state, state) tables of the nodes that hold one, in the schema's order."""
    tables = {}
    for owner in dict.fromkeys(map(schema.table_owner, cpds)):
        if schema.column_of[owner].is_numeric:
            continue
        if not isinstance(owner, Joint):
            tables[owner] = _read_tables(cpds[owner], owner, schema)
            continue
        tables[owner] = _read_joint_tables(cpds, owner, schema)
    return tables


def _read_joint_tables(cpds: Cpds, joint: Joint, schema: Schema) -> Floats:
    """Return those of a set of dependent items. The items that had no joint distribution start out independent."""
    axis_of = {member: 2 + place for place, member in enumerate(joint.members)}  # after the group and the class
    by_source: dict[Hashable, list[Hashable]] = defaultdict(list)
    for member in filter(cpds.__contains__, joint.members):
        cpd = cpds[member]
        source = (cpd.fit, cpd.fit.schema.table_owner(member)) if isinstance(cpd, NodeDistribution) else member
        by_source[source].append(member)
    cells = np.ones((1, 1, *(len(schema.states[member]) for member in joint.members)))
    for members in by_source.values():
        factor = _read_cells(cpds[members[0]], members, schema)
        cells = cells * np.expand_dims(factor, [axis for member, axis in axis_of.items() if member not in members])
    return _normalized(cells.reshape(*cells.shape[:2], -1))


def _read_tables(cpd: Cpd, node: Hashable, schema: Schema) -> Floats:
    return _normalized(_read_cells(cpd, [node], schema))


def _read_cells(cpd: Cpd, nodes: Sequence[Hashable], schema: Schema) -> Floats:
    """Return (group, parent state, *states) for the CPD's node and any companions. A new answer has probability 0."""
    if _is_numeric(cpd):  # Each class prefers the answers near its mean.
        answers = np.array(schema.states[cpd.variable], dtype=np.float64)
        distances = (answers - _read_means(cpd, schema)[:, None]) / (answers.std() or 1.0)
        return np.asarray(softmax(-(distances**2), axis=1))[None]
    labels = read_states(cpd)
    if isinstance(cpd, NodeDistribution):
        before = cpd.fit.schema
        owner = before.table_owner(cpd.variable)
        members = list(_members(owner))
        labels |= {member: list(before.states[member]) for member in members}
        copies = [before.copies_of(owner)[group] for group in _old_groups(before, schema)]
        tables = np.array([before.specification.tree.table(cpd.fit.tables, copy) for copy in copies])
        cells = tables.reshape(*tables.shape[:2], *(len(labels[member]) for member in members))
        cells = np.einsum(cells, range(cells.ndim), [0, 1, *(2 + members.index(node) for node in nodes)])
    else:
        cells = np.asarray(cpd.get_values(), dtype=np.float64).T[None]
    for parent in cpd.variables[1:]:
        cells = cells[:, [labels[parent].index(state) for state in schema.states[parent]]]
    for axis, node in enumerate(nodes, start=2):
        place = {state: number for number, state in enumerate(labels[node])}
        padded = np.insert(cells, len(place), 0, axis=axis)
        cells = padded.take([place.get(state, -1) for state in schema.states[node]], axis=axis)
    return cells


def _old_groups(before: Schema, schema: Schema) -> list[int]:
    """For each group, the earlier one with its label. A new group is compared with the first."""
    groups = list(before.groups.labels)
    return [groups.index(group) if group in groups else 0 for group in schema.groups.labels] or [0]


def _normalized(tables: Floats) -> Floats:
    """A distribution is kept to the last bit unless it misses a sum of 1. One that has lost all answers is uniform."""
    totals = tables.sum(axis=-1, keepdims=True)
    scaled = np.divide(tables, totals, out=np.full(tables.shape, 1 / tables.shape[-1]), where=totals > 0)
    return np.where(abs(scaled - tables) < _ROUNDING, tables, scaled)


def _combine(given: Mapping[Hashable, Floats], schema: Schema) -> Floats:
    """Return all tables: uniform where none is given, and the mean where tied nodes are given different ones."""
    specification = schema.specification
    tree = specification.tree
    by_place = defaultdict(list)
    for node, tables in given.items():
        for group, copy in enumerate(schema.copies_of(node)):
            by_place[tree.table_at[copy]].append((copy, tables[group % len(tables)]))
    combined = specification.tables(specification.uniform).copy()
    for (copy, table), *others in by_place.values():
        differences = [other - table for _, other in others]
        tree.table(combined, copy)[:] = table + sum(differences) / (len(others) + 1)
    return combined


def _find_changed_tables(given: Mapping[Hashable, Floats], fit: Fit) -> list[Hashable]:
    tree = fit.schema.specification.tree
    return [
        node
        for node, tables in given.items()
        if abs(np.array([tree.table(fit.tables, copy) for copy in fit.schema.copies_of(node)]) - tables).max() > _SAME
    ]


def _copy_parameters(
    cpds: Cpds, schema: Schema, frame: pd.DataFrame | None, block: Block, theta: Floats
) -> set[Hashable]:
    """Write the block's natural parameters into `theta`, and return the nodes that did not get just their own."""
    changed: set[Hashable] = set()
    wanted_by_sharer = {}
    for sharer, numbers in enumerate(block.members):
        nodes = tuple(schema.nodes[number] for number in numbers)
        earlier: dict[QuantityName, float] = {}
        for cpd in map(cpds.get, nodes):
            if cpd is not None and block.family.is_numeric and not _is_numeric(cpd):
                earlier |= _means_as_parameters(cpd, schema, block)
            elif isinstance(cpd, NodeDistribution) and block.family.is_numeric == _is_numeric(cpd):
                earlier |= _earlier_parameters(cpd, schema, frame, block)
        if not earlier:
            changed.update(nodes)
            continue
        names = name_parameters(schema, block, sharer)
        earlier = _in_order_of(names, earlier)
        if not earlier.keys() <= set(names) or any(name not in earlier for name in names if name.kind != "covariance"):
            changed.update(nodes)
        # A table's logits make sense only all together, whereas a mean does without a covariance.
        if not len(block.tables) or all(name in earlier for name in names if name.kind != "effect"):
            pairs = zip(names, block.natural(theta), strict=True)
            wanted_by_sharer[nodes] = np.array([earlier.get(name, value) for name, value in pairs])
    if wanted_by_sharer:
        values = np.mean(list(wanted_by_sharer.values()), axis=0)
        theta[block.coefficients] = block.family.from_natural(values, block.shape, block.units)
    for nodes, wanted in wanted_by_sharer.items():
        if not _are_same(block, block.natural(theta), wanted):
            changed.update(nodes)
    return changed


def _find_floored(
    schema: Schema, frame: pd.DataFrame | None, block: Block, theta: Floats, kept: Collection[Hashable]
) -> list[Hashable]:
    """Return the kept nodes that the floor distorts, because it applies at the centre of these rows' covariates."""
    return [
        node
        for node in block.nodes
        if frame is not None
        and node in kept
        and node in schema.designs
        and block.family.effect_of_floor(theta[block.coefficients], block.shape, schema.designs[node].whitened(frame))
        > _NEGLIGIBLE
    ]


def _in_order_of(names: Sequence[QuantityName], values: Mapping[QuantityName, float]) -> dict[QuantityName, float]:
    """Return the values, with the two columns of each covariance in the order that `names` has."""
    known = set(names)
    ordered = {}
    for name, value in values.items():
        is_reversed = name.kind == "covariance" and name not in known
        ordered[name._replace(node=name.state, state=name.node) if is_reversed else name] = value
    return ordered


def _are_same(block: Block, values: Floats, wanted: Floats) -> bool:
    """Return whether natural parameters differ only by rounding. Each kind has a unit, and so a size, of its own."""
    kinds = np.array([parameter.kind for parameter in block.family.parameters(block.shape, block.units)])
    size_of = {kind: np.median(abs(wanted[kinds == kind])) for kind in set(kinds)}
    tolerances = _SAME * (abs(wanted) + [size_of[kind] for kind in kinds]) + _ROUNDING * abs(wanted).max()
    return bool((abs(values - wanted) <= tolerances).all())


def _means_as_parameters(cpd: Cpd, schema: Schema, target: Block) -> dict[QuantityName, float]:
    """Return the means of a column whose numbers were labels, under the names that `target` has."""
    node, parent = cpd.variables
    group = None if target.group is None else schema.groups.labels[target.group]
    means = zip(schema.states[parent], _read_means(cpd, schema).tolist(), strict=True)
    return {QuantityName(node, group, state, None, "mean", None): mean for state, mean in means}


def _earlier_parameters(
    cpd: NodeDistribution, schema: Schema, frame: pd.DataFrame | None, target: Block
) -> dict[QuantityName, float]:
    """Return the natural parameters of a fitted node, named with the groups and the covariates that `target` has."""
    node = cpd.variable
    before = cpd.fit.schema
    if len(target.tables) and any(list(schema.states[each]) != own for each, own in cpd.state_names.items()):
        return {}  # They compare with another first state.
    group_pairs = _pair_groups(before, schema, target)
    found: dict[QuantityName, float] = {}
    for block in before.specification.terms:
        for sharer in (place for place, numbers in enumerate(block.members) if before.number[node] in numbers):
            block = replace(
                block, units=block.units._replace(whitening=_translated(node, before, schema, target, frame))
            )
            for name, value in zip(name_parameters(before, block, sharer), block.natural(cpd.fit.theta), strict=True):
                if name.node == node:
                    found |= dict.fromkeys(_new_names(name, schema, group_pairs), value)
    return found


def _pair_groups(before: Schema, schema: Schema, target: Block) -> list[tuple[Any, Any]]:
    """Return the labels of the groups that `target` describes, each with that of the earlier group to take it from."""
    old_labels = list(before.groups.labels) or [None]
    if target.group is None and len(target.tables) <= 1:
        return [(None, old_labels[0])]
    pairs = zip(schema.groups.labels, _old_groups(before, schema), strict=True)
    return [(label, old_labels[old]) for group, (label, old) in enumerate(pairs) if target.serves(group)]


def _new_names(name: QuantityName, schema: Schema, group_pairs: Sequence[tuple[Any, Any]]) -> list[QuantityName]:
    """Return the parameters that take an earlier one's value."""
    if name.term is None:
        return [name._replace(group=new) for new, old in group_pairs if name.group is None or name.group == old]
    if name.parent_state is None and name.node in schema.declarations.direct_effects_by_class:
        return [name._replace(group=None, parent_state=state) for state in schema.states[schema.parents[name.node]]]
    return [name._replace(group=None)]  # All groups share a slope.


def _translated(
    node: Hashable, before: Schema, schema: Schema, target: Block, frame: pd.DataFrame | None
) -> Whitening | None:
    """The earlier fit's whitened covariates, in terms of the present ones. A formula's columns depend on the rows."""
    if target.units.whitening is None or frame is None:
        return None
    names, matrix, offset = target.units.whitening
    factor, shift = schema.designs[node].translation_from(before.designs[node], frame)
    return Whitening(names, factor @ matrix, factor @ offset + shift)
