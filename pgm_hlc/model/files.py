"""The JSON model file, which docs/model-file.md describes."""

import json
import re
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import reduce
from itertools import accumulate
from pathlib import Path
from typing import Any, TypeVar

import networkx as nx
import numpy as np
from pgmpy.base import DAG
from pgmpy.factors.discrete import TabularCPD

from ..core.declarations import UnknownFamilyError, check_declarations, read_declarations
from ..core.entries import AUXILIARY, ENTRY, LAYOUT, ORDERED
from ..core.pgmpy_io import (
    LATENT_CARD,
    read_cpd_table,
    read_cpds,
    read_distributions,
    read_fit,
    read_parents,
    read_scores,
    write_cpds,
    write_tables,
)
from ..core.provenance import read_provenances, read_record
from ..core.schema import Schema
from ..data.columns import Labels
from ..data.json_labels import label_from_json, label_to_json
from ..estimators.given import states_in
from ..support.atomic import FilePath, atomic_path
from ..support.limits import MAX_NESTING, check_limit, check_n_nodes
from .json_fields import Record, typed, with_known_fields
from .json_fit import blocks_to_json, provenances_from_json, record_to_json
from .json_general import (
    context_from_json,
    context_to_json,
    declarations_from_json,
    declarations_to_json,
    estimates_from_json,
    estimates_to_json,
)

FORMAT = "pgm-hlc"
VERSION = 3

# Each turns a document of one version into the next. Version 1 kept neither the specification nor the fit.
_MIGRATIONS: dict[int, Callable[[Record], Record]] = {
    1: lambda document: document | {"blocks": [], "fit": None},
    2: lambda document: document,
}

