"""The conditions of Wang and Zhang (2006): HLC shape, regularity and strong dependence.

Each `is_x` has an `x_violations`, which maps every offending node to the reason, and is empty exactly when the
condition holds. Regularity and strong dependence are properties of HLC models, so any other graph fails both, with
its faults of shape as the reasons.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping

import networkx as nx
from pgmpy.base import DAG

from .core.pgmpy_io import find_beyond_tables, read_cardinalities, read_network
from .support.arrays import Floats
from .support.wording import listing

Violations = dict[Hashable, str]
Cardinalities = Mapping[Hashable, int]
_Faults = Iterator[tuple[Hashable, str]]

_LEVEL_STARTS = (0.5, 0.6, 0.7, 0.8, 0.9)

# Rounding keeps a probability on its side of a boundary: 0.7 - 0.1 and float32's 0.7 both fall just short.
_DECIMALS = 7


def is_hlc(graph: nx.DiGraph[Hashable]) -> bool:
    """Whether the graph is one rooted tree whose leaves are observed and whose internal nodes are latent.

    A plain networkx graph marks no latents, so only its shape counts. A graph without edges is not an HLC model.

    Parameters
    ----------
    graph
        A pgmpy network or a networkx `DiGraph`.

    Returns
    -------
    bool
        True if so. `hlc_violations` gives the reasons if not.

    Examples
    --------
    >>> is_hlc(nx.DiGraph([("X", "A"), ("X", "B")])), is_hlc(nx.DiGraph([("X", "A"), ("Y", "A")]))
    (True, False)
    """
    return not hlc_violations(graph)


def hlc_violations(graph: nx.DiGraph[Hashable]) -> Violations:
    """Why `is_hlc` fails, by node. The empty graph has no node to blame, so its reason is under None.

    Parameters
    ----------
    graph
        A pgmpy network or a networkx `DiGraph`.

    Returns
    -------
    dict
        The reason for each offending node. It is empty if the condition holds.
    """
    if not isinstance(graph, nx.DiGraph):
        raise TypeError(f"Expected a pgmpy network or a networkx DiGraph, not {type(graph).__name__}.")
    if len(graph) == 0:
        return {None: "the graph has no nodes"}
    return _by_node([*_shape_faults(graph), *_role_faults(graph)])


def check_hlc(graph: nx.DiGraph[Hashable], subject: str = "The model") -> None:
    """Raise unless `is_hlc`, with the first fault."""
    for node, reason in hlc_violations(graph).items():
        fault = reason if node is None else f"{node!r} {reason}"
        raise ValueError(f"{subject} must be one tree with observed leaves and latent internal nodes, but {fault}.")


def is_regular(network: DAG, cardinalities: Cardinalities | None = None) -> bool:
    """Whether this is an HLC model in which no latent has more states than its neighbours can tell apart.

    A latent's limit is the product of its neighbours' cardinalities, leaving out the largest. It must stay below the
    limit if it has only two neighbours and either is latent.

    Parameters
    ----------
    network
        A pgmpy network whose latents are marked.
    cardinalities
        The numbers of states that an unfitted model lacks, such as `data.nunique()`.

    Returns
    -------
    bool
        True if so. `regularity_violations` gives the reasons if not.

    Examples
    --------
    Three binary columns can tell apart at most four classes:

    >>> from pgm_hlc import HLCModel
    >>> columns = {"A": 2, "B": 2, "C": 2}
    >>> [is_regular(HLCModel.latent_class(list(columns), n_classes), columns) for n_classes in (4, 5)]
    [True, False]
    """
    return not regularity_violations(network, cardinalities)


def regularity_violations(network: DAG, cardinalities: Cardinalities | None = None) -> Violations:
    """Why `is_regular` fails, by node.

    Parameters
    ----------
    network
        A pgmpy network whose latents are marked.
    cardinalities
        The numbers of states that an unfitted model lacks, such as `data.nunique()`.

    Returns
    -------
    dict
        The reason for each offending node. It is empty if the condition holds.
    """
    return hlc_violations(network) or _by_node(_regularity_faults(network, all_cardinalities(network, cardinalities)))


def is_strong_dependence(network: DAG) -> bool:
    """Whether this is an HLC model in which each state of a parent points to a state of its own in every child.

    That is, no node has fewer states than its parent, the *major component* (largest probability) of each conditional
    distribution is above 0.5, and no two in a table fall on the same state. The root's marginal is exempt.

    Parameters
    ----------
    network
        A fitted pgmpy network whose latents are marked.

    Returns
    -------
    bool
        True if so. `strong_dependence_violations` gives the reasons if not.

    Examples
    --------
    >>> from pgm_hlc.study import strong_dependence_model
    >>> is_strong_dependence(strong_dependence_model(level=1, seed=0))
    True
    """
    return not strong_dependence_violations(network)


def strong_dependence_violations(network: DAG) -> Violations:
    """Why `is_strong_dependence` fails, by node.

    Parameters
    ----------
    network
        A fitted pgmpy network whose latents are marked.

    Returns
    -------
    dict
        The reason for each offending node. It is empty if the condition holds.
    """
    return hlc_violations(network) or _by_node(
        (node, reason) for node, table in _conditional_tables(network).items() for reason in _dependence_faults(table)
    )


def dependence_level(network: DAG) -> int | None:
    """The level of the weakest major component, or None without strong dependence.

    Levels 1 to 5 start at 0.5, 0.6, 0.7, 0.8 and 0.9. `weakest_components` shows which nodes hold the level down.

    Parameters
    ----------
    network
        A fitted pgmpy network whose latents are marked.

    Returns
    -------
    int or None
        The level, from 1 to 5.

    Examples
    --------
    >>> from pgm_hlc.study import strong_dependence_model
    >>> dependence_level(strong_dependence_model(level=4, seed=0))
    4
    """
    if not is_strong_dependence(network):
        return None
    return bisect_right(_LEVEL_STARTS, min(weakest_components(network).values()))


def weakest_components(network: DAG) -> dict[Hashable, float]:
    """The smallest major component of each node that has a parent, weakest first.

    Parameters
    ----------
    network
        A fitted pgmpy network in which no node has more than one parent.

    Returns
    -------
    dict
        For each such node, the least over its parent's states of the largest probability given that state.
    """
    weakest = {node: float(_major_components(table).min()) for node, table in _conditional_tables(network).items()}
    return dict(sorted(weakest.items(), key=lambda entry: entry[1]))


def state_limit(neighbour_cards: Collection[int]) -> int:
    """The most states that a latent with such neighbours can make use of."""
    return math.prod(neighbour_cards) // max(neighbour_cards)


def is_redundant(card: int, neighbour_cards: Collection[int], has_latent_neighbour: bool) -> bool:
    """Whether a latent sits between two nodes that a direct edge would join just as well."""
    return len(neighbour_cards) == 2 and has_latent_neighbour and card >= state_limit(neighbour_cards)


def all_cardinalities(network: DAG, supplied: Cardinalities | None) -> dict[Hashable, int]:
    """Every node's number of states: the network's own, else the supplied one, else an `HLCModel`'s default."""
    if beyond := find_beyond_tables(network):
        raise ValueError(f"Regularity is defined for one table per node, which a model with {listing(beyond)} is not.")
    defaults = getattr(network, "latent_card", {})
    cards = defaults | dict({} if supplied is None else supplied) | read_cardinalities(network)
    if unknown := [node for node in network if cards.get(node, 0) < 1]:
        raise ValueError(
            f"The number of states of {listing(unknown)} is not known. Fit the model first, or pass cardinalities: "
            "data.nunique() gives those of the columns."
        )
    # Python's integers, because numpy's overflow in a product over many neighbours.
    return {node: int(cards[node]) for node in network}


