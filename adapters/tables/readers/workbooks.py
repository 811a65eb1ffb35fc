"""Excel and OpenDocument workbooks."""

import zipfile
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from pgm_hlc.support.limits import MAX_TABLE_BYTES, check_limit, check_n_cells

from ...extras import require
from ..cells import TableCells
from ..codebook import Layout
from .frames import choose_table, reading, spell
from .grid import Grid
from .sheets import find_table


def read_workbook(path: Path, layout: Layout) -> TableCells:
    calamine = require("python_calamine", "excel", f"Reading {path}")
    _check_unpacked_size(path)
    has_merges = path.suffix.lower() != ".ods"  # The reader cannot tell them there.
    with reading(path, "Excel"), calamine.CalamineWorkbook.from_path(path) as book:
        names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet]
        wanted = [name for name in names if name == layout.sheet] or names
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=has_merges) for name in wanted}
    name, guesses = choose_table({name: (sheet.height, sheet.width) for name, sheet in sheets.items()}, path, layout)
    sheet = sheets[name]
    check_n_cells(path, (sheet.total_height or 0) + 1, (sheet.total_width or 0) + 1)
    rows = sheet.to_python(skip_empty_area=False)
    _fill_merged_cells(rows, sheet.merged_cell_ranges if has_merges else [])
    spelled = lru_cache(maxsize=None, typed=True)(spell)
    cells = find_table(Grid.of((map(spelled, row) for row in rows), path), path, layout)
    found = replace(cells.layout, sheet=name if len(names) > 1 else None)
    return replace(cells, layout=found, guesses=[*guesses, *cells.guesses])


def _fill_merged_cells(rows: list[list[Any]], ranges: list[Any]) -> None:
    """Only the first of them holds their value. A title that is merged across the table stays one cell."""
    for (top, left), (bottom, right) in ranges:
        if top < len(rows) and left < len(rows[top]) and (left == right or sum(cell != "" for cell in rows[top]) > 1):
            for row in rows[top : bottom + 1]:
                row[left : right + 1] = [rows[top][left]] * len(row[left : right + 1])


def _check_unpacked_size(path: Path) -> None:
    if zipfile.is_zipfile(path):
        with reading(path, "Excel"), zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        check_limit(path, size, "bytes when unpacked", MAX_TABLE_BYTES, "Save the table as Parquet.")
