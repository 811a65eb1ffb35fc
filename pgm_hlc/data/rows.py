"""The rows of a sample that count for a model, and the variance of a sum over them."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from ..engine.observations import Observations
from ..support.alerts import LeftOutWarning, warn
from ..support.arrays import MISSING, Bools, Codes, Floats
from ..support.options import option
from ..support.wording import counted, listing, plain
from .design import SurveyDesign
from .dtypes import standard_column, standard_frame
from .frames import look_up
from .reader import RowReader
from .weights import WeightType, unstated_type_error, untyped_clusters_error, warn_of_zero_weights

# Comparing a column with each state beats `bincount` up to about this many states.
_FEW_STATES = 16

Weighting = Literal["none", "frequency", "sampling", "unstated"]
# A part whose weights happen to be all 0 or 1 says nothing about those of the others.
_WEIGHTINGS_BY_PRECEDENCE: tuple[Weighting, ...] = ("sampling", "unstated", "frequency", "none")


@dataclass(frozen=True, eq=False)
class Rows:
    """A sample's rows that have a positive weight and an answer in a model's columns. Equal rows are not merged."""

    observations: Observations
    weights: Floats  # They sum to N, if their type is known and these are all the data.
    blank_weight: float  # of the rows with no answer, on the same scale
    n_incomplete: int  # the rows that lack their group, their cluster or a covariate
    weight_type: WeightType  # unweighted rows are frequencies of 1
    reader: RowReader
    _all_rows: pd.DataFrame
    _counted_rows: pd.DataFrame
    _is_used: Bools  # of each counted row
    _all_weights: Floats | None
    _is_all_data: bool
    weight_column: Hashable | None
    design: SurveyDesign | None = None
    forgotten_design: str | None = None  # the message for anything that needs a design which only the fit was given

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def frame(self) -> pd.DataFrame:
        return standard_frame(self._counted_rows if self._is_used.all() else self._counted_rows.loc[self._is_used])

    def name_rows(self, chosen: Bools) -> list[Any]:
        """Return the labels that the frame's index gives to some of the rows."""
        return list(map(plain, self._counted_rows.index[self._is_used][chosen])) if chosen.any() else []

    @property
    def codes(self) -> Codes:
        return self.observations.codes

    @property
    def n_blank(self) -> int:
        return len(self._counted_rows) - len(self) - self.n_incomplete

    @property
    def n_clusters(self) -> int | None:
        """The number of clusters of a multilevel model."""
        return None if self.observations.clusters is None else len(np.unique(self.observations.clusters))

    @property
    def n_zero_weight(self) -> int:
        return len(self._all_rows) - len(self._counted_rows)

    @cached_property
    def is_weighted(self) -> bool:
        return self._all_weights is not None and bool((self._all_weights != 1).any())

    @property
    def is_sampling(self) -> bool:
        return self.weight_type == "sampling"

    @property
    def n(self) -> float:
        """The sample size. Raises unless the type of the weights is known."""
        return float(self.with_known_type().weights.sum())

    @property
    def variance_weights(self) -> Floats:
        """What each row adds to the variance of a weighted sum. A frequency stands for independent rows."""
        return self.weights**2 if self.is_sampling else self.weights

    @property
    def has_design(self) -> bool:
        """Whether they were drawn in strata or clusters."""
        return self.design is not None or self.forgotten_design is not None

    @cached_property
    def units(self) -> SurveyDesign | None:
        """What varies from sample to sample: the design's units, a multilevel model's clusters, or None for rows."""
        if self.forgotten_design is not None:
            raise ValueError(self.forgotten_design)
        design = self.design
        clusters = self.observations.clusters
        if design is None:
            return None if clusters is None else SurveyDesign.of_clusters(clusters)
        if clusters is not None and len(np.unique(clusters * design.n_units + design.unit_of_row)) > len(set(clusters)):
            raise ValueError(
                "Each cluster of a multilevel model must lie within one cluster of the design. "
                f"Set {option('clusters')} to the model's own clusters, or to larger ones."
            )
        if not design.has_clusters and self.is_weighted and self.weight_type == "frequency":
            raise ValueError(
                "Strata without clusters need a row for each respondent. Repeat the rows by their frequency."
            )
        if design.df < 1:
            raise ValueError(
                f"These rows have no sampling variance to measure: no stratum has two clusters ({design})."
            )
        return design

    @property
    def design_df(self) -> float:
        """The degrees of freedom of `covariance_of`: units less strata, or infinity for independent rows."""
        return math.inf if self.units is None else self.units.df

    def covariance_of(self, influence: Floats) -> Floats:
        """The covariance of `weights @ influence`, for a (row, equation) matrix whose weighted sum is 0."""
        if self.units is None:
            return np.asarray((influence.T * self.variance_weights) @ influence)
        deviations = self.units.deviations(self.units.totals(influence, self.weights))
        return deviations.T @ deviations

    def require_independent(self, what: str, remedy: str = "") -> None:
        if self.has_design:
            raise ValueError(
                f"{what} assumes independent rows, but these were drawn in strata or clusters. {remedy}".strip()
            )

    @property
    def effective_n(self) -> float:
        """Kish's effective number of rows, which does not depend on the scale of the weights."""
        return float(self.weights.sum() ** 2 / np.square(self.weights).sum())

    @cached_property
    def checksum(self) -> str | None:
        """Hashes of how often each answer occurs, which know the rows again in any order and under any weights.

        If some rows have the weight 0, there is one with them and one without. See `are_same_rows`.
        """
        if not self._is_all_data:
            return None
        if self._all_weights is None or not self.n_zero_weight:
            return self._hash(None)
        absent = self._all_rows.loc[self._all_weights == 0]
        if self.reader.given.names:
            absent = absent.loc[self.reader.given.find_complete(absent)]
        return f"{self._hash(absent)} {self._hash(None)}"

    def _hash(self, absent: pd.DataFrame | None) -> str:
        counts = []
        for name, column in zip(self.reader.names, self.codes, strict=True):
            states = self.reader.column_of[name].states
            if name in self.reader.numeric:
                counts.append([sum(_sum_bits(each[name]) for each in (self.frame, absent) if each is not None)])
            else:
                answers = column if absent is None else np.append(column, look_up(absent[name], states))
                counts.append(sorted(filter(None, _count_states(answers, len(states)))))
        return hashlib.sha256(repr(sorted(counts)).encode()).hexdigest()[:16]

    def are_same_as(self, other: Rows) -> bool:
        """Whether another model uses just these rows of the same sample."""
        return np.array_equal(self._is_used, other._is_used)

    def typed(self, weight_type: WeightType) -> Rows:
        """Return the same rows, once the type of their weights is known."""
        if weight_type != "sampling" or not len(self) or not self._is_all_data:
            return replace(self, weight_type=weight_type)
        mean = math.fsum(self.weights.tolist()) / len(self)  # exact, so that the rows' order changes no result
        return replace(
            self, weights=self.weights / mean, blank_weight=self.blank_weight / mean, weight_type=weight_type
        )

    def with_blank_row(self) -> tuple[Observations, Floats]:
        """Return rows and weights for EM. Blank rows cannot move its maximum, but count in a textbook step."""
        if not self.blank_weight or self.reader.given.names or self.observations.numbers is not None:
            return self.observations, self.weights
        codes = np.pad(self.codes, ((0, 0), (0, 1)), constant_values=MISSING)
        return Observations(codes), np.append(self.weights, self.blank_weight)

    def with_known_type(self) -> Self:
        if self.weight_type is None:
            raise unstated_type_error(self.weight_column)
        return self

    def announced(self) -> Self:
        """Return the same rows, after `RowCounts.announce`."""
        RowCounts.of(self, with_checksum=False).announce(self.reader)
        return self


