"""A fit's numbers in the model file: the nodes' tables, the other blocks' natural parameters, and the margins."""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.blocks import Joint
from ..core.fit import Fit
from ..core.schema import Schema
from ..data.json_labels import Record, label_to_json, typed, with_known_fields
from ..families.family import Block, Parameter, Units
from ..inference.margins import edge_of
from ..support.arrays import Floats

_ROUNDING = 1e-6
_UNDETERMINED = "the estimates must be finite, and keep the constraints of their families"

Tables = Mapping[Hashable, Floats]  # by node, (parent state, state)


def find_node_tables(fit: Fit) -> Tables:
    """Return the free tables that are a node's whole distribution. They stand with their nodes."""
    blocks = _blocks_of_nodes(fit.schema)
    return {node: block.natural(fit.theta).reshape(block.shape) for block in blocks for node in block.nodes}


def estimates_to_json(fit: Fit) -> Record:
    """Return the fields that hold all but those tables."""
    return {
        "estimates": [_block_to_json(block, fit) for block in _other_blocks(fit.schema)],
        "margins": _margins_to_json(fit),
    }


def fit_from_json(document: Record, schema: Schema, tables: Tables) -> Fit:
    """Return the fit that has the nodes' `tables`, and the document's other numbers."""
    declared = schema.declarations
    ordinal = {node for node, table in tables.items() if declared.family_of(node).is_ordered and table.shape[1] > 1}
    if ordinal:
        uniform = Fit(schema, schema.specification.uniform)  # They were given, and are not of their family.
        schema = uniform.with_free_tables(ordinal, uniform.tables).schema
    specification = schema.specification
    theta = specification.uniform.copy()

    of_nodes = _blocks_of_nodes(schema)
    if tables.keys() != {node for block in of_nodes for node in block.nodes}:
        raise ValueError("just the nodes whose distribution is one free table must have a table")
    for block in of_nodes:
        first, *others = (tables[node] for node in block.nodes)
        if not all(np.array_equal(first, other) for other in others):
            raise ValueError("tied nodes must have the same table")
        theta[block.coefficients] = first

    blocks = _other_blocks(schema)
    records = {_key(record): record for record in typed(document["estimates"], list, "estimates")}
    if not len(blocks) == len(records) == len(document["estimates"]):
        raise ValueError(f"estimates must have {len(blocks)} different blocks")
    for block in blocks:
        identity = _identify(block, schema)
        if _key(identity) not in records:
            raise ValueError(f"there is no estimate for {identity}")
        record = with_known_fields(records[_key(identity)], [*identity, "parameters"], "an estimate")
        theta[block.coefficients] = _read_coefficients(record["parameters"], block)
    check_distributions(schema, specification.tables(theta))
    return _with_margins(Fit(schema, theta), document["margins"])


def check_distributions(schema: Schema, tables: Floats) -> None:
    if not ((tables >= 0).all() and np.allclose(schema.specification.tree.totals(tables), 1)):
        raise ValueError("the estimates must be finite, and each row of a table must sum to 1")


def name_to_json(node: Hashable) -> Any:
    return label_to_json(node.members if isinstance(node, Joint) else node)


def _blocks_of_nodes(schema: Schema) -> list[Block]:
    specification = schema.specification
    parametric = set(specification.parametric)
    return [
        block
        for block in specification.blocks
        if block not in parametric and not block.varies and not isinstance(block.nodes[0], Joint)
    ]


def _other_blocks(schema: Schema) -> list[Block]:
    of_nodes = set(_blocks_of_nodes(schema))
    return [block for block in schema.specification.blocks if block not in of_nodes]


def _identify(block: Block, schema: Schema) -> Record:
    """Return the fields that say which block an estimate is for. A set of columns has a tuple for its name."""
    sets = ([schema.nodes[number] for number in members] for members in block.members)
    nodes = [name_to_json(members[0] if len(members) == 1 else tuple(members)) for members in sets]
    group = {} if block.group is None else {"group": label_to_json(schema.groups.labels[block.group])}
    return {"family": block.family.name, "nodes": nodes, **group}


def _key(record: Record) -> Hashable:
    nodes = typed(record["nodes"], list, "an estimate's nodes")
    return record["family"], frozenset(map(repr, nodes)), repr(record.get("group"))


def _centred(units: Units) -> Units:
    """Return units in which intercepts are at the centre of the covariates and times. At 0 they could lose digits."""
    _, whitening, clock = units
    return units._replace(
        whitening=None if whitening is None else whitening._replace(offset=0 * whitening.offset),
        clock=None if clock is None else clock._replace(centre=0.0),
    )


def _block_to_json(block: Block, fit: Fit) -> Record:
    units = _centred(block.units)
    values = block.family.natural(fit.theta[block.coefficients], block.shape, units)
    by_kind: dict[str, list[float]] = {}
    for parameter, value in zip(block.family.parameters(block.shape, units), values.tolist(), strict=True):
        by_kind.setdefault(parameter.kind, []).append(value)
    return _identify(block, fit.schema) | {"parameters": by_kind}


