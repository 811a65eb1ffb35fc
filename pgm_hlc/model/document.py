"""A model as the JSON document that docs/model-file.md describes, and back. `estimates` has a fit's numbers."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import fields, replace
from itertools import pairwise
from typing import Any, TypeVar, get_args

import networkx as nx
import numpy as np
from pgmpy.base import DAG

from ..core.declarations import DECLARATIONS, Declarations, check_declarations, declare, family_named, read_declarations
from ..core.entries import AUXILIARY, CATEGORIES, EARLIER_FIT, ENTRY, LAYOUT, LEARNED, ORDERED
from ..core.growth import Growth
from ..core.learned import departs_from_search, mark_learned
from ..core.pgmpy_io import (
    LATENT_CARD,
    find_beyond_tables,
    read_cpd_table,
    read_cpds,
    read_fit,
    read_parents,
    write_cpds,
    write_tables,
)
from ..core.provenance import Prior, Provenance, Provenances, read_provenances, read_record
from ..core.record import FitRecord, Weighting
from ..core.schema import Schema, numeric_families
from ..data.columns import Column, Labels, Numbers
from ..data.formulas import Covariates
from ..data.json_labels import Record, label_from_json, label_to_json, typed, with_known_fields
from ..data.reader import NO_GROUPS, Groups
from ..data.times import Timing
from ..estimators.given import states_in
from ..estimators.schemas import recall_scales
from ..families.family import Family, Scale
from ..support.arrays import Floats
from ..support.limits import check_n_nodes
from .estimates import Tables, estimates_to_json, find_node_tables, fit_from_json
from .inheritance import inherit_scales

PROVENANCE_FIELDS = ("fixed", "borrowed", "pseudo_counts", "equivalent_sample_size")
_COLUMN_FIELDS = ("states", "scores", "scale")
_EDITED = "edited"
_NODE_FIELDS = {"name", "latent", LATENT_CARD, "table", ORDERED, ENTRY, *_COLUMN_FIELDS, *PROVENANCE_FIELDS}
_COLUMNS_OF_RECORD = ("weight_column", "strata_column", "cluster_column")
_RECORD_KINDS = {"float": (int, float), "int": (int,), "bool": (bool,), "str": (str,), "None": (type(None),)}
_KEYWORDS_BY_NODE = ("families", "covariates", "direct_effects", "direct_effects_by_class")
_LEVELS_OF_LISTS = {"tied": 2, "dependent": 2, "joint": 2, "varying": 1, "waves": 1}  # around a keyword's labels

Model = TypeVar("Model", bound=DAG)


def write_document(model: DAG) -> Record:
    """Return the fields of a fitted, partly fitted or unfitted model. Raise TypeError if JSON cannot hold a label."""
    edges = list(model.edges)
    of_fit: Record = {}
    if model.cpds and find_beyond_tables(model):
        fit = read_fit(model)
        schema = fit.schema
        tables = find_node_tables(fit)
        of_fit = {
            "groups": _pairs(dict(zip(schema.groups.labels, schema.groups.shares, strict=False))),
            "designs": [design.to_json() for design in dict.fromkeys(schema.designs.values())],
            **({"times": [_timing_to_json(timing) for timing in schema.timings]} if schema.timings else {}),
            **estimates_to_json(fit),
        }
        edges.sort(key=lambda edge: schema.number[edge[1]])  # It decides the order of the columns in a set.
    else:
        cpds = read_cpds(model)
        scales = recall_scales(model, read_declarations(model))  # An unfitted model may have inherited some.
        states = {**scales.earlier, **states_in(cpds)}
        column_of = {node: Labels(own, scores=scales.earlier_scores.get(node)) for node, own in states.items()}
        schema = Schema(read_parents(model), column_of, model.latents)
        tables = {node: read_cpd_table(cpd, schema, "the model") for node, cpd in cpds.items()}

    provenances = read_provenances(model)
    document = {
        "nodes": [
            _node_to_json(schema, node, own, tables.get(node)) | _provenance_to_json(provenances.get(node))
            for node, own in model.nodes.items()
        ],
        "edges": [[label_to_json(parent), label_to_json(child)] for parent, child in edges],
        LAYOUT: model.graph.get(LAYOUT),
        "fit": _record_to_json(read_record(model)),
    }
    if AUXILIARY in model.graph:
        document[AUXILIARY] = model.graph[AUXILIARY]
    if LEARNED in model.graph:
        document[LEARNED] = _record_to_json(model.graph[LEARNED])
    if EARLIER_FIT in model.graph and document["fit"] is None:
        document[EARLIER_FIT] = _record_to_json(model.graph[EARLIER_FIT])
    if departs_from_search(model):
        document[_EDITED] = True
    if CATEGORIES in model.graph:
        document[CATEGORIES] = {text: list(map(label_to_json, own)) for text, own in model.graph[CATEGORIES].items()}
    if declared := _declarations_to_json(check_declarations(model)):
        document["declarations"] = declared
    return document | of_fit


def read_document(document: Record, model_class: Callable[..., Model]) -> Model:
    """Return a `model_class`, which takes the arguments of `LatentTreeModel`."""
    records = _read_nodes(document)
    graph = _read_graph(document, records)
    latents = _read_latents(records)
    # Given as a keyword, `waves` could turn the edges for which the tables were saved.
    graph.graph[DECLARATIONS] = declare(graph, latents, **_read_keywords(document))
    model = model_class(
        graph,
        latents=latents,
        latent_card={node: record[LATENT_CARD] for node, record in records.items() if LATENT_CARD in record},
    )
    schema = read_schema(document)
    tables = {node: _read_table(schema, node, record) for node, record in records.items() if "table" in record}
    provenances = _read_provenances(document, schema)
    if "estimates" in document:
        fit = replace(fit_from_json(document, schema, tables), provenances=provenances)
        model.add_cpds(*write_cpds(fit, list(model)))
    else:
        model.add_cpds(*_as_cpds(schema, tables, provenances))
        unfitted = ((node, column) for node, column in schema.column_of.items() if node not in tables)
        inherit_scales(model, {node: own for node, own in unfitted if own.is_ordered and own.states})
    if LEARNED in document and not typed(document.get(_EDITED, False), bool, _EDITED):
        mark_learned(model, model.graph[LEARNED])
    return model


def read_schema(document: Record) -> Schema:
    """Return the schema of a document. In one with no `estimates`, it knows only the nodes and their states."""
    records = _read_nodes(document)
    graph = _read_graph(document, records)
    parents = read_parents(graph)
    if len(parents) < len(graph):
        raise ValueError("its edges form a cycle")
    latents = set(_read_latents(records))
    declared = declare(graph, latents, **_read_keywords(document))
    column_of: dict[Hashable, Column] = {
        node: _read_labels(node, record, declared.family_of(node)) for node, record in records.items()
    }
    if "estimates" not in document:
        return Schema(parents, column_of, latents)

    numeric = numeric_families(declared)
    if numeric.keys() != {node for node, record in records.items() if "scale" in record}:
        raise ValueError("just the numeric columns must have a scale")
    column_of |= {node: Numbers(_read_scale(records[node]["scale"]), family) for node, family in numeric.items()}
    designs = map(Covariates.from_json, typed(document["designs"], list, "designs"))
    by_formula = {design.formula: design for design in designs}
    by_node = {node: by_formula[formula] for node, formula in declared.formulas.items()}
    groups = _read_groups(document, declared)
    return Schema.of_columns(parents, column_of, latents, declared, groups, by_node, _read_timings(document, declared))


def pairs_from_json(pairs: Any) -> dict[Hashable, Any]:
    return {label_from_json(label): value for label, value in typed(pairs, list, "a list of pairs")}


def _pairs(by_label: Mapping[Hashable, Any]) -> list[Any]:
    """Return a dict as a list of pairs, since a label need not be text."""
    return [[label_to_json(label), value] for label, value in by_label.items()]


# The graph and its nodes.


def _node_to_json(schema: Schema, node: Hashable, attributes: Record, table: Floats | None) -> Record:
    record = {"name": label_to_json(node), "latent": node in schema.latents}
    if attributes.get(LATENT_CARD) is not None and node in schema.latents:
        record[LATENT_CARD] = int(attributes[LATENT_CARD])
    if node in schema.column_of:
        try:
            record |= schema.column_of[node].to_json()
        except TypeError as error:
            raise TypeError(f"among the states of {node!r}, {error}") from None
    if table is not None:
        record["table"] = table.tolist()
    if attributes.get(ORDERED):
        record[ORDERED] = True
    if ENTRY in attributes:
        record[ENTRY] = attributes[ENTRY]
    return record


def _read_nodes(document: Record) -> dict[Hashable, Record]:
    check_n_nodes(len(document["nodes"]))
    records = {label_from_json(record["name"]): record for record in document["nodes"]}
    return {node: with_known_fields(record, _NODE_FIELDS, repr(node)) for node, record in records.items()}


def _read_latents(records: Mapping[Hashable, Record]) -> list[Hashable]:
    return [node for node, record in records.items() if typed(record["latent"], bool, "latent")]


def _read_graph(document: Record, records: Mapping[Hashable, Record]) -> "nx.DiGraph[Hashable]":
    graph: nx.DiGraph[Hashable] = nx.DiGraph()
    graph.add_nodes_from(records)
    for node, record in records.items():
        if ENTRY in record:
            graph.nodes[node][ENTRY] = typed(record[ENTRY], dict, "an entry")
        if typed(record.get(ORDERED, False), bool, ORDERED):
            graph.nodes[node][ORDERED] = True
    for name in (LAYOUT, AUXILIARY):
        if document.get(name) is not None:
            graph.graph[name] = typed(document[name], dict, f"the field {name}")
    for name in document.keys() & {LEARNED, EARLIER_FIT}:
        graph.graph[name] = _read_record(document[name])
    if CATEGORIES in document:
        graph.graph[CATEGORIES] = {
            text: list(map(label_from_json, typed(labels, list, "a covariate's categories")))
            for text, labels in typed(document[CATEGORIES], dict, CATEGORIES).items()
        }
    edges = [typed(edge, list, "an edge") for edge in typed(document["edges"], list, "edges")]
    graph.add_edges_from((label_from_json(parent), label_from_json(child)) for parent, child in edges)
    if not len(graph) == len(records) == len(document["nodes"]):
        raise ValueError("it must list every node exactly once")
    return graph


def _read_labels(node: Hashable, record: Record, family: Family) -> Labels:
    states = [label_from_json(state) for state in typed(record.get("states", []), list, "states")]
    if len(set(states)) < len(states):
        raise ValueError(f"the states of {node!r} repeat")
    if "scores" not in record:
        return Labels(states, family.is_ordered)
    scores = tuple(typed(score, int, "a score") for score in typed(record["scores"], list, "scores"))
    if len(scores) != len(states) or any(before >= after for before, after in pairwise(scores)):
        raise ValueError(f"the scores of {node!r} must rise, with one for each state")
    return Labels(states, family.is_ordered, scores)


def _read_scale(record: Any) -> Scale:
    scale = Scale(**typed(record, dict, "a scale"))
    if not all(map(math.isfinite, scale)) or min(scale.deviation, scale.resolution) <= 0:
        raise ValueError("a scale must be finite, with a positive deviation and resolution")
    return scale


def _read_groups(document: Record, declared: Declarations) -> Groups:
    shares = pairs_from_json(document["groups"])
    if bool(shares) != (declared.group is not None) or not all(0 < share < math.inf for share in shares.values()):
        raise ValueError("just a model with a group must have groups, each with a positive share")
    return Groups(list(shares), list(shares.values())) if shares else NO_GROUPS


def _timing_to_json(timing: Timing) -> Record:
    return {"means": list(timing.means), "spread": timing.spread}


def _read_timings(document: Record, declared: Declarations) -> list[Timing]:
    timings = []
    timed = (growth for growth in declared.growth if growth.time_columns)
    for growth, record in zip(timed, typed(document.get("times", []), list, "times"), strict=True):
        given = with_known_fields(record, ["means", "spread"], "a curve's times")
        means = tuple(map(float, typed(given["means"], list, "means")))
        spread = float(given["spread"])
        if len(means) != len(growth.waves) or not all(map(math.isfinite, means)) or not 0 < spread < math.inf:
            raise ValueError("a curve's times must have a finite mean for each wave, and a positive spread")
        timings.append(Timing(growth.waves, growth.time_columns, means, spread))
    return timings


def _read_table(schema: Schema, node: Hashable, record: Record) -> Floats:
    number = schema.number[node]
    shape = int(schema.tree.parent_card[number]), int(schema.tree.card[number])
    table = np.array(record["table"], dtype=np.float64)
    if table.shape != shape:
        raise ValueError(f"the table for {node!r} has the shape {table.shape}, but its states need {shape}")
    return table


def _as_cpds(schema: Schema, tables: Tables, provenances: Provenances) -> list[Any]:
    """Return the tables as they are, since their user may have edited or rounded them, or given only some."""
    entries = np.zeros(schema.tree.n_entries)
    for node, table in tables.items():
        schema.tree.table(entries, schema.number[node])[:] = table
    cpds = write_tables(schema, entries, list(tables), provenances)
    for cpd in cpds:
        read_cpd_table(cpd, schema, "it")  # Raises unless the numbers are probabilities.
    return cpds


# The keywords.


def _declarations_to_json(declared: Declarations) -> Record:
    given = dict(declared.keywords)
    if declared.families:
        given["families"] = {node: _family_to_json(family) for node, family in declared.families.items()}
    curves = given.pop("growth", ())
    keywords = {
        name: _pairs(value) if name in _KEYWORDS_BY_NODE else _map_labels(label_to_json, value, name)
        for name, value in given.items()
    }
    return keywords | {"growth": list(map(_growth_to_json, curves))} if curves else keywords


def _growth_to_json(growth: Growth) -> Record:
    return vars(growth) | {"waves": list(map(label_to_json, growth.waves)), "times": list(growth.times)}


def _read_growth(record: Any) -> Growth:
    given = with_known_fields(record, Growth.__dataclass_fields__, "a growth curve")
    waves = tuple(map(label_from_json, typed(given["waves"], list, "waves")))
    return Growth(waves, **{name: value for name, value in given.items() if name != "waves"})


def _read_keywords(document: Record) -> Record:
    """Return the keywords for `LatentTreeModel`, which checks them."""
    given = with_known_fields(document.get("declarations", {}), Declarations.__dataclass_fields__, "declarations")
    keywords = {
        name: pairs_from_json(value) if name in _KEYWORDS_BY_NODE else _map_labels(label_from_json, value, name)
        for name, value in given.items()
        if name != "growth"
    }
    if "growth" in given:
        keywords["growth"] = list(map(_read_growth, typed(given["growth"], list, "growth")))
    if "families" in keywords:
        keywords["families"] = {node: _read_family(record) for node, record in keywords["families"].items()}
    return keywords


def _map_labels(convert: Callable[[Any], Any], value: Any, keyword: str, level: int = 0) -> Any:
    if level == _LEVELS_OF_LISTS.get(keyword, 0):
        return convert(value)
    if not isinstance(value, list | tuple):
        raise TypeError(f"{keyword} must be a list, not a {type(value).__name__}")
    return [_map_labels(convert, each, keyword, level + 1) for each in value]


def _family_to_json(family: Family) -> Record:
    record = {"name": family.name}
    for setting in fields(family):  # type: ignore[arg-type]
        value = getattr(family, setting.name)
        if setting.init and not (value is None and setting.default is None):
            record[setting.name] = _setting_to_json(value)
    return record


def _read_family(record: Any) -> Family:
    settings = {name: _read_setting(value) for name, value in typed(record, dict, "a family").items()}
    family = family_named(settings.pop("name"), **settings)
    for setting in fields(family):  # type: ignore[arg-type]
        if setting.type in (bool, "bool"):
            typed(getattr(family, setting.name), bool, setting.name)
    return family


def _setting_to_json(value: Any) -> Any:
    """Tuples and dicts are tagged as labels are, so that a family comes back equal to what it was."""
    if isinstance(value, list):
        return list(map(_setting_to_json, value))
    if isinstance(value, tuple):
        return {"tuple": list(map(_setting_to_json, value))}
    if isinstance(value, Mapping):
        return {"dict": _pairs({key: _setting_to_json(each) for key, each in value.items()})}
    return None if value is None else label_to_json(value)


def _read_setting(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_read_setting, value))
    if isinstance(value, dict) and value.keys() == {"tuple"}:
        return tuple(map(_read_setting, typed(value["tuple"], list, "a tuple")))
    if isinstance(value, dict) and value.keys() == {"dict"}:
        return {key: _read_setting(each) for key, each in pairs_from_json(value["dict"]).items()}
    return None if value is None else label_from_json(value)


# What was estimated, and how.


def _provenance_to_json(provenance: Provenance | None) -> Record:
    """Return the fields of a node that was fixed or had a prior."""
    if provenance is None:
        return {}
    record: Record = {"fixed": True} if provenance.is_fixed else {}
    if provenance.is_borrowed:
        record["borrowed"] = True
    prior = provenance.prior
    if prior is not None:
        record["equivalent_sample_size" if prior.is_total else "pseudo_counts"] = np.asarray(prior.amount).tolist()
    return record


def _read_provenances(document: Record, schema: Schema) -> dict[Hashable, Provenance]:
    of_fit = None if document["fit"] is None else _read_record(document["fit"])
    provenances = {}
    for node, record in _read_nodes(document).items():
        if of_fit is not None or not record.keys().isdisjoint(PROVENANCE_FIELDS):
            number = schema.number[node]
            prior = _read_prior(record, (schema.tree.parent_card[number], schema.tree.card[number]))
            is_fixed, is_borrowed = (typed(record.get(name, False), bool, name) for name in ("fixed", "borrowed"))
            provenances[node] = Provenance(is_fixed, prior, of_fit, is_borrowed)
    return provenances


def _read_prior(record: Record, shape: tuple[int, int]) -> Prior | None:
    is_total = "equivalent_sample_size" in record
    if not is_total and "pseudo_counts" not in record:
        return None
    amount = np.array(record["equivalent_sample_size" if is_total else "pseudo_counts"], dtype=np.float64)
    if amount.shape not in ((), () if is_total else shape) or not (np.isfinite(amount) & (amount >= 0)).all():
        raise ValueError("a node's prior must be a number, or a table of the node's shape, and not negative")
    return Prior(amount if amount.ndim else float(amount), is_total)


def _record_to_json(record: FitRecord | None) -> Record | None:
    if record is None:
        return None
    given = vars(record)
    return given | {name: label_to_json(given[name]) for name in _COLUMNS_OF_RECORD if given[name] is not None}


def _read_record(record: Any) -> FitRecord:
    kinds = {field.name: str(field.type) for field in fields(FitRecord)}
    given = with_known_fields(record, kinds, "fit")
    if given["weighting"] not in get_args(Weighting):
        raise ValueError(f"the fit has the unknown weighting {given['weighting']!r}")
    for name in kinds.keys() - {"weighting", *_COLUMNS_OF_RECORD}:
        value = given[name]
        allowed = [kind for each in kinds[name].split(" | ") for kind in _RECORD_KINDS[each]]
        if type(value) not in allowed or (isinstance(value, int | float) and not 0 <= value < math.inf):
            raise ValueError(f"the fit's {name} cannot be {value!r}")
    columns: Record = {name: label_from_json(given[name]) for name in _COLUMNS_OF_RECORD if given[name] is not None}
    return FitRecord(**given | columns)
