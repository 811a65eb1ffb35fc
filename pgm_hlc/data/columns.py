"""How the values of one node go between a frame and a model's arrays."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from functools import cached_property, lru_cache
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from ..families.family import Scale
from ..families.numeric import NumericFamily
from ..families.spikes import find_resolution
from ..support.arrays import MISSING, UNSEEN, Bools, Codes, Floats, Ints
from ..support.wording import plain
from .dtypes import standard_column
from .frames import look_up
from .json_labels import Record, label_to_json


class Column(ABC):
    """The codec of a node. A caller asks it, and never tests its kind."""

    is_numeric: ClassVar[bool]
    is_ordered: bool
    family: NumericFamily | None = None  # that of a numeric column
    scores: tuple[int, ...] | None = None  # those of an ordinal column's states
    states: Sequence[Any]  # those of its node in the tree
    posterior_names: Sequence[Any]  # what each number in the posterior of a gap is

    @abstractmethod
    def encode(self, values: "pd.Series[Any]") -> Any:
        """Return the engine's form of a frame's column."""

    @abstractmethod
    def decode(self, encoded: Any) -> Any:
        """Return the values that the engine's form stands for."""

    @abstractmethod
    def decode_draws(self, encoded: Any) -> Any:
        """Return those values in the dtype of simulated data."""

    @abstractmethod
    def best_guess(self, posteriors: Floats, means: bool = False) -> Floats | Ints:
        """Return a guess for each row of posteriors. An integer is a state's code, and a float is a value."""

    @abstractmethod
    def mask_unseen(self, values: "pd.Series[Any]") -> "pd.Series[Any]":
        """Return the column with gaps for the labels that the model lacks, or itself if it has none."""

    @abstractmethod
    def to_json(self) -> Record:
        """Return its fields among those of its node in the model file."""


class Labels(Column):
    """A node with a list of states, which the engine knows by their codes.

    `scores` has the place of each state on the declared scale of an ordinal column. None stands for 0, 1, 2, ...
    """

    is_numeric = False

    def __init__(self, states: Sequence[Any], is_ordered: bool = False, scores: tuple[int, ...] | None = None) -> None:
        self.states = states
        self.posterior_names = states
        self.is_ordered = is_ordered
        self.scores = scores

    def encode(self, values: "pd.Series[Any]") -> Codes:
        """Return the codes, with `MISSING` for a gap and `UNSEEN` for a label that is no state."""
        array = values.array
        # Arrow finds text among known labels three times as fast as pandas can list the labels that occur.
        if isinstance(array, pd.arrays.ArrowStringArray) and self._gap_and_texts is not None:
            import pyarrow.compute

            places = pyarrow.compute.index_in(array.__arrow_array__(), self._gap_and_texts)
            if not places.null_count:
                return np.asarray(places.to_numpy() + MISSING, dtype=np.int16)
        return look_up(values, self.states)

    def decode(self, encoded: Codes) -> Any:
        """Return the labels. Gaps call for a nullable dtype, or integers would turn into floats."""
        labels = self._dtype.categories
        if encoded.min(initial=0) == MISSING:
            return pd.Series(labels).convert_dtypes().array.take(encoded, allow_fill=True)
        return labels.to_numpy().take(encoded) if isinstance(labels.dtype, np.dtype) else labels.array.take(encoded)

    def decode_draws(self, encoded: Codes) -> "pd.Categorical[Any]":
        """Return a categorical. That of an ordinal column has its order and its steps, so that a fit finds them."""
        if self.scores is not None:
            places = np.subtract(self.scores, self.scores[0])
            encoded = np.append(places, MISSING)[encoded]
        return pd.Categorical.from_codes(encoded, dtype=self._dtype_of_draws, validate=False)

    def best_guess(self, posteriors: Floats, means: bool = False) -> Floats | Ints:
        """Return the mean if it is asked for and exists, the median of ordered states, and else the mode."""
        if means and self._has_numbers:
            return posteriors @ np.array(self.states, dtype=np.float64)
        if self.is_ordered:
            return np.asarray((posteriors.cumsum(axis=1) < 0.5).sum(axis=1))
        return np.asarray(posteriors.argmax(axis=1))

    def mask_unseen(self, values: "pd.Series[Any]") -> "pd.Series[Any]":
        is_unseen = self.encode(values) == UNSEEN
        if not is_unseen.any():
            return values
        values = standard_column(values)
        # numpy's integers and booleans hold no gaps.
        return (values.convert_dtypes() if values.dtype.kind in "biu" else values).mask(is_unseen)

    def to_json(self) -> Record:
        record = {"states": list(map(label_to_json, self.states))}
        return record if self.scores is None else record | {"scores": list(self.scores)}

    @cached_property
    def whole_scale(self) -> list[Any]:
        """The states, and a stand-in for each point between them that nobody chose: a number, if one fits in."""
        if self.scores is None:
            return list(self.states)
        label_at = dict(zip(self.scores, self.states, strict=True))
        places = range(self.scores[0], self.scores[-1] + 1)
        if self._has_numbers:
            between = np.interp(places, self.scores, self.states).tolist()
            numbers = [int(number) if number.is_integer() else number for number in between]
            if len(set(numbers)) == len(numbers):
                return [label_at.get(place, number) for place, number in zip(places, numbers, strict=True)]
        return [label_at.get(place, f"(point {place})") for place in places]

    @property
    def _has_numbers(self) -> bool:
        return all(isinstance(state, Real) and not isinstance(state, bool) for state in self.states)

    @cached_property
    def _dtype_of_draws(self) -> pd.CategoricalDtype:
        return pd.CategoricalDtype(plain_index(*self.whole_scale), ordered=True) if self.is_ordered else self._dtype

    @cached_property
    def _dtype(self) -> pd.CategoricalDtype:
        return pd.CategoricalDtype(plain_index(*self.states))

    @cached_property
    def _gap_and_texts(self) -> Any:
        """An Arrow array of a gap and then the states, if they are all text."""
        import pyarrow

        are_texts = all(type(state) is str for state in self.states)
        return pyarrow.array([None, *self.states], pyarrow.large_string()) if are_texts else None


