"""Rows below the header that may be no respondents."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from pgm_hlc.data.suspects import MANY_ROWS
from pgm_hlc.support.arrays import Bools
from pgm_hlc.support.options import option

from ..answers import GAPS, is_wording
from ..codebook import SettingGuess
from .grid import Grid

_NOTE = re.compile(r"(data )?(sources?|(foot)?notes?|base)\s*:.*|(\*+|©)\s*\w.*", re.IGNORECASE | re.DOTALL)
_TOTAL = re.compile(r"((grand )?totals?|sum|mean|median|summe|gesamt|totale|totaal):?", re.IGNORECASE)
# What Qualtrics writes in these columns for a response that its author made
_PREVIEWS = {"Status": ("Survey Preview", "Survey Test"), "DistributionChannel": ("preview", "test")}

Names = Mapping[int, str]  # Of the columns, by place


class OddRowKind(NamedTuple):
    """Rows that are a doubt are proposed to be skipped. The others are kept, and mentioned."""

    setting: str
    description: str
    find: Callable[[Grid, Grid, Names], Bools]  # Given the body and the header
    is_doubt: bool = True

    def guess(self, rows: list[int], where: str) -> SettingGuess:
        skipping = option("skip_rows", rows)
        remedy = f"Leave out {self.description} with {skipping}, or write {self.setting} = false in a codebook."
        reason = f"{where} may be {self.description}"
        return SettingGuess(None, {self.setting: self.is_doubt}, reason, remedy if self.is_doubt else None)

    def note(self, how_many: str, where: str, is_skipped: bool) -> str:
        if is_skipped:
            return f"skipped {how_many} as {self.description} ({where})."
        return f"kept {how_many} of {self.description} ({where}). A codebook's {self.setting} = true leaves them out."


def _repeated_headers(body: Grid, header: Grid, names: Names) -> Bools:
    """Whoever ticks every box repeats the header too, but there the names also come singly."""
    is_repeat = np.zeros(len(body), dtype=bool)
    for row in header.cells:
        is_same = (body.cells == row).all(axis=1)
        if is_same.any() and row.any() and not ((body.cells[~is_same] == row) & (row > 0)).any():
            is_repeat |= is_same
    return is_repeat


def _notes(body: Grid, header: Grid, names: Names) -> Bools:
    """Notes start in the first column, in the last row or in a run of last rows that fill nothing else."""
    first = min(names)
    rows = np.arange(len(body))
    column = body.cells[:, first]
    is_full = body.cells[:, first + 1 :].any(axis=1) if len(names) > 1 else column > 0
    last_full = rows[is_full].max(initial=0)
    uses = np.bincount(column)
    suspects = [row for row in rows[last_full:] if uses[column[row]] == 1 and is_wording(body.texts[column[row]])]
    if suspects:
        most_words = _most_words(set(body.texts[pd.unique(column[: last_full + 1])]) - GAPS, last_full + 1)
        for row in suspects:
            text = body.texts[column[row]]
            if row and (_NOTE.fullmatch(text) or (row > last_full and len(text.split()) > most_words)):
                return np.asarray((rows >= row) & (column > 0))
    return rows < 0


def _most_words(answers: set[str], n_rows: int) -> float:
    """A longer text stands out below these answers: as wording below numbers, or as prose below short answers."""
    are_many = n_rows >= MANY_ROWS
    if n_rows >= 3 and answers and not any(map(is_wording, answers)):
        return 0 if are_many else 1
    return max((len(answer.split()) for answer in answers), default=0) + 1 if are_many else np.inf


def _totals(body: Grid, header: Grid, names: Names) -> Bools:
    """The last rows, as long as each starts with a word for a total that no row above has."""
    is_total = np.zeros(len(body), dtype=bool)
    for row in np.flatnonzero(body.cells.any(axis=1))[:0:-1]:
        column = body.cells[:, (body.cells[row] > 0).argmax()]
        if not _TOTAL.fullmatch(body.texts[column[row]]) or column[row] in column[:row]:
            break
        is_total[row] = True
    return is_total


def _previews(body: Grid, header: Grid, names: Names) -> Bools:
    is_preview = np.zeros(len(body), dtype=bool)
    for place, name in names.items():
        if name in _PREVIEWS:
            is_preview |= np.isin(body.texts[body.cells[:, place]], _PREVIEWS[name])
    return is_preview


# Notes come before totals, which may stand above them.
KINDS = [
    OddRowKind("skip_repeated_headers", "the header again", _repeated_headers),
    OddRowKind("skip_notes", "a note below the table", _notes),
    OddRowKind("skip_totals", "totals", _totals),
    OddRowKind("skip_previews", "previews of the survey", _previews, is_doubt=False),
]
