"""Between labels and codes, for nodes whose states are known."""

from collections.abc import Hashable, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..engine.leaves import match_numbers
from ..engine.observations import Observations
from ..support.arrays import MISSING, UNSEEN, Bools, Codes, Floats, Ints, offsets, plain_array
from .dtypes import standard_column
from .frames import StateChoice, States, check_frame, encode, look_up

# Each state costs a vectorised pass over its column, so hashing wins past this many.
_MOST_MATCHED_STATES = 64
_CELLS_PER_CHUNK = 1 << 21
_EXACT_IN_FLOATS = 2**53


class Labels:
    """A model's columns, and the states of its nodes."""

    given_columns: Sequence[Hashable] = ()  # that the model is conditional on

    def __init__(self, columns: Sequence[Hashable], states: States) -> None:
        self.columns, self.states = columns, states
        self._dtypes: dict[Hashable, pd.CategoricalDtype] = {}
        self._texts: dict[Hashable, Any] = {}  # a gap and then the states, as Arrow arrays

    @cached_property
    def key(self) -> Hashable:
        """Labels with equal keys give a frame the same codes."""
        return tuple((name, *self.states[name]) for name in self.columns)

    def find_complete(self, data: pd.DataFrame) -> Bools:
        """Which rows have a value in all of `given_columns`."""
        return np.ones(len(data), dtype=bool)

    def observe(self, data: pd.DataFrame) -> Observations:
        """All that the model reads of some complete rows."""
        return Observations(self.encode(data))

    def encode(self, data: pd.DataFrame) -> Codes:
        """The codes of the columns. Raises at a label that is not one of its column's states."""
        names = check_frame(data, self.columns)
        if (codes := self._match_numbers(data, names)) is None:
            codes = np.empty((len(self.columns), len(data)), dtype=np.int16)
            for place, name in enumerate(self.columns):
                codes[place] = self._look_up(name, data[name])
            if codes.min(initial=0) == UNSEEN:
                encode(data, self.columns, StateChoice(self.states))  # Raises, and names the label.
        return codes

    def mask_unseen(self, data: pd.DataFrame) -> pd.DataFrame:
        """A copy of `data` with gaps for the labels that `encode` would refuse."""
        check_frame(data)
        present = set(data.columns.tolist())
        columns = [name for name in self.columns if name in present]
        check_frame(data, columns)
        masked = data.copy()
        for name in columns:
            if (is_unseen := look_up(data[name], self.states[name]) == UNSEEN).any():
                column = standard_column(data[name])
                # numpy's integers and booleans hold no gaps.
                masked[name] = (column.convert_dtypes() if column.dtype.kind in "biu" else column).mask(is_unseen)
        return masked

    def decode(self, node: Hashable, codes: Codes) -> Any:
        """The labels that `codes` stand for. Gaps call for a nullable dtype, or integers would turn into floats."""
        labels = self._dtype(node).categories
        if codes.min(initial=0) == MISSING:
            return pd.Series(labels).convert_dtypes().array.take(codes, allow_fill=True)
        return labels.to_numpy().take(codes) if isinstance(labels.dtype, np.dtype) else labels.array.take(codes)

    def categorical(self, node: Hashable, codes: Codes) -> "pd.Categorical[Any]":
        return pd.Categorical.from_codes(codes, dtype=self._dtype(node), validate=False)

    def _dtype(self, node: Hashable) -> pd.CategoricalDtype:
        if node not in self._dtypes:
            self._dtypes[node] = pd.CategoricalDtype(plain_index(*self.states[node]))
        return self._dtypes[node]

    def _look_up(self, node: Hashable, column: "pd.Series[Any]") -> NDArray[np.integer]:
        """Arrow finds text among known labels three times as fast as pandas can list the labels that occur."""
        array, states = column.array, self.states[node]
        if isinstance(array, pd.arrays.ArrowStringArray) and all(type(state) is str for state in states):
            import pyarrow.compute

            if node not in self._texts:
                self._texts[node] = pyarrow.array([None, *states], pyarrow.large_string())
            places = pyarrow.compute.index_in(array.__arrow_array__(), self._texts[node])
            if not places.null_count:
                return np.asarray(places.to_numpy() + MISSING)
        return look_up(column, states)

    def _match_numbers(self, data: pd.DataFrame, names: list[Hashable]) -> Codes | None:
        """All columns at once, if they are numeric: pandas takes longer to hand over one than this takes to code it."""
        if self._numbers is None:
            return None
        is_numeric = [dtype.kind in "biuf" for dtype in data.dtypes.tolist()]
        place_of: dict[Hashable, int] = {name: place for place, name in enumerate(names)}
        picked = [place_of[name] for name in self.columns]
        if not all(is_numeric) or len(names) > 2 * len(picked):
            if not all(is_numeric[place] for place in picked):
                return None
            data, picked = data.take(picked, axis=1), list(range(len(picked)))
        codes = np.empty((len(picked), len(data)), dtype=np.int16)
        size = max(_CELLS_PER_CHUNK // max(len(picked), 1), 1)
        for first in range(0, len(data), size):
            chunk = data if len(data) <= size else data.iloc[first : first + size]
            values = plain_array(chunk.to_numpy(np.float64).T, np.float64)
            if not match_numbers(values, np.array(picked, dtype=np.int64), *self._numbers, codes, first):
                return None
        return codes

    @cached_property
    def _numbers(self) -> tuple[Floats, Ints] | None:
        """All the columns' states, and where each column's start, if floats can stand for them."""
        counts = np.array([len(self.states[name]) for name in self.columns], dtype=np.int64)
        states = [state for name in self.columns for state in self.states[name]]
        are_exact = all(isinstance(state, int | float) and abs(state) < _EXACT_IN_FLOATS for state in states)
        if not are_exact or counts.max(initial=0) > _MOST_MATCHED_STATES:
            return None
        return np.array(states, dtype=np.float64), offsets(counts)


def plain_index(*labels: Any) -> "pd.Index[Any]":
    """An index in which tuples stay labels, where pandas would make them levels."""
    index: pd.Index[Any] = pd.Index(list(labels), tupleize_cols=False)
    return index


def header(names: Sequence[Hashable]) -> "pd.Index[Any]":
    """The `plain_index` of a result's columns. Building one of text takes longer than a small prediction."""
    return _remembered_index(*names).view()  # A view, because the user may name it.


_remembered_index = lru_cache(maxsize=16, typed=True)(plain_index)
