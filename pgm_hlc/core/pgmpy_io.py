"""Networks and their CPDs to fits, and back.

A model that is one table for each node keeps its fit in pgmpy's `TabularCPD`s, which users may edit. Any other keeps it
in `NodeDistribution`s. The rest of the library gets a `Fit` either way.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain
from numbers import Integral
from typing import Any, NamedTuple, Self, TypeAlias

import networkx as nx
import numpy as np
import pandas as pd
from pgmpy.base import DAG
from pgmpy.factors.discrete import TabularCPD
from pgmpy.utils.compat_fns import to_numpy

from ..data.columns import Column, Labels
from ..support.arrays import Floats, Ints
from ..support.limits import MAX_STATES, check_n_nodes
from ..support.wording import listing, plain, suggestion
from .declarations import NOTHING_DECLARED, Declarations, read_declarations
from .fit import Fit
from .provenance import FittedCPD, Provenance, Provenances, read_provenances
from .schema import Schema, ordinal_columns

# The node attribute that holds a latent's declared number of states.
LATENT_CARD = "latent_card"
DEFAULT_LATENT_CARD = 2

# pgmpy's `check_model` lets a distribution's sum be this far from 1.
_SUM_TOLERANCE = 0.01


def read_parents(network: DAG) -> dict[Hashable, Hashable | None]:
    """Return each node's parent, parents first. Raises unless the network is a forest."""
    if len(network) == 0:
        raise ValueError("The network has no nodes. Add its edges first.")
    check_n_nodes(len(network))
    for node, n_parents in network.in_degree:
        if n_parents > 1:
            raise ValueError(
                f"Node {node!r} has {n_parents} parents ({listing(network.predecessors(node))}), but in a tree every "
                "node has at most one. For other graphs, use pgmpy's DiscreteEM."
            )
    order = [node for node, n_parents in network.in_degree if n_parents == 0]
    for node in order:
        order.extend(network.successors(node))
    return {node: next(network.predecessors(node), None) for node in order}


def check_nodes(known: Collection[Hashable], nodes: Iterable[Hashable], argument: str) -> None:
    for node in nodes:
        if node not in known:
            raise ValueError(f"{argument} names {node!r}, which is not in the model.{suggestion(node, known)}")


def find_beyond_tables(network: DAG) -> list[str]:
    """Return the keywords for which a network cannot hold its fit in `TabularCPD`s."""
    return read_declarations(network).beyond_tables


def check_cpd_kind(network: DAG, cpd: object) -> None:
    """Raise unless the network holds its fit in CPDs of this kind."""
    keywords = find_beyond_tables(network)
    if keywords and not isinstance(cpd, NodeDistribution):
        raise ValueError(f"A model with {listing(keywords)} gets its distributions only from a fit.")
    if not keywords and not isinstance(cpd, TabularCPD):
        raise ValueError(f"Only a TabularCPD can be added, not {type(cpd).__name__}.")


def read_cpds(network: DAG) -> dict[Hashable, TabularCPD]:
    """Return the tables that a network has so far, by node."""
    cpds = getattr(network, "cpds", ())
    nodes = set(network)
    return {cpd.variable: cpd for cpd in cpds if isinstance(cpd, TabularCPD) and cpd.variable in nodes}


def read_distributions(network: DAG) -> dict[Hashable, Cpd]:
    """Return the same for CPDs of either kind."""
    cpds = getattr(network, "cpds", ())
    nodes = set(network)
    return {
        cpd.variable: cpd for cpd in cpds if isinstance(cpd, TabularCPD | NodeDistribution) and cpd.variable in nodes
    }


def read_inherited(network: DAG) -> dict[Hashable, Cpd]:
    """Return the CPDs of the model that this one was built from, which say what its classes and its scales mean."""
    return {node: cpd for node, cpd in getattr(network, "_inherited", {}).items() if node in network}


def read_states(cpd: Cpd) -> dict[Hashable, list[Any]]:
    """Return the states of each variable in a CPD."""
    return {
        node: [plain(state) for state in cpd.state_names.get(node, range(card))]
        for node, card in zip(cpd.variables, cpd.cardinality, strict=True)
    }


def read_scores(cpd: Cpd) -> tuple[int, ...] | None:
    """Return the places of an ordinal column's states on its scale, or None if they are one step apart."""
    if isinstance(cpd, NodeDistribution):
        return cpd.fit.schema.column_of[cpd.variable].scores
    places = getattr(cpd, "places", None)
    if places is None:
        return None
    states = read_states(cpd)[cpd.variable]
    is_edited = states != list(places)
    return None if is_edited or list(places.values()) == list(range(len(states))) else tuple(places.values())


