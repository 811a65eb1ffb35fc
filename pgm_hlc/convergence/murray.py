"""Murray's (1977) bivariate normal with mean 0 and gaps. The parameters are [variance 1, variance 2, correlation]."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..optimize.surrogate import DomainError, Surrogate
from ..support.arguments import Seed, read_count, read_seed
from ..support.arrays import Bools, Floats
from .iteration import read_vector

_MURRAYS_ROWS = (
    *((first, second) for first in (1, -1) for second in (1, -1)),
    *((first, np.nan) for first in (2, 2, -2, -2)),
    *((np.nan, second) for second in (2, 2, -2, -2)),
)
_SEEN = np.array([[True, True], [True, False], [False, True]])


class Murray:
    """A sample from a bivariate normal with mean 0, as a `Problem`.

    The parameters are the two variances and the correlation.

    Parameters
    ----------
    rows
        Pairs of numbers, with NaN for a gap. The default is Murray's twelve.
    """

    def __init__(self, rows: ArrayLike = _MURRAYS_ROWS) -> None:
        pairs = np.asarray(rows, dtype=np.float64)
        if pairs.shape[1:] != (2,) or not pairs.size or np.isinf(pairs).any() or np.isnan(pairs).all(axis=1).any():
            raise ValueError("rows must be pairs of numbers, each with at most one NaN.")
        groups = [(seen, pairs[(np.isfinite(pairs) == seen).all(axis=1)][:, seen]) for seen in _SEEN]
        self._groups = [
            _Group(seen, len(values) / len(pairs), values.T @ values / len(values))
            for seen, values in groups
            if len(values)
        ]

    def log_likelihood(self, theta: Floats) -> float:
        covariance = _covariance(theta)
        return sum(
            share * _mean_log_density(covariance[np.ix_(seen, seen)], moments) for seen, share, moments in self._groups
        )

    def surrogate(self, given: Floats) -> Surrogate:
        covariance = _covariance(given)
        completed = np.zeros((2, 2))
        for seen, share, moments in self._groups:
            block = covariance[np.ix_(seen, seen)]
            regression = np.linalg.solve(block, covariance[seen])
            completed += share * (covariance + regression.T @ (moments - block) @ regression)
        return _Normal(completed)


class MurrayPopulation(Murray):
    """The `Population` of `Murray`. A third of the rows lack the first value, and a third the second.

    Parameters
    ----------
    optimum
        The true variances and correlation.
    """

    def __init__(self, optimum: ArrayLike) -> None:
        self.optimum = read_vector("optimum", optimum)
        self._groups = [_Group(seen, 1 / len(_SEEN), _covariance(self.optimum)[np.ix_(seen, seen)]) for seen in _SEEN]

    def sample(self, n_rows: int, seed: Seed = None) -> Murray:
        rng = read_seed(seed)
        pairs = rng.multivariate_normal(np.zeros(2), _covariance(self.optimum), read_count("n_rows", n_rows))
        return Murray(np.where(rng.choice(_SEEN, n_rows), pairs, np.nan))


class _Group(NamedTuple):
    """The rows with one pattern of gaps."""

    seen: Bools
    share: float
    moments: Floats


class _Normal(NamedTuple):
    moments: Floats

    def value(self, theta: Floats) -> float:
        return _mean_log_density(_covariance(theta), self.moments)

    def gradient(self, theta: Floats) -> Floats:
        covariance = _covariance(theta)
        precision = np.linalg.inv(covariance)
        slopes = precision @ (self.moments - covariance) @ precision / 2  # by the entries of the covariance
        by_variances = (slopes * covariance).sum(axis=1) / theta[:2]
        return np.append(by_variances, 2 * slopes[0, 1] * np.sqrt(theta[0] * theta[1]))

    def maximizer(self) -> Floats:
        variances = self.moments.diagonal()
        return np.append(variances, self.moments[0, 1] / np.sqrt(variances.prod()))


def _covariance(theta: Floats) -> Floats:
    if len(theta) != 3 or not (min(theta[:2]) > 0 and abs(theta[2]) < 1):
        raise DomainError(f"The parameters must be two variances above 0 and a correlation in (-1, 1), not {theta}.")
    shared = theta[2] * np.sqrt(theta[0] * theta[1])
    return np.array([[theta[0], shared], [shared, theta[1]]])


def _mean_log_density(covariance: Floats, moments: Floats) -> float:
    return -float(np.log(np.linalg.det(2 * np.pi * covariance)) + np.linalg.solve(covariance, moments).trace()) / 2
