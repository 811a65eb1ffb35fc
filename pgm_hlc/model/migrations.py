"""The documents of earlier versions of the model file, as documents of the present one."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..core.entries import LEARNED
from ..core.fit import Fit
from ..core.schema import Schema
from ..data.json_labels import Record, label_from_json, label_to_json, typed, with_known_fields
from ..inference.margins import Margins, edge_of
from ..support.arrays import Floats
from .document import PROVENANCE_FIELDS, pairs_from_json, read_schema
from .estimates import check_distributions, estimates_to_json, find_node_tables, name_to_json

_FAMILIES_WITH_TABLES = ("categorical", "ordinal", "dependent")


def from_version_1(document: Record) -> Record:
    """Version 1 kept neither the specification nor the record of the fit."""
    return document | {"blocks": [], "fit": None}


def from_version_2(document: Record) -> Record:
    """Version 2 listed fixed nodes and priors as `blocks`.

    It also had a second body for models that are more than tables: a `context`, and standardised `estimates`.
    """
    nodes = {label_from_json(record["name"]): dict(record) for record in document["nodes"]}
    if len(nodes) < len(document["nodes"]):
        raise ValueError("it must list every node exactly once")
    document = document | {"nodes": list(nodes.values())}
    for block in typed(document.pop("blocks"), list, "blocks"):
        given = with_known_fields(block, ("family", "nodes", *PROVENANCE_FIELDS), "a block")
        [name] = typed(given["nodes"], list, "a block's nodes")
        nodes[label_from_json(name)] |= {field: given[field] for field in PROVENANCE_FIELDS if field in given}
    if document["fit"]:
        document["fit"] = document["fit"] | dict.fromkeys(["criterion", "max_states", "n_sibling_sets"])
        if document["fit"]["estimator"] == "LatentTreeSearch":
            document[LEARNED] = document["fit"]
    if "estimates" not in document:
        return document

    fields = ("groups", "scales", "designs", "equal_variances")
    context = with_known_fields(document.pop("context"), fields, "the context")
    for node, scale in pairs_from_json(context["scales"]).items():
        nodes[node]["scale"] = scale
    for name in typed(context["equal_variances"], list, "equal_variances"):
        nodes[label_from_json(name)]["equal_variances"] = True
    document |= {"groups": context["groups"], "designs": context["designs"]}

    fit = _read_standardised(typed(document["estimates"], list, "estimates"), read_schema(document))
    for node, table in find_node_tables(fit).items():
        nodes[node]["table"] = table.tolist()
    return document | estimates_to_json(fit)


# Each turns a document of that version into one of the next.
MIGRATIONS: dict[int, Callable[[Record], Record]] = {1: from_version_1, 2: from_version_2}


def _read_standardised(records: list[Record], schema: Schema) -> Fit:
    """Return the fit that has a table for each discrete node, and the standardised coefficients of each term."""
    specification = schema.specification
    tree = specification.tree
    groups = [label_to_json(label) for label in schema.groups.labels]
    number = {repr(name_to_json(node)): place for node, place in schema.number.items()}
    terms = {(block.members[0][0], block.group): block for block in specification.terms}
    tables = np.where(tree.entries_of(specification.has_table), np.nan, specification.tables(specification.uniform))
    averages = tables.copy()
    theta = np.full(specification.size, np.nan)
    for record in records:
        with_known_fields(record, ["family", "nodes", "group", "values", "average"], "an estimate")
        node = number[repr(record["nodes"][0])]
        group = groups.index(record["group"]) if "group" in record else None
        if record["family"] in _FAMILIES_WITH_TABLES:
            entries = tree.table(tree.entries, specification.copies_of(node)[group or 0])
            tables[entries] = np.reshape(record["values"], entries.shape)
            averages[entries] = np.reshape(record["average"], entries.shape) if "average" in record else tables[entries]
        elif (node, group) in terms:  # Version 2 gave slopes to a node of one state too.
            block = terms[node, group]
            places = block.coefficients[~block.family.in_table(block.shape)]
            theta[places] = np.reshape(record["values"], len(places))
    check_distributions(schema, tables)
    check_distributions(schema, averages)
    fit = Fit.of_tables(schema, tables, theta)
    if not np.isfinite(fit.theta).all():
        raise ValueError("the estimates must be finite, and describe every node")
    return _with_average_tables(fit, averages)


def _with_average_tables(fit: Fit, averages: Floats) -> Fit:
    """Return the fit with the margins of version 2, which has only average tables, and counts clusters alike."""
    specification = fit.schema.specification
    tree = fit.schema.tree
    if not specification.nodes_with_row_tables:
        return fit
    by_group = [tree.edge_joints(tables) for tables in averages[specification.tree.entries_by_group]]
    margins: Margins = {
        edge: np.reshape([joints[edge[-1]] for joints in by_group], (-1, *tree.card[list(edge)]))
        for edge in (edge_of(tree, node) for node in sorted(specification.nodes_with_row_tables))
    }
    return replace(fit, margins=margins) if specification.upper is None else replace(fit, cluster_margins=margins)
