"""Warnings of rows that a model gives probability 0."""

import pandas as pd

from ..support.alerts import ImpossibleRowWarning, warn
from ..support.arrays import Bools
from ..support.wording import listing, plain


def warn_of_impossible(data: pd.DataFrame, impossible: Bools, outcome: str) -> None:
    if impossible.any():
        examples = f": {listing(map(plain, data.index[impossible]))}"
        warn_of_impossible_count(int(impossible.sum()), len(data), outcome, examples)


def warn_of_impossible_count(n_impossible: int, n_rows: int, outcome: str, examples: str = "") -> None:
    if n_impossible:
        warn(
            f"Zeros in the model's tables give {n_impossible:,} of {n_rows:,} rows probability 0{examples}. "
            f"{outcome} Correct the rows or the tables.",
            ImpossibleRowWarning,
        )
