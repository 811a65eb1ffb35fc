"""One spelling for the gaps, numbers and orders that pandas, Arrow and masked arrays spell in many ways."""

from collections.abc import Collection, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray
from pandas.api.types import infer_dtype

from ..support.arrays import Bools
from ..support.wording import plain

# What `infer_dtype` calls the objects among which there may be a decimal, a fraction or a masked value.
_ODD_OBJECTS = ("decimal", "mixed", "mixed-integer", "unknown-array")


def standard_column(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Return the column with gaps that `isna` finds, numbers as ints or floats, and a dictionary as a categorical."""
    array = _respell(column.array)
    return column if array is None else pd.Series(array, column.index, name=column.name, copy=False)


def standard_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the frame with standard columns. It is copied only if one of them changes."""
    standard = frame
    for place, dtype in enumerate(frame.dtypes.tolist()):
        array = None if _is_always_standard(dtype) else _respell(frame.iloc[:, place].array)
        if array is not None:
            standard = frame.copy(deep=False) if standard is frame else standard
            standard.isetitem(place, array)
    return standard


def standard_label(label: Any) -> Any:
    """Return a label as Python's own type. A whole decimal becomes an int, which keeps all digits of an identifier."""
    if not isinstance(label, Decimal | Fraction):
        return None if label is np.ma.masked else plain(label)
    if isinstance(label, Decimal) and not label.is_finite():
        return None if label.is_nan() else float(label)
    return int(label) if label == int(label) else float(label)


def respelled(earlier: Sequence[Any], labels: Collection[Any]) -> list[Any]:
    """Return `earlier` labels as `labels` spell them, where a file has turned "1" into 1 or True into "True"."""
    values = list(map(_value_of, earlier))
    spellings = {_value_of(label): label for label in labels}
    is_ambiguous = len(set(values)) < len(values) or len(spellings) < len(labels)
    are_alike = all(spellings.get(value, label) == label for value, label in zip(values, earlier, strict=True))
    if is_ambiguous or are_alike:
        return list(earlier)
    is_text = all(isinstance(label, str) for label in labels)
    return [spellings.get(value, str(value) if is_text else value) for value in values]


def _value_of(label: Any) -> Any:
    if not isinstance(label, str):
        return standard_label(label)
    try:
        number = float(label)
    except ValueError:
        return {"true": True, "false": False}.get(label.lower(), label)
    return int(number) if number.is_integer() else number


def unmask(values: Any) -> Any:
    """Return a masked array as one with NaN or None for its gaps, since numpy's conversions drop the mask."""
    if not isinstance(values, np.ma.MaskedArray):
        return values
    if not np.ma.is_masked(values):
        return values.data
    gap: Any = np.nan if values.dtype.kind in "iuf" else None
    return np.where(np.ma.getmaskarray(values), gap, values.data)


def has_value(column: "pd.Series[Any]") -> Bools:
    """Return which rows of a column are no gap."""
    return ~np.asarray(pd.isna(standard_column(column).array), dtype=bool)


def is_ordered(dtype: Any) -> bool:
    """Return whether a dtype is that of an ordered categorical or an ordered Arrow dictionary."""
    return bool(getattr(getattr(dtype, "pyarrow_dtype", dtype), "ordered", False))


def _is_always_standard(dtype: Any) -> bool:
    return (
        isinstance(dtype, pd.StringDtype) or dtype.kind in "biu" or (isinstance(dtype, np.dtype) and dtype.kind != "O")
    )


def _respell(array: ExtensionArray) -> Any:
    """Return the standard form of an array, or None if it has that already."""
    dtype = getattr(array.dtype, "numpy_dtype", None) if type(array) is pd.arrays.NumpyExtensionArray else array.dtype
    if _is_always_standard(dtype):
        return None
    if isinstance(array, pd.Categorical):
        categories = _respell(array.categories.array)
        return None if categories is None else _categorical(array.codes, categories, array.ordered)
    if array.dtype.kind == "f":  # Nullable and Arrow floats can hold NaN beside their own gaps.
        return array.to_numpy(np.float64, na_value=np.nan)
    if isinstance(dtype, pd.ArrowDtype):
        return _respell_arrow(array.__arrow_array__())  # type: ignore[attr-defined]
    if dtype == np.dtype(object) and infer_dtype(objects := np.asarray(array), skipna=True) in _ODD_OBJECTS:
        return _respell_objects(objects)
    return None


def _respell_arrow(chunks: Any) -> Any:
    import pyarrow

    if pyarrow.types.is_decimal(chunks.type):
        return _respell_objects(chunks.to_numpy())
    if not pyarrow.types.is_dictionary(chunks.type):
        return None
    array = chunks.combine_chunks()
    places = array.indices.cast(pyarrow.int64()).fill_null(-1).to_numpy()
    labels = standard_column(pd.Series(array.dictionary.to_pylist(), dtype=object))
    return _categorical(places, labels, chunks.type.ordered)


def _respell_objects(objects: Any) -> Any:
    labels = np.fromiter(map(standard_label, objects), dtype=object, count=len(objects))
    return pd.Series(labels, dtype=object).infer_objects().array


def _categorical(places: Any, labels: Any, ordered: bool | None) -> "pd.Categorical[Any]":
    """Return the labels at some places, where -1 is a gap. The labels themselves may repeat, or be gaps."""
    codes, categories = pd.Series(labels).factorize()
    index = pd.Index(categories.tolist(), tupleize_cols=False)
    return pd.Categorical.from_codes(np.append(codes, -1)[places], index, ordered=bool(ordered))
