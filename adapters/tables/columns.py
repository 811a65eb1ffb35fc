"""A column's cells, read as its entry in the codebook says."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import NoneType
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from pgm_hlc.data.dtypes import respelled
from pgm_hlc.support.arrays import Bools
from pgm_hlc.support.options import option
from pgm_hlc.support.wording import listing

from .answers import GAPS, Label, as_label, by_meaning, in_sorted_order, meaning, parse_label
from .cells import Places, TableCells, categorical
from .codebook import Codebook, Entry, labels_by_code
from .decimal_marks import with_decimal_points, without_spaced_thousands
from .spelling import tidy


@dataclass(frozen=True)
class SourceColumn:
    """Lists here have a value for each of the `texts`, and `places` leads from a row to its value."""

    name: str
    entry: Entry
    places: Places
    texts: list[str]
    codes: list[Label]  # The number that each text spells, or else the text
    known: Sequence[Any] = ()  # The labels of an earlier model, if a file loses their type. See `spelt_like`.

    @classmethod
    def read(
        cls, cells: TableCells, codebook: Codebook, name: str, states: Sequence[Any] = (), most: int | None = None
    ) -> "SourceColumn":
        """A model that has the text "1,2" among its `states` settles what that means. `most` limits the texts read."""
        entry = codebook[name]
        places, typed = cells.distinct(name)
        texts = list(map(tidy, typed[:most]))
        spellings = {}
        if entry.may_hold_numbers:
            texts = list(map(without_spaced_thousands, texts))
        if _may_have_decimal_commas(cells, codebook, entry, texts):
            unsettled = set(texts).difference(states, entry.missing)
            spellings = with_decimal_points(name, unsettled, codebook.layout.decimal)
        codes = [parse_label(spellings.get(text, text)) for text in texts]
        if entry.is_identifier:  # Cluster 1.1 is not 1.10.
            n_spellings = Counter(dict(zip(texts, codes, strict=True)).values())
            codes = [code if n_spellings[code] == 1 else text for text, code in zip(texts, codes, strict=True)]
        return cls(name, entry, places, texts, codes)

    def spelt_like(self, labels: Sequence[Any]) -> "SourceColumn":
        """The column for a refit, whose answers keep the spelling of a model's `labels`, such as "01", "NA" or True."""
        if all(as_label(label) == label and not isinstance(label, bool) and label not in GAPS for label in labels):
            return self
        answers = [label for label in labels if label and label in GAPS and label not in self.entry.missing]
        return replace(self, known=labels, entry=replace(self.entry, not_missing=[*self.entry.not_missing, *answers]))

    @cached_property
    def is_numeric(self) -> bool:
        """Unasked, a covariate or an outcome is so if it has more numbers than texts, labels such as "89+" aside."""
        entry = self.entry
        if entry.family or not entry.may_hold_numbers or entry.order or entry.ticked or self.known:
            return entry.is_numeric
        gaps = GAPS | set(gap_codes(entry))
        n_rows = Counter[bool]()
        for code, label, size in zip(self.codes, self.labels, self.sizes, strict=True):
            if code not in gaps and (label == code or not isinstance(label, str)):
                n_rows[isinstance(label, str)] += size
        return n_rows[False] > n_rows[True]

    @cached_property
    def sizes(self) -> list[int]:
        """How many rows have each text."""
        return list(np.bincount(self.places, minlength=len(self.texts))[: len(self.texts)].tolist())

    def size_of(self, text: str) -> int:
        return sum(size for own, size in zip(self.texts, self.sizes, strict=True) if own == text)

    @property
    def n_rows(self) -> int:
        return len(self.places)

    @property
    def is_partial(self) -> bool:
        return sum(self.sizes) < self.n_rows

    @cached_property
    def given(self) -> list[Any]:
        answers = self.answers()
        if not self.known:
            return answers
        spellings = (
            text if answer == code and text not in self.entry.labels else str(answer)
            for text, code, answer in zip(self.texts, self.codes, answers, strict=True)
        )
        return list(map(self._as_known, spellings, answers))

    def _as_known(self, spelling: str, answer: Any) -> Any:
        """A new label is text if all of the model's are."""
        if answer is None:
            return None
        if spelling in self.known:
            return spelling
        [label] = respelled([answer], self.known)
        is_new_text = label not in self.known and all(isinstance(each, str) for each in self.known)
        return spelling if is_new_text else label

    @cached_property
    def counts(self) -> Counter[Label]:
        """How many rows gave each answer."""
        counts = Counter[Any]()
        for answer, size in zip(self.given, self.sizes, strict=True):
            counts[answer] += size
        del counts[None]
        return counts

    @cached_property
    def labels(self) -> list[Label]:
        """What each text stands for, gaps included."""
        labels = {tidy(code): as_label(label) for code, label in self.entry.labels.items()}
        if not labels:
            return self.codes
        return [
            labels.get(text, labels.get(str(code), code)) for text, code in zip(self.texts, self.codes, strict=True)
        ]

    def answers(self, states: Sequence[Any] = ()) -> list[Any]:
        """The label of each text, or None for a gap. One that spells one of a model's `states` becomes that state."""
        entry = self.entry
        by_text = {text: state for state in states if (text := tidy(str(state)))}
        alike = {key: group[0] for key, group in by_meaning(states).items() if len(group) == 1}
        # To a model that was fitted in Python, NA may be North America.
        declared = set(gap_codes(entry))
        plain = {""} | GAPS - {*entry.not_missing, *by_text}

        def answer(text: str, code: Label, label: Label) -> Any:
            if code in declared or text in declared or label in plain:
                return None
            if not states:
                return label
            spelling = text if label == code else str(label)
            return by_text[spelling] if spelling in by_text else alike.get(meaning(label), label)

        labels = self._numbers() if self.is_numeric and entry.labels else self.labels
        return self._without_write_ins(list(map(answer, self.texts, self.codes, labels)))

    def items(self, is_asked: Any, states: Sequence[Any] = ()) -> dict[str, ExtensionArray]:
        """The column as one item, or as an item per option. An empty cell is a no, in the rows where it `is_asked`."""
        answers = self.answers(states) if states else self.given
        entry = self.entry
        if entry.split:
            if not entry.options:
                raise ValueError(f"The codebook splits {self.name!r}, so it must list that column's options.")
            chosen = [joined(text, entry.split) for text in self.texts]
            marks = {option_name(self.name, each): joined(str(each), entry.split) for each in entry.options}
            return {name: self._ticks([int(mark in each) for each in chosen], is_asked) for name, mark in marks.items()}
        if entry.ticked:
            tick = meaning(entry.ticked)
            ticks = [1 if meaning(each) == tick else each for each in answers]
            if others := {each for each in ticks if each not in (None, 0, 1)}:
                raise ValueError(
                    f"Column {self.name!r} is a tick box for {entry.ticked!r}, but holds {listing(others)}."
                )
            return {self.name: self._ticks(ticks, is_asked)}
        return {self.name: categorical(self.places, answers) if states else self._item(answers)}

    def values(self, is_asked: Any, states: Sequence[Any] = ()) -> ExtensionArray:
        """The column in a role other than an item's."""
        if self.entry.split:
            raise ValueError(
                f"Column {self.name!r} is a multiple choice, so it cannot have the role {self.entry.role!r}."
            )
        if states and not self.entry.ticked:
            return _typed(self.places, self.answers(states))
        values = self.items(is_asked)[self.name]
        if self.entry.family is None or self.entry.is_numeric or isinstance(values, pd.Categorical):
            return values
        labels = in_sorted_order(set(values.dropna().tolist()))
        return pd.Categorical(values.astype(object), pd.Index(labels, dtype=object), self.entry.is_ordered)

    def amounts(self, gaps: Sequence[Label]) -> ExtensionArray:
        """As weights, where 99 is a count even if it is the table's code for no answer, and labels do not apply."""
        return _typed(self.places, [None if code in GAPS or code in gaps else code for code in self.codes])

    def order(self) -> list[Label]:
        """That of the entry, or else that of its labels if they are numbers, or of the numbers behind them, or none."""
        labels = labels_by_code(self.entry)
        if self.entry.order:
            stated = list(map(as_label, self.entry.order))
            # A recode's numbers may be both. They are its answers, unless some of them can only be a code.
            only_codes = labels.keys() - labels.values()
            return stated if only_codes.isdisjoint(stated) else [labels.get(each, each) for each in stated]
        if all(isinstance(code, str | float) for code in labels) and not (self.known and self.entry.is_ordered):
            return []
        labels |= {code: label for code, label in zip(self.codes, self.labels, strict=True) if code != ""}
        by_code = list(dict.fromkeys(labels[code] for code in in_sorted_order(labels)))
        gaps = GAPS | set(gap_codes(self.entry))
        are_numbers = not any(isinstance(label, str) for label in by_code if label not in gaps)
        return in_sorted_order(by_code) if are_numbers else by_code

    def is_unlisted(self, answer: Label) -> bool:
        """Whether the entry does not name it as one of the column's answers."""
        return meaning(answer) not in self._listed

    @cached_property
    def _listed(self) -> set[Label]:
        entry = self.entry
        return set(map(meaning, [*entry.order, *entry.only, *entry.not_missing]))

    def _item(self, answers: list[Any]) -> ExtensionArray:
        """Answers that the order lacks come last, and then the column is no scale."""
        if self.entry.is_ordered:
            self._require_order()
        if self.is_numeric or not (rank := {meaning(label): place for place, label in enumerate(self.order())}):
            return _typed(self.places, answers)
        found = in_sorted_order(set(answers) - {None})
        if self.entry.is_ordered:  # Tied columns pool their answers, and each may lack some of the scale.
            given = set(map(meaning, found))
            gaps = gap_codes(self.entry)
            found += [
                self._as_known(str(label), label) if self.known else label
                for label in dict.fromkeys(self.order())
                if meaning(label) not in given and label not in gaps
            ]
        place_of = {label: place for place, label in enumerate(self.known)}  # for those of one meaning, as 1.1 and 1.10
        found.sort(key=lambda label: place_of.get(label, len(place_of)))
        found.sort(key=lambda label: rank.get(meaning(label), len(rank)))
        number = {label: place for place, label in enumerate(found)}
        codes = np.array([number.get(answer, -1) for answer in answers])[self.places]
        is_scale = all(meaning(label) in rank for label in found)
        return pd.Categorical.from_codes(codes, pd.Index(found, dtype=object), ordered=is_scale)

    def _require_order(self) -> None:
        """Text is never sorted into a scale."""
        if self.entry.order:
            ranked = set(map(meaning, self.order()))
        else:
            codes = [*map(as_label, [*self.entry.labels, *self.counts])]
            labels = [*self.entry.labels.values(), *self.counts]
            ranked = {meaning(label) for code, label in zip(codes, labels, strict=True) if not isinstance(code, str)}
        if unranked := [answer for answer in self.counts if meaning(answer) not in ranked]:
            raise ValueError(
                f"Column {self.name!r} is ordinal, but the place of {listing(unranked)} on its scale is not known. "
                f"List its answers from the lowest up in {option('order')}, and any that is off the scale in "
                f"{option('missing')}."
            )

    def _numbers(self) -> list[Label]:
        """The number that each text is labelled with, or else that it spells, or else whose label it is."""
        code_of = {as_label(label): as_label(code) for code, label in self.entry.labels.items()}
        return [
            next((each for each in (label, code, code_of.get(label, label)) if not isinstance(each, str)), label)
            for code, label in zip(self.codes, self.labels, strict=True)
        ]

    def _ticks(self, ticks: list[Any], is_asked: Any) -> ExtensionArray:
        blank = None if "" in self.entry.missing else 0
        values = [
            blank if not text else None if answer is None else tick
            for text, answer, tick in zip(self.texts, self.given, ticks, strict=True)
        ]
        return pd.array([*values, None], dtype="Int64").take(np.where(is_asked, self.places, len(values)))

    def _without_write_ins(self, answers: list[Any]) -> list[Any]:
        only = set(map(meaning, self.entry.only))
        if not only:
            return answers
        kept = [answer if answer is not None and meaning(answer) in only else None for answer in answers]
        n_given, n_kept = (np.dot(self.sizes, [each is not None for each in side]) for side in (answers, kept))
        if n_given - n_kept > max(n_kept, 1):  # As gaps, data in another coding would pass unseen.
            raise ValueError(f"Most answers in {self.name!r} are none of {listing(self.entry.only)}. Check its coding.")
        return kept


