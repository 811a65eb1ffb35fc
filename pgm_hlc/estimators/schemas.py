"""The schema of a fit, from the network, the data and the states that the user gave."""

from numbers import Real
from typing import Any, NamedTuple

from pgmpy.base import DAG

from ..core.builder import BuiltSchema, build_schema
from ..core.declarations import check_declarations
from ..core.entries import ORDERED
from ..core.pgmpy_io import read_cardinalities, read_parents, read_scores, read_states
from ..core.transfer import Cpds
from ..data.frames import StateChoice
from ..data.parts import Dataset
from ..support.wording import listing
from .given import agree_on_cards, read_state_names, split_cards, states_in


class KnownCpds(NamedTuple):
    """The distributions that a fit finds beside the data, each by node."""

    initial: Cpds  # `init_cpds`
    given: Cpds  # those, and the model's own for the other fixed nodes
    own: Cpds
    inherited: Cpds  # from the model that this one was built from


def learn_schema(state_names: Any, latent_card: Any, network: DAG, dataset: Dataset, cpds: KnownCpds) -> BuiltSchema:
    """Return the schema of a fit, and the rows that it was learnt from.

    The states in `cpds` lend their names and their order. An ordinal column also keeps the steps that it had.
    """
    parents = read_parents(network)
    declared = check_declarations(network)
    latents = network.latents
    named = read_state_names(state_names, network)
    given = states_in(cpds.given)
    own = states_in(cpds.own)
    inherited = states_in(cpds.inherited)

    latent_card, column_card = split_cards(latent_card, parents.keys() - latents)
    cards = agree_on_cards(latents, latent_card, named, states_in(cpds.initial), read_cardinalities(network), own)
    known = {node: states for node, states in inherited.items() if len(states) == cards.get(node)} | own | given | named
    classes = {node: known.get(node) or list(range(card)) for node, card in cards.items()}

    # Text may have been merely sorted in the other model, which is no order for an ordinal column.
    ordered = [
        node
        for node in cpds.inherited.keys() & declared.families.keys()
        if network.nodes[node].get(ORDERED) or all(isinstance(label, Real) for label in inherited[node])
    ]
    earlier = {node: inherited[node] for node in ordered} | own
    scores = {}
    for node, cpd in {**cpds.inherited, **cpds.own, **cpds.given}.items():
        if steps := read_scores(cpd):
            scores[node] = steps
            earlier[node] = read_states(cpd)[node]
    built = build_schema(dataset, parents, classes, declared, StateChoice(named, given, earlier, earlier_scores=scores))
    states = built.schema.states
    if wrong := [node for node, card in column_card.items() if node in declared.numeric or card != len(states[node])]:
        raise ValueError(f"latent_card names {listing(wrong)}, not latent and with another number of states.")
    return built
