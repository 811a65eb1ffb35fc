"""The derivatives that the delta method needs, of any smooth function of theta."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from ..core.quantities import Quantities
from ..inference.chart import Chart
from ..support.arrays import Floats
from ..support.workers import Workers

Function = Callable[[Floats], Floats]  # from (model, parameter) to (model, quantity)

_STEP = 2e-4  # in the chart's coordinates
_CELLS_PER_BATCH = 1 << 22
_COORDINATES_PER_PROBE = 32


def jacobian(function: Function, quantities: Quantities, chart: Chart, workers: Workers) -> sparse.csr_array:
    """Return the (quantity, coordinate) derivatives. Those of the tables' entries need no differences."""
    if function != quantities.values:
        return _by_differences(function, chart, workers)
    of_entries = chart.jacobian
    is_derived = quantities.are_derived
    if not is_derived.any():
        return sparse.csr_array(of_entries[quantities.entries])
    of_derived = _by_differences(quantities.derived_values, chart, workers)
    stacked = sparse.csr_array(sparse.vstack([of_entries, of_derived]))
    places = np.where(is_derived, chart.tree.n_entries + is_derived.cumsum() - 1, quantities.entries)
    return sparse.csr_array(stacked[places])


def _by_differences(function: Function, chart: Chart, workers: Workers) -> sparse.csr_array:
    """Return the same by central differences. Most quantities depend on few coordinates, so those come first."""
    models_at_once = max(_CELLS_PER_BATCH // max(len(chart.tables), len(chart.theta)), 1)

    def differences(steps: sparse.csr_array) -> sparse.csr_array:
        parts = []
        for first in range(0, steps.shape[0], models_at_once):
            workers.report()
            some = _STEP * steps[first : first + models_at_once].toarray()
            parts.append(sparse.csr_array(function(chart.moved(some)) - function(chart.moved(-some))))
        return sparse.csr_array(sparse.vstack(parts))

    coordinates = np.arange(len(chart))
    if len(chart) > 4 * _COORDINATES_PER_PROBE:
        # A probe moves some neighbouring coordinates at once, by random amounts so that no two of them cancel.
        probe_of = coordinates // _COORDINATES_PER_PROBE
        amounts = np.random.default_rng(0).uniform(0.5, 1, len(chart))
        has_effect = np.diff(differences(sparse.csr_array((amounts, (probe_of, coordinates)))).indptr) > 0
        has_effect[0] = True  # which keeps a constant function's matrix in shape
        coordinates = coordinates[has_effect[probe_of]]
    steps = sparse.eye_array(len(chart), format="csr")[coordinates]
    return sparse.csr_array(differences(steps).T @ steps / (2 * _STEP))
