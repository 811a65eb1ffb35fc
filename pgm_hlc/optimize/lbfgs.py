"""Limited-memory BFGS for a maximum, with its control of the step size (Nocedal and Wright 2006, chapter 7).

Nothing here knows what a coordinate means. The caller writes a point's position, gradient and metric into
`Memory.point`, and then calls `remember`, `choose_direction` and `step`, or `backtrack` after a step that lost.
"""

from typing import Any, NamedTuple

import numpy as np

from ..engine.kernel.jit import inner, reordered
from ..families.matrices import dot
from ..support.arrays import Floats, Ints

_N_PAIRS = 8  # places for pairs. The one after the newest is scratch, so a direction rests on at most seven.
_SMALLEST_STEP_SIZE = 0.02
_LARGEST_STEP_SIZE = 64.0
_STILL_RISING = 0.8  # Wolfe's curvature condition: a step that leaves this share of the slope was too short
_TINY = 1e-150

# A record of `update.RUN`, whose fields are attributes in compiled code.
Record = Any


class Point(NamedTuple):
    """The objective around one point."""

    position: Floats  # (coordinate,)
    gradient: Floats  # (coordinate,)
    # A first guess at the inverse of minus the Hessian: its diagonal up to `matrix_at[0]`, and then square matrices.
    metric: Floats
    matrix_at: Ints  # the coordinate at which each of those starts, and lastly the number of coordinates


class Memory(NamedTuple):
    """What L-BFGS keeps between the steps of several runs, each in its own slot."""

    position: Floats  # (slot, coordinate): the last accepted point
    gradient: Floats  # (slot, coordinate): the gradient there
    direction: Floats  # (slot, coordinate): the search direction from there
    steps: Floats  # (slot, pair, coordinate): s, a position minus the one before it, in a ring buffer
    changes: Floats  # (slot, pair, coordinate): y, how far the gradient fell over that step
    curvature: Floats  # (slot, pair): s · y
    point: Point  # scratch, shared by the slots: the point that is being accepted
    coefficients: Floats  # (pair,): scratch for the two-loop recursion
    product: Floats  # (coordinate,): scratch for a product with the metric


def make_memory(n_slots: int, matrix_at: Ints) -> Memory:
    size = matrix_at[-1]
    position, gradient, direction = np.zeros((3, n_slots, size))
    steps, changes = np.zeros((2, n_slots, _N_PAIRS, size))
    curvature = np.zeros((n_slots, _N_PAIRS))
    widths = matrix_at[1:] - matrix_at[:-1]
    metric = np.zeros(matrix_at[0] + widths @ widths)
    point = Point(np.zeros(size), np.zeros(size), metric, matrix_at)
    return Memory(position, gradient, direction, steps, changes, curvature, point, np.zeros(_N_PAIRS), np.zeros(size))


@inner
def remember(run: Record, memory: Memory, slot: int) -> None:
    """Accept `memory.point`, and keep the step to it as a pair if the objective was concave along that step."""
    pair = run.n_pairs % _N_PAIRS
    point = memory.point
    step = memory.steps[slot, pair]
    change = memory.changes[slot, pair]
    position = memory.position[slot]
    gradient = memory.gradient[slot]
    for at in range(len(position)):
        step[at] = point.position[at] - position[at]
        position[at] = point.position[at]
    for at in range(len(position)):
        change[at] = gradient[at] - point.gradient[at]
        gradient[at] = point.gradient[at]
    curvature = dot(step, change)
    memory.curvature[slot, pair] = curvature
    if run.n_passes and curvature > 0:
        run.n_pairs += 1


@reordered
def choose_direction(run: Record, memory: Memory, slot: int) -> None:
    """Set the step size and, by the two-loop recursion, the direction from the point that was just remembered."""
    direction = memory.direction[slot]
    gradient = memory.gradient[slot]
    metric = memory.point.metric
    steps = memory.steps[slot]
    changes = memory.changes[slot]
    curvature = memory.curvature[slot]
    coefficients = memory.coefficients
    n_diagonal = memory.point.matrix_at[0]
    was_too_short = run.step_size > 0 and dot(gradient, direction) > _STILL_RISING * run.slope
    run.step_size = min(2 * run.step_size, _LARGEST_STEP_SIZE) if was_too_short else 1.0

    oldest = max(run.n_pairs - _N_PAIRS + 1, 0)
    copy(gradient, direction)
    for age in range(run.n_pairs - 1, oldest - 1, -1):
        pair = age % _N_PAIRS
        coefficients[pair] = dot(steps[pair], direction) / curvature[pair]
        _add_multiple(changes[pair], -coefficients[pair], direction)
    scale = 1.0
    if run.n_pairs:  # The usual scaling of the first guess, but never below 1: the metric's own step is a safe one.
        newest = (run.n_pairs - 1) % _N_PAIRS
        change = changes[newest]
        length = _TINY
        for at in range(n_diagonal):
            length += change[at] * change[at] * metric[at]
        length += times_matrices(memory.point, change, memory.product)
        scale = max(curvature[newest] / length, 1.0)
    for at in range(n_diagonal):
        direction[at] *= scale * metric[at]
    times_matrices(memory.point, direction, memory.product)
    for at in range(n_diagonal, len(direction)):
        direction[at] = scale * memory.product[at]
    for age in range(oldest, run.n_pairs):
        pair = age % _N_PAIRS
        _add_multiple(steps[pair], coefficients[pair] - dot(changes[pair], direction) / curvature[pair], direction)


@inner
def times_matrices(point: Point, vector: Floats, product: Floats) -> float:
    """Write the product of the metric's square matrices with their part of `vector`, and return its dot with that."""
    entry = point.matrix_at[0]
    total = 0.0
    for matrix in range(len(point.matrix_at) - 1):
        for row in range(point.matrix_at[matrix], point.matrix_at[matrix + 1]):
            product[row] = 0.0
            for column in range(point.matrix_at[matrix], point.matrix_at[matrix + 1]):
                product[row] += point.metric[entry] * vector[column]
                entry += 1
            total += product[row] * vector[row]
    return total


@inner
def step(run: Record, memory: Memory, slot: int, target: Floats) -> None:
    """Write the position that lies `run.step_size` along the direction."""
    position = memory.position[slot]
    direction = memory.direction[slot]
    step_size = run.step_size
    for at in range(len(position)):
        target[at] = position[at] + step_size * direction[at]


@inner
def backtrack(run: Record, gain: float) -> None:
    """After a step that lost, shrink the step size to the top of the parabola through it.

    A step size that gets too small becomes 0, and the pairs, which have misled, are forgotten.
    """
    predicted_gain = run.slope * run.step_size
    shrink = predicted_gain / (2 * (predicted_gain - gain))
    run.step_size *= min(shrink, 0.5) if shrink > 0.1 else 0.1
    if run.step_size < _SMALLEST_STEP_SIZE:
        run.step_size = 0.0
        run.n_pairs = 0


@inner
def copy(source: Floats, target: Floats) -> None:
    for at in range(len(source)):
        target[at] = source[at]


@reordered
def _add_multiple(source: Floats, factor: float, target: Floats) -> None:
    for at in range(len(source)):
        target[at] += factor * source[at]
