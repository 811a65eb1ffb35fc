"""What a table holds, and the codebook that is proposed for it: as a table for the screen, and as a file to edit."""

from __future__ import annotations

import json
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from pgm_hlc.support.atomic import FilePath, atomic_path
from pgm_hlc.support.wording import counted, shorten

from .answers import in_sorted_order, meaning
from .cells import TableCells
from .codebook import Codebook, Entry, Layout, SettingGuess, with_guesses
from .columns import SourceColumn, asked_rows
from .decimal_marks import UnclearMarkError
from .guesses import guess
from .guesses.families import suited_family
from .guesses.roles import NUMBERS
from .reading import open_table, require_entries

_MOST_ANSWERS = 12
_TELLING_TEXTS = 300
_LEADING = ["role", "family", "reason", "wording"]
_PREAMBLE = """\
# How pgm-hlc reads {source}. Check each line that is marked as a guess.
# If a code under `missing` is an answer, move it to `not_missing`. An item with no family is categorical.
# A role is "item", "weight", "strata", "clusters", "group", "nested_in", "covariate", "outcome" or "left out".
"""
# It ends a codebook, and shows whether someone has edited the text above.
_SEAL = "\n# As proposed: {:08x}\n"


@dataclass(frozen=True, eq=False, repr=False)
class Inspection:
    """The result of `inspect_table`. Printed, it shows the columns and the guesses.

    Attributes
    ----------
    source : str
        The file.
    n_rows : int
        How many rows it has below its header, without those that are skipped.
    columns : pandas.DataFrame
        A row per column: its `role`, its number of `gaps`, its `answers` with their counts, and the family that
        `suits` it or that it was given. The answers of a column that is left out are not shown.
    codebook : Codebook
        The proposal, which `read_table` takes.
    guesses : list
        Each has the `column` that it concerns, the `settings` that it adds, and its `reason`.
    notes : list of str
        Which rows are read in a special way.
    """

    source: str
    n_rows: int
    columns: pd.DataFrame
    codebook: Codebook
    guesses: list[SettingGuess]
    notes: list[str]

    def __repr__(self) -> str:
        rows = [("Column", "Role", "Suits", "Gaps", "Answers")]
        rows += [
            (shorten(name), role, suits, gaps, answers)
            for name, role, gaps, answers, suits in self.columns.astype("string").fillna("").itertuples()
        ]
        widths = [max(len(row[place]) for row in rows) for place in range(4)]
        layout = ", ".join(f"{name} = {_toml(value)}" for name, value in self.codebook.layout.stated().items())
        guesses = dict.fromkeys(
            f"  {'The table' if each.column is None else shorten(each.column)}: {each.reason}"
            for each in self.guesses
            if "reason" not in each.settings
        )
        parts = [
            [f"Read {self.source}: {counted(self.n_rows, 'row')}, {counted(len(self.columns), 'column')}", layout],
            [f"Note: {note}" for note in self.notes],
            [
                f"{name:<{widths[0]}}  {role:<{widths[1]}}  {suits:<{widths[2]}}  {gaps:>{widths[3]}}  {rest}"
                for name, role, suits, gaps, rest in rows
            ],
            ["Guesses:", *guesses] if guesses else [],
        ]
        return "\n\n".join("\n".join(filter(None, lines)) for lines in parts if lines)

    def save(self, path: FilePath) -> None:
        """Write the codebook as TOML, with each guess marked. It replaces no file but a proposal that nobody edited.

        Parameters
        ----------
        path
            The file.
        """
        if Path(path).exists() and not _is_sealed(Path(path).read_text("utf-8", errors="replace")):
            raise ValueError(f"{path} holds someone's own work, which this would replace. Choose another name.")
        text = "\n".join(self._lines()) + "\n"
        with atomic_path(path) as draft:
            draft.write_text(_sealed(text), encoding="utf-8")

    def _lines(self) -> Iterator[str]:
        reasons: dict[str | None, dict[str, str]] = {}
        for each in self.guesses:
            own = reasons.setdefault(None if each.is_for_layout else each.column, {})
            own[next(iter(each.settings))] = "" if "reason" in each.settings else f": {each.reason}"
        yield _PREAMBLE.format(source=shorten(Path(self.source).name, 200))
        yield "[table]"
        yield from _settings(self.codebook.layout.stated(), reasons.get(None, {}))
        for name, entry in self.codebook.entries.items():
            yield f"\n[columns.{_key(name)}]"
            yield from _settings(entry.stated(), reasons.get(name, {}))
            suits = self.columns["suits"][name]
            suited = Entry(family=suits if isinstance(suits, str) and suits else None)
            if (suited.is_ordered or suited.is_numeric) and not entry.family:
                condition = ", as an item" if entry.role == "left out" else ", if it is a scale" * suited.is_ordered
                yield f"# family = {_toml(suits)}  # would suit it{condition}"