def has_order(cpd: Cpd) -> bool:
    """Return whether it is that of an ordinal column. Any other lists its states in an order that means nothing."""
    if isinstance(cpd, NodeDistribution):
        return cpd.fit.schema.column_of[cpd.variable].is_ordered
    return getattr(cpd, "places", None) is not None


def read_cardinalities(network: DAG) -> dict[Hashable, int]:
    """Return the numbers of states that a network knows: those of its CPDs, and else those declared for its latents."""
    declared = {node: card for node, card in network.nodes(data=LATENT_CARD) if card is not None}
    return declared | {
        cpd.variable: int(cpd.cardinality[0]) for cpd in getattr(network, "cpds", ()) if cpd.variable in network
    }


def read_latent_cardinalities(network: DAG) -> dict[Hashable, int]:
    """Return those of the latents alone, with the default for any that the network does not know."""
    cards = read_cardinalities(network)
    latents = network.latents
    return {node: cards.get(node, DEFAULT_LATENT_CARD) for node in network if node in latents}


def read_latent_card(latent_card: Any, latents: Collection[Hashable]) -> dict[Hashable, int]:
    """Check a `latent_card` argument, which is None, one count for all latents, or a count for each of some."""
    if latent_card is None:
        return {}
    cards = latent_card if isinstance(latent_card, Mapping) else dict.fromkeys(latents, latent_card)
    for node, card in cards.items():
        if node not in latents:
            raise ValueError(
                f"latent_card names {node!r}, which is not a latent.{suggestion(node, latents)} "
                f"The latents are: {listing(sorted(latents, key=str)) or 'none'}."
            )
        if isinstance(card, bool) or not isinstance(card, Integral) or not 1 <= int(card) <= MAX_STATES:
            raise ValueError(f"latent_card for {node!r} must be a whole number from 1 to {MAX_STATES:,}, not {card!r}.")
    return {node: int(card) for node, card in cards.items()}


def read_cpd_table(cpd: TabularCPD, schema: Schema, source: str) -> Floats:
    """Return a CPD as a checked (parent state, state) matrix, in the schema's order of states."""
    [scope] = map(_Scope, *_read_scopes([cpd]))
    table: Floats = _values(cpd).take(_entry_order(scope, schema, source)).astype(np.float64)
    if not ((table >= 0).all() and (abs(table.sum(axis=1) - 1) <= _SUM_TOLERANCE).all()):
        raise ValueError(
            f"The table for {cpd.variable!r} in {source} is not a probability table: "
            "each column must hold numbers that sum to 1."
        )
    return table


def read_network(network: DAG) -> tuple[Schema, Floats]:
    """Return a fitted tree-shaped network as names and tables."""
    if beyond := find_beyond_tables(network):
        raise ValueError(
            f"This needs a network with one table for each node, which a model with {listing(beyond)} is not. "
            "Where it is one for a given group or given covariates, model.to_network(given) returns that."
        )
    cpds = read_cpds(network)
    edges: tuple[tuple[Any, ...], ...] = tuple((node, type(node), *children) for node, children in network.adjacency())
    scopes = _read_scopes(cpds.values())
    kinds = tuple(map(type, chain.from_iterable(chain.from_iterable(scopes[-1]))))
    schema, order = _lay_out(edges, frozenset(network.latents), scopes, kinds)
    values = [_values(cpds[node]) for node in schema.nodes]
    tables = np.concatenate(values, axis=None, dtype=np.float64).take(order)
    sums = np.add.reduceat(tables, schema.tree.distribution_at[:-1])
    if not (tables.min() >= 0 and abs(sums - 1).max() <= _SUM_TOLERANCE):
        for node in schema.nodes:
            read_cpd_table(cpds[node], schema, "the model")
    return schema, tables


def read_fit(network: DAG) -> Fit:
    """Raises unless the network is fitted. Rounded tables, which pgmpy accepts, are made to sum to 1."""
    declared = read_declarations(network)
    if declared.beyond_tables:
        cpds = getattr(network, "cpds", ())
        parents = {node: next(iter(above), None) for node, above in network.pred.items()}
        if not cpds or not isinstance(cpds[0], NodeDistribution) or cpds[0].fit.parents != parents:
            raise ValueError("The model is not fitted, or its tree has changed since. Fit it first.")
        return cpds[0].fit
    schema, tables = read_network(network)
    tables = schema.tree.normalize(tables)
    if declared is NOTHING_DECLARED:
        return Fit(schema, tables, read_provenances(network))
    scores = tuple((cpd.variable, read_scores(cpd)) for cpd in network.cpds if getattr(cpd, "places", None))
    fit = _declared_fit(_declaring(schema, declared, scores), tables.tobytes())
    return replace(fit, provenances=read_provenances(network))


