"""The M-step for a latent's scored columns. Unlike a categorical column's, it takes all of the latent's states at once.

What is the same for every state goes into the constant, as a mean over the rows: an ordinal column's intercepts, the
penalty for a pouch's covariances, and a forfeit for a spike. So the rest of the search needs to know of none of them.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..engine.kernel.jit import compiled
from ..families.search_features import FEWEST_ANSWERS, SPIKE_FORFEIT
from ..families.search_steps import MOST_COMPILED_FEATURES, CompiledColumns, compiled_step
from ..support.arrays import Floats, Ints
from .pouches import find_pouches, invert, n_members, read_moments

# The fields of a feature. A column's are at its first feature. OWNER is the first feature of a MEMBER's column.
N_OWN, N_GAPS, ROLE, OWNER = range(4)
# The roles. A scored column has a COMPILED M-step or none, in which case its coefficients are left at 0.
# A clique's features are its indicator of complete rows, each member's score there, and their products.
INDICATOR, COMPILED, UNCOMPILED, CLIQUE, MEMBER, PRODUCT = range(6)


class ScoredInputs(NamedTuple):
    """What this M-step needs besides the statistics."""

    total_weight: float
    penalty: float  # per parameter
    averages: Floats  # of each feature, over all rows
    resolutions: Floats  # of each feature that is a clique's member, in its column's deviations
    columns: CompiledColumns  # by their first features


@compiled
def maximize_scored(
    inputs: ScoredInputs | None,
    features: Ints,
    shapes: Ints,
    now: Floats,
    before: Floats,
    momentum: float,
    prior: float,
    coefficients: NDArray[np.float32],
) -> None:
    """Complete the categorical columns' coefficients. They and the statistics are (state, feature), flattened."""
    if inputs is None:  # A search over categorical columns so compiles none of this.
        return
    statistics = _extrapolated(inputs.averages, features, now, before, momentum, prior)
    n_states, n_features = statistics.shape
    found = np.zeros((n_states, n_features))
    constants = np.zeros((n_features, n_states))  # of each column, at its first feature
    counts = np.empty(n_states)
    means = np.empty((n_states, MOST_COMPILED_FEATURES))
    weights = np.empty((n_states, 1 + MOST_COMPILED_FEATURES))
    shared = 0.0
    for place in range(1, n_features):
        feature = features[place]
        if shapes[feature, ROLE] == CLIQUE:
            n_covariances = _join(inputs, features, shapes, place, statistics, found, constants)
            shared -= inputs.penalty * n_covariances / inputs.total_weight
        if shapes[feature, ROLE] != COMPILED:
            continue
        n_own = shapes[feature, N_OWN]
        has_gaps = shapes[feature, N_GAPS] > 0
        for state in range(n_states):
            count = statistics[state, 0] - (statistics[state, place + n_own] if has_gaps else 0.0)
            counts[state] = max(count, FEWEST_ANSWERS)
            for own in range(n_own):
                is_known = count > FEWEST_ANSWERS
                means[state, own] = (
                    statistics[state, place + own] / count if is_known else inputs.averages[feature + own]
                )
        if compiled_step(inputs.columns, feature, counts, means, weights):
            shared -= SPIKE_FORFEIT
        for state in range(n_states):
            constants[place, state] = weights[state, 0]
            found[state, 0] += weights[state, 0]
            for own in range(n_own):
                found[state, place + own] = weights[state, 1 + own]
            if has_gaps:
                found[state, place + n_own] = -weights[state, 0]

    place = 1
    while place < n_features:
        feature = features[place]
        end = place + shapes[feature, N_OWN] + shapes[feature, N_GAPS]
        if shapes[feature, ROLE] != INDICATOR:
            for state in range(n_states):
                for own in range(place, end):
                    coefficients[state * n_features + own] = found[state, own]
        place = end
    for state in range(n_states):
        coefficients[state * n_features] += found[state, 0] + shared


@compiled
def _extrapolated(
    averages: Floats, features: Ints, now: Floats, before: Floats, momentum: float, prior: float
) -> Floats:
    """Return (state, feature) statistics with `prior` average rows. The momentum takes at most half of any state."""
    n_features = len(features)
    for at in range(0, len(now), n_features):
        if before[at] > now[at]:
            momentum = min(momentum, 0.5 * now[at] / (before[at] - now[at]))
    statistics = np.empty((len(now) // n_features, n_features))
    for state in range(len(statistics)):
        for place in range(n_features):
            at = state * n_features + place
            statistics[state, place] = now[at] + momentum * (now[at] - before[at]) + prior * averages[features[place]]
    return statistics


@compiled
def _join(
    inputs: ScoredInputs, features: Ints, shapes: Ints, first: int, statistics: Floats, found: Floats, constants: Floats
) -> int:
    """In a clique's complete rows, put each pouch's density in place of its columns'. Return the added parameters."""
    places = np.empty(64, dtype=np.int64)  # of each member's score among the clique's features
    own_places = np.empty(64, dtype=np.int64)  # and among its column's
    resolutions = np.empty(64)
    size = 0
    end = first + 1
    while end < len(features) and shapes[features[end], ROLE] == MEMBER:
        for place in range(first):
            if features[place] == shapes[features[end], OWNER]:
                own_places[size] = place
        places[size] = end
        resolutions[size] = inputs.resolutions[features[end]]
        size += 1
        end += size + 1
    counts, means, covariances = read_moments(statistics[:, first:end], size)

    factors = np.empty((size, size))
    precisions = np.empty((size, size))
    members = np.empty(size, dtype=np.int64)
    n_added = 0
    for pouch in find_pouches(counts, covariances, resolutions[:size], inputs.penalty):
        n_joined = n_members(pouch)
        if n_joined < 2:
            continue
        n_added += len(counts) * n_joined * (n_joined - 1) // 2
        for column in range(size):
            if pouch >> column & 1:
                members[n_members(pouch & ((1 << column) - 1))] = column
        for state in range(len(counts)):
            found[state, first] -= 0.5 * math.log(invert(pouch, covariances[state], factors, precisions))
            for line in range(n_joined):
                one = members[line]
                at = places[one]
                own = own_places[one]
                slope = 0.0
                for place in range(n_joined):
                    slope += precisions[line, place] * means[state, members[place]]
                for place in range(line):
                    found[state, at + 1 + members[place]] = -precisions[line, place]
                found[state, first] -= 0.5 * slope * means[state, one] + constants[own, state]
                found[state, at] = slope - found[state, own]
                found[state, at + 1 + one] = -0.5 * precisions[line, line] - found[state, own + 1]
    return n_added
