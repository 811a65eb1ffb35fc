"""A report's tables as an Excel workbook, in which users' text stays text."""

import math
import re
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from pgm_hlc.support.atomic import FilePath

from ..extras import require
from .layout import ReportColumn, Table, labels, needs_exponent

# What XML cannot hold, and the underscore of text that a spreadsheet would read as an escaped character.
_ILLEGAL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_LOOKS_ESCAPED = re.compile("_(?=x[0-9A-Fa-f]{4}_)")
# In characters
_WIDEST_LABEL = 50
_WIDEST_PROSE = 110
_WIDEST_HEADING = 24
_LINE_POINTS = 15
_MOST_POINTS = 409


def is_workbook(path: FilePath) -> bool:
    return Path(path).suffix.lower() == ".xlsx"


def load_writer() -> ModuleType:
    return require("openpyxl", "excel", "Writing a workbook")


def write_workbook(path: Path, tables: Mapping[str, Table], preface: Sequence[tuple[str, str]]) -> None:
    """The first sheet has the `preface`, as headings and paragraphs, and the tables' notes. No user names a sheet."""
    book = load_writer().Workbook()
    book.remove(book.active)
    headings, paragraphs = zip(*preface, *((name, table.note) for name, table in tables.items()), strict=True)
    _fill(book.create_sheet("About"), [labels("Part", headings), labels("Text", paragraphs)], _WIDEST_PROSE)
    for name, table in tables.items():
        _fill(book.create_sheet(name), table.split_columns(), _WIDEST_LABEL)
    book.save(path)


def _fill(sheet: Any, columns: Sequence[ReportColumn], widest: int) -> None:
    styles = load_writer().styles
    n_lines = [1] * (len(columns[0].values) + 1)
    for place, column in enumerate(columns, 1):
        texts = [text for text, _ in column.texts()]
        width = min(max(min(len(column.heading), _WIDEST_HEADING), *map(len, texts)), widest)
        alignment = styles.Alignment("left" if column.kind == "label" else "right", "top", wrap_text=True, indent=1)
        for row, (value, text) in enumerate(
            zip([column.heading, *column.values], [column.heading, *texts], strict=True)
        ):
            cell = sheet.cell(row + 1, place)
            cell.alignment = alignment
            if isinstance(value, str) or math.isinf(value):
                _write_text(cell, text)
                n_lines[row] = max(n_lines[row], len(textwrap.wrap(text, width)) if len(text) > width else 1)
            elif not math.isnan(value):
                cell.value = float(value)
                cell.number_format = _number_format(column, row - 1)
        heading = sheet.cell(1, place)
        heading.font = styles.Font(name="Calibri", size=11, bold=True)
        heading.border = styles.Border(bottom=styles.Side("thin"))
        sheet.column_dimensions[heading.column_letter].width = width + 4
    for row, count in enumerate(n_lines, 1):
        if count > 1:
            sheet.row_dimensions[row].height = min(count * _LINE_POINTS, _MOST_POINTS)
    sheet.freeze_panes = "A2"
    sheet.print_title_rows = "1:1"
    sheet.oddHeader.left.text = "&A"  # the name of the sheet
    sheet.page_setup.orientation = "landscape"
    sheet.page_setup.fitToHeight = 0
    sheet.sheet_properties.pageSetUpPr.fitToPage = True


def _write_text(cell: Any, text: str) -> None:
    if text:
        cell.value = _LOOKS_ESCAPED.sub("_x005F_", _ILLEGAL.sub("\ufffd", text))
        # Or "=A1" would be a formula and "#N/A" an error: at once, or as soon as someone edits the cell.
        cell.data_type = "s"
        cell.number_format = "@" if text[0] in "=+-@#" else "General"


def _number_format(column: ReportColumn, row: int) -> str:
    if column.kind == "p":
        return '[<0.001]"<0.001";0.000'
    decimals = int(column.decimals[row])
    return "0.000E+00" if needs_exponent(column.values[row], decimals) else f"#,##0.{'0' * decimals}".rstrip(".")
