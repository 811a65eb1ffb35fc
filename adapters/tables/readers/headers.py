"""The rows above the data: titles, and 0, 1 or 2 rows of header."""

from collections import Counter
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from pgm_hlc.data.suspects import MANY_ROWS
from pgm_hlc.support.options import option

from ..answers import GAPS, is_wording, parse_label
from ..cells import Places
from ..codebook import SettingGuess
from .grid import Grid

# The rows that are looked at. What the top of a table is shows well before this.
_TOP_ROWS = 1000
_QUALTRICS_ID = '{"ImportId":'
_QUALTRICS_NAMES = {("StartDate", "Start Date"), ("ResponseId", "Response ID"), ("RecordedDate", "Recorded Date")}
_SURVEYMONKEY_FILLERS = {"Response", "Open-Ended Response"}
# As pandas calls the column of its row labels
_ROW_NAMES = "Unnamed: 0"


class Heading(NamedTuple):
    name: str
    wording: str | None = None


def count_title_rows(grid: Grid) -> int:
    """A title starts in the first column. It fills only that, or shows two other signs."""
    top = grid[:_TOP_ROWS]
    n_filled = np.count_nonzero(top.cells, axis=1)
    is_used = top.cells.any(axis=0)
    usual_width = np.bincount(top.widths[n_filled > 0]).argmax()
    for row in range(len(top) - 2):
        is_misfit = not n_filled[row] <= usual_width <= top.widths[row] and not has_row_names(top[row:])
        is_apart = not n_filled[row + 1] or top.numbers[row + 1] > top.numbers[row] + 1
        is_sparse = n_filled[row] <= max(is_used.sum() / 2, 2) and n_filled[row] < is_used.sum()
        is_title = n_filled[row] == 1 < is_used.sum() or sum([is_misfit, is_sparse, is_apart]) >= 2
        if n_filled[row] and not (is_title and top.cells[row, is_used.argmax()]):
            return row
    return next((row for row in range(len(top)) if n_filled[row] > 1), 0)


def has_row_names(grid: Grid) -> bool:
    """R's `write.table` starts each row with a name of its own, and has no cell for those in the header."""
    top = grid[1:_TOP_ROWS]
    is_shifted = len(top) > 0 and (top.widths == grid.widths[0] + 1).all() and top.cells[:, grid.widths[0]].any()
    return bool(is_shifted and len(set(top.cells[:, 0].tolist())) == len(top))


def count_header_rows(grid: Grid) -> tuple[Literal[0, 1, 2], list[SettingGuess]]:
    top = grid[:_TOP_ROWS]
    if len(top) < 3 or has_row_names(top):
        return 1, []
    first = top.row(0)
    second = top.row(1)
    if _has_import_ids(top) or _QUALTRICS_NAMES.intersection(zip(first, second, strict=True)):
        return 2, [SettingGuess(None, {"header_rows": 2}, "Qualtrics puts the questions below the names")]
    if any(text in _SURVEYMONKEY_FILLERS and _is_new(top, place) for place, text in enumerate(second)):
        return 2, [SettingGuess(None, {"header_rows": 2}, "SurveyMonkey puts the parts of a question below it")]
    if _looks_like_answers(top):
        reason = f"row {top.numbers[0]} looks like answers, so there seems to be no header"
        return 0, [SettingGuess(None, {"header_rows": 0}, reason, _either(0, "it names the columns"))]
    if _looks_like_second_header(top):
        reason = f"row {top.numbers[1]} looks like a second header"
        return 2, [SettingGuess(None, {"header_rows": 2}, reason, _either(2, "it is a respondent"))]
    return 1, []


def read_header(grid: Grid, n_rows: int, path: Path) -> tuple[dict[int, Heading], Grid]:
    """The heading at each place, and the rows below. Spreadsheets pad a table with columns that hold nothing."""
    body = grid[3 if n_rows == 2 and _has_import_ids(grid) else n_rows :]
    used = np.flatnonzero(body.cells[:, : grid.widths[0]].any(axis=0)).tolist()
    if not used:
        return {}, body
    if n_rows == 0:
        return {place: Heading(f"V{place - used[0] + 1}") for place in range(used[0], used[-1] + 1)}, body
    if n_rows == 2:
        headings = _join_rows(grid.row(0), grid.row(1), may_span=not _has_import_ids(grid))
    else:
        names = [_ROW_NAMES, *grid.row(0)] if has_row_names(grid) else grid.row(0)
        headings = {place: Heading(name) for place, name in enumerate(names) if name}
    unnamed = [place for place in used if place not in headings]
    if unnamed == [0]:  # pandas and R write their row labels so.
        return {0: Heading(_ROW_NAMES)} | headings, body
    if unnamed:
        raise ValueError(
            f"{path}, row {grid.numbers[0]}: column {unnamed[-1] + 1} has values but no name. Name every column, or "
            f"give the number of {option('header_rows')}."
        )
    return headings, body


