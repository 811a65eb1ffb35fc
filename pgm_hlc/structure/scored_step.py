"""The M-step for a latent's scored columns. Unlike a categorical column's, it takes all of the latent's states at once.

What is the same for every state goes into the constant, as a mean over the rows: an ordinal column's intercepts, the
penalty for a pouch's covariances, and a forfeit for a spike. So the rest of the search needs to know of none of them.
"""

import math

import numpy as np
from numpy.typing import NDArray

from ..engine.kernel.jit import compiled, inner
from ..support.arrays import Floats, Ints
from .ordinal import fit_ordinal
from .pouches import LEAST_DEVIATION, find_pouches, invert, is_narrow, n_members, read_moments

# The fields of a feature. A column's are at its first feature. For a MEMBER, FACTS_AT is its column's first feature.
N_OWN, N_GAPS, KIND, FACTS_AT = range(4)
CATEGORICAL, ORDINAL, POISSON, GAUSSIAN, EQUAL_VARIANCES, CLIQUE, MEMBER, PRODUCT = range(8)
# The *facts* begin with these, go on with each feature's mean, and end with those of each scored column.
TOTAL_WEIGHT, PENALTY, MEANS_AT = range(3)

_FORFEIT = 10.0  # per row. No spike gains as much, since no deviation is below the least.
_FEWEST_ANSWERS = 0.01  # in a state, below which its moments are rounding errors


@compiled
def maximize_scored(
    facts: Floats | None,
    features: Ints,
    shapes: Ints,
    now: Floats,
    before: Floats,
    momentum: float,
    prior: float,
    coefficients: NDArray[np.float32],
) -> None:
    """Complete the categorical columns' coefficients. They and the statistics are (state, feature), flattened."""
    if facts is None:  # so that a search over categorical columns compiles none of this
        return
    statistics = _extrapolated(facts, features, now, before, momentum, prior)
    n_states, n_features = statistics.shape
    found = np.zeros((n_states, n_features))
    constants = np.zeros((n_features, n_states))
    counts = np.empty(n_states)
    means = np.empty(n_states)
    variances = np.empty(n_states)
    shared = 0.0
    for place in range(1, n_features):
        shape = shapes[features[place]]
        constant = constants[place]
        kind = shape[KIND]
        own_facts = facts[shape[FACTS_AT] :]
        gap = place + shape[N_OWN]
        if kind == CLIQUE:
            n_covariances = _join(facts, features, shapes, place, statistics, found, constants)
            shared -= facts[PENALTY] * n_covariances / facts[TOTAL_WEIGHT]
        if not ORDINAL <= kind <= EQUAL_VARIANCES:
            continue
        for state in range(n_states):
            count = statistics[state, 0] - (statistics[state, gap] if shape[N_GAPS] else 0.0)
            counts[state] = _FEWEST_ANSWERS
            means[state] = 0.0
            variances[state] = 1.0
            if count > _FEWEST_ANSWERS:
                counts[state] = count
                means[state] = statistics[state, place] / count
                variances[state] = statistics[state, gap - 1] / count - means[state] ** 2
        if kind == ORDINAL:
            n_answers = int(own_facts[0])
            scores = own_facts[1 : 1 + n_answers]
            shares = own_facts[1 + n_answers : 1 + 2 * n_answers]
            effects, intercepts, _ = fit_ordinal(counts, means, scores, shares)
            for state in range(n_states):
                found[state, place] = effects[state]
                constant[state] = intercepts[state]
        elif kind == POISSON:
            _fit_rates(means, own_facts[0], own_facts[1], found, place, constant)
        elif _fit_normals(counts, means, variances, kind == EQUAL_VARIANCES, own_facts, found, place, constant):
            shared -= _FORFEIT
        for state in range(n_states):
            found[state, 0] += constant[state]
            if shape[N_GAPS]:
                found[state, gap] = -constant[state]

    place = 1
    while place < n_features:
        shape = shapes[features[place]]
        end = place + shape[N_OWN] + shape[N_GAPS]
        for state in range(0 if shape[KIND] == CATEGORICAL else n_states):
            for own in range(place, end):
                coefficients[state * n_features + own] = found[state, own]
        place = end
    for state in range(n_states):
        coefficients[state * n_features] += found[state, 0] + shared


