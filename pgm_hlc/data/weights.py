"""Row weights: checking them, and telling whether they count rows."""

from collections.abc import Hashable
from numbers import Integral
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.types import is_hashable

from ..support.alerts import LeftOutWarning, warn
from ..support.arrays import Floats
from ..support.options import option
from ..support.wording import counted, plain, suggestion
from .dtypes import standard_column, standard_frame, unmask
from .frames import check_frame

# Fewer rows than this are often all different by chance.
FEWEST_TELLING_ROWS = 8

WeightType = Literal["frequency", "sampling"] | None
Weights: TypeAlias = ArrayLike | Hashable | None  # a number per row, or the name of a column


def names_a_column(frame: pd.DataFrame, weights: object) -> bool:
    if weights is None or not is_hashable(weights):
        return False
    return isinstance(weights, str | Integral) or weights in set(frame.columns)


def find_values(frame: pd.DataFrame, values: Any, argument: str) -> tuple[str, Any]:
    """Return what messages call an argument that is a column name or a value per row, and its values."""
    subject = option(argument)
    if names_a_column(frame, values):
        if values not in set(frame.columns):
            raise ValueError(
                f"{subject} names {values!r}, which is not a column of the data.{suggestion(values, frame.columns)}"
            )
        check_frame(frame, [values])
        return f"The {subject} column {values!r}", frame[values]
    return subject, values


def check_one_per_row(frame: pd.DataFrame, values: Any, n_values: int, subject: str, argument: str) -> None:
    if n_values != len(frame):
        raise ValueError(f"{subject} has {n_values} values, but the data has {len(frame)} rows.")
    if isinstance(values, pd.Series) and _is_reordered(values.index, frame.index):
        raise ValueError(
            f"{subject} has the data's index in another order. Pass {argument}.loc[data.index] to match rows "
            f"by label, or {argument}.to_numpy() to match them by position."
        )


def read_weights(frame: pd.DataFrame, weights: Any, argument: str) -> Floats:
    """Return one checked weight per row. `argument` is the name under which the user passed them."""
    subject, weights = find_values(frame, weights, argument)
    values = standard_column(weights) if isinstance(weights, pd.Series) else unmask(weights)
    try:
        numbers = np.array(values, dtype=np.float64).ravel()
    except (TypeError, ValueError) as error:
        raise ValueError(f"{subject} must hold one number per row, with no gaps: {error}.") from None
    check_one_per_row(frame, weights, len(numbers), subject, argument)
    bad = np.flatnonzero(~np.isfinite(numbers) | (numbers < 0))
    if len(bad):
        raise ValueError(
            f"{subject} must be finite and not negative, but row {plain(frame.index[bad[0]])!r} has "
            f"{numbers[bad[0]]}. Correct it, or use 0 to leave a row out."
        )
    if not numbers.any():
        raise ValueError(f"{subject} is zero for every row, so no data is left.")
    if not 1e-100 < numbers.max() < 1e100:
        raise ValueError(f"{subject} is too extreme to compute with: its largest is {numbers.max():g}. Rescale it.")
    return numbers


def read_weight_type(weight_type: Any) -> WeightType:
    if not isinstance(weight_type, str | None) or weight_type not in (None, "frequency", "sampling"):
        raise ValueError(f"{option('weight_type')} must be 'frequency' or 'sampling', not {weight_type!r}.")
    return weight_type  # type: ignore[return-value]


def lists_patterns(frame: pd.DataFrame) -> bool:
    """Return whether no two rows are alike and at least half of the possible patterns occur, as in a frequency table.

    A measurement or an identifier makes all rows differ in any table, so a column of many values must repeat them.
    """
    frame = standard_frame(frame)
    n_patterns = 1
    for _, column in frame.items():
        try:
            n_labels = max(column.nunique(), 1)
        except TypeError:  # Lists and the like are no answers.
            return False
        n_patterns *= n_labels
        if n_patterns > 2 * len(frame):
            return False
        hardly_repeats = len(frame) - n_labels < FEWEST_TELLING_ROWS <= n_labels
        if hardly_repeats and not (frame.shape[1] == 1 and _fills_its_range(column)):
            return False
    return frame.shape[1] > 0 and not frame.duplicated().any()


def _fills_its_range(column: "pd.Series[Any]") -> bool:
    """Return whether it holds at least half of the whole numbers between its ends, as a table of one count does."""
    if column.dtype.kind not in "iuf":
        return False
    values = column.dropna().to_numpy(np.float64)
    return bool((values == values.round()).all() and np.ptp(values) < 2 * len(values))


def warn_of_zero_weights(n_rows: int) -> None:
    if n_rows:
        warn(f"Left out {counted(n_rows, 'row')} of weight 0.", LeftOutWarning)


def unstated_type_error(column: Hashable | None) -> ValueError:
    subject = "The weights" if column is None else f"The weights in {column!r}"
    return ValueError(
        f"{subject} leave the sample size ambiguous, and this result depends on it. State their type: "
        f"{option('weight_type', 'sampling')} for survey weights, which are scaled to sum to the number of rows, or "
        f"{option('weight_type', 'frequency')} if they count rows."
    )


def _is_reordered(index: "pd.Index[Any]", other: "pd.Index[Any]") -> bool:
    return not index.equals(other) and bool(index.isin(other).all())


def check_multilevel_weights(weight_type: WeightType) -> None:
    if weight_type == "sampling":
        raise ValueError("A multilevel model takes frequencies, but no sampling weights, which each level would need.")


def untyped_clusters_error() -> ValueError:
    return ValueError(
        "The result of a multilevel model depends on the scale of the weights, so state their type: "
        f"{option('weight_type', 'frequency')} if they count rows. It takes no sampling weights."
    )
