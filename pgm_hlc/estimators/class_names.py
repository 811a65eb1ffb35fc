"""One list of classes for latents that are alike. Ties and waves pair classes by place, and users by name."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from ..core.blocks import Parents
from ..core.declarations import Declarations, join_sets
from ..support.alerts import SpecificationWarning, warn
from ..support.wording import listing
from .given import StateLists


class ClassSources(NamedTuple):
    """The lists of states that a fit knows, by node. An earlier field wins over a later one."""

    named: StateLists  # `state_names`
    given: StateLists  # by starts and fixed tables
    own: StateLists
    inherited: StateLists


def choose_classes(
    cards: dict[Hashable, int], sources: ClassSources, parents: Parents, declared: Declarations
) -> StateLists:
    """Return the classes of each latent, which has `cards` of them."""
    inherited = {node: states for node, states in sources.inherited.items() if len(states) == cards.get(node)}
    known = inherited | sources.own | sources.given | sources.named
    classes = {node: known.get(node) or list(range(card)) for node, card in cards.items()}
    tied = declared.with_tied_states(parents)
    for latents in tied:
        _spread_names(classes, _rank(latents, classes, sources), sources)
    for latents in join_sets((*tied, declared.waves) if declared.waves else tied):
        _share_order(classes, _rank(latents, classes, sources), sources)
    return classes


def _rank(nodes: Sequence[Hashable], classes: StateLists, sources: ClassSources) -> list[Hashable]:
    """Return the latents among the nodes, with those first whose classes were stated, and then those with names."""
    return sorted(
        (node for node in nodes if node in classes),
        key=lambda node: (node not in sources.named, node not in sources.given, not are_names(classes[node])),
    )


def _spread_names(classes: StateLists, tied: list[Hashable], sources: ClassSources) -> None:
    """Give the first latent's classes to the others, whose earlier names might land on other classes."""
    if not tied:
        return
    first, *others = tied
    is_stated = first in sources.named or first in sources.given
    renamed = [
        node
        for node in others
        if node not in sources.named
        and node not in sources.given
        and (is_stated or node not in sources.own)  # In the model's own fit, the places do correspond.
        and len(classes[node]) == len(classes[first])
        and set(classes[node]) != set(classes[first])
    ]
    if lost := [node for node in renamed if are_names(classes[node])]:
        warn(
            f"The classes of {listing(lost)} lose their names, since ties make them those of {first!r}: "
            f"{listing(classes[first])}.",
            SpecificationWarning,
        )
    classes |= dict.fromkeys(renamed, classes[first])


def _share_order(classes: StateLists, alike: list[Hashable], sources: ClassSources) -> None:
    """Put the same names in the same order."""
    first_with: dict[frozenset[Any], Hashable] = {}
    for node in alike:
        first = first_with.setdefault(frozenset(classes[node]), node)
        if node in sources.named and classes[node] != classes[first]:
            raise ValueError(
                f"state_names lists the classes of {first!r} and {node!r} in different orders, but ties or waves "
                "make them the same classes. Give both one order."
            )
        classes[node] = classes[first]


def are_names(classes: list[Any]) -> bool:
    return classes != list(range(len(classes)))
