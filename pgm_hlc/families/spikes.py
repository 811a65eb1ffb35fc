"""What counts as a spike: the one definition, for fits and for the tree search.

The likelihood of a normal class grows without end as it shrinks onto a point or a line, so its highest values say
nothing about the classes. A class is a *spike* if some column's deviation in it, given the class's other columns and
covariates, is below what the data can resolve:

- the deviation of rounding to the column's resolution, which is that step over the root of 12, or
- for a class of few rows, the spread that the closest few of many values have by chance.
"""

import math
from collections.abc import Callable

import numpy as np

from ..engine.kernel.jit import inner
from ..support.arrays import Bools, Floats

# These deviations are shares of the column's own.
_LEAST_DEVIATION = 1e-5  # below it, double precision cannot tell
_FEW_ROWS = 1.25  # over the square of their number
_CLEAR_DEVIATION = 0.1  # which is enough for any number of rows
_SAME_VALUE = 1e-7

_USUAL_SHARE = 0.9


def is_spike(deviations: Floats, counts: Floats, resolutions: Floats) -> Bools:
    """Judge deviations that rest on so many rows, less one for each slope. All are shares of the column's own."""
    by_chance = np.minimum(_FEW_ROWS / np.maximum(counts, 1) ** 2, _CLEAR_DEVIATION)
    is_narrow: Bools = deviations < np.maximum(np.maximum(resolutions / math.sqrt(12), by_chance), _LEAST_DEVIATION)
    return is_narrow


is_one_spike: Callable[[float, float, float], bool] = inner(is_spike)  # type: ignore[assignment]


def find_resolution(values: Floats, weights: Floats, deviation: float) -> float:
    """Return the smallest step between a column's usual values, of which there must be two different ones.

    The usual values are the commonest, and then as many of the next as hold nine in ten of the other rows. So the few
    scale means that lack an item, and lie between the steps, do not make the whole scale look finer.
    """
    order = np.argsort(values)
    values = values[order]
    firsts = np.flatnonzero(np.diff(values, prepend=-np.inf) > _SAME_VALUE * deviation)
    totals = np.add.reduceat(weights[order], firsts)
    others = -np.sort(-totals)[1:]
    least = others[np.searchsorted(others.cumsum(), _USUAL_SHARE * others.sum() * (1 - 1e-9))]
    return float(np.diff(values[firsts[totals >= least * (1 - 1e-9)]]).min())