def _may_have_decimal_commas(cells: TableCells, codebook: Codebook, entry: Entry, texts: Sequence[str]) -> bool:
    if entry.split or entry.is_identifier:
        return False
    if codebook.layout.decimal or cells.layout.separator not in (None, ","):
        return True
    # Between commas, "1,5" is two answers, unless the column is known to hold numbers.
    return entry.may_hold_numbers and cells.layout.separator == "," and any("," in text for text in texts)


def gap_codes(entry: Entry) -> list[Label]:
    """A gap may be declared by its code or by its label, and may come as either. A number is always a code."""
    gaps = list(entry.missing)
    for text, label in entry.labels.items() if gaps else ():
        code = as_label(text)
        wording = as_label(label)
        if isinstance(wording, str) and not {code, wording, without_code(wording, code)}.isdisjoint(entry.missing):
            gaps += [code, wording]
    return gaps


def sources_of(cells: TableCells, codebook: Codebook, items: Sequence[str]) -> list[str]:
    """The columns that these items are read from."""
    split = {option_name(name, each): name for name, entry in codebook.entries.items() for each in entry.options}
    return list(dict.fromkeys(item if item in cells.texts else split.get(item, item) for item in items))


def option_name(column: str, choice: Label) -> str:
    return f"{column}: {choice}"


