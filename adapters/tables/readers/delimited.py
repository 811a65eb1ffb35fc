"""Text files of separated values."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from pgm_hlc.support.options import option

from ..cells import TableCells
from ..codebook import Layout, SettingGuess
from ..text_files import decode
from .grid import Grid
from .sheets import find_table

# Where two split the rows equally well, the first wins, since answers more often hold the later ones.
_SEPARATORS = ["\t", ";", ",", "|"]
_SPACES = " "
_SAMPLED_LINES = 200
_NUMBERS_AND_QUOTES = re.compile(r'(\s*+("[^"]*+"|[-+.*\d]++|NA|TRUE|FALSE)(?!\S))++\s*')
# After the text, this is a row of its own, unless a quote was left open.
_LAST_LINE = "end"


def read_delimited(path: Path, layout: Layout) -> TableCells:
    if layout.separator is not None and (len(layout.separator) != 1 or layout.separator in '"\n\r'):
        raise ValueError(f"{option('separator')} must be one character, such as ; or a tab, not {layout.separator!r}.")
    text, encoding = decode(path, layout.encoding)
    separator, guesses = (layout.separator, []) if layout.separator else _find_separator(text, layout.skip_rows)
    if not layout.encoding and not encoding.lower().startswith("utf"):
        if text.isascii():
            encoding = "utf-8"
        else:
            guesses.append(
                SettingGuess(None, {"encoding": encoding}, "it is not Unicode. If letters look wrong, name another")
            )
    cells = find_table(Grid.of(_split(text, separator, path), path), path, layout)
    found = replace(cells.layout, separator=separator, encoding=encoding.lower())
    return replace(cells, layout=found, guesses=[*guesses, *cells.guesses])


def _find_separator(text: str, skip_rows: Collection[int]) -> tuple[str, list[SettingGuess]]:
    """That which gives the most rows one and the same number of cells."""
    numbered = enumerate(re.finditer(".*\n?", text), start=1)
    lines = list(
        islice((line[0] for row, line in numbered if row not in skip_rows and line[0].strip()), _SAMPLED_LINES)
    )
    shares = {separator: _agreement(lines, separator)[0] for separator in _SEPARATORS}
    best = max(shares, key=shares.__getitem__)
    share, width = _agreement(lines, _SPACES)
    are_codes = sum(map(bool, map(_NUMBERS_AND_QUOTES.fullmatch, lines))) > len(lines) / 2
    if are_codes and share > shares[best]:
        return _SPACES, []
    if shares[best] >= 0.5 or (lines and best in lines[0]):
        return best, []
    if share == 1 or (share > 0.9 and width > 2):
        reason = "the cells seem to be separated by spaces"
        remedy = f"Confirm that with {option('separator', _SPACES)}, or pass {option('separator', ',')} for one column."
        return _SPACES, [SettingGuess(None, {"separator": _SPACES}, reason, remedy)]
    return ",", []


def _agreement(lines: list[str], separator: str) -> tuple[float, int]:
    """The share of the rows that have the commonest number of cells, and that number. One cell counts for nothing."""
    widths: list[int] = []
    with suppress(csv.Error):  # Reading the whole file will name the row.
        widths.extend(map(len, _rows(lines, separator, skips_spaces=True)))
    for width, n_rows in Counter(width for width in widths if width > 1).most_common(1):
        has_row_names = widths[0] == width - 1 > 1  # R's header lacks a cell.
        return (n_rows + has_row_names) / len(widths), width
    return 0, 1


def _rows(lines: Iterable[str], separator: str, skips_spaces: bool) -> Iterator[list[str]]:
    if separator == _SPACES:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=skips_spaces or separator == _SPACES)


def _split(text: str, separator: str, path: Path) -> Iterator[list[str]]:
    """pandas is of no use here: it pads short rows unseen, and refuses long ones."""
    ending = _LAST_LINE if text.endswith("\n") else f"\n{_LAST_LINE}"
    lines = map(bytes.decode, io.BytesIO((text + ending).encode()))  # StringIO takes four bytes a character.
    # Spaces stay as typed, unless they would hide an opening quote.
    pads_quotes = ' "' in text and re.search(rf'[\n{re.escape(separator)}] +"', text) is not None
    rows = _rows(lines, separator, pads_quotes)
    number = 0
    try:
        # Each row waits for the next, so that the added one is never given out.
        number = 1
        row = next(rows)
        for following in rows:
            yield row
            number += 1
            row = following
    except csv.Error as error:
        raise ValueError(f"{path}, row {number + 1}: {error}. Close its open quote, or shorten it.") from None
    if separator.join(row) != _LAST_LINE:
        raise ValueError(f"{path}, row {number}: a quote opens and never closes. Close or delete it.")
