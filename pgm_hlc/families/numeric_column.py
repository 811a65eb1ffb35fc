"""A measurement or a count of a fitted model, whatever set of columns its block describes."""

from typing import NamedTuple

import numpy as np

from ..support.arrays import Floats
from .family import Block, Scale
from .numeric import NumericFamily


class NumericColumn(NamedTuple):
    """One column in one group, given each state of its parent. `numbers` are those of `Observations`."""

    family: NumericFamily
    block: Block
    coefficients: Floats
    node: int
    inputs: tuple[int, ...]  # the rows of the numbers that hold its set of columns, and then its covariates and times
    place: int  # in that set

    @property
    def scale(self) -> Scale:
        return self.block.units.scales[self.place]

    def moments(self) -> tuple[Floats, Floats]:
        """The means and the variances, at the centre of any covariates."""
        means, covariances = self.family.moments(self.coefficients, self.block.units.scales)
        return means[:, self.place], covariances[:, self.place, self.place]

    def moments_of_set(self, numbers: Floats) -> tuple[Floats, Floats]:
        """The (state, row or 1, column) means and their covariances, given each row's covariates and times."""
        return self.family.row_moments(self.coefficients, self.block.units.scales, self._given(numbers))

    def conditional_moments(self, numbers: Floats) -> tuple[Floats, Floats]:
        """(row or 1, state): the means and the variances of its gaps, given the other columns of its set too."""
        values = numbers[list(self.inputs)]
        return self.family.conditional_moments(self.coefficients, self.block.units.scales, values, self.place)

    def table(self, limits: Floats) -> Floats:
        """(state, cell): the probabilities up to each of the sorted limits, and lastly above them all."""
        return _as_cells(self.family.cdf(self.coefficients, self.block.units.scales, self.place, limits))

    def row_tables(self, limits: Floats, numbers: Floats) -> Floats:
        """(state, row or 1, cell): the same, given each row's covariates and times."""
        scales = self.block.units.scales
        return _as_cells(self.family.row_cdf(self.coefficients, scales, self.place, limits, self._given(numbers)))

    def _given(self, numbers: Floats) -> Floats:
        return numbers[list(self.inputs[len(self.block.units.scales) :])]


def _as_cells(below: Floats) -> Floats:
    return np.maximum(np.diff(below, axis=-1, prepend=0, append=1), 0)
