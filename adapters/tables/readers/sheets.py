"""Find the table among rows as people lay them out in a text file or a worksheet."""

from pathlib import Path

import numpy as np

from pgm_hlc.support.options import option
from pgm_hlc.support.wording import counted, listing

from ..cells import TableCells, table_of
from ..codebook import Entry, Layout
from . import odd_rows
from .grid import Grid
from .headers import count_header_rows, count_title_rows, has_row_names, read_header

_NO_ROWS = "has no rows of data. It needs a header with the column names, and rows below it."


def find_table(grid: Grid, path: Path, layout: Layout) -> TableCells:
    """The cells below the header. A row of empty cells stays, because it may be a respondent who gave no answer."""
    grid = _without_blank_lines(_without_skipped_rows(grid, path, layout))
    if not len(grid):
        raise ValueError(f"{path} {_NO_ROWS}")
    n_titles = count_title_rows(grid)
    grid = grid[n_titles:]
    notes = [f"row {grid.numbers[0]} is read as the table's first, and the text above as a title."] if n_titles else []

    n_header_rows, guesses = (layout.header_rows, []) if layout.header_rows is not None else count_header_rows(grid)
    headings, body = read_header(grid, n_header_rows, path)
    if not headings:
        raise ValueError(f"{path} {_NO_ROWS}")
    names = {place: heading.name for place, heading in headings.items()}
    for kind in odd_rows.KINDS:
        rows = body.numbers[is_odd := kind.find(body, grid[:n_header_rows], names)]
        if len(rows):
            stated = getattr(layout, kind.setting)
            is_skipped = kind.is_doubt if stated is None else stated
            where = f"row{'s' if len(rows) > 1 else ''} {listing(rows.tolist())}"
            if stated is None:
                guesses.append(kind.guess(rows.tolist(), where))
            if stated or (stated is None and not kind.is_doubt):
                notes.append(kind.note(counted(len(rows), "row"), where, is_skipped))
            body = body.without(is_odd & is_skipped)
    _check_widths(grid, body, n_header_rows, path)

    texts, repeats = table_of([(name, body.column(place)) for place, name in names.items()], body.numbers)
    wordings = zip(texts.columns, (heading.wording for heading in headings.values()), strict=True)
    entries = {name: Entry(wording=wording) for name, wording in wordings if wording}
    return TableCells(str(path), texts, entries, Layout(header_rows=n_header_rows), [*guesses, *repeats], notes)


def _without_skipped_rows(grid: Grid, path: Path, layout: Layout) -> Grid:
    last = grid.numbers[grid.cells.any(axis=1)].max(initial=0)
    if absent := [row for row in layout.skip_rows if not 1 <= row <= last]:
        raise ValueError(f"{path} has no row {absent[0]} to skip. Rows are numbered from 1, as in a spreadsheet.")
    return grid.without(np.isin(grid.numbers, layout.skip_rows))


def _without_blank_lines(grid: Grid) -> Grid:
    """Without the empty rows at the top, and the lines that lack even separators."""
    is_filled = grid.cells.any(axis=1)
    is_line = is_filled | (grid.widths > 1) | (grid.widths == grid.widths.max(initial=0))
    return grid.without(~(is_line & (is_filled.cumsum() > 0)))


def _check_widths(grid: Grid, body: Grid, n_header_rows: int, path: Path) -> None:
    width = grid.widths[0] + (n_header_rows == 1 and has_row_names(grid))
    n_needed = np.flatnonzero(grid.cells[: max(n_header_rows, 1)].any(axis=0))[-1] + 1 + width - grid.widths[0]
    is_wrong = body.cells[:, width:].any(axis=1) | ((body.widths < n_needed) & body.cells.any(axis=1))
    for row in np.flatnonzero(is_wrong):
        raise ValueError(
            f"{path}, row {body.numbers[row]}: the row has {body.widths[row]} cell(s), but row {grid.numbers[0]} has "
            f"{grid.widths[0]}. Give every row one cell per column, quote values that hold the separator, and leave "
            f"out titles and notes with {option('skip_rows')}."
        )
