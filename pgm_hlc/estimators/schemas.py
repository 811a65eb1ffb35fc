"""The schema of a fit, from the network, the data and the states that the user gave."""

from functools import partial
from typing import Any

from pgmpy.base import DAG

from ..core.declarations import check_declarations
from ..core.distributed import Dataset, count_labels, find_states, learn_context
from ..core.pgmpy_io import read_cardinalities, read_parents
from ..core.schema import Schema
from ..data.frames import StateChoice
from ..data.suspects import refuse_sparse_columns, warn_of_constant_columns
from ..families.loglinear import Ordinal
from ..support.wording import listing
from .given import (
    StateLists,
    agree_on_cards,
    read_state_names,
    split_cards,
)


def read_schema(
    state_names: Any,
    latent_card: Any,
    network: DAG,
    dataset: Dataset,
    given: StateLists,
    initial: StateLists,
    earlier: StateLists,
) -> Schema:
    """The states that the user's tables, those in `init_cpds` and the model's own have, lend names and order."""
    parents, latents, declared = read_parents(network), network.latents, check_declarations(network)
    named, columns = read_state_names(state_names, network), [node for node in parents if node not in latents]
    latent_card, column_card = split_cards(latent_card, set(columns))
    cards = agree_on_cards(latents, latent_card, named, initial, read_cardinalities(network), earlier)
    discrete = [name for name in columns if name not in declared.numeric]
    ordinal = {name for name, family in declared.families.items() if isinstance(family, Ordinal)}
    states = find_states(dataset, discrete, StateChoice(named, given, earlier, ordinal), declared.tied)
    # A table for a column declares its states too, as long as it has them all.
    stated = {
        *named,
        *ordinal,
        *(name for name in discrete if set(states[name]) <= set((earlier | given).get(name, ()))),
    }
    refuse_sparse_columns(
        {name: states[name] for name in discrete if name not in stated}, partial(count_labels, dataset)
    )
    warn_of_constant_columns(states)
    known = earlier | given | named
    states |= {node: known.get(node) or list(range(card)) for node, card in cards.items()}
    if wrong := [node for node, card in column_card.items() if card != len(states.get(node, ()))]:
        raise ValueError(f"latent_card names {listing(wrong)}, not latent and with another number of states.")
    return Schema.of(parents, states, latents, declared, learn_context(dataset, declared, columns))