@lru_cache(maxsize=8)
def _declaring(
    schema: Schema, declarations: Declarations, scores: tuple[tuple[Hashable, tuple[int, ...] | None], ...]
) -> Schema:
    scores_of = dict(scores)
    ordinal = {node: Labels(schema.states[node], True, scores_of.get(node)) for node in ordinal_columns(declarations)}
    return replace(schema, column_of={**schema.column_of, **ordinal}, declarations=declarations)


@lru_cache(maxsize=8)
def _declared_fit(schema: Schema, table_bytes: bytes) -> Fit:
    """Remembered, since finding the coefficients of ordinal tables takes longer than a small prediction."""
    tree = schema.specification.tree
    tables = np.frombuffer(table_bytes)
    [entries] = tree.entries_by_group
    shared = np.empty(tree.n_entries)
    shared[entries] = tables
    differs = ~np.isclose(shared[entries], tables)
    if differs.any():
        tie = schema.declarations.tie_of(schema.nodes[schema.tree.node_of_entry[differs.argmax()]])
        raise ValueError(f"The tied nodes {listing(tie)} have different tables. Give them the same one, or refit.")
    return Fit.of_tables(schema, shared)


def write_cpds(fit: Fit, nodes: Sequence[Hashable]) -> list[Cpd]:
    """Return the CPDs by which a network holds a fit."""
    if fit.schema.declarations.beyond_tables:
        return [NodeDistribution(node, fit) for node in nodes]
    return write_tables(fit.schema, fit.distribution.tables(), nodes, fit.provenances)


def write_tables(
    schema: Schema, tables: Floats, nodes: Sequence[Hashable], provenances: Provenances | None = None
) -> list[TabularCPD]:
    """Return new CPDs for `nodes`."""
    cpds = []
    provenances = provenances or {}
    for node in nodes:
        table = schema.tree.table(tables, schema.number[node])
        parent = schema.parents[node]
        evidence = {} if parent is None else {"evidence": [parent], "evidence_card": [len(table)]}
        names = {variable: list(schema.states[variable]) for variable in (node, parent) if variable is not None}
        column = schema.column_of[node]
        kind = FittedCPD if node in provenances or column.is_ordered else TabularCPD
        cpd = kind(node, table.shape[1], table.T, state_names=names, **evidence)
        if node in provenances:
            cpd.provenance = provenances[node]
        if column.is_ordered:
            cpd.places = dict(zip(names[node], column.scores or range(len(names[node])), strict=True))
        cpds.append(cpd)
    return cpds


def relabel_table(cpd: TabularCPD, names: Mapping[Any, Hashable], states: Mapping[Any, Sequence[Any]]) -> TabularCPD:
    """Return a copy with other `names` and `states` for some of its variables."""
    table = cpd.copy()
    labels = {names.get(node, node): list(states.get(node, table.state_names[node])) for node in table.variables}
    table.variables = list(labels)
    table.variable = table.variables[0]
    table.store_state_names(table.variables, table.cardinality, labels)
    if getattr(table, "places", None):  # An ordinal column keeps its steps.
        table.places = dict(zip(labels[table.variable], table.places.values(), strict=True))
    return table


def relabel_cpds(cpds: Mapping[Hashable, Cpd], classes: Mapping[Hashable, Sequence[Any]]) -> dict[Hashable, Cpd]:
    """Return copies in which some latents have other names for their classes."""
    fits = {cpd.fit for cpd in cpds.values() if isinstance(cpd, NodeDistribution)}
    relabelled = {fit: replace(fit, schema=fit.schema.with_states(classes)) for fit in fits}
    return {
        node: NodeDistribution(node, relabelled[cpd.fit])
        if isinstance(cpd, NodeDistribution)
        else relabel_table(cpd, {}, classes)
        for node, cpd in cpds.items()
    }


def scale_as_cpd(node: Hashable, column: Column) -> TabularCPD:
    """Return a uniform table with no parent, which says only what an ordinal column's scale is."""
    schema = Schema({node: None}, {node: column}, ())
    [cpd] = write_tables(schema, schema.tree.normalize(np.ones(len(column.states))), [node])
    return cpd


