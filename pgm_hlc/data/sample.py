"""The data of a fit or an analysis: a frame, its weights, its design, and which of its rows count."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..engine.observations import Observations
from ..support.arrays import Bools, Floats, has_answers
from ..support.limits import MAX_STATES
from ..support.options import option
from ..support.wording import counted
from .design import SurveyDesign
from .dtypes import unmask
from .frames import Factorized, check_frame, factorize
from .reader import GivenColumns, RowReader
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
    untyped_clusters_error,
)

# Before version 3, pandas lets a change to a frame show through its shallow copies.
_COPIES_SHARE_CHANGES = int(pd.__version__.partition(".")[0]) < 3
_ENCODINGS_KEPT = 4

Result = TypeVar("Result")


class CompleteRows(NamedTuple):
    """The rows that have a positive weight and all that a model is conditional on."""

    frame: pd.DataFrame
    weights: Floats
    is_complete: Bools  # of each row with a positive weight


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

    # Only all the data can scale its sampling weights, show that it is a frequency table, or be known by a checksum.
    _is_all_data: ClassVar[bool] = True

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

    @classmethod
    def _without_copy(cls, frame: pd.DataFrame, weights: Weights, weight_type: WeightType) -> Self:
        """Return a sample of a frame that will not change while it lives."""
        sample = cls.__new__(cls)
        sample._read(frame, weights, weight_type, "sample_weight")
        return sample

    def _read(self, frame: pd.DataFrame, weights: Weights, weight_type: WeightType, argument: str) -> None:
        self.frame = frame
        self.weight_type = read_weight_type(weight_type)
        self.weight_column: Any = weights if names_a_column(frame, weights) else None
        self.weights = None if weights is None else read_weights(frame, weights, argument)
        self.design = None
        self._labels: dict[GivenColumns, dict[Hashable, list[Any]]] = {}
        self._factorized: dict[GivenColumns, dict[Hashable, Factorized]] = {}  # kept from listing to encoding
        self._encodings: dict[Hashable, Rows] = {}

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
        sample.weight_column = self.weight_column
        sample.design = design
        return sample

    @property
    def n_zero_weight(self) -> int:
        """How many rows have the weight 0."""
        return len(self) - len(self._counted)

    @cached_property
    def _counted(self) -> pd.DataFrame:
        """The rows of positive weight. The others are absent, and so are the labels that only they have."""
        return self.frame if self.weights is None or self.weights.all() else self.frame.loc[self.weights > 0]

    def collect(self, function: Callable[[Sample], Result]) -> list[Result]:
        """Call a function on each part, as distributed data does. A local sample is its own one part.

        Parameters
        ----------
        function : callable
            Takes a sample.

        Returns
        -------
        list
            Its one result.
        """
        return [function(self)]

    def rows(self, reader: RowReader) -> Rows:
        """Return the rows that count for a model, as codes.

        Parameters
        ----------
        reader : RowReader
            The model's.

        Returns
        -------
        Rows
            Those with a positive weight, an answer, and all that the model is conditional on.
        """
        factorized = self._factorized.pop(reader.given, {})
        rows = self._encodings.get(reader.key)
        if rows is None:
            rows = self._encode(reader, factorized)
            self._encodings = dict([*self._encodings.items(), (reader.key, rows)][-_ENCODINGS_KEPT:])
        return rows

    def _encode(self, reader: RowReader, factorized: dict[Hashable, Factorized]) -> Rows:
        self._check_roles(reader.names)
        if reader.given.cluster is not None:
            check_multilevel_weights(self.weight_type)
        frame, weights, is_complete = self._complete_rows(reader.given)
        if len(frame):
            observations = reader.read_answers(frame, factorized)
        else:
            observations = Observations(np.empty((len(reader.names), 0), dtype=np.int16))
        # A row with no answers says nothing about the model, so it must not count in N or pass for an unclear case.
        is_answered = has_answers(observations.codes)
        blank_weight = float(weights[~is_answered].sum())
        is_used = is_complete.copy()
        if not is_answered.all():
            is_used[is_complete] = is_answered
            observations = observations.take(is_answered)
            weights = weights[is_answered]
        if reader.given.names and len(weights):
            observations = reader.add_given(observations, frame.loc[is_answered])
        design = self.design
        if design is not None:
            design = (design if self.weights is None else design.take(self.weights > 0)).take(is_used)
        rows = Rows(
            observations,
            weights,
            blank_weight,
            n_incomplete=len(is_complete) - len(frame),
            weight_type=None,
            reader=reader,
            _all_rows=self.frame,
            _counted_rows=self._counted,
            _is_used=is_used,
            _all_weights=self.weights,
            _is_all_data=self._is_all_data,
            weight_column=self.weight_column,
            design=design,
        )
        return rows.typed(self._weight_type_for(reader.names))

    def _complete_rows(self, given: GivenColumns) -> CompleteRows:
        frame = self._counted
        weights = np.ones(len(frame)) if self.weights is None else self.weights[self.weights > 0]
        is_complete = given.find_complete(frame) if given.names else np.ones(len(frame), dtype=bool)
        if is_complete.all():
            return CompleteRows(frame, weights, is_complete)
        return CompleteRows(frame.loc[is_complete], weights[is_complete], is_complete)

    def _list_labels(self, names: Sequence[Hashable], given: GivenColumns) -> list[list[Any]]:
        """Return the labels that some columns have in the complete rows."""
        labels = self._labels.setdefault(given, {})
        if unlisted := [name for name in names if name not in labels]:
            check_frame(self.frame, unlisted)
            self._check_roles(unlisted)
            frame = self._complete_rows(given).frame
            factorized = {}
            for name in unlisted:
                label_of_row, labels[name] = factorize(frame[name])
                if len(labels[name]) <= MAX_STATES:
                    factorized[name] = Factorized(label_of_row.astype(np.int16), labels[name])
            self._factorized = {given: factorized}
        return [labels[name] for name in names]

    def _check_roles(self, names: Sequence[Hashable]) -> None:
        for name, role in self._roles.items():
            if name in names:
                raise ValueError(f"Column {name!r} cannot be both the {role} and a column of the model.")

    def _frequencies_for(self, names: Sequence[Hashable]) -> Floats | None:
        """Return the weights as a multilevel model with these columns needs them, and raise if they are no counts."""
        check_multilevel_weights(self.weight_type)
        if self._weight_type_for([name for name in names if name in self.frame.columns]) is None:
            raise untyped_clusters_error()
        return self.weights

    def _weight_type_for(self, names: Sequence[Hashable]) -> WeightType:
        """Return the stated type or, if the weights of a model with these columns can only be frequencies, that."""
        if self.weight_type is not None:
            return self.weight_type
        if self.weights is None:
            return "frequency"
        if (self.weights % 1).any():
            return None
        if self.weights.max() == 1:
            return "frequency"
        is_table = self._is_all_data and any(lists_patterns(self.frame[list(each)]) for each in (names, self.columns))
        return "frequency" if is_table else None


LocalData: TypeAlias = pd.DataFrame | Sample


def as_sample(data: LocalData, sample_weight: Weights = None, weight_type: WeightType = None) -> Sample:
    """Return the sample that a function's `data`, `sample_weight` and `weight_type` describe."""
    if not isinstance(data, Sample):
        check_frame(data)
        return Sample._without_copy(data, sample_weight, weight_type)
    if sample_weight is not None:
        raise ValueError("data is a Sample, which holds its own weights. Pass them to Sample, not as sample_weight.")
    own_type = data.weight_type or ("frequency" if data.weights is None else None)
    if weight_type is None or weight_type == own_type:
        return data
    if data.weight_type is not None:
        raise ValueError(f"data is a Sample with {data.weight_type} weights, but {option('weight_type', weight_type)}.")
    return data._like(data.frame, data.weights, weight_type, data.design)


def as_lasting_sample(data: LocalData, sample_weight: Weights = None, weight_type: WeightType = None) -> Sample:
    """Return the same for an object that outlives the call, so that later changes to a frame do not reach it."""
    return as_sample(data if isinstance(data, Sample) else Sample(data).frame, sample_weight, weight_type)


def with_frame(sample: Sample, frame: pd.DataFrame) -> Sample:
    """Return a sample of the same rows, weights and design, in other columns or dtypes."""
    return sample._like(frame, sample.weights, sample.weight_type, sample.design)


def as_frame(data: LocalData) -> pd.DataFrame:
    """Return all rows, for results that come row by row and so need no weights."""
    return data.frame if isinstance(data, Sample) else data