@compiled
def _extrapolated(facts: Floats, features: Ints, now: Floats, before: Floats, momentum: float, prior: float) -> Floats:
    """(state, feature) statistics, with `prior` average rows. The momentum takes at most half of any state's rows."""
    n_features = len(features)
    for at in range(0, len(now), n_features):
        if before[at] > now[at]:
            momentum = min(momentum, 0.5 * now[at] / (before[at] - now[at]))
    statistics = np.empty((len(now) // n_features, n_features))
    for state in range(len(statistics)):
        for place in range(n_features):
            at = state * n_features + place
            average = facts[MEANS_AT + features[place]]
            statistics[state, place] = now[at] + momentum * (now[at] - before[at]) + prior * average
    return statistics


@inner
def _fit_rates(means: Floats, centre: float, deviation: float, found: Floats, place: int, constant: Floats) -> None:
    """The densities are relative to that of the column's mean rate."""
    for state in range(len(means)):
        ratio = max(1 + means[state] * deviation / centre, 1e-6)
        found[state, place] = deviation * math.log(ratio)
        constant[state] = centre * (math.log(ratio) - ratio + 1)


@inner
def _fit_normals(
    counts: Floats,
    means: Floats,
    variances: Floats,
    are_equal: bool,
    facts: Floats,
    found: Floats,
    place: int,
    constant: Floats,
) -> bool:
    """Returns whether a state is a spike. One that is too narrow to tell counts as one if ties could fill it."""
    resolution = facts[0]
    most_tied = facts[1]
    total = 0.0
    scatter = 0.0
    has_spike = False
    for state in range(len(counts)):
        total = total + counts[state]
        scatter = scatter + counts[state] * variances[state]
    for state in range(len(counts)):
        count, variance = (total, scatter / total) if are_equal else (counts[state], variances[state])
        if variance < LEAST_DEVIATION**2:
            variance = LEAST_DEVIATION**2
            has_spike = has_spike or counts[state] < 2 * most_tied
        has_spike = has_spike or bool(is_narrow(math.sqrt(variance), count, resolution))  # type: ignore[arg-type]
        found[state, place] = means[state] / variance
        found[state, place + 1] = -0.5 / variance
        constant[state] = -0.5 * (means[state] ** 2 / variance + math.log(variance))
    return has_spike


@compiled
def _join(
    facts: Floats, features: Ints, shapes: Ints, first: int, statistics: Floats, found: Floats, constants: Floats
) -> int:
    """In a clique's complete rows, put each pouch's density in place of its columns'. Returns the added parameters."""
    own_places = np.empty(64, dtype=np.int64)
    places = np.empty(64, dtype=np.int64)
    resolutions = np.empty(64)
    size = 0
    end = first + 1
    while end < len(features) and shapes[features[end], KIND] == MEMBER:
        own = shapes[features[end], FACTS_AT]
        for place in range(first):
            if features[place] == own:
                own_places[size] = place
        places[size] = end
        resolutions[size] = facts[shapes[own, FACTS_AT]]
        size, end = size + 1, end + size + 2
    counts, means, covariances = read_moments(statistics[:, first:end], size)

    precisions = np.empty((size, size))
    members = np.empty(size, dtype=np.int64)
    n_added = 0
    for pouch in find_pouches(counts, covariances, resolutions[:size], facts[PENALTY]):
        n_joined = n_members(pouch)
        if n_joined < 2:
            continue
        n_added += len(counts) * n_joined * (n_joined - 1) // 2
        for column in range(size):
            if pouch >> column & 1:
                members[n_members(pouch & ((1 << column) - 1))] = column
        for state in range(len(counts)):
            found[state, first] -= 0.5 * math.log(invert(pouch, covariances[state], precisions))
            for line in range(n_joined):
                one = members[line]
                slope = 0.0
                at = places[one]
                own = own_places[one]
                for place in range(n_joined):
                    slope += precisions[line, place] * means[state, members[place]]
                for place in range(line):
                    found[state, at + 1 + members[place]] = -precisions[line, place]
                found[state, first] -= 0.5 * slope * means[state, one] + constants[own, state]
                found[state, at] = slope - found[state, own]
                found[state, at + 1 + one] = -0.5 * precisions[line, line] - found[state, own + 1]
    return n_added
