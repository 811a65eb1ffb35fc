"""A comparison of covariance structures, as a report uses it. The model's own structure gives its class counts."""

from __future__ import annotations

import pandas as pd

from pgm_hlc.analysis import CardinalityFits, StructureFits

from .given import SAME_MAXIMUM


def find_table(given: object) -> pd.DataFrame | None:
    """Return the table of `compare_structures`, if a report's `cardinalities` are that or its fits."""
    table = given.table if isinstance(given, StructureFits) else given
    return table if isinstance(table, pd.DataFrame) and "structure" in table.index.names else None


def find_lowest(values: pd.Series[float]) -> tuple[int, int]:
    """Return the (structure, number of classes). Of rows that are one model, as some are with one class, the first."""
    number, count = values.index[values < values.min() + 2 * SAME_MAXIMUM][0]
    return int(number), int(count)


def select(given: StructureFits | pd.DataFrame, number: int) -> CardinalityFits | pd.DataFrame:
    """Return the class counts of one structure."""
    table = given.table if isinstance(given, StructureFits) else given
    rows = pd.DataFrame(table.xs(number, level="structure")).drop(columns=["variances", "covariances"])
    rows.attrs = dict(table.attrs)
    if not isinstance(given, StructureFits):
        return rows
    return CardinalityFits(rows, {count: model for (own, count), model in given.models.items() if own == number})
