"""The free table, in which each state of the parent has a distribution of its own."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..support.arrays import Floats, Ints
from .family import Family, Parameter, Shape, Units
from .search_features import ColumnInRows


@dataclass(frozen=True)
class Categorical(Family):
    """Unordered answers, with no constraint on their probabilities.

    Its part of theta is the table itself. A model may have thousands of such blocks, so they come first in theta, where
    `optimize/simplex.py` and `inference/chart.py` treat them all at once.
    """

    name: ClassVar[str] = "categorical"

    @property
    def wording(self) -> str:
        return "a probability for each answer in each class"

    @property
    def n_tables(self) -> int:
        return 1

    def layout(self, shape: Shape) -> Ints:
        return np.arange(shape[0] * shape[1]).reshape(shape)

    def basis(self, shape: Shape) -> Floats:
        """Probability moves from each distribution's first state to one of the others."""
        return np.kron(np.eye(shape[0]), np.eye(shape[1])[:, 1:] - np.eye(shape[1])[:, :1]).astype(np.float64)

    def n_parameters(self, shape: Shape) -> int:
        return shape[0] * (shape[1] - 1)

    def by_state(self, shape: Shape) -> tuple[Ints, Ints]:
        parent_states, states = np.indices(shape)
        return parent_states, states

    def table(self, coefficients: Floats, shape: Shape) -> Floats:
        return coefficients[..., None, :, :]

    def search_features(self, column: ColumnInRows) -> None:
        return None

    def parameters(self, shape: Shape, units: Units) -> list[Parameter]:
        return [
            Parameter("probability", parent_state=parent_state, states=(state,), link="logit")
            for parent_state, state in np.ndindex(shape)
        ]

    def natural(self, coefficients: Floats, shape: Shape, units: Units) -> Floats:
        return coefficients.reshape(*coefficients.shape[:-2], -1)

    def from_natural(self, values: Floats, shape: Shape, units: Units) -> Floats:
        return values.reshape(shape)


@dataclass(frozen=True)
class OrderedTable(Categorical):
    """An ordinal column whose table was given, and is not that of an adjacent-category logit."""

    is_ordered: ClassVar[bool] = True
