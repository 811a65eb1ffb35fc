"""A measurement's compiled half, for the tree search."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..engine.kernel.jit import inner
from ..support.arrays import Floats, Ints
from .search_features import LEAST_SEARCH_DEVIATION, ColumnInRows, SearchFeatures
from .spikes import is_one_spike


class GaussianFeatures(SearchFeatures):
    """A measurement in the tree search: its standard score, and the square of that."""

    # The resolution is in deviations.
    record_type = np.dtype([("resolution", float), ("most_tied", float), ("equal_variances", bool)], align=True)
    n_features = 2

    def __init__(self, column: ColumnInRows, equal_variances: bool) -> None:
        super().__init__(column)
        self._equal_variances = equal_variances
        self.n_shared_parameters = int(equal_variances)
        self.n_parameters = 2 - self.n_shared_parameters
        self.can_covary = not equal_variances

    def features(self) -> Sequence[Floats]:
        scores = self.standard_scores()
        return [scores, scores**2]

    def records(self) -> list[tuple[Any, ...]]:
        return [(self.standard.resolution / self.standard.deviation, self.most_tied, self._equal_variances)]

    def base_log_likelihood(self) -> float:
        return -self.total_weight * math.log(self.standard.deviation * math.tau**0.5)

    def gains(self, counts: Floats, sums: Floats, state_at: Ints) -> Floats:
        if self._equal_variances:
            return super().gains(counts, sums, state_at)
        means, squares = sums.T / counts
        return np.add.reduceat(-0.5 * counts * np.log(np.maximum(squares - means**2, 1e-3)), state_at)

    def moments(self, counts: Floats, sums: Floats) -> tuple[Floats, Floats]:
        means, squares = sums.T / counts
        variances = np.maximum(squares - means**2, LEAST_SEARCH_DEVIATION**2)
        if self._equal_variances:
            variances[:] = np.average(variances, weights=counts)
        centre, deviation, _ = self.standard
        return centre + deviation * means[:, None], deviation**2 * variances[:, None, None]


@inner
def fit_normals(column: Any, counts: Floats, means: Floats, weights: Floats) -> bool:
    """The compiled M-step, for a record of `GaussianFeatures`. It returns whether a state is a spike.

    A state that is too narrow to tell counts as one if ties could fill it.
    """
    total = 0.0
    scatter = 0.0
    for state in range(len(counts)):
        total += counts[state]
        scatter += counts[state] * (means[state, 1] - means[state, 0] ** 2)
    has_spike = False
    for state in range(len(counts)):
        mean = means[state, 0]
        count = total if column["equal_variances"] else counts[state]
        variance = scatter / total if column["equal_variances"] else means[state, 1] - mean**2
        if variance < LEAST_SEARCH_DEVIATION**2:
            variance = LEAST_SEARCH_DEVIATION**2
            has_spike = has_spike or counts[state] < 2 * column["most_tied"]
        has_spike = has_spike or is_one_spike(math.sqrt(variance), count, column["resolution"])
        weights[state, 0] = -0.5 * (mean**2 / variance + math.log(variance))
        weights[state, 1] = mean / variance
        weights[state, 2] = -0.5 / variance
    return has_spike
