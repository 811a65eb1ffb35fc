"""The names and the order of classes, which a fit takes over from the model's earlier distributions."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np
from pgmpy.base import DAG

from ..core.entries import ORDERED
from ..core.pgmpy_io import Cpd, relabel_cpds
from ..core.schema import Schema
from ..core.transfer import Cpds
from ..families.specification import Specification
from ..support.alerts import SpecificationWarning, warn
from ..support.wording import listing
from .class_names import are_names
from .given import states_in
from .schemas import KnownCpds


def recall_meanings(network: DAG, cpds: KnownCpds, schema: Schema, stated: Collection[Hashable]) -> dict[Hashable, Cpd]:
    """Return the earlier CPDs at and below the latents whose classes have names or a chosen order.

    The user has `stated` the names of some latents, which then replace their earlier ones.
    """
    below: set[Hashable] = set()
    for node, parent in schema.parents.items():
        if _has_meaning(network, schema, node) or parent in below:
            below.add(node)
    meanings = {
        node: cpd
        for node, cpd in {**cpds.inherited, **cpds.own}.items()
        if node in below and not any(tied in cpds.given for tied in schema.declarations.tie_of(node))
    }
    renamed = {
        latent: _in_earlier_places(schema.states[latent], earlier)
        for latent, earlier in (states_in(meanings) if stated else {}).items()
        if latent in stated
        and latent in schema.latents
        and len(earlier) == len(schema.states[latent])
        and (are_names(earlier) or network.nodes[latent].get(ORDERED))
    }
    return relabel_cpds(meanings, renamed) if renamed else meanings


def find_following_latents(network: DAG, schema: Schema, given: Cpds) -> set[Hashable]:
    """Return those that are numbered like another wave or group: no name, order or `given` table speaks for them."""
    if not schema.counterparts:
        return set()
    kept = {*states_in(given), *(node for node in schema.latents if _has_meaning(network, schema, node))}
    return set(schema.latents) - _with_alike(kept, schema.declarations.with_tied_states(_model_parents(schema)))


def _has_meaning(network: DAG, schema: Schema, node: Hashable) -> bool:
    return node in schema.latents and (schema.has_named_states(node) or bool(network.nodes[node].get(ORDERED)))


def _in_earlier_places(names: Sequence[Any], earlier: Sequence[Any]) -> list[Any]:
    """Return the new name of each earlier class. One that stays keeps its class, and the others go in order."""
    if set(names) != set(earlier) and all(isinstance(name, Real) for name in earlier):
        return list(names)  # Numbers are only places, so 1 does not stay when the count starts from there.
    new = (name for name in names if name not in earlier)
    return [name if name in names else next(new) for name in earlier]


def drop_unmatched_names(
    schema: Schema,
    specification: Specification,
    cpds: KnownCpds,
    found: Collection[Hashable],
    stated: Collection[Hashable],
) -> Schema:
    """Return the schema with numbers for the classes of which nothing tells which had which name.

    The `found` nodes have a distribution to compare with, and the user has `stated` the names of some latents.
    """
    earlier = {**cpds.inherited, **cpds.own}
    if not earlier:
        return schema
    tied = schema.declarations.with_tied_states(_model_parents(schema))
    settled = _with_alike({*stated, *states_in(cpds.given)}, tied)
    named = [
        node
        for node in schema.nodes
        if node in schema.latents and node not in settled and schema.has_named_states(node)
    ]
    if not named:
        return schema
    unmatched = _find_unmatched(schema, earlier, found)
    # An uneven prior says itself which class is which, and another model's names know nothing of it.
    is_exchangeable = np.isin(specification.first_tied, specification.exchangeable_latents)
    lost = [
        node
        for node in named
        if node in unmatched or (node not in cpds.own and not is_exchangeable[schema.number[node]])
    ]
    if not lost:
        return schema
    warn(
        f"The classes of {listing(lost)} lose their names, since this fit has other answers or classes below them, "
        "or another prior, so the classes cannot be matched. Name them again.",
        SpecificationWarning,
    )
    return schema.with_states({node: list(range(len(schema.states[node]))) for node in lost})


def warn_of_lost_order(network: DAG, schema: Schema, cpds: KnownCpds, found: Collection[Hashable]) -> None:
    """Warn of numbered classes that had a chosen order, if nothing tells which had which place."""
    earlier = {**cpds.inherited, **cpds.own}
    ordered = [node for node in schema.nodes if node in schema.latents and network.nodes[node].get(ORDERED)]
    if not earlier or not ordered:
        return
    unmatched = _find_unmatched(schema, earlier, found) - states_in(cpds.given).keys()
    before = states_in(earlier)
    if lost := [node for node in ordered if node in unmatched and not are_names(before[node])]:
        warn(
            f"The classes of {listing(lost)} lose their order, since this fit has other answers or classes below them, "
            "so the classes cannot be matched. Order them again.",
            SpecificationWarning,
        )


def _find_unmatched(schema: Schema, earlier: Cpds, found: Collection[Hashable]) -> set[Hashable]:
    """Return the latents that the `earlier` CPDs describe, but none of those that were `found` to suit."""
    described = {parent for cpd in earlier.values() for parent in cpd.variables[1:]}
    alike = (*schema.declarations.with_tied_states(_model_parents(schema)), schema.declarations.waves)
    return described - _with_alike({schema.parents[schema.table_owner(node)] for node in found}, alike)


def _with_alike(nodes: set[Hashable], alike: Iterable[Collection[Hashable]]) -> set[Hashable]:
    return nodes.union(*(each for each in alike if not nodes.isdisjoint(each)))


def _model_parents(schema: Schema) -> dict[Hashable, Hashable | None]:
    return {node: schema.parents[schema.table_owner(node)] for node in schema.nodes}