class RowCounts(NamedTuple):
    """How many rows were used and left out, and how they were weighted. These are the first fields of `FitRecord`."""

    n: float
    n_rows: int
    n_blank: int
    n_zero_weight: int
    weighting: Weighting
    weight_column: Hashable | None
    effective_n: float
    checksum: str | None
    n_incomplete: int
    n_clusters: int | None
    n_strata: int | None = None
    n_sampling_clusters: int | None = None
    strata_column: Hashable | None = None
    cluster_column: Hashable | None = None

    @classmethod
    def of(cls, rows: Rows, with_checksum: bool = True) -> Self:
        counts = cls(
            n=float(rows.weights.sum()),
            n_rows=len(rows),
            n_blank=rows.n_blank,
            n_zero_weight=rows.n_zero_weight,
            weighting=(rows.weight_type or "unstated") if rows.is_weighted or rows.is_sampling else "none",
            weight_column=rows.weight_column,
            effective_n=rows.effective_n if len(rows) else 0.0,
            checksum=rows.checksum if with_checksum else None,
            n_incomplete=rows.n_incomplete,
            n_clusters=rows.n_clusters,
        )
        if rows.design is None:
            return counts
        return counts._replace(
            n_strata=rows.design.n_strata,
            n_sampling_clusters=rows.design.n_clusters,
            strata_column=rows.design.strata_column,
            cluster_column=rows.design.cluster_column,
        )

    @staticmethod
    def total(parts: Sequence[RowCounts]) -> RowCounts:
        """Return the counts of all parts together. Their weights are yet to be multiplied by `scale`."""
        return reduce(RowCounts._plus, parts)

    def _plus(self, other: RowCounts) -> RowCounts:
        n = self.n + other.n
        squares = sum(part.n**2 / part.effective_n for part in (self, other) if part.n_rows)
        weightings = {self.weighting, other.weighting}
        return self._replace(
            n=n,
            n_rows=self.n_rows + other.n_rows,
            n_blank=self.n_blank + other.n_blank,
            n_zero_weight=self.n_zero_weight + other.n_zero_weight,
            weighting=next(each for each in _WEIGHTINGS_BY_PRECEDENCE if each in weightings),
            effective_n=n**2 / (squares or 1),
            n_incomplete=self.n_incomplete + other.n_incomplete,
            n_clusters=(self.n_clusters or 0) + (other.n_clusters or 0) or None,
        )

    @property
    def scale(self) -> float:
        """The factor that makes the weights sum to N. It is exactly 1 where they do already."""
        needs_scaling = self.weighting == "sampling" and not math.isclose(self.n, self.n_rows, rel_tol=1e-12)
        return self.n_rows / self.n if needs_scaling else 1.0

    def scaled(self) -> RowCounts:
        return self._replace(n=self.n * self.scale)

    def check_clusters_are_counted(self) -> None:
        """Raise if a multilevel model has untyped weights, whose scale would move each cluster's posterior."""
        if self.n_clusters is not None and self.weighting == "unstated":
            raise untyped_clusters_error()

    def announce(self, reader: RowReader) -> None:
        """Raise if the rows cannot be used, and else say which were left out. Frequencies of 0 are no news."""
        if not self.n_rows:
            raise ValueError(f"No row has an answer in the model's columns: {listing(reader.names)}.")
        self.check_clusters_are_counted()
        warn_of_incomplete(self.n_incomplete, reader.given.needed)
        if self.weighting != "frequency":
            warn_of_zero_weights(self.n_zero_weight)


def are_same_rows(checksum: str | None, other: str | None) -> bool:
    """Return whether two checksums are those of the same rows, with or without any that have the weight 0."""
    return not set((checksum or "").split()).isdisjoint((other or "").split())


def warn_of_incomplete(n_rows: int, given_columns: Sequence[Hashable]) -> None:
    if n_rows:
        where = "any of " * (len(given_columns) > 1) + listing(given_columns)
        warn(f"Left out: {counted(n_rows, 'row')} with a gap in {where}.", LeftOutWarning)


def _count_states(codes: Codes, n_states: int) -> list[int]:
    if n_states <= _FEW_STATES:
        return [int(np.count_nonzero(codes == state)) for state in range(n_states)]
    return list(np.bincount(codes[codes >= 0]).tolist())


def _sum_bits(numbers: pd.Series[Any]) -> int:
    """A sum that no order of the rows can change. It leaves out the last digits, which a text file may lose."""
    values = pd.to_numeric(standard_column(numbers), errors="coerce").to_numpy(np.float64, na_value=0)
    return int((values.view(np.uint64) >> 32).sum())
