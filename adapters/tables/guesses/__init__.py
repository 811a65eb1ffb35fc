"""What a table's cells suggest that its codebook should say. Nothing that the codebook states is guessed."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pgm_hlc.data.suspects import shared_labels

from ..cells import TableCells
from ..codebook import Codebook, SettingGuess, with_guesses
from ..columns import SourceColumn
from ..decimal_marks import UnclearMarkError
from .forms import guess_empty_rows, guess_form
from .gaps import guess_gaps
from .roles import guess_role, tool_columns
from .weights import as_left_out, guess_weight
from .wordings import guess_order, guess_spellings

# Of a column with more different texts than the first number, the second are enough to see that it is no item.
_MANY_TEXTS = 1000
_TELLING_TEXTS = 100


def guess(cells: TableCells, codebook: Codebook) -> list[SettingGuess]:
    """Those about the layout, then each column's. A column that is proposed to be left out gets no other."""
    names = [name for name in cells.names if codebook[name].role not in ("weight", "left out")]
    columns, unclear = _read_columns(cells, codebook, names)
    shared = shared_labels(column.counts for column in columns.values() if not column.entry.is_identifier)
    tools = tool_columns(cells.names)

    guesses: list[SettingGuess] = []
    items: dict[str, SourceColumn] = {}
    for name, column in columns.items():
        own = _guess_role_or_form(column, cells, shared, tools)
        if column.is_partial and not _changes_role(own):
            column = _read_columns(cells, codebook, [name], in_full=True)[0][name]
            own = _guess_role_or_form(column, cells, shared, tools)
        guesses += [_unless_taken(each, codebook) for each in own]
        if not _changes_role(own):
            items[name] = _after(column, own)

    gaps = guess_gaps(items, codebook)
    for name, column in items.items():
        guesses += [*gaps[name], *_guess_wordings(_after(column, gaps[name]))]
    guesses = guess_weight(guesses, cells, codebook, [name for name in items if not codebook[name].is_identifier])

    guessed = with_guesses(codebook, guesses)
    of_layout = [*cells.guesses, *unclear, *guess_empty_rows(cells, guessed, items)]
    return layout_guesses(of_layout, codebook, {*items, *guessed.named("weight")}) + guesses


def layout_guesses(guesses: Sequence[SettingGuess], codebook: Codebook, used: Collection[str]) -> list[SettingGuess]:
    """Those that are still open, and that concern the whole table or a column that is used."""
    stated = codebook.layout.stated().keys()
    return [
        each for each in guesses if (each.column is None or each.column in used) and stated.isdisjoint(each.settings)
    ]


def _guess_role_or_form(
    column: SourceColumn, cells: TableCells, shared: Collection[Any], tools: Mapping[str, str]
) -> list[SettingGuess]:
    """The role is judged as the column would then be read, since a multiple choice, say, looks like free text."""
    if column.entry.is_identifier or (column.entry.is_numeric and column.entry.role and any(column.given)):
        return []
    if column.counts and not column.is_partial and not any(map(column.is_unlisted, column.counts)):
        return []
    form = None if column.entry.is_numeric else guess_form(column, shared)
    forms = [form] if form else []
    role = guess_role(_after(column, forms), cells, shared, tools)
    return [role] if role else forms


def _unless_taken(guess: SettingGuess, codebook: Codebook) -> SettingGuess:
    """A design has one column of strata and one of clusters."""
    is_taken = any(guess.settings.get("role") == role and codebook.named(role) for role in ("strata", "clusters"))
    return as_left_out(guess) if is_taken else guess


def _changes_role(guesses: Sequence[SettingGuess]) -> bool:
    return any("role" in each.settings for each in guesses)


def _read_columns(
    cells: TableCells, codebook: Codebook, names: Sequence[str], in_full: bool = False
) -> tuple[dict[str, SourceColumn], list[SettingGuess]]:
    """A column that does not show its decimal mark is read with the one that goes with the file's separator."""
    columns = {}
    guesses = []
    for name in names:
        most = None if in_full or len(cells.texts[name].cat.categories) <= _MANY_TEXTS else _TELLING_TEXTS
        try:
            columns[name] = SourceColumn.read(cells, codebook, name, most=most)
        except UnclearMarkError as doubt:
            mark = SettingGuess(
                name, {"decimal": "," if cells.layout.separator == ";" else "."}, doubt.reason, doubt.remedy
            )
            columns[name] = SourceColumn.read(cells, with_guesses(codebook, [mark]), name, most=most)
            guesses.append(mark)
    return columns, guesses


def _guess_wordings(column: SourceColumn) -> Iterator[SettingGuess]:
    entry = column.entry
    if not (entry.split or entry.ticked or entry.is_identifier or column.is_numeric):
        spellings = list(guess_spellings(column))
        yield from spellings
        yield from guess_order(_after(column, spellings))


def _after(column: SourceColumn, guesses: Sequence[SettingGuess]) -> SourceColumn:
    """The column as it is read once the guesses are accepted."""
    if not guesses:
        return column
    return replace(column, entry=with_guesses(Codebook(entries={column.name: column.entry}), guesses)[column.name])
