"""Checks that are cheap enough for every fit: classes that the data cannot tell apart, and slopes without an end."""

import math
from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..core.fit import Fit
from ..families.drafts import drafts_of
from ..families.specification import Specification
from ..families.states import class_sizes
from ..support.alerts import SpecificationWarning, warn
from ..support.wording import listing
from .estimation import Estimation

_EMPTY_ROWS = 0.5
_DUPLICATE_LOSS = 0.001  # of log-likelihood, if two classes were merged

# Weights may sum to far less than the rows that they stand for, which would make small classes look empty.
_FEWEST_ROWS = 10_000


class SpareClasses(NamedTuple):
    """Those of one latent of the specification's tree."""

    latent: int
    empty: list[int]
    duplicates: list[tuple[int, int]]


def warn_of_spare_classes(estimation: Estimation, fit: Fit) -> None:
    """Latents beside a fixed node are exempt, because such constraints can identify them."""
    specification, nodes = estimation.specification, estimation.schema.nodes
    tree = specification.tree
    n_rows = max(estimation.likelihood.source.total_weight, _FEWEST_ROWS)
    is_too_large = _has_too_many_parameters(specification)
    unidentified: dict[Hashable, None] = {}
    empty, duplicate = [], []
    for latent, empty_states, pairs in find_spare_classes(fit, n_rows):
        if tree.card[latent] == 1 or specification.fixed_nodes[[latent, *tree.children[latent]]].any():
            continue
        name = nodes[latent % len(nodes)]
        if _has_too_many_classes(specification, latent) or is_too_large:
            unidentified[name] = None
            continue
        if empty_states:
            empty.append(name)
        if pairs:
            duplicate.append(name)

    if unidentified:
        warn(
            f"The classes of {listing(unidentified)} are not identified: other tables fit any data equally well. "
            "Use fewer classes or more columns.",
            SpecificationWarning,
        )
    for fault, latents in ("an empty class", empty), ("identical classes", duplicate):
        if latents and estimation.rule.precision:
            warn(f"The fit has {fault} of {listing(dict.fromkeys(latents))}. Use fewer classes.", SpecificationWarning)
        elif latents:  # EM all but stands still at such a point, so a threshold stops it there in a sound model too.
            advice = "Leave out tol and atol, or use other init_cpds."
            warn(f"EM stopped with {fault} of {listing(latents)}. {advice}", ConvergenceWarning)


def warn_of_separation(fit: Fit) -> None:
    for block in fit.specification.terms:
        endless = block.family.find_endless(fit.theta[block.coefficients], block.shape, block.units)
        if endless and not block.is_fixed:
            warn(
                f"{listing(endless)} all but separates the states of {block.nodes[0]!r}, so its slopes may have no "
                "finite estimate. Merge rare categories, or leave the covariate out.",
                SpecificationWarning,
            )


def find_spare_classes(fit: Fit, n_rows: float) -> list[SpareClasses]:
    """Each latent's empty classes, and the pairs of its other classes that are duplicates."""
    specification = fit.schema.specification
    drafts = drafts_of(specification)
    draft = drafts.of(fit.theta)
    marginals = fit.sizes_by_group()
    found = []
    for latent in specification.latents.tolist():
        sizes = n_rows * class_sizes(specification, marginals, latent, fit.schema.groups.shares)
        is_empty = sizes < _EMPTY_ROWS
        pairs = np.argwhere(drafts.merge_costs(draft, latent, sizes) < _DUPLICATE_LOSS).tolist()
        duplicates = [(one, other) for one, other in pairs if one < other and not is_empty[[one, other]].any()]
        found.append(SpareClasses(latent, np.flatnonzero(is_empty).tolist(), duplicates))
    return found


def _has_too_many_classes(specification: Specification, latent: int) -> bool:
    """Whether a latent among free tables has more classes than its neighbours can tell apart.

    Ties, groups that share the profiles, covariates, clusters and other families can identify what free tables cannot.
    """
    tree = specification.tree
    around = [latent, *tree.children[latent]]
    is_shared = tree.shares is not None and np.isin(tree.shares, tree.shares[around]).sum() > len(around)
    if is_shared or not specification.free_tables[around].all() or specification.upper in (latent, tree.parent[latent]):
        return False
    return not can_identify(int(tree.card[latent]), tree.card[tree.neighbours[latent]].tolist())


def _has_too_many_parameters(specification: Specification) -> bool:
    """Whether the model has more than the table of all answers in each group has."""
    if specification.terms or specification.upper is not None:  # Numbers and clusters bring cells without end.
        return False
    tree = specification.tree.single
    n_cells = math.prod(tree.card[tree.observed].tolist())
    return specification.n_parameters > specification.tree.n_groups * (n_cells - 1)


def can_identify(n_classes: int, neighbour_cards: Iterable[int]) -> bool:
    """False if a latent's tables would be undetermined even with all its neighbours observed."""
    *others, largest = cards = sorted(card for card in neighbour_cards if card > 1) or [1]
    # Seen as a matrix of the largest neighbour against the others, their joint table has at most this rank.
    n_rows = math.prod(others)
    rank = min(n_classes, n_rows, largest)
    if n_classes * (sum(others) - len(others) + largest) > rank * (n_rows + largest - rank):
        return False
    # Three families pass that count and still fall one short. Three classes on four binary columns is the smallest.
    return (n_classes, cards) not in [
        (2 * largest - 1, [2, 2, largest, largest]),
        ((3 * largest - 1) / 2, [3, largest, largest]),
        (5, [3, 4, 4]),
    ]
