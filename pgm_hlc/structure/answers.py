"""The rows of a search, here or in partitions. It screens edits on a sample of them, and fits its result to all."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self, TypeVar

import numpy as np

from ..data.parts import Partition
from ..engine.observations import Observations, concatenate
from ..families.specification import Specification
from ..inference.likelihood import Likelihood
from ..inference.partitions import Partitioned, PartitionedSource, PlannedPart
from ..support.arrays import Floats
from ..support.workers import Workers
from .columns import SearchColumns

Result = TypeVar("Result")


class SortedRows(NamedTuple):
    """Rows in an order that does not depend on the one they came in."""

    number: int
    rows: Observations
    weights: Floats
    are_counts: bool  # whether a row stands for so many people, who may part ways in a draw
    n_distinct: int

    @classmethod
    def of(cls, rows: Observations, columns: SearchColumns, weights: Floats, number: int = 0) -> Self:
        if (weights % 1 == 0).all() and weights.sum() < 2**53:
            rows, weights = rows.merged(columns.forest, weights)
            return cls(number, rows, weights, True, len(weights))
        examples, distinct_of_row = rows.distinct(columns.forest)
        order = np.lexsort((weights, distinct_of_row))
        return cls(number, rows.take(order), weights[order], False, len(examples))

    def thinned(self, share: float, rng: np.random.Generator) -> Floats:
        """Return the weights of a random share of the people."""
        if self.are_counts:
            return rng.binomial(self.weights.astype(np.int64), share).astype(np.float64)
        return self.weights * (rng.random(len(self.weights)) < share)

    def resampled(self, rng: np.random.Generator) -> Floats:
        """Return the weights of a bootstrap sample."""
        if self.are_counts:
            return rng.multinomial(int(self.weights.sum()), self.weights / self.weights.sum()).astype(np.float64)
        n_rows = len(self.weights)
        return self.weights * np.bincount(rng.integers(n_rows, size=n_rows), minlength=n_rows)

    def with_weights(self, weights: Floats) -> tuple[Observations, Floats]:
        return self.rows.take(weights > 0), weights[weights > 0]


class Answers:
    def __init__(self, parts: SortedRows | Partitioned[SortedRows], columns: SearchColumns) -> None:
        self._parts = parts
        self._columns = columns
        self.n_distinct, self.total_weight = map(sum, zip(*self._collect(_sizes), strict=True))

    def share_for(self, n_rows: int) -> float:
        """Return the share of the people among whom there are about so many distinct rows."""
        share = 1.0
        expected = float(self.n_distinct)
        while expected > 1.2 * n_rows:
            share *= n_rows / expected
            expected = sum(self._collect(partial(_count_drawn, share)))
        return share

    def draw(self, share: float, rng: np.random.Generator) -> SortedRows:
        if share == 1 and isinstance(self._parts, SortedRows):
            return self._parts
        rows, weights = zip(*self._collect(partial(_draw, share, int(rng.integers(2**63)))), strict=True)
        return SortedRows.of(concatenate(list(rows)), self._columns, np.concatenate(weights))

    def likelihood(self, specification: Specification, order: list[int], workers: Workers) -> Likelihood:
        """Return the likelihood of a model that has the columns in this order."""
        if isinstance(self._parts, SortedRows):
            return Likelihood.of(specification, *_in_order(order, self._columns, self._parts), workers)
        parts = self._parts.keep(partial(_plan, specification, order, self._columns))
        return Likelihood(PartitionedSource(specification, parts))

    def _collect(self, function: Callable[[SortedRows], Result]) -> list[Result]:
        return [function(self._parts)] if isinstance(self._parts, SortedRows) else self._parts.collect(function)


def read_part(columns: SearchColumns, scale: float, partition: Partition) -> SortedRows | None:
    rows = partition.rows(columns.alone.reader)
    return SortedRows.of(rows.observations, columns, scale * rows.weights, partition.number) if len(rows) else None


def _sizes(part: SortedRows) -> tuple[int, float]:
    return part.n_distinct, float(part.weights.sum())


def _count_drawn(share: float, part: SortedRows) -> float:
    return float((1 - (1 - share) ** part.weights).sum()) if part.are_counts else share * len(part.weights)


def _draw(share: float, seed: int, part: SortedRows) -> tuple[Observations, Floats]:
    return part.with_weights(part.thinned(share, np.random.default_rng([seed, part.number])))


def _in_order(order: list[int], columns: SearchColumns, part: SortedRows) -> tuple[Observations, Floats]:
    rows, weights = (part.rows, part.weights) if part.are_counts else part.rows.merged(columns.forest, part.weights)
    return columns.in_order(order, rows), weights


def _plan(specification: Specification, order: list[int], columns: SearchColumns, part: SortedRows) -> PlannedPart:
    return PlannedPart(part.number, specification, *_in_order(order, columns, part))
