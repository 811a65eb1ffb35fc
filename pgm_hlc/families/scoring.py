"""Fisher scoring for coefficients of which each class has some of its own, and shares the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from ..support.arrays import Floats, Ints
from .family import Step
from .matrices import invert

# An empty class has no information, and so stays where it is.
_LEAST_INFORMATION = 1e-10
_RIDGE = 1e-12  # relative, against rounding


class Score(NamedTuple):
    """What each class's rows say about its coefficients."""

    gradient: Floats  # (..., class, coefficient)
    information: Floats  # (..., class, coefficient, coefficient)

    def pack(self) -> Floats:
        """Return both as one (..., class, statistic) array, which `unpack` reads."""
        return np.concatenate([self.gradient, self.information.reshape(*self.gradient.shape[:-1], -1)], axis=-1)

    @staticmethod
    def n_statistics(n_coefficients: int) -> int:
        return n_coefficients * (1 + n_coefficients)

    @classmethod
    def unpack(cls, statistics: Floats, n_coefficients: int) -> "Score":
        gradient = statistics[..., :n_coefficients]
        return cls(gradient, statistics[..., n_coefficients:].reshape(*gradient.shape, n_coefficients))


@dataclass(frozen=True)
class Sharing:
    """Which of a class's coefficients all classes share."""

    is_shared: tuple[bool, ...]

    def __len__(self) -> int:
        return len(self.is_shared)

    def places(self, n_classes: int) -> Ints:
        """Return the (class, coefficient) place of each among the distinct ones."""
        return _find_places(self.is_shared, n_classes)

    def size(self, n_classes: int) -> int:
        return n_classes * len(self) - (n_classes - 1) * sum(self.is_shared)

    def widths(self, n_classes: int) -> list[int]:
        """Return the sizes of the metric's matrices. A shared coefficient couples all classes."""
        return [self.size(n_classes)] if any(self.is_shared) else [len(self)] * n_classes

    def pooled(self, values: Floats) -> Floats:
        """Return (..., class, coefficient) values with the classes' mean for each shared one."""
        if not any(self.is_shared):
            return values
        return np.where(self.is_shared, values.sum(axis=-2, keepdims=True) / values.shape[-2], values)

    def step(self, coefficients: Floats, score: Score) -> Step:
        """Return Newton's step. Its metric lists the entries of the matrices of `widths`."""
        gradient, information = score
        n_classes = gradient.shape[-2]
        batch = gradient.shape[:-2]
        if not any(self.is_shared):
            metric = _invert_information(information)
            change = (metric @ gradient[..., None])[..., 0]
            return Step(coefficients + change, gradient, metric.reshape(*batch, -1))
        gradient = self.pooled(gradient)
        places = self.places(n_classes)
        size = self.size(n_classes)
        total = np.empty((*batch, size))
        total[..., places] = gradient * np.where(self.is_shared, n_classes, 1)
        metric = self._invert_together(information)
        change = (metric @ total[..., None])[..., places, 0]
        return Step(coefficients + change, gradient, metric.reshape(*batch, -1))

    def _invert_together(self, information: Floats) -> Floats:
        """Return the inverse of all classes' information, by the Schur complement of the shared coefficients."""
        *batch, n_classes, _, _ = information.shape
        n_shared = sum(self.is_shared)
        if n_shared == len(self):
            return _invert_information(information.sum(axis=-3))
        order = np.argsort(np.logical_not(self.is_shared), kind="stable")
        information = information.take(order, axis=-1).take(order, axis=-2)
        of_own = _invert_information(information[..., n_shared:, n_shared:])
        across = information[..., n_shared:, :n_shared]
        slopes = of_own @ across
        of_shared = _invert_information((information[..., :n_shared, :n_shared] - across.mT @ slopes).sum(axis=-3))
        spread = np.empty((*batch, self.size(n_classes), n_shared))
        spread[..., :n_shared, :] = np.eye(n_shared)
        spread[..., n_shared:, :] = -slopes.reshape(*batch, -1, n_shared)
        inverse: Floats = spread @ (of_shared @ spread.mT)
        n_own = len(self) - n_shared
        for state, first in enumerate(range(n_shared, self.size(n_classes), n_own)):
            inverse[..., first : first + n_own, first : first + n_own] += of_own[..., state, :, :]
        return inverse


def as_matrix(metric: Floats, widths: Sequence[int]) -> Floats:
    """Return the block-diagonal matrix whose entries one metric lists."""
    matrices = []
    for width, run in groupby(widths):
        n_entries = len(list(run)) * width**2
        matrices += list(metric[:n_entries].reshape(-1, width, width))
        metric = metric[n_entries:]
    return np.asarray(block_diag(*matrices), dtype=np.float64)


def shortened(start: Floats, step: Step, longest: float) -> Step:
    """Return the step, cut so that it moves no (..., class, coefficient) coefficient further than `longest`."""
    change = step.target - start
    excess = np.maximum(abs(change).max(axis=(-2, -1), keepdims=True) / longest, 1)
    return step._replace(target=start + change / excess)


def _invert_information(information: Floats) -> Floats:
    return invert(information, _LEAST_INFORMATION, _RIDGE)[0]


@lru_cache(maxsize=256)
def _find_places(is_shared: tuple[bool, ...], n_classes: int) -> Ints:
    """The shared coefficients come first, and then each class's own."""
    mask = np.array(is_shared, dtype=bool)
    places = np.empty((n_classes, len(mask)), dtype=np.int64)
    places[:, mask] = np.arange(mask.sum())
    places[:, ~mask] = mask.sum() + np.arange(n_classes * (~mask).sum()).reshape(n_classes, -1)
    return places
