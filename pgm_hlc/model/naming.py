"""The same model with other names for its latents and classes, or with its classes in another order."""

from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import replace
from typing import Any, TypeVar

import networkx as nx
import numpy as np
import pandas as pd
from pandas.api.types import is_hashable
from pgmpy.base import DAG

from ..core.declarations import DECLARATIONS, Declarations, read_declarations
from ..core.entries import ORDERED
from ..core.fit import Fit
from ..core.pgmpy_io import Cpd, NodeDistribution, read_fit, read_inherited, relabel_table, write_cpds
from ..core.provenance import Provenance
from ..core.schema import Schema
from ..support.arrays import Ints
from ..support.options import option
from ..support.wording import listing, plain, suggestion

Model = TypeVar("Model", bound=DAG)


def rename_classes(model: Model, names: Iterable[Hashable] | Mapping[Any, Hashable], latent: Hashable | None) -> Model:
    fit = read_fit(model)
    latents = _choose_alike(fit.schema, latent)
    classes = list(fit.schema.states[latents[0]])
    if isinstance(names, Mapping | pd.Series):
        _check_known("names", names.keys(), classes, "class")
        names = [names.get(each, each) for each in classes]
    states = dict.fromkeys(latents, _read_labels("names", names, len(classes)))
    return _with_classes(model, replace(fit, schema=fit.schema.with_states(states)), latents)


def reorder_classes(model: Model, order: Iterable[Hashable], latent: Hashable | None) -> Model:
    schema = read_fit(model).schema
    latents = _choose_alike(schema, latent)
    classes = list(schema.states[latents[0]])
    wanted = _read_labels("order", order, len(classes))
    _check_known("order", wanted, classes, "class")
    return with_orders(model, dict.fromkeys(latents, np.array([classes.index(each) for each in wanted])))


def with_orders(model: Model, orders: Mapping[Hashable, Ints]) -> Model:
    """`orders` lists each latent's present places in their new order. Latents that are alike must have the same."""
    fit = read_fit(model)
    schema = fit.schema
    first_tied = schema.specification.first_tied.tolist()
    moved = fit.reordered(
        {first_tied[copy]: order for latent, order in orders.items() for copy in schema.copies_of(latent)}
    )
    named = {node: order for node, order in orders.items() if schema.has_named_states(node)}
    states = {node: [schema.states[node][at] for at in order] for node, order in named.items()}
    provenances = {
        node: _with_moved_prior(each, orders.get(fit.parents[node]), orders.get(node))
        for node, each in fit.provenances.items()
    }
    reordered = replace(moved, schema=schema.with_states(states), provenances=provenances)
    return _with_classes(model, reordered, orders)


def rename_latents(model: Model, mapping: Mapping[Any, Hashable]) -> Model:
    declared = read_declarations(model)
    new = _read_mapping(model, mapping, declared)
    graph = nx.relabel_nodes(nx.DiGraph(model), new)
    if declared.keywords:
        graph.graph[DECLARATIONS] = declared.renamed(new)
    renamed: Model = type(model)(graph, latents=[new.get(node, node) for node in model.latents])
    if model.cpds:
        renamed.add_cpds(*write_cpds(_with_names(read_fit(model), new), list(renamed)))
    renamed._inherited = _rename_cpds(read_inherited(model), new)
    return renamed


def _with_names(fit: Fit, new: Mapping[Any, Hashable]) -> Fit:
    schema = replace(
        fit.schema,
        parents={new.get(node, node): new.get(parent, parent) for node, parent in fit.schema.parents.items()},
        column_of=_with_keys(fit.schema.column_of, new),
        latents={new.get(node, node) for node in fit.schema.latents},
        declarations=fit.schema.declarations.renamed(new),
        designs=_with_keys(fit.schema.designs, new),
    )
    return replace(fit, schema=schema, provenances=_with_keys(fit.provenances, new))


def _rename_cpds(cpds: Mapping[Hashable, Cpd], new: Mapping[Any, Hashable]) -> dict[Hashable, Cpd]:
    fits = {cpd.fit for cpd in cpds.values() if isinstance(cpd, NodeDistribution)}
    renamed_fits = {fit: _with_names(fit, new) for fit in fits}
    renamed: dict[Hashable, Cpd] = {}
    for node, cpd in _with_keys(cpds, new).items():
        is_table = not isinstance(cpd, NodeDistribution)
        renamed[node] = relabel_table(cpd, new, {}) if is_table else NodeDistribution(node, renamed_fits[cpd.fit])
    return renamed


