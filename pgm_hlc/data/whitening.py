"""Centring and whitening the columns of a matrix of covariates."""

from typing import NamedTuple, Self

import numpy as np

from ..support.arrays import Floats, quantile_places
from .formula_values import constant_error

COLLINEAR = 1e-7  # of a term's spread
_ROUNDING = 1e-15  # of its size

# Values are wild if they are few, lie many spans beyond the bulk of their column, and inflate its deviation.
_BULK = (0.1, 0.9)
_SPANS_TO_A_FENCE = 5
_MOST_WILD = 0.0501  # as a share of the weight, so one row in twenty
_INFLATION = 5


def find_whitening(matrix: Floats, weights: Floats, names: list[str]) -> tuple[Floats, Floats]:
    """Return the columns' means, and the combinations of the centred columns that are uncorrelated and of unit size."""
    shares = weights / weights.sum()
    # Centring keeps a large offset, as in a timestamp, from passing for a copy of the intercept.
    means = shares @ matrix
    scaled = (matrix - means) * np.sqrt(shares)[:, None]
    # Rows of zeros keep the triangle square when there are more terms than rows.
    if len(scaled) < len(names):
        scaled = np.pad(scaled, ((0, len(names)), (0, 0)))
    triangle = np.asarray(np.linalg.qr(scaled, mode="r"))
    noise = COLLINEAR * np.hypot.reduce(triangle, axis=0) + _ROUNDING * abs(means)
    for name, column, own, floor in zip(names, matrix.T, abs(triangle.diagonal()), noise, strict=True):
        if np.ptp(column[shares > 0]) <= _ROUNDING * abs(column).max():
            raise constant_error(name)
        if own <= floor:
            raise ValueError(f"The covariates are collinear: {name!r} follows from the terms before it. Leave one out.")
    return means, np.triu(np.linalg.inv(triangle))


class Fences(NamedTuple):
    """For each column of a matrix, the limits beyond which a value may be wild, and a value between them."""

    lower: Floats
    median: Floats
    upper: Floats

    @classmethod
    def around(cls, matrix: Floats, weights: Floats) -> Self:
        bulks = [_find_bulk(column[weights > 0], weights[weights > 0]) for column in matrix.T]
        low, median, high = np.transpose(bulks)
        margin = _SPANS_TO_A_FENCE * (high - low)
        return cls(low - margin, median, high + margin)

    def sum_inside(self, matrix: Floats, weights: Floats) -> Floats:
        """Return (power, column): the weighted sums of the powers 0 to 2 about the median, between the fences."""
        is_inside = (matrix >= self.lower) & (matrix <= self.upper)
        distances = np.where(is_inside, matrix - self.median, 0)
        return np.array([weights @ is_inside, weights @ distances, weights @ distances**2])

    def deviations_inside(self, matrix: Floats, weights: Floats) -> Floats:
        """Return each column's standard deviation between the fences."""
        total, first, second = self.sum_inside(matrix, weights)
        return np.asarray(np.sqrt(np.maximum(second / total - (first / total) ** 2, 0)))

    def recentre(self, means: Floats, whitening: Floats, inside: Floats) -> tuple[Floats, Floats]:
        """Return the means without wild values, and the whitening of all rows about that point.

        `inside` is `sum_inside` of all rows, divided by their total weight.
        """
        shares = inside[0]
        shifts = inside[1] / shares
        variances = inside[2] / shares - shifts**2
        triangle = np.linalg.inv(whitening)
        is_inflated = np.square(triangle).sum(axis=0) > _INFLATION**2 * variances
        has_wild_values = is_inflated & (variances > 0) & (1 - shares <= _MOST_WILD)
        if not has_wild_values.any():
            return means, whitening
        centre = np.where(has_wild_values, self.median + shifts, means)
        # The second moments about a point are the covariance plus the square of its distance from the means.
        triangle = np.asarray(np.linalg.qr(np.vstack([triangle, means - centre]), mode="r"))
        return centre, np.triu(np.linalg.inv(triangle))


def _find_bulk(values: Floats, weights: Floats) -> tuple[float, float, float]:
    """Return a low quantile, the median and a high quantile.

    The quantiles leave out the rows at the median, or the ones of a rare indicator would seem wild.
    """
    order = np.argsort(values)
    values = values[order]
    weights = weights[order]
    [median] = values[quantile_places(weights, (0.5,))]
    differs = values != median
    if not differs.any():
        return median, median, median
    low, high = values[differs][quantile_places(weights[differs], _BULK)]
    return min(low, median), median, max(high, median)
