"""The columns of scikit-learn's inputs, and the family that each gets."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from pgm_hlc import Sample
from pgm_hlc.core.declarations import FamilyChoice, read_families
from pgm_hlc.data.dtypes import standard_column
from pgm_hlc.data.sample import as_sample
from pgm_hlc.data.suspects import FEWEST_TELLING_ROWS, FREE_TEXT, IDENTIFIER, is_measured, shared_labels, suspicion
from pgm_hlc.data.used_rows import UsedRows
from pgm_hlc.families.family import Family

_MANY_LABELS = 60  # No frequency table has more in a column, so weights do not make them common.


def choose_families(
    sample: Sample, columns: Sequence[Hashable], families: FamilyChoice, known: Mapping[Hashable, Family]
) -> dict[Hashable, Family]:
    """As `families` or else `known` says, and otherwise Gaussian for continuous columns.

    Raises at an identifier or free text, unless one of the two names the column.
    """
    named = {**known, **(families if isinstance(families, Mapping) else {})}
    frame = sample.frame if sample.weights is None else sample.frame.loc[sample.weights > 0]
    continuous = []
    counts = {}
    for name in (name for name in columns if name not in named):
        numbers = _as_numbers(frame[name])
        if numbers is not None and numbers.nunique() < FEWEST_TELLING_ROWS:
            continue
        if numbers is not None and _is_finer_than_half_points(numbers):
            continuous.append(name)
        else:
            counts[name] = UsedRows(sample, sample.columns).count_labels(name)
            if sample.weights is not None and len(counts[name]) > _MANY_LABELS:
                counts[name] = UsedRows(as_sample(frame), sample.columns).count_labels(name)
    shared = shared_labels(counts.values())
    for name, own in counts.items():
        n_rows = own.pop(None, 0) + own.total()
        kind = suspicion(name, own, n_rows, shared)
        if kind and is_measured(name, own):
            continuous += [] if isinstance(frame[name].dtype, pd.CategoricalDtype) else [name]
        elif kind in (IDENTIFIER, FREE_TEXT):
            raise ValueError(
                f"Column {name!r} looks like {kind}: it has {len(own):,} different values in {round(own.total()):,} "
                f"rows. Drop it or, to model it as it is, give it a family in families={{{name!r}: ...}}."
            )
    if families is None or isinstance(families, Mapping):
        return read_families(dict.fromkeys(continuous, "gaussian") | named, columns)
    return read_families(families, columns)


def _as_numbers(column: "pd.Series[Any]") -> "pd.Series[Any] | None":
    """Return a column that holds only numbers, in whichever dtype, or else None."""
    column = standard_column(column)
    if column.dtype == object and infer_dtype(column) in ("floating", "integer", "mixed-integer-float"):
        return pd.to_numeric(column)
    return column if column.dtype.kind in "iuf" else None


def _is_finer_than_half_points(column: "pd.Series[Any]") -> bool:
    return bool((abs(np.modf(2 * column.to_numpy(np.float64, na_value=np.nan))[0]) > 0).any())


def unpack(matrix: Any) -> pd.DataFrame:
    """A sparse matrix as a frame, in which a column of small whole numbers takes a byte per cell, or two with gaps."""
    matrix = matrix.tocsc()
    columns = dict[int, Any]()
    for place in range(matrix.shape[1]):
        values = np.zeros(matrix.shape[0], matrix.dtype)
        stored = slice(*matrix.indptr[place : place + 2])
        np.add.at(values, matrix.indices[stored], matrix.data[stored])  # A cell may be stored in several parts.
        is_gap = np.isnan(values)
        answers = np.where(is_gap, 0, values)
        small = answers.clip(-128, 127).astype(np.int8)
        if (small != answers).any():
            columns[place] = values
        else:
            columns[place] = pd.arrays.IntegerArray(small, is_gap) if is_gap.any() else small
    return pd.DataFrame(columns)
