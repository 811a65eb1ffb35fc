"""Potentials that differ from row to row, on their way into the E-step's lanes and back.

Measurements, counts and covariates all multiply a row's likelihood by a factor for each state of some node. Their
families give the logarithms, and get back the posterior mass, which is the log-likelihood's derivative by them.
"""

import math

import numpy as np

from ...support.arrays import Floats
from .jit import compiled, inlined

# A state this far behind cannot matter, and smaller numbers would slow the arithmetic.
_LOWEST_LOG = -300.0
# The first has few bits, so its multiples are exact.
_LOG_2_HIGH = 0.6931471803691238
_LOG_2_LOW = 1.9082149292705877e-10
_ROUNDER = 1.5 * 2.0**52  # Adding it leaves the nearest whole number in a float's low bits.
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_ROWS_AT_ONCE = 128


@compiled
def load_potentials(logs: Floats, n_lanes: int, potentials: Floats, log_scales: Floats) -> None:
    """Write exp(logs), (model, state, row), as (row, state and lane), divided by the largest state of each row.

    The logarithms of the divisors are added to `log_scales`, (model, row).
    """
    n_models, n_states, n_rows = logs.shape
    peaks = np.empty(_ROWS_AT_ONCE)
    values = np.empty(_ROWS_AT_ONCE)
    for first in range(0, n_rows, _ROWS_AT_ONCE):  # so that the scattered stores stay in the cache
        end = min(first + _ROWS_AT_ONCE, n_rows)
        target = potentials[first:end]
        for model in range(n_models):
            peaks[:] = -np.inf
            for state in range(n_states):
                own = logs[model, state, first:end]
                for row in range(len(own)):
                    peaks[row] = own[row] if own[row] > peaks[row] else peaks[row]
            scales = log_scales[model, first:end]
            for row in range(len(scales)):
                scales[row] += peaks[row]
            for state in range(n_states):
                own = logs[model, state, first:end]
                place = np.uint64(state * n_lanes + model)
                for row in range(len(own)):
                    values[row] = _exp(own[row] - peaks[row])
                for row in range(len(own)):
                    target[row, place] = values[row]


@compiled
def unload_mass(potentials: Floats, n_lanes: int, mass: Floats) -> None:
    """The reverse change of layout, for the mass that the E-step left in the place of the potentials."""
    n_models, n_states, n_rows = mass.shape
    for first in range(0, n_rows, _ROWS_AT_ONCE):
        end = min(first + _ROWS_AT_ONCE, n_rows)
        source = potentials[first:end]
        for model in range(n_models):
            for state in range(n_states):
                own = mass[model, state, first:end]
                place = np.uint64(state * n_lanes + model)
                for row in range(len(own)):
                    own[row] = source[row, place]


@inlined
def _exp(log: float) -> float:
    """exp of a number that is at most 0, as 2ⁿ · exp(rest). The C library's is not vectorised."""
    log = log if log > _LOWEST_LOG else _LOWEST_LOG
    rounded = log * (1 / math.log(2)) + _ROUNDER
    power = rounded - _ROUNDER
    rest = log - power * _LOG_2_HIGH - power * _LOG_2_LOW
    series = 0.0
    for coefficient in _EXP_SERIES:
        series = series * rest + coefficient
    return float(series * np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64))
