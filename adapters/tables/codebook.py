"""The codebook: how a table is laid out, and what each of its columns means.

A setting is a field of `Layout` or `Entry`, and has the same name in a codebook's file and in a saved model. So a new
setting needs only its field, and a new role only its name in `Role`.
"""

from __future__ import annotations

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Self, Union, get_args, get_origin, get_type_hints

from pgm_hlc.core.declarations import family_named
from pgm_hlc.support.atomic import FilePath
from pgm_hlc.support.limits import MAX_MODEL_BYTES
from pgm_hlc.support.options import option
from pgm_hlc.support.wording import listing, suggestion

from .answers import Label, as_label
from .decimal_marks import DecimalMark
from .spelling import tidy
from .text_files import read_text

Role = Literal["item", "weight", "strata", "clusters", "group", "nested_in", "covariate", "outcome", "left out"]

_TYPE_NAMES = {str: "text in quotes", int: "a whole number", float: "a number", bool: "true or false"}


@dataclass(frozen=True, kw_only=True)
class _StatedSettings:
    """A setting that is None or empty is not stated, and is left to the file or to a guess."""

    missing: Sequence[Label] = ()
    not_missing: Sequence[Label] = ()

    @classmethod
    def parse(cls, settings: object) -> Self:
        """From plain data that a user wrote."""
        if not isinstance(settings, Mapping):
            raise ValueError(f"expected settings such as missing = [-99], not {settings!r}.")
        hints = _HINTS[cls]
        for name, value in settings.items():
            if name not in hints:
                raise ValueError(f"{name!r} is no setting.{suggestion(name, hints)} They are {listing(hints, 20)}.")
            if not _fits(value, hints[name]):
                raise ValueError(f"{name} must be {_describe(hints[name])}, not {value!r}.")
        codes = {name: list(map(as_label, settings[name])) for name in ("missing", "not_missing") if name in settings}
        if both := set(codes.get("missing", ())).intersection(codes.get("not_missing", ())) - {""}:
            raise ValueError(f"{listing(both)} cannot be both {option('missing')} and {option('not_missing')}.")
        return cls(**{**settings, **codes})

    def stated(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return {name: value for name, value in values.items() if value not in (None, (), [], {})}

    def over(self, base: Self) -> Self:
        """These settings, and those of `base` that they leave open. Codes and labels add up."""
        own = self.stated()
        rest = base.without_codes(self).stated()
        sums: dict[str, Any] = {
            name: list(dict.fromkeys([*rest.get(name, ()), *own.get(name, ())])) for name in ("missing", "not_missing")
        }
        if "labels" in own:
            sums["labels"] = {**rest.get("labels", {}), **own["labels"]}
        return type(self)(**rest | own | sums)

    def without_codes(self, other: _StatedSettings) -> Self:
        """Without the codes on which `other` says the opposite."""
        return replace(
            self,
            missing=[code for code in self.missing if code not in other.not_missing],
            not_missing=[code for code in self.not_missing if code not in other.missing],
        )


@dataclass(frozen=True, kw_only=True)
class Layout(_StatedSettings):
    """How a table lies in its file: the `[table]` of a codebook.

    Parameters
    ----------
    missing, not_missing
        Gap codes, and answers that look like them, for every column whose entry does not say otherwise.
    sheet
        A workbook's sheet, or the name of a data frame in an R file.
    separator
        The character between the cells of a text file. " " stands for any run of spaces and tabs.
    encoding
        That of a text file, such as "cp1251" or "shift_jis".
    decimal
        The decimal mark of a text file, "." or ",". The other then sets off thousands.
    header_rows
        0, 1 or 2. With 0 the columns are V1, V2, ... A second row holds questions, or the parts of one.
    skip_rows
        Rows to leave out, numbered from 1 as in a spreadsheet.
    skip_totals, skip_notes, skip_repeated_headers, skip_previews
        Whether to leave out the rows that look like these, wherever they are.
    number_repeated_names
        Whether a second column named Q2 is read as Q2_2.
    empty_rows
        Whether a wholly empty row is one of "answers", which ticked no box, or one of "gaps".
    """

    sheet: str | None = None
    separator: str | None = None
    encoding: str | None = None
    decimal: DecimalMark | None = None
    header_rows: Literal[0, 1, 2] | None = None
    skip_rows: Sequence[int] = ()
    skip_totals: bool | None = None
    skip_notes: bool | None = None
    skip_repeated_headers: bool | None = None
    skip_previews: bool | None = None
    number_repeated_names: bool | None = None
    empty_rows: Literal["answers", "gaps"] | None = None


@dataclass(frozen=True, kw_only=True)
class Entry(_StatedSettings):
    """What one column means: a `[columns.NAME]` of a codebook.

    Parameters
    ----------
    role
        "item", "weight", "strata", "clusters", "group", "nested_in", "covariate", "outcome" or "left out". A column
        with no role is an item, if it looks like one or has a family.
    family
        "categorical", "ordinal", "gaussian", "poisson" or one that you registered. A measurement or a count is read as
        numbers, whatever its labels.
    reason
        Why it is left out.
    wording
        The question, for summaries and plots.
    missing, not_missing
        Its gap codes, and its answers that look like them.
    labels
        The answer that each code, or other spelling, stands for.
    order
        Its answers, from the lowest up.
    only
        Its only answers. Any other, such as one that a respondent wrote in, is a gap.
    ticked
        For a tick box, what a ticked cell holds. That becomes 1, and an empty cell 0. False says that it is none.
    split
        For a multiple choice, the mark between the chosen options. False says that it is none.
    options
        The options of a multiple choice. Each becomes an item of 0 and 1, named "column: option".
    weight_type
        For the weight, "frequency" or "sampling".
    """

    role: Role | None = None
    family: str | None = None
    reason: str | None = None
    wording: str | None = None
    labels: Mapping[str, Label] = field(default_factory=dict)
    order: Sequence[Label] = ()
    only: Sequence[Label] = ()
    ticked: Label | Literal[False] | None = None
    split: str | Literal[False] | None = None
    options: Sequence[Label] = ()
    weight_type: Literal["frequency", "sampling"] | None = None

    def __post_init__(self) -> None:
        if self.family is not None:
            family_named(self.family)  # Raises unless it is registered.

    @property
    def is_ordered(self) -> bool:
        """Whether it is declared to have labels whose order matters."""
        return self.family is not None and family_named(self.family).is_ordered

    @property
    def is_numeric(self) -> bool:
        """Whether it is declared a measurement or a count."""
        return self.family is not None and family_named(self.family).is_numeric

    @property
    def may_hold_numbers(self) -> bool:
        """Whether it is so declared, or has a role in which numbers are no mere labels."""
        return self.is_numeric or self.role in ("covariate", "outcome")

    @property
    def is_identifier(self) -> bool:
        """Whether its values only tell which rows belong together."""
        return self.role in ("strata", "clusters", "nested_in")

    @property
    def is_auxiliary(self) -> bool:
        """Whether it is read as answers are, though it is no item."""
        return self.role in ("group", "covariate", "outcome")


class SettingGuess(NamedTuple):
    """Settings that a codebook lacks. If they are a doubt, a fit could go wrong, so it waits for the user's word."""

    column: str | None  # That which it concerns, even if the settings are the layout's
    settings: Mapping[str, Any]
    reason: str
    remedy: str | None = None  # How to settle it, if it is a doubt

    @property
    def is_for_layout(self) -> bool:
        return not self.settings.keys() <= {each.name for each in fields(Entry)}


@dataclass(frozen=True)
class Codebook:
    """How to read a table. What it does not state is taken from the file.

    Parameters
    ----------
    layout
        How the table lies in its file.
    entries
        What the columns mean, by name.

    Examples
    --------
    >>> codebook = Codebook(Layout(header_rows=2), {"q1": Entry(missing=[8, 9]), "email": Entry(role="left out")})
    >>> codebook.named("left out")
    ['email']
    """

    layout: Layout = field(default_factory=Layout)
    entries: Mapping[str, Entry] = field(default_factory=dict)

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read a codebook's TOML file.

        Parameters
        ----------
        path
            The file.

        Returns
        -------
        Codebook
            Its settings, checked.
        """
        text = read_text(Path(path), MAX_MODEL_BYTES)
        part = "it is not valid TOML"
        try:
            document = tomllib.loads(text)
            part = "its parts"
            columns = document.get("columns", {})
            if document.keys() - {"table", "columns"} or not isinstance(columns, dict):
                raise ValueError(f"they must be [table] and [columns.NAME], not {listing(document)}.")
            part = "[table]"
            layout = Layout.parse(document.get("table", {}))
            entries = {}
            for name, settings in columns.items():
                part = f"column {name!r}"
                entries[tidy(name)] = Entry.parse(settings)
        except (RecursionError, ValueError) as error:
            raise ValueError(f"The codebook {path}, {part}: {error}") from None
        return cls(layout, entries)

    __iter__ = None  # Python would otherwise count through `__getitem__` for ever.

    def __getitem__(self, name: str) -> Entry:
        """A column's entry, with the gap codes of the whole table."""
        entry = self.entries.get(name, Entry())
        gaps = self.layout.missing
        if entry.is_identifier:  # 99 is a school, even if it is the table's code for no answer.
            gaps = [code for code in gaps if isinstance(code, str) or code < 0]
        return entry.over(Entry(missing=gaps, not_missing=self.layout.not_missing))

    def named(self, role: Role) -> list[str]:
        """The columns that have a role.

        Parameters
        ----------
        role
            Such as "item".

        Returns
        -------
        list of str
            Their names.
        """
        return [name for name, entry in self.entries.items() if entry.role == role]

    def __or__(self, other: Codebook) -> Codebook:
        """As for dicts, `other` wins where both state a setting. Its table's codes win over the entries here too."""
        entries = {name: entry.without_codes(other.layout) for name, entry in self.entries.items()}
        entries |= {name: entry.over(entries.get(name, Entry())) for name, entry in other.entries.items()}
        return Codebook(other.layout.over(self.layout), entries)


def with_entries(codebook: Codebook, entries: Mapping[str, Entry]) -> Codebook:
    """Return the codebook with these entries in place of its own, where `|` would merge the two."""
    return Codebook(codebook.layout, {**codebook.entries, **entries})


def labels_by_code(entry: Entry) -> dict[Label, Label]:
    return {as_label(code): as_label(label) for code, label in entry.labels.items()}


def with_guesses(codebook: Codebook, guesses: Sequence[SettingGuess]) -> Codebook:
    layout = codebook.layout
    entries = dict(codebook.entries)
    for guess in guesses:
        if guess.column is None or guess.is_for_layout:
            layout = Layout(**guess.settings).over(layout)
        else:
            entries[guess.column] = Entry(**guess.settings).over(entries.get(guess.column, Entry()))
    return Codebook(layout, entries)


_HINTS: dict[type, dict[str, Any]] = {settings: get_type_hints(settings) for settings in (Layout, Entry)}


def _fits(value: object, hint: Any) -> bool:
    origin = get_origin(hint)
    parts = get_args(hint)
    if origin is Literal:
        return any(type(value) is type(part) and value == part for part in parts)
    if origin in (Union, UnionType):
        return any(_fits(value, part) for part in parts)
    if origin is Sequence:
        return isinstance(value, list | tuple) and all(_fits(each, parts[0]) for each in value)
    if origin is Mapping:
        return isinstance(value, dict) and all(_fits(each, parts[1]) for each in value.values())
    return type(value) is hint


def _describe(hint: Any) -> str:
    origin = get_origin(hint)
    parts = get_args(hint)
    if origin is Literal:
        return " or ".join("false" if part is False else repr(part) for part in parts)
    if origin in (Union, UnionType):
        return " or ".join(_describe(part) for part in parts if part is not NoneType)
    if origin is Sequence:
        return f"a list in [], each {_describe(parts[0])}"
    return 'a table such as {1 = "Yes"}' if origin is Mapping else _TYPE_NAMES[hint]