class Numbers(Column):
    """A measurement or a count. Its node has one state, and its family says which values it can take."""

    family: NumericFamily
    is_numeric = True
    is_ordered = True
    posterior_names = ("mean", "variance")

    def __init__(self, scale: Scale, family: NumericFamily) -> None:
        self.states = [None]
        self.scale = scale
        self.family = family

    def encode(self, values: "pd.Series[Any]") -> Floats:
        return read_numbers(values, self.family)

    def decode(self, encoded: Floats) -> Floats:
        return encoded

    def decode_draws(self, encoded: Floats) -> Any:
        if not self.family.is_whole:
            return encoded
        return pd.Series(encoded, dtype="Int64").array if np.isnan(encoded).any() else encoded.astype(np.int64)

    def best_guess(self, posteriors: Floats, means: bool = False) -> Floats:
        """Return the mean."""
        return posteriors[:, 0].copy()

    def mask_unseen(self, values: "pd.Series[Any]") -> "pd.Series[Any]":
        return values

    def to_json(self) -> Record:
        return {"scale": self.scale._asdict()}


def read_numbers(column: "pd.Series[Any]", family: NumericFamily) -> Floats:
    """Return a column as floats, with NaN for a gap. Raise at the first value that the family cannot take."""
    values = read_floats(column, family.name, " If the column holds labels, give it another family.")
    _refuse_faults(column, family.name, *family.find_faults(np.where(np.isnan(values), 0, values)))
    return values


def read_floats(column: "pd.Series[Any]", kind: str, for_text: str = "") -> Floats:
    """Return a column of some `kind` as floats, with NaN for a gap. Raise at the first that is no finite number.

    The error for a column with no number at all ends with `for_text`.
    """
    column = standard_column(column)
    is_numeric = column.dtype.kind in "iuf"
    numbers = column if is_numeric else pd.to_numeric(column.astype(object), errors="coerce")
    values: Floats = numbers.to_numpy(dtype=np.float64, na_value=np.nan)
    is_faulty = np.isinf(values) if is_numeric else ~np.isfinite(values) & column.notna().to_numpy()
    _refuse_faults(column, kind, is_faulty, "a finite number", for_text * bool(np.isnan(values).all()))
    return values


def _refuse_faults(column: "pd.Series[Any]", kind: str, is_faulty: Bools, requirement: str, advice: str = "") -> None:
    if is_faulty.any():
        row = int(is_faulty.argmax())
        raise ValueError(
            f"Row {plain(column.index[row])!r} of the {kind} column {column.name!r} holds "
            f"{plain(standard_column(column).iloc[row])!r}, which is not {requirement}. Correct it, or make it a gap."
            f"{advice}"
        )


def find_scale(name: Hashable, values: Floats, weights: Floats) -> Scale:
    """Return where the values of a column lie. NaN is a gap."""
    is_answered = ~np.isnan(values)
    values = values[is_answered]
    weights = weights[is_answered]
    if not len(values) or values.min() == values.max():
        raise ValueError(f"Column {name!r} has fewer than two different values in the rows used. Leave it out.")
    mean = np.average(values, weights=weights)
    deviation = np.average((values - mean) ** 2, weights=weights) ** 0.5
    return Scale(float(mean), float(deviation), find_resolution(values, weights, float(deviation)))


def plain_index(*labels: Any) -> "pd.Index[Any]":
    """Return an index in which tuples stay labels, where pandas would make them levels."""
    index: pd.Index[Any] = pd.Index(list(labels), tupleize_cols=False)
    return index


def header(names: Sequence[Hashable]) -> "pd.Index[Any]":
    """Return the `plain_index` of a result's columns. Building one of text takes longer than a small prediction."""
    return _remembered_index(*names).view()  # A view, because the user may name it.


_remembered_index = lru_cache(maxsize=16, typed=True)(plain_index)
