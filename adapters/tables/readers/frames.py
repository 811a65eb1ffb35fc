"""What the readers of typed formats share. Their values are spelled as a CSV file of them would be."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime, time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from pgm_hlc.support.options import option
from pgm_hlc.support.wording import listing, suggestion

from ..answers import as_label
from ..cells import TableCells, categorical, table_of
from ..codebook import Entry, Layout, SettingGuess
from ..spelling import tidy


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Each library has its own exceptions for a damaged file, and lets others through from its insides."""
    path.stat()  # An absent file is not a damaged one.
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        reason = str(error).rstrip(". \n") or type(error).__name__
        raise ValueError(f"{path} cannot be read as {kind}: {reason}. Save it again, or export it as CSV.") from error


def choose_table(shapes: Mapping[str, tuple[int, int]], path: Path, layout: Layout) -> tuple[str, list[SettingGuess]]:
    """The one that is named, or else the largest. That is a doubt unless the rest are shorter columns of notes."""
    if not shapes:
        raise ValueError(f"{path} holds no table.")
    name = layout.sheet
    if name is not None:
        if name not in shapes:
            raise ValueError(f"{path} has no sheet {name!r}.{suggestion(name, shapes)} It has {listing(shapes)}.")
        return name, []
    largest = max(shapes, key=lambda name: shapes[name][0] * shapes[name][1])
    height, width = shapes[largest]
    filled = {name: shape for name, shape in shapes.items() if shape[0]}
    if all(name == largest or (shape[1] == 1 < width and shape[0] < height) for name, shape in filled.items()):
        return largest, []
    sizes = ", ".join(f"{name!r} ({n_rows:,} × {n_columns:,})" for name, (n_rows, n_columns) in filled.items())
    reason = f"{largest!r} is the largest of several tables: {sizes}"
    return largest, [SettingGuess(None, {"sheet": largest}, reason, f"Name one with {option('sheet')}.")]


def cells_of(frame: pd.DataFrame, source: object, entries: Mapping[Any, Entry] | None = None) -> TableCells:
    """`entries` are what the file declares. An ordered categorical declares its order."""
    if frame.empty:
        raise ValueError(f"{source} has no rows of data.")
    columns = [(tidy(spell(name)), _spell_column(column)) for name, column in frame.items()]
    texts, guesses = table_of(columns, pd.RangeIndex(1, len(frame) + 1))
    declared = {}
    for name, (own_name, kind) in zip(texts.columns, frame.dtypes.items(), strict=True):
        if isinstance(kind, pd.CategoricalDtype) and kind.ordered:
            declared[name] = Entry(order=[as_label(spell(label)) for label in kind.categories])
        if entries and own_name in entries:
            declared[name] = entries[own_name].over(declared.get(name, Entry()))
    return TableCells(str(source), texts, declared, guesses=guesses)


def spell(value: object) -> str:
    match value:
        case float() | np.floating():
            return "" if np.isnan(value) else str(value).removesuffix(".0")
        case datetime() if value.time() == time() and value.tzinfo is None:
            return str(value.date())
        case bytes():
            return value.decode(errors="backslashreplace")
    return str(value)


def _spell_column(column: "pd.Series[Any]") -> ExtensionArray:
    if column.dtype == object:  # Lists and records cannot be factorized.
        column = column.map(spell, na_action="ignore")
    value_of_row, values = column.array.factorize()
    texts = values.tolist() if isinstance(values.dtype, pd.StringDtype) else map(spell, values)
    return categorical(value_of_row, [*texts, *[""] * bool((value_of_row < 0).any())])  # A gap is numbered -1.
