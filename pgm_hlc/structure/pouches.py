"""Which of a latent's Gaussian columns have a covariance matrix in each state, as a *pouch* (Poon et al. 2013).

Each M-step decides this anew, as in structural EM, so no edit needs to. A set of columns is the bits of a number.
"""

import math

import numpy as np

from ..engine.kernel.jit import compiled, inner
from ..families.elimination import factorize, solve
from ..families.search_features import LEAST_SEARCH_DEVIATION
from ..families.spikes import is_one_spike
from ..support.arrays import Floats, Ints


@compiled
def read_moments(triangles: Floats, size: int) -> tuple[Floats, Floats, Floats]:
    """Return counts, means and covariances, from each state's lower triangle of the sums of products of (1, scores)."""
    n_states = len(triangles)
    counts = np.empty(n_states)
    means = np.empty((n_states, size))
    covariances = np.empty((n_states, size, size))
    for state in range(n_states):
        counts[state] = max(triangles[state, 0], 1e-30)
        at = 1
        for one in range(size):
            means[state, one] = triangles[state, at] / counts[state]
            for other in range(one + 1):
                covariance = triangles[state, at + 1 + other] / counts[state] - means[state, one] * means[state, other]
                covariances[state, one, other] = covariances[state, other, one] = covariance
            at += one + 2
    return counts, means, covariances


@compiled
def find_pouches(counts: Floats, covariances: Floats, resolutions: Floats, penalty: float) -> Ints:
    """Join the two sets that gain most, while that pays for their covariances. Some of the sets end up empty."""
    size = len(resolutions)
    sets = np.empty(size, dtype=np.int64)
    costs = np.empty(size)
    gains = np.zeros((size, size))
    matrix = np.empty((size, size))
    precisions = np.empty((size, size))
    for one in range(size):
        sets[one] = 1 << one
        costs[one] = _cost(sets[one], counts, covariances, penalty, matrix)
    changed = -1  # the set whose gains are out of date. At first all are.
    while True:
        first = 0
        second = 0
        most = 0.0
        for one in range(size):
            for other in range(one):
                if sets[one] and sets[other]:
                    if changed in (-1, one, other):
                        together = _cost(sets[one] | sets[other], counts, covariances, penalty, matrix)
                        gains[one, other] = costs[one] + costs[other] - together
                    if gains[one, other] > most:
                        first = one
                        second = other
                        most = gains[one, other]
        if not most:
            return sets
        if _is_proper(sets[first] | sets[second], counts, covariances, resolutions, matrix, precisions):
            costs[second] += costs[first] - most
            sets[second] |= sets[first]
            sets[first] = 0
            changed = second
        else:
            gains[first, second] = 0.0
            changed = size


@inner
def n_members(members: int) -> int:
    count = 0
    while members:
        count += members & 1
        members >>= 1
    return count


@inner
def _cost(members: int, counts: Floats, covariances: Floats, penalty: float, matrix: Floats) -> float:
    """Return the set's penalised log-likelihood, negated and up to a constant."""
    size = n_members(members)
    cost = 0.0
    for state in range(len(counts)):
        _select(members, covariances[state], matrix)
        cost += 0.5 * counts[state] * math.log(factorize(matrix, size, LEAST_SEARCH_DEVIATION**2))
    return cost + penalty * len(counts) * size * (size - 1) / 2


@inner
def _is_proper(
    members: int, counts: Floats, covariances: Floats, resolutions: Floats, matrix: Floats, precisions: Floats
) -> bool:
    """Return whether each column keeps some spread given the others, so that no state is a spike."""
    size = n_members(members)
    for state in range(len(counts)):
        if counts[state] < size + 1 or not invert(members, covariances[state], matrix, precisions) > 0:
            return False
        place = 0
        for column in range(len(resolutions)):
            if members >> column & 1:
                deviation = 1 / math.sqrt(precisions[place, place])
                place += 1
                is_spike = is_one_spike(deviation, counts[state] - size + 1, resolutions[column])
                if is_spike or deviation < LEAST_SEARCH_DEVIATION:
                    return False
    return True


@inner
def invert(members: int, covariance: Floats, matrix: Floats, precisions: Floats) -> float:
    """Write the members' precisions into the corner of a matrix, and return the determinant of their covariance.

    If there are no precisions, that is 0 or NaN. `matrix` is scratch space.
    """
    size = n_members(members)
    _select(members, covariance, matrix)
    determinant = factorize(matrix, size, 0.0)
    for one in range(size):
        for other in range(size):
            precisions[one, other] = one == other
        solve(matrix, size, precisions[one])
    return determinant


@inner
def _select(members: int, covariance: Floats, matrix: Floats) -> None:
    """Copy the lower triangle of the members' covariance into the corner of `matrix`."""
    line = 0
    for one in range(len(covariance)):
        if members >> one & 1:
            place = 0
            for other in range(one + 1):
                if members >> other & 1:
                    matrix[line, place] = covariance[one, other]
                    place += 1
            line += 1
