"""What a model keeps of the search that chose its tree, and whether it still is that tree."""

from collections.abc import Hashable
from zlib import crc32

import networkx as nx
from pgmpy.base import DAG

from .declarations import upper_of
from .entries import LEARNED, LEARNED_SHAPE
from .pgmpy_io import read_latent_cardinalities
from .record import FitRecord


def mark_learned(model: DAG, search: FitRecord) -> None:
    """Note that the model's tree, as it is now, is the result of a search."""
    model.graph[LEARNED] = search
    model.graph[LEARNED_SHAPE] = _shape_of(model)


def departs_from_search(model: DAG) -> bool:
    """Return whether a learned tree has since got other columns, edges, latents or numbers of classes."""
    return LEARNED in model.graph and model.graph.get(LEARNED_SHAPE) != _shape_of(model)


def _shape_of(model: DAG) -> list[tuple[int, ...]]:
    """Describe each edge by how it divides the columns, and by the states at its ends.

    That depends neither on the root nor on the latents' names. A latent for clusters does not count.
    """
    cards = read_latent_cardinalities(model)
    below: dict[Hashable, int] = {}  # the sum of the checksums of the columns at and below a node
    for node in reversed(list(nx.topological_sort(model))):
        own = 0 if node in cards else crc32(str(node).encode(errors="backslashreplace"))
        below[node] = own + sum(below[child] for child in model.successors(node))
    total = sum(below[root] for root in model.get_roots())
    upper = upper_of(model)
    return sorted(
        (min(below[child], total - below[child]), *sorted([cards.get(parent, 0), cards.get(child, 0)]))
        for parent, child in model.edges
        if parent != upper
    )
