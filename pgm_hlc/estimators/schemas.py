"""The schema of a fit, from the network, the data and the states that the user gave."""

from collections.abc import Collection, Hashable
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

from pgmpy.base import DAG

from ..core.builder import BuiltSchema, build_schema
from ..core.declarations import Declarations, check_declarations
from ..core.entries import CATEGORIES, ORDERED
from ..core.pgmpy_io import (
    NodeDistribution,
    has_order,
    read_cardinalities,
    read_distributions,
    read_inherited,
    read_parents,
    read_scores,
    read_states,
)
from ..core.schema import ordinal_columns
from ..core.transfer import Cpds
from ..data.formulas import NO_LEVELS, FactorLevels, levels_of
from ..data.frames import StateChoice
from ..data.parts import Dataset
from ..support.wording import listing
from .class_names import ClassSources, choose_classes
from .given import StateLists, agree_on_cards, read_state_names, split_cards, states_in
from .priors import read_priors


class KnownCpds(NamedTuple):
    """The distributions that a fit finds beside the data, each by node."""

    initial: Cpds  # `init_cpds`
    given: Cpds  # those, and the model's own for the other fixed nodes
    own: Cpds
    inherited: Cpds  # from the model that this one was built from
    fixed: Collection[Hashable]  # those of the given nodes that the fit must keep


def learn_schema(
    state_names: Any, latent_card: Any, network: DAG, dataset: Dataset, cpds: KnownCpds, m_step_estimator: Any
) -> BuiltSchema:
    """Return the schema of a fit, and the rows that it was learnt from.

    The states in `cpds` lend their names and their order. An ordinal column also keeps the steps that it had,
    and a covariate its categories.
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
    classes = choose_classes(cards, ClassSources(named, given, own, inherited), parents, declared)

    # A start that was not ordinal itself says nothing of a scale.
    scaled = {
        node: cpds.given[node] for node in cpds.given.keys() & ordinal_columns(declared) if has_order(cpds.given[node])
    }
    earlier = _ordered_states(network, cpds.inherited, declared) | own | {node: given[node] for node in scaled}
    choice = _with_steps(StateChoice(named, given, earlier), {**cpds.inherited, **cpds.own, **scaled})
    priors_of = partial(read_priors, m_step_estimator)
    built = build_schema(
        dataset,
        parents,
        classes,
        declared,
        choice,
        fixed=cpds.fixed,
        priors_of=priors_of,
        earlier_levels=recall_levels(network, cpds.given) if declared.formulas else NO_LEVELS,
    )
    states = built.schema.states
    if wrong := [node for node, card in column_card.items() if node in declared.numeric or card != len(states[node])]:
        raise ValueError(f"latent_card names {listing(wrong)}, not latent and with another number of states.")
    return built


def recall_scales(network: DAG, declared: Declarations) -> StateChoice:
    """Return the choice of states in which the `declared` ordinal columns keep the scales that a network knows."""
    cpds = read_inherited(network) | read_distributions(network)
    return _with_steps(StateChoice(earlier=_ordered_states(network, cpds, declared)), cpds)


def recall_levels(network: DAG, start: Cpds) -> FactorLevels:
    """Return how covariates were coded before. A start wins over the network's fit, and that over its source's."""
    known = (*read_distributions(network).values(), *start.values())
    designs = (cpd.fit.schema.designs.get(cpd.variable) for cpd in known if isinstance(cpd, NodeDistribution))
    return {**network.graph.get(CATEGORIES, {}), **levels_of(filter(None, designs))}


def _ordered_states(network: DAG, cpds: Cpds, declared: Declarations) -> StateLists:
    """Return those of the ordinal columns. Text that was merely sorted in the CPDs is no order for one."""
    states = states_in(cpds)
    ordered = {}
    for node in cpds.keys() & ordinal_columns(declared):
        if has_order(cpds[node]) or network.nodes[node].get(ORDERED):
            ordered[node] = states[node]
        elif all(isinstance(label, Real) for label in states[node]):
            ordered[node] = sorted(states[node])
    return ordered


def _with_steps(choice: StateChoice, cpds: Cpds) -> StateChoice:
    scores = {node: steps for node, cpd in cpds.items() if (steps := read_scores(cpd))}
    states = {node: read_states(cpds[node])[node] for node in scores}
    return replace(choice, earlier={**choice.earlier, **states}, earlier_scores=scores)
