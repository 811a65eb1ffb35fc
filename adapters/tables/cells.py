"""A table as the text of its cells, with what its file says about them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.extensions import ExtensionArray

from pgm_hlc.support.wording import listing, suggestion

from .codebook import Entry, Layout, SettingGuess

_JAVA_PREFIXES = ("v_", "v")

Places = NDArray[np.integer[Any]]


@dataclass(frozen=True)
class TableCells:
    """What a reader found."""

    source: str  # The file, for messages
    texts: pd.DataFrame  # Categorical, as typed, and indexed by the rows' numbers in a spreadsheet
    entries: Mapping[str, Entry] = field(default_factory=dict)  # What the file itself declares
    layout: Layout = field(default_factory=Layout)  # As it was found
    guesses: Sequence[SettingGuess] = ()  # About the layout
    notes: Sequence[str] = ()  # What the user should know of the rows

    @property
    def names(self) -> list[str]:
        return list(self.texts.columns)

    def distinct(self, name: str) -> tuple[Places, list[str]]:
        """Each row's place in a list of texts, and that list. Texts repeat, so each need be interpreted only once."""
        column = self.texts[name].cat
        return column.codes.to_numpy(), column.categories.tolist()

    def require(self, names: Collection[str]) -> None:
        present = self.texts.columns
        if absent := [name for name in names if name not in present]:
            hint = _hint(absent[0], set(present) - set(names))
            raise ValueError(
                f"{self.source} has no column {listing(absent)}.{hint} Its columns are {listing(present, 20)}."
            )


def table_of(columns: Sequence[tuple[str, ExtensionArray]], rows: Any) -> tuple[pd.DataFrame, list[SettingGuess]]:
    """A frame of the named columns, in which a repeated name gets a number, and the doubts that this raises."""
    table: dict[str, ExtensionArray] = {}
    guesses = []
    taken = {name for name, _ in columns}
    last_number = dict[str, int]()
    for name, column in columns:
        numbered = name
        while numbered in table or (numbered != name and numbered in taken):
            last_number[name] = last_number.get(name, 1) + 1
            numbered = f"{name}_{last_number[name]}"
        table[numbered] = column
        if numbered != name:
            reason = f"there is more than one column named {name!r}, so the next is read as {numbered!r}"
            remedy = "Confirm that in a codebook, or rename them."
            guesses += [
                SettingGuess(each, {"number_repeated_names": True}, reason, remedy) for each in (name, numbered)
            ]
    return pd.DataFrame(table, index=rows, copy=False), guesses


def categorical(label_of_row: Places, labels: Iterable[Any]) -> ExtensionArray:
    """`labels` may repeat, and None is a gap. They stay unsorted, since sorting identifiers is slow."""
    codes, distinct = pd.factorize(np.fromiter(labels, dtype=object))
    categories = pd.Index(distinct, dtype=object, tupleize_cols=False)
    return pd.Categorical.from_codes(codes[label_of_row], categories, validate=False)


def _hint(wanted: str, unused: set[str]) -> str:
    if "," in wanted:
        return " Separate names with spaces."
    for prefix in _JAVA_PREFIXES:
        if wanted.startswith(prefix) and wanted.removeprefix(prefix) in unused:
            return f" For a model file, pass --name-prefix {prefix} (and --state-prefix s, if its state s0 means 0)."
    return suggestion(wanted, unused)
