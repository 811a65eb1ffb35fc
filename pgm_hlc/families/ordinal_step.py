"""The tree search's M-step of an ordinal column. It needs only each state's mean score and the answers' shares."""

import math

import numpy as np

from ..engine.kernel.jit import compiled, inner
from ..support.arrays import Floats
from .elimination import factorize, solve

_MOST_STEPS = 25
_CLOSE_ENOUGH = 2e-3  # in log-likelihood
_LONGEST_STEP = 4.0
_RIDGE = 1e-9


@compiled
def fit_ordinal(counts: Floats, means: Floats, scores: Floats, shares: Floats) -> tuple[Floats, Floats, Floats]:
    """Return each state's effect and constant, and its (state, answer) table, by Newton's method.

    `scores` are standardised. The constants include the mean of the answers' intercepts, which stands in for them.
    """
    n_states = len(counts)
    n_answers = len(scores)
    total = centre = between = 0.0
    for state in range(n_states):
        total += counts[state]
        centre += counts[state] * means[state]
    for state in range(n_states):
        between += counts[state] * (means[state] - centre / total) ** 2 / total
    shift = -centre / total  # The shares may be those of more rows, and the two means must agree.
    lowest = highest = scores[0]
    for answer in range(n_answers):
        shift += shares[answer] * scores[answer]
        lowest = min(lowest, scores[answer])
        highest = max(highest, scores[answer])

    # The intercepts and then the effects. They start at what would be right for normal scores.
    point = np.empty(n_answers + n_states)
    step = np.zeros(n_answers + n_states)
    observed = np.empty(n_answers + n_states)
    precision = 1 / max(1 - between, 0.1)
    for answer in range(n_answers):
        point[answer] = math.log(shares[answer]) - 0.5 * scores[answer] ** 2 * (precision - 1)
        observed[answer] = total * shares[answer]
    for state in range(n_states):
        mean = min(max(means[state] + shift, lowest), highest)
        point[n_answers + state] = precision * mean
        observed[n_answers + state] = counts[state] * mean

    table = np.empty((n_states, n_answers))
    constants = np.empty(n_states)
    curvature = np.empty((n_answers, n_answers))
    slopes = np.empty((n_states, n_answers))
    best = -math.inf
    for n_left in range(_MOST_STEPS, -1, -1):
        value = _tabulate(point, scores, counts, observed, table, constants)
        if not n_left:
            break
        if value < best:
            for place in range(len(point)):
                step[place] /= 2
                point[place] -= step[place]
            continue
        best = value
        if _newton_step(table, scores, counts, observed, curvature, slopes, step) < _CLOSE_ENOUGH:
            break
        for place in range(len(point)):
            point[place] += step[place]

    for answer in range(n_answers):
        for state in range(n_states):
            constants[state] += shares[answer] * point[answer]
    return point[n_answers:], constants, table


@inner
def _tabulate(
    point: Floats, scores: Floats, counts: Floats, observed: Floats, table: Floats, constants: Floats
) -> float:
    """Write the table and the logarithms that normalise it, and return the log-likelihood."""
    n_answers = len(scores)
    value = 0.0
    for place in range(len(point)):
        value += observed[place] * point[place]
    for state in range(len(counts)):
        largest = -math.inf
        total = 0.0
        for answer in range(n_answers):
            table[state, answer] = point[answer] + point[n_answers + state] * scores[answer]
            largest = max(largest, table[state, answer])
        for answer in range(n_answers):
            table[state, answer] = math.exp(table[state, answer] - largest)
            total += table[state, answer]
        for answer in range(n_answers):
            table[state, answer] /= total
        constants[state] = -largest - math.log(total)
        value += counts[state] * constants[state]
    return value


@inner
def _newton_step(
    table: Floats, scores: Floats, counts: Floats, observed: Floats, curvature: Floats, slopes: Floats, step: Floats
) -> float:
    """Write the step, and return what it should gain. The effects are eliminated first, as each meets no other."""
    n_answers = len(scores)
    gain = 0.0
    for one in range(n_answers):
        step[one] = observed[one]
        for other in range(one + 1):
            curvature[one, other] = 0.0
    for state in range(len(counts)):
        count = counts[state]
        own = table[state]
        mean = 0.0
        variance = _RIDGE
        for answer in range(n_answers):
            mean += own[answer] * scores[answer]
        for answer in range(n_answers):
            variance += own[answer] * (scores[answer] - mean) ** 2
        gradient = observed[n_answers + state] - count * mean
        step[n_answers + state] = gradient / (count * variance)
        gain += gradient * step[n_answers + state]
        for one in range(n_answers):
            slopes[state, one] = own[one] * (scores[one] - mean) / variance
            step[one] -= count * own[one] + slopes[state, one] * gradient
            curvature[one, one] += count * (own[one] + _RIDGE)
            for other in range(one + 1):
                shared = own[one] * own[other] + slopes[state, one] * slopes[state, other] * variance
                curvature[one, other] -= count * shared

    # The first and the last intercept stay, since the constants and the effects can do their work.
    step[0] = step[n_answers - 1] = 0.0
    inner_curvature = curvature[1:-1, 1:-1]
    factorize(inner_curvature, n_answers - 2, _RIDGE)
    gain += solve(inner_curvature, n_answers - 2, step[1 : n_answers - 1])
    longest = _LONGEST_STEP
    for answer in range(n_answers):
        longest = max(longest, abs(step[answer]))
        for state in range(len(counts)):
            step[n_answers + state] -= slopes[state, answer] * step[answer]
    for place in range(n_answers + len(counts)):
        step[place] *= _LONGEST_STEP / longest
    for place in range(n_answers, n_answers + len(counts)):
        step[place] = min(max(step[place], -2 * _LONGEST_STEP), 2 * _LONGEST_STEP)
    return gain / 2
