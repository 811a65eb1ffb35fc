"""What a user declares about the nodes, in arguments or in tables: their states, and how many."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_hashable
from pgmpy.base import DAG
from pgmpy.factors.discrete import TabularCPD

from ..core.pgmpy_io import DEFAULT_LATENT_CARD, Cpd, NodeDistribution, check_nodes, read_latent_card, read_states
from ..core.transfer import Cpds
from ..support.wording import plain

StateLists = dict[Hashable, list[Any]]


def read_init_cpds(init_cpds: Any, network: DAG) -> dict[Hashable, Cpd]:
    if init_cpds is None or (isinstance(init_cpds, str) and init_cpds in ("random", "uniform")):
        return {}
    if not isinstance(init_cpds, Mapping):
        raise ValueError(f"init_cpds must be 'random', 'uniform' or a dict from node to TabularCPD, not {init_cpds!r}.")
    check_nodes(network, init_cpds, "init_cpds")
    for node, cpd in init_cpds.items():
        if not isinstance(cpd, TabularCPD | NodeDistribution) or cpd.variable != node:
            raise ValueError(f"init_cpds[{node!r}] must be a TabularCPD for {node!r}, not {cpd!r}.")
    return dict(init_cpds)


def read_fixed(fixed: Any, network: DAG) -> list[Hashable]:
    if isinstance(fixed, Iterator):  # a second fit would find it empty
        raise ValueError(f"fixed must be a list of nodes, not {fixed!r}.")
    is_one = isinstance(fixed, str) or fixed in network or not np.iterable(fixed)
    nodes = [] if fixed is None else [fixed] if is_one else list(fixed)
    check_nodes(network, nodes, "fixed")
    return nodes


def read_state_names(state_names: Any, network: DAG) -> StateLists:
    """Return the states that the user named for nodes. As in pgmpy, names for other columns are welcome."""
    if not isinstance(state_names, Mapping | None):
        raise ValueError(f"state_names must be a dict from node to its list of states, not {state_names!r}.")
    named = {}
    for node, states in (state_names or {}).items():
        if node in network:
            labels = [] if isinstance(states, str) or not np.iterable(states) else list(states)
            named[node] = [plain(label) for label in pd.Series(labels, dtype=object).dropna()]  # unique() lists gaps
            if not named[node] or not all(map(is_hashable, labels)) or len(set(named[node])) < len(named[node]):
                raise ValueError(f"state_names for {node!r} must be a list of different labels, not {states!r}.")
    return named


def states_in(cpds: Cpds) -> StateLists:
    """Return the states that some CPDs name. A variable's own CPD decides over its children's."""
    mentioned = {node: read_states(cpd) for node, cpd in cpds.items()}
    as_parent = {variable: states for scope in mentioned.values() for variable, states in scope.items()}
    return as_parent | {node: scope[node] for node, scope in mentioned.items()}


def split_cards(latent_card: Any, columns: set[Hashable]) -> tuple[Any, dict[Hashable, Any]]:
    """Return the counts of the latents and those of the columns. pgmpy scripts often list both in `latent_card`."""
    if not isinstance(latent_card, Mapping):
        return latent_card, {}
    of_columns = {node: card for node, card in latent_card.items() if node in columns}
    return {node: card for node, card in latent_card.items() if node not in columns}, of_columns


def agree_on_cards(
    latents: set[Hashable],
    latent_card: Any,
    named: StateLists,
    initial: StateLists,
    declared: Mapping[Hashable, int],
    usual: StateLists,
) -> dict[Hashable, int]:
    sources = {
        "latent_card": read_latent_card(latent_card, latents),
        "state_names": {node: len(states) for node, states in named.items()},
        "init_cpds": {node: len(states) for node, states in initial.items()},
        "the model": {node: len(states) for node, states in usual.items()} | dict(declared),
    }
    cards = {}
    for node in latents:
        claims = {source: counts[node] for source, counts in sources.items() if node in counts}
        if len(set(claims.values())) > 1:
            disagreement = ", but ".join(f"{card} in {source}" for source, card in claims.items())
            raise ValueError(
                f"The number of states of {node!r} is {disagreement}. "
                "Make them agree. To change a model's number of states, build a new model."
            )
        cards[node] = next(iter(claims.values()), DEFAULT_LATENT_CARD)
    return cards
