"""A *clique* is a few Gaussian columns among which pouches may form.

Its features are the products of (1, scores) with each other, in the rows that answer all of it, and 0 elsewhere. In
those other rows its columns count as independent.
"""

from collections.abc import Mapping

import numpy as np

from ..families.search_features import SearchFeatures
from ..support.arrays import Bools, Floats

_LARGEST_CLIQUE = 10
MOST_FEATURES = 10  # of a numeric column, with its share of its clique's
_LEAST_COMPLETE = 0.5  # the share of a column's answers that must lie in its clique's complete rows
_PAIRS_PER_COLUMN = 50  # that are tried


def find_cliques(scored: Mapping[int, SearchFeatures], weights: Floats, part_of: Mapping[int, int]) -> list[list[int]]:
    """Join the most correlated columns first, while a clique stays small and most of its rows complete.

    If `part_of` divides the columns, every clique lies within one part.
    """
    columns = [column for column, each in scored.items() if each.can_covary]
    if len(columns) < 2:
        return []
    scores = np.array([scored[column].standard_scores() for column in columns]) * np.sqrt(weights / weights.sum())
    parts = np.array([part_of.get(column, 0) for column in columns])
    ones, others = np.nonzero(np.triu(parts[:, None] == parts, 1))
    correlations = abs(scores @ scores.T)[ones, others].round(9)
    order = np.argsort(-correlations, kind="stable")[: _PAIRS_PER_COLUMN * len(columns)]
    clique_of = {column: [column] for column in columns}
    for one, other in zip(ones[order], others[order], strict=True):
        first = clique_of[columns[one]]
        second = clique_of[columns[other]]
        if first is not second and len(first) + len(second) <= _LARGEST_CLIQUE:
            both = sorted(first + second)
            members = [scored[column] for column in both]
            if _find_complete(members) @ weights >= _LEAST_COMPLETE * max(each.total_weight for each in members):
                clique_of |= dict.fromkeys(both, both)
    return [clique for column, clique in clique_of.items() if column == clique[0] and len(clique) > 1]


def clique_factors(members: list[SearchFeatures]) -> Floats:
    """Return the (1 + member, row) factors whose products are a clique's features."""
    is_complete = _find_complete(members)
    return np.array([is_complete, *(member.standard_scores() * is_complete for member in members)])


def _find_complete(members: list[SearchFeatures]) -> Bools:
    return np.asarray(np.all([member.is_answered for member in members], axis=0))
