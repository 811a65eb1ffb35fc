"""The model file's `declarations`, and what a fit of more than tables adds: its `context` and its `estimates`."""

import math
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from ..core.blocks import Joint
from ..core.context import Context
from ..core.declarations import Declarations, family_named
from ..core.fit import Fit
from ..core.provenance import Provenances
from ..core.schema import Schema
from ..data.formulas import Design
from ..data.json_labels import label_from_json, label_to_json
from ..families.family import Block, Family, Scale
from ..support.arrays import Floats
from .json_fields import Record, typed, with_known_fields
from .json_margins import is_margin, margins_from_json, margins_to_json, with_average_tables

_BY_NODE = ("families", "covariates", "direct_effects", "direct_effects_by_class")
_ROUNDING = 1e-6


def declarations_to_json(declarations: Declarations) -> Record:
    """The keywords. A dict by node becomes a list of pairs, since a name need not be text."""
    given = dict(declarations.keywords)
    if families := declarations.families:
        given["families"] = {node: _family_to_json(each) for node, each in families.items()}
    return {name: _pairs(value) if name in _BY_NODE else _to_json(name, value) for name, value in given.items()}


def _family_to_json(family: Family) -> Record:
    settings = asdict(family)  # type: ignore[call-overload]
    return {"name": family.name, **{name: value for name, value in settings.items() if value is not None}}


def declarations_from_json(record: Any) -> Record:
    """The keywords for `LatentTreeModel`, which checks them."""
    given = with_known_fields(record, Declarations.__dataclass_fields__, "declarations")
    keywords = {
        name: _from_pairs(value) if name in _BY_NODE else _from_json(name, value) for name, value in given.items()
    }
    for node, family in keywords.get("families", {}).items():
        settings = {
            key: typed(value, bool, key) for key, value in typed(family, dict, "a family").items() if key != "name"
        }
        keywords["families"][node] = family_named(family["name"], **settings)
    return keywords


def context_to_json(context: Context) -> Record:
    return {
        "groups": _pairs(dict(zip(context.groups, context.group_shares, strict=False))),
        "scales": _pairs({node: scale._asdict() for node, scale in context.scales.items()}),
        "designs": [design.to_json() for design in dict.fromkeys(context.designs.values())],
        "equal_variances": list(map(label_to_json, context.equal_variances)),
    }


def context_from_json(record: Any, declarations: Declarations) -> Context:
    given = with_known_fields(record, ("groups", "scales", "designs", "equal_variances"), "the context")
    groups = _from_pairs(given["groups"])
    scales = {node: Scale(**each) for node, each in _from_pairs(given["scales"]).items()}
    designs = {design.formula: design for design in map(Design.from_json, typed(given["designs"], list, "designs"))}
    if bool(groups) != (declarations.group is not None) or scales.keys() != set(declarations.numeric):
        raise ValueError("the context must have the groups and the scales that the declarations call for")
    positive = [*groups.values(), *(value for scale in scales.values() for value in scale[1:])]
    if not all(0 < value < math.inf for value in positive) or not all(math.isfinite(s.mean) for s in scales.values()):
        raise ValueError("the context's shares and scales must be finite and positive")
    by_node = {node: designs[formula] for node, formula in declarations.formulas.items()}
    pooled = list(map(label_from_json, typed(given["equal_variances"], list, "equal_variances")))
    return Context(list(groups), list(groups.values()) or (1.0,), scales, by_node, pooled)


def estimates_to_json(fit: Fit) -> list[Record]:
    """A free table is its rows. Any other block has a list of natural parameters for each kind."""
    records = []
    for block in fit.schema.specification.blocks:
        by_kind: dict[str, list[float]] = {}
        for parameter, value in zip(
            block.family.parameters(block.shape, block.units), block.natural(fit.theta), strict=True
        ):
            by_kind.setdefault(parameter.kind, []).append(float(value))
        records.append(_identify(block, fit.schema) | {"parameters": by_kind})
    return records + margins_to_json(fit)


