"""What errors need of the inverse information, from products with it alone. See docs/methods.md."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from ..support.arrays import Floats
from .information import Information

Product = Callable[[Floats], Floats]  # of a symmetric matrix with some columns

# A smaller eigenvalue, as a share of the complete-data information, may be that of a ridge in an unfinished fit.
_LEAST_CURVATURE = 1e-4
# Conjugate gradients cannot shrink a probe's part along a flat direction, and that part is standard normal. So the
# chance that 16 residuals fall below this in spite of one is under 1e-25.
_PROBE_RESIDUAL = 0.03
_N_PEAK_PROBES = 16
_MOST_PEAK_STEPS = 200
_UNIT_RESIDUAL = 1e-3  # for a right side of length 1

_VARIANCE_NOISE = 0.004  # relative. Five times this moves a standard error by 1%.
_BATCH = 64
_MOST_STEPS = 60
_MOST_SOLVES = 2048
_ROWS_PER_CHUNK = 2048


def is_peak(information: Information) -> bool:
    """Return whether the likelihood can be shown to fall in every direction."""
    probes = np.random.default_rng(0).standard_normal((len(information.chart), _N_PEAK_PROBES))
    return _solve(information.whitened_times, probes, _PROBE_RESIDUAL, _MOST_PEAK_STEPS) is not None


def estimate_variances(information: Information, jacobian: sparse.csr_array, root: sparse.csr_array) -> Floats | None:
    """Return the diagonal of `jacobian @ inv(observed) @ jacobian.T`, or None if 1% in its roots would take too long.

    The preconditioner `root` gives a first value, and random probes an unbiased estimate of the rest, with its noise.
    The quantities for which that stays too noisy are solved for one by one.
    """
    slopes = sparse.csr_array(jacobian @ information.chart.whitening.T)
    n_quantities = slopes.shape[0]
    rng = np.random.default_rng(0)

    def times(columns: Floats) -> Floats:
        return np.asarray(root.T @ information.whitened_times(root @ columns))

    chunks = (slopes[first : first + _ROWS_PER_CHUNK] @ root for first in range(0, n_quantities, _ROWS_PER_CHUNK))
    rough = np.concatenate([chunk.power(2).sum(axis=1) for chunk in chunks])
    sums = np.zeros(n_quantities)
    squares = np.zeros(n_quantities)
    n_probes = 0
    n_wanted = _BATCH
    while n_probes < n_wanted:
        probes = rng.choice([-1.0, 1.0], (root.shape[1], _BATCH))
        solved = _solve(times, probes, _PROBE_RESIDUAL, _MOST_STEPS)
        if solved is None:
            return None
        terms = (slopes @ (root @ probes)) * (slopes @ (root @ (solved - probes)))
        sums += terms.sum(axis=1)
        squares += np.vecdot(terms, terms)
        n_probes += _BATCH
        variances: Floats = rough + sums / n_probes
        allowed = np.maximum((_VARIANCE_NOISE * np.maximum(variances, 0)) ** 2, np.finfo(float).tiny ** 0.5)
        n_needed = (squares - sums**2 / n_probes) / (n_probes - 1) / allowed  # probes, for each quantity
        options = np.arange(n_probes, _MOST_SOLVES + 1, _BATCH)
        n_solves = options + (n_needed > options[:, None]).sum(axis=1)
        if n_solves.min() > _MOST_SOLVES:
            return None
        n_wanted = options[n_solves.argmin()]

    noisy = np.flatnonzero(n_needed > n_probes)
    for first in range(0, len(noisy), _BATCH):
        batch = noisy[first : first + _BATCH]
        units = (slopes[batch] @ root).toarray().T / np.sqrt(rough[batch])
        solved = _solve(times, units, _UNIT_RESIDUAL, _MOST_STEPS)
        if solved is None:
            return None
        variances[batch] = rough[batch] * _dots(units, solved)
    return variances


def _solve(times: Product, right: Floats, tolerance: float, most_steps: int) -> Floats | None:
    """Solve for each column by conjugate gradients. The result is None if they meet a flat direction or are slow."""
    solution = np.zeros(right.shape)
    residuals = right.copy()
    directions = right.copy()
    squares = _dots(right, right)
    for _ in range(most_steps):
        if (squares <= tolerance**2).all():
            return solution
        products = times(directions)
        curvatures = _dots(directions, products)
        is_open = squares > tolerance**2
        if not (curvatures > _LEAST_CURVATURE * _dots(directions, directions))[is_open].all():
            return None
        lengths = np.divide(squares, curvatures, out=np.zeros(len(squares)), where=is_open)
        solution += lengths * directions
        residuals -= lengths * products
        before = squares
        squares = _dots(residuals, residuals)
        directions = residuals + squares / np.maximum(before, tolerance**2) * directions
    return None


def _dots(left: Floats, right: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->j", left, right))
