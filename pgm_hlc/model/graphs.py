"""A model as a graph: read from the user's, written to a plain one, and asked what depends on what."""

from __future__ import annotations

import re
from ast import literal_eval
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import wraps
from itertools import combinations, pairwise
from typing import Any

import networkx as nx
from pgmpy.base import DAG

from ..core.declarations import DECLARATIONS, read_declarations
from ..core.entries import ENTRY, ORDERED
from ..core.pgmpy_io import (
    DEFAULT_LATENT_CARD,
    LATENT_CARD,
    read_cardinalities,
    read_latent_cardinalities,
    read_parents,
)
from ..data.formulas import columns_of
from ..support.wording import listing

Edges = Iterable[tuple[Hashable, Hashable]]

_NAME_FROM_NET = "bn_model"  # what pgmpy's reader of that format calls a network


def _on_all_dependence(query: Callable[..., Any]) -> Callable[..., Any]:
    """Turn one of pgmpy's queries into a method that sees the declared dependence too."""

    @wraps(query)
    def method(*arguments: Any, **keywords: Any) -> Any:
        # Besides the model itself, `is_iequivalent` takes another.
        return query(
            *map(_with_dependence, arguments), **{name: _with_dependence(each) for name, each in keywords.items()}
        )

    method.__doc__ = None  # `help` then finds pgmpy's, whose examples are not ours to run.
    return method


class DependenceGraph(DAG):  # type: ignore[misc]
    """A graph whose queries of independence know of dependent columns, groups and covariates, which have no edges."""

    active_trail_nodes = _on_all_dependence(DAG.active_trail_nodes)
    get_immoralities = _on_all_dependence(DAG.get_immoralities)
    get_independencies = _on_all_dependence(DAG.get_independencies)
    get_markov_blanket = _on_all_dependence(DAG.get_markov_blanket)
    is_iequivalent = _on_all_dependence(DAG.is_iequivalent)
    local_independencies = _on_all_dependence(DAG.local_independencies)
    minimal_dseparator = _on_all_dependence(DAG.minimal_dseparator)
    moralize = _on_all_dependence(DAG.moralize)
    to_dagitty = _on_all_dependence(DAG.to_dagitty)
    to_lavaan = _on_all_dependence(DAG.to_lavaan)
    to_pdag = _on_all_dependence(DAG.to_pdag)

    def is_dconnected(self, start: Hashable, end: Hashable, observed: Any = None, include_latents: bool = True) -> bool:
        # By pgmpy's default, nothing is connected to a latent, not even its children.
        return end in self.active_trail_nodes(start, observed, include_latents)[start]


def _with_dependence(model: Any) -> Any:
    """Return a model's graph with edges for what it declares, and anything else as it is.

    Columns that may depend on each other are all joined, which claims no independence among them.
    """
    if not isinstance(model, DependenceGraph):
        return model
    declared = read_declarations(model)
    inputs: dict[Hashable, list[Hashable]] = {
        node: [*columns_of(formula)] for node, formula in declared.formulas.items()
    }
    for growth in declared.growth:
        for wave, column in zip(growth.waves, growth.time_columns, strict=False):
            inputs[wave] = [*inputs.get(wave, ()), column]
    if declared.group is not None:
        partners = [node for each in declared.varying_together if {*each} & {*declared.varying} for node in each]
        for node in {*model.latents, *declared.varying, *partners}:
            inputs[node] = [*inputs.get(node, ()), declared.group]
    edges: list[tuple[Hashable, Hashable]] = [(column, node) for node in model for column in inputs.get(node, ())]
    edges += combinations(dict.fromkeys(column for column, _ in edges), 2)
    for members in declared.sets:
        if members[0] not in declared.growth_of or declared.growth_of[members[0]].random_effects:
            edges += combinations([node for node in model if node in members], 2)
    if not edges:
        return model
    graph = DependenceGraph()
    add_graph(graph, model)
    del graph.graph[DECLARATIONS]
    graph.add_edges_from(edges)
    return graph


