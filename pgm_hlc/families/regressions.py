"""Families whose log rate or log odds is a `Predictor`. Their M-step is one of Newton's."""

from __future__ import annotations

from abc import abstractmethod

import numpy as np

from ..support.arrays import Floats, Ints
from .family import (
    Axes,
    Family,
    Shape,
    Step,
)
from .predictor import Predictor
from .scoring import Score, Sharing, as_matrix, shortened

_LONGEST_STEP = 1.5
LEAST_MOVE = 0.1  # of a logarithm that a unit direction really moves: about that between two neighbouring waves
_STRAY_MOVE = 1e-3  # what a held direction adds to other values, since its fit has stopped short of the boundary


class RegressionFamily(Family):
    predictor: Predictor

    @property
    @abstractmethod
    def sharing(self) -> Sharing: ...

    @abstractmethod
    def score(self, coefficients: Floats, statistics: Floats) -> Score: ...

    @property
    def reads_rows(self) -> bool:
        return self.predictor.reads_rows

    @property
    def probes(self) -> Floats:
        return self.predictor.probes

    def layout(self, shape: Shape) -> Ints:
        return self.sharing.places(shape[0])

    def project(self, coefficients: Floats) -> Floats:
        return self.sharing.pooled(coefficients)

    def step(self, coefficients: Floats, statistics: Floats) -> Step:
        step = self.sharing.step(coefficients, self.score(coefficients, statistics))
        return shortened(coefficients, step, _LONGEST_STEP)

    def metric_widths(self, shape: Shape) -> list[int]:
        return self.sharing.widths(shape[0])

    def metric_layout(self, shape: Shape) -> Ints:
        return np.arange(sum(width**2 for width in self.metric_widths(shape)))

    def axes(self, coefficients: Floats, statistics: Floats, least_count: float) -> Axes:
        """A direction is held if it moves only rates or probabilities that are all but 0."""
        metric = as_matrix(self.step(coefficients, statistics).metric, self.sharing.widths(len(coefficients)))
        variances, directions = np.linalg.eigh(metric)
        is_held = variances * least_count * LEAST_MOVE**2 > 1
        held = np.where(abs(directions) > _STRAY_MOVE, directions, 0)[:, is_held]
        return Axes((directions * abs(variances) ** 0.5)[:, ~is_held], held, np.empty(0, dtype=bool))