def _by_node(faults: Iterable[tuple[Hashable, str]]) -> Violations:
    reasons = defaultdict(list)
    for node, reason in faults:
        reasons[node].append(reason)
    return {node: "; ".join(reasons[node]) for node in reasons}


def _shape_faults(graph: nx.DiGraph[Hashable]) -> _Faults:
    roots = [node for node in graph if graph.in_degree(node) == 0 and graph.out_degree(node) > 0]
    for node in roots[1:]:
        yield node, f"is a root besides {roots[0]!r}, but a tree has only one"
    for node in graph:
        if graph.degree(node) == 0:
            yield node, "is joined to no other node"
        if graph.in_degree(node) > 1:
            yield node, f"has more than one parent ({listing(graph.predecessors(node))})"
    for component in nx.strongly_connected_components(graph):
        yield from ((node, "lies on a cycle") for node in component if len(component) > 1 or graph.has_edge(node, node))


def _role_faults(graph: nx.DiGraph[Hashable]) -> _Faults:
    latents = getattr(graph, "latents", None)
    if latents is None:
        return
    for node in graph:
        if graph.out_degree(node) == 0 and node in latents:
            yield node, "is a leaf, but is latent"
        if graph.out_degree(node) > 0 and node not in latents:
            yield node, "has children, but is not marked as latent"


def _regularity_faults(network: DAG, cards: Cardinalities) -> _Faults:
    latents = network.latents
    for node in filter(latents.__contains__, network):
        neighbours = list(nx.all_neighbors(network, node))
        neighbour_cards = [cards[neighbour] for neighbour in neighbours]
        limit = state_limit(neighbour_cards)
        if is_redundant(cards[node], neighbour_cards, not latents.isdisjoint(neighbours)):
            yield node, f"adds nothing between {listing(neighbours)}: it has {cards[node]} states, not under {limit}"
        elif cards[node] > limit:
            yield node, f"has {cards[node]} states, but its neighbours can tell apart at most {limit}"


def _conditional_tables(network: DAG) -> dict[Hashable, Floats]:
    schema, tables = read_network(network)
    children = [node for node, parent in schema.parents.items() if parent is not None]
    return {node: schema.tree.table(tables, schema.number[node]) for node in children}


def _major_components(table: Floats) -> Floats:
    majors: Floats = table.max(axis=1)
    return majors.round(_DECIMALS)


def _dependence_faults(table: Floats) -> Iterator[str]:
    parent_card, card = table.shape
    majors = _major_components(table)
    # A weak distribution can have tied components, so only the strong ones have a place to compare.
    places = table[majors > 0.5].argmax(axis=1)
    if card < parent_card:
        yield f"has fewer states ({card}) than its parent ({parent_card})"
    if len(places) < parent_card:
        yield f"has a major component of {majors.min():g}, which is not above 0.5"
    if len(set(places)) < len(places):
        yield "has the same most probable state under different states of its parent"
