"""What the families of measurements and counts share."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np

from ..support.arrays import Bools, Floats, Ints
from .family import NO_STATE, Axes, Family, Link, Scale, Shape, Step

Described = dict[tuple[str, tuple[int, ...]], Floats]  # by kind and by the columns concerned, a value for each state


class NumericFamily(Family):
    """The distribution of one numeric column, or of a set. Its coefficients are (parent state, coefficient).

    In the tree such a column is a leaf with one state, and its density is a factor on its parent's states.
    """

    is_numeric: ClassVar[bool] = True
    _required_attributes: ClassVar[tuple[str, ...]] = ("name",)

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        """Name all that a user's family lacks at once, and before a fit trips over it."""
        missing = [name for name in cls._required_attributes if not hasattr(cls, name)]
        missing += sorted(cls.__abstractmethods__)
        if missing:
            raise ValueError(f"The family {cls.__name__} lacks {', '.join(missing)}. Define that in its class.")
        return super().__new__(cls)

    @property
    @abstractmethod
    def is_shared(self) -> Sequence[bool]:
        """For each of a state's coefficients, whether all states have the same."""

    @abstractmethod
    def find_faults(self, values: Floats) -> tuple[Bools, str]:
        """Which of a column's finite values it cannot take, and what they must be."""

    @abstractmethod
    def step(self, coefficients: Floats, statistics: Floats) -> Step:
        """The M-step."""

    @abstractmethod
    def moments(self, coefficients: Floats, scales: Sequence[Scale]) -> tuple[Floats, Floats]:
        """The (..., state, column) means and the (..., state, column, column) covariances, in the columns' units.

        Under covariates they are those at their centre.
        """

    @abstractmethod
    def from_moments(self, means: Floats, covariances: Floats, scales: Sequence[Scale]) -> Floats:
        """The coefficients that have these `moments`."""

    @abstractmethod
    def cdf(self, coefficients: Floats, scales: Sequence[Scale], column: int, limits: Floats) -> Floats:
        """(state, limit): the probability of a value up to each limit."""

    @abstractmethod
    def fill(
        self,
        coefficients: Floats,
        scales: Sequence[Scale],
        values: Floats,
        states: Ints,
        rng: np.random.Generator | None,
    ) -> Floats:
        """(input, row) values whose gaps are drawn given each row's state or, with no `rng`, are their means.

        The inputs are its columns, and then any covariates and times.
        """

    def row_moments(self, coefficients: Floats, scales: Sequence[Scale], inputs: Floats) -> tuple[Floats, Floats]:
        """The `moments` given (input, row) covariates and times, with an axis after the state: the row, or 1."""
        means, covariances = self.moments(coefficients, scales)
        return means[..., None, :], covariances[..., None, :, :]

    def row_cdf(
        self, coefficients: Floats, scales: Sequence[Scale], column: int, limits: Floats, inputs: Floats
    ) -> Floats:
        """(state, row or 1, limit): the same for `cdf`."""
        return self.cdf(coefficients, scales, column, limits)[:, None]

    def conditional_moments(
        self, coefficients: Floats, scales: Sequence[Scale], values: Floats, column: int
    ) -> tuple[Floats, Floats]:
        """(row or 1, state): the means and the variances of a column that is a gap in the (input, row) values."""
        means, covariances = self.moments(coefficients, scales)
        return means.T, covariances[:, 0].T

    def is_on_boundary(self, coefficients: Floats, statistics: Floats, least_count: float) -> Bools:
        """Which coefficients are at an end of their range, where they have no standard error."""
        return np.zeros(coefficients.shape, dtype=bool)

    def is_too_narrow(self, covariances: Floats, scales: Sequence[Scale]) -> bool:
        """Whether a state with these `moments` is a spike however many rows it has, as far as the tree search sees."""
        return False

    def link(self, kind: str) -> Link:
        """A mean is positive if the family takes no negative value."""
        is_positive = kind == "variance" or (kind == "mean" and self.find_faults(np.array([-1.0]))[0].all())
        return "log" if is_positive else "identity"

    def layout(self, shape: Shape) -> Ints:
        is_new = np.ones((shape[0], len(self.is_shared)), dtype=bool)
        is_new[1:] = np.logical_not(self.is_shared)
        places = is_new.cumsum().reshape(is_new.shape) - 1
        return np.asarray(np.where(is_new, places, places[0]))

    def by_state(self, shape: Shape) -> tuple[Ints, Ints]:
        parent_states = np.where(self.is_shared, NO_STATE, np.arange(shape[0])[:, None])
        return parent_states, np.full(parent_states.shape, NO_STATE)

    def axes(self, coefficients: Floats, statistics: Floats, least_count: float) -> Axes:
        places = self.layout((len(coefficients), 1)).ravel()
        information = np.bincount(places, 1 / self.step(coefficients, statistics).metric.ravel())
        is_held = np.bincount(places, self.is_on_boundary(coefficients, statistics, least_count).ravel()) > 0
        errors = np.diag(information**-0.5).astype(np.float64)
        return Axes(errors[:, ~is_held], np.eye(len(is_held))[:, is_held], np.empty(0, dtype=bool))