@dataclass(frozen=True, eq=False, repr=False)
class NodeDistribution:
    """A node's fitted distribution, in a model that is more than one table for each node. It cannot be edited."""

    variable: Hashable
    fit: Fit

    @property
    def variables(self) -> list[Hashable]:
        """The node and its parent, as in pgmpy."""
        return [node for node in (self.variable, self.fit.parents[self.variable]) if node is not None]

    @property
    def state_names(self) -> dict[Hashable, list[Any]]:
        return {node: list(self.fit.schema.states[node]) for node in self.variables}

    @property
    def cardinality(self) -> list[int]:
        return [len(states) for states in self.state_names.values()]

    @property
    def provenance(self) -> Provenance:
        return self.fit.provenances.get(self.variable, Provenance())

    def copy(self) -> Self:
        return self

    def to_dataframe(self) -> pd.DataFrame:
        """Its rows of `LatentTreeModel.parameters`."""
        table = self.fit.parameters()
        growth = self.fit.schema.declarations.growth_of.get(self.variable)
        own = [self.variable] if growth is None else [self.variable, growth.waves]
        return table[[node in own for node in table["node"]]].reset_index(drop=True)

    def __repr__(self) -> str:
        return f"<NodeDistribution of {self.variable!r}>"

    def __str__(self) -> str:
        return self.to_dataframe().to_string(index=False)


Cpd: TypeAlias = TabularCPD | NodeDistribution


class _Scope(NamedTuple):
    """All of a CPD but its numbers."""

    variables: tuple[Hashable, ...]
    shape: tuple[int, ...]
    named: tuple[Hashable, ...]  # the variables whose states have names
    names: tuple[tuple[Any, ...], ...]  # of their states

    def states(self, axis: int) -> list[Any]:
        names = dict(zip(self.named, self.names, strict=True))
        return list(map(plain, names.get(self.variables[axis], range(self.shape[axis]))))


def _read_scopes(cpds: Collection[TabularCPD]) -> tuple[tuple[Any, ...], ...]:
    """Return each field of `_Scope`, for all CPDs at once. That is faster, and every prediction reads them."""
    names = [cpd.state_names for cpd in cpds]
    return (
        tuple([tuple(cpd.variables) for cpd in cpds]),
        tuple([cpd.values.shape for cpd in cpds]),
        tuple(map(tuple, names)),
        tuple([tuple(map(tuple, each.values())) for each in names]),
    )


@lru_cache(maxsize=8)
def _lay_out(
    edges: tuple[tuple[Any, ...], ...],
    latents: frozenset[Hashable],
    scopes: tuple[tuple[Any, ...], ...],
    _: tuple[type, ...],  # of the states, which tell apart those that are equal, as 1 and True are
) -> tuple[Schema, Ints]:
    """Return the schema, and the order of its entries among the CPDs' values.

    Checking the names takes longer than most predictions, so the result is remembered. It depends on the arguments
    alone, and so cannot go stale.
    """
    graph: nx.DiGraph[Hashable] = nx.DiGraph()
    graph.add_nodes_from(node for node, *_ in edges)
    graph.add_edges_from((node, child) for node, _, *children in edges for child in children)
    parents = read_parents(graph)
    scope_of = {scope.variables[0]: scope for scope in map(_Scope, *scopes)}
    if absent := [node for node in parents if node not in scope_of]:
        raise ValueError(f"The model has no table for {listing(absent)}. Fit it first, or add the CPDs.")
    schema = Schema.of_states(parents, {node: scope_of[node].states(0) for node in parents}, latents)
    orders = [_entry_order(scope_of[node], schema, "the model") for node in parents]
    return schema, np.concatenate(orders, axis=None) + schema.tree.entries_of(schema.tree.table_at[:-1])


def _entry_order(scope: _Scope, schema: Schema, source: str) -> Ints:
    """Where each entry of the (parent state, state) table is among the CPD's values."""
    node, *given = scope.variables
    parent = schema.parents[node]
    parents = [] if parent is None else [parent]
    where = f"The table for {node!r} in {source}"
    if given != parents:
        raise ValueError(f"{where} has the parents {given}, but the network gives it {parents}.")
    places = np.arange(math.prod(scope.shape)).reshape(scope.shape)
    for axis, variable in enumerate(scope.variables):
        states = scope.states(axis)
        wanted = list(schema.states[variable])
        if len(states) != places.shape[axis] or (states != wanted and set(states) != set(wanted)):
            raise ValueError(
                f"{where} gives {variable!r} the states {listing(states)}, but they are {listing(wanted)}. "
                "Build the TabularCPD with matching state_names."
            )
        if states != wanted:
            places = places.take([states.index(state) for state in wanted], axis=axis)
    return places.reshape(len(places), -1).T


def _values(cpd: TabularCPD) -> np.ndarray[Any, Any]:
    # pgmpy's conversion looks for torch among the installed packages at every call.
    return cpd.values if isinstance(cpd.values, np.ndarray) else np.asarray(to_numpy(cpd.values))
