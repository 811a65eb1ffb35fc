"""The distributions of one model as a fit of another, for warm starts, fixed nodes and the meaning of classes.

The other model may have other rows, and so other answers, groups, scales and covariates. It may declare more or less.
So tables go by label, and all other parameters by name in the data's own units.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
from scipy.special import softmax

from ..families.family import Block, Whitening
from ..families.numeric import NumericFamily
from ..families.numeric_column import NumericColumn
from ..support.arrays import Floats
from .blocks import Joint, whitening_of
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

    Under covariates, `frame` has some of the rows. An ordinal column that is `kept` may have any table. The discrete
    nodes in `as_profiles` keep the tables at the centre of their own rows, since slopes may not reach as far as the
    new ones.
    """
    specification = schema.specification
    cpds = {node: cpd for node, cpd in cpds.items() if _suits(cpd, schema)}
    given = _given_tables(cpds, schema)
    tables = _combine(given, schema)
    theta = specification.with_tables(specification.uniform, tables)

    changed = {node for node, cpd in cpds.items() if not _has_same_scope(cpd, schema, frame)}
    as_tables_only = {node for node in schema.designs if node in as_profiles and not schema.column_of[node].is_numeric}
    with_slopes = {node: cpd for node, cpd in cpds.items() if node not in as_tables_only}
    for block in _beyond_tables(schema):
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
    changed |= {
        node
        for node in _find_changed_tables(given, fit)
        if schema.number[node] not in specification.nodes_with_row_tables
    }
    return Transferred(fit, list(cpds), [node for node in cpds if {node, schema.table_owner(node)} & changed])


def _beyond_tables(schema: Schema) -> list[Block]:
    """Return the blocks whose parameters go by name. The others are whole with their tables."""
    return [block for block in schema.specification.parametric if block.sums.size or block.units.clock is not None]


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
    node = cpd.variable
    if isinstance(cpd, NodeDistribution) and _is_numeric(cpd):
        return _earlier_column(cpd, schema, group=0).moments()[0]
    labels = read_states(cpd)[node]
    [table, *_] = _read_tables(cpd, node, schema.with_states({node: labels}))
    return np.asarray(table @ np.array(labels, dtype=np.float64))


def _earlier_column(cpd: NodeDistribution, schema: Schema, group: int) -> NumericColumn:
    """Return a fitted numeric column as one of the schema's groups would have it, in the schema's order of classes."""
    before = cpd.fit.schema
    node, parent = cpd.variables
    columns = before.specification.numeric_columns(cpd.fit.theta, _old_groups(before, schema)[group])
    column = columns[before.inputs.values[node]]
    order = [list(before.states[parent]).index(state) for state in schema.states[parent]]
    return column._replace(coefficients=column.coefficients[order])


def _has_same_curve(node: Hashable, before: Schema, schema: Schema) -> bool:
    """Return whether the node is a wave of a curve with the same waves at the same times in both, or in neither."""
    curves = (each.declarations.growth_of.get(node) for each in (before, schema))
    return len({growth and frozenset(zip(growth.waves, growth.times, strict=True)) for growth in curves}) == 1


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
    if not _has_same_curve(node, before, schema):
        return False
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
        known = {place: cpds[node] for place, node in enumerate(nodes) if node in cpds}
        earlier: dict[QuantityName, float] = {}
        for cpd in known.values():
            if isinstance(cpd, NodeDistribution) and block.family.is_numeric == _is_numeric(cpd):
                earlier |= _earlier_parameters(cpd, schema, frame, block)
        names = name_parameters(schema, block, sharer)
        earlier = _in_order_of(names, earlier)
        lost = earlier.keys() - set(names)
        missing = [name for name in names if name not in earlier]
        if lost or any(name.kind != "covariance" for name in missing):
            changed.update(nodes)
        if known and block.family.is_numeric:
            coefficients = _with_moments(known, schema, block)
            is_usable = all(name.kind == "covariance" for name in lost)
        elif earlier and all(name.kind == "effect" for name in missing):  # A table's logits make sense only together.
            coefficients = theta[block.coefficients]
            is_usable = block.units.clock is None or not lost
        else:
            continue
        pairs = zip(names, block.family.natural(coefficients, block.shape, block.units), strict=True)
        wanted_by_sharer[nodes] = np.array([earlier.get(name, value) if is_usable else value for name, value in pairs])
    if wanted_by_sharer:
        values = np.mean(list(wanted_by_sharer.values()), axis=0)
        coefficients = block.family.from_natural(values, block.shape, block.units)
        theta[block.coefficients] = coefficients if len(block.tables) else block.family.project(coefficients)
    for nodes, wanted in wanted_by_sharer.items():
        if not _are_same(block, block.natural(theta), wanted):
            changed.update(nodes)
    return changed


