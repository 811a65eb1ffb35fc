"""The kinds of array that the layers pass each other."""

from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Scalar = TypeVar("Scalar", bound=np.generic)

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Codes = NDArray[np.int16]  # (column, row): the number of each answer among its column's states

MISSING = -1  # the code of a gap
UNSEEN = -2  # while encoding, the code of a label that is not one of its column's states

_ROUNDING = 1e-10  # of a long sum


def offsets(sizes: Ints) -> Ints:
    """Where each of several adjacent pieces starts, and lastly where they end."""
    return np.concatenate(([0], np.cumsum(sizes)))


def even_slices(length: int, n_slices: int) -> list[slice]:
    """Return adjacent slices that cover `length`, the longer ones first. It is a faster `np.array_split`."""
    size, n_longer = divmod(length, n_slices)
    starts = [number * size + min(number, n_longer) for number in range(n_slices + 1)]
    return [slice(start, end) for start, end in pairwise(starts)]


def plain_array(values: NDArray[Any], dtype: type[Scalar]) -> NDArray[Scalar]:
    """Writable and in C order, since numba compiles a kernel again for any other kind. It is a faster `np.require`."""
    array = np.ascontiguousarray(values, dtype)
    return array if array.flags.writeable else array.copy()


def quantile_places(weights: Floats, levels: tuple[float, ...]) -> Ints:
    """Return the first place at which the running total of some weights reaches each share of their sum."""
    totals = weights.cumsum()
    # Whole weights often land just on a level, where their scale or their order would decide the rounding.
    return np.asarray(np.searchsorted(totals, totals[-1] * (np.array(levels) - _ROUNDING)))


def has_answers(codes: Codes) -> Bools:
    """Whether each row has any answer."""
    is_answered: Bools = codes.max(axis=0, initial=MISSING) > MISSING
    return is_answered
