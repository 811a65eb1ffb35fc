"""The data of a fit or an analysis: a frame, its weights, its design, and which of its rows count."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..engine.observations import Observations
from ..support.arrays import Bools, Floats, has_answers
from ..support.options import option
from ..support.wording import counted
from .codes import Labels
from .design import SurveyDesign
from .dtypes import unmask
from .frames import StateChoice, check_frame, encode
from .rows import Rows
from .weights import (
    Weights,
    WeightType,
    check_multilevel_weights,
    check_one_per_row,
    lists_patterns,
    names_a_column,
    read_weight_type,
    read_weights,
)

# Before version 3, pandas lets a change to a frame show through its shallow copies.
_COPIES_SHARE_CHANGES = int(pd.__version__.partition(".")[0]) < 3
_ENCODINGS_KEPT = 4


class Sample:
    """A frame with its weights and its survey design. Every function that takes a frame also takes a sample.

    A sample encodes the frame once for all the fits and analyses that it is passed to. Later changes to the frame do
    not reach it. Rows of weight 0, and rows with no answer in a model's columns, are left out of N and counted.

    Parameters
    ----------
    frame : DataFrame
        A row per respondent, or per pattern of answers.
    weights : column name or array of shape (n_rows,), optional
        How much each row counts.
    weight_type : {"frequency", "sampling"}, optional
        Frequencies count rows, so N is their sum. Sampling weights are scaled so that N is the number of rows. The
        type is needed for any result that depends on N, unless the frame is evidently a frequency table: it has whole
        weights, no two rows alike, and at least half of the possible patterns.
    strata, clusters : column name or array of shape (n_rows,), optional
        Each row's stratum, and its primary sampling unit. Errors and tests then follow the design. The same cluster
        label in two strata means two clusters. Gaps are refused.

    Attributes
    ----------
    frame : DataFrame
        All rows.
    weights : ndarray of shape (n_rows,) or None
        The weights as they were given.
    weight_column : column name or None
        Where they came from, if that was a column.
    weight_type : str or None
        As it was given.
    design : SurveyDesign or None
        It has `n_strata` and `n_clusters`.

    Examples
    --------
    >>> frame = pd.DataFrame({"a": [0, 1, 1], "b": [1, 1, 0], "wt": [800, 1200, 0]})
    >>> Sample(frame, weights="wt", weight_type="sampling")
    <Sample: 3 rows, 3 columns, sampling weights in 'wt', 1 row of weight 0>
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        weights: Weights = None,
        weight_type: WeightType = None,
        *,
        strata: Weights = None,
        clusters: Weights = None,
    ) -> None:
        check_frame(frame)
        self._read(frame.copy(deep=_COPIES_SHARE_CHANGES), weights, weight_type, "weights")
        self.design: SurveyDesign | None = SurveyDesign.read(frame, strata, clusters)

    def _read(self, frame: pd.DataFrame, weights: Weights, weight_type: WeightType, argument: str) -> Self:
        self.frame, self.weight_type = frame, read_weight_type(weight_type)
        self.weight_column: Any = weights if names_a_column(frame, weights) else None
        self.weights = None if weights is None else read_weights(frame, weights, argument)
        self.design = None
        self._labels: dict[Hashable, list[Any]] = {}
        self._encodings: dict[Hashable, Rows] = {}
        return self

    def __len__(self) -> int:
        return len(self.frame)

    def __repr__(self) -> str:
        parts = [counted(len(self), "row"), counted(self.frame.shape[1], "column")]
        if self.weights is not None:
            place = "" if self.weight_column is None else f" in {self.weight_column!r}"
            parts.append(f"{self.weight_type or 'untyped'} weights{place}")
        if self.n_zero_weight:
            parts.append(f"{counted(self.n_zero_weight, 'row')} of weight 0")
        if self.design is not None:
            parts.append(str(self.design))
        return f"<Sample: {', '.join(parts)}>"

    @property
    def columns(self) -> list[Hashable]:
        """The frame's columns, without those of the weights and the design."""
        return [name for name in self.frame.columns if name not in self._roles]

    @cached_property
    def _roles(self) -> dict[Hashable, str]:
        roles = {self.weight_column: "weights"}
        if self.design is not None:
            roles |= {self.design.strata_column: "strata", self.design.cluster_column: "clusters"}
        return {name: role for name, role in roles.items() if name is not None}

    def subset(self, mask: ArrayLike) -> Sample:
        """A subpopulation, which keeps the whole design. Dropping rows from the frame instead can lose clusters.

        Parameters
        ----------
        mask : array of bool, of shape (n_rows,)
            Which rows belong to it.

        Returns
        -------
        Sample
            Those rows, with their weights.
        """
        is_kept = np.array(np.asarray(unmask(mask)).tolist())  # A nullable column can come as objects.
        if is_kept.dtype != bool or is_kept.ndim != 1:
            raise ValueError("mask must be True or False for each row, with no gaps.")
        check_one_per_row(self.frame, mask, len(is_kept), "mask", "mask")
        if not is_kept.any():
            raise ValueError("mask is False for every row, so no data is left.")
        design = None if self.design is None else self.design.take(is_kept)
        weights = None if self.weights is None else self.weights[is_kept]
        return self._like(self.frame.loc[is_kept], weights, self.weight_type, design)

    def _like(
        self, frame: pd.DataFrame, weights: Floats | None, weight_type: WeightType, design: SurveyDesign | None
    ) -> Sample:
        sample = Sample(frame, weights, weight_type)
        sample.weight_column, sample.design = self.weight_column, design
        return sample

    @property
    def n_zero_weight(self) -> int:
        """How many rows have the weight 0."""
        return len(self) - len(self._counted)

    @cached_property
    def _counted(self) -> pd.DataFrame:
        """The rows of positive weight. The others are absent, and so are the labels that only they have."""
        return self.frame if self.weights is None or self.weights.all() else self.frame.loc[self.weights > 0]

    def find_states(self, columns: Sequence[Hashable], choose: StateChoice) -> dict[Hashable, list[Any]]:
        """The states of some columns, for a model that is yet to be fitted.

        Parameters
        ----------
        columns : list
            The model's columns.
        choose : callable
            Picks a column's states, given its name and its labels.

        Returns
        -------
        dict
            Each column's states.
        """
        if all(name in self._labels for name in columns):
            return {name: choose(name, self._labels[name]) for name in columns}
        codes, states = encode(
            self._counted, columns, lambda name, found: choose(name, self._labels.setdefault(name, found))
        )
        self._keep(Labels(columns, states), Observations(codes))
        return states

    def rows(self, labels: Labels) -> Rows:
        """The rows that count for a model, as codes.

        Parameters
        ----------
        labels : Labels
            The model's columns and their states.

        Returns
        -------
        Rows
            Those with a positive weight, an answer, and all that the model is conditional on.
        """
        if (rows := self._encodings.get(labels.key)) is not None:
            return rows
        if not labels.given_columns or (is_complete := labels.find_complete(self._counted)).all():
            return self._keep(labels, labels.observe(self._counted))
        if not is_complete.any():
            return self._keep(labels, Observations(np.empty((len(labels.columns), 0), dtype=np.int16)), is_complete)
        return self._keep(labels, labels.observe(self._counted.loc[is_complete]), is_complete)

    def _keep(self, labels: Labels, observations: Observations, is_complete: Bools | None = None) -> Rows:
        for name, role in self._roles.items():
            if name in labels.columns:
                raise ValueError(f"Column {name!r} cannot be both the {role} and a column of the model.")
        weights = np.ones(len(self)) if self.weights is None else self.weights[self.weights > 0]
        # A row with no answers says nothing about the model, so it must not count in N or pass for an unclear case.
        is_used = is_answered = has_answers(observations.codes)
        if is_complete is not None:
            weights, is_used = weights[is_complete], is_complete.copy()
            is_used[is_complete] = is_answered
        blank_weight = float(weights[~is_answered].sum())
        if not is_answered.all():
            observations, weights = observations.take(is_answered), weights[is_answered]
        design = self.design
        if design is not None:
            design = (design if self.weights is None else design.take(self.weights > 0)).take(is_used)
        rows = Rows(
            observations,
            weights,
            blank_weight,
            len(is_used) - len(is_answered),
            None,
            labels,
            self.frame,
            self._counted,
            is_used,
            self.weights,
            self.weight_column,
            design,
        )
        if observations.clusters is not None:
            check_multilevel_weights(self.weight_type)
        rows = rows.typed(self.weight_type or ("frequency" if self._counts_rows(labels.columns) else None))
        self._encodings = dict([*self._encodings.items(), (labels.key, rows)][-_ENCODINGS_KEPT:])
        return rows

    def _counts_rows(self, columns: Sequence[Hashable]) -> bool:
        """Whether the weights can only be frequencies."""
        if self.weights is None:
            return True
        if (self.weights % 1).any():
            return False
        return self.weights.max() == 1 or any(
            lists_patterns(self.frame[list(each)]) for each in (columns, self.columns)
        )


Table: TypeAlias = pd.DataFrame | Sample


def as_sample(data: Table, sample_weight: Weights = None, weight_type: WeightType = None) -> Sample:
    """The sample that a function's `data`, `sample_weight` and `weight_type` describe."""
    if not isinstance(data, Sample):
        check_frame(data)
        # This sample lives for one call, so it needs no copy of the frame, which the constructor would make.
        return Sample.__new__(Sample)._read(data, sample_weight, weight_type, "sample_weight")
    if sample_weight is not None:
        raise ValueError("data is a Sample, which holds its own weights. Pass them to Sample, not as sample_weight.")
    if weight_type is None or weight_type == data.weight_type:
        return data
    if data.weight_type is not None:
        raise ValueError(f"data is a Sample with {data.weight_type} weights, but {option('weight_type', weight_type)}.")
    return data._like(data.frame, data.weights, weight_type, data.design)


def as_frame(data: Table) -> pd.DataFrame:
    """All rows, for results that come row by row and so need no weights."""
    return data.frame if isinstance(data, Sample) else data