_NODE_FIELDS = {"name", "latent", "latent_card", "states", "scores", "table", ORDERED, ENTRY}
_ALL_BUT_BRACKETS = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[^\[\]{}"]+', re.DOTALL)

Model = TypeVar("Model", bound=DAG)


def write_json(model: DAG, path: FilePath) -> None:
    try:
        fields = {"format": FORMAT, "version": VERSION, **_fields(model)}
    except TypeError as error:
        raise ValueError(f"The model cannot be saved: {error}") from None
    lines = (f'  "{name}": {_one_per_line(value)}' for name, value in fields.items())
    text = "{\n" + ",\n".join(lines) + "\n}\n"
    _check_nesting(text, "The model")
    with atomic_path(path) as draft:
        draft.write_text(text, encoding="utf-8")


def read_json(path: FilePath, model_class: Callable[..., Model]) -> Model:
    """Read a model file into `model_class`, which takes the arguments of `LatentTreeModel`."""
    document = _read_document(path)
    try:
        return _build_model(document, model_class)
    except UnknownFamilyError as error:
        raise UnknownFamilyError(f"The model file {path} has an unknown family. {error}") from None
    except (ArithmeticError, LookupError, OSError, TypeError, ValueError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ValueError(f"The model file {path} is damaged: {reason}. Restore it, or save the model again.") from error


def _one_per_line(value: Any) -> str:
    """JSON that people can read and compare. `indent=` would give each number a line."""
    if not isinstance(value, list) or not value:
        return json.dumps(value, ensure_ascii=False)
    return "[" + ",".join(f"\n    {json.dumps(item, ensure_ascii=False)}" for item in value) + "\n  ]"


def _fields(model: DAG) -> Record:
    cpds = read_cpds(model)
    fitted = read_fit(model) if len(read_distributions(model)) > len(cpds) else None
    schema = Schema(read_parents(model), states_in(cpds), model.latents) if fitted is None else fitted.schema
    fields = {
        "nodes": [_record(schema, node, attributes, cpds.get(node)) for node, attributes in model.nodes.items()],
        "edges": [[label_to_json(parent), label_to_json(child)] for parent, child in model.edges],
        "blocks": blocks_to_json(read_provenances(model)),
        LAYOUT: model.graph.get(LAYOUT),
        "fit": record_to_json(read_record(model)),
    }
    if AUXILIARY in model.graph:
        fields[AUXILIARY] = model.graph[AUXILIARY]
    if declared := declarations_to_json(check_declarations(model)):
        fields["declarations"] = declared
    if fitted is not None:
        fields |= {"context": context_to_json(schema.context), "estimates": estimates_to_json(fitted)}
    return fields


def _record(schema: Schema, node: Hashable, attributes: Record, cpd: TabularCPD | None) -> Record:
    record = {"name": label_to_json(node), "latent": node in schema.latents}
    if (declared_card := attributes.get(LATENT_CARD)) is not None and node in schema.latents:
        record["latent_card"] = int(declared_card)
    if node in schema.states and node not in schema.context.scales:
        record["states"] = [_state_to_json(node, state) for state in schema.states[node]]
    if cpd is not None:
        record["table"] = read_cpd_table(cpd, schema, "the model").tolist()
    if scores := (schema.column_of[node].scores if cpd is None and node in schema.states else cpd and read_scores(cpd)):
        record["scores"] = list(scores)
    if attributes.get(ORDERED):
        record[ORDERED] = True
    if ENTRY in attributes:
        record[ENTRY] = attributes[ENTRY]
    return record


def _state_to_json(node: Hashable, state: Any) -> Any:
    try:
        return label_to_json(state)
    except TypeError as error:
        raise TypeError(f"among the states of {node!r}, {error}") from None


def _read_document(path: FilePath) -> Record:
    content = Path(path).read_bytes()
    _check_nesting(content.decode(json.detect_encoding(content), errors="replace"), path)
    try:
        document = json.loads(content, object_pairs_hook=_without_repeats)
    except ValueError as error:
        raise ValueError(f"The model file {path} is damaged: it is not valid JSON ({error}).") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f"{path} is not a {FORMAT} model file. Give a file that HLCModel.save wrote.")
    if type(version := document.get("version")) is not int or not 1 <= version <= VERSION:
        raise ValueError(
            f"{path} has version {version!r} of the model format, but this pgm-hlc reads versions 1 to {VERSION}. "
            "Upgrade pgm-hlc to read a newer file."
        )
    return reduce(lambda older, number: _MIGRATIONS[number](older), range(version, VERSION), document)


def _check_nesting(text: str, subject: object) -> None:
    depths = accumulate(1 if bracket in "[{" else -1 for bracket in _ALL_BUT_BRACKETS.sub("", text))
    check_limit(subject, max(depths, default=0), "levels of nesting", MAX_NESTING, "Use simpler labels.")


def _without_repeats(fields: list[tuple[str, Any]]) -> Record:
    record = dict(fields)
    if len(record) < len(fields):
        raise ValueError("an object has the same field twice")
    return record


def _build_model(document: Record, model_class: Callable[..., Model]) -> Model:
    check_n_nodes(len(document["nodes"]))
    edges = [typed(edge, list, "an edge") for edge in typed(document["edges"], list, "edges")]
    records = {label_from_json(record["name"]): record for record in document["nodes"]}
    for node, record in records.items():
        with_known_fields(record, _NODE_FIELDS, repr(node))
    graph: nx.DiGraph[Hashable] = nx.DiGraph()
    graph.add_nodes_from(records)
    entries = {node: typed(record[ENTRY], dict, "an entry") for node, record in records.items() if ENTRY in record}
    nx.set_node_attributes(graph, entries, ENTRY)
    ordered = [node for node, record in records.items() if typed(record.get(ORDERED, False), bool, ORDERED)]
    nx.set_node_attributes(graph, dict.fromkeys(ordered, True), ORDERED)
    for name in (LAYOUT, AUXILIARY):
        if document.get(name) is not None:
            graph.graph[name] = typed(document[name], dict, f"the field {name}")
    graph.add_edges_from((label_from_json(parent), label_from_json(child)) for parent, child in edges)
    if not len(graph) == len(records) == len(document["nodes"]):
        raise ValueError("it must list every node exactly once")
    model = model_class(
        graph,
        latents=[node for node, record in records.items() if typed(record["latent"], bool, "latent")],
        latent_card={node: record["latent_card"] for node, record in records.items() if "latent_card" in record},
        **declarations_from_json(document.get("declarations", {})),
    )
    model.add_cpds(*_build_cpds(model, records, document))
    return model


def _build_cpds(model: DAG, records: dict[Hashable, Record], document: Record) -> list[Any]:
    states = {node: _read_labels(node, record) for node, record in records.items()}
    scores = {node: tuple(record["scores"]) for node, record in records.items() if "scores" in record}
    if "estimates" in document:
        declared = read_declarations(model)
        context = replace(context_from_json(document["context"], declared), scores=scores)
        schema = Schema.of(read_parents(model), states, model.latents, declared, context)
        provenances = provenances_from_json(document["blocks"], document["fit"], schema)
        return write_cpds(estimates_from_json(document["estimates"], schema, provenances), list(model))
    column_of = {node: Labels(own, node in scores, scores.get(node)) for node, own in states.items()}
    schema = Schema(read_parents(model), column_of, model.latents)
    fitted = [node for node, record in records.items() if "table" in record]
    tables = np.zeros(schema.tree.n_entries)
    for node in fitted:
        table = schema.tree.table(tables, schema.number[node])
        values = np.array(records[node]["table"], dtype=np.float64)
        if values.shape != table.shape:
            raise ValueError(f"the table for {node!r} has the shape {values.shape}, but its states need {table.shape}")
        table[:] = values
    cpds = write_tables(schema, tables, fitted, provenances_from_json(document["blocks"], document["fit"], schema))
    for cpd in cpds:
        read_cpd_table(cpd, schema, "it")  # Raises unless the numbers are probabilities.
    return cpds


def _read_labels(node: Hashable, record: Record) -> list[Hashable]:
    labels = [label_from_json(state) for state in typed(record.get("states", []), list, "states")]
    if len(set(labels)) < len(labels):
        raise ValueError(f"the states of {node!r} repeat")
    return labels
