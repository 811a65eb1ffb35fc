"""Which family would suit a column. That is the user's choice of model, so it is advice, and never applied."""

import numpy as np

from pgm_hlc.data.suspects import numbers_the_rows

from ..columns import SourceColumn
from .roles import without_stray_texts
from .wordings import are_of_one_scale

_MOST_SCALE_POINTS = 21
_FEWEST_COUNTS = 6
_RARE_SHARE = 0.01
# The variance of counts is their mean in one class, and more in a mixture.
_DISPERSIONS = (0.7, 10)
_HIGHEST_LEAST_COUNT = 2


def suited_family(column: SourceColumn) -> str | None:
    """None for a column that numbers the rows."""
    counts = without_stray_texts(column)
    if len(counts) < 3 or column.entry.split:
        return "categorical"
    if any(isinstance(label, str) for label in counts):
        is_listed = bool(column.entry.order) and not any(map(column.is_unlisted, counts))
        return "ordinal" if is_listed or are_of_one_scale(list(counts)) else "categorical"
    if numbers_the_rows(column.name, counts):
        return None
    values, sizes = np.array(sorted(counts.items()), dtype=np.float64).T
    mean = np.average(values, weights=sizes)
    least, most = (mean * dispersion for dispersion in _DISPERSIONS)
    is_count = len(values) >= _FEWEST_COUNTS and 0 <= values[0] <= _HIGHEST_LEAST_COUNT and not (values % 1).any()
    thins_out = sizes[-1] <= max(1, _RARE_SHARE * sizes.sum()) and mean < (values[0] + values[-1]) / 2
    if is_count and thins_out and least <= np.average((values - mean) ** 2, weights=sizes) <= most:
        return "poisson"
    if len(values) <= _MOST_SCALE_POINTS and np.allclose(np.diff(values, 2), 0):
        return "ordinal"
    return "gaussian" if len(values) > _MOST_SCALE_POINTS or (values % 1).any() else "categorical"
