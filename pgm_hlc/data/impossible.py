"""Warnings of rows that a model gives probability 0."""

from typing import Any

import pandas as pd

from ..support.alerts import ImpossibleRowWarning, warn
from ..support.arrays import Bools
from ..support.wording import listing, plain


def warn_of_impossible(data: pd.DataFrame, impossible: Bools, outcome: str) -> None:
    if impossible.any():
        warn_of_impossible_rows(list(map(plain, data.index[impossible])), len(data), outcome)


def warn_of_impossible_rows(names: list[Any], n_rows: int, outcome: str) -> None:
    if names:
        warn(
            f"Zeros in the model's tables give {len(names):,} of {n_rows:,} rows probability 0: {listing(names)}. "
            f"{outcome} Correct the rows or the tables.",
            ImpossibleRowWarning,
        )