def _join_rows(upper: list[str], lower: list[str], may_span: bool) -> dict[int, Heading]:
    """A question that spans several columns is written above the first, or merged, and its parts name them."""
    headings = {}
    question = ""
    uses = Counter(lower)
    for place, (above, below) in enumerate(zip(upper, lower, strict=True)):
        goes_on = place + 1 < len(upper) and upper[place + 1] in ("", above) and bool(lower[place + 1])
        is_part = not above or (may_span and (above == question or goes_on))
        question = above or question
        if not below or (above and below in (above, *_SURVEYMONKEY_FILLERS)):
            headings[place] = Heading(above, f"{above} ({below})" if below.startswith("Open-") else None)
        elif is_part:
            whole = f"{question}: {below}" if question else below
            headings[place] = Heading(below, whole) if uses[below] == 1 and is_wording(below) else Heading(whole)
        else:
            headings[place] = Heading(above, below)
    return {place: heading for place, heading in headings.items() if heading.name}


def _either(n_rows: int, otherwise: str) -> str:
    return f"Confirm that with {option('header_rows', n_rows)}, or pass {option('header_rows', 1)} if {otherwise}."


def _has_import_ids(grid: Grid) -> bool:
    return len(grid) > 2 and grid.row(2)[0].startswith(_QUALTRICS_ID)


def _is_new(top: Grid, place: int) -> bool:
    """Whether the second row's cell never comes again."""
    return top.cells[1, place] not in top.cells[2:, place]


def _is_tick_box(column: Places) -> bool:
    return not column.all() and len(set(column.tolist()) - {0}) <= 1


def _looks_like_answers(top: Grid) -> bool:
    """Names do not come again below, unless the whole header does, or they are the text of a tick box."""
    first = top.cells[0]
    below = top.cells[(top.cells != first).any(axis=1)]
    places = np.flatnonzero(first)
    n_recurring = sum(first[place] in below[:, place] and not _is_tick_box(below[:, place]) for place in places)
    labels = [parse_label(text) for text in top.texts[first[places]] if text not in GAPS]
    if any(isinstance(label, str) and is_wording(label) for label in labels):
        return bool(n_recurring > len(places) / 2)
    # Years or the numbers of questions may be names. They are whole, and rise.
    numbers = [label for label in labels if isinstance(label, int)]
    return bool(n_recurring > len(places) / 2 or sorted(set(numbers)) != labels)


def _looks_like_second_header(top: Grid) -> bool:
    """Question text is wording that never comes again, above columns of numbers or of a few repeated answers."""
    row = top.cells[1]
    below = top.cells[2:]
    names_more = any(not top.cells[0, place] for place in np.flatnonzero(row) if place)
    if names_more and not row[0] and below[:, 0].all():
        return True  # It names columns that the first row does not, and lacks what every respondent has.
    places = [
        place for place in np.flatnonzero(row).tolist() if _is_new(top, place) or not _is_tick_box(below[:, place])
    ]
    if not all(is_wording(top.texts[row[place]]) and _is_new(top, place) for place in places):
        return False
    if names_more:
        return True
    signs: dict[str, int] = {}  # By text, because one respondent may refuse every question in the same words.
    for place in places:
        text = top.texts[row[place]]
        column = below[:, place]
        answers = top.texts[column[column > 0]]
        words = [answer for answer in answers if is_wording(answer)]
        n_numbers = sum(answer not in GAPS for answer in answers) - len(words)
        if n_numbers >= max(3, 2 * len(words)):
            signs[text] = 3
        elif len(words) >= max(MANY_ROWS, 4 * len(set(words))):
            signs[text] = 3 if len(text) > max(map(len, words)) else 2
        elif text.endswith("?"):
            signs[text] = 3
    return sum(signs.values()) >= 6  # Two strong signs, or three weak ones
