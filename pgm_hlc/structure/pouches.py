"""Which of a latent's Gaussian columns have a covariance matrix in each state, as a *pouch* (Poon et al. 2013).

Each M-step decides this anew, as in structural EM, so no edit needs to. A set of columns is the bits of a number.
"""

import math

import numpy as np

from ..engine.kernel.jit import compiled, inner
from ..families.gaussian import is_spike
from ..support.arrays import Floats, Ints

# As a share of the column's own deviation. Below it, single precision cannot tell densities apart.
LEAST_DEVIATION = 0.005

is_narrow = inner(is_spike)


@compiled
def read_moments(triangles: Floats, size: int) -> tuple[Floats, Floats, Floats]:
    """Counts, means and covariances, from each state's lower triangle of the sums of products of (1, scores)."""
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
    for one in range(size):
        sets[one] = 1 << one
        costs[one] = _cost(sets[one], counts, covariances, penalty, matrix)
    changed = -1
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
        if _is_proper(sets[first] | sets[second], counts, covariances, resolutions, matrix):
            costs[second] += costs[first] - most
            sets[second], sets[first], changed = sets[first] | sets[second], 0, second
        else:
            gains[first, second] = 0.0
            changed = size


@inner
def n_members(members: int) -> int:
    count = 0
    while members:
        count = count + (members & 1)
        members = members >> 1
    return count


@inner
def _cost(members: int, counts: Floats, covariances: Floats, penalty: float, matrix: Floats) -> float:
    size = n_members(members)
    cost = 0.0
    for state in range(len(counts)):
        _select(members, covariances[state], matrix)
        determinant = 1.0
        for pivot in range(size):
            variance = max(matrix[pivot, pivot], LEAST_DEVIATION**2)
            determinant *= variance
            for one in range(pivot + 1, size):
                factor = matrix[one, pivot] / variance
                for other in range(pivot + 1, one + 1):
                    matrix[one, other] -= factor * matrix[other, pivot]
        cost += 0.5 * counts[state] * math.log(determinant)
    return cost + penalty * len(counts) * size * (size - 1) / 2


@inner
def _is_proper(members: int, counts: Floats, covariances: Floats, resolutions: Floats, matrix: Floats) -> bool:
    """Whether each column keeps some spread given the others, as `Correlated.is_collapsed` demands."""
    size = n_members(members)
    for state in range(len(counts)):
        if counts[state] < size + 1 or invert(members, covariances[state], matrix) <= 0:
            return False
        place = 0
        for column in range(len(resolutions)):
            if members >> column & 1:
                deviation = 1 / math.sqrt(matrix[place, place])
                place = place + 1
                if deviation < LEAST_DEVIATION or is_narrow(deviation, counts[state] - size + 1, resolutions[column]):  # type: ignore[arg-type]
                    return False
    return True


@inner
def invert(members: int, covariance: Floats, matrix: Floats) -> float:
    """Write the members' precisions into the corner of `matrix`. Returns the determinant, or 0 if there are none."""
    size = n_members(members)
    determinant = 1.0
    _select(members, covariance, matrix)
    for pivot in range(size):
        variance = matrix[pivot, pivot]
        if variance <= 0:
            return 0.0
        determinant = determinant * variance
        matrix[pivot, pivot] = 1.0
        for other in range(size):
            matrix[pivot, other] /= variance
        for one in range(size):
            if one != pivot:
                factor, matrix[one, pivot] = matrix[one, pivot], 0.0
                for other in range(size):
                    matrix[one, other] -= factor * matrix[pivot, other]
    return determinant


@inner
def _select(members: int, covariance: Floats, matrix: Floats) -> None:
    line = 0
    for one in range(len(covariance)):
        if members >> one & 1:
            place = 0
            for other in range(one + 1):
                if members >> other & 1:
                    matrix[line, place] = matrix[place, line] = covariance[one, other]
                    place += 1
            line += 1