def estimates_from_json(records: Any, schema: Schema, provenances: Provenances) -> Fit:
    if any("values" in typed(record, dict, "an estimate") for record in typed(records, list, "estimates")):
        return replace(_read_version_2(records, schema), provenances=provenances)
    margins = list(filter(is_margin, records))
    records = [record for record in records if not is_margin(record)]
    declared = schema.declarations
    given_tables = [
        label_from_json(node) for each in records if each["family"] == "categorical" for node in each["nodes"]
    ]
    if as_tables := {
        node for node in given_tables if declared.family_of(node).is_ordered and len(schema.states[node]) > 1
    }:
        uniform = Fit(schema, schema.specification.uniform)
        schema = uniform.with_free_tables(as_tables, uniform.tables).schema
    specification = schema.specification
    if len(records) != len(specification.blocks):
        raise ValueError(f"estimates must have {len(specification.blocks)} blocks")
    theta = specification.uniform.copy()
    for block, record in zip(specification.blocks, records, strict=True):
        expected = _identify(block, schema)
        given = with_known_fields(record, [*expected, "parameters"], "an estimate")
        kinds = np.array([each.kind for each in block.family.parameters(block.shape, block.units)])
        counts = {kind: len(values) for kind, values in typed(given["parameters"], dict, "parameters").items()}
        if any(given[key] != value for key, value in expected.items()) or counts != Counter(kinds.tolist()):
            raise ValueError(
                f"the estimate {expected} must come next, with the parameters {dict(Counter(kinds.tolist()))}"
            )
        values = np.empty(len(kinds))
        for kind, own in given["parameters"].items():
            values[kinds == kind] = own
        with np.errstate(all="ignore"):
            theta[block.coefficients] = block.family.from_natural(values, block.shape, block.units)
            if not np.allclose(block.natural(theta), values, rtol=_ROUNDING, atol=_ROUNDING * np.median(abs(values))):
                raise ValueError("the estimates must be finite, and keep the constraints of their families")
    _check_tables(schema, specification.tables(theta))
    return margins_from_json(margins, Fit(schema, theta, provenances))


def _read_version_2(records: list[Record], schema: Schema) -> Fit:
    """Version 2 has a table for each discrete node, and the standardised coefficients of each term."""
    specification = schema.specification
    tree = specification.tree
    groups = [label_to_json(label) for label in schema.context.groups]
    number = {repr(_name_to_json(node)): place for node, place in schema.number.items()}
    terms = {(block.members[0][0], block.group): block for block in specification.terms}
    tables = np.where(tree.entries_of(specification.has_table), np.nan, specification.tables(specification.uniform))
    averages = tables.copy()
    theta = np.full(specification.size, np.nan)
    for record in records:
        with_known_fields(record, ["family", "nodes", "group", "values", "average"], "an estimate")
        node = number[repr(record["nodes"][0])]
        group = groups.index(record["group"]) if "group" in record else None
        if record["family"] in ("categorical", "ordinal", "dependent"):
            for vector, stored in (tables, record["values"]), (averages, record.get("average", record["values"])):
                table = tree.table(vector, specification.copies_of(node)[group or 0])
                table[:] = np.array(stored).reshape(table.shape)
        elif (block := terms.get((node, group))) is not None:  # Version 2 gave slopes to a node of one state too.
            places = block.coefficients[~block.family.in_table(block.shape)]
            theta[places] = np.reshape(record["values"], len(places))
    _check_tables(schema, tables, averages)
    fit = Fit.of_tables(schema, tables, theta)
    if not np.isfinite(fit.theta).all():
        raise ValueError("the estimates must be finite, and describe every node")
    return with_average_tables(fit, averages)


def _check_tables(schema: Schema, *vectors: Floats) -> None:
    if not all((each >= 0).all() and np.allclose(schema.specification.tree.totals(each), 1) for each in vectors):
        raise ValueError("the estimates must be finite, and each row of a table must sum to 1")


def _name_to_json(node: Hashable) -> Any:
    return label_to_json(node.members if isinstance(node, Joint) else node)


def _identify(block: Block, schema: Schema) -> Record:
    nodes = list(map(_name_to_json, block.nodes))
    group = {} if block.group is None else {"group": label_to_json(schema.context.groups[block.group])}
    return {"family": block.family.name, "nodes": nodes, **group}


def _pairs(by_label: Mapping[Hashable, Any]) -> list[Any]:
    return [[label_to_json(label), value] for label, value in by_label.items()]


def _from_pairs(pairs: Any) -> dict[Hashable, Any]:
    return {label_from_json(label): value for label, value in typed(pairs, list, "a list of pairs")}


def _depth(keyword: str) -> int:
    """How many levels of lists are around its labels."""
    return 2 if keyword in ("tied", "dependent", "joint") else 1 if keyword in ("varying", "waves") else 0


def _to_json(keyword: str, value: Any, level: int = 0) -> Any:
    return label_to_json(value) if level == _depth(keyword) else [_to_json(keyword, each, level + 1) for each in value]


def _from_json(keyword: str, value: Any, level: int = 0) -> Any:
    if level == _depth(keyword):
        return label_from_json(value)
    return [_from_json(keyword, each, level + 1) for each in typed(value, list, keyword)]
