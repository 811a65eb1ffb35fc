"""The model file's `declarations`, and what a fit of more than tables adds: its `context` and its `estimates`."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from ..core.blocks import Joint
from ..core.context import Context
from ..core.declarations import Declarations, family_named
from ..core.fit import Fitted
from ..core.provenance import Provenances
from ..core.schema import Schema
from ..data.formulas import Design
from ..data.json_labels import label_from_json, label_to_json
from ..families.family import Scale
from ..families.specification import Block
from ..families.steps import project
from ..support.arrays import Floats
from .json_fields import Record, typed, with_known_fields

_BY_NODE = ("families", "covariates", "direct_effects", "direct_effects_by_class")
_ROUNDING = 1e-6


def declarations_to_json(declarations: Declarations) -> Record:
    """The keywords. A dict by node becomes a list of pairs, since a name need not be text."""
    given = dict(declarations.keywords)
    if families := declarations.families:
        given["families"] = {node: {"name": each.name, **asdict(each)} for node, each in families.items()}  # type: ignore[call-overload]
    return {name: _pairs(value) if name in _BY_NODE else _to_json(name, value) for name, value in given.items()}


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


def estimates_to_json(fitted: Fitted) -> list[Record]:
    records = []
    for block in fitted.schema.specification.blocks:
        record = _identify(block, fitted.schema) | {"values": _values_of(block, fitted.parameters)}
        if fitted.averages is not None and not block.sites and block.nodes[0] in fitted.schema.context.designs:
            record["average"] = _values_of(block, fitted.averages)
        records.append(record)
    return records


def estimates_from_json(records: Any, schema: Schema, provenances: Provenances) -> Fitted:
    specification = schema.specification
    tree = specification.tree
    parameters = np.where(specification.free, 1.0, 0 if specification.constants is None else specification.constants)
    averages = parameters.copy()
    if len(typed(records, list, "estimates")) != len(specification.blocks):
        raise ValueError(f"estimates must have {len(specification.blocks)} blocks")
    for block, record in zip(specification.blocks, records, strict=True):
        expected = _identify(block, schema)
        given = with_known_fields(record, [*expected, "values", "average"], "an estimate")
        for vector, stored in (parameters, given["values"]), (averages, given.get("average", given["values"])):
            values = np.array(stored, dtype=np.float64)
            if values.shape != block.fixed.shape or any(given[key] != value for key, value in expected.items()):
                raise ValueError(f"the estimate {expected} must come next, with the shape {block.fixed.shape}")
            vector[block.entries] = values.ravel()
    for vector in parameters, averages:
        if not (
            np.isfinite(vector).all() and vector[tree.is_probability].min() >= 0 and np.allclose(tree.totals(vector), 1)
        ):
            raise ValueError("the estimates must be finite, and each row of a table must sum to 1")
    if abs(project(specification, parameters[None])[0] - parameters).max() > _ROUNDING:
        raise ValueError("the estimates break the constraints of their families")
    return Fitted(schema, parameters, provenances, averages if schema.context.designs else None)


def _identify(block: Block, schema: Schema) -> Record:
    nodes = [label_to_json(node.members if isinstance(node, Joint) else node) for node in block.nodes]
    group = {} if block.group is None else {"group": label_to_json(schema.context.groups[block.group])}
    return {"family": block.family.name, "nodes": nodes, **group}


def _values_of(block: Block, vector: Floats) -> Any:
    return vector[block.entries].reshape(block.fixed.shape).tolist()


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
