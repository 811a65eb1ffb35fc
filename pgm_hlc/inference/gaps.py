"""The posterior of every gap, from one pass over the rows that have any."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..engine.observations import Observations
from ..engine.tree import NO_PARENT
from ..support.arrays import MISSING, Floats, Ints, offsets
from .distribution import Distribution

_PROBABILITIES_PER_CHUNK = 1 << 21


class Gaps(NamedTuple):
    """Some gaps of one node."""

    node: int
    places: Ints  # among all rows
    posteriors: Floats  # (gap, state), or the mean and the variance of a numeric column. NaN in an impossible row.


def find_gaps(distribution: Distribution, rows: Observations, weights: Floats | None = None) -> Iterator[Gaps]:
    """Yield every gap once, a chunk of rows at a time.

    A leaf's posterior is its own distribution, mixed over its parent's posterior.
    """
    tree = distribution.tree
    specification = distribution.specification
    gapped = np.flatnonzero(tree.observed)[rows.codes.min(axis=1) == MISSING].tolist()
    # If a leaf has one table for all rows, its posterior follows from its parent's, which its siblings share.
    from_parent = {node for node in gapped if not tree.children[node] and tree.parent[node] != NO_PARENT}
    from_parent -= specification.nodes_with_row_tables
    source = {node: int(tree.parent[node]) if node in from_parent else node for node in gapped}
    asked = sorted(set(source.values()))
    bounds = offsets(tree.card[asked]).tolist()
    states_of = {node: slice(*ends) for node, ends in zip(asked, pairwise(bounds), strict=True)}
    for group, places in _chunks(rows, max(_PROBABILITIES_PER_CHUNK // (bounds[-1] + len(tree)), 1)):
        chunk = rows.take(places)
        tables = distribution.tables(group)
        numeric = {column.node: column for column in specification.numeric_columns(distribution.theta, group)}
        joined = distribution.posteriors(chunk, asked, None if weights is None else weights[places])
        for node in gapped:
            own = np.flatnonzero(chunk.codes[tree.column[node]] == MISSING)
            if not len(own):
                continue
            posteriors = joined[own, states_of[source[node]]]
            if node in numeric:
                assert chunk.numbers is not None
                posteriors = _mix(posteriors, *numeric[node].conditional_moments(chunk.numbers[:, own]))
            elif source[node] != node:
                posteriors = posteriors @ tree.table(tables, node)
            yield Gaps(node, places[own], posteriors)


def _chunks(rows: Observations, size: int) -> Iterator[tuple[int, Ints]]:
    """Yield the rows with gaps, by group. A row's posterior depends on its cluster, so clusters stay whole."""
    has_gaps = rows.codes.min(axis=0) == MISSING
    if rows.clusters is None:
        for group, own in rows.by_group():
            places = np.arange(len(rows))[own][has_gaps[own]]
            yield from ((group, places[first : first + size]) for first in range(0, len(places), size))
    elif has_gaps.any():
        places = np.flatnonzero(np.isin(rows.clusters, rows.clusters[has_gaps]))
        places = places[np.argsort(rows.clusters[places], kind="stable")]
        clusters = rows.clusters[places]
        yield from (
            (0, chunk) for chunk in np.split(places, np.unique(np.searchsorted(clusters, clusters[::size]))[1:])
        )


def _mix(shares: Floats, means: Floats, variances: Floats) -> Floats:
    """Return the mean and the variance of a mixture in each row, from (row, state) matrices."""
    mean = (shares * means).sum(axis=1)
    return np.column_stack([mean, (shares * (variances + (means - mean[:, None]) ** 2)).sum(axis=1)])
