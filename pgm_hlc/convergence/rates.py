"""How fast plain EM moves near a tree's tables, on the boundary and off it."""

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from ..families.family import NO_STATE
from ..families.loglinear import with_barrier
from ..inference.information import Information
from ..support.arrays import Bools, Floats

_MOST_DENSE = 500
_LANCZOS_VECTORS = 40
_LANCZOS_TOLERANCE = 1e-6


def estimated(information: Information) -> Bools:
    """Return the entries of the tables that are neither fixed nor constant."""
    specification = information.specification
    return specification.tree.entries_of(specification.has_table & ~specification.fixed_nodes)


def reached(information: Information) -> Bools:
    """Return the estimated entries of the distributions that explain some row. The likelihood is flat in any others."""
    explains_a_row = information.chart.tree.totals(information.interior.astype(np.float64)) > 0
    return explains_a_row & estimated(information)


def vanishing(information: Information) -> Bools:
    """Return the entries on their way to 0. A rare cell of a constrained table is none, if the common cells fix it."""
    return reached(information) & ~information.interior & information.chart.boundary


def growth(information: Information) -> Floats:
    """Return each entry's count over the count that its table predicts. The KKT conditions want at most 1 of a zero.

    That is the factor by which a full EM step multiplies the entry. It is NaN in a constrained table, whose entries
    cannot move one by one.
    """
    chart = information.chart
    counts = information.counts
    is_free = chart.tree.entries_of(information.specification.free_tables)
    predicted = np.where(is_free, chart.tree.totals(counts) * chart.tables, np.nan)
    for block in information.specification.parametric:
        parent_states, states = block.family.by_state(block.shape)
        is_cell = block.family.in_table(block.shape) & (parent_states != NO_STATE) & (states != NO_STATE)
        if is_cell.any():
            # Under covariates each row has a table of its own. The gradient of a cell's logit is its count, with the
            # barrier that the step adds, less what those tables predict.
            gradient = block.family.gradient(chart.theta[block.coefficients], information.statistics[block.statistics])
            cells = block.tables.reshape(-1, block.shape[1])
            own = parent_states[is_cell], states[is_cell]
            predicted[cells[own]] = with_barrier(counts[cells])[own] - gradient[is_cell]
    return np.divide(counts, predicted, out=np.full_like(counts, np.nan), where=reached(information) & (predicted > 0))


def slowest_direction(information: Information) -> tuple[float, Floats]:
    """Return EM's rate, and each node's share of the direction that has it."""
    chart = information.chart
    rate, direction = slowest_free_direction(information)
    shares = np.bincount(chart.nodes, direction**2, len(chart.tree)).astype(np.float64)
    # A vanishing entry has a rate of its own. It cannot pass 1, or the entry would not vanish.
    decays = np.where(vanishing(information), np.nan_to_num(growth(information)).clip(max=1), 0)
    if decays.max() > rate:
        is_slowest = np.arange(len(shares)) == chart.tree.node_of_entry[decays.argmax()]
        return float(decays.max()), is_slowest.astype(np.float64)
    return rate, shares


def slowest_free_direction(information: Information) -> tuple[float, Floats]:
    """Return EM's rate off the boundary, and the whitened direction that has it."""
    chart = information.chart
    size = len(chart)
    if not size:
        return 0.0, np.empty(0)
    if size <= _MOST_DENSE:
        curvatures, directions = np.linalg.eigh(chart.whiten(information.observed))
        return max(1 - float(curvatures[0]), 0.0), directions[:, 0]

    def one_plus_missing(direction: Floats) -> Floats:
        """Adding 1 makes ARPACK's relative tolerance an absolute one, even where no information is missing."""
        step = chart.whitening.T @ direction
        observed = information.observed @ step if information.has_matrix else information.observed_times(step[None])[0]
        return np.asarray(2 * direction - chart.whitening @ observed)

    operator = LinearOperator((size, size), matvec=one_plus_missing, dtype=np.float64)
    start = np.random.default_rng(0).standard_normal(size)
    values, vectors = eigsh(operator, 1, which="LA", v0=start, ncv=_LANCZOS_VECTORS, tol=_LANCZOS_TOLERANCE)
    return max(float(values[0]) - 1, 0.0), vectors[:, 0]
