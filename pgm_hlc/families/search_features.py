"""A family's half for the tree search: a column as a few features that single precision can hold.

The logarithm of the column's density in a state is a constant plus a weighted sum of its features. The first of them
are *scores*, which are uncorrelated and have mean 0 and variance 1 in the rows at hand. Every feature is 0 in a gap.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..support.arrays import Floats, Ints
from .family import Scale

Records = NDArray[Any]  # a structured array

# As a share of the column's own deviation. Below it, single precision cannot tell densities apart.
LEAST_SEARCH_DEVIATION = 0.005
FEWEST_ANSWERS = 0.01  # in a state, below which the means of its features are rounding errors
SPIKE_FORFEIT = 10.0  # per row. No spike gains as much, since no deviation is below the least.


class ColumnInRows(NamedTuple):
    """One column in the rows that a search has at hand."""

    name: Hashable
    values: Floats  # its numbers or the codes of its labels, with NaN for a gap
    weights: Floats
    n_states: int
    scale: Scale | None  # if it is numeric
    like: SearchFeatures | None  # the same column in more rows, whose features it must keep


class SearchFeatures:
    """The features of one column. The defaults suit a numeric column whose only feature is its standard score.

    Some methods take each state's `counts` of answers, and its (state, feature) `sums` of the features.
    """

    # What a compiled M-step reads about the column. It is None if `search_steps.PythonStep` takes the M-step.
    record_type: ClassVar[np.dtype[Any] | None] = None

    n_features = 1
    n_scores = 1
    n_parameters = 1  # for each state of its parent
    n_shared_parameters = 0  # besides those
    can_covary = False  # whether it is normal, with a variance of its own in each state, as a pouch's columns are

    def __init__(self, column: ColumnInRows) -> None:
        self.column = column
        self.is_answered = ~np.isnan(column.values)
        self.answers = column.values[self.is_answered]
        self.answer_weights = column.weights[self.is_answered]
        self.total_weight = float(self.answer_weights.sum())

    @property
    def reference(self) -> Self:
        """The column in the rows that define its features."""
        return self.column.like.reference if self.column.like else self  # type: ignore[return-value]

    @property
    def has_gaps(self) -> bool:
        return len(self.reference.answers) < len(self.reference.is_answered)

    @cached_property
    def standard(self) -> Scale:
        """The scale of its standard score. A sample of the rows may have a single value, or none."""
        if self.column.like:
            return self.reference.standard
        resolution = self.column.scale.resolution if self.column.scale else 1.0
        mean = float(self.answers @ self.answer_weights) / (self.total_weight or 1)
        variance = (self.answers - mean) ** 2 @ self.answer_weights / (self.total_weight or 1)
        return Scale(mean, math.sqrt(variance) or resolution, resolution)

    @cached_property
    def most_tied(self) -> float:
        """The total weight of its commonest value."""
        return float(np.bincount(np.unique(self.answers, return_inverse=True)[1], self.answer_weights, 1).max())

    def standard_scores(self) -> Floats:
        return np.nan_to_num((self.column.values - self.standard.mean) / self.standard.deviation)

    def features(self) -> Sequence[Floats]:
        """Return the (feature, row) values."""
        return [self.standard_scores()]

    def records(self) -> list[tuple[Any, ...]]:
        """Return its records of `record_type`."""
        return []

    def base_log_likelihood(self) -> float:
        """Return the part of the log-likelihood that no tree changes, and that the M-step leaves out."""
        return 0.0

    def gains(self, counts: Floats, sums: Floats, state_at: Ints) -> Floats:
        """Return roughly what its log-likelihood gains from each of some latents, whose states start at `state_at`."""
        squares = (sums[:, : self.n_scores] / counts[:, None]) ** 2
        explained = np.add.reduceat(counts[:, None] * squares, state_at) / (self.total_weight or 1)
        return np.asarray(-0.5 * self.total_weight * np.log(np.maximum(1 - explained, 1e-3)).sum(axis=1))

    def table(self, counts: Floats, sums: Floats) -> Floats:
        """Return the (parent state, state) table that the M-step finds. A numeric column has one state."""
        return np.ones((len(counts), 1))

    def means_in(self, table: Floats) -> Floats:
        """Return the (parent state, feature) means that a table implies. That of a numeric column implies none."""
        return np.zeros((len(table), self.n_features))

    def moments(self, counts: Floats, sums: Floats) -> tuple[Floats, Floats]:
        """Return the `NumericFamily.moments` that the M-step finds."""
        raise NotImplementedError
