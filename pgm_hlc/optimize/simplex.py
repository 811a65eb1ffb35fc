"""The part of the update that knows that the parameters are distributions.

Their coordinates are the square roots of the probabilities, in which a zero is an ordinary maximum rather than a wall.
Every vector here has an element per table entry, and docs/methods.md derives the formulas.
"""

import math

import numpy as np

from ..engine.kernel.jit import inner, reordered
from ..engine.tree import FLOOR
from ..support.arrays import Bools, Floats, Ints
from .lbfgs import Point

_LIFTED_PROBABILITY = 1e-3
_TINY = 1e-150
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_TO_UNIT_VARIANCE = math.sqrt(6) / 2**32  # for the sum of two random 32-bit integers


@inner
def add_prior(prior: Floats, tables: Floats, counts: Floats) -> float:
    """Add the pseudo-counts to the expected counts, and return the log prior, Σ pseudo-count × log(probability)."""
    penalty = 0.0
    for entry in range(len(prior)):
        if prior[entry]:
            counts[entry] += prior[entry]
            penalty += prior[entry] * math.log(tables[entry])
    return penalty


@inner
def add_noise(counts: Floats, deviation: float, seed: float) -> None:
    """Add noise to the square roots of the counts. It is a hash of `seed`, so that a run needs no generator."""
    key = np.float64(seed).view(np.uint64) * _MIXER
    for entry in range(len(counts)):
        bits = (key + np.uint64(entry)) * _MIXER
        bits = (bits ^ (bits >> np.uint64(32))) * _MIXER
        noise = (np.int32(bits >> np.uint64(32)) + np.float64(np.int32(bits))) * _TO_UNIT_VARIANCE
        counts[entry] = (math.sqrt(counts[entry]) + deviation * noise) ** 2


@inner
def normalize(
    distribution_at: Ints, free: Bools, values: Floats, fixed: Floats, tables: Floats, totals: Floats
) -> None:
    """Divide `values` by their distribution's total, and write both `tables` and `totals`. On counts, the M-step.

    No probability ends below `FLOOR`, and a distribution whose total is 0 becomes uniform. One that is not free is
    copied from `fixed` and gets a total of 0, which makes its gradient 0.
    """
    for distribution in range(len(distribution_at) - 1):
        start = np.uint64(distribution_at[distribution])
        end = np.uint64(distribution_at[distribution + 1])
        if not free[start]:
            for entry in range(start, end):
                tables[entry] = fixed[entry]
                totals[entry] = 0.0
            continue
        total = 0.0
        for entry in range(start, end):
            total += values[entry]
        floor = FLOOR * total if total > _TINY else 1.0
        floored_total = 0.0
        for entry in range(start, end):
            floored_total += max(values[entry], floor)
        scale = 1 / floored_total
        for entry in range(start, end):
            tables[entry] = max(values[entry], floor) * scale
            totals[entry] = total


@reordered
def differentiate(tables: Floats, em_step: Floats, totals: Floats, point: Point) -> tuple[float, float]:
    """Write the coordinates of `tables`, the gradient, and the metric that turns the gradient into EM's step.

    `em_step` and `totals` are what the M-step made of the expected counts at `tables`. Returns the gain that EM's step
    predicts, and how far the growing entries violate the Karush-Kuhn-Tucker conditions. A tiny entry predicts no gain
    however fast it grows, so only the violation tells a maximum from an entry that is stuck near zero.
    """
    roots = point.position
    gradient = point.gradient
    metric = point.metric
    em_gain = violation = 0.0
    for entry in range(len(tables)):
        roots[entry] = math.sqrt(tables[entry]) + _TINY
    for entry in range(len(tables)):
        growth = math.sqrt(em_step[entry]) / roots[entry]
        excess = growth * growth - 1
        slope = 2 * totals[entry] * roots[entry] * excess
        gradient[entry] = slope
        metric[entry] = 0.5 / ((totals[entry] + FLOOR) * (1 + growth))
        em_gain += slope * roots[entry] * (growth - 1)
        violation += totals[entry] * excess * max(excess, 0.0)
    return em_gain, violation


@reordered
def lift_zeros(tables: Floats, em_step: Floats, roots: Floats, direction: Floats) -> None:
    """Point the tiny entries that are growing at a useful size, which EM would take thousands of steps to reach."""
    for entry in range(len(tables)):
        excess = min(max(em_step[entry] / (tables[entry] + _TINY) - 1, 0.0), 1.0)
        lift = math.sqrt(_LIFTED_PROBABILITY * excess) - roots[entry]
        direction[entry] = max(lift, direction[entry]) if lift > 0 else direction[entry]


@inner
def square(roots: Floats) -> None:
    """Turn coordinates into entries, in place. They have yet to be normalised."""
    for entry in range(len(roots)):
        roots[entry] = roots[entry] ** 2