def _read_coefficients(by_kind: Any, block: Block) -> Floats:
    family = block.family
    units = _centred(block.units)
    parameters = family.parameters(block.shape, units)
    counts = Counter(parameter.kind for parameter in parameters)
    if {kind: len(typed(own, list, kind)) for kind, own in typed(by_kind, dict, "parameters").items()} != counts:
        raise ValueError(f"the estimate for {block.nodes[0]!r} must have the parameters {dict(counts)}")
    remaining = {kind: iter(own) for kind, own in by_kind.items()}
    values = np.array([next(remaining[parameter.kind]) for parameter in parameters], dtype=np.float64)
    with np.errstate(all="ignore"):
        coefficients = family.from_natural(values, block.shape, units)
        errors = abs(family.natural(coefficients, block.shape, units) - values)
    if not (np.isfinite(coefficients).all() and (errors <= _tolerances(values, parameters)).all()):
        raise ValueError(_UNDETERMINED)
    return coefficients


def _tolerances(values: Floats, parameters: list[Parameter]) -> Floats:
    """Return how far rounding can move each value. One near 0 may be a difference of the larger ones of its kind."""
    largest: dict[str, float] = {}
    for parameter, value in zip(parameters, values.tolist(), strict=True):
        largest[parameter.kind] = max(largest.get(parameter.kind, 1.0), abs(value))
    is_variance = [parameter.kind == "variance" and not parameter.factors for parameter in parameters]
    return _ROUNDING * np.where(is_variance, values, [largest[parameter.kind] for parameter in parameters])


def _margins_to_json(fit: Fit) -> list[Record]:
    numeric = fit.schema.specification.nodes_with_row_moments
    return [
        {
            "nodes": [name_to_json(fit.schema.nodes[node]) for node in nodes],
            "unit": unit,
            "moments" if nodes[-1] in numeric else "shares": cells.reshape(len(cells), -1).tolist(),
        }
        for unit, margins in (("rows", fit.margins), ("clusters", fit.cluster_margins))
        for nodes, cells in margins.items()
    ]


def _with_margins(fit: Fit, records: Any) -> Fit:
    schema = fit.schema
    tree = schema.tree
    number = {repr(name_to_json(node)): place for node, place in schema.number.items()}
    by_unit: dict[str, dict[tuple[int, ...], Floats]] = {"rows": {}, "clusters": {}}
    numeric = schema.specification.nodes_with_row_moments
    for record in typed(records, list, "margins"):
        given = with_known_fields(record, ["nodes", "unit", "shares", "moments"], "a margin")
        nodes = [number.get(repr(name), -1) for name in typed(given["nodes"], list, "a margin's nodes")]
        if not nodes or -1 in nodes or len(set(nodes)) < len(nodes) or given["unit"] not in by_unit:
            raise ValueError("a margin must be of different nodes of the model, and its unit rows or clusters")
        if nodes[-1] in numeric:
            by_unit[given["unit"]][tuple(nodes)] = _read_moments(
                given, (len(schema.groups.shares), tree.card[nodes[0]], 3)
            )
            continue
        shares = np.array(given["shares"], dtype=np.float64)
        if shares.shape != (len(schema.groups.shares), tree.card[nodes].prod()):
            raise ValueError(f"the margin of {given['nodes']} must have a share for each group and each cell")
        if not (shares >= 0).all() or not np.allclose(shares.sum(axis=1), 1):
            raise ValueError(f"the margin of {given['nodes']} must be finite, and sum to 1 in each group")
        cells = shares.reshape(-1, *tree.card[nodes]).transpose(0, *(1 + np.argsort(nodes)))
        by_unit[given["unit"]][tuple(sorted(nodes))] = cells
    edges = {edge_of(tree, node) for node in schema.specification.nodes_with_row_tables}
    edges |= {edge_of(tree, column) for column in numeric}
    is_multilevel = schema.specification.upper is not None
    needed = [by_unit["clusters" if is_multilevel else "rows"], *filter(None, by_unit.values())]
    if not all(edges <= margins.keys() for margins in needed):
        raise ValueError("there must be a margin for each node that covariates act on")
    return replace(fit, margins=by_unit["rows"], cluster_margins=by_unit["clusters"])


def _read_moments(margin: Record, shape: tuple[int, ...]) -> Floats:
    moments = np.reshape(np.array(margin["moments"], dtype=np.float64), shape)
    shares = moments[..., 0]
    if not (np.isfinite(moments).all() and (shares > 0).all() and np.allclose(shares.sum(axis=1), 1)):
        raise ValueError(f"the moments of {margin['nodes']} must be finite, with shares that sum to 1 in each group")
    return moments
