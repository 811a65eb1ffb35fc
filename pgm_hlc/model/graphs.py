"""A model's nodes and edges, from the user's graph and to a plain one."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Mapping
from copy import deepcopy
from typing import Any

import networkx as nx
from pgmpy.base import DAG

from ..core.pgmpy_io import LATENT_CARD, read_cardinalities, read_latent_cardinalities, read_parents
from ..support.wording import listing

Edges = Iterable[tuple[Hashable, Hashable]]


def read_forest(ebunch: Edges | nx.DiGraph[Any]) -> nx.DiGraph[Any]:
    try:
        graph: nx.DiGraph[Any] = nx.DiGraph(ebunch)
    except nx.NetworkXError as error:
        raise ValueError("ebunch must be a list of (parent, child) pairs, or a directed graph.") from error
    # No root leads to a cycle whose nodes have one parent each.
    if graph and len(read_parents(graph)) < len(graph):
        raise ValueError(f"The edges {listing(nx.find_cycle(graph))} form a cycle, which a tree cannot have.")
    return graph


def add_graph(model: DAG, graph: nx.DiGraph[Any]) -> None:
    """Give `model` the nodes and the edges of `graph`, with copies of its attributes."""
    # The attributes hold pgmpy's sets of roles, which it edits in place.
    model.graph.update(deepcopy(graph.graph))
    model.add_nodes_from((node, _read_attributes(attributes)) for node, attributes in graph.nodes.items())
    # pgmpy's own method searches the graph for a cycle at every edge.
    nx.DiGraph.add_edges_from(model, graph.edges(data=True), weight=None)


def to_networkx(model: DAG) -> nx.DiGraph[Hashable]:
    names = {node: node if isinstance(node, str | int) else str(node) for node in model}
    cards, latents = read_cardinalities(model) | read_latent_cardinalities(model), model.latents
    graph: nx.DiGraph[Hashable] = nx.DiGraph()
    graph.add_nodes_from((name, {"latent": node in latents}) for node, name in names.items())
    nx.set_node_attributes(graph, {names[node]: card for node, card in cards.items()}, "n_states")
    graph.add_edges_from((names[parent], names[child]) for parent, child in model.edges)
    if len(graph) < len(model):
        raise ValueError("As text, some nodes have the same name. Rename them.")
    return graph


def _read_attributes(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of a node's attributes. pgmpy's readers give back as text the roles and the states that it wrote."""
    copied = deepcopy(dict(attributes))
    if isinstance(roles := copied.get("roles"), str):
        copied["roles"] = set(re.findall(r"'(\w+)'", roles))
    if isinstance(card := copied.get(LATENT_CARD), str):
        copied[LATENT_CARD] = int(card)
    return copied
