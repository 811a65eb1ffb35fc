"""Survey designs: which rows were drawn together, and what that does to the variance of a total."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from ..support.arrays import Bools, Floats, Ints
from ..support.options import option
from ..support.wording import counted, plain
from .dtypes import standard_column
from .weights import check_one_per_row, find_values, names_a_column


@dataclass(frozen=True, eq=False)
class SurveyDesign:
    """Units are drawn with replacement within strata. A unit is a cluster or, if there are none, a row.

    A unit stays in the design when its rows are left out, since another draw could have brought rows that count.
    """

    unit_of_row: Ints
    stratum_of_unit: Ints
    has_strata: bool
    has_clusters: bool
    strata_column: Hashable | None = None
    cluster_column: Hashable | None = None

    @classmethod
    def read(cls, frame: pd.DataFrame, strata: Any, clusters: Any) -> Self | None:
        if strata is None and clusters is None:
            return None
        of_strata = np.zeros(len(frame), dtype=np.int64) if strata is None else _number(frame, strata, "strata")
        of_clusters = np.arange(len(frame)) if clusters is None else _number(frame, clusters, "clusters")
        _, firsts, units = np.unique(of_strata * len(frame) + of_clusters, return_index=True, return_inverse=True)
        columns = (each if names_a_column(frame, each) else None for each in (strata, clusters))
        return cls(units, of_strata[firsts], strata is not None, clusters is not None, *columns)

    @classmethod
    def of_clusters(cls, clusters: Ints) -> Self:
        labels, units = np.unique(clusters, return_inverse=True)
        return cls(units, np.zeros(len(labels), dtype=np.int64), has_strata=False, has_clusters=True)

    def take(self, rows: Bools) -> Self:
        return replace(self, unit_of_row=self.unit_of_row[rows])

    @property
    def n_units(self) -> int:
        return len(self.stratum_of_unit)

    @cached_property
    def sizes(self) -> Ints:
        """The number of units in each stratum."""
        return np.bincount(self.stratum_of_unit)

    @property
    def n_strata(self) -> int | None:
        return len(self.sizes) if self.has_strata else None

    @property
    def n_clusters(self) -> int | None:
        return self.n_units if self.has_clusters else None

    def is_same_as(self, other: SurveyDesign | None) -> bool:
        """Return whether both put each row into the same unit, and each unit into the same stratum."""
        return (
            other is not None
            and np.array_equal(self.unit_of_row, other.unit_of_row)
            and np.array_equal(self.stratum_of_unit, other.stratum_of_unit)
        )

    def occupied(self) -> Self:
        """Return the design without the units and the strata that have no rows."""
        present, unit_of_row = np.unique(self.unit_of_row, return_inverse=True)
        stratum_of_unit = np.unique(self.stratum_of_unit[present], return_inverse=True)[1]
        return replace(self, unit_of_row=unit_of_row, stratum_of_unit=stratum_of_unit)

    @cached_property
    def df(self) -> int:
        """The degrees of freedom: the units less the strata, of those that have rows."""
        occupied = self.occupied()
        return occupied.n_units - len(occupied.sizes)

    def totals(self, values: Floats, weights: Floats) -> Floats:
        """Return (unit, column): the weighted sums of a (row, column) matrix."""
        return sum_by(self.unit_of_row, self.n_units, values, weights)

    def deviations(self, totals: Floats) -> Floats:
        """Return the units' totals, centred and scaled so that their cross product is the grand total's covariance."""
        sizes = self.sizes
        strata = self.stratum_of_unit
        means = sum_by(strata, len(sizes), totals, 1 / sizes[strata])
        means[sizes == 1] = totals.mean(axis=0)  # A lone unit has no other to differ from.
        deviations: Floats = (totals - means[strata]) * np.sqrt(sizes / np.maximum(sizes - 1, 1))[strata, None]
        return deviations

    def __str__(self) -> str:
        return describe_design(self.n_strata, self.n_clusters)


def describe_design(n_strata: int | None, n_clusters: int | None) -> str:
    clusters = [] if n_clusters is None else [counted(n_clusters, "cluster")]
    strata = [] if n_strata is None else ["1 stratum" if n_strata == 1 else f"{n_strata:,} strata"]
    return " in ".join(clusters + strata)


def _number(frame: pd.DataFrame, labels: Any, argument: str) -> Ints:
    """Number each row's label, in an order that does not depend on that of the rows."""
    subject, values = find_values(frame, labels, argument)
    if np.ndim(values) != 1:
        raise ValueError(f"{option(argument)} must be a column name, or one label per row.")
    check_one_per_row(frame, values, len(values), subject, argument)
    codes, _ = pd.factorize(standard_column(pd.Series(values)), sort=True)
    gaps = np.flatnonzero(codes < 0)
    if len(gaps):
        raise ValueError(
            f"{subject} has a gap in {counted(len(gaps), 'row')}, first in row {plain(frame.index[gaps[0]])!r}. "
            "Every row needs its place in the design. Fill the gaps, or drop those rows."
        )
    return codes.astype(np.int64)


def sum_by(places: Ints, n_places: int, values: Floats, weights: Floats) -> Floats:
    """Return (place, column): the weighted sums of the rows of `values` that have each place."""
    members = sparse.csr_array((weights, (places, np.arange(len(places)))), shape=(n_places, len(places)))
    return np.asarray(members @ values)
