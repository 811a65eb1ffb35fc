"""A table as a frame of answers, or else one refusal that names every doubt."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.api.extensions import ExtensionArray

from pgm_hlc.core.entries import attach_entries, attached
from pgm_hlc.data.frames import States
from pgm_hlc.support.atomic import FilePath
from pgm_hlc.support.wording import counted, listing

from .cells import TableCells
from .codebook import Codebook, Entry, Layout, SettingGuess
from .columns import SourceColumn, asked_rows, option_name
from .decimal_marks import DecimalMark
from .guesses import guess
from .readers.formats import read_cells, refuse_options
from .roles import Roles, column_with

# The key, in the saved entry of a multiple choice's item, of the column that it was split from
SOURCE = "source"
# And that of the value labels which the file had, if a codebook replaced some
FILE_LABELS = "file_labels"
# These belong to one file, and would misread the next wave's.
_NOT_KEPT = ("sheet", "separator", "skip_rows")


def read_table(
    path: FilePath,
    missing: Collection[object] = (),
    *,
    codebook: FilePath | Codebook | None = None,
    not_missing: Collection[object] = (),
    sheet: str | None = None,
    skip_rows: Collection[int] = (),
    decimal: DecimalMark | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a text, Excel, Parquet, SPSS, Stata, SAS, R, ARFF or `.data` file, as its extension says.

    Numbers become numbers, so that `1.0` is `1`, and all else stays text, `None` included. A column whose order is
    known is an ordered categorical. If the rows have weights, they are the last column, and `attrs["weight"]` names it.
    If a codebook gives families or further roles, `attrs` has them too: "items", "families", "strata", "clusters",
    "group", "nested_in", "covariates" and "outcomes". A model that is fitted to the frame keeps its columns' entries.

    Parameters
    ----------
    path
        The file. A text file may be packed, with `.gz` after its extension.
    missing
        Codes for a gap, besides an empty cell, `NA` and `?`.
    codebook
        How to read the table, or a file that says so. The other arguments override it. With a codebook the frame has
        only the columns that are not left out, and without one it has every column.
    not_missing
        Answers that look like a gap, such as `NA` for Namibia. A doubtful code such as -99 must be in either list.
    sheet
        The name of a workbook's sheet. It is needed if several hold a table.
    skip_rows
        Rows of a text file or a sheet to leave out, numbered from 1 as in a spreadsheet.
    decimal
        The decimal mark of a text file, "." or ",". The other then sets off thousands.
    encoding
        That of the file's text, if it is not UTF-8, UTF-16 or Windows-1252.

    Returns
    -------
    pandas.DataFrame
        The table's rows, with NA for each gap.

    Raises
    ------
    ValueError
        With every doubt about how to read the table. `inspect_table` proposes a codebook that settles them.
    """
    for name, codes in {"missing": missing, "not_missing": not_missing}.items():
        if isinstance(codes, str | int | float):
            raise TypeError(f"{name} must be a list of codes, such as [{codes!r}].")
    options = layout_of(
        missing=list(map(str, missing)),
        not_missing=list(map(str, not_missing)),
        sheet=sheet,
        skip_rows=list(map(int, skip_rows)),
        decimal=decimal,
        encoding=encoding,
    )
    cells, book = open_table(Path(path), codebook, options)
    require_entries(cells, book)
    guesses = guess(cells, book)
    if codebook is None:  # The caller chooses among the columns, and the estimators check that choice.
        guesses = [each for each in guesses if each.settings.keys().isdisjoint(["role", "weight_type"])]
    refuse_doubts(cells, guesses, "inspect_table(path) shows the columns, and proposes a codebook that settles these.")
    items = [name for name in cells.names if book[name].role in (None, "item")]
    roles = Roles.of(book)
    table = read_columns(cells, book, items, roles)
    families = families_of(table)
    if families or roles.by_column:
        table.attrs |= {name: value for name, value in vars(roles).items() if value}
        table.attrs |= {"items": [name for name in table if name not in roles.by_column], "families": families}
    if weight := column_with(book, "weight"):
        table[weight] = read_weights(cells, book, weight)
        table.attrs["weight"] = weight
    return table.reset_index(drop=True)


def layout_of(**options: Any) -> Layout:
    """The options that a user gave."""
    return Layout.parse({name: value for name, value in options.items() if value is not None})


def open_table(path: Path, codebook: FilePath | Codebook | None, options: Layout) -> tuple[TableCells, Codebook]:
    """A file's cells, and what is stated about them: by the file, over that the codebook, and over both the options."""
    refuse_options(path, options)
    stated = as_codebook(codebook)
    cells = read_cells(path, options.over(stated.layout))
    return cells, combine(cells, stated, options)


def as_codebook(codebook: FilePath | Codebook | None) -> Codebook:
    return codebook if isinstance(codebook, Codebook) else Codebook() if codebook is None else Codebook.load(codebook)


