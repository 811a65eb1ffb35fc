"""The model file's record of a fit's margins over the covariates and the clusters of its rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..core.blocks import Joint
from ..core.fit import Fit
from ..core.schema import Schema
from ..data.json_labels import label_to_json
from ..inference.margins import Margins, edge_of
from ..support.arrays import Floats
from .json_fields import Record, typed, with_known_fields

_FAMILY = "margin"


def margins_to_json(fit: Fit) -> list[Record]:
    """Return a record for each margin. They follow those of the blocks among the `estimates`."""
    return [
        {
            "family": _FAMILY,
            "nodes": [_name_to_json(fit.schema, node) for node in nodes],
            "unit": unit,
            "shares": cells.reshape(len(cells), -1).tolist(),
        }
        for unit, margins in (("rows", fit.margins), ("clusters", fit.cluster_margins))
        for nodes, cells in margins.items()
    ]


def is_margin(record: Record) -> bool:
    return bool(record["family"] == _FAMILY)


def margins_from_json(records: list[Record], fit: Fit) -> Fit:
    """Return the fit with the margins in these records."""
    schema, tree = fit.schema, fit.schema.tree
    number = {repr(_name_to_json(schema, node)): node for node in range(len(tree))} if records else {}
    by_unit: dict[str, dict[tuple[int, ...], Floats]] = {"rows": {}, "clusters": {}}
    for record in records:
        given = with_known_fields(record, ["family", "nodes", "unit", "shares"], "a margin")
        nodes = [number.get(repr(name), -1) for name in typed(given["nodes"], list, "a margin's nodes")]
        if not nodes or -1 in nodes or len(set(nodes)) < len(nodes) or given["unit"] not in by_unit:
            raise ValueError("a margin must be of different nodes of the model, and its unit rows or clusters")
        shares = np.array(given["shares"], dtype=np.float64)
        if shares.shape != (len(schema.groups.shares), tree.card[nodes].prod()):
            raise ValueError(f"the margin of {given['nodes']} must have a share for each group and each cell")
        if not (shares >= 0).all() or not np.allclose(shares.sum(axis=1), 1):
            raise ValueError(f"the margin of {given['nodes']} must be finite, and sum to 1 in each group")
        cells = shares.reshape(-1, *tree.card[nodes]).transpose(0, *(1 + np.argsort(nodes)))
        by_unit[given["unit"]][tuple(sorted(nodes))] = cells
    edges = {edge_of(tree, node) for node in schema.specification.nodes_with_row_tables}
    is_multilevel = schema.specification.upper is not None
    needed = [by_unit["clusters" if is_multilevel else "rows"], *filter(None, by_unit.values())]
    if not all(edges <= margins.keys() for margins in needed):
        raise ValueError("the estimates must have a margin for each node that covariates act on")
    return replace(fit, margins=by_unit["rows"], cluster_margins=by_unit["clusters"])


def with_average_tables(fit: Fit, averages: Floats) -> Fit:
    """Return the fit with the margins of version 2, which has only average tables, and counts clusters alike."""
    specification, tree = fit.schema.specification, fit.schema.tree
    if not specification.nodes_with_row_tables:
        return fit
    by_group = [tree.edge_joints(tables) for tables in averages[specification.tree.entries_by_group]]
    margins: Margins = {
        edge: np.reshape([joints[edge[-1]] for joints in by_group], (-1, *tree.card[list(edge)]))
        for edge in (edge_of(tree, node) for node in sorted(specification.nodes_with_row_tables))
    }
    return replace(fit, margins=margins) if specification.upper is None else replace(fit, cluster_margins=margins)


def _name_to_json(schema: Schema, node: int) -> Any:
    name = schema.nodes[node]
    return label_to_json(name.members if isinstance(name, Joint) else name)
