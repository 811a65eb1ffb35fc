"""Genetic linkage: four cells with probabilities (2 + pi, 1 - pi, 1 - pi, pi) / 4. The first hides a part of pi / 4."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..optimize.surrogate import DomainError, Surrogate
from ..support.arguments import Seed, read_count, read_seed
from ..support.arrays import Floats
from .iteration import read_vector


class Linkage:
    """A sample from the genetic linkage model, as a `Problem` whose parameters are [pi].

    The four cells have the probabilities (2 + pi, 1 - pi, 1 - pi, pi) / 4.

    Parameters
    ----------
    counts
        The four cells' counts. The default is the classic 197 animals.
    """

    def __init__(self, counts: ArrayLike = (125, 18, 20, 34)) -> None:
        cells = read_vector("counts", counts)
        if len(cells) != 4 or cells.min() < 0 or not cells.any():
            raise ValueError(f"counts must be four numbers of at least 0, and not all 0, not {counts!r}.")
        self._shares = cells / cells.sum()

    def log_likelihood(self, theta: Floats) -> float:
        return float(self._shares @ np.log(_cell_probabilities(theta)))

    def surrogate(self, given: Floats) -> Surrogate:
        pi = _read_pi(given)
        mixed, second, third, last = self._shares
        return _Binomial(mixed * pi / (2 + pi) + last, second + third)


class LinkagePopulation(Linkage):
    """The `Population` of `Linkage`.

    Parameters
    ----------
    pi
        The true parameter, strictly between 0 and 1.
    """

    def __init__(self, pi: float) -> None:
        self.optimum = read_vector("pi", pi)
        super().__init__(_cell_probabilities(self.optimum))

    def sample(self, n_rows: int, seed: Seed = None) -> Linkage:
        return Linkage(read_seed(seed).multinomial(read_count("n_rows", n_rows), self._shares))


class _Binomial(NamedTuple):
    successes: float
    failures: float

    def value(self, theta: Floats) -> float:
        pi = _read_pi(theta)
        return float(self.successes * np.log(pi) + self.failures * np.log1p(-pi))

    def gradient(self, theta: Floats) -> Floats:
        pi = _read_pi(theta)
        return np.array([self.successes / pi - self.failures / (1 - pi)])

    def maximizer(self) -> Floats:
        return np.array([self.successes / (self.successes + self.failures)])


def _cell_probabilities(theta: Floats) -> Floats:
    pi = _read_pi(theta)
    return np.array([(2 + pi) / 4, (1 - pi) / 4, (1 - pi) / 4, pi / 4])


def _read_pi(theta: Floats) -> float:
    if len(theta) != 1 or not 0 < theta[0] < 1:
        raise DomainError(f"The parameters must be [pi], strictly between 0 and 1, not {theta}.")
    return float(theta[0])