def combine(cells: TableCells, codebook: Codebook, options: Layout) -> Codebook:
    items = {name: Entry(role="item") for name, entry in codebook.entries.items() if entry.family}
    book = Codebook(entries=items) | Codebook(entries=cells.entries) | codebook | Codebook(options)
    # A codebook that was written for a text file may serve a workbook, whose numbers have no mark.
    return book if cells.layout.separator else replace(book, layout=replace(book.layout, decimal=None))


def require_entries(cells: TableCells, codebook: Codebook) -> None:
    """An entry for no column is a misspelt name, whose settings would be lost."""
    cells.require([name for name, entry in codebook.entries.items() if entry.role != "left out"])
    column_with(codebook, "weight")  # Raises if there are several.


def refuse_doubts(cells: TableCells, guesses: Sequence[SettingGuess], way_forward: str) -> None:
    """Raise if any of the guesses is a doubt, and else pass on the notes about the rows."""
    columns: dict[str, list[str]] = defaultdict(list)
    remedies: dict[str, None] = {}
    for each in guesses:
        if each.remedy:
            columns[each.reason] += [] if each.column is None else [each.column]
            remedies[each.remedy] = None
    if columns:
        lines = (f"{listing(names, len(names))}: {reason}" if names else reason for reason, names in columns.items())
        raise ValueError(
            f"{cells.source} leaves {counted(len(columns), 'doubt')} about how to read it:\n"
            + "".join(f"  - {line}\n" for line in [*lines, *cells.notes])
            + f"{way_forward}\nOr settle them one by one:\n  "
            + "\n  ".join(remedies)
        )
    for note in cells.notes:
        warnings.warn(f"{cells.source}: {note}", stacklevel=3)


def read_columns(
    cells: TableCells, codebook: Codebook, names: Sequence[str], roles: Roles, known: States | None = None
) -> pd.DataFrame:
    """The items of the columns `names`, and then the columns in `roles`, with their entries for a model to keep.

    `known` has the labels that an earlier model gives to some columns.
    """

    def read(name: str) -> SourceColumn:
        labels = known.get(name, ()) if known else ()
        return SourceColumn.read(cells, codebook, name, labels).spelt_like(labels)

    columns: dict[str, ExtensionArray] = {}
    entries: dict[str, dict[str, Any]] = {}
    is_asked = asked_rows(cells, codebook, [*names, *roles.by_column])
    for name in names:
        column = read(name)
        own = column.items(is_asked)
        if clashes := [item for item in own if item != name and item in cells.texts]:
            raise ValueError(f"Splitting {name!r} gives {listing(clashes)}, which is a column already. Rename that.")
        columns |= own
        entries |= _entries_to_keep(column)
    for name in roles.by_column:
        column = read(name)
        columns[name] = column.values(is_asked)
        entries[name] = replace(column.entry, reason=None, family=_family_as_read(column)).stated()
    for name in entries.keys() & cells.entries.keys():
        of_file = cells.entries[name].labels
        if of_file and of_file != codebook[name].labels:
            entries[name][FILE_LABELS] = dict(of_file)
    table = pd.DataFrame(columns, index=cells.texts.index, copy=False)
    layout = {name: value for name, value in codebook.layout.stated().items() if name not in _NOT_KEPT}
    if layout or any(entries.values()):
        attach_entries(table, {name: entry for name, entry in entries.items() if entry}, layout, roles.auxiliary)
    return table


def families_of(table: pd.DataFrame) -> dict[str, str]:
    """Those that the codebook gave to the items of a table that `read_columns` returned."""
    entries = attached(table).get("entries", {})
    return {name: entry["family"] for name, entry in entries.items() if "family" in entry and "role" not in entry}


def read_weights(cells: TableCells, codebook: Codebook, name: str) -> pd.Series[Any]:
    amounts = SourceColumn.read(cells, codebook, name).amounts(gaps=codebook.entries[name].missing)
    return pd.Series(amounts, index=cells.texts.index, name=name)


def _family_as_read(column: SourceColumn) -> str | None:
    """A few rows of a later table may not show whether labels stand for categories or for some of the numbers."""
    entry = column.entry
    if entry.family or not (entry.may_hold_numbers and entry.labels):
        return entry.family
    return "gaussian" if column.is_numeric else "categorical"


def _entries_to_keep(column: SourceColumn) -> Mapping[str, dict[str, Any]]:
    entry = replace(column.entry, role=None, reason=None)
    if not entry.split:
        return {column.name: entry.stated()}
    return {
        option_name(column.name, each): {
            **replace(entry, options=[each], wording=entry.wording and option_name(entry.wording, each)).stated(),
            SOURCE: column.name,
        }
        for each in entry.options
    }
