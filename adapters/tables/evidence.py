"""A table as evidence for a fitted model, which reads it as it read the table that it was fitted to."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
from pandas.api.extensions import ExtensionArray

from pgm_hlc.core.declarations import UnknownFamilyError

from .answers import meaning
from .cells import TableCells, categorical
from .codebook import Codebook, Entry
from .columns import SourceColumn, asked_rows, gap_codes, sources_of
from .reading import FILE_LABELS, SOURCE

States = Mapping[str, Sequence[Any]]


def codebook_of(kept: Mapping[str, Mapping[str, Any]]) -> Codebook:
    """The codebook of the columns behind a model's items, from the entries that it has `kept`."""
    entries: dict[str, Entry] = {}
    for name, settings in kept.items():
        try:
            entry = Entry.parse({key: value for key, value in settings.items() if key not in (SOURCE, FILE_LABELS)})
        except UnknownFamilyError:
            raise
        except ValueError as error:
            raise ValueError(f"The model's entry for {name!r} is damaged: {error}") from None
        source = str(settings.get(SOURCE, name))
        entries[source] = replace(entry, options=[*entries.get(source, Entry()).options, *entry.options])
    return Codebook(entries=entries)


def read_evidence(cells: TableCells, remembered: Codebook, codebook: Codebook, states: States) -> pd.DataFrame:
    """The columns that `states` names, in which a cell that spells one of its states is that state.

    `codebook` is what the model has `remembered`, and over that what the file and the user state.
    """
    sources = sources_of(cells, codebook, list(states))
    cells.require(sources)
    items: dict[str, ExtensionArray] = {}
    is_asked = asked_rows(cells, codebook, sources)
    for name in sources:
        known = states.get(name, ())
        column = SourceColumn.read(cells, codebook, name, known)
        if column.entry.split and name in states:  # The model took its combinations as they are.
            column = replace(column, entry=replace(column.entry, split=False))
        column = _best_labelled(column, remembered[name].labels, known)
        is_item = not (column.entry.is_auxiliary or column.entry.is_identifier)
        items |= column.items(is_asked, known) if is_item else {name: column.values(is_asked, known)}
    return pd.DataFrame({name: items[name] for name in states}, index=cells.texts.index, copy=False)


def read_as_typed(cells: TableCells, names: Sequence[str]) -> pd.DataFrame:
    """Columns to carry through, in which 007 does not become 7, nor NA a gap. Codes get their file's value labels."""
    cells.require(names)
    table = {}
    for name in names:
        places, texts = cells.distinct(name)
        labels = cells.entries.get(name, Entry()).labels
        table[name] = categorical(places, (labels.get(text, text) for text in texts))
    return pd.DataFrame(table, index=cells.texts.index)


def _best_labelled(column: SourceColumn, first_labels: Mapping[str, Any], states: Sequence[Any]) -> SourceColumn:
    """A file may word its codes otherwise than the first did, or label those that the model has as bare numbers.

    The first table's labels then stand in, unless they would give some code another of the model's states.
    """
    if not (states and (entry := column.entry).labels):
        return column
    known = set(map(meaning, states))
    as_first = replace(column, entry=replace(entry, labels=first_labels, missing=gap_codes(entry)))
    own, first = (list(map(meaning, reading.labels)) for reading in (column, as_first))
    contradicts = any(label in known and label != other for label, other in zip(own, first, strict=True))
    return as_first if not contradicts and len(known.intersection(first)) > len(known.intersection(own)) else column
