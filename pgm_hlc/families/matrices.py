"""Stacks of small symmetric matrices. LAPACK costs more to call than these take, and one bad matrix stops its stack."""

import math

import numpy as np

from ..engine.kernel.jit import compiled, inner, reordered
from ..support.arrays import Floats, plain_array

_SMALL = 1e-100


def as_stack(values: Floats, n_axes: int) -> Floats:
    """Return the array as a kernel takes it: with one leading axis before its last `n_axes`."""
    n_leading = values.ndim - n_axes
    return plain_array(values, np.float64).reshape(math.prod(values.shape[:n_leading]), *values.shape[n_leading:])


def invert(matrices: Floats, ridge: float = 0.0, relative_ridge: float = 0.0) -> tuple[Floats, Floats]:
    """Return the inverses and the log-determinants, once the ridges are added to the diagonals.

    Both are NaN for a matrix that is not positive definite.
    """
    inverses = np.array(matrices, dtype=np.float64, order="C")
    log_determinants = np.empty(matrices.shape[:-2])
    _invert_all(as_stack(inverses, 2), ridge, relative_ridge, log_determinants.reshape(-1))
    return inverses, log_determinants


def find_roots(matrices: Floats) -> Floats:
    """Return the lower Cholesky factors of matrices that may be singular."""
    roots = np.zeros(matrices.shape)
    rest = matrices.copy()
    for pivot in range(matrices.shape[-1]):
        is_positive = rest[..., [pivot], pivot] > 1e-14 * matrices[..., [pivot], pivot]
        deviation = np.sqrt(np.where(is_positive, rest[..., [pivot], pivot], np.inf))
        roots[..., pivot:, pivot] = rest[..., pivot:, pivot] / deviation
        rest -= roots[..., [pivot]] * roots[..., None, :, pivot]
    return roots


def outer(left: Floats, right: Floats) -> Floats:
    """Return the outer products along the last axes."""
    return left[..., :, None] * right[..., None, :]


@reordered
def dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for at in range(len(left)):
        total += left[at] * right[at]
    return total


@inner
def invert_corner(matrix: Floats, size: int) -> float:
    """Invert a matrix's upper left corner in place by sweeping (Goodnight 1979), and return its log-determinant."""
    log_determinant = 0.0
    product = 1.0  # of the pivots since the last logarithm, which costs more than a small matrix's sweep
    for pivot in range(size):
        source = matrix[pivot]
        value = source[pivot] if source[pivot] > 0 else math.nan
        product *= value
        if not _SMALL < product < 1 / _SMALL:
            log_determinant += math.log(product)
            product = 1.0
        source[pivot] = 1.0
        for column in range(size):
            source[column] *= 1 / value
        for row in range(size):
            if row != pivot:
                target = matrix[row]
                factor = target[pivot]
                target[pivot] = 0.0
                for column in range(size):
                    target[column] -= factor * source[column]
    return log_determinant + math.log(product)


@compiled
def _invert_all(matrices: Floats, ridge: float, relative_ridge: float, log_determinants: Floats) -> None:
    for number in range(len(matrices)):
        for pivot in range(matrices.shape[1]):
            matrices[number, pivot, pivot] += ridge + relative_ridge * matrices[number, pivot, pivot]
        log_determinants[number] = invert_corner(matrices[number], matrices.shape[1])
