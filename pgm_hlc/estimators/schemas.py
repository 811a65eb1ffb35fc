"""The schema of a fit, from the network, the data and the states that the user gave."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from pgmpy.base import DAG

from ..core.builder import BuiltSchema, build_schema
from ..core.declarations import check_declarations
from ..core.pgmpy_io import read_cardinalities, read_parents
from ..data.frames import StateChoice
from ..data.parts import Dataset
from ..support.wording import listing
from .given import StateLists, agree_on_cards, read_state_names, split_cards


def learn_schema(
    state_names: Any,
    latent_card: Any,
    network: DAG,
    dataset: Dataset,
    given: StateLists,
    initial: StateLists,
    earlier: StateLists,
    earlier_scores: Mapping[Hashable, Sequence[int] | None] | None = None,
) -> BuiltSchema:
    """Return the schema of a fit, and the rows that it was learnt from.

    The states in the user's tables (`given`), in `init_cpds` (`initial`) and in the model (`earlier`) lend their names
    and their order. An ordinal column also keeps the steps that it had.
    """
    parents = read_parents(network)
    declared = check_declarations(network)
    named = read_state_names(state_names, network)
    latent_card, column_card = split_cards(latent_card, parents.keys() - network.latents)
    cards = agree_on_cards(network.latents, latent_card, named, initial, read_cardinalities(network), earlier)
    known = earlier | given | named
    classes = {node: known.get(node) or list(range(card)) for node, card in cards.items()}
    choice = StateChoice(named, given, earlier, earlier_scores=earlier_scores or {})
    built = build_schema(dataset, parents, classes, declared, choice)
    states = built.schema.states
    if wrong := [node for node, card in column_card.items() if node in declared.numeric or card != len(states[node])]:
        raise ValueError(f"latent_card names {listing(wrong)}, not latent and with another number of states.")
    return built
