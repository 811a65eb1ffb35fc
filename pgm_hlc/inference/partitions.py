"""Data in parts that stay in other processes. Functions and models go out, and counts come back."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol, TypeVar, runtime_checkable

import numpy as np

from ..engine import cost
from ..engine.observations import Observations
from ..engine.planned import Expectation, total_of
from ..families.specification import Specification
from ..support.arrays import Floats
from ..support.workers import Workers
from .source import LocalSource, Source

Part_co = TypeVar("Part_co", covariant=True)
Result = TypeVar("Result")

_SEEDS = 2**53  # each fits a float exactly


@runtime_checkable
class Partitioned(Protocol[Part_co]):
    """All that the library needs of data that is not a local frame. The functions that it passes can be pickled."""

    def collect(self, function: Callable[[Part_co], Result]) -> list[Result]:
        """Call `function` where each part is, and bring back the results in order."""
        ...

    def keep(self, function: Callable[[Part_co], Result | None]) -> "Partitioned[Result]":
        """Call `function` where each part is, and leave the results there as new parts. None gives no part."""
        ...


class PlannedPart:
    """The distinct rows of one partition, ready for the E-step."""

    def __init__(self, number: int, specification: Specification, rows: Observations, weights: Floats) -> None:
        self.number = number
        self.source = LocalSource(specification, rows, weights, Workers())

    def __reduce__(self) -> tuple[Any, ...]:
        """A part that moves to another process, or to disk, is planned again."""
        return type(self), (self.number, self.source.specification, self.source.rows, self.source.weights)

    def __sizeof__(self) -> int:
        """The size of the rows. A scheduler would otherwise think a part small, and move it between workers."""
        arrays = self.source.rows.codes, self.source.rows.numbers, self.source.weights
        return sum(each.nbytes for each in arrays if each is not None)

    def sizes(self) -> tuple[float, int, float]:
        return self.source.total_weight, self.source.n_distinct_rows, self.source.cost

    def for_specification(self, specification: Specification) -> "PlannedPart":
        return PlannedPart(self.number, specification, self.source.rows, self.source.weights)

    def expect(self, theta: Floats, recipes: Floats | None, power: float) -> Expectation:
        """`recipes` is (model, 2): the seed and the share from which to draw each model's row weights."""
        weights = None if recipes is None else np.concatenate([self._draw_weights(*recipe) for recipe in recipes])
        return self.source.expect(theta, Workers(), weights, power)

    def _draw_weights(self, seed: float, share: float) -> Floats:
        return self.source.reweigh(np.random.default_rng([int(seed), self.number]), 1, share)


class PartitionedSource(Source):
    """A `Source` whose rows are elsewhere."""

    def __init__(self, specification: Specification, parts: Partitioned[PlannedPart]) -> None:
        self.specification = specification
        self._parts = parts
        total_weights, row_counts, costs = zip(*parts.collect(PlannedPart.sizes), strict=True)
        self.total_weight: float = sum(total_weights)
        self.n_distinct_rows: int = sum(row_counts)
        self.cost: float = sum(costs) + cost.ROUND_TRIP

    def reweigh(self, rng: np.random.Generator, n_models: int, share: float) -> Floats:
        """A seed and the share for each model, from which each part draws the same weights in every pass."""
        return np.column_stack([rng.integers(_SEEDS, size=n_models), np.full(n_models, share)])

    def for_specification(self, specification: Specification, workers: Workers) -> Source:
        parts = self._parts.keep(partial(PlannedPart.for_specification, specification=specification))
        return PartitionedSource(specification, parts)

    def expect(self, theta: Floats, workers: Workers, weights: Floats | None = None, power: float = 1) -> Expectation:
        workers.report()
        return total_of(self._parts.collect(partial(PlannedPart.expect, theta=theta, recipes=weights, power=power)))
