"""The documents of earlier versions of the model file, as documents of the present one."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.declarations import join_sets
from ..core.entries import LEARNED
from ..core.fit import Fit
from ..core.schema import Schema
from ..data.json_labels import Record, label_from_json, label_to_json, typed, with_known_fields
from ..engine.tree import FLOOR
from ..families.family import Block
from ..families.gaussian import Normal
from ..families.poisson import Poisson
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
        document["fit"]["below_equal_variances"] = False
        if document["fit"]["estimator"] == "LatentTreeSearch":
            document[LEARNED] = document["fit"]
    if "estimates" not in document:
        return _with_variances_declared(document, [])

    fields = ("groups", "scales", "designs", "equal_variances")
    context = with_known_fields(document.pop("context"), fields, "the context")
    for node, scale in pairs_from_json(context["scales"]).items():
        nodes[node]["scale"] = scale
    document = _with_variances_declared(document, typed(context["equal_variances"], list, "equal_variances"))
    document |= {"groups": context["groups"], "designs": context["designs"]}

    fit = _read_standardised(typed(document["estimates"], list, "estimates"), read_schema(document))
    for node, table in find_node_tables(fit).items():
        nodes[node]["table"] = table.tolist()
    return document | estimates_to_json(fit)


# Each turns a document of that version into one of the next.
MIGRATIONS: dict[int, Callable[[Record], Record]] = {1: from_version_1, 2: from_version_2}


def _with_variances_declared(document: Record, pooled_by_fit: list[Any]) -> Record:
    """Return the document with the keywords that now say what its Gaussian columns were.

    In version 2, `dependent` meant one whole covariance matrix for all classes, `joint` one for each whatever the
    families said, and a fit could pool the variances of a column or a set by itself.
    """
    if "declarations" not in document:
        return document
    declared = dict(typed(document["declarations"], dict, "declarations"))
    families = pairs_from_json(declared.get("families", []))
    normal = {node for node, family in families.items() if "equal_variances" in typed(family, dict, "a family")}
    pooled = set(map(label_from_json, pooled_by_fit))
    is_equal = dict.fromkeys(pooled, True)
    of_items: dict[str, list[Any]] = {"dependent": [], "joint": []}
    of_columns: dict[str, list[Any]] = {"dependent": [], "joint": []}
    for keyword in of_items:
        sets = [tuple(map(label_from_json, typed(each, list, keyword))) for each in declared.get(keyword, [])]
        of_items[keyword] = [each for each in sets if normal.isdisjoint(each)]
        for members in join_sets(tuple(each for each in sets if not normal.isdisjoint(each))):
            is_shared = keyword == "dependent" or not pooled.isdisjoint(members)
            is_equal |= dict.fromkeys(members, is_shared)
            of_columns["dependent" if is_shared else "joint"].append(members)
    for keyword, sets in of_items.items():
        declared[keyword] = [list(map(label_to_json, each)) for each in sets + of_columns[keyword]]
    families |= {node: families[node] | {"equal_variances": own} for node, own in is_equal.items()}
    declared["families"] = [[label_to_json(node), family] for node, family in families.items()]
    return document | {"declarations": declared}


def _read_coefficients(values: Any, block: Block) -> Floats:
    """Return those that a block's tables do not determine."""
    n_classes = block.shape[0]
    scales = block.units.scales
    family = block.family
    if not isinstance(family, Normal | Poisson):
        return np.reshape(values, (~family.in_table(block.shape)).sum())
    values = np.reshape(values, (n_classes, -1))
    if isinstance(family, Poisson):  # the root of each rate over the column's mean
        return family.from_moments(scales[0].mean * (values**2 + FLOOR), values, scales).ravel()
    # Each class had its standardised means, and then the Cholesky factor of its covariance with the diagonal in logs.
    origins, deviations, _ = np.transpose(scales)
    roots = np.zeros((n_classes, len(scales), len(scales)))
    roots[:, *np.tril_indices(len(scales))] = values[:, len(scales) :]
    roots = deviations[:, None] * np.where(np.eye(len(scales)), np.exp(roots), roots)
    return family.from_moments(origins + deviations * values[:, : len(scales)], roots @ roots.mT, scales).ravel()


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
            theta[places] = _read_coefficients(record["values"], block)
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
