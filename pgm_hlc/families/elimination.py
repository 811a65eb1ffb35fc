"""Gaussian elimination for the small symmetric systems of compiled M-steps. It allocates nothing."""

from ..engine.kernel.jit import inner
from ..support.arrays import Floats


@inner
def factorize(lower: Floats, size: int, least_pivot: float) -> float:
    """Eliminate in place, in the lower triangle of a matrix's corner, and return the determinant.

    The pivots end up on the diagonal. One below `least_pivot` is raised to that.
    """
    determinant = 1.0
    for pivot in range(size):
        lower[pivot, pivot] = max(lower[pivot, pivot], least_pivot)
        determinant *= lower[pivot, pivot]
        for one in range(pivot + 1, size):
            factor = lower[one, pivot] / lower[pivot, pivot]
            for other in range(pivot + 1, one + 1):
                lower[one, other] -= factor * lower[other, pivot]
    return determinant


@inner
def solve(factors: Floats, size: int, vector: Floats) -> float:
    """Overwrite `vector` with the solution of a system that `factorize` has prepared, and return their product."""
    product = 0.0
    for pivot in range(size):
        product += vector[pivot] ** 2 / factors[pivot, pivot]
        for one in range(pivot + 1, size):
            vector[one] -= factors[one, pivot] / factors[pivot, pivot] * vector[pivot]
    for pivot in range(size - 1, -1, -1):
        for one in range(pivot + 1, size):
            vector[pivot] -= factors[one, pivot] * vector[one]
        vector[pivot] /= factors[pivot, pivot]
    return product