def inspect_table(path: FilePath, codebook: FilePath | Codebook | None = None) -> Inspection:
    """Look at a table, and propose how to read it.

    Parameters
    ----------
    path
        A file that `read_table` can read.
    codebook
        What is known already, such as `Codebook(Layout(encoding="cp1251"))`, or a file that says so.

    Returns
    -------
    Inspection
        The columns with their answers, and the proposed `codebook`, which `save` writes.
    """
    return inspect_cells(*open_table(Path(path), codebook, Layout()))


def inspect_cells(cells: TableCells, stated: Codebook) -> Inspection:
    require_entries(cells, stated)
    guesses = guess(cells, stated)
    guessed = with_guesses(stated, guesses)
    entries = {name: guessed.entries.get(name, Entry()).over(Entry(role="item")) for name in cells.names}
    for name, entry in entries.items():
        if entry.role == "left out":  # Its labels would only lengthen the file.
            entries[name] = Entry(role=entry.role, reason=entry.reason, wording=entry.wording)
    codebook = Codebook(guessed.layout.over(cells.layout), entries)
    is_asked = asked_rows(cells, codebook, cells.names)
    rows = [_describe(cells, codebook, name, is_asked) for name in cells.names]
    columns = pd.DataFrame(rows, cells.names, ["role", "gaps", "answers", "suits"]).astype({"gaps": "Int64"})
    return Inspection(cells.source, len(cells.texts), columns, codebook, guesses, list(cells.notes))


def _describe(
    cells: TableCells, codebook: Codebook, name: str, is_asked: Any
) -> tuple[str, int | None, str, str | None]:
    entry = codebook.entries[name]
    if entry.role != "item" and not entry.is_auxiliary:
        n_texts = counted(len(cells.texts[name].cat.categories), "different cell")
        text = f"{n_texts}; {entry.reason}" if entry.reason else n_texts
        return str(entry.role), None, text, _family_if_numbers(cells, codebook, name)
    column = SourceColumn.read(cells, codebook, name)
    family = entry.family or (suited_family(column) if entry.role == "item" else None)
    if entry.split or entry.ticked:
        items = [pd.Series(each) for each in column.items(is_asked).values()]
        counts = {label: int(item.sum()) for label, item in zip(entry.options or ["ticked"], items, strict=True)}
        role = "multiple choice" if entry.split else "tick box"
        n_gaps = int(items[0].isna().sum())
    else:
        rank = {meaning(label): place for place, label in enumerate(column.order())}
        labels = sorted(in_sorted_order(column.counts), key=lambda label: rank.get(meaning(label), len(rank)))
        counts = {label: column.counts[label] for label in labels}
        role = str(entry.role)
        n_gaps = column.n_rows - sum(counts.values())
        if column.is_numeric and len(counts) > _MOST_ANSWERS:
            return (
                role,
                n_gaps,
                f"{len(counts):,} different values, from {labels[0]} to {shorten(labels[-1], 30)}",
                family,
            )
    shown = [f"{shorten(label, 30)} ({n:,})" for label, n in list(counts.items())[:_MOST_ANSWERS]]
    return (
        role,
        n_gaps,
        ", ".join(shown) + (f" and {len(counts) - len(shown):,} more" if len(counts) > len(shown) else ""),
        family,
    )


def _family_if_numbers(cells: TableCells, codebook: Codebook, name: str) -> str | None:
    """For a column that is left out only because it has too many values to be categorical."""
    if not str(codebook[name].reason).endswith(NUMBERS):
        return None
    try:
        family = suited_family(SourceColumn.read(cells, codebook, name, most=_TELLING_TEXTS))
    except UnclearMarkError:
        return "gaussian"
    return family if Entry(family=family).is_numeric else None


def _settings(settings: Mapping[str, Any], reasons: Mapping[str, str]) -> Iterator[str]:
    for name in dict.fromkeys([*filter(settings.__contains__, _LEADING), *settings]):
        mark = f"  # guess{shorten(reasons[name], 400)}" if name in reasons else ""
        yield f"{name} = {_toml(settings[name])}{mark}"


def _toml(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_key(key)} = {_toml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, Sequence) and not isinstance(value, str):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")  # TOML's scalars are otherwise JSON's.


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else _toml(name)


def _sealed(text: str) -> str:
    return text + _SEAL.format(zlib.crc32(text.encode()))


def _is_sealed(text: str) -> bool:
    return not text or text == _sealed(text[: -len(_SEAL.format(0))])