def _with_moments(cpds: Mapping[int, Cpd], schema: Schema, block: Block) -> Floats:
    """Return the coefficients nearest to the means and covariances of some of a set's columns, given by their place."""
    family = cast(NumericFamily, block.family)
    means, covariances = family.moments(schema.specification.uniform[block.coefficients], block.units.scales)
    covariances = covariances * np.eye(means.shape[1])
    by_source: dict[Hashable, dict[int, NumericColumn]] = defaultdict(dict)
    for place, cpd in cpds.items():
        if isinstance(cpd, NodeDistribution) and _is_numeric(cpd):
            column = _earlier_column(cpd, schema, block.group or 0)
            by_source[cpd.fit, column.inputs][place] = column
        else:
            means[:, place] = _read_means(cpd, schema)
    for columns in by_source.values():
        places = list(columns)
        earlier = [column.place for column in columns.values()]
        first = columns[places[0]]
        own_means, own_covariances = first.family.moments(first.coefficients, first.block.units.scales)
        means[:, places] = own_means[:, earlier]
        covariances[:, np.array(places)[:, None], places] = own_covariances[:, earlier][:, :, earlier]
    return family.project(family.from_moments(means, covariances, block.units.scales))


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
        is_reversed = name.kind == "covariance" and name not in known and not isinstance(name.state, tuple)
        ordered[name._replace(node=name.state, state=name.node) if is_reversed else name] = value
    return ordered


def _are_same(block: Block, values: Floats, wanted: Floats) -> bool:
    """Return whether natural parameters differ only by rounding. Each kind has a unit, and so a size, of its own."""
    kinds = np.array([parameter.kind for parameter in block.family.parameters(block.shape, block.units)])
    size_of = {kind: np.median(abs(wanted[kinds == kind])) for kind in set(kinds)}
    tolerances = _SAME * (abs(wanted) + [size_of[kind] for kind in kinds]) + _ROUNDING * abs(wanted).max()
    return bool((abs(values - wanted) <= tolerances).all())


def _earlier_parameters(
    cpd: NodeDistribution, schema: Schema, frame: pd.DataFrame | None, target: Block
) -> dict[QuantityName, float]:
    """Return the natural parameters of a fitted node, named with the groups and the covariates that `target` has."""
    node = cpd.variable
    before = cpd.fit.schema
    if len(target.tables) and any(list(schema.states[each]) != own for each, own in cpd.state_names.items()):
        return {}  # They compare with another first state.
    families = (each.declarations.family_of(node).name for each in (before, schema))
    has_other_numbers = target.family.is_numeric and len(set(families)) > 1
    has_lost_slopes = node in before.designs and node not in schema.designs
    if has_other_numbers or has_lost_slopes or not _has_same_curve(node, before, schema):
        return {}
    group_pairs = _pair_groups(before, schema, target)
    growth = schema.declarations.growth_of.get(node)
    found: dict[QuantityName, float] = {}
    for block in _beyond_tables(before):
        for sharer in (place for place, numbers in enumerate(block.members) if before.number[node] in numbers):
            block = replace(block, units=block.units._replace(whitening=_translated(node, before, schema, frame)))
            for name, value in zip(name_parameters(before, block, sharer), block.natural(cpd.fit.theta), strict=True):
                if growth is not None and name.node not in growth.waves:
                    is_shifted = name.kind == "mean" and node in schema.designs
                    name = name._replace(node=growth.waves, kind="intercept" if is_shifted else name.kind)
                elif name.node != node:
                    continue
                found |= dict.fromkeys(_new_names(node, name, schema, target, group_pairs), value)
    return found


def _pair_groups(before: Schema, schema: Schema, target: Block) -> list[tuple[Any, Any]]:
    """Return the labels of the groups that `target` describes, each with that of the earlier group to take it from."""
    old_labels = list(before.groups.labels) or [None]
    if target.group is None and not target.has_table_per_group:
        return [(None, old_labels[0])]
    pairs = zip(schema.groups.labels, _old_groups(before, schema), strict=True)
    return [(label, old_labels[old]) for group, (label, old) in enumerate(pairs) if target.serves(group)]


def _new_names(
    node: Hashable, name: QuantityName, schema: Schema, target: Block, group_pairs: Sequence[tuple[Any, Any]]
) -> list[QuantityName]:
    """Return the parameters that take an earlier one's value."""
    groups = [new for new, old in group_pairs if name.group is None or name.group == old]
    if name.term is None:
        return [name._replace(group=group) for group in groups]
    is_spread = name.parent_state is None and schema.declarations.has_slopes_by_class(node)
    return [
        name._replace(group=group, parent_state=state)
        for group in (groups if target.family.has_slopes_by_group else [None])
        for state in (schema.states[schema.parents[node]] if is_spread else [name.parent_state])
    ]


def _translated(node: Hashable, before: Schema, schema: Schema, frame: pd.DataFrame | None) -> Whitening | None:
    """The earlier fit's whitened covariates, in terms of the present ones. A formula's columns depend on the rows."""
    if node not in before.designs or frame is None:
        return None
    design = schema.designs[node]
    names, matrix, offset = whitening_of(design)
    factor, shift = design.translation_from(before.designs[node], frame)
    return Whitening(names, factor @ matrix, factor @ offset + shift)