def alike_latents(schema: Schema) -> list[list[Hashable]]:
    """Return the sets of latents whose classes mean the same: those that are tied, and those that are counterparts."""
    latents = [node for node in schema.nodes if node in schema.latents]
    tied = [(schema.number[node], schema.specification.first_tied[schema.number[node]]) for node in latents]
    counterparts = [pair for pair in schema.counterparts if not _are_named_apart(schema, pair)]
    graph: nx.Graph[Hashable] = nx.Graph()
    graph.add_nodes_from(latents)
    graph.add_edges_from(
        (schema.nodes[one % len(schema.nodes)], schema.nodes[other % len(schema.nodes)])
        for one, other in (*tied, *counterparts)
    )
    return [sorted(found, key=schema.number.__getitem__) for found in nx.connected_components(graph)]


def _are_named_apart(schema: Schema, numbers: tuple[int, int]) -> bool:
    """Waves with names of their own keep those in a refit, so their classes need not correspond by place."""
    one, other = (schema.nodes[number % len(schema.nodes)] for number in numbers)
    return list(schema.states[one]) != list(schema.states[other])


def _choose_alike(schema: Schema, latent: Hashable | None) -> list[Hashable]:
    """`latent`, and then the others whose classes change with its own."""
    sets = alike_latents(schema)
    latents = [node for each in sets for node in each]
    if latent is None:
        if len(sets) != 1:
            raise ValueError(f"Choose a latent with {option('latent')}, from {listing(latents) or 'none'}.")
        return sets[0]
    _check_known("latent", [latent], latents, "latent")
    return list(dict.fromkeys([latent, *next(each for each in sets if latent in each)]))


def _with_classes(model: Model, fit: Fit, latents: Iterable[Hashable]) -> Model:
    changed: Model = model.copy()
    changed.add_cpds(*write_cpds(fit, list(model)))
    nx.set_node_attributes(changed, dict.fromkeys(latents, True), ORDERED)
    return changed


def _with_moved_prior(provenance: Provenance, rows: Ints | None, columns: Ints | None) -> Provenance:
    prior = provenance.prior
    if prior is None or not isinstance(counts := prior.amount, np.ndarray):
        return provenance
    counts = counts if rows is None else counts[rows]
    return provenance._replace(prior=prior._replace(amount=counts if columns is None else counts[:, columns]))


def _with_keys(by_node: Mapping[Hashable, Any], new: Mapping[Hashable, Hashable]) -> dict[Hashable, Any]:
    return {new.get(node, node): value for node, value in by_node.items()}


def _read_mapping(model: DAG, mapping: Any, declared: Declarations) -> dict[Hashable, Hashable]:
    if not isinstance(mapping, Mapping):
        raise ValueError(f"mapping must be a dict from a latent to its new name, not {mapping!r}.")
    _check_known("mapping", mapping, [node for node in model if node in model.latents], "latent")
    new = dict(zip(mapping, _read_labels("The new names", list(mapping.values()), len(mapping)), strict=True))
    taken = [name for name in new.values() if name not in new and (name in model or name in declared.given_columns)]
    if taken:
        raise ValueError(f"{listing(taken)} already names a column or a latent of the model. Choose another name.")
    return new


def _read_labels(argument: str, labels: Any, count: int) -> list[Any]:
    is_list = np.iterable(labels) and not isinstance(labels, str | Set | Mapping)
    listed = [plain(label) for label in labels] if is_list else []
    are_labels = is_list and all(is_hashable(label) and pd.isna(label) is not True for label in listed)
    if not are_labels or not len(set(listed)) == len(listed) == count:
        raise ValueError(f"{option(argument)} must be a list of {count} different labels, not {listed or labels!r}.")
    return listed


def _check_known(argument: str, labels: Iterable[Any], known: Sequence[Hashable], kind: str) -> None:
    for label in labels:
        if label not in known:
            raise ValueError(
                f"{option(argument)} names {label!r}, which is not a {kind}.{suggestion(label, known)} "
                f"Choose from {listing(known)}."
            )