def parts_of(text: str, mark: str) -> list[str]:
    return [part for part in map(str.strip, text.split(mark)) if part]


def joined(text: str, mark: str) -> str:
    """A spelling in which an option is a part of the cells that chose it, even if it holds the mark itself."""
    return "\n".join(["", *(str(meaning(part)) for part in parts_of(text, mark)), ""])


def with_code(label: str, code: str) -> str:
    """Codes that share a label stay apart."""
    return f"{label} ({code})"


def without_code(label: Label, code: Label) -> Label:
    return label.removesuffix(with_code("", str(code))) if isinstance(label, str) else label


def asked_rows(cells: TableCells, codebook: Codebook, names: Sequence[str]) -> Any:
    """Which rows saw the tick boxes. By default a wholly empty row did not, unless the table holds only ticks."""
    if not any(codebook[name].ticked or codebook[name].split for name in names):
        return True
    is_filled = filled_rows(cells, cells.names)
    stated = codebook.layout.empty_rows
    are_answers = holds_only_ticks(cells, codebook, is_filled) if stated is None else stated == "answers"
    return True if are_answers else is_filled


def filled_rows(cells: TableCells, names: Sequence[str]) -> Bools:
    is_filled = np.zeros(len(cells.texts), dtype=bool)
    for name in names:
        places, texts = cells.distinct(name)
        is_filled |= np.array([bool(text.strip()) for text in texts])[places]
    return is_filled


def holds_only_ticks(cells: TableCells, codebook: Codebook, is_filled: Bools) -> bool:
    """A box that is left out has no entry to say what it is. It has one text, which only some of the rows have."""
    return all(
        codebook[name].ticked
        or codebook[name].split
        or (len(cells.texts[name].cat.categories) <= 2 and not filled_rows(cells, [name])[is_filled].all())
        for name in cells.names
    )


def _typed(label_of_row: Places, labels: list[Any]) -> ExtensionArray:
    kinds = {type(label) for label in labels} - {NoneType}
    if kinds in ({int}, {str}):  # Beside a gap, pandas would take integers through floats, and lose digits.
        return pd.array(labels, dtype="Int64" if int in kinds else "string").take(label_of_row)
    typed: ExtensionArray = pd.Series(labels, dtype=object).convert_dtypes().array
    return typed.take(label_of_row)