def read_forest(ebunch: Edges | nx.DiGraph[Any]) -> nx.DiGraph[Any]:
    try:
        graph: nx.DiGraph[Any] = nx.DiGraph(ebunch)
    except nx.NetworkXError as error:
        raise ValueError("ebunch must be a list of (parent, child) pairs, or a directed graph.") from error
    # No root leads to a cycle whose nodes have one parent each.
    if graph and len(read_parents(graph)) < len(graph):
        raise ValueError(f"The edges {listing(nx.find_cycle(graph))} form a cycle, which a tree cannot have.")
    # NET's reader drops all attributes of a node that has a `latent_card`, so the roles that are left would mislead.
    has_lost_roles = graph.name == _NAME_FROM_NET
    for node, attributes in graph.nodes.items():
        is_unreliable = has_lost_roles and isinstance(attributes.get("roles"), str)
        _parse_attributes(attributes, has_children=bool(graph.succ[node]))
        if is_unreliable:
            del attributes["roles"]
    return graph


def add_graph(model: DAG, graph: nx.DiGraph[Any]) -> None:
    """Give `model` the nodes and the edges of `graph`, with copies of its attributes."""
    # The attributes hold pgmpy's sets of roles, which it edits in place.
    model.graph.update(deepcopy(graph.graph))
    model.add_nodes_from((node, deepcopy(dict(attributes))) for node, attributes in graph.nodes.items())
    # pgmpy's own method searches the graph for a cycle at every edge.
    nx.DiGraph.add_edges_from(model, graph.edges(data=True), weight=None)


def point_forward(model: DAG, waves: Sequence[Hashable], has_upper: bool) -> None:
    """Make the first wave the root, or the upper latent's child, if some edges of a chain lead back in time.

    A search roots its tree at the centre, since the data cannot tell the direction of an edge.
    """
    is_backward = [model.has_edge(after, before) for before, after in pairwise(waves)]
    is_forward = [model.has_edge(before, after) for before, after in pairwise(waves)]
    if not any(is_backward) or sum(is_backward) + sum(is_forward) < len(waves) - 1:
        return
    path = [waves[0], *(parent for parent, _, _ in nx.edge_dfs(model, waves[0], orientation="reverse"))]
    if has_upper and path[-1] not in waves:
        upper = path.pop()
        model.remove_edge(upper, path[-1])
        model.add_edge(upper, waves[0])
    model.remove_edges_from((parent, child) for child, parent in pairwise(path))
    model.add_edges_from(pairwise(path))


def note_latent_cards(model: DAG, cpds: Iterable[Any]) -> None:
    """Write the CPDs' numbers of states on the latents, since networkx's copies of a model have no CPDs."""
    latents = model.latents
    for cpd in cpds:
        if cpd.variable in latents:
            attributes = model.nodes[cpd.variable]
            card = int(cpd.cardinality[0])
            if card != attributes.get(LATENT_CARD, DEFAULT_LATENT_CARD):
                attributes[LATENT_CARD] = card


def to_networkx(model: DAG) -> nx.DiGraph[Hashable]:
    names = {node: node if isinstance(node, str | int) else str(node) for node in model}
    cards = read_cardinalities(model) | read_latent_cardinalities(model)
    latents = model.latents
    graph: nx.DiGraph[Hashable] = nx.DiGraph()
    graph.add_nodes_from((name, {"latent": node in latents}) for node, name in names.items())
    nx.set_node_attributes(graph, {names[node]: card for node, card in cards.items()}, "n_states")
    graph.add_edges_from((names[parent], names[child]) for parent, child in model.edges)
    if len(graph) < len(model):
        raise ValueError("As text, some nodes have the same name. Rename them.")
    return graph


def _parse_attributes(attributes: dict[str, Any], has_children: bool) -> None:
    """Restore the attributes of a node from one of pgmpy's readers, which give back as text what was written."""
    names = "roles", LATENT_CARD, ORDERED, ENTRY
    texts = {name: attributes.pop(name) for name in names if isinstance(attributes.get(name), str)}
    if LATENT_CARD in texts:
        attributes[LATENT_CARD] = int(texts[LATENT_CARD])
    if ORDERED in texts:
        attributes[ORDERED] = texts[ORDERED] == "True"
    if ENTRY in texts:
        with suppress(SyntaxError, ValueError):  # pgmpy does not quote it, so a wording may have cut it short.
            attributes[ENTRY] = dict(literal_eval(texts[ENTRY]))
    if "roles" in texts:
        attributes["roles"] = set(re.findall(r"'(\w+)'", texts["roles"]))
    elif LATENT_CARD in texts or (ORDERED in texts and has_children):
        # XMLBIF keeps only a node's last attribute, so these have displaced a latent's role.
        attributes["roles"] = {"latents"}
