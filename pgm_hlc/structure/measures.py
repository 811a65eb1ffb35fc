"""Between the means of numeric columns' features, and their moments in the columns' own units."""

from collections.abc import Iterable

import numpy as np

from ..support.arrays import Floats
from .columns import Pouch
from .leaves import Leaves
from .pouches import LEAST_DEVIATION, find_pouches, read_moments
from .scored_step import EQUAL_VARIANCES


def read_pouches(leaves: Leaves, columns: list[int], statistics: Floats) -> list[Pouch]:
    """All numeric ones among a latent's columns, as the M-step finds them from (state, feature) statistics."""
    standard = []
    scored = leaves.scored
    for part, triangle in leaves.cliques_among(columns):
        counts, means, covariances = read_moments(statistics[:, triangle], len(part))
        resolutions = np.array([scored[column].resolution / scored[column].deviation for column in part])
        for members in find_pouches(counts, covariances, resolutions, leaves.penalty).tolist():
            if len(own := [place for place in range(len(part)) if members >> place & 1]) > 1:
                standard.append(Pouch([part[n] for n in own], means[:, own], covariances[:, own][:, :, own]))
    for column in sorted(leaves.numeric.intersection(columns).difference(*(each.columns for each in standard))):
        counts, sums = leaves.answered(column, statistics)
        means = sums[:, 0] / counts
        variances = np.maximum(sums[:, -1] / counts - means**2, LEAST_DEVIATION**2)
        if scored[column].kind == EQUAL_VARIANCES:
            variances[:] = np.average(variances, weights=counts)
        standard.append(Pouch([column], means[:, None], variances[:, None, None]))
    return [_in_own_units(leaves, pouch) for pouch in standard]


def set_moments(leaves: Leaves, columns: list[int], pouches: Iterable[Pouch], means: Floats) -> None:
    """Write those of a latent's columns into its (state, feature) `means`."""
    place = {column: line for line, column in enumerate(sorted(leaves.numeric.intersection(columns)), start=1)}
    centres = np.ones((len(means), len(place) + 1))
    moments = np.zeros((*centres.shape, len(place) + 1))  # of (1, scores)
    for pouch in pouches:
        if pouch.columns[0] in place:
            own = np.array([place[n] for n in pouch.columns])
            centre, deviation = _scales(leaves, pouch.columns)
            centres[:, own] = (pouch.means - centre) / deviation
            moments[:, own[:, None], own] = pouch.covariances / np.outer(deviation, deviation)
    moments += centres[:, :, None] * centres[:, None]
    for column, line in place.items():
        first = leaves.feature_at[column]
        n_own = leaves.scored[column].n_own
        means[:, first : first + n_own] = moments[:, line, [0, line][:n_own]]
    for part, triangle in leaves.cliques_among(place):
        ones, others = np.array([0, *map(place.get, part)])[np.array(np.tril_indices(len(part) + 1))]
        means[:, triangle] = moments[:, ones, others]


def _in_own_units(leaves: Leaves, pouch: Pouch) -> Pouch:
    centre, deviation = _scales(leaves, pouch.columns)
    return Pouch(pouch.columns, centre + deviation * pouch.means, pouch.covariances * np.outer(deviation, deviation))


def _scales(leaves: Leaves, columns: list[int]) -> Floats:
    return np.transpose([(leaves.scored[column].centre, leaves.scored[column].deviation) for column in columns])
