"""What a model takes over from the fitted one that it was built from: the meaning of its classes and its scales."""

from collections.abc import Hashable, Mapping
from itertools import groupby
from typing import Any

from pgmpy.base import DAG

from ..core.declarations import Declarations, read_declarations
from ..core.entries import AUXILIARY, CATEGORIES, EARLIER_FIT, LEARNED, ORDERED, TWO_STEP
from ..core.pgmpy_io import (
    Cpd,
    read_distributions,
    read_inherited,
    read_latent_cardinalities,
    read_states,
    scale_as_cpd,
)
from ..core.provenance import recall_record
from ..data.columns import Column, Labels
from ..data.formula_syntax import parse
from ..estimators.class_names import are_names
from ..estimators.schemas import recall_levels, recall_scales
from ..support.alerts import SpecificationWarning, warn
from ..support.options import option
from ..support.wording import listing
from .layouts import name_upper
from .second_steps import is_in_the_model


def inherit(model: DAG, source: Any) -> dict[Hashable, Cpd]:
    """Note in `model` what it keeps of `source`, and return copies of the CPDs for its first fit to compare with."""
    if not isinstance(source, DAG):
        return {}
    model.graph.pop(CATEGORIES, None)
    if categories := {text: levels for text, levels in recall_levels(source, {}).items() if levels}:
        model.graph[CATEGORIES] = categories
    if record := recall_record(source):
        model.graph[EARLIER_FIT] = record
    auxiliary = model.graph.get(AUXILIARY, {})
    if isinstance(auxiliary.get("covariates"), str) and is_in_the_model(auxiliary["covariates"], source):
        # They were never meant for a second step, so they must not become one if the new model lacks them.
        model.graph[AUXILIARY] = {name: auxiliary[name] for name in auxiliary if name not in ("covariates", TWO_STEP)}
    cards = read_latent_cardinalities(model)
    cpds = read_inherited(source) | read_distributions(source)
    for latent, card in cards.items():
        if latent in cpds and len(read_states(cpds[latent])[latent]) != card:
            model.nodes[latent].pop(ORDERED, None)
    if read_declarations(model).waves != read_declarations(source).waves:
        _keep_one_order(model, cards, cpds)
    return {node: cpd.copy() for node, cpd in cpds.items()}


def _keep_one_order(model: DAG, cards: Mapping[Hashable, int], cpds: Mapping[Hashable, Cpd]) -> None:
    """Let new waves that have no names follow one that has, or else the first with an order. Each had its own."""
    for card, run in groupby(read_declarations(model).waves, cards.__getitem__):
        waves = list(run)
        earlier = {wave: list(read_states(cpds[wave])[wave]) for wave in waves if wave in cpds}
        named = [wave for wave, classes in earlier.items() if len(classes) == card and are_names(classes)]
        ordered = [wave for wave in waves if model.nodes[wave].get(ORDERED)]
        for wave in set(ordered).difference(named or ordered[:1]):
            del model.nodes[wave][ORDERED]


def add_level(model: DAG) -> None:
    """Put a latent for the clusters above a root that classifies rows, so that its classes keep their meaning."""
    latents = model.latents
    roots = [root for root in model.get_roots() if root in latents]
    if any(_classifies_rows(model, root) for root in roots):
        upper = name_upper(model)
        model.add_edges_from((upper, root) for root in roots)
        model.latents = {upper, *latents}


def _classifies_rows(model: DAG, root: Hashable) -> bool:
    """Return False for a root that was only written above other latents, as that of the clusters is."""
    has_columns = not model.latents.issuperset(model.successors(root))
    return has_columns or LEARNED in model.graph or bool(model.nodes[root].get(ORDERED))


def recall_ordinal_columns(network: DAG) -> dict[Hashable, Labels]:
    """Return the states and the steps of each ordinal column whose scale a network knows, fitted or not."""
    scales = recall_scales(network, read_declarations(network))
    return {node: Labels(states, True, scales.earlier_scores.get(node)) for node, states in scales.earlier.items()}


def recall_orders(network: DAG) -> dict[Hashable, list[Any]]:
    """Return the answers of each column whose order means something. Points that nobody chose get stand-in labels."""
    marked = {
        node: read_states(cpd)[node]
        for node, cpd in read_distributions(network).items()
        if network.nodes[node].get(ORDERED) and node not in network.latents
    }
    return marked | {node: column.whole_scale for node, column in recall_ordinal_columns(network).items()}


def recall_categories(model: DAG) -> dict[str, list[Any]]:
    """Return the factors of a model's formulas that its next fit will keep as categories, with those."""
    levels = recall_levels(model, {})
    factors = (factor for formula in read_declarations(model).formulas.values() for factor in parse(formula).factors)
    return {factor.text: own for factor in factors if (own := levels.get(factor.text))}


def inherit_scales(model: Any, columns: Mapping[Hashable, Column]) -> None:
    """Let the first fit of `model` keep the scales of some ordinal columns."""
    model._inherited = {node: scale_as_cpd(node, column) for node, column in columns.items()}


def warn_of_untied_waves(before: Declarations, after: Declarations) -> None:
    """Warn if new ties replace those of a transition model, which its builder made and its user never listed."""
    lost = [tie for tie in before.tied if not set(tie) <= set(after.tie_of(tie[0]))] if before.waves else []
    if lost:
        warn(
            f"{option('tied')} replaces the model's ties, so the waves no longer share "
            f"{listing([tie[0] for tie in lost])}. To keep those ties, list them too.",
            SpecificationWarning,
        )
