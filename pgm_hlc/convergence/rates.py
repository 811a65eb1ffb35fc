"""How fast plain EM moves near a tree's tables, on the boundary and off it."""

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from ..inference.information import Information
from ..support.arrays import Bools, Floats

_MOST_DENSE = 500
_LANCZOS_VECTORS = 40
_LANCZOS_TOLERANCE = 1e-6


def estimated(information: Information) -> Bools:
    """The entries of the tables that are neither fixed nor constant."""
    specification = information.specification
    return specification.tree.entries_of(specification.has_table & ~specification.fixed_nodes)


def reached(information: Information) -> Bools:
    """The estimated entries of the distributions that explain some row. The likelihood is flat in any others."""
    explains_a_row = information.chart.tree.totals(information.interior.astype(np.float64)) > 0
    return explains_a_row & estimated(information)


def vanishing(information: Information) -> Bools:
    """The entries on their way to 0. A rare cell of a constrained table is none, if the common cells fix it."""
    return reached(information) & ~information.interior & information.chart.boundary


def growth(information: Information) -> Floats:
    """The factor by which a step multiplies each entry of a free table. The KKT conditions want at most 1 of a zero.

    It is NaN in a constrained table, whose step fits the logarithms and is mere rounding at a zero.
    """
    expected = information.chart.tree.totals(information.counts) * information.chart.tables
    has_factor = reached(information) & information.chart.tree.entries_of(information.specification.free_tables)
    return np.divide(information.counts, expected, out=np.full_like(expected, np.nan), where=has_factor)


def slowest_direction(information: Information) -> tuple[float, Floats]:
    """EM's rate, and each node's share of the direction that has it."""
    chart = information.chart
    rate, direction = _slowest_free_direction(information)
    shares = np.bincount(chart.nodes, direction**2, len(chart.tree)).astype(np.float64)
    # A vanishing entry has a rate of its own. It cannot pass 1, or the entry would not vanish.
    decays = np.where(vanishing(information), np.nan_to_num(growth(information)).clip(max=1), 0)
    if decays.max() > rate:
        return float(decays.max()), (np.arange(len(shares)) == chart.tree.node_of_entry[decays.argmax()]).astype(
            np.float64
        )
    return rate, shares


def _slowest_free_direction(information: Information) -> tuple[float, Floats]:
    chart, size = information.chart, len(information.chart)
    if not size:
        return 0.0, np.empty(0)
    if size <= _MOST_DENSE:
        curvatures, directions = np.linalg.eigh(chart.whiten(information.observed))
        return max(1 - float(curvatures[0]), 0.0), directions[:, 0]

    def one_plus_missing(direction: Floats) -> Floats:
        """Adding 1 makes ARPACK's relative tolerance an absolute one, even where no information is missing."""
        observed = information.observed_times((chart.whitening.T @ direction)[None])[0]
        return np.asarray(2 * direction - chart.whitening @ observed)

    operator = LinearOperator((size, size), matvec=one_plus_missing, dtype=np.float64)
    start = np.random.default_rng(0).standard_normal(size)
    values, vectors = eigsh(operator, 1, which="LA", v0=start, ncv=_LANCZOS_VECTORS, tol=_LANCZOS_TOLERANCE)
    return max(float(values[0]) - 1, 0.0), vectors[:, 0]
